//! Bounds on the requests under way, so that overload is refused rather than stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::protocol::glue::{Fault, Response, max_values};

/// Bodies may take this much in all beside one of the largest size.
const SPARE_BYTES: usize = 32 << 20;
/// While the replies that clients have yet to read take more than this, no large one is built.
const REPLY_BYTES: usize = 64 << 20;
/// How many replies that may be large are built at a time.
const BUILDERS: usize = 16;

/// What a request may have to wait for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    /// It reads a row or two, which takes less than handing it to another thread does.
    Quick,
    Read,
    /// It may wait for the write lock.
    Write,
}

impl Demand {
    /// Of a Glue or Lake Formation operation.
    pub(super) fn of(operation: &str) -> Self {
        let reads = crate::protocol::glue::Glue::only_reads(operation);
        // A read of runs first brings them up to the clock.
        let is_of_runs = ["Run", "Crawl", "Workflow", "Trigger"].iter().any(|noun| operation.contains(noun));
        match operation {
            "GetTable" | "GetDatabase" | "GetPartition" => Self::Quick,
            _ if reads && !is_of_runs => Self::Read,
            _ => Self::Write,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Load {
    requests: AtomicUsize,
    writes: AtomicUsize,
    bytes: AtomicUsize,
    /// Parsed, a JSON value takes many times its text.
    values: AtomicUsize,
    reply_bytes: AtomicUsize,
    pub(super) is_stopping: std::sync::atomic::AtomicBool,
}

pub(super) struct Admission {
    load: Arc<Load>,
    builders: Arc<Semaphore>,
    max_requests: usize,
    max_request_bytes: usize,
}

/// A request that counts towards the load until it is dropped.
pub(super) struct Admitted {
    load: Arc<Load>,
    body: Vec<u8>,
    requests: usize,
    writes: usize,
    values: usize,
    _builder: Option<OwnedSemaphorePermit>,
}

/// A reply's body, which counts towards the load until it has been sent.
struct Unsent(Vec<u8>, Arc<Load>);

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.1.reply_bytes.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

impl Load {
    pub(super) fn has_too_many_replies(&self) -> bool {
        self.reply_bytes.load(Ordering::Relaxed) > REPLY_BYTES
    }

    pub(super) fn counted(self: &Arc<Self>, reply: Vec<u8>) -> Bytes {
        self.reply_bytes.fetch_add(reply.len(), Ordering::Relaxed);
        Bytes::from_owner(Unsent(reply, Arc::clone(self)))
    }
}

impl Admitted {
    pub(super) fn body(&self) -> &[u8] {
        &self.body
    }

    /// Gives up the bytes that turned out to be the next request's.
    pub(super) fn split_off(&mut self, end: usize) -> Vec<u8> {
        self.load.bytes.fetch_sub(self.body.len() - end, Ordering::Relaxed);
        self.body.split_off(end)
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.load.requests.fetch_sub(self.requests, Ordering::Relaxed);
        self.load.writes.fetch_sub(self.writes, Ordering::Relaxed);
        self.load.values.fetch_sub(self.values, Ordering::Relaxed);
        self.load.bytes.fetch_sub(self.body.len(), Ordering::Relaxed);
    }
}

impl Admission {
    pub(super) fn new(load: Arc<Load>, max_requests: usize, max_request_bytes: usize) -> Self {
        Self { load, builders: Arc::new(Semaphore::new(BUILDERS)), max_requests, max_request_bytes }
    }

    pub(super) fn requests(&self) -> usize {
        self.load.requests.load(Ordering::Relaxed)
    }

    /// A request whose bytes count as they arrive. It counts itself once it is classified.
    pub(super) fn begin(&self) -> Admitted {
        Admitted {
            load: Arc::clone(&self.load),
            body: Vec::new(),
            requests: 0,
            writes: 0,
            values: 0,
            _builder: None,
        }
    }

    pub(super) fn classify(&self, admitted: &mut Admitted, demand: Demand) -> Result<(), Fault> {
        (admitted.requests, admitted.writes) = (1, usize::from(demand == Demand::Write));
        let others = self.load.requests.fetch_add(1, Ordering::Relaxed);
        let other_writes = self.load.writes.fetch_add(admitted.writes, Ordering::Relaxed);
        // Writes may all be waiting for another process, so a quarter is kept for reads.
        if others >= self.max_requests
            || (admitted.writes > 0 && other_writes >= self.max_requests - self.max_requests / 4)
        {
            return Err(Fault::throttled("too many requests are under way"));
        }
        Ok(())
    }

    pub(super) fn extend(&self, admitted: &mut Admitted, bytes: &[u8]) -> Result<(), Fault> {
        admitted.body.extend_from_slice(bytes);
        if self.load.bytes.fetch_add(bytes.len(), Ordering::Relaxed)
            > self.max_request_bytes.saturating_add(SPARE_BYTES)
        {
            return Err(Fault::throttled("too many large requests are under way"));
        }
        Ok(())
    }

    pub(super) fn count_values(&self, admitted: &mut Admitted, count: usize) -> Result<(), Fault> {
        let most = max_values(self.max_request_bytes);
        admitted.values = count.min(most);
        if self.load.values.fetch_add(admitted.values, Ordering::Relaxed) + admitted.values > most + most / 4
        {
            return Err(Fault::throttled("too many large requests are under way"));
        }
        Ok(())
    }

    async fn read(&self, body: &mut Body, demand: Demand) -> Result<Admitted, Fault> {
        let mut admitted = self.begin();
        self.classify(&mut admitted, demand)?;
        loop {
            if body.size_hint().lower().saturating_add(admitted.body.len() as u64)
                > self.max_request_bytes as u64
            {
                return Err(Fault::too_long(self.max_request_bytes));
            }
            let Some(frame) = body.frame().await else { break };
            let frame = frame.map_err(|cause| Fault::new("SerializationException", cause))?;
            self.extend(&mut admitted, frame.data_ref().map_or(&[][..], |bytes| bytes))?;
        }
        let values = memchr::memchr_iter(b',', &admitted.body).count();
        self.count_values(&mut admitted, values).map(|()| admitted)
    }

    /// Waits in line until a reply of any size may be built. A server that is stopping does not wait for the line to clear.
    pub(super) async fn await_room(
        &self,
        mut admitted: Admitted,
        timeout: Duration,
    ) -> Result<Admitted, Fault> {
        let wait = async {
            admitted._builder = Arc::clone(&self.builders).acquire_owned().await.ok();
            while self.load.has_too_many_replies() {
                if self.load.is_stopping.load(Ordering::Relaxed) {
                    return None;
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Some(admitted)
        };
        let admitted = tokio::time::timeout(timeout, wait).await.ok().flatten();
        admitted.ok_or_else(|| Fault::throttled("too many replies are waiting to be read"))
    }

    pub(super) async fn admit(
        &self,
        mut body: Body,
        demand: Demand,
        timeout: Duration,
    ) -> Result<Admitted, Response> {
        let admit = async {
            let admitted = self.read(&mut body, demand).await;
            // A client that is still sending would see a reset in place of the refusal.
            let mut left = self.max_request_bytes.saturating_mul(2);
            while admitted.is_err() && body.size_hint().lower() <= left as u64 && left > 0 {
                let Some(Ok(frame)) = body.frame().await else { break };
                left = left.saturating_sub(frame.data_ref().map_or(0, |bytes| bytes.len()));
            }
            admitted.map_err(Fault::into_response)
        };
        let admitted = tokio::time::timeout(timeout, admit).await.unwrap_or_else(|_| {
            let late = Fault::new(
                "RequestTimeoutException",
                format_args!("The request did not arrive within {timeout:?}."),
            );
            Err(Response { status: 408, ..late.into_response() })
        })?;
        if demand == Demand::Read {
            self.await_room(admitted, timeout).await.map_err(Fault::into_response)
        } else {
            Ok(admitted)
        }
    }
}
