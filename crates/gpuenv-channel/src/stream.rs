//! A file on a server as a stream of bytes, which resumes when its connection breaks.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Write},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes};
use reqwest::{
    Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use tracing::debug;
use url::Url;

use crate::{
    credentials::redact,
    error::ChannelError,
    fetched::{Fetched, Validity},
    hosts::Connection,
    ranges::Ranges,
    retry::{self, describe},
    transport::Transport,
};

/// What to do when a resumed transfer has another ETag than its start had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfChanged {
    Fail,
    CarryOn,
}

pub(crate) struct ChangeWatch {
    pub if_changed: IfChanged,
    /// Tells the stream's maker that a failure may be cured by starting again.
    pub has_changed: Arc<AtomicBool>,
}

/// Asks `location` for the file from `offset` on, unless it is still as `known`. Errors name `url`.
pub(crate) fn open<'a>(
    transport: &'a Transport,
    url: &Url,
    location: &Url,
    offset: u64,
    known: Option<&Validity>,
    watch: ChangeWatch,
) -> Result<Fetched<'a>, ChannelError> {
    let mut stream = Stream {
        transport,
        url: url.clone(),
        location: location.clone(),
        _connection: transport.hosts.of(location).first_connection(),
        response: None,
        ranges: None,
        unread: Bytes::new(),
        position: offset,
        bytes_to_skip: 0,
        first_validity: None,
        watch,
        reconnects_without_progress: 0,
    };
    match stream.connect(known)? {
        Some(validity) => Ok(Fetched::Body(Box::new(stream), validity)),
        None => Ok(Fetched::Unchanged),
    }
}

struct Stream<'a> {
    transport: &'a Transport,
    url: Url,
    location: Url,
    _connection: Connection,
    /// This is `None` once the whole file has arrived, and while `ranges` brings it.
    response: Option<Response>,
    ranges: Option<Ranges<'a>>,
    /// The bytes that have arrived, and that the reader has not yet taken.
    unread: Bytes,
    /// How much of the file has arrived.
    position: u64,
    /// A server that ignores `Range` sends the start of the file again.
    bytes_to_skip: u64,
    /// Every later response is compared with the first.
    first_validity: Option<Validity>,
    watch: ChangeWatch,
    reconnects_without_progress: u32,
}

