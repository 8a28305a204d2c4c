//! Fetches the next parts of a large file ahead of its reader, each over a connection of its own.
//!
//! The parts are handed on in order, so hashing, unpacking and resuming see one stream. A part is
//! asked for once. If anything is wrong with its answer, the stream goes on over one connection,
//! where errors are retried and reported.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use reqwest::{Response, StatusCode, header};
use reqwest_middleware::RequestBuilder;
use tokio::{sync::mpsc, task::JoinHandle};
use tracing::debug;
use url::Url;

use crate::{
    error::ChannelError,
    fetched::Validity,
    hosts::{Connection, Host},
    pace::{Pace, Sample},
    transport::Transport,
};

/// Large enough that a request's round trip matters little. Eight are in memory for each host.
const PART_SIZE: u64 = 8 << 20;
/// With less than this still to come, another connection would not get up to speed in time.
const SMALLEST_REST: u64 = 2 * PART_SIZE;
const SAMPLE_BYTES_PER_CONNECTION: u64 = PART_SIZE / 2;
const SHORTEST_SAMPLE: Duration = Duration::from_millis(100);

pub(crate) struct Ranges<'a> {
    transport: &'a Transport,
    location: Url,
    host: Arc<Host>,
    size: u64,
    validity: Validity,
    /// They follow each other without a gap.
    parts: VecDeque<Part>,
    extra_connections: Vec<Connection>,
    pace: Pace,
    /// The bytes that have arrived over all connections since `sample_start`.
    arrived: Arc<AtomicU64>,
    sample_start: Instant,
    waited: Duration,
}

struct Part {
    /// The bytes that the reader has yet to get.
    rest: Range<u64>,
    chunks: mpsc::UnboundedReceiver<Bytes>,
    task: JoinHandle<Option<()>>,
}

