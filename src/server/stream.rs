//! A connection that is given up when its client does not read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::admission::Load;

/// How long a reply may stay unread while others wait for its memory, or the server is stopping.
const GRACE: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Limits {
    pub(super) load: Arc<Load>,
    pub(super) timeout: Duration,
}

pub(super) struct Stream {
    inner: TcpStream,
    limits: Arc<Limits>,
    /// Set while a write is blocked: since when, and the timer for the next check.
    blocked: Option<(Instant, Pin<Box<Sleep>>)>,
}

impl Stream {
    pub(super) fn new(inner: TcpStream, limits: Arc<Limits>) -> Self {
        Self { inner, limits, blocked: None }
    }

    fn watched(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.blocked = None;
            return written;
        }
        let (since, timer) =
            self.blocked.get_or_insert_with(|| (Instant::now(), Box::pin(sleep(CHECK_INTERVAL))));
        loop {
            ready!(timer.as_mut().poll(context));
            let is_pressed = self.limits.load.is_stopping.load(Ordering::Relaxed)
                || self.limits.load.has_too_many_replies();
            if since.elapsed() >= if is_pressed { GRACE } else { self.limits.timeout } {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            timer.as_mut().reset(Instant::now() + CHECK_INTERVAL);
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_read(context, out)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.inner).poll_write_vectored(context, parts);
        self.watched(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
