//! Blocking HTTP requests, with retries. The runtime and TLS start only when a request is made.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use reqwest::{Response, StatusCode, header::HeaderMap};

use reqwest_middleware::RequestBuilder;
use tokio::runtime::Runtime;
use tracing::debug;
use url::Url;

use crate::{
    credentials::redact,
    error::ChannelError,
    hosts::Hosts,
    http_client::{self, RegistryPorts, Roots},
    retry,
    retry::{certificate_problem, describe},
    settings::NetworkSettings,
};

pub(crate) struct Transport {
    pub settings: NetworkSettings,
    pub hosts: Hosts,
    registry_ports: RegistryPorts,
    client_without_roots: OnceLock<Result<http_client::Clients, String>>,
    client_with_roots: OnceLock<Result<http_client::Clients, String>>,
    runtime: OnceLock<Result<Runtime, String>>,
}

/// Why one request failed, which decides whether another is made.
pub(crate) struct Failure {
    kind: FailureKind,
    error: ChannelError,
}

enum FailureKind {
    Certificate,
    Temporary { requested_wait: Option<Duration> },
    Permanent,
}

impl Failure {
    pub(crate) fn permanent(error: ChannelError) -> Self {
        Self {
            kind: FailureKind::Permanent,
            error,
        }
    }

    pub(crate) fn of_response(url: &Url, response: &Response) -> Self {
        let status = response.status().as_u16();
        let error = ChannelError::status(url, status);
        if !retry::is_temporary(status) {
            return Self::permanent(error);
        }
        let requested_wait = retry::requested_wait(response.headers());
        Self {
            kind: FailureKind::Temporary { requested_wait },
            error,
        }
    }

    pub(crate) fn of_connection(url: &Url, error: &(dyn std::error::Error + 'static)) -> Self {
        match certificate_problem(error) {
            Some(problem) => Self {
                kind: FailureKind::Certificate,
                error: ChannelError::bad_certificate(url, &problem),
            },
            None => Self {
                kind: FailureKind::Temporary {
                    requested_wait: None,
                },
                error: ChannelError::unreachable(url, describe(error)),
            },
        }
    }
}

impl Transport {
    pub(crate) fn new(settings: NetworkSettings) -> Self {
        let runtime = OnceLock::new();
        // Under a limit on processes, the workers that make requests would leave it no thread.
        if !settings.offline {
            runtime.get_or_init(start_runtime);
        }
        Self {
            settings,
            hosts: Hosts::default(),
            registry_ports: RegistryPorts::default(),
            client_without_roots: OnceLock::new(),
            client_with_roots: OnceLock::new(),
            runtime,
        }
    }

    /// Returns a response of status 2xx or 304.
    ///
    /// The request goes to `location`, which may be a mirror or hold credentials. Errors name
    /// `url`.
    pub(crate) fn get(
        &self,
        url: &Url,
        location: &Url,
        headers: &HeaderMap,
    ) -> Result<Response, ChannelError> {
        self.registry_ports.remember(location);
        self.with_retries(url, location, |clients| {
            self.get_once(url, location, headers, clients)
        })
    }

    /// A GET request that is not retried, to a location that has answered before.
    pub(crate) fn request(&self, location: &Url) -> Result<RequestBuilder, ChannelError> {
        let roots = match self.client_with_roots.get() {
            Some(_) => Roots::Loaded,
            None => Roots::Skipped,
        };
        Ok(self.client(roots)?.for_channels.get(location.clone()))
    }

