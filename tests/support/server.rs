//! A loopback HTTP server over a sandbox's folder, whose answers a test can tamper with.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use regex::Regex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{archive::sha256, sandbox::Sandbox, tls};

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// Such as `GET`.
    pub method: String,
    /// A whole URL if the server is used as a proxy.
    pub path: String,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub time: Instant,
    /// How many requests for the same path came before.
    pub repeat: usize,
}

impl Request {
    pub(crate) fn is_for_package(&self) -> bool {
        self.path.ends_with(".conda")
    }

    /// A request for the first byte only asks for the size.
    pub(crate) fn is_for_wheel(&self) -> bool {
        self.method == "GET"
            && self.path.ends_with(".whl")
            && self.header("range") != Some("bytes=0-0")
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

const PACED_BLOCK: usize = 256 << 10;

pub(crate) struct Reply {
    pub status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    /// No more than this many bytes of the body are sent.
    limit: usize,
    /// Whether the connection then stays open and silent, instead of closing.
    stalls: bool,
    /// The wait after each [`PACED_BLOCK`] of the body.
    pause: Duration,
}

impl Reply {
    pub(crate) fn new(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Vec::new(),
            limit: usize::MAX,
            stalls: false,
            pause: Duration::ZERO,
        }
    }

    pub(crate) fn redirect(location: &str) -> Self {
        Self::new(302).header("Location", location)
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Gives the file another tag, as another server behind the same address would.
    pub(crate) fn retagged(mut self, tag: &str) -> Self {
        self.headers.retain(|(name, _)| *name != "ETag");
        self.header("ETag", &format!("\"{tag}\""))
    }

    pub(crate) fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Closes the connection after this many bytes of the body.
    pub(crate) fn cut_after(mut self, bytes: usize) -> Self {
        self.limit = bytes;
        self
    }

    /// Goes silent after this many bytes of the body, until the client hangs up.
    pub(crate) fn stall_after(mut self, bytes: usize) -> Self {
        self.stalls = true;
        self.cut_after(bytes)
    }

    /// Sends no faster than this, as a server that limits each connection does.
    pub(crate) fn at_most_bytes_per_second(mut self, speed: u32) -> Self {
        self.pause = Duration::from_secs(PACED_BLOCK as u64) / speed;
        self
    }

    fn send(&self, stream: &mut (impl Read + Write)) -> io::Result<()> {
        let mut head = format!(
            "HTTP/1.1 {} X\r\nContent-Length: {}\r\nConnection: close\r\n",
            self.status,
            self.body.len()
        );
        for (name, value) in &self.headers {
            head.push_str(&format!("{name}: {value}\r\n"));
        }
        head.push_str("\r\n");
        stream.write_all(head.as_bytes())?;
        let length = self.limit.min(self.body.len());
        for block in self.body[..length].chunks(PACED_BLOCK) {
            stream.write_all(block)?;
            thread::sleep(self.pause);
        }
        stream.flush()?;
        if self.stalls {
            stream.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

/// A request that was answered, with the status that it got.
struct Exchange {
    request: Request,
    status: u16,
}

/// Turns the reply that a request would get into the one that is sent.
type Tamper = Box<dyn Fn(&Request, Reply) -> Reply + Send + Sync>;

pub(crate) struct Server {
    /// Such as `http://127.0.0.1:4711`.
    pub url: String,
    pub port: u16,
    site: Arc<Site>,
}

impl Server {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        Self::tampering(sandbox, unchanged)
    }

    /// Starts a server that passes each request, with the reply that it would get, to `tamper`.
    pub(crate) fn tampering(
        sandbox: &Sandbox,
        tamper: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::listen(sandbox, Box::new(tamper), Protocol::Http)
    }

    /// Starts an HTTPS server, whose authority is in the sandbox's file [`tls::TEST_CA`].
    pub(crate) fn start_tls(sandbox: &Sandbox) -> Self {
        let config = Arc::new(tls::server_config(sandbox, false));
        Self::listen(sandbox, Box::new(unchanged), Protocol::Https(config))
    }

    /// The same, for clients that show a certificate.
    pub(crate) fn start_mutual_tls(sandbox: &Sandbox) -> Self {
        let config = Arc::new(tls::server_config(sandbox, true));
        Self::listen(sandbox, Box::new(unchanged), Protocol::Https(config))
    }

    /// Starts a SOCKS5 proxy, which answers from the sandbox's folder and never asks the origin.
    pub(crate) fn start_socks(sandbox: &Sandbox) -> Self {
        Self::listen(sandbox, Box::new(unchanged), Protocol::Socks)
    }

    fn listen(sandbox: &Sandbox, tamper: Tamper, protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let scheme = match protocol {
            Protocol::Http => "http",
            Protocol::Https(_) => "https",
            Protocol::Socks => "socks5h",
        };
        let site = Arc::new(Site {
            root: sandbox.root.clone(),
            tamper,
            protocol,
            log: Mutex::default(),
        });
        let server = Self {
            url: format!("{scheme}://127.0.0.1:{port}"),
            port,
            site: Arc::clone(&site),
        };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = Arc::clone(&site);
                thread::spawn(move || site.serve_connection(stream));
            }
        });
        server
    }

    /// The URL of the sandbox's folder `channel` on this server.
    pub(crate) fn channel_url(&self) -> String {
        format!("{}/channel", self.url)
    }

    pub(crate) fn all_requests(&self) -> Vec<Request> {
        self.requests("")
    }

    /// The requests so far whose path ends like this.
    pub(crate) fn requests(&self, ending: &str) -> Vec<Request> {
        let log = self.site.log.lock().unwrap();
        log.iter()
            .filter(|exchange| exchange.request.path.ends_with(ending))
            .map(|exchange| exchange.request.clone())
            .collect()
    }

    /// The status of each reply so far to a path that ends like this.
    pub(crate) fn statuses(&self, ending: &str) -> Vec<u16> {
        let log = self.site.log.lock().unwrap();
        log.iter()
            .filter(|exchange| exchange.request.path.ends_with(ending))
            .map(|exchange| exchange.status)
            .collect()
    }
}

/// Whether some bytes of a large download have reached the cache in this folder.
pub(crate) fn has_partial_download(cache: &Path) -> bool {
    let entries = fs::read_dir(cache.join("work")).into_iter().flatten();
    entries.flatten().any(|entry| {
        entry.file_name().to_string_lossy().ends_with(".partial")
            && entry.metadata().is_ok_and(|file| file.len() > 0)
    })
}

fn unchanged(_request: &Request, reply: Reply) -> Reply {
    reply
}

enum Protocol {
    Http,
    Https(Arc<ServerConfig>),
    Socks,
}

/// Grants a SOCKS5 client its connection, as RFC 1928 describes.
fn accept_socks(stream: &mut TcpStream) -> io::Result<()> {
    fn read(stream: &mut TcpStream, length: u8) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; usize::from(length)];
        stream.read_exact(&mut bytes)?;
        Ok(bytes)
    }
    let method_count = read(stream, 2)?[1];
    read(stream, method_count)?;
    stream.write_all(&[5, 0])?;

    let address_length = match read(stream, 4)?[3] {
        1 => 4,
        4 => 16,
        _ => read(stream, 1)?[0],
    };
    read(stream, address_length)?;
    let _port = read(stream, 2)?;
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
}

