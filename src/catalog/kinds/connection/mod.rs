//! Connections. Their secrets are kept apart from them, without history.

mod rotation;
mod secrets;

use serde_json::{Value, json};

use self::secrets::{Secrets, maps};
use crate::base::error::{Error, ObjectKind, Quoted, Result};
use crate::catalog::kinds::{Arn, Kind, Spec, from_json, path_at, to_json};
use crate::catalog::{Category, Resource, Transaction, View};
use crate::model::name::check_name;
use crate::model::secret::{ENCRYPTED, HIDDEN, is_secret_name, passwords_in, replace_passwords};
use crate::model::{Connection, Extra, Text, Timestamp};

/// Connections. They are read without their secrets.
pub const CONNECTION: Kind<Connection> = Kind::new(&Spec {
    name: "connection",
    members: ["Connection", "ConnectionList"],
    object: ObjectKind::Connection,
    arn: Arn::InCatalog,
    has_tags: true,
    read_action: "glue:GetConnection",
    times: &["CreationTime", "LastUpdatedTime"],
    noise: &["LastUpdatedBy"],
    with_secrets: |view, json| to_json(view.stored_connection(&path_at(&json, &["Name"])[0])?),
    read: |_, _, json| to_json(from_json::<Connection>(json)?.without_passwords()).map(Some),
    prepare: |draft, json| {
        let given = from_json::<Connection>(json.take())?.checked()?;
        let stored = draft.old.map(|_| draft.view.stored_connection(&given.name)).transpose()?;
        to_json(draft.view.storable(Secrets::keep(given, stored)?)?).map(|whole| *json = whole)
    },
    write: Some(|tx, name, json| {
        let mut connection: Connection = from_json(json)?;
        if CONNECTION.find(tx, name)?.is_some() {
            return tx.store_connection(connection);
        }
        if let Some(secrets) = tx.take_secrets(&mut connection)? {
            SECRETS.put(tx, name, &secrets)?;
        }
        CONNECTION.put(tx, name, &connection)
    }),
    delete: Some(|tx, key| tx.delete_connection(&key.join("/"))),
    example: |state| {
        let properties = json!({"USERNAME": "reader", "PASSWORD": "s3cret"});
        json!({"Name": "example", "Description": state.to_string(), "ConnectionType": "JDBC", "ConnectionProperties": properties})
    },
    ..Spec::DEFAULT
});
const SECRETS: Kind<Secrets> =
    Kind::new(&Spec::private("connection", Category::Secret, ObjectKind::Connection));

/// These are stored as `ENCRYPTED_` and their name, when the settings ask for that.
const PASSWORDS: [&str; 5] = [
    "PASSWORD",
    "KAFKA_CLIENT_KEYSTORE_PASSWORD",
    "KAFKA_CLIENT_KEY_PASSWORD",
    "KAFKA_SASL_PLAIN_PASSWORD",
    "KAFKA_SASL_SCRAM_PASSWORD",
];

impl Connection {
    /// [`Connection::checked`] for a whole definition, which must have its passwords.
    fn prepared(mut self) -> Result<Self> {
        for (property, value) in maps(&mut self).iter().flatten().flat_map(|map| map.iter()) {
            if passwords_in(value).into_iter().any(|password| &value[password] == HIDDEN) {
                return Err(Error::invalid(format!(
                    "the property {} has {HIDDEN} in place of its password; give the password itself",
                    Quoted(property)
                )));
            }
        }
        self.checked()
    }

    /// Checks it, and drops the members that it does not know, which may be secrets.
    fn checked(mut self) -> Result<Self> {
        check_name("connection", &self.name)?;
        let name = Quoted(&self.name).to_string();
        let is_switch = |(name, _): (&str, _)| name == "JDBC_ENFORCE_SSL" || name == "KAFKA_SSL_ENABLED";
        if self.connection_type.is_empty() {
            return Err(Error::invalid(format!("the connection {name} needs a ConnectionType")));
        }
        if self.connection_type == "NETWORK" && !self.connection_properties.iter().all(is_switch) {
            return Err(Error::invalid(format!(
                "the connection {name} is of the type NETWORK, and takes no ConnectionProperties"
            )));
        }
        if self.connection_properties.len() > 100
            || self.match_criteria.as_ref().is_some_and(|criteria| criteria.len() > 10)
        {
            return Err(Error::invalid(format!(
                "the connection {name} may have 100 ConnectionProperties and 10 MatchCriteria"
            )));
        }
        self.authentication_configuration.take_if(|given| !given.is_object());
        let is_new_style =
            self.authentication_configuration.is_some() || maps(&mut self)[1..].iter().any(Option::is_some);
        Ok(Self { extra: Extra::default(), ..self }.connection_schema_version(1 + i32::from(is_new_style)))
    }

