//! Builds the HTTP client, with its certificates, proxies, stored credentials and OCI support.

use std::{
    collections::BTreeMap,
    error::Error,
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use rattler_networking::{AuthenticationMiddleware, AuthenticationStorage, OciMiddleware};
use reqwest::{Certificate, Identity, Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use url::Url;

use crate::{
    proxies,
    retry::describe,
    settings::{NetworkSettings, Verify},
};

/// Whether a client loads root certificates, which takes long and is wasted on plain HTTP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Roots {
    Loaded,
    /// The client trusts no server, so every HTTPS request fails with a certificate error.
    Skipped,
}

/// Two ways into one pool of connections.
pub(crate) struct Clients {
    pub plain: reqwest::Client,
    /// It adds stored credentials, and understands `oci://`.
    pub for_channels: ClientWithMiddleware,
}

pub(crate) fn build(
    settings: &NetworkSettings,
    registry_ports: &RegistryPorts,
    roots: Roots,
) -> Result<Clients, Box<dyn Error>> {
    let client = without_middleware(settings, roots)?;
    let stored_credentials = AuthenticationStorage::from_env_and_defaults()
        .map_err(|error| format!("the credentials file cannot be read: {}", describe(&error)))?;

    // The OCI middleware asks for tokens and manifests through a client of its own.
    let for_registries = ClientBuilder::new(client.clone())
        .with(registry_ports.clone())
        .build();
    let oci =
        OciMiddleware::new(for_registries).with_authentication_storage(stored_credentials.clone());
    let authentication = AuthenticationMiddleware::from_auth_storage(stored_credentials);
    let for_channels = ClientBuilder::new(client.clone())
        .with(oci)
        .with(registry_ports.clone())
        .with(authentication)
        .build();
    Ok(Clients {
        plain: client,
        for_channels,
    })
}

fn without_middleware(
    settings: &NetworkSettings,
    roots: Roots,
) -> Result<reqwest::Client, Box<dyn Error>> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in seconds and without cmake"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("gpuenv/", env!("CARGO_PKG_VERSION")))
        // A token in the path would travel to the next host in this header.
        .referer(false)
        // Over HTTP/2, a download that waits for its decoder would block the others on its
        // connection.
        .http1_only();
    builder = match (roots, &settings.verify) {
        (Roots::Skipped, _) => builder.tls_certs_only([]),
        (Roots::Loaded, Verify::SystemRoots) => builder,
        (Roots::Loaded, Verify::Also(path)) => builder.tls_certs_merge(read_certificates(path)?),
        (Roots::Loaded, Verify::Nothing) => builder.tls_danger_accept_invalid_certs(true),
    };
    if !settings.identity.is_empty() {
        let pem = settings.identity_pem()?;
        let identity = Identity::from_pem(&pem)
            .map_err(|_| "the client certificate's files hold no PEM certificate with its key")?;
        builder = builder.identity(identity);
    }
    for proxy in proxies::from_settings(&settings.proxies)? {
        builder = builder.proxy(proxy);
    }
    Ok(builder.build()?)
}

/// Reads a PEM file, or every PEM file in a folder.
fn read_certificates(path: &Path) -> Result<Vec<Certificate>, String> {
    let files = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path.to_owned()],
    };
    let mut certificates = Vec::new();
    for file in files {
        if let Ok(bytes) = fs::read(file)
            && let Ok(bundle) = Certificate::from_pem_bundle(&bytes)
        {
            certificates.extend(bundle);
        }
    }
    if certificates.is_empty() {
        return Err(format!(
            "`ssl_verify` names {}, where there is no PEM certificate to read",
            path.display()
        ));
    }
    Ok(certificates)
}

/// The port of each registry by its host, and the middleware that puts it back into requests.
#[derive(Clone, Default)]
pub(crate) struct RegistryPorts(Arc<Mutex<BTreeMap<String, u16>>>);

impl RegistryPorts {
    /// Remembers the port of an `oci://` URL, and ignores any other URL.
    pub(crate) fn remember(&self, url: &Url) {
        if url.scheme() == "oci"
            && let Some(host) = url.host_str()
            && let Some(port) = url.port()
            && let Ok(mut ports) = self.0.lock()
        {
            ports.insert(host.to_owned(), port);
        }
    }

    fn missing_port(&self, url: &Url) -> Option<u16> {
        let is_for_a_registry = url.path().starts_with("/v2/");
        if !is_for_a_registry || url.port().is_some() {
            return None;
        }
        let ports = self.0.lock().ok()?;
        ports.get(url.host_str()?).copied()
    }
}

#[async_trait::async_trait]
impl Middleware for RegistryPorts {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        if let Some(port) = self.missing_port(request.url()) {
            let _ = request.url_mut().set_port(Some(port));
        }
        next.run(request, extensions).await
    }
}
