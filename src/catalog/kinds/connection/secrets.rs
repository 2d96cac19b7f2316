//! Taking a connection's secrets out of its definition, and putting them back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Quoted, Result};
use crate::model::secret::{HIDDEN, is_secret, public_part};
use crate::model::{Connection, Parameters};

const TOKEN_PARAMETERS: &str = "TokenUrlParametersMap";
/// What a read may show of an `AuthenticationConfiguration`, and of its `OAuth2Properties`.
const PUBLIC: [&str; 5] =
    ["AuthenticationType", "SecretArn", "KmsKeyArn", "CredentialBrokerProperties", "OAuth2Properties"];
const PUBLIC_OF_OAUTH: [&str; 4] =
    ["OAuth2GrantType", "OAuth2ClientApplication", "TokenUrl", TOKEN_PARAMETERS];

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Secrets {
    /// From each of [`maps`]. A URL with a password is here whole, and in the definition with the password hidden.
    pub(super) properties: [Parameters; 4],
    token_parameters: Option<Value>,
    /// The whole `AuthenticationConfiguration`, if it has credentials or parameters. They go only with the rest that they came with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    authentication: Option<Value>,
    /// The [`digest`] of the other properties. A restored URL must not get the password of a later one.
    belong_with: String,
}

pub(super) fn maps(connection: &mut Connection) -> [Option<&mut Parameters>; 4] {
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

/// Leaves the public part of each property, and gives those properties that had more.
pub(super) fn hide_properties(connection: &mut Connection) -> [Parameters; 4] {
    maps(connection).map(|map| {
        let mut secrets = Parameters::new();
        let Some(map) = map else { return secrets };
        for (name, value) in map.clone().iter() {
            match public_part(name, value) {
                Some(public) if public == value => continue,
                Some(public) => map.insert(name, public),
                None => map.remove(name),
            };
            secrets.insert(name, value);
        }
        secrets
    })
}

/// Takes the credentials out of the `AuthenticationConfiguration`, and returns whether there were any.
pub(super) fn drop_credentials(connection: &mut Connection) -> bool {
    let whole = connection.authentication_configuration.clone();
    if let Some(Value::Object(members)) = &mut connection.authentication_configuration {
        members.retain(|name, _| PUBLIC.contains(&name.as_str()));
    }
    if let Some(members) = oauth(connection) {
        members.retain(|name, _| PUBLIC_OF_OAUTH.contains(&name.as_str()));
        if let Some(Value::Object(sent)) = members.get_mut(TOKEN_PARAMETERS) {
            sent.retain(|name, value| !is_secret(name, value.as_str().unwrap_or_default()));
        }
    }
    connection.authentication_configuration != whole
}

fn with_authentication(authentication: &Option<Value>) -> Connection {
    Connection { authentication_configuration: authentication.clone(), ..Connection::default() }
}

/// What a stored definition has of an `AuthenticationConfiguration`.
fn public_authentication(whole: &Option<Value>) -> Option<Value> {
    let mut connection = with_authentication(whole);
    Secrets::take_from(&mut connection);
    connection.authentication_configuration
}

impl Secrets {
    pub(super) fn take_from(connection: &mut Connection) -> Self {
        let whole = connection.authentication_configuration.clone();
        drop_credentials(connection);
        Self {
            properties: hide_properties(connection),
            token_parameters: oauth(connection).and_then(|oauth| oauth.remove(TOKEN_PARAMETERS)),
            authentication: whole
                .filter(|whole| connection.authentication_configuration.as_ref() != Some(whole)),
            belong_with: digest(connection),
        }
    }

    fn has_credentials(&self) -> bool {
        drop_credentials(&mut with_authentication(&self.authentication))
    }

    fn fits_authentication_of(&self, definition: &Connection) -> bool {
        self.authentication.is_none()
            || public_authentication(&self.authentication)
                == public_authentication(&definition.authentication_configuration)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.properties.iter().all(Parameters::is_empty)
            && self.token_parameters.is_none()
            && self.authentication.is_none()
    }

    /// A definition of format 1 may still hold a password, and its secrets may have been [completed](Self::completed) since.
    pub(super) fn belong_to(&self, definition: &mut Connection) -> bool {
        self.fits_authentication_of(definition)
            && (self.belong_with == digest(definition)
                || self.belong_with == digest(&mut definition.clone().without_passwords()))
    }

    /// The stored secrets of a definition, together with any that format 1 left in it.
    pub(super) fn completed(stored: Option<Self>, mut definition: Connection) -> Option<Self> {
        let stored = stored.filter(|stored| stored.belong_to(&mut definition));
        let mut all = Self::take_from(&mut definition);
        if let Some(stored) = stored {
            add(all.properties.each_mut().map(Some), &stored.properties);
            (all.token_parameters, all.authentication) = (stored.token_parameters, stored.authentication);
        }
        (!all.is_empty()).then_some(all)
    }

    /// Gives a new definition the secrets of the stored one that it leaves out or hides.
    pub(super) fn keep(mut given: Connection, stored: Option<Connection>) -> Result<Connection> {
        let mut own = Self::take_from(&mut given);
        let old = stored.map(|mut stored| Self::take_from(&mut stored)).unwrap_or_default();
        let name = given.name.clone();
        let ask_again = |secret: &dyn std::fmt::Display| {
            Error::invalid(format!(
                "the properties of the connection {} have changed, so give its {secret} again, in full; \
                 a stored secret is never sent to another host or with another user",
                Quoted(&name),
            ))
        };
        for ((public, own_part), old_part) in
            maps(&mut given).into_iter().zip(&mut own.properties).zip(&old.properties)
        {
            *own_part = own_part.iter().filter(|(_, value)| *value != HIDDEN).collect();
            for (property, value) in old_part.iter() {
                let is_given =
                    [property, property.trim_start_matches("ENCRYPTED_"), &format!("ENCRYPTED_{property}")]
                        .iter()
                        .any(|name| own_part.get(name).is_some());
                let shown = public.as_ref().and_then(|public| public.get(property));
                if is_given
                    || (public_part(property, value).is_some()
                        && !shown.is_some_and(|url| url.contains(HIDDEN)))
                {
                    continue;
                }
                if own.belong_with != old.belong_with {
                    return Err(ask_again(&Quoted(property)));
                }
                own_part.insert(property, value);
            }
        }
        let lacks_credentials = old.has_credentials() && !own.has_credentials();
        if own.belong_with == old.belong_with && old.fits_authentication_of(&given) {
            own.token_parameters = own.token_parameters.or(old.token_parameters);
            own.authentication = if lacks_credentials { old.authentication } else { own.authentication };
        } else if lacks_credentials
            && given
                .authentication_configuration
                .as_ref()
                .is_some_and(|new| new["SecretArn"].is_null() && new["AuthenticationType"] != "IAM")
        {
            return Err(ask_again(&"credentials"));
        }
        Ok(own.give_to(given))
    }

    pub(super) fn give_to(self, mut connection: Connection) -> Connection {
        if !self.belong_to(&mut connection) {
            return connection;
        }
        add(maps(&mut connection), &self.properties);
        connection.authentication_configuration =
            self.authentication.or(connection.authentication_configuration);
        if let Some((oauth, own)) = oauth(&mut connection).zip(self.token_parameters)
            && let Value::Object(own) = own
            && let Value::Object(all) = oauth.entry(TOKEN_PARAMETERS).or_insert(serde_json::json!({}))
        {
            all.extend(own);
        }
        connection
    }
}

fn add(maps: [Option<&mut Parameters>; 4], secrets: &[Parameters; 4]) {
    for (map, secrets) in maps.into_iter().zip(secrets) {
        let Some(map) = map else { continue };
        for (name, value) in secrets.iter() {
            map.insert(name, value);
        }
    }
}
