//! The settings that decide how the network is used.

use std::{fs, io, path::PathBuf, time::Duration};

use url::Url;

/// Which certificates to trust.
#[derive(Debug, Clone)]
pub enum Verify {
    SystemRoots,
    /// A PEM file, or a folder of them, trusted beside the system's roots.
    Also(PathBuf),
    /// Certificates are not checked at all.
    Nothing,
}

#[derive(Debug, Clone)]
pub struct NetworkSettings {
    pub offline: bool,
    pub verify: Verify,
    /// The PEM files that hold a certificate to show to servers, and its key. It may be empty.
    pub identity: Vec<PathBuf>,
    /// Each proxy under `http`, `https`, `all` or `scheme://host`.
    pub proxies: Vec<(String, String)>,
    /// A channel's URL, and the URLs to try in its place.
    pub mirrors: Vec<(Url, Vec<Url>)>,
    /// How long a server may send nothing before the request fails.
    pub stall_timeout: Duration,
}

impl NetworkSettings {
    /// The client's certificate and key as one PEM text.
    pub fn identity_pem(&self) -> io::Result<Vec<u8>> {
        let mut pem = Vec::new();
        for path in &self.identity {
            let name_it = |error| {
                io::Error::other(format!(
                    "the client certificate {} cannot be read: {error}",
                    path.display()
                ))
            };
            pem.extend(fs::read(path).map_err(name_it)?);
            pem.push(b'\n');
        }
        Ok(pem)
    }
}
