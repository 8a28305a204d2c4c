//! Sends requests to one repository of a registry, and logs in when it is asked to.

use std::{
    io::Read,
    sync::{Mutex, OnceLock, PoisonError},
};

use gpuenv_channel::{Body, ChannelError, Client, Exchange, Reply};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::Value;
use url::{Host, Url};

use super::login::Login;
use crate::{
    error::{ImageError, Result},
    location::{DEFAULT_REGISTRY, Reference},
    oci::MAX_DOCUMENT_SIZE,
};

/// The default registry answers under another name than images give it.
const DEFAULT_REGISTRYS_HOST: &str = "registry-1.docker.io";

/// How registries are reached.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub client: &'a Client,
    /// Any registry may answer over plain HTTP, and not only one on this machine.
    pub is_insecure: bool,
}

pub struct Registry<'a> {
    pub(super) reference: &'a Reference,
    pub(super) network: Network<'a>,
    /// What tokens are asked to allow, such as `pull`.
    actions: &'static str,
    root: OnceLock<Url>,
    login: OnceLock<Login>,
    authorization: Mutex<Option<HeaderValue>>,
}

impl<'a> Registry<'a> {
    pub(crate) fn new(reference: &'a Reference, network: Network<'a>) -> Self {
        Self {
            reference,
            network,
            actions: "pull",
            root: OnceLock::new(),
            login: OnceLock::new(),
            authorization: Mutex::default(),
        }
    }

    /// Makes sure that a push would be allowed, so that no work is done in vain.
    pub fn for_push(reference: &'a Reference, network: Network<'a>) -> Result<Self> {
        let registry = Self {
            actions: "pull,push",
            ..Self::new(reference, network)
        };
        let upload = registry.start_upload()?;
        // Some registries cannot cancel an upload, and forget it after a while instead.
        let _ = registry.send(Method::DELETE, &upload, HeaderMap::new(), Body::Empty);
        Ok(registry)
    }

    /// Returns the address to which one blob can be sent.
    pub(super) fn start_upload(&self) -> Result<Url> {
        let reply = self.successful(self.send(
            Method::POST,
            &self.url("blobs/uploads/")?,
            HeaderMap::new(),
            Body::Empty,
        )?)?;
        let address = reply
            .headers()
            .get(header::LOCATION)
            .and_then(|value| reply.url().join(value.to_str().ok()?).ok());
        address.ok_or_else(|| {
            ImageError::Registry(format!(
                "{} does not say where to upload to",
                self.reference.host
            ))
        })
    }

    /// `path` starts below the repository, as in `manifests/v1`.
    pub(super) fn url(&self, path: &str) -> Result<Url> {
        let root = match self.root.get() {
            Some(root) => root,
            None => {
                let found = self.find_root()?;
                self.root.get_or_init(|| found)
            }
        };
        root.join(&format!("{}/{path}", self.reference.repository))
            .map_err(|error| ImageError::Registry(error.to_string()))
    }

    /// As with Docker, a registry on this machine need not use TLS.
    fn find_root(&self) -> Result<Url> {
        let host = if self.reference.host == DEFAULT_REGISTRY {
            DEFAULT_REGISTRYS_HOST
        } else {
            &self.reference.host
        };
        let root = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/"))
                .map_err(|error| ImageError::Registry(format!("{host}: {error}")))
        };
        let (secure, plain) = (root("https")?, root("http")?);
        let is_loopback = match plain.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            _ => plain.host_str() == Some("localhost"),
        };
        if !is_loopback && !self.network.is_insecure {
            return Ok(secure);
        }
        let question = Exchange {
            method: Method::GET,
            url: &plain,
            headers: HeaderMap::new(),
            body: Body::Empty,
        };
        match self.network.client.exchange(&question) {
            // A server that expects TLS answers 400, or hangs up. One that redirects to it is followed.
            Ok(reply)
                if reply.status() != StatusCode::BAD_REQUEST && reply.url().scheme() == "http" =>
            {
                Ok(plain)
            }
            Err(error @ ChannelError::Status { .. }) => Err(self.failure(&error)),
            _ => Ok(secure),
        }
    }

    /// A token may run out at any time, so every request can lead to a new login.
    pub(super) fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Body<'_>,
    ) -> Result<Reply<'a>> {
        let authorization = || {
            self.authorization
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        // Uploads and redirects may lead to a storage service, which must not see the login.
        let is_registrys = |url: &Url| {
            self.root
                .get()
                .is_some_and(|root| root.origin() == url.origin())
        };
        let send = || {
            let mut headers = headers.clone();
            headers.extend(
                authorization()
                    .clone()
                    .filter(|_| is_registrys(url))
                    .map(|value| (header::AUTHORIZATION, value)),
            );
            self.network
                .client
                .exchange(&Exchange {
                    method: method.clone(),
                    url,
                    headers,
                    body,
                })
                .map_err(|error| self.failure(&error))
        };

        let reply = send()?;
        if reply.status() != StatusCode::UNAUTHORIZED || !is_registrys(reply.url()) {
            return Ok(reply);
        }
        let challenge = reply
            .headers()
            .get(header::WWW_AUTHENTICATE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let scope = format!("repository:{}:{}", self.reference.repository, self.actions);
        let Some(answer) = self
            .login()
            .answer(challenge, url, &scope, self.network.client)
            .map_err(|error| self.failure(&error))?
        else {
            return Ok(reply);
        };
        *authorization() = Some(answer);
        send()
    }

    fn login(&self) -> &Login {
        self.login
            .get_or_init(|| Login::stored_for(&self.reference.host))
    }

    /// The reply if its status is good, and else an error in the registry's own words.
    pub(super) fn successful(&self, reply: Reply<'a>) -> Result<Reply<'a>> {
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let Reference {
            host, repository, ..
        } = self.reference;
        let body: Value =
            serde_json::from_reader(reply.take(MAX_DOCUMENT_SIZE)).unwrap_or_default();
        let words = body["errors"][0]["message"]
            .as_str()
            .map(|words| format!(" ({})", words.escape_debug()))
            .unwrap_or_default();
        Err(match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ImageError::Denied {
                registry: host.clone(),
                repository: repository.clone(),
                cause: format!("{status}{words}; {}", self.login().describe()),
            },
            StatusCode::NOT_FOUND if self.actions == "pull" => {
                ImageError::Unusable(format!("{host} does not have it{words}"))
            }
            _ => ImageError::Registry(format!(
                "{host} has answered {status} for `{repository}`{words}"
            )),
        })
    }

    /// The address of an upload or a download may be signed, so its query is left out.
    fn failure(&self, error: &ChannelError) -> ImageError {
        if let ChannelError::Offline(_) = error {
            return ImageError::Offline(format!(
                "{}/{}",
                self.reference.host, self.reference.repository
            ));
        }
        let text = error.to_string();
        let words = text
            .split(' ')
            .map(|word| word.split_once('?').map_or(word, |(address, _)| address));
        ImageError::Registry(Vec::from_iter(words).join(" "))
    }
}
