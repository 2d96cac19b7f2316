//! Connections. Their secrets are kept apart from them, without history.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Keeping, Shelf, Transaction, View};
use crate::error::{Error, ObjectKind, Quoted, Result};
use crate::model::name::check_name;
use crate::model::secret::is_secret;
use crate::model::{Connection, Extra, Parameters, Text, Timestamp};

const CONNECTIONS: Shelf<Connection> = Shelf::new("connection", Keeping::Definition, ObjectKind::Connection);
const SECRETS: Shelf<Secrets> = Shelf::new("connection", Keeping::Secret, ObjectKind::Connection);

/// These are stored as `ENCRYPTED_` and their name, when the settings ask for that.
const PASSWORDS: [&str; 5] = [
    "PASSWORD",
    "KAFKA_CLIENT_KEYSTORE_PASSWORD",
    "KAFKA_CLIENT_KEY_PASSWORD",
    "KAFKA_SASL_PLAIN_PASSWORD",
    "KAFKA_SASL_SCRAM_PASSWORD",
];
/// What a read may show of an `AuthenticationConfiguration`, and of its `OAuth2Properties`.
const PUBLIC: [&str; 5] =
    ["AuthenticationType", "SecretArn", "KmsKeyArn", "CredentialBrokerProperties", "OAuth2Properties"];
const PUBLIC_OF_OAUTH: [&str; 4] =
    ["OAuth2GrantType", "OAuth2ClientApplication", "TokenUrl", TOKEN_PARAMETERS];
const TOKEN_PARAMETERS: &str = "TokenUrlParametersMap";

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Secrets {
    /// From each of [`maps`].
    properties: [Parameters; 4],
    token_parameters: Option<Value>,
    /// The [`digest`] of the other properties. A restored URL must not get the password of a later one.
    belong_with: String,
}

fn maps(connection: &mut Connection) -> [Option<&mut Parameters>; 4] {
    let Connection { connection_properties, spark_properties, athena_properties, python_properties, .. } =
        connection;
    [
        Some(connection_properties),
        spark_properties.as_mut(),
        athena_properties.as_mut(),
        python_properties.as_mut(),
    ]
}

fn oauth(connection: &mut Connection) -> Option<&mut serde_json::Map<String, Value>> {
    connection.authentication_configuration.as_mut()?.get_mut("OAuth2Properties")?.as_object_mut()
}

/// Of all that a secret might be sent to or with.
fn digest(connection: &mut Connection) -> String {
    let public = serde_json::json!(maps(connection).map(|map| map.map(|map| &*map)));
    blake3::hash(public.to_string().as_bytes()).to_hex()[..32].to_owned()
}

impl Secrets {
    fn take_from(connection: &mut Connection) -> Self {
        let properties = maps(connection).map(|map| {
            let Some(map) = map else { return Parameters::new() };
            let (secret, plain): (Vec<_>, Vec<_>) =
                map.iter().partition(|(name, value)| is_secret(name, value));
            let secret = secret.into_iter().collect();
            *map = plain.into_iter().collect();
            secret
        });
        Self {
            properties,
            token_parameters: oauth(connection).and_then(|oauth| oauth.remove(TOKEN_PARAMETERS)),
            belong_with: digest(connection),
        }
    }

    fn give_to(self, mut connection: Connection) -> Connection {
        if self.belong_with != digest(&mut connection) {
            return connection;
        }
        for (map, secrets) in maps(&mut connection).into_iter().zip(&self.properties) {
            map.into_iter()
                .for_each(|map| secrets.iter().for_each(|(name, value)| _ = map.insert(name, value)));
        }
        oauth(&mut connection)
            .into_iter()
            .zip(self.token_parameters)
            .for_each(|(oauth, own)| _ = oauth.insert(TOKEN_PARAMETERS.to_owned(), own));
        connection
    }
}

