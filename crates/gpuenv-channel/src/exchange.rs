//! Requests other than plain downloads, for servers with a protocol of their own, such as image
//! registries. They share the downloads' certificates, proxies and retries, and no stored credentials.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes};
use http::{HeaderMap, Method, header};
use reqwest::Response;
use url::Url;

use crate::{
    error::ChannelError,
    retry::{self, describe},
    transport::{Failure, Transport},
};

const UPLOAD_BLOCK_SIZE: u64 = 256 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Exchange<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: HeaderMap,
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Empty,
    Bytes(&'a [u8]),
    /// The function hears of each further run of bytes that has been sent.
    File(&'a Path, &'a (dyn Fn(u64) + Sync)),
}

/// A server's final answer, of any status. Reading it gives its body.
pub struct Reply<'a> {
    transport: &'a Transport,
    response: Response,
    unread: Bytes,
}

impl Exchange<'_> {
    pub(crate) fn send<'t>(&self, transport: &'t Transport) -> Result<Reply<'t>, ChannelError> {
        let response = transport.with_retries(self.url, self.url, |clients| {
            let response = self.send_once(transport, &clients.plain)?;
            if retry::is_temporary(response.status().as_u16()) {
                return Err(Failure::of_response(self.url, &response));
            }
            Ok(response)
        })?;
        Ok(Reply {
            transport,
            response,
            unread: Bytes::new(),
        })
    }

    fn send_once(
        &self,
        transport: &Transport,
        client: &reqwest::Client,
    ) -> Result<Response, Failure> {
        let give_up =
            |cause: String| Failure::permanent(ChannelError::unreachable(self.url, cause));
        let request = client
            .request(self.method.clone(), self.url.clone())
            .headers(self.headers.clone())
            .header(header::ACCEPT_ENCODING, "identity");
        let newly_sent = Arc::new(AtomicU64::new(0));
        let request = match self.body {
            Body::Empty if self.method == Method::POST => request.header(header::CONTENT_LENGTH, 0),
            Body::Empty => request,
            Body::Bytes(bytes) => request.body(bytes.to_vec()),
            Body::File(path, _) => {
                let (size, body) = file_body(path, Arc::clone(&newly_sent))
                    .map_err(|error| give_up(format!("{}: {error}", path.display())))?;
                request.header(header::CONTENT_LENGTH, size).body(body)
            }
        };

        // An upload may take any time, for as long as its bytes keep leaving.
        let mut sending = pin!(async { request.send().await });
        let mut last_progress = Instant::now();
        loop {
            let outcome = transport
                .wait_at_most(PROGRESS_INTERVAL, &mut sending)
                .map_err(Failure::permanent)?;
            if let (Body::File(_, report), bytes @ 1..) = (self.body, newly_sent.swap(0, Relaxed)) {
                report(bytes);
                last_progress = Instant::now();
            }
            if let Some(outcome) = outcome {
                return outcome.map_err(|error| Failure::of_connection(self.url, &error));
            }
            if last_progress.elapsed() > transport.settings.stall_timeout {
                return Err(give_up(format!(
                    "nothing moved for {} s",
                    last_progress.elapsed().as_secs()
                )));
            }
        }
    }
}

fn file_body(path: &Path, sent: Arc<AtomicU64>) -> io::Result<(u64, reqwest::Body)> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let blocks = std::iter::from_fn(move || {
        let mut block = Vec::with_capacity(UPLOAD_BLOCK_SIZE as usize);
        let outcome = (&file).take(UPLOAD_BLOCK_SIZE).read_to_end(&mut block);
        sent.fetch_add(block.len() as u64, Relaxed);
        outcome
            .map(|length| (length > 0).then_some(block))
            .transpose()
    });
    Ok((
        size,
        reqwest::Body::wrap_stream(futures_util::stream::iter(blocks)),
    ))
}

impl Reply<'_> {
    pub fn status(&self) -> http::StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// The address that has answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.response.url()
    }
}

impl Read for Reply<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let url = self.url().clone();
            match self
                .transport
                .wait_for(&url, self.response.chunk())
                .map_err(io::Error::other)?
            {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => return Ok(0),
                Err(error) => {
                    return Err(io::Error::other(ChannelError::unreachable(
                        &url,
                        describe(&error),
                    )));
                }
            }
        }
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