impl<'a> Ranges<'a> {
    /// `None` if the file that `response` brings from `offset` on is small, or its server offers no ranges.
    pub(crate) fn beside(
        response: &Response,
        offset: u64,
        transport: &'a Transport,
        location: &Url,
    ) -> Option<Self> {
        let has_ranges = match response.status() {
            StatusCode::PARTIAL_CONTENT => true,
            _ => offset == 0 && response.headers().get(header::ACCEPT_RANGES)? == "bytes",
        };
        let length = response.content_length()?;
        (has_ranges && length > SMALLEST_REST).then(|| Self {
            transport,
            location: location.clone(),
            host: transport.hosts.of(location),
            size: offset.saturating_add(length),
            validity: Validity::from_headers(response.headers()),
            parts: VecDeque::new(),
            extra_connections: Vec::new(),
            pace: Pace::new(),
            arrived: Arc::default(),
            sample_start: Instant::now(),
            waited: Duration::ZERO,
        })
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The offset from which the parts hold the file, if there are any.
    pub(crate) fn start(&self) -> Option<u64> {
        self.parts.front().map(|part| part.rest.start)
    }

    /// Counts a chunk that came over the stream's own request, and the wait for it.
    pub(crate) fn count(&mut self, bytes: usize, waited: Duration) {
        self.arrived.fetch_add(bytes as u64, Relaxed);
        self.waited += waited;
    }

    /// Asks for as many further parts as the pace and the host allow.
    ///
    /// The reader is at `position`. `has_own_request` says whether it still reads the response that
    /// the download began with.
    pub(crate) fn ask_ahead(
        &mut self,
        position: u64,
        has_own_request: bool,
    ) -> Result<(), ChannelError> {
        self.take_sample();
        let mut in_use = self.parts.len() + usize::from(has_own_request);
        self.extra_connections.truncate(in_use.saturating_sub(1));
        // One connection needs no parts: the stream asks for all the rest at once.
        while self.pace.connections() > 1 && in_use < self.pace.connections() {
            let start = match self.parts.back() {
                Some(last) => last.rest.end,
                None if !has_own_request => position,
                None if self.size.saturating_sub(position) > SMALLEST_REST => position + PART_SIZE,
                None => break,
            };
            if start >= self.size {
                break;
            }
            if in_use > 0 {
                let Some(connection) = self.host.extra_connection() else {
                    // With fewer connections than the pace asks for, a sample would mislead it.
                    self.start_sample();
                    break;
                };
                self.extra_connections.push(connection);
            }
            let part = self.ask_for(start..self.size.min(start.saturating_add(PART_SIZE)))?;
            self.parts.push_back(part);
            in_use += 1;
        }
        Ok(())
    }

    /// The next bytes of the first part. `None` if it has failed or stalled.
    pub(crate) fn next_chunk(&mut self) -> Result<Option<Bytes>, ChannelError> {
        let Some(part) = self.parts.front_mut() else {
            return Ok(None);
        };
        let started = Instant::now();
        let limit = self.transport.settings.stall_timeout;
        let received = self.transport.wait_at_most(limit, part.chunks.recv())?;
        self.waited += started.elapsed();
        let Some(chunk) = received.flatten() else {
            return Ok(None);
        };
        part.rest.start += chunk.len() as u64;
        if part.rest.is_empty() {
            self.parts.pop_front();
        }
        Ok(Some(chunk))
    }

    fn take_sample(&mut self) {
        let bytes = self.arrived.load(Relaxed);
        let connections = self.pace.connections();
        let duration = self.sample_start.elapsed();
        if bytes < SAMPLE_BYTES_PER_CONNECTION * connections as u64 || duration < SHORTEST_SAMPLE {
            return;
        }
        self.pace.follow(&Sample {
            bytes,
            duration,
            waited: self.waited,
        });
        if self.pace.connections() != connections {
            let file = self.location.path().rsplit('/').next();
            debug!(
                file,
                connections = self.pace.connections(),
                "fetching in ranges"
            );
        }
        self.start_sample();
    }

    fn start_sample(&mut self) {
        self.arrived.store(0, Relaxed);
        self.sample_start = Instant::now();
        self.waited = Duration::ZERO;
    }

    fn ask_for(&self, range: Range<u64>) -> Result<Part, ChannelError> {
        let (sender, chunks) = mpsc::unbounded_channel();
        let transfer = Transfer {
            request: self.transport.request(&self.location)?,
            range: range.clone(),
            size: self.size,
            validity: self.validity.clone(),
            host: Arc::clone(&self.host),
            arrived: Arc::clone(&self.arrived),
            sender,
        };
        Ok(Part {
            rest: range,
            chunks,
            task: self.transport.runtime()?.spawn(transfer.run()),
        })
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        // A whole part's task is left to see the end of its response, which keeps the connection.
        if !self.rest.is_empty() {
            self.task.abort();
        }
    }
}

/// The request for one part.
struct Transfer {
    request: RequestBuilder,
    range: Range<u64>,
    size: u64,
    validity: Validity,
    host: Arc<Host>,
    arrived: Arc<AtomicU64>,
    sender: mpsc::UnboundedSender<Bytes>,
}

impl Transfer {
    /// The reader learns of a failure when the chunks end early.
    async fn run(self) -> Option<()> {
        let bytes = format!("{}-{}", self.range.start, self.range.end - 1);
        let request = self
            .request
            .header(header::RANGE, format!("bytes={bytes}"))
            .header(header::ACCEPT_ENCODING, "identity");
        let answer = request.send().await.ok().filter(|response| {
            let headers = response.headers();
            let expected = format!("bytes {bytes}/{}", self.size);
            response.status() == StatusCode::PARTIAL_CONTENT
                && headers
                    .get(header::CONTENT_RANGE)
                    .is_some_and(|given| *given == expected)
                && response.content_length() == Some(self.range.end - self.range.start)
                && !self.validity.contradicts(&Validity::from_headers(headers))
        });
        let Some(mut response) = answer else {
            self.host.refuse_extra_connections();
            return None;
        };
        while let Some(chunk) = response.chunk().await.ok()? {
            self.arrived.fetch_add(chunk.len() as u64, Relaxed);
            self.sender.send(chunk).ok()?;
        }
        Some(())
    }
}