/// What the threads of one server share.
struct Site {
    root: PathBuf,
    tamper: Tamper,
    protocol: Protocol,
    log: Mutex<Vec<Exchange>>,
}

impl Site {
    fn serve_connection(&self, mut stream: TcpStream) -> io::Result<()> {
        match &self.protocol {
            Protocol::Https(config) => {
                let connection = ServerConnection::new(Arc::clone(config)).unwrap();
                self.answer(StreamOwned::new(connection, stream))
            }
            Protocol::Socks => {
                accept_socks(&mut stream)?;
                self.answer(stream)
            }
            Protocol::Http => self.answer(stream),
        }
    }

    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let request = self.read_request(&mut stream)?;
        let mut reply = (self.tamper)(&request, self.reply_from_disk(&request));
        if request.method == "HEAD" {
            reply = reply.cut_after(0);
        }
        self.log.lock().unwrap().push(Exchange {
            request,
            status: reply.status,
        });
        reply.send(&mut stream)
    }

    fn read_request(&self, stream: impl Read) -> io::Result<Request> {
        let mut lines = BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        // The first line reads `GET PATH HTTP/1.1`.
        let first_line = lines.next().unwrap_or_default();
        let words: Vec<&str> = first_line.split(' ').collect();
        let [method, path, ..] = words[..] else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let mut headers = BTreeMap::new();
        for line in lines {
            if let Some((name, value)) = line.split_once(": ") {
                headers.insert(name.to_lowercase(), value.to_owned());
            }
        }
        Ok(Request {
            method: method.to_owned(),
            path: path.to_owned(),
            headers,
            time: Instant::now(),
            repeat: self.count_requests_for(path),
        })
    }

    fn count_requests_for(&self, path: &str) -> usize {
        let log = self.log.lock().unwrap();
        log.iter()
            .filter(|exchange| exchange.request.path == path)
            .count()
    }

    fn reply_from_disk(&self, request: &Request) -> Reply {
        let file = self.file_for(request);
        let Ok(body) = fs::read(&file) else {
            return Reply::new(404);
        };
        let tag = format!("\"{}\"", sha256(&body));
        let mut reply = if request.header("if-none-match") == Some(tag.as_str()) {
            Reply::new(304)
        } else if let Some(range) = request.header("range") {
            partial_reply(&body, range)
        } else {
            Reply::new(200).body(body)
        };
        if file.ends_with("index.html") {
            reply = reply.header("Content-Type", "text/html");
        }
        reply.header("ETag", &tag).header("Accept-Ranges", "bytes")
    }

    fn file_for(&self, request: &Request) -> PathBuf {
        // A request to a proxy starts with the origin, and a conda token comes before the path.
        let origin_and_token = Regex::new("^(http://[^/]+)?(/t/[^/]+)?/").unwrap();
        let relative = origin_and_token.replace(&request.path, "");
        let path = self.root.join(relative.replace("%2B", "+"));
        if path.is_dir() {
            path.join("index.html")
        } else {
            path
        }
    }
}

/// The answer to a range such as `bytes=100-`, `bytes=100-199` or, for the end, `bytes=-100`.
pub(crate) fn partial_reply(body: &[u8], range: &str) -> Reply {
    let size = body.len();
    let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
    let part = match (first.parse::<usize>(), last.parse::<usize>()) {
        (Ok(first), Ok(last)) => first..size.min(last + 1),
        (Ok(first), Err(_)) => first..size,
        (Err(_), length) => size.saturating_sub(length.unwrap())..size,
    };
    if part.is_empty() {
        return Reply::new(416);
    }
    let position = format!("bytes {}-{}/{size}", part.start, part.end - 1);
    Reply::new(206)
        .header("Content-Range", &position)
        .body(&body[part])
}