    /// The same as `HidePassword` shows it.
    pub(crate) fn without_passwords(mut self) -> Self {
        secrets::hide_properties(&mut self);
        self.without_credentials()
    }

    /// The same without the credentials in its `AuthenticationConfiguration`, which Glue never gives back.
    pub(crate) fn without_credentials(mut self) -> Self {
        secrets::drop_credentials(&mut self);
        self
    }

    /// The same with the secrets of the first of `others` that has any, and has the same properties.
    pub(crate) fn with_secrets_of(mut self, others: impl Iterator<Item = Self>) -> Self {
        let mut all = others.map(|mut other| Secrets::take_from(&mut other));
        match all.find(|secrets| !secrets.is_empty() && secrets.belong_to(&mut self)) {
            Some(secrets) => secrets.give_to(self),
            None => self,
        }
    }

    /// Encrypts the passwords inside its values, unless they are encrypted already. One that `encrypt` gives nothing for is hidden.
    fn encrypt_embedded(&mut self, encrypt: impl Fn(&str) -> Result<Option<Text>>) -> Result<()> {
        for map in maps(self).into_iter().flatten() {
            for (name, value) in map.clone().iter().filter(|(name, _)| !is_secret_name(name)) {
                let encrypted = replace_passwords(value, |password| -> Result<String> {
                    if password == HIDDEN || (password.starts_with(ENCRYPTED) && password.ends_with(')')) {
                        return Ok(password.to_owned());
                    }
                    Ok(encrypt(password)?.map_or(HIDDEN.to_owned(), |text| format!("{ENCRYPTED}{text})")))
                });
                map.insert(name, encrypted?);
            }
        }
        Ok(())
    }

    /// The same without its secrets, and those.
    pub(crate) fn split(self) -> Result<(Self, Vec<Text>)> {
        fn texts(value: &Value) -> Vec<Text> {
            value
                .as_str()
                .map(Text::from)
                .into_iter()
                .chain(value.as_object().into_iter().flat_map(|members| members.values().flat_map(texts)))
                .collect()
        }
        let given = self.authentication_configuration.iter().flat_map(texts).collect::<Vec<_>>();
        let mut public = self.prepared()?;
        let secrets = Secrets::take_from(&mut public).properties;
        let shown = public.authentication_configuration.iter().flat_map(texts).collect::<Vec<_>>();
        let values = secrets.iter().flat_map(|map| map.iter()).flat_map(|(_, value)| {
            let inside = passwords_in(value)
                .into_iter()
                .map(|password| value[password].trim_matches(['{', '}', '"', '\'', ';']));
            inside.chain([value]).map(Text::from)
        });
        Ok((public, values.chain(given.into_iter().filter(|text| !shown.contains(text))).collect()))
    }
}

impl View {
    /// What `main` asks for holds on every branch, which has its passwords.
    fn password_encryption(&self) -> Result<crate::model::PasswordEncryption> {
        let own = self.encryption_settings()?.connection_password_encryption;
        if own.return_connection_password_encrypted || self.catalog.0.branch.is_none() {
            return Ok(own);
        }
        self.catalog.on_main().view()?.password_encryption()
    }

    /// A connection, without its passwords or any other property that looks like a secret. In a URL, a password reads `(hidden)`.
    pub fn connection(&self, name: &str) -> Result<Connection> {
        CONNECTION.get(self, name).map(Connection::without_passwords)
    }

    /// A connection with the secrets that it has now, if its other properties are as they are now. An encrypted password is its ciphertext.
    pub fn connection_with_secrets(&self, name: &str) -> Result<Connection> {
        let mut connection = self.stored_connection(name)?;
        // Format 1 stored a URL's password in clear whatever the settings said. Without the key it can only be hidden.
        let setting = self.password_encryption()?;
        if setting.return_connection_password_encrypted {
            connection.encrypt_embedded(|password| {
                Ok(self.catalog.encrypt(setting.aws_kms_key_id.as_deref(), password).ok())
            })?;
        }
        Ok(connection)
    }

    /// The same as [`View::connection_with_secrets`], but with each secret as it is stored.
    pub(crate) fn stored_connection(&self, name: &str) -> Result<Connection> {
        let connection = CONNECTION.get(self, name)?;
        Ok(SECRETS.find(self, name)?.unwrap_or_default().give_to(connection))
    }

