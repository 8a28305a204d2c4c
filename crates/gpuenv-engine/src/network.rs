//! Turns the user's settings into those of the HTTP client.

use std::time::Duration;

use gpuenv_channel::{ChannelNames, NetworkSettings, Verify};
use gpuenv_manifest::{Settings, defaults::READ_TIMEOUT};

use crate::{error::Result, root::path_variable};

pub(crate) fn client_settings(settings: &Settings) -> Result<NetworkSettings> {
    Ok(NetworkSettings {
        offline: settings.offline,
        verify: verification(settings),
        identity: [&settings.client_ssl_cert, &settings.client_ssl_cert_key]
            .into_iter()
            .flatten()
            .map(Into::into)
            .collect(),
        proxies: settings.proxy_servers.clone().into_iter().collect(),
        mirrors: ChannelNames::new(settings)?.mirrors()?,
        stall_timeout: settings
            .remote_read_timeout_secs
            .map_or(READ_TIMEOUT, Duration::from_secs_f64),
    })
}

fn verification(settings: &Settings) -> Verify {
    match settings.ssl_verify.as_deref() {
        Some("false") => Verify::Nothing,
        None | Some("true" | "truststore") => {
            let bundle =
                path_variable("REQUESTS_CA_BUNDLE").or_else(|| path_variable("CURL_CA_BUNDLE"));
            // The system's roots include the file that `SSL_CERT_FILE` names.
            let is_among_roots = bundle == path_variable("SSL_CERT_FILE");
            match bundle {
                Some(path) if path.exists() && !is_among_roots => Verify::Also(path),
                _ => Verify::SystemRoots,
            }
        }
        Some(path) => Verify::Also(path.into()),
    }
}
