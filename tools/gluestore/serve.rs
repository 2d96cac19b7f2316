//! `serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use gluestore::Store;
use gluestore::access::{Authorizer, Principals};
use gluestore::glue::{Caller, Glue};
use gluestore::interchange::{Import, ImportOptions};
use gluestore::runs::RunOptions;
use gluestore::server::{Certificate, Network, Reloader, Server};
use tracing::level_filters::LevelFilter;

use crate::common::{self, Failure, Outcome};
use crate::key::Keys;
use crate::warehouse::WarehouseFlags;
use crate::{Target, output};

#[derive(clap::Args)]
#[command(after_help = "SIGHUP reads the files of --auth, --tls-cert and --tls-key again.")]
pub struct Serve {
    /// Keep everything in memory, and leave the store's file alone
    #[arg(long)]
    memory: bool,
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4566", value_parser = address)]
    listen: SocketAddr,
    /// Also answer the Hive Metastore's protocol at this address, such as 127.0.0.1:9083
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    hive: Option<SocketAddr>,
    /// The branch that Hive's clients work on [default: that of --branch]
    #[arg(long, value_name = "NAME", requires = "hive")]
    hive_branch: Option<String>,
    /// The principal of --auth that Hive's clients act as, since they sign nothing
    #[arg(long, value_name = "ARN", requires = "hive", requires = "auth")]
    hive_principal: Option<String>,
    /// Take only requests signed by the principals in this file, and hold them to its policies
    #[arg(long, value_name = "FILE")]
    auth: Option<PathBuf>,
    /// Speak HTTPS, with the certificate and any intermediates in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Trust the proxy at this IP address or range to take HTTPS for the server; may be repeated
    #[arg(long, value_name = "ADDRESS")]
    trusted_proxy: Vec<Network>,
    /// Report in the metrics how far the backup in this folder or s3://bucket/prefix is behind
    #[arg(long, value_name = "DESTINATION")]
    watch_backup: Option<String>,
    #[command(flatten)]
    keys: Keys,
    /// Without --auth, or for --hive, allow an address that other machines can reach, though anyone there can then change the catalog
    #[arg(long)]
    allow_remote: bool,
    /// Import this file or folder first; may be repeated
    #[arg(long, value_name = "FILE")]
    import: Vec<PathBuf>,
    #[command(flatten)]
    warehouses: WarehouseFlags,
    /// Let crawlers read this folder or s3://bucket/prefix; s3://bucket=FOLDER reads the bucket from a folder; may be repeated
    #[arg(long, value_name = "URL")]
    data: Vec<String>,
    /// Refuse, fold and page as AWS does
    #[arg(long)]
    strict: bool,
    /// Add POST /_gluestore/reset, which returns to the state just after start-up, and routes that steer runs
    #[arg(long)]
    test_controls: bool,
    /// How long a job's run stays RUNNING; no script is run
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = common::duration_from_zero)]
    job_run_duration: Duration,
    /// Without --data, how long a crawler stays RUNNING
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = common::duration_from_zero)]
    crawler_run_duration: Duration,
    /// Fire scheduled triggers and crawlers
    #[arg(long)]
    scheduler: bool,
    /// Stop when standard input ends, as a pipe does when the parent process dies
    #[arg(long)]
    stop_on_eof: bool,
    /// Keep other processes out of the store
    #[arg(long)]
    exclusive: bool,
    /// Check every page at start-up, and not only when it is read
    #[arg(long)]
    check: bool,
    /// Do not check every page at start-up; this is the default
    #[arg(long, conflicts_with = "check")]
    skip_check: bool,
    /// Memory for caches
    #[arg(long, value_name = "MIB", default_value_t = 64)]
    cache_mib: usize,
    /// The longest request to take
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20)]
    max_request_bytes: usize,
    /// How many requests may be under way; more get ThrottlingException
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    max_requests: u32,
    /// How long a request may take to arrive, and to be answered
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = common::duration)]
    request_timeout: Duration,
    /// What to log on standard error: off, error, warn, info, or debug for every request
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    log_level: LevelFilter,
    /// The form of the log
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|cause| format!("{cause}; write it like 127.0.0.1:4566"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

async fn bind(address: SocketAddr, flag: &str) -> gluestore::Result<tokio::net::TcpListener> {
    tokio::net::TcpListener::bind(address).await.map_err(|cause| {
        let message = format!("cannot listen on {address}: {cause}; choose another address with {flag}");
        gluestore::Error::new(gluestore::ErrorKind::Io, message)
    })
}

/// Listens from the moment of the call, so that no signal falls between that and the first poll.
#[cfg(unix)]
fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Once SIGXFSZ has a handler, a write past `ulimit -f` fails as on a full disk, and no longer kills the server.
    drop(signal(SignalKind::from_raw(25))?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Reads in a thread of its own, since a runtime would wait for that read when it is dropped.
fn end_of_input() -> std::io::Result<tokio::sync::oneshot::Receiver<()>> {
    let (sender, ended) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        drop(sender);
    })?;
    Ok(ended)
}

