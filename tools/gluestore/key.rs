//! `key`, and `--keys`.

use std::path::{Path, PathBuf};

use gluestore::{KeyFile, Store};

use crate::common::text::counted;
use crate::common::{self, DEFAULT_STORE, Outcome};
use crate::{Target, output};

#[derive(clap::Args)]
pub struct Keys {
    /// The file of keys that encrypt connection passwords [default: the store's path and .keys]
    #[arg(long, global = true, value_name = "FILE", env = "GLUESTORE_KEYS")]
    keys: Option<PathBuf>,
}

impl Keys {
    pub fn file(&self, target: &Target) -> KeyFile {
        let store = if Store::is_url(&target.store) { Path::new(DEFAULT_STORE) } else { &target.store };
        KeyFile::new(self.keys.clone().unwrap_or_else(|| store.with_added_extension("keys")))
    }
}

#[derive(clap::Args)]
pub struct Key {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    keys: Keys,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a random key
    Add {
        /// What the encryption settings will give as AwsKmsKeyId
        id: String,
    },
    /// Give an id a new key, and encrypt its stored passwords again
    Rotate {
        /// The id, which stays the same
        id: String,
    },
    /// List the ids of the keys
    List,
    /// Print the password in a property such as ENCRYPTED_PASSWORD
    Decrypt {
        /// The property's value
        ciphertext: String,
    },
}

impl Key {
    pub fn run(&self, target: &Target) -> Outcome {
        let file = self.keys.file(target);
        match &self.action {
            Action::Add { id } => {
                file.add(id)?;
                output::line(
                    "Added the key. Backups of the store do not hold it, so keep a copy of its file.",
                )
            }
            Action::Rotate { id } => {
                let count = counted(file.rotate(id, &common::open_to_change(&target.store)?)?, "password");
                output::line(&format!(
                    "Encrypted {count} with a new key. The earlier keys stay in the file, for backups. Copy it to any other machine that serves the store."
                ))
            }
            Action::List => file.ids()?.iter().try_for_each(|id| output::line(id)),
            Action::Decrypt { ciphertext } => {
                output::line(&String::from_utf8_lossy(&file.decrypt(ciphertext)?))
            }
        }
    }
}
