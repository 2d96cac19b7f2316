//! Keys for passwords, in a file apart from the store.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use aes_gcm::aead::{Aead, AeadCore, OsRng, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use crate::base::codec::{Decoder, put_bytes};
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::base::new_file::sync_directory_of;
use crate::catalog::{KeyProvider, Store};
use crate::model::name::check_name;

const LAYOUT: u8 = 1;
const NONCE_LEN: usize = 12;

/// AES-256-GCM under keys in a text file, which is read at each use. A line is a key in base64, a space and its id.
/// Of several keys with one id, the last encrypts.
///
/// A ciphertext is the byte 1, the id after its length, a random 12-byte nonce, and the sealed bytes.
#[derive(Clone, Debug)]
pub struct KeyFile(PathBuf);

impl KeyFile {
    /// The file need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    fn failed(&self, action: &str, cause: io::Error) -> Error {
        Error::io(format_args!("{action} {}", self.0.display()), cause)
    }

    fn keys(&self) -> Result<BTreeMap<String, Vec<Aes256Gcm>>> {
        let text = match fs::read_to_string(&self.0) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.map_err(|cause| self.failed("read", cause))?,
        };
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .enumerate()
            .filter(|(_, line)| !line.trim().is_empty());
        let mut keys = lines.map(|(at, line)| {
            let parsed = line.trim().split_once([' ', '\t']).and_then(|(key, id)| {
                Some((id.trim().to_owned(), Aes256Gcm::new_from_slice(&STANDARD.decode(key).ok()?).ok()?))
            });
            parsed.ok_or_else(|| {
                Error::invalid(format!(
                    "{}:{}: a line must be 32 bytes in base64, a space and an id",
                    self.0.display(),
                    at + 1
                ))
            })
        });
        keys.try_fold(BTreeMap::<_, Vec<_>>::new(), |mut all, key| {
            key.map(|(id, key)| all.entry(id).or_default().insert(0, key)).map(|()| all)
        })
    }

    /// Newest first.
    fn versions(&self, id: &str) -> Result<Vec<Aes256Gcm>> {
        self.keys()?.remove(id).ok_or_else(|| {
            Error::new(
                ErrorKind::Encryption,
                format!("the key file has no key {}; make one with `gluestore key add`", Quoted(id)),
            )
        })
    }

    /// The ids of its keys, in order.
    pub fn ids(&self) -> Result<Vec<String>> {
        Ok(self.keys()?.into_keys().collect())
    }

    /// Makes a random key. A new file is readable by its owner alone.
    pub fn add(&self, id: &str) -> Result<()> {
        self.append(id, false)
    }

    /// Gives an id a new random key, and encrypts with it every password that the store has under that id. Returns how many.
    ///
    /// The earlier keys stay in the file, for backups. It makes no commit, and can be run again if it is interrupted.
    pub fn rotate(&self, id: &str, store: &Store) -> Result<u64> {
        let id = id.trim();
        self.versions(id).and_then(|_| self.append(id, true))?;
        store.reencrypt_passwords(&|ciphertext| {
            let bytes = STANDARD.decode(ciphertext).unwrap_or_default();
            let mut input = Decoder(&bytes);
            let is_its = input.layout(LAYOUT).and_then(|_| input.text()).is_ok_and(|own| own == id);
            is_its.then(|| Ok(STANDARD.encode(self.encrypt(id, &self.decrypt(ciphertext)?)?))).transpose()
        })
    }

    fn append(&self, id: &str, may_exist: bool) -> Result<()> {
        let id = id.trim();
        check_name("key", id)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file =
            options.append(true).create(true).open(&self.0).map_err(|cause| self.failed("open", cause))?;
        #[cfg(unix)]
        file.lock().map_err(|cause| self.failed("lock", cause))?;
        if !may_exist && self.keys()?.contains_key(id) {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the key {} already exists", Quoted(id)),
            ));
        }
        // An editor may have left the last line open.
        let line = format!("\n{} {id}\n", STANDARD.encode(Aes256Gcm::generate_key(OsRng)));
        let written = file
            .write_all(line.as_bytes())
            .and_then(|()| file.sync_all())
            .and_then(|()| sync_directory_of(&self.0));
        written.map_err(|cause| self.failed("write", cause))
    }

    /// The password in a property such as `ENCRYPTED_PASSWORD`.
    pub fn decrypt(&self, base64: &str) -> Result<Vec<u8>> {
        let foreign =
            || Error::new(ErrorKind::Encryption, "this is not a password that these keys encrypted");
        let bytes = STANDARD.decode(base64.trim()).map_err(|_| foreign())?;
        let mut input = Decoder(&bytes);
        let id = input.layout(LAYOUT).and_then(|_| input.text()).map_err(|_| foreign())?;
        let (nonce, msg) = input.0.split_first_chunk::<NONCE_LEN>().ok_or_else(foreign)?;
        self.versions(id)?
            .iter()
            .find_map(|key| key.decrypt(nonce.into(), Payload { msg, aad: id.as_bytes() }).ok())
            .ok_or_else(foreign)
    }
}

impl KeyProvider for KeyFile {
    fn encrypt(&self, key_id: &str, plaintext: &[u8]) -> Result<Vec<u8>> {
        let (nonce, mut out) = (Aes256Gcm::generate_nonce(OsRng), vec![LAYOUT]);
        let sealed =
            self.versions(key_id)?[0].encrypt(&nonce, Payload { msg: plaintext, aad: key_id.as_bytes() });
        put_bytes(&mut out, key_id.as_bytes());
        out.extend(nonce.into_iter().chain(sealed.map_err(|_| Error::invalid("the password is too long"))?));
        Ok(out)
    }
}