/// The files that SIGHUP reads again.
struct Files {
    auth: Option<PathBuf>,
    tls: Option<(PathBuf, PathBuf)>,
}

impl Files {
    fn principals(&self) -> gluestore::Result<Option<Principals>> {
        let principals = self.auth.as_ref().map(Principals::read_path).transpose()?;
        principals.iter().flat_map(Principals::warnings).for_each(|warning| common::note(warning));
        Ok(principals)
    }

    fn certificate(&self) -> gluestore::Result<Option<Certificate>> {
        self.tls.as_ref().map(|(chain, key)| Certificate::read(chain, key)).transpose()
    }

    /// A bad certificate must not keep a revoked key valid, so each is taken by itself.
    fn reload(&self, server: &Reloader) {
        let principals = self.principals().map(|new| new.map(|new| server.set_principals(new)));
        let certificate = self.certificate().map(|new| new.map(|new| server.set_certificate(new)));
        for (what, outcome) in [("principals", principals), ("certificate", certificate)] {
            match outcome {
                Ok(Some(())) => tracing::info!(what, "reloaded"),
                Ok(None) => {}
                Err(error) => {
                    tracing::error!(what, %error, "cannot reload, so what was read before still holds")
                }
            }
        }
    }

    /// Listens from the moment of the call, and reloads once it is given the server.
    #[cfg(unix)]
    fn on_hangup(self) -> std::io::Result<impl FnOnce(Reloader)> {
        let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        Ok(move |server| {
            tokio::spawn(async move {
                while hangups.recv().await.is_some() {
                    tokio::task::block_in_place(|| self.reload(&server));
                }
            });
        })
    }

    #[cfg(not(unix))]
    fn on_hangup(self) -> std::io::Result<impl FnOnce(Reloader)> {
        Ok(drop)
    }
}

impl Serve {
    fn files(&self) -> Files {
        Files { auth: self.auth.clone(), tls: self.tls_cert.clone().zip(self.tls_key.clone()) }
    }

