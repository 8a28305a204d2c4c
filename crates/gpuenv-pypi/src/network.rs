//! Reaches wheel indexes under gpuenv's settings, pip's and uv's.

use std::{
    collections::BTreeMap,
    env,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use gpuenv_channel::{Client, NetworkSettings, Verify};
use gpuenv_manifest::{
    expand_variables,
    requirements::{MarkerValues, PipConfig, PipOptions, Requirement, Requirements},
};
use gpuenv_prefix::LinkMode;
use jiff::Timestamp;
use url::Url;

use crate::credentials::with_credentials;

/// uv's own cache, within gpuenv's. It holds index pages, metadata and built sources.
pub const UV_CACHE: &str = "gpuenv-uv";

pub(crate) const PYPI: &str = "https://pypi.org/simple";

#[derive(Clone)]
pub struct PypiSettings {
    pub network: NetworkSettings,
    pub pip: PipConfig,
    pub cache: PathBuf,
    /// A folder on a file system that has locks, which uv needs.
    pub uv_cache: PathBuf,
    pub link_mode: LinkMode,
    /// The server that holds PyTorch's wheel indexes, if it is not PyTorch's own.
    pub pytorch_wheel_url: Option<String>,
    /// Why that server cannot be reached. All choices of a command share it, and so wait only once.
    pub pytorch_failure: Arc<OnceLock<String>>,
    /// Take no wheel that was published after this time.
    pub exclude_newer: Option<Timestamp>,
    /// The projects for which `exclude_newer` does not hold.
    pub undated_projects: Vec<String>,
}

pub struct WheelNetwork {
    /// The addresses whose credentials have been looked up, each as it was written.
    logins: Mutex<BTreeMap<String, Option<Url>>>,
    pub(crate) settings: PypiSettings,
    /// pip's settings, and then the request's own.
    pub(crate) options: PipOptions,
    /// The requested projects, if this is a dry run that has no use for hashes.
    pub(crate) dry_run_projects: Option<Vec<String>>,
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
        if let Some(path) = &settings.pip.client_cert {
            network.identity = vec![path.clone()];
        }
        if let Some(proxy) = &settings.pip.proxy {
            network.proxies = vec![("all".into(), proxy.clone())];
        }
        let mut options = settings.pip.options.clone();
        // The request's own indexes are asked before those of the settings.
        let configured_indexes = std::mem::take(&mut options.extra_index_urls);
        options.merge(own_options.clone());
        options.merge(PipOptions {
            extra_index_urls: configured_indexes,
            ..PipOptions::default()
        });
        Self {
            settings,
            options,
            dry_run_projects: None,
            logins: Mutex::default(),
            verifying: OnceLock::new(),
            trusting: OnceLock::new(),
        }
    }

    /// Drops the ties to indexes that are meant for other systems.
    #[must_use]
    pub fn for_system(mut self, markers: &MarkerValues) -> Self {
        self.options.project_indexes.retain(|tie| {
            !tie.marker
                .as_ref()
                .is_some_and(|marker| markers.rules_out(marker))
        });
        self
    }

    /// Spares a dry run the downloads that would only give a wheel's hash, unless the requirements
    /// list hashes to compare it with.
    #[must_use]
    pub fn for_dry_run(mut self, requested: &Requirements) -> Self {
        let mut all = requested.requirements.iter().chain(&requested.constraints);
        if all.all(|requirement| requirement.hashes.is_empty()) {
            let from_index = requested
                .requirements
                .iter()
                .filter(|requirement| requirement.location.is_none());
            let names = from_index.filter_map(|requirement| requirement.name.clone());
            self.dry_run_projects = Some(names.collect());
        }
        self
    }

    /// Says how built wheels are to be linked from uv's cache.
    #[must_use]
    pub fn linking(mut self, link_mode: LinkMode) -> Self {
        self.settings.link_mode = link_mode;
        self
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
        self.url_of(self.options.index_url.as_deref().unwrap_or(PYPI))
    }

    /// An index or a page of links as it is written, with its variables and its credentials filled in.
    pub(crate) fn url_of(&self, written: &str) -> Option<Url> {
        let look_up = || {
            let expanded = expand_variables(written);
            let url = expanded
                .parse()
                .or_else(|_| Url::from_file_path(&expanded))
                .ok()?;
            let named = self
                .options
                .index_names
                .iter()
                .filter_map(|entry| entry.split_once('='));
            let names = named
                .filter(|(_, address)| *address == written)
                .map(|(name, _)| name);
            Some(with_credentials(url, names, &self.options))
        };
        self.logins
            .lock()
            .ok()?
            .entry(written.to_owned())
            .or_insert_with(look_up)
            .clone()
    }

    /// The constraints in uv's settings.
    pub fn constraints(&self) -> &[Requirement] {
        &self.settings.pip.constraints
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
    pub(crate) fn index_urls(&self) -> Vec<Url> {
        let options = &self.options;
        let named = options
            .index_names
            .iter()
            .filter_map(|entry| Some(entry.split_once('=')?.1));
        let others = options
            .indexes()
            .chain(&options.find_links)
            .chain(options.project_indexes.iter().map(|tie| &tie.url))
            .chain(&self.settings.pytorch_wheel_url);
        // An index that the request has replaced may hold the password for the same server.
        let others = others.chain(&self.settings.pip.options.index_url);
        others
            .map(String::as_str)
            .chain(named)
            .filter_map(|text| self.url_of(text))
            .collect()
    }
}
