//! The connections of the Hive Metastore's protocol.

use std::sync::Arc;
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use super::admission::{Admitted, Demand};
use super::connections::Connection;
use super::stream::Stream;
use super::{QUICK_BYTES, Service};
use crate::base::error::{Error, ErrorKind, Result};
use crate::exchange::hive::wire::Scanner;
use crate::protocol::glue::{Caller, Fault};
use crate::protocol::hive::{Reply, Request};

const READ_BYTES: usize = 64 << 10;

fn busy(fault: Fault) -> Error {
    Error::new(ErrorKind::Busy, fault.into_message())
}

fn demand_of(method: &str) -> Demand {
    match method {
        "get_table"
        | "get_table_req"
        | "get_database"
        | "get_database_req"
        | "get_partition"
        | "get_partition_with_auth"
        | "set_ugi" => Demand::Quick,
        _ if method.starts_with("get_") || method.starts_with("fetch_") => Demand::Read,
        _ => Demand::Write,
    }
}

/// Reads the message that `arrived` starts, and leaves there what follows it.
async fn receive(
    service: &Service,
    stream: &mut Stream,
    arrived: &mut Vec<u8>,
) -> Result<(Admitted, Scanner)> {
    let (mut admitted, mut scanner) = (service.admission.begin(), service.server.glue.hive_scanner());
    loop {
        service.admission.extend(&mut admitted, arrived).map_err(busy)?;
        arrived.clear();
        if let Some(end) = scanner.end(admitted.body())? {
            arrived.extend(admitted.split_off(end));
            return Ok((admitted, scanner));
        }
        if stream.read_buf(arrived).await.map_err(|cause| Error::io("read a call", cause))? == 0 {
            return Err(Error::invalid("the connection was closed in the middle of a call"));
        }
    }
}

async fn answer(
    service: &Arc<Service>,
    mut caller: Caller,
    (mut admitted, scanner): (Admitted, Scanner),
) -> Result<Reply> {
    let (request, server, began) = (Arc::new(Request::of(admitted.body())?), &service.server, Instant::now());
    let (demand, timeout) = (demand_of(request.operation()), server.request_timeout);
    let admit = async {
        service.admission.classify(&mut admitted, demand)?;
        service.admission.count_values(&mut admitted, scanner.values / 4)?;
        if demand == Demand::Read {
            service.admission.await_room(admitted, timeout).await
        } else {
            Ok(admitted)
        }
    };
    let reply = match admit.await {
        Err(fault) => request.refuse(busy(fault)),
        Ok(admitted)
            if demand == Demand::Quick
                && admitted.body().len() < QUICK_BYTES
                && !server.glue.store().engine().is_remote() =>
        {
            request.answer(&server.glue, &caller, admitted.body(), scanner)
        }
        Ok(admitted) => {
            caller.deadline = began.checked_add(timeout);
            let (service, own) = (Arc::clone(service), Arc::clone(&request));
            let work = tokio::task::spawn_blocking(move || {
                own.answer(&service.server.glue, &caller, admitted.body(), scanner)
            });
            let late = || {
                Error::new(
                    ErrorKind::OutcomeUnknown,
                    format!("no answer within {timeout:?}; a write may or may not be stored"),
                )
            };
            tokio::time::timeout(timeout, work)
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_else(|| request.refuse(late()))
        }
    }?;
    let (outcome, failure) = reply
        .failure
        .as_ref()
        .map_or(("ok", None), |(name, message, is_of_store)| (*name, is_of_store.then_some(&**message)));
    service.metrics.note(request.operation(), None, (outcome, failure), began.elapsed());
    Ok(reply)
}

/// Answers calls one after another. Clients keep a connection for hours, so an idle one stays until its place is needed.
pub(super) async fn serve(
    service: Arc<Service>,
    caller: Caller,
    mut stream: Stream,
    state: Arc<Connection>,
    mut stopping: watch::Receiver<()>,
) {
    let mut arrived = Vec::with_capacity(READ_BYTES);
    loop {
        if arrived.is_empty() {
            tokio::select! {
                read = stream.read_buf(&mut arrived) => if !matches!(read, Ok(1..)) { return },
                _ = stopping.changed() => return,
            }
        }
        state.begin_request();
        let received = tokio::time::timeout(
            service.server.request_timeout,
            receive(&service, &mut stream, &mut arrived),
        )
        .await;
        let reply = match received
            .unwrap_or_else(|_| Err(Error::invalid("the call did not arrive within the request timeout")))
        {
            Ok(message) => answer(&service, caller.clone(), message).await,
            Err(error) => Err(error),
        };
        // After a message that cannot be read, no one knows where the next one starts.
        let Ok(reply) =
            reply.inspect_err(|error| tracing::warn!(%error, "closing a connection of Hive's protocol"))
        else {
            return;
        };
        if stream.write_all(&service.server.load.counted(reply.bytes)).await.is_err() {
            return;
        }
        state.end_request();
    }
}