impl Connection {
    /// Checks it, and drops what is never stored.
    fn prepared(mut self) -> Result<Self> {
        check_name("connection", &self.name)?;
        let name = Quoted(&self.name);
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
        self.authentication_configuration
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|members| members.retain(|name, _| PUBLIC.contains(&name.as_str())));
        oauth(&mut self)
            .into_iter()
            .for_each(|members| members.retain(|name, _| PUBLIC_OF_OAUTH.contains(&name.as_str())));
        if let Some(Value::Object(sent)) = oauth(&mut self).and_then(|oauth| oauth.get_mut(TOKEN_PARAMETERS))
        {
            sent.retain(|name, value| !is_secret(name, value.as_str().unwrap_or_default()));
        }
        let is_new_style =
            self.authentication_configuration.is_some() || maps(&mut self)[1..].iter().any(Option::is_some);
        Ok(Self { extra: Extra::default(), ..self }.connection_schema_version(1 + i32::from(is_new_style)))
    }

    /// The same without its secrets, and those.
    #[cfg(feature = "cloudformation")]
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
        let values = secrets.iter().flat_map(Parameters::iter).map(|(_, value)| Text::from(value));
        Ok((public, values.chain(given.into_iter().filter(|text| !shown.contains(text))).collect()))
    }
}

impl View {
    /// A connection, without its passwords or any other property that looks like a secret.
    pub fn connection(&self, name: &str) -> Result<Connection> {
        CONNECTIONS.get(self, name)
    }

    /// A connection with the secrets that it has now, if its other properties are as they are now. An encrypted password is its ciphertext.
    pub fn connection_with_secrets(&self, name: &str) -> Result<Connection> {
        self.connection(name)
            .and_then(|connection| Ok(SECRETS.find(self, name)?.unwrap_or_default().give_to(connection)))
    }

    /// Whether updating to this definition would change only the time. With an encrypted password that cannot be told.
    #[cfg(feature = "cloudformation")]
    pub(crate) fn holds_connection(&self, given: &Connection) -> Result<bool> {
        let stored = self.connection_with_secrets(&given.name)?;
        Ok(Connection { creation_time: None, last_updated_time: None, last_updated_by: None, ..stored }
            == given.clone().prepared()?)
    }

    /// Every connection, without its secrets, in name order.
    pub fn connections(&self) -> impl Iterator<Item = Result<Connection>> {
        CONNECTIONS.values(self, "")
    }
}

impl Transaction {
    /// Creates a connection. Its passwords are encrypted if the [settings](View::encryption_settings) say so.
    pub fn create_connection(&mut self, connection: Connection) -> Result<()> {
        let connection = connection.prepared()?.creation_time(self.now());
        self.atomically(|tx| {
            CONNECTIONS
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
        self.atomically(|tx| CONNECTIONS.take(tx, name).and_then(|_| SECRETS.remove(tx, name)))
    }

    fn store_connection(&mut self, mut connection: Connection) -> Result<()> {
        let setting = self.encryption_settings()?.connection_password_encryption;
        for name in PASSWORDS.into_iter().filter(|_| setting.return_connection_password_encrypted) {
            if let Some(password) = connection.connection_properties.remove(name) {
                let encrypted = self.catalog.encrypt(setting.aws_kms_key_id.as_deref(), &password)?;
                connection.connection_properties.insert(format!("ENCRYPTED_{name}"), encrypted);
            }
        }
        match Secrets::take_from(&mut connection) {
            Secrets { properties, token_parameters: None, .. }
                if properties.iter().all(Parameters::is_empty) =>
            {
                SECRETS.remove(self, &connection.name)
            }
            secrets => SECRETS.put(self, &connection.name, &secrets),
        }?;
        // Glue shows only the end of the ARN.
        let last_updated_by =
            self.catalog.author().and_then(|author| author.rsplit(':').next()).map(Text::from);
        // A new password alone must make a commit, however soon it comes.
        let now = Timestamp::from_micros(self.txn().time() / 1000 * 1000);
        let connection = Connection { last_updated_by, ..connection }.last_updated_time(now);
        CONNECTIONS.put(self, &connection.name, &connection)
    }
}