    /// Repeats a request for as long as it fails in a way that may pass.
    pub(crate) fn with_retries(
        &self,
        url: &Url,
        location: &Url,
        request: impl Fn(&http_client::Clients) -> Result<Response, Failure>,
    ) -> Result<Response, ChannelError> {
        if self.settings.offline {
            return Err(ChannelError::Offline(url.to_string()));
        }
        let mut roots = match location.scheme() {
            "http" => Roots::Skipped,
            _ => Roots::Loaded,
        };
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let outcome = request(self.client(roots)?);
            log_request(location, &outcome, started);
            let failure = match outcome {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            match failure.kind {
                // Plain HTTP has led to HTTPS, by a redirect or a proxy.
                FailureKind::Certificate if roots == Roots::Skipped => {
                    debug!(url = %redact(location.as_str()), "retrying with root certificates");
                    roots = Roots::Loaded;
                }
                FailureKind::Certificate | FailureKind::Permanent => return Err(failure.error),
                FailureKind::Temporary { requested_wait } => {
                    let wait = requested_wait.unwrap_or_else(|| retry::backoff(retries));
                    if retries >= retry::MAX_RETRIES || wait > retry::LONGEST_WAIT {
                        return Err(failure.error);
                    }
                    retries += 1;
                    debug!(
                        url = %redact(location.as_str()),
                        retry = retries,
                        wait_ms = wait.as_millis(),
                        "retrying after a wait"
                    );
                    std::thread::sleep(wait);
                }
            }
        }
    }

    fn get_once(
        &self,
        url: &Url,
        location: &Url,
        headers: &HeaderMap,
        clients: &http_client::Clients,
    ) -> Result<Response, Failure> {
        let request = clients
            .for_channels
            .get(location.clone())
            .headers(headers.clone());
        let sent = self
            .wait_for(url, request.send())
            .map_err(Failure::permanent)?;
        let response = sent.map_err(|error| Failure::of_connection(url, &error))?;
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            self.hosts.of(location).refuse_extra_connections();
        }
        if response.status().is_success() || response.status() == StatusCode::NOT_MODIFIED {
            Ok(response)
        } else {
            Err(Failure::of_response(url, &response))
        }
    }

    /// Waits for the network, and gives up on a stall.
    ///
    /// reqwest's own timer would also count the time between two reads, in which gpuenv is busy
    /// and the server is not at fault.
    pub(crate) fn wait_for<T>(
        &self,
        url: &Url,
        future: impl Future<Output = T>,
    ) -> Result<T, ChannelError> {
        let limit = self.settings.stall_timeout;
        self.wait_at_most(limit, future)?.ok_or_else(|| {
            let cause = format!("nothing arrived for {} s", limit.as_secs_f32());
            ChannelError::unreachable(url, cause)
        })
    }

    /// `None` if the time has run out.
    pub(crate) fn wait_at_most<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Result<Option<T>, ChannelError> {
        // The timer must be made inside the runtime, which is what the `async` block is for.
        let limited = async { tokio::time::timeout(limit, future).await };
        Ok(self.runtime()?.block_on(limited).ok())
    }

    fn client(&self, roots: Roots) -> Result<&http_client::Clients, ChannelError> {
        let cell = match roots {
            Roots::Loaded => &self.client_with_roots,
            Roots::Skipped => &self.client_without_roots,
        };
        let client = cell.get_or_init(|| {
            http_client::build(&self.settings, &self.registry_ports, roots)
                .map_err(|error| describe(&*error))
        });
        client
            .as_ref()
            .map_err(|cause| ChannelError::Settings(cause.clone()))
    }

    pub(crate) fn runtime(&self) -> Result<&Runtime, ChannelError> {
        self.runtime
            .get_or_init(start_runtime)
            .as_ref()
            .map_err(|cause| ChannelError::Settings(cause.clone()))
    }
}

fn start_runtime() -> Result<Runtime, String> {
    // tokio panics if it can have no thread at all.
    let trial = std::thread::Builder::new()
        .spawn(|| ())
        .map_err(|error| format!("no thread can be started ({error}); raise `ulimit -u`"))?;
    let _ = trial.join();
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .thread_keep_alive(Duration::from_hours(24))
        .build()
        // Host names are looked up on a further thread, which might not be had later.
        .inspect(|runtime| drop(runtime.spawn_blocking(|| ())))
        .map_err(|error| error.to_string())
}

/// The time is that until the headers arrived. The body is read later.
fn log_request(location: &Url, outcome: &Result<Response, Failure>, started: Instant) {
    match outcome {
        Ok(response) => debug!(
            url = %redact(location.as_str()),
            status = response.status().as_u16(),
            ms = started.elapsed().as_millis(),
            "request answered"
        ),
        Err(failure) => debug!(
            url = %redact(location.as_str()),
            error = %redact(&failure.error.to_string()),
            ms = started.elapsed().as_millis(),
            "request failed"
        ),
    }
}
