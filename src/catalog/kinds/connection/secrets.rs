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
    /// The whole `AuthenticationConfiguration`, if it has credentials.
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

/// Leaves the public part of the `AuthenticationConfiguration`, and gives the whole if it had more.
pub(super) fn take_credentials(connection: &mut Connection) -> Option<Value> {
    let whole = connection.authentication_configuration.clone()?;
    let members = connection.authentication_configuration.as_mut()?.as_object_mut()?;
    members.retain(|name, _| PUBLIC.contains(&name.as_str()));
    if let Some(members) = oauth(connection) {
        members.retain(|name, _| PUBLIC_OF_OAUTH.contains(&name.as_str()));
        if let Some(Value::Object(sent)) = members.get_mut(TOKEN_PARAMETERS) {
            sent.retain(|name, value| !is_secret(name, value.as_str().unwrap_or_default()));
        }
    }
    (connection.authentication_configuration.as_ref() != Some(&whole)).then_some(whole)
}

impl Secrets {
    pub(super) fn take_from(connection: &mut Connection) -> Self {
        Self {
            authentication: take_credentials(connection),
            properties: hide_properties(connection),
            token_parameters: oauth(connection).and_then(|oauth| oauth.remove(TOKEN_PARAMETERS)),
            belong_with: digest(connection),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.properties.iter().all(Parameters::is_empty)
            && self.token_parameters.is_none()
            && self.authentication.is_none()
    }

    /// A definition of format 1 may still hold a password, and its secrets may have been [completed](Self::completed) since.
    pub(super) fn belong_to(&self, definition: &mut Connection) -> bool {
        self.belong_with == digest(definition)
            || self.belong_with == digest(&mut definition.clone().without_passwords())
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
                    return Err(Error::invalid(format!(
                        "the properties of the connection {} have changed, so give its {} again, in full; \
                         a stored secret is never sent to another host or with another user",
                        Quoted(&name),
                        Quoted(property)
                    )));
                }
                own_part.insert(property, value);
            }
        }
        if own.belong_with == old.belong_with {
            own.token_parameters = own.token_parameters.or(old.token_parameters);
            own.authentication = own.authentication.or(old.authentication);
        }
        Ok(own.give_to(given))
    }

    pub(super) fn give_to(self, mut connection: Connection) -> Connection {
        if !self.belong_to(&mut connection) {
            return connection;
        }
        add(maps(&mut connection), &self.properties);
        if let Some((oauth, own)) = oauth(&mut connection).zip(self.token_parameters) {
            oauth.insert(TOKEN_PARAMETERS.to_owned(), own);
        }
        // Credentials go only with the token's URL and the rest that they came with.
        let mut public =
            Connection { authentication_configuration: self.authentication, ..Connection::default() };
        let whole = take_credentials(&mut public);
        if whole.is_some() && public.authentication_configuration == connection.authentication_configuration {
            connection.authentication_configuration = whole;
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
