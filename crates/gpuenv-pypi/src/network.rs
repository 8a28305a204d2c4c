//! Reaches wheel indexes under gpuenv's settings and pip's, and hands both on to uv and pip.

use std::{env, path::PathBuf, process::Command, sync::OnceLock};

use gpuenv_channel::{Client, NetworkSettings, Verify};
use gpuenv_manifest::{
    expand_variables,
    requirements::{PipConfig, PipOptions},
};
use jiff::Timestamp;
use url::Url;

/// uv's own cache, within gpuenv's. It holds index pages, metadata and built sources.
pub(crate) const UV_CACHE: &str = "gpuenv-uv";

#[derive(Clone)]
pub struct PypiSettings {
    pub network: NetworkSettings,
    pub pip: PipConfig,
    pub cache: PathBuf,
    /// The server that holds PyTorch's wheel indexes, if it is not PyTorch's own.
    pub pytorch_wheel_url: Option<String>,
    /// Take no wheel that was published after this time.
    pub exclude_newer: Option<Timestamp>,
}

pub struct WheelNetwork {
    pub(crate) settings: PypiSettings,
    /// pip's settings, and then the request's own.
    pub(crate) options: PipOptions,
    verifying: OnceLock<Client>,
    /// For the hosts that pip is told to trust.
    trusting: OnceLock<Client>,
}

impl WheelNetwork {
    pub fn new(mut settings: PypiSettings, own_options: &PipOptions) -> Self {
        let network = &mut settings.network;
        if let (Verify::SystemRoots, Some(bundle)) = (&network.verify, &settings.pip.cert) {
            // The system's roots include the file that `SSL_CERT_FILE` names.
            if env::var_os("SSL_CERT_FILE").as_deref() != Some(bundle.as_os_str()) {
                network.verify = Verify::Also(bundle.clone());
            }
        }
        if let Some(proxy) = &settings.pip.proxy {
            network.proxies = vec![("all".into(), proxy.clone())];
        }
        let mut options = settings.pip.options.clone();
        options.merge(own_options.clone());
        Self {
            settings,
            options,
            verifying: OnceLock::new(),
            trusting: OnceLock::new(),
        }
    }

    pub fn builds_without_isolation(&self) -> bool {
        self.options.no_build_isolation
    }

    /// The same, but with no other source than the index that pip's settings make the default.
    pub(crate) fn for_default_index(&self) -> Self {
        let mut settings = self.settings.clone();
        settings.pip.options = PipOptions {
            index_url: settings.pip.options.index_url.take(),
            trusted_hosts: self.options.trusted_hosts.clone(),
            ..PipOptions::default()
        };
        Self::new(settings, &PipOptions::default())
    }

    /// The index that is asked last, with its credentials.
    pub(crate) fn default_index(&self) -> Option<Url> {
        let address = self
            .options
            .index_url
            .as_deref()
            .unwrap_or("https://pypi.org/simple");
        expand_variables(address).parse().ok()
    }

    /// The files of constraints that pip's settings name.
    pub fn constraint_files(&self) -> &[String] {
        &self.settings.pip.constraint_files
    }

    /// The client for a URL, and the URL without its credentials, which that client now knows.
    pub fn client_for(&self, url: &Url) -> (&Client, Url) {
        let is_trusted =
            |host: &String| Some(host.as_str()) == url.host_str() || host == url.authority();
        let client = if self.options.trusted_hosts.iter().any(is_trusted) {
            self.trusting
                .get_or_init(|| self.new_client(Verify::Nothing))
        } else {
            self.verifying
                .get_or_init(|| self.new_client(self.settings.network.verify.clone()))
        };
        (client, client.adopt(url))
    }

    /// As with pip, an index's password serves for every file on that index's server.
    fn new_client(&self, verify: Verify) -> Client {
        let client = Client::new(NetworkSettings {
            verify,
            ..self.settings.network.clone()
        });
        for mut server in self.index_urls() {
            server.set_path("/");
            server.set_query(None);
            client.adopt(&server);
        }
        client
    }

