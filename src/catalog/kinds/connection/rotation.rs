//! Encrypting the stored passwords again, under a new key.

use super::SECRETS;
use crate::base::error::{IfPresent, Quoted, Result};
use crate::catalog::{Store, Transaction};
use crate::model::secret::ENCRYPTED;

/// Gives a ciphertext's replacement, unless it is to stay.
type Replace<'r> = &'r dyn Fn(&str) -> Result<Option<String>>;

/// A property with its ciphertexts replaced. They are its whole value, or are inside a URL.
fn replaced(name: &str, value: &str, replace: Replace<'_>, count: &mut u64) -> Result<String> {
    let mut replace = |old: &str| {
        Ok::<_, crate::base::error::Error>(
            replace(old)?.inspect(|_| *count += 1).unwrap_or_else(|| old.to_owned()),
        )
    };
    if name.starts_with("ENCRYPTED_") {
        return replace(value);
    }
    let mut pieces = value.split(ENCRYPTED);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.try_fold(start, |done, piece| {
        let (ciphertext, rest) = piece.split_at(piece.find(')').unwrap_or(piece.len()));
        Ok(format!("{done}{ENCRYPTED}{}{rest}", replace(ciphertext)?))
    })
}

fn reencrypt(tx: &mut Transaction, replace: Replace<'_>) -> Result<u64> {
    let mut count = 0;
    for (connection, mut secrets) in SECRETS.list(tx, "", "").collect::<Result<Vec<_>>>()? {
        let before = count;
        for properties in &mut secrets.properties {
            for (name, value) in properties.clone().iter() {
                let new = replaced(name, value, replace, &mut count);
                properties.insert(
                    name,
                    new.map_err(|error| {
                        error.within(format_args!("the connection {}", Quoted(&connection)))
                    })?,
                );
            }
        }
        if count > before {
            SECRETS.put(tx, &connection, &secrets)?;
        }
    }
    Ok(count)
}

impl Store {
    /// In every catalog, on every branch. Returns how many ciphertexts were replaced.
    pub(crate) fn reencrypt_passwords(&self, replace: Replace<'_>) -> Result<u64> {
        let mut count = 0;
        for branch in self.branches()? {
            let Some(on_branch) = self.catalog().on_branch(&branch.name).if_present()? else { continue };
            for catalog in on_branch.siblings()? {
                count += catalog.write(|tx| reencrypt(tx, replace))?.into_value();
            }
        }
        Ok(count)
    }
}