impl Stream<'_> {
    /// Asks for the rest of the file. Returns `None` if the file is still as `known`.
    fn connect(&mut self, known: Option<&Validity>) -> Result<Option<Validity>, ChannelError> {
        if self.position > 0 {
            debug!(url = %redact(self.location.as_str()), from_byte = self.position, "resuming");
        }
        let headers = self.request_headers(known);
        let response = self.transport.get(&self.url, &self.location, &headers)?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }

        let validity = Validity::from_headers(response.headers());
        if self.first_validity.is_none() {
            self.ranges = Ranges::beside(&response, self.position, self.transport, &self.location);
        }
        let first_validity = self.first_validity.get_or_insert_with(|| validity.clone());
        if first_validity.contradicts(&validity) {
            self.watch.has_changed.store(true, Relaxed);
            if self.watch.if_changed == IfChanged::Fail {
                let cause = "it changed during the download";
                return Err(ChannelError::unreachable(&self.url, cause));
            }
        }
        self.bytes_to_skip = if response.status() == StatusCode::PARTIAL_CONTENT {
            0
        } else {
            self.position
        };
        self.response = Some(response);
        Ok(Some(validity))
    }

    fn request_headers(&self, known: Option<&Validity>) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let is_resuming = self.position > 0;
        if is_resuming {
            let range = format!("bytes={}-", self.position);
            insert_header(&mut headers, header::RANGE, &range);
        }
        // Only JSON gains from compression, and a range must count the bytes of the file itself.
        let is_json = self.url.path().ends_with(".json");
        if is_resuming || !is_json {
            insert_header(&mut headers, header::ACCEPT_ENCODING, "identity");
        }
        if let Some(known) = known {
            if let Some(etag) = &known.etag {
                insert_header(&mut headers, header::IF_NONE_MATCH, etag);
            }
            if let Some(date) = &known.last_modified {
                insert_header(&mut headers, header::IF_MODIFIED_SINCE, date);
            }
        }
        headers
    }

    /// Waits until there are unread bytes, or until the file ends.
    fn fill(&mut self) -> Result<(), ChannelError> {
        while self.unread.is_empty() {
            if self.take_from_ranges()? {
                continue;
            }
            let Some(response) = &mut self.response else {
                break;
            };
            let started = Instant::now();
            let received = self.transport.wait_for(&self.url, response.chunk())?;
            match received {
                Ok(Some(chunk)) => {
                    if let Some(ranges) = &mut self.ranges {
                        ranges.count(chunk.len(), started.elapsed());
                    }
                    self.accept(chunk)?;
                }
                Ok(None) => (self.response, self.ranges) = (None, None),
                Err(error) => self.reconnect(&error)?,
            }
        }
        Ok(())
    }

    /// Takes the next chunk from a part that was fetched ahead. Returns `false` if `response` is to
    /// be read instead.
    fn take_from_ranges(&mut self) -> Result<bool, ChannelError> {
        let Some(ranges) = &mut self.ranges else {
            return Ok(false);
        };
        if ranges.start() == Some(self.position) {
            self.response = None;
            self.bytes_to_skip = 0;
        }
        ranges.ask_ahead(self.position, self.response.is_some())?;
        if self.response.is_some() || self.position >= ranges.size() {
            return Ok(false);
        }
        let has_parts = ranges.start().is_some();
        if let Some(chunk) = ranges.next_chunk()? {
            self.accept(chunk)?;
            return Ok(true);
        }
        if has_parts {
            debug!(url = %redact(self.location.as_str()), "a range has failed");
            self.ranges = None;
        }
        self.connect(None)?;
        Ok(false)
    }

    fn accept(&mut self, mut chunk: Bytes) -> Result<(), ChannelError> {
        let skipped = self.bytes_to_skip.min(chunk.len() as u64);
        self.bytes_to_skip -= skipped;
        chunk.advance(skipped as usize);

        // No index, archive or shard starts with `<`.
        if self.position == 0 && chunk.trim_ascii_start().starts_with(b"<") {
            return Err(ChannelError::Html(self.url.to_string()));
        }
        // The response runs on into the first part, which has those bytes too.
        if self.response.is_some()
            && let Some(start) = self.ranges.as_ref().and_then(Ranges::start)
        {
            chunk.truncate(usize::try_from(start - self.position).unwrap_or(usize::MAX));
        }
        if !chunk.is_empty() {
            self.reconnects_without_progress = 0;
        }
        self.position += chunk.len() as u64;
        self.unread = chunk;
        Ok(())
    }

    /// Connects again at once. Only when that brings no bytes does it wait, and finally give up.
    fn reconnect(&mut self, error: &reqwest::Error) -> Result<(), ChannelError> {
        if self.reconnects_without_progress > retry::MAX_RETRIES {
            return Err(ChannelError::unreachable(&self.url, describe(error)));
        }
        let wait = match self.reconnects_without_progress {
            0 => Duration::ZERO,
            reconnects => retry::backoff(reconnects - 1),
        };
        debug!(
            url = %redact(self.location.as_str()),
            error = %describe(error),
            wait_ms = wait.as_millis(),
            "connection broke"
        );
        std::thread::sleep(wait);
        self.reconnects_without_progress += 1;
        self.connect(None)?;
        Ok(())
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill().map_err(io::Error::other)?;
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

/// Leaves out a value that a header cannot hold, which a damaged cache could supply.
fn insert_header(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        headers.insert(name, value);
    }
}

/// The start of a file, as far as earlier runs have downloaded it.
pub(crate) struct PartialFile {
    reader: File,
    appender: File,
    pub length: u64,
}

impl PartialFile {
    /// Creates the file if there is none.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let appender = OpenOptions::new().create(true).append(true).open(path)?;
        let reader = File::open(path)?;
        let length = appender.metadata()?.len();
        Ok(Self {
            reader,
            appender,
            length,
        })
    }

    /// Reads the bytes on disk and then `rest`, which is appended to the file as it is read.
    pub(crate) fn followed_by<R: Read>(self, rest: R) -> impl Read {
        let copied_rest = CopyingReader {
            source: rest,
            copy: self.appender,
        };
        self.reader.take(self.length).chain(copied_rest)
    }
}

struct CopyingReader<R> {
    source: R,
    copy: File,
}

impl<R: Read> Read for CopyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..length])?;
        Ok(length)
    }
}