    fn server(&self, target: &Target) -> Outcome<Server> {
        target.address.main_in(&Store::in_memory()?)?;
        let (warehouse, backup) =
            (self.warehouses.open()?, self.watch_backup.as_deref().map(crate::backup::open).transpose()?);
        if self.hive.is_some() && warehouse.is_none() {
            common::note(
                "without --warehouse, Hive's clients must give each database a location, and no table's folder is created, moved or deleted",
            );
        }
        let (principals, certificate) = (self.files().principals()?, self.files().certificate()?);
        if let (Some(_), Some(principals)) = (self.hive, &principals)
            && self.hive_principal.as_ref().is_none_or(|arn| principals.tags_of(arn).is_none())
        {
            let message = "Hive's clients sign nothing, so under --auth give --hive-principal the ARN of a principal in that file";
            return Err(Failure::Usage(message.to_owned()));
        }
        let read = |import: Option<Import>, file| {
            import.map_or_else(|| Import::new(ImportOptions::new()), Ok)?.read_path(file).map(Some)
        };
        let import = self.import.iter().try_fold(None, read)?;
        let options = Store::options()
            .exclusive(self.exclusive)
            .check_on_open(self.check)
            .cache_bytes(self.cache_mib.saturating_mul(1 << 20));
        let store =
            if self.memory { options.in_memory()? } else { common::open_to_write(options, &target.store)? };
        let catalog = target.address.catalog_in(&store)?;
        // A store in memory gets its branches later.
        self.hive_branch
            .iter()
            .filter(|_| !self.memory)
            .try_for_each(|name| catalog.on_branch(name).map(drop))?;
        if let Some(import) = import {
            import
                .apply(&target.address.catalog_in(&store)?)?
                .into_value()
                .notes
                .iter()
                .for_each(|note| common::note(note));
        }
        let glue = Glue::new(store)
            .keys(self.keys.file(target))
            .strict(self.strict)
            .max_request_bytes(self.max_request_bytes);
        let runs = RunOptions::new()
            .job_run_duration(self.job_run_duration)
            .crawler_run_duration(self.crawler_run_duration)
            .scheduler(self.scheduler);
        let glue = warehouse.into_iter().fold(glue.runs(runs), Glue::warehouse);
        let glue = crate::crawl::allowed_data(&self.data)?.into_iter().fold(glue, Glue::data);
        let baseline = self.test_controls.then(|| glue.baseline()).transpose()?;
        let server = Server::new(glue)
            .default_caller(
                Caller::new(&target.address.account, target.address.region()).branch(target.address.branch()),
            )
            .local_names_only(!self.allow_remote && self.auth.is_none())
            .max_requests(self.max_requests as usize)
            .request_timeout(self.request_timeout);
        let server = principals.into_iter().fold(server, Server::principals);
        let server = certificate.into_iter().fold(server, Server::tls);
        let server = self.trusted_proxy.iter().copied().fold(server, Server::trusted_proxy);
        let server = backup.into_iter().fold(server, Server::watch_backup);
        Ok(baseline.into_iter().fold(server, Server::test_controls))
    }

    pub fn run(&self, target: &Target) -> Outcome {
        if !self.listen.ip().is_loopback() && !self.allow_remote && self.auth.is_none() {
            return Err(Failure::Usage(format!(
                "other machines could reach {}, and the server has no authentication; add --auth FILE, or --allow-remote if you mean it",
                self.listen
            )));
        }
        if let Some(address) = self.hive.filter(|address| !address.ip().is_loopback() && !self.allow_remote) {
            return Err(Failure::Usage(format!(
                "other machines could reach {address}, and Hive's protocol has no authentication; add --allow-remote if you mean it"
            )));
        }
        // A log on a full disk must not stop the server.
        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(self.log_level)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => log.init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
        tokio::runtime::Runtime::new()?.block_on(async {
            let listener = bind(self.listen, "--listen").await?;
            let hive = match self.hive {
                Some(address) => Some(bind(address, "--hive").await?),
                None => None,
            };
            let reload = self.files().on_hangup()?;
            let (mut server, stop) = (self.server(target)?, stop_requested()?);
            reload(server.reloader());
            let scheme = if self.tls_cert.is_some() { "https" } else { "http" };
            let ended = self.stop_on_eof.then(end_of_input).transpose()?;
            let stop = async move {
                match ended {
                    Some(ended) => tokio::select! { () = stop => {}, _ = ended => {} },
                    None => stop.await,
                }
            };
            let mut line = format!(
                "listening on {scheme}://{0} with pages at {scheme}://{0}/ui/",
                listener.local_addr()?
            );
            if let Some(hive) = hive {
                line += &format!(" and a Hive Metastore at thrift://{}", hive.local_addr()?);
                let branch = self.hive_branch.as_deref().unwrap_or(target.address.branch());
                let caller = Caller::new(&target.address.account, target.address.region()).branch(branch);
                server = server.hive(hive, self.hive_principal.iter().fold(caller, Caller::identity));
            }
            // Whoever started the server may not be listening, which is no reason to stop.
            let _ = output::line(&line);
            server.serve(listener, stop).await;
            Ok(())
        })
    }
}
