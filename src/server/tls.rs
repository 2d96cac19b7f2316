//! HTTPS.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::base::error::{Error, Result};

/// A chain of certificates with its private key.
#[derive(Clone)]
pub struct Certificate(pub(super) Arc<ServerConfig>);

/// Only a failure to read is quoted, since the others may quote a line of a key.
fn unreadable(path: &Path, what: &str, fault: pem::Error) -> Error {
    let why = if let pem::Error::Io(cause) = fault {
        cause.to_string()
    } else {
        format!("it has no {what} in PEM")
    };
    Error::invalid(format!("cannot use {}: {why}", path.display()))
}

impl Certificate {
    /// Reads two PEM files: the server's certificate followed by any intermediates, and its key without a password.
    pub fn read(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        let certificates =
            CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let certificates =
            certificates.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) });
        let certificates = certificates.map_err(|fault| unreadable(chain, "certificate", fault))?;
        let private = PrivateKeyDer::from_pem_file(key)
            .map_err(|fault| unreadable(key, "unencrypted private key", fault))?;
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, private));
        let mut config = config.map_err(|fault| {
            Error::invalid(format!("cannot use {} with {}: {fault}", chain.display(), key.display()))
        })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self(config.into()))
    }
}

impl std::fmt::Debug for Certificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}
