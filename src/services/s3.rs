//! Objects in S3.

use std::io;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig};

use crate::base::error::{Error, Quoted, Result};
use crate::base::file_store::{FileStore, check_len};
use crate::catalog::upkeep::backup::Backup;

/// The pauses before a request is sent again.
const PAUSES_MS: [u64; 6] = [25, 50, 100, 200, 400, 800];

pub(crate) struct S3 {
    bucket: AmazonS3,
    prefix: Path,
    /// It is there until the drop.
    runtime: Option<tokio::runtime::Runtime>,
}

/// An ordinary drop of a runtime panics in async code.
impl Drop for S3 {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

impl S3 {
    /// [`Backup::in_s3`] describes the settings.
    pub(crate) fn new(url: &str, settings: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let invalid =
            |why: &dyn std::fmt::Display| Error::invalid(format!("cannot use {}: {why}", Quoted(url)));
        let rest = url.strip_prefix("s3://").filter(|rest| !rest.is_empty() && !rest.starts_with('/'));
        let rest = rest.ok_or_else(|| invalid(&"write it like s3://bucket/prefix"))?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));

        let mut settings = Vec::from_iter(settings.into_iter().filter(|(name, _)| name.starts_with("AWS_")));
        // So AWS_ENDPOINT_URL_S3 comes after AWS_ENDPOINT_URL, and AWS_REGION after AWS_DEFAULT_REGION.
        settings.sort();
        let has = |start: &str| settings.iter().any(|(name, _)| name.starts_with(start));
        let has_keys = [
            "AWS_ACCESS_KEY_ID",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_CREDENTIALS",
            "AWS_SKIP_SIGNATURE",
        ]
        .into_iter()
        .any(has);
        if !has_keys
            && settings.iter().any(|(name, value)| {
                name == "AWS_EC2_METADATA_DISABLED" && value.eq_ignore_ascii_case("true")
            })
        {
            return Err(invalid(
                &"there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        let retry = RetryConfig { retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::new().with_retry(retry);
        for (name, value) in settings {
            if matches!(&*name, "AWS_ENDPOINT_URL" | "AWS_ENDPOINT_URL_S3") {
                builder = builder.with_allow_http(value.starts_with("http://")).with_endpoint(value);
            } else if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            bucket: builder.with_bucket_name(bucket).build().map_err(|why| invalid(&why))?,
            prefix: Path::parse(prefix).map_err(|why| invalid(&why))?,
            runtime: Some(runtime.map_err(|cause| Error::io("start a runtime", cause))?),
        })
    }

    fn path(&self, name: &str) -> io::Result<Path> {
        Ok(self
            .prefix
            .parts()
            .chain(Path::parse(name).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))?.parts())
            .collect())
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        let runtime = self.runtime.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        runtime.block_on(request).map_err(|cause| match cause {
            // It reports two answers so. 412, which it wraps in an error of its own, means that the object is there.
            object_store::Error::AlreadyExists { source, .. } if source.is::<object_store::Error>() => {
                io::ErrorKind::AlreadyExists.into()
            }
            // 409 means that another request for the key was under way, and that this one stored nothing.
            object_store::Error::AlreadyExists { source, .. } => {
                io::Error::new(io::ErrorKind::ResourceBusy, source)
            }
            object_store::Error::PermissionDenied { .. } => {
                io::Error::new(io::ErrorKind::PermissionDenied, cause)
            }
            // object_store tells the status of a failed listing only in its message.
            object_store::Error::Generic { .. } if cause.to_string().contains("status code: 403") => {
                io::Error::new(io::ErrorKind::PermissionDenied, cause)
            }
            object_store::Error::InvalidPath { .. } => io::Error::new(io::ErrorKind::InvalidData, cause),
            other => other.into(),
        })
    }
}

/// Reads, which any number of threads may make at once.
#[cfg(feature = "crawl")]
impl S3 {
    /// object_store tries a request again when it is throttled or refused, but not when the body of a listing breaks off.
    fn with_retries<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        request: impl Fn() -> F,
    ) -> io::Result<T> {
        const RETRY_FOR: Duration = Duration::from_secs(5);
        let (began, mut pauses) = (std::time::Instant::now(), PAUSES_MS.into_iter());
        loop {
            match (self.wait(request()), pauses.next()) {
                (Err(cause), Some(pause))
                    if cause.kind() == io::ErrorKind::Other && began.elapsed() < RETRY_FOR =>
                {
                    std::thread::sleep(Duration::from_millis(pause));
                }
                (outcome, _) => return outcome,
            }
        }
    }

    /// Hands over the listing a page at a time.
    pub(crate) fn list_folder(
        &self,
        folder: &str,
        mut take: impl FnMut(object_store::ListResult),
    ) -> io::Result<()> {
        use object_store::list::{PaginatedListOptions, PaginatedListStore};
        let prefix = Some(self.path(folder)?).filter(|path| !path.is_root()).map(|path| format!("{path}/"));
        let mut options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        loop {
            let page =
                self.with_retries(|| self.bucket.list_paginated(prefix.as_deref(), options.clone()))?;
            take(page.result);
            options.page_token = match page.page_token.filter(|token| !token.is_empty()) {
                None => return Ok(()),
                same if same == options.page_token => {
                    return Err(io::Error::other("its pages do not advance"));
                }
                next => next,
            };
        }
    }

    /// `None` for the bucket itself.
    pub(crate) fn head(&self, name: &str) -> io::Result<Option<object_store::ObjectMeta>> {
        let path = self.path(name)?;
        (!path.is_root()).then(|| self.wait(self.bucket.head(&path))).transpose()
    }

    pub(crate) fn get_range(&self, name: &str, range: std::ops::Range<u64>) -> io::Result<Vec<u8>> {
        let path = self.path(name)?;
        self.with_retries(|| self.bucket.get_range(&path, range.clone())).map(Vec::from)
    }
}

impl FileStore for S3 {
    fn create(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let (path, payload, mut pauses) = (self.path(name)?, PutPayload::from(bytes), PAUSES_MS.into_iter());
        loop {
            let put = self.wait(self.bucket.put_opts(&path, payload.clone(), PutMode::Create.into()));
            match (put, pauses.next()) {
                (Err(cause), Some(pause)) if cause.kind() == io::ErrorKind::ResourceBusy => {
                    std::thread::sleep(Duration::from_millis(pause));
                }
                (put, _) => return put.map(drop),
            }
        }
    }

    fn get(&self, name: &str, most: u64) -> io::Result<Vec<u8>> {
        let found = self.wait(self.bucket.get(&self.path(name)?))?;
        check_len(found.meta.size, most).and_then(|()| self.wait(found.bytes())).map(Vec::from)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let listed = self.wait(self.bucket.list_with_delimiter(Some(&self.path(folder)?)))?;
        Ok(listed.objects.iter().filter_map(|object| object.location.filename().map(str::to_owned)).collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.wait(self.bucket.delete(&self.path(name)?))
    }
}

impl Backup {
    /// The backup at `s3://bucket/prefix`. Its methods block, so async code calls them on a blocking thread.
    ///
    /// `settings` are named like AWS's environment variables: `AWS_REGION`, `AWS_ACCESS_KEY_ID`,
    /// `AWS_ENDPOINT_URL` and so on. Other names are ignored. With no keys, they come from a web
    /// identity, the container or the instance, unless `AWS_EC2_METADATA_DISABLED` is `true`.
    pub fn in_s3(url: &str, settings: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        Ok(Self::at(url.trim_end_matches('/').to_owned(), Box::new(S3::new(url, settings)?)))
    }
}
