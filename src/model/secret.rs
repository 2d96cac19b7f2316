//! Telling the properties that hold a secret.

const WORDS: [&str; 10] = [
    "pwd",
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

/// Whether a value holds a password, as a URL or a JAAS line may.
fn holds_secret(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let is_assigned = |word: &str| {
        value.match_indices(word).any(|(at, _)| {
            value[at + word.len()..].trim_start_matches([' ', '"', '\'']).starts_with('=')
                || value[at + word.len()..].starts_with("\":")
        })
    };
    let has_user = value.split_once('@').is_some_and(|(before, _)| {
        let host = before.split_once("://").map(|(_, rest)| rest);
        // Oracle writes `user/password@host`.
        host.map_or(before.starts_with("jdbc:") && before.contains('/'), |user| user.contains(':'))
    });
    has_user
        || ["password", "pwd", "secret", "token", "apikey", "api_key", "accountkey", "?sig", "&sig"]
            .into_iter()
            .any(is_assigned)
}

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let is_pass = name.rsplit(['.', '_', '-']).next().is_some_and(|word| word.eq_ignore_ascii_case("pass"));
    let name = String::from_iter(name.chars().filter(char::is_ascii_alphanumeric)).to_ascii_lowercase();
    let is_reference = REFERENCES.iter().any(|end| name.ends_with(end));
    is_pass
        || name.contains("password")
        || (!is_reference && WORDS.iter().any(|word| name.contains(word)))
        || holds_secret(value)
}

pub(crate) fn hidden_if_secret<'v>(name: &str, value: &'v str) -> &'v str {
    if is_secret(name, value) { "(hidden)" } else { value }
}

#[cfg(feature = "ui")]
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
