//! Keeps the port of an `oci://` URL, which rattler's middleware drops.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next};
use url::Url;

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