    /// Every index and page of links that is known, with its credentials.
    fn index_urls(&self) -> Vec<Url> {
        let options = &self.options;
        let mut texts: Vec<_> = options
            .indexes()
            .chain(&options.find_links)
            .cloned()
            .collect();
        texts.extend(self.settings.pytorch_wheel_url.clone());
        for variable in [
            "UV_DEFAULT_INDEX",
            "UV_INDEX",
            "UV_INDEX_URL",
            "UV_EXTRA_INDEX_URL",
        ] {
            texts.extend(
                env::var(variable)
                    .unwrap_or_default()
                    .split_whitespace()
                    .map(str::to_owned),
            );
        }
        texts
            .iter()
            .filter_map(|text| expand_variables(text).parse().ok())
            .collect()
    }

    /// Sets the variables that uv and pip read. `mentioned` is text that may name further servers.
    pub(crate) fn pass_to(&self, command: &mut Command, mentioned: &str) {
        let network = &self.settings.network;
        for (scheme, proxy) in &network.proxies {
            if ["http", "https", "all"].contains(&scheme.as_str()) {
                command.env(format!("{scheme}_proxy"), proxy);
                command.env(format!("{}_PROXY", scheme.to_uppercase()), proxy);
            }
        }
        self.pass_trust_to(command, mentioned);
        if let Some(path) = &self.settings.pip.client_cert {
            command.env("SSL_CLIENT_CERT", path);
        }
        // These would outrank the index that pip would use.
        if self.options.index_url.is_some() {
            command
                .env_remove("UV_DEFAULT_INDEX")
                .env_remove("UV_INDEX_URL");
        }
        if env::var_os("UV_CACHE_DIR").is_none() {
            command.env("UV_CACHE_DIR", self.settings.cache.join(UV_CACHE));
        }
        if network.offline {
            command.env("UV_OFFLINE", "1").env("PIP_NO_INDEX", "1");
        }
        command
            .env("UV_SYSTEM_CERTS", "1")
            .env("UV_PYTHON_DOWNLOADS", "never")
            .env(
                "PIP_CACHE_DIR",
                self.settings.cache.join(UV_CACHE).join("pip"),
            )
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .env("PIP_NO_INPUT", "1")
            // gpuenv chooses among PyTorch's indexes itself.
            .env_remove("UV_TORCH_BACKEND")
            // What lies outside the environment would count as installed, and be missing elsewhere.
            .env("PYTHONNOUSERSITE", "1")
            .env_remove("PYTHONPATH");
    }

    fn pass_trust_to(&self, command: &mut Command, mentioned: &str) {
        let mut trusted = self.options.trusted_hosts.clone();
        match &self.settings.network.verify {
            Verify::SystemRoots => {}
            Verify::Also(path) => {
                let variable = if path.is_dir() {
                    "SSL_CERT_DIR"
                } else {
                    "SSL_CERT_FILE"
                };
                command
                    .env(variable, path)
                    .env("PIP_CERT", path)
                    .env("REQUESTS_CA_BUNDLE", path);
            }
            Verify::Nothing => {
                // pip has no such switch, only a list of hosts.
                let named = mentioned
                    .split([' ', '\n', '='])
                    .filter_map(|word| word.parse::<Url>().ok());
                trusted.extend(
                    named
                        .chain(self.index_urls())
                        .filter_map(|url| url.host_str().map(str::to_owned)),
                );
                command
                    .env("UV_INSECURE_HOST", "*")
                    .env("PIP_TRUSTED_HOST", trusted.join(" "));
                return;
            }
        }
        if !trusted.is_empty() {
            command
                .env("UV_INSECURE_HOST", trusted.join(" "))
                .env("PIP_TRUSTED_HOST", trusted.join(" "));
        }
    }
}
