//! The settings that can be replaced while a server runs.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use crate::language::policy::{AccessRequest, Decision};
use crate::model::Parameters;
use crate::services::access::{Authorizer, Principals};

#[derive(Default)]
pub(super) struct Current {
    pub(super) principals: ArcSwapOption<Principals>,
    #[cfg(feature = "tls")]
    pub(super) certificate: ArcSwapOption<rustls::ServerConfig>,
}

/// Replaces the principals and the certificate of a running server. [`Server::reloader`](super::Server::reloader) gives one.
///
/// It turns neither on: a server that was started without principals or without a certificate stays so.
#[derive(Clone, Default)]
pub struct Reloader(pub(super) Arc<Current>);

impl Reloader {
    /// They hold from the next request on. A sign-in ends if its key is gone or has another secret.
    pub fn set_principals(&self, principals: Principals) {
        if self.0.principals.load().is_some() {
            self.0.principals.store(Some(principals.into()));
        }
    }

    /// It holds from the next connection on.
    #[cfg(feature = "tls")]
    pub fn set_certificate(&self, certificate: super::Certificate) {
        if self.0.certificate.load().is_some() {
            self.0.certificate.store(Some(certificate.0));
        }
    }
}

impl Authorizer for Reloader {
    fn decide(&self, request: &AccessRequest<'_>) -> Decision {
        self.0.principals.load().as_ref().map_or(Decision::Silent, |principals| principals.decide(request))
    }

    fn tags_of(&self, principal: &str) -> Option<Parameters> {
        self.0.principals.load().as_ref()?.tags_of(principal)
    }
}

impl std::fmt::Debug for Reloader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reloader").finish_non_exhaustive()
    }
}
