//! libpq's `sslmode` and certificate files, with rustls.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Url;
use crate::base::error::{Error, Result};

#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate, as libpq does unless it is given a root.
    chain: Option<Arc<WebPkiServerVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self
            .chain
            .as_ref()
            .map(|chain| chain.verify_server_cert(certificate, intermediates, name, ocsp, now))
        {
            // The name is checked last, once the chain has been found good.
            Some(Err(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
                if !self.checks_name =>
            {
                Ok(ServerCertVerified::assertion())
            }
            // PostgreSQL's manual makes a server's certificate its own authority, which the web's rules forbid. Its dates are checked before that.
            Some(Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))))
                if self.roots.contains(certificate) =>
            {
                if self.checks_name {
                    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                }
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict.unwrap_or(Ok(ServerCertVerified::assertion())),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

fn unusable(parameter: &'static str) -> impl Fn(&dyn std::fmt::Display) -> Error {
    move |cause| Error::invalid(format!("cannot use {parameter}: {cause}"))
}

/// The file that a parameter names, or else libpq's own if that exists.
fn file(url: &Url, parameter: &str, default: &str) -> Option<PathBuf> {
    let default =
        || Some(std::env::home_dir()?.join(".postgresql").join(default)).filter(|path| path.exists());
    url.get(parameter).map(PathBuf::from).or_else(default)
}

fn certificates(path: &PathBuf, parameter: &'static str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unusable(parameter)(&cause))
}

pub(super) fn connector(url: &Url) -> Result<(SslMode, MakeRustlsConnect)> {
    // Ignoring one of these would leave out a check that the user has asked for.
    let mut unsupported = ["PGREQUIREAUTH", "PGSSLCRLDIR"].into_iter();
    if let Some(name) = unsupported.find(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
    {
        return Err(Error::invalid(format!(
            "gluestore cannot honour {name}; unset it, and use channel_binding or sslcrl"
        )));
    }
    let root = file(url, "sslrootcert", "root.crt");
    let is_of_system = root.as_ref().is_some_and(|root| root.as_os_str() == "system");
    let name = url.get("sslmode").unwrap_or(if is_of_system { "verify-full" } else { "prefer" }.to_owned());
    let mode = match name.as_str() {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            return Err(Error::invalid(
                "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    let roots = match root.filter(|_| !is_of_system && mode != SslMode::Disable) {
        Some(path) => Some(certificates(&path, "sslrootcert")?),
        // Anyone can get a certificate from a public authority, so it says nothing without its name.
        None if name == "verify-ca" => {
            return Err(Error::invalid("sslmode=verify-ca needs a file as sslrootcert"));
        }
        None if is_of_system && name != "verify-full" => {
            return Err(Error::invalid("sslrootcert=system needs sslmode=verify-full"));
        }
        None => (name == "verify-full").then(|| rustls_native_certs::load_native_certs().certs),
    };
    let provider = Arc::new(aws_lc_rs::default_provider());
    let revoked = file(url, "sslcrl", "root.crl")
        .map(|path| CertificateRevocationListDer::pem_file_iter(path).and_then(Iterator::collect));
    let revoked: Vec<_> =
        revoked.transpose().map_err(|cause| unusable("sslcrl")(&cause))?.unwrap_or_default();
    let chain = roots.clone().map(|roots| {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots);
        WebPkiServerVerifier::builder_with_provider(store.into(), Arc::clone(&provider))
            .with_crls(revoked)
            .build()
    });
    let chain = chain.transpose().map_err(|cause| unusable("sslrootcert")(&cause))?;
    let verifier = Verifier {
        chain,
        roots: roots.unwrap_or_default(),
        checks_name: name == "verify-full",
        provider: Arc::clone(&provider),
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|cause| unusable("TLS")(&cause))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match file(url, "sslcert", "postgresql.crt").filter(|_| mode != SslMode::Disable) {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let key = file(url, "sslkey", "postgresql.key")
                .ok_or_else(|| Error::invalid("sslcert needs sslkey"))?;
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|_| unusable("sslkey")(&"it is no readable key in PEM without a password"))?;
            builder
                .with_client_auth_cert(certificates(&path, "sslcert")?, key)
                .map_err(|cause| unusable("sslcert")(&cause))?
        }
    };
    Ok((mode, MakeRustlsConnect::new(config)))
}
