//! Signed calls to Glue, with retries.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::metastore::Metastore;
use crate::base::error::{Error, ErrorKind, Quoted, Result};

pub(super) const THROTTLED_TRIES: u32 = 12;
pub(super) const FAILED_TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
pub(super) const MAX_ANSWER_BYTES: usize = 512 << 20;

/// Where a live catalog is, and how to sign in. What is not set comes from AWS's standard chain: the
/// environment, `~/.aws`, single sign-on, a web identity, the container or the instance.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RemoteOptions {
    region: Option<String>,
    endpoint: Option<String>,
    profile: Option<String>,
    catalog_id: Option<String>,
    keys: Option<Credentials>,
}

impl RemoteOptions {
    /// Everything from the standard chain.
    pub fn new() -> Self {
        Self::default()
    }

    /// Such as `eu-west-1`.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// A URL to call instead of the region's own. A Hive Metastore's `thrift://HOST:PORT` can be pulled from.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// A profile in `~/.aws`.
    pub fn profile(self, name: impl Into<String>) -> Self {
        Self { profile: Some(name.into()), ..self }
    }

    /// The account that owns the catalog, if that is not the caller's.
    pub fn catalog_id(self, id: impl Into<String>) -> Self {
        Self { catalog_id: Some(id.into()), ..self }
    }

    /// An access key.
    pub fn credentials(self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { keys: Some(Credentials::new(id, secret, None, None, "given")), ..self }
    }
}

/// A live Glue catalog.
///
/// ```no_run
/// use gluestore::sync::{Remote, RemoteOptions, SyncOptions};
///
/// let remote = Remote::connect(RemoteOptions::new().region("eu-west-1"))?;
/// let fetched = remote.fetch(SyncOptions::new(), |_objects| {})?;
/// let catalog = gluestore::Store::open("production.gluestore")?.catalog();
/// catalog.write(|tx| fetched.mirror(tx))?;
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone)]
pub struct Remote {
    endpoint: reqwest::Url,
    region: String,
    pub(super) catalog_id: Option<String>,
    client: Arc<Client>,
}

enum Client {
    Glue(Http),
    Hive(Metastore),
}

struct Http {
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    provider: SharedCredentialsProvider,
    credentials: Mutex<Option<Credentials>>,
}

/// The members of an answer, not yet parsed.
pub(super) type Answer = HashMap<String, Box<RawValue>>;

/// Why a call failed.
pub(super) struct Refusal {
    /// Glue's name for it. It is empty if the answer was not Glue's.
    pub(super) code: String,
    /// `None` if there was no answer.
    pub(super) status: Option<u16>,
    pub(super) error: Error,
}

impl Refusal {
    pub(super) fn is_not_found(&self) -> bool {
        self.code == "EntityNotFoundException"
    }

    pub(super) fn is_denied(&self) -> bool {
        self.code.starts_with("AccessDenied")
    }
}

/// Whether an error's code says that nothing was done, and that the same request may succeed later.
pub(super) fn asks_for_retry(code: &str) -> bool {
    code.contains("Throttl")
        || ["TooManyRequestsException", "FederationSourceRetryableException"].contains(&code)
}

/// Waits longer for each try that has failed.
pub(super) fn pause(tries: u32) {
    let longest = (FIRST_PAUSE * (1 << tries.min(16))).min(LONGEST_PAUSE);
    std::thread::sleep(longest.mul_f64(0.25 + 0.75 * fastrand::f64()));
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { code: String::new(), status: None, error }
    }
}

fn failed(what: &str, cause: &dyn std::error::Error) -> Error {
    let causes = std::iter::successors(Some(cause), |cause| cause.source()).map(ToString::to_string);
    Error::new(ErrorKind::Remote, format!("{what}: {}", Vec::from_iter(causes).join(": ")))
}

pub(super) fn member<T: serde::de::DeserializeOwned + Default>(answer: &Answer, name: &str) -> Result<T> {
    let value = answer.get(name).map(|raw| serde_json::from_str::<Option<T>>(raw.get())).transpose();
    Ok(value
        .map_err(|fault| failed(&format!("cannot read the {name} that Glue sent"), &fault))?
        .flatten()
        .unwrap_or_default())
}