    /// The records of one category as they may leave the store.
    ///
    /// Format 1 overlooked some passwords in URLs, so those are in stored definitions and their history, which is never
    /// rewritten. Here they are moved to the secrets, as if the connection had been stored today.
    pub(crate) fn exported_resources(
        &self,
        category: Category,
    ) -> Box<dyn Iterator<Item = Result<Resource>> + '_> {
        if category == Category::Secret {
            let secrets = CONNECTION.list(self, "", "").map(|entry| {
                let (name, definition) = entry?;
                let secrets = Secrets::completed(SECRETS.find(self, &name)?, definition);
                Ok(secrets.map(|secrets| (SECRETS.name().into(), name, json!(secrets))))
            });
            let is_other =
                |found: &Result<Resource>| !found.as_ref().is_ok_and(|(kind, ..)| kind == SECRETS.name());
            return Box::new(
                secrets.filter_map(Result::transpose).chain(self.resources(category).filter(is_other)),
            );
        }
        Box::new(self.resources(category).map(|found| match found? {
            (kind, name, _) if kind == CONNECTION.name() => {
                self.connection(&name).map(|public| (kind, name, json!(public)))
            }
            other => Ok(other),
        }))
    }

    /// Whether updating to this definition would change only the time. With an encrypted password that cannot be told.
    pub(crate) fn holds_connection(&self, given: &Connection) -> Result<bool> {
        let stored = self.connection_with_secrets(&given.name)?;
        Ok(Connection { creation_time: None, last_updated_time: None, last_updated_by: None, ..stored }
            == self.storable(given.clone().prepared()?)?)
    }

    /// Drops its credentials while passwords are encrypted. Glue has no encrypted form for them, and they must not stay in clear.
    fn storable(&self, mut connection: Connection) -> Result<Connection> {
        if self.password_encryption()?.return_connection_password_encrypted {
            secrets::drop_credentials(&mut connection);
        }
        Ok(connection)
    }

    /// Every connection, without its secrets, in name order.
    pub fn connections(&self) -> impl Iterator<Item = Result<Connection>> + use<> {
        CONNECTION.values(self, "").map(|found| found.map(Connection::without_passwords))
    }
}

impl Transaction {
    /// Creates a connection. Its passwords are encrypted if the [settings](View::encryption_settings) say so.
    pub fn create_connection(&mut self, connection: Connection) -> Result<()> {
        let connection = connection.prepared()?.creation_time(self.now());
        self.atomically(|tx| {
            CONNECTION
                .add(tx, &connection.name, &Connection::default())
                .and_then(|()| tx.store_connection(connection))
        })
    }

    /// Replaces the whole definition of the connection of that name, secrets too.
    pub fn update_connection(&mut self, connection: Connection) -> Result<()> {
        let creation_time = self.connection(&connection.name)?.creation_time;
        self.atomically(|tx| tx.store_connection(Connection { creation_time, ..connection.prepared()? }))
    }

    /// Deletes a connection with its tags and secrets.
    pub fn delete_connection(&mut self, name: &str) -> Result<()> {
        self.atomically(|tx| CONNECTION.take(tx, name).and_then(|_| SECRETS.remove(tx, name)))
    }

    /// Encrypts its passwords if the settings say so, and takes its secrets out of it.
    fn take_secrets(&self, connection: &mut Connection) -> Result<Option<Secrets>> {
        let setting = self.password_encryption()?;
        if setting.return_connection_password_encrypted {
            let encrypt = |password: &str| self.catalog.encrypt(setting.aws_kms_key_id.as_deref(), password);
            for name in PASSWORDS {
                if let Some(password) = connection.connection_properties.remove(name) {
                    connection.connection_properties.insert(format!("ENCRYPTED_{name}"), encrypt(&password)?);
                }
            }
            connection.encrypt_embedded(|password| encrypt(password).map(Some))?;
        }
        *connection = self.storable(std::mem::take(connection))?;
        Ok(Some(Secrets::take_from(connection)).filter(|secrets| !secrets.is_empty()))
    }

    fn store_connection(&mut self, mut connection: Connection) -> Result<()> {
        match self.take_secrets(&mut connection)? {
            Some(secrets) => SECRETS.put(self, &connection.name, &secrets),
            None => SECRETS.remove(self, &connection.name),
        }?;
        // Glue shows only the end of the ARN.
        let last_updated_by =
            self.catalog.author().and_then(|author| author.rsplit(':').next()).map(Text::from);
        // A new password alone must make a commit, however soon it comes.
        let now = Timestamp::from_micros(self.txn().time() / 1000 * 1000);
        let connection = Connection { last_updated_by, ..connection }.last_updated_time(now);
        CONNECTION.put(self, &connection.name, &connection)
    }
}
