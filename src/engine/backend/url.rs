//! The URL of a store in PostgreSQL, as libpq reads it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::base::error::{Error, Result};

const DEFAULT_SCHEMA: &str = "gluestore";
/// The parameters that are taken, with the variables that give their defaults. `schema` is our own.
const PARAMETERS: [(&str, &str); 22] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("schema", ""),
    ("sslcert", "PGSSLCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", ""),
    ("user", "PGUSER"),
];

/// `Display` leaves the password out. No error quotes any part, since a password that is not escaped ends up in other parts.
#[derive(Clone, PartialEq)]
pub(crate) struct Url(BTreeMap<&'static str, String>);

fn invalid(why: &str) -> Error {
    Error::invalid(format!(
        "the URL is not like postgres://USER@HOST:PORT/DATABASE?sslmode=require: {why}; in a password, write / as %2F, ? as %3F and % as %25"
    ))
}

fn decoded(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| invalid("it is not UTF-8"))?.into_owned())
}

impl Url {
    /// `None` for the path of a file.
    pub(crate) fn of(location: &Path) -> Option<Result<Self>> {
        let text = location.to_str()?;
        // libpq's other form and the URLs of drivers must not become the names of files, password and all.
        let is_setting = |word: &str| {
            word.split_once('=').is_some_and(|(name, _)| PARAMETERS.iter().any(|(own, _)| *own == name))
        };
        if text.split_whitespace().take_while(|word| is_setting(word)).count() > 1 {
            return Some(Err(invalid("it is a list of settings")));
        }
        let (scheme, rest) = text.split_once("://")?;
        match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Some(Self::parse(rest)),
            other => other.contains("postgres").then(|| Err(invalid("it starts with the name of a driver"))),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, database) = text.split_once('/').unwrap_or((text, ""));
        let (account, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        if database.contains('@') {
            return Err(invalid("it has an @ after a slash"));
        }
        let (hosts, ports): (Vec<_>, Vec<_>) = (servers.split(','))
            .map(|server| server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, "")))
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        let (hosts, ports) =
            (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
        let mut given = vec![
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            given.push(pair.split_once('=').ok_or_else(|| invalid("a parameter has no value"))?);
        }
        let mut url = Self(BTreeMap::new());
        for (name, value) in given {
            let Some((name, _)) = PARAMETERS.iter().find(|(own, _)| *own == name) else {
                return Err(invalid(&format!(
                    "its parameters must be among {}",
                    PARAMETERS.map(|(name, _)| name).join(", ")
                )));
            };
            url.0.extend(Some(decoded(value)?).filter(|value| !value.is_empty()).map(|value| (*name, value)));
        }
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if url.schema().len() > 63 || !url.schema().bytes().all(is_plain) {
            return Err(invalid("a schema's name has up to 63 lower-case letters, digits and underscores"));
        }
        url.servers().map(|_| url)
    }

    /// From the URL, or else from the environment.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let (_, variable) = PARAMETERS.iter().find(|(own, _)| *own == name)?;
        let default = || {
            std::env::var(Some(variable).filter(|name| !name.is_empty())?)
                .ok()
                .filter(|value| !value.is_empty())
        };
        self.0.get(name).cloned().or_else(default)
    }

    pub(super) fn schema(&self) -> &str {
        self.0.get("schema").map_or(DEFAULT_SCHEMA, String::as_str)
    }

    /// Each host, or folder of a socket, with its port.
    pub(super) fn servers(&self) -> Result<Vec<(String, u16)>> {
        let [hosts, ports] = ["host", "port"].map(|name| self.get(name).unwrap_or_default());
        let port = |text: &str| {
            if text.is_empty() {
                Ok(5432)
            } else {
                text.parse().map_err(|_| invalid("a port is not a number"))
            }
        };
        let ports = ports.split(',').map(port).collect::<Result<Vec<u16>>>()?;
        let hosts = Vec::from_iter(
            hosts.split(',').map(|host| if host.is_empty() { "localhost" } else { host }.to_owned()),
        );
        if ports.len() > 1 && ports.len() != hosts.len() {
            return Err(invalid("it must have one port, or one for each host"));
        }
        Ok(hosts.into_iter().zip(ports.into_iter().cycle()).collect())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = |(host, port): (String, u16)| {
            let host = if host.contains(':') { format!("[{host}]") } else { host.replace('/', "%2F") };
            if port == 5432 { host } else { format!("{host}:{port}") }
        };
        let servers = Vec::from_iter(self.servers().unwrap_or_default().into_iter().map(server)).join(",");
        let user = self.0.get("user").map(|user| format!("{user}@")).unwrap_or_default();
        write!(f, "postgres://{user}{servers}/{}", self.0.get("dbname").map_or("", String::as_str))?;
        self.0.get("schema").map_or(Ok(()), |schema| write!(f, "?schema={schema}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        for (text, shown) in [
            ("postgresql://me:SECRET@a,[::1]:6432/db?sslmode=require", Some("postgres://me@a,[::1]:6432/db")),
            ("postgres://me:SEC@RET@a:1/db?schema=s", Some("postgres://me@a:1/db?schema=s")),
            ("postgres:///db?host=%2Frun%2Fpg&port=2&password=SECRET@", Some("postgres://%2Frun%2Fpg:2/db")),
            ("postgres://me:SECRET/x@a/db", None),
            ("postgres://me:1?SECRET=@a/db", None),
            ("postgres://me:SECRET", None),
            ("postgresql+psycopg://me:SECRET@a/db", None),
            ("host=a password=SECRET", None),
            ("postgres://a/db?schema=\"SECRET", None),
        ] {
            let url = Url::of(Path::new(text)).unwrap().map(|url| url.to_string());
            assert_eq!(url.as_deref().ok(), shown);
            assert!(!format!("{url:?}").contains("SEC"), "{url:?}");
        }
    }
}