fn refusal(operation: &str, status: u16, header: &str, body: &[u8]) -> Refusal {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let code =
        json["__type"].as_str().unwrap_or(header).split(':').next().and_then(|code| code.rsplit('#').next());
    let (code, message) =
        (code.unwrap_or_default().to_owned(), json["Message"].as_str().or(json["message"].as_str()));
    let reason = match message {
        // AWS's messages about signatures repeat the request, session token and all.
        Some(message) => format!("{code}: {:.600}", message.lines().next().unwrap_or_default()),
        None => format!("status {status} {code}"),
    };
    let kind =
        if code == "ConcurrentModificationException" { ErrorKind::Conflict } else { ErrorKind::Remote };
    Refusal {
        error: Error::new(kind, format!("{operation} failed with {}", reason.trim_end())),
        code,
        status: Some(status),
    }
}

impl Http {
    fn credentials(&self) -> Result<Credentials> {
        let (mut held, soon) = (self.credentials.lock(), SystemTime::now() + Duration::from_secs(120));
        if let Some(fresh) = held.clone().filter(|held| held.expiry().is_none_or(|expiry| expiry > soon)) {
            return Ok(fresh);
        }
        let found = self.runtime.block_on(self.provider.provide_credentials());
        Ok(held
            .insert(
                found.map_err(|cause| {
                    failed("cannot get AWS credentials; sign in, or set AWS_PROFILE", &cause)
                })?,
            )
            .clone())
    }
}

impl Remote {
    /// Works out the region, the endpoint and where credentials come from. It sends nothing to Glue.
    pub fn connect(options: RemoteOptions) -> Result<Self> {
        let url = options.endpoint.as_deref().and_then(|url| reqwest::Url::parse(url).ok());
        if let Some(endpoint) = url.filter(|url| url.scheme() == "thrift" && url.password().is_none()) {
            let region = options.region.unwrap_or(crate::catalog::Store::DEFAULT_REGION.to_owned());
            crate::catalog::Catalog::check_address(crate::catalog::Store::DEFAULT_ACCOUNT, &region)?;
            return Ok(Self {
                client: Client::Hive(Metastore::new(&endpoint)?).into(),
                endpoint,
                region,
                catalog_id: None,
            });
        }
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|cause| Error::io("start a thread", cause))?;
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        loader = options.region.into_iter().fold(loader, |loader, region| loader.region(Region::new(region)));
        loader = options.profile.into_iter().fold(loader, |loader, name| loader.profile_name(name));
        let config = runtime.block_on(
            options.keys.into_iter().fold(loader, |loader, keys| loader.credentials_provider(keys)).load(),
        );

