//! `serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use axum::serve::ListenerExt;
use gluestore::Store;
use gluestore::glue::{Caller, Glue};
use gluestore::interchange::{Import, ImportOptions};
use gluestore::server::Server;

use crate::common::{self, Failure, Outcome};
use crate::{Target, output};

#[derive(clap::Args)]
pub struct Serve {
    /// Keep everything in memory, and leave the store's file alone
    #[arg(long)]
    memory: bool,
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4566", value_parser = address)]
    listen: SocketAddr,
    /// Allow an address that other machines can reach, though anyone there can then change the catalog
    #[arg(long)]
    allow_remote: bool,
    /// Import this file or folder first; may be repeated
    #[arg(long, value_name = "FILE")]
    import: Vec<PathBuf>,
    /// Refuse, fold and page as AWS does
    #[arg(long)]
    strict: bool,
    /// Add POST /_gluestore/reset, which returns to the state just after start-up
    #[arg(long)]
    test_controls: bool,
    /// Keep other processes out of the store, which makes writes faster
    #[arg(long)]
    exclusive: bool,
    /// Memory for caches
    #[arg(long, value_name = "MIB", default_value_t = 64)]
    cache_mib: usize,
    /// The longest request to take
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20)]
    max_request_bytes: usize,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|cause| format!("{cause}; write it like 127.0.0.1:4566"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

async fn stop_requested() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        tokio::select! {
            _ = terminate.recv() => return,
            _ = tokio::signal::ctrl_c() => return,
        }
    }
    let _ = tokio::signal::ctrl_c().await;
}

impl Serve {
    fn server(&self, target: &Target) -> Outcome<Server> {
        target.address.catalog_in(&Store::in_memory()?)?;
        let read = |import: Option<Import>, file| {
            import.map_or_else(|| Import::new(ImportOptions::new()), Ok)?.read_path(file).map(Some)
        };
        let import = self.import.iter().try_fold(None, read)?;
        let options =
            Store::options().exclusive(self.exclusive).cache_bytes(self.cache_mib.saturating_mul(1 << 20));
        let store = if self.memory { options.in_memory()? } else { options.open(&target.store)? };
        if let Some(import) = import {
            import
                .apply(&target.address.catalog_in(&store)?)?
                .into_value()
                .notes
                .iter()
                .for_each(|note| common::note(note));
        }
        let glue = Glue::new(store).strict(self.strict).max_request_bytes(self.max_request_bytes);
        let baseline = self.test_controls.then(|| glue.baseline()).transpose()?;
        let server =
            Server::new(glue).default_caller(Caller::new(&target.address.account, &target.address.region));
        Ok(baseline.into_iter().fold(server, Server::test_controls))
    }

    pub fn run(&self, target: &Target) -> Outcome {
        if !self.listen.ip().is_loopback() && !self.allow_remote {
            return Err(Failure::Usage(format!(
                "other machines could reach {}, and the server has no authentication; add --allow-remote if you mean it",
                self.listen
            )));
        }
        tokio::runtime::Runtime::new()?.block_on(async {
            let listener = tokio::net::TcpListener::bind(self.listen).await.map_err(|cause| {
                let message = format!(
                    "cannot listen on {}: {cause}; choose another address with --listen",
                    self.listen
                );
                gluestore::Error::new(gluestore::ErrorKind::Io, message)
            })?;
            let router = self.server(target)?.router();
            // Whoever started the server may not be listening, which is no reason to stop.
            let _ = output::line(&format!("listening on http://{}", listener.local_addr()?));
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            // Acknowledged writes are durable, so there is no need to wait for idle connections.
            tokio::select! {
                served = axum::serve(listener, router) => Ok(served?),
                () = stop_requested() => Ok(()),
            }
        })
    }
}
