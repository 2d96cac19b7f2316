//! Telling the properties that hold a secret.

mod embedded;

use std::convert::Infallible;

pub(crate) use self::embedded::{passwords_in, replace_passwords};

/// What is shown in place of a secret.
pub(crate) const HIDDEN: &str = "(hidden)";
/// A password inside a value is encrypted in its place, as this, its ciphertext in base64 and a closing bracket.
pub(crate) const ENCRYPTED: &str = "(encrypted=";

const WORDS: [&str; 12] = [
    "pwd",
    "passcode",
    "pvtkey",
    "secret",
    "token",
    "passphrase",
    "passwd",
    "privatekey",
    "apikey",
    "accountkey",
    "accesskey",
    "credential",
];
/// A name that ends so says where a secret is, or what kind it is.
const REFERENCES: [&str; 6] = ["id", "arn", "name", "url", "provider", "type"];

pub(crate) fn is_secret_name(name: &str) -> bool {
    let is_pass = name.rsplit(['.', '_', '-']).next().is_some_and(|word| word.eq_ignore_ascii_case("pass"));
    let name = String::from_iter(name.chars().filter(char::is_ascii_alphanumeric)).to_ascii_lowercase();
    let is_reference = REFERENCES.iter().any(|end| name.ends_with(end));
    is_pass || name.contains("password") || (!is_reference && WORDS.iter().any(|word| name.contains(word)))
}

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    is_secret_name(name) || !passwords_in(value).is_empty()
}

/// The name in a setting such as `{"Key": "password", "Value": "..."}`.
pub(crate) fn name_of_pair(json: &serde_json::Value) -> Option<&str> {
    json.get("Value").and(json["Key"].as_str().or(json["Name"].as_str()))
}

pub(crate) fn hidden_if_secret<'v>(name: &str, value: &'v str) -> &'v str {
    if is_secret(name, value) { HIDDEN } else { value }
}

fn is_url(value: &str) -> bool {
    value.trim_start().split_once(':').is_some_and(|(scheme, rest)| {
        scheme.eq_ignore_ascii_case("jdbc")
            || (rest.starts_with("//")
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c)))
    })
}

/// What anyone may see of a property: all of it, a URL with [`HIDDEN`] for its passwords, or nothing.
pub(crate) fn public_part(name: &str, value: &str) -> Option<String> {
    if !is_secret(name, value) {
        return Some(value.to_owned());
    }
    let Ok(hidden) = replace_passwords(value, |_| Ok::<_, Infallible>(HIDDEN.to_owned()));
    (is_url(value) && !is_secret_name(name)).then_some(hidden)
}

/// A message with `(hidden)` for the passwords of the URLs and the `password=` settings in it.
pub fn hide_passwords(message: &str) -> String {
    let hide = |word: &str| {
        let has_one = word.contains("://") || word.contains("password=");
        let Ok(hidden) = replace_passwords(word, |_| Ok::<_, Infallible>(HIDDEN.to_owned()));
        if has_one { hidden } else { word.to_owned() }
    };
    message.split_inclusive(char::is_whitespace).map(hide).collect()
}

impl super::Table {
    pub(crate) fn without_secrets(mut self) -> Self {
        let hide = |all: &mut Option<super::Parameters>| {
            *all = all
                .as_ref()
                .map(|all| all.iter().map(|(name, value)| (name, hidden_if_secret(name, value))).collect());
        };
        hide(&mut self.parameters);
        if let Some(descriptor) = &mut self.storage_descriptor {
            descriptor.location =
                descriptor.location.as_deref().map(|location| hidden_if_secret("", location).into());
            descriptor.format.serde_info.iter_mut().for_each(|serde| hide(&mut serde.parameters));
            for location in descriptor.format.additional_locations.iter_mut().flatten() {
                *location = hidden_if_secret("", location).into();
            }
            let has_parameters =
                |columns: &&mut super::Columns| columns.iter().any(|column| column.parameters.is_some());
            let columns =
                descriptor.columns.iter_mut().filter(has_parameters).flat_map(|columns| columns.iter_mut());
            columns.for_each(|column| hide(&mut column.parameters));
            hide(&mut descriptor.parameters);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn secrets_are_told_by_name_or_by_value() {
        for name in [
            "PASSWORD",
            "pwd",
            "db.pass",
            "api_key",
            "apiKey",
            "passphrase",
            "privateKey",
            "fs.azure.account.key.x",
        ] {
            assert!(is_secret(name, "x"), "{name}");
        }
        for value in [
            "jdbc:mysql://h/d?password=x",
            "mongodb://u:x@h",
            "jdbc:oracle:thin:u/x@h",
            "m password = \"x\";",
        ] {
            assert!(is_secret("url", value), "{value}");
        }
        for (name, value) in [
            ("SECRET_ID", "x"),
            ("location", "abfss://box@account/folder"),
            ("location", "s3://lake/mail=a@b"),
            ("spark.sql.sources.schema", r#"{"name":"password","type":"string"}"#),
        ] {
            assert!(!is_secret(name, value), "{name} {value}");
        }
    }
}