        let region = config
            .region()
            .map(ToString::to_string)
            .or(options.endpoint.as_ref().map(|_| crate::catalog::Store::DEFAULT_REGION.to_owned()));
        let region = region
            .ok_or_else(|| Error::invalid("there is no AWS region; give --region, or set AWS_REGION"))?;
        crate::catalog::Catalog::check_address(
            options.catalog_id.as_deref().unwrap_or(crate::catalog::Store::DEFAULT_ACCOUNT),
            &region,
        )?;
        let for_glue = aws_types::service_config::ServiceConfigKey::builder()
            .service_id("Glue")
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url");
        let configured = for_glue.build().ok().and_then(|key| config.service_config()?.load_config(key));
        let usual = || {
            format!(
                "https://glue.{region}.amazonaws.com{}",
                if region.starts_with("cn-") { ".cn" } else { "" }
            )
        };
        let endpoint = options
            .endpoint
            .or(configured)
            .or(config.endpoint_url().map(str::to_owned))
            .unwrap_or_else(usual);
        let endpoint = reqwest::Url::parse(&endpoint)
            .ok()
            .filter(|url| url.scheme().starts_with("http") && url.password().is_none());
        let endpoint =
            endpoint.ok_or_else(|| Error::invalid("the endpoint is not a URL like http://127.0.0.1:4566"))?;

        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client =
            client.connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(120)).build();
        let client = client.map_err(|cause| failed("cannot set up HTTP", &cause))?;
        let provider = config
            .credentials_provider()
            .ok_or_else(|| Error::new(ErrorKind::Remote, "there are no AWS credentials"))?;
        let client = Client::Glue(Http { runtime, client, provider, credentials: Mutex::default() }).into();
        Ok(Self { endpoint, region, catalog_id: options.catalog_id, client })
    }

    /// Whether it is a Hive Metastore, which has no region and takes no push.
    pub fn is_metastore(&self) -> bool {
        matches!(*self.client, Client::Hive(_))
    }

    /// The live catalog's region.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// The URL that is called.
    pub fn endpoint(&self) -> &str {
        self.endpoint.as_str().trim_end_matches('/')
    }

    /// Tests the connection and the credentials, by asking for one database.
    pub fn check(&self) -> Result<()> {
        let answer = self.call("GetDatabases", json!({"MaxResults": 1}))?;
        if answer.contains_key("DatabaseList") { Ok(()) } else { Err(self.not_glue()) }
    }

    pub(super) fn not_glue(&self) -> Error {
        Error::new(ErrorKind::Remote, format!("{} does not answer as Glue does", Quoted(self.endpoint())))
    }

    fn signed(&self, http: &Http, operation: &str, body: &[u8]) -> Result<reqwest::RequestBuilder> {
        let (identity, target) = (http.credentials()?.into(), format!("AWSGlue.{operation}"));
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        let parameters = SigningParams::builder().identity(&identity).region(&self.region).name("glue");
        let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default()).build();
        let parameters = parameters.map_err(|cause| failed("cannot sign", &cause))?.into();
        let signable = SignableRequest::new(
            "POST",
            self.endpoint.as_str(),
            headers.into_iter(),
            SignableBody::Bytes(body),
        );
        let signed = signable
            .and_then(|request| sign(request, &parameters))
            .map_err(|cause| failed("cannot sign", &cause))?;
        let request = http.client.post(self.endpoint.clone()).body(body.to_vec());
        Ok(headers
            .into_iter()
            .chain(signed.output().headers())
            .fold(request, |request, (name, value)| request.header(name, value)))
    }

    async fn exchange(&self, operation: &str, request: reqwest::RequestBuilder) -> Result<Answer, Refusal> {
        let lost = |cause: reqwest::Error| {
            failed(&format!("{operation} got no answer from {}", self.endpoint()), &cause.without_url())
        };
        let (mut response, mut body) = (request.send().await.map_err(lost)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(self.not_glue().into());
            }
        }
        if !response.status().is_success() {
            let header = response.headers().get("x-amzn-errortype").and_then(|value| value.to_str().ok());
            return Err(refusal(operation, response.status().as_u16(), header.unwrap_or_default(), &body));
        }
        Ok(serde_json::from_slice(if body.is_empty() { b"{}" } else { &body })
            .map_err(|_| self.not_glue())?)
    }

    /// A write is sent again only if it was throttled, since it may otherwise have been carried out.
    pub(super) fn call(&self, operation: &str, mut request: Value) -> Result<Answer, Refusal> {
        let http = match &*self.client {
            Client::Glue(http) => http,
            Client::Hive(metastore) => return metastore.answer(operation, &request),
        };
        if let Some(id) = self.catalog_id.as_deref().filter(|_| request.get("ResourceArn").is_none()) {
            request["CatalogId"] = id.into();
        }
        let (body, mut tries) = (request.to_string(), 0);
        loop {
            let refusal = match http
                .runtime
                .block_on(self.exchange(operation, self.signed(http, operation, body.as_bytes())?))
            {
                Ok(answer) => return Ok(answer),
                Err(refusal) => refusal,
            };
            let is_throttled = refusal.status == Some(429) || asks_for_retry(&refusal.code);
            let may_pass = refusal.status.is_none_or(|status| status >= 500)
                || ["OperationTimeoutException", "ResourceNotReadyException"].contains(&&*refusal.code);
            tries += 1;
            if tries
                >= if is_throttled {
                    THROTTLED_TRIES
                } else if may_pass && operation.trim_start_matches("Batch").starts_with("Get") {
                    FAILED_TRIES
                } else {
                    1
                }
            {
                return Err(refusal);
            }
            pause(tries);
        }
    }

    /// Shows `visit` each page until there is no token. A page may be empty before that.
    pub(super) fn each_page(
        &self,
        operation: &str,
        mut request: Value,
        mut visit: impl FnMut(&Answer) -> Result<()>,
    ) -> Result<(), Refusal> {
        let mut tokens = std::collections::HashSet::new();
        loop {
            let page = self.call(operation, request.clone())?;
            visit(&page)?;
            match member::<String>(&page, "NextToken")? {
                token if token.is_empty() => return Ok(()),
                token if !tokens.insert(blake3::hash(token.as_bytes())) => {
                    return Err(Error::new(
                        ErrorKind::Remote,
                        format!("{operation} gave the same page twice"),
                    )
                    .into());
                }
                token => request["NextToken"] = token.into(),
            }
        }
    }

    pub(super) fn database_arn(&self, account: &str, name: &str) -> String {
        format!(
            "arn:{}:glue:{}:{account}:database/{name}",
            crate::model::name::aws_partition(&self.region),
            self.region
        )
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("endpoint", &self.endpoint())
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}
