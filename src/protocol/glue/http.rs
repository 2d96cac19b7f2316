//! From an HTTP request's headers to a call. The server, the SDK's client and the bindings come through here.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use super::{Caller, Fault, Glue, Response};
use crate::model::Text;

impl Caller {
    /// [`Caller::with_access_key`] for the key and the region in a SigV4 `Authorization` header. Nothing is verified.
    #[must_use]
    pub fn signed(&self, authorization: Option<&str>) -> Self {
        let credential =
            authorization.and_then(|header| header.split_once("Credential=")?.1.split([',', ' ']).next());
        // A made-up access key may have slashes in it, so the scope is read from its end.
        let [_, _, region, _, key] = credential.unwrap_or_default().rsplitn(5, '/').collect::<Vec<_>>()[..]
        else {
            return self.clone();
        };
        self.with_access_key(key, region)
    }

    /// The same caller in a region. An access key of 12 digits makes it the root user of that account.
    #[must_use]
    pub fn with_access_key(&self, key: &str, region: &str) -> Self {
        let region = if region == "aws-global" { self.region.clone() } else { region.into() };
        if crate::model::name::is_account(key) && self.account != key {
            Self {
                branch: self.branch.clone(),
                interrupt: self.interrupt.clone(),
                ..Self::new(Text::from(key), region)
            }
        } else {
            Self { region, ..self.clone() }
        }
    }

    fn identity_response(&self) -> Response {
        let [account, arn] =
            [self.account.clone(), self.arn()].map(|text| text.replace('&', "&amp;").replace('<', "&lt;"));
        let body = format!(
            "<GetCallerIdentityResponse xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\"><GetCallerIdentityResult>\
             <Arn>{arn}</Arn><UserId>{account}</UserId><Account>{account}</Account></GetCallerIdentityResult>\
             <ResponseMetadata><RequestId>{}</RequestId></ResponseMetadata></GetCallerIdentityResponse>",
            request_id()
        );
        Response { content_type: "text/xml", ..Response::json(body.into_bytes()) }
    }
}

pub(crate) fn is_for_sts(body: &[u8]) -> bool {
    body.split(|byte| *byte == b'&').any(|field| field == b"Action=GetCallerIdentity")
}

/// Shaped like a UUID, and different for each request.
fn request_id() -> String {
    static REQUESTS: AtomicU64 = AtomicU64::new(0);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    format!("{:08x}-0000-4000-8000-{:012x}", seconds as u32, REQUESTS.fetch_add(1, Ordering::Relaxed))
}

impl Response {
    /// The HTTP headers that go with it.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let error = self.error_code.map(|code| ("x-amzn-errortype", code.to_owned()));
        [("content-type", self.content_type.to_owned()), ("x-amzn-requestid", request_id())]
            .into_iter()
            .chain(error)
            // Without it, Iceberg's clients cannot tell that nothing was committed.
            .chain(
                (self.error_code == Some("ServiceUnavailableException"))
                    .then(|| ("retry-after", "1".to_owned())),
            )
    }
}

impl Glue {
    /// The operations that clients send as `POST /NAME`.
    pub(crate) fn path_operations() -> impl Iterator<Item = &'static str> {
        super::operations::LAKE_FORMATION.iter().map(|(name, ..)| *name)
    }

    /// Answers Glue, Lake Formation, and the one call to STS that clients make to learn their account.
    ///
    /// `target` is the request's `X-Amz-Target` header.
    pub fn call_http(&self, caller: &Caller, path: &str, target: Option<&str>, body: &[u8]) -> Response {
        match Self::path_operations().find(|name| path.rsplit('/').next() == Some(name)).or(target) {
            Some(target) => self.call(target.strip_prefix("AWSGlue.").unwrap_or(target), caller, body),
            None if is_for_sts(body) => caller.identity_response(),
            None => Fault::new(
                "UnknownOperationException",
                "gluestore answers only Glue, by X-Amz-Target, Lake Formation, and STS GetCallerIdentity.",
            )
            .into_response(),
        }
    }

    pub(crate) fn request_limit(&self) -> usize {
        self.max_request_bytes
    }
}
