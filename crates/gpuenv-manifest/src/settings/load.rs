//! Every setting in force, and where the final ones come from.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    channel_priority::ChannelPriority, conda_keys, keys::Key, link_mode::LinkSetting,
    merge::Merged, search_path,
};
use crate::{
    error::{ManifestError, TextError},
    variables::absolute_path,
    yaml,
};

/// The folder in which conda-build leaves its packages, unless a setting names another.
const BUILD_FOLDER: &str = "conda-bld";

/// The settings in force. Each field is named as its key in `.condarc`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub always_copy: bool,
    pub compile_pyc: bool,
    pub always_yes: bool,
    pub cache_dir: Option<String>,
    pub channel_alias: Option<String>,
    pub channel_priority: ChannelPriority,
    pub channels: Vec<String>,
    pub custom_channels: BTreeMap<String, String>,
    pub custom_multichannels: BTreeMap<String, Vec<String>>,
    pub default_channels: Vec<String>,
    pub envs_dirs: Vec<String>,
    pub gpu: Option<String>,
    pub link_mode: LinkSetting,
    pub local_repodata_ttl: Option<f64>,
    pub mirrored_channels: BTreeMap<String, Vec<String>>,
    pub offline: bool,
    pub pinned_packages: Vec<String>,
    pub pkgs_dirs: Vec<String>,
    pub probe_timeout: Option<f64>,
    pub proxy_servers: BTreeMap<String, String>,
    pub pytorch_wheel_url: Option<String>,
    pub remote_read_timeout_secs: Option<f64>,
    pub shared_caches: Vec<String>,
    pub solver: Option<String>,
    /// `true`, `false` or a path.
    pub ssl_verify: Option<String>,
    /// The files and variables that said something, weakest first.
    #[serde(skip)]
    pub sources: Vec<String>,
    pub add_pip_as_python_dependency: bool,
    pub allowlist_channels: Vec<String>,
    pub bld_path: Option<String>,
    pub changeps1: bool,
    pub client_ssl_cert: Option<String>,
    pub client_ssl_cert_key: Option<String>,
    pub create_default_packages: Vec<String>,
    pub croot: Option<String>,
    pub denylist_channels: Vec<String>,
    pub disallowed_packages: Vec<String>,
    pub download_only: bool,
    pub dry_run: bool,
    pub exclude_newer: Option<String>,
    pub ignore_pinned: bool,
    pub override_channels_enabled: bool,
    pub register_envs: bool,
    pub repodata_use_shards: bool,
    pub require_gpu: bool,
    pub subdir: Option<String>,
    /// What the sources say, of settings that only conda reads too.
    #[serde(skip)]
    stated: Map<String, Value>,
    #[serde(skip)]
    final_in: BTreeMap<&'static str, String>,
    #[serde(skip)]
    files: Vec<PathBuf>,
    #[serde(skip)]
    root: PathBuf,
    #[serde(skip)]
    with_mambas: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            always_copy: Default::default(),
            compile_pyc: Default::default(),
            always_yes: Default::default(),
            cache_dir: Default::default(),
            channel_alias: Default::default(),
            channel_priority: Default::default(),
            channels: Default::default(),
            custom_channels: Default::default(),
            custom_multichannels: Default::default(),
            default_channels: Default::default(),
            envs_dirs: Default::default(),
            gpu: Default::default(),
            link_mode: Default::default(),
            local_repodata_ttl: Default::default(),
            mirrored_channels: Default::default(),
            offline: Default::default(),
            pinned_packages: Default::default(),
            pkgs_dirs: Default::default(),
            probe_timeout: Default::default(),
            proxy_servers: Default::default(),
            pytorch_wheel_url: Default::default(),
            remote_read_timeout_secs: Default::default(),
            shared_caches: Default::default(),
            ssl_verify: Default::default(),
            sources: Default::default(),
            add_pip_as_python_dependency: true,
            allowlist_channels: Vec::new(),
            client_ssl_cert: None,
            client_ssl_cert_key: None,
            create_default_packages: Vec::new(),
            download_only: false,
            dry_run: false,
            ignore_pinned: false,
            register_envs: true,
            subdir: None,
            solver: None,
            with_mambas: false,
            bld_path: None,
            changeps1: true,
            croot: None,
            denylist_channels: Vec::new(),
            disallowed_packages: Vec::new(),
            exclude_newer: None,
            override_channels_enabled: true,
            repodata_use_shards: true,
            require_gpu: false,
            stated: Map::new(),
            final_in: BTreeMap::new(),
            files: Vec::new(),
            root: PathBuf::new(),
        }
    }
}

impl Settings {
    /// What [`Self::select`] returned, as YAML.
    pub fn render(selected: &Value) -> String {
        yaml::render(selected)
    }

    /// `root` is gpuenv's own folder, which may hold a `.condarc` as conda's does.
    /// `with_mambas` adds mamba's own files and variables.
    pub fn load(root: &Path, with_mambas: bool) -> Result<Self, ManifestError> {
        Self::from_files(
            root,
            search_path::existing_files(root, None, with_mambas),
            with_mambas,
        )
    }

    /// The settings for work on the environment at `prefix`, whose own files take the place of the
    /// active environment's. `None` means that they are the same as these.
    pub fn for_environment(&self, prefix: &Path) -> Result<Option<Self>, ManifestError> {
        let files = search_path::existing_files(&self.root, Some(prefix), self.with_mambas);
        if files == self.files {
            return Ok(None);
        }
        Self::from_files(&self.root, files, self.with_mambas).map(Some)
    }

    fn from_files(
        root: &Path,
        files: Vec<PathBuf>,
        with_mambas: bool,
    ) -> Result<Self, ManifestError> {
        let merged = Merged::read(&files, with_mambas)?;
        let mut configuration: Self = deserialize(&merged.values)?;
        configuration.sources = merged.sources;
        Ok(Self {
            stated: merged.values,
            final_in: merged.final_in,
            files,
            root: root.to_owned(),
            with_mambas,
            ..configuration
        })
    }

    /// The file that marks this setting with `#!final`, so that no flag may change it.
    pub fn final_in(&self, name: &str) -> Option<&str> {
        self.final_in.get(name).map(String::as_str)
    }

    /// The first setting in force that would have conda install something else, and that gpuenv
    /// cannot obey.
    pub fn unsupported(&self) -> Option<&'static str> {
        conda_keys::UNSUPPORTED.iter().find_map(|(name, harmless)| {
            let text = match self.stated.get(*name)? {
                Value::Null => return None,
                Value::Array(items) if items.is_empty() => return None,
                Value::Object(entries) if entries.is_empty() => return None,
                Value::String(text) => text.to_lowercase(),
                other => other.to_string(),
            };
            (!text.is_empty() && !harmless.contains(&text.as_str())).then_some(*name)
        })
    }

    /// The folders of conda-build that exist, for which the channel `local` stands.
    pub fn build_folders(&self) -> Vec<PathBuf> {
        let of_conda_build = self
            .stated
            .get("conda_build")
            .and_then(|table| table["root-dir"].as_str());
        let configured = [
            self.croot.as_deref(),
            self.bld_path.as_deref(),
            of_conda_build,
        ];
        let mut folders: Vec<_> = configured
            .into_iter()
            .flatten()
            .filter(|folder| !folder.is_empty())
            .filter_map(|folder| absolute_path(Path::new(folder)).ok())
            .collect();
        folders.push(self.root.join(BUILD_FOLDER));
        folders.extend(dirs::home_dir().map(|home| home.join(BUILD_FOLDER)));
        folders.retain(|folder| folder.is_dir());
        folders
    }

    /// The named settings, which may be conda's own. If none is named, all that gpuenv reads.
    pub fn select(&self, keys: &[String]) -> Result<Value, String> {
        let mut all = serde_json::to_value(self).unwrap_or_default();
        if !keys.is_empty()
            && let Value::Object(values) = &mut all
        {
            for (name, value) in &self.stated {
                values.entry(name).or_insert_with(|| value.clone());
            }
        }
        select_from(all, keys)
    }
}

fn deserialize<T: DeserializeOwned>(values: &Map<String, Value>) -> Result<T, ManifestError> {
    serde_json::from_value(Value::Object(values.clone()))
        .map_err(|error| TextError::new(error).in_file(Path::new(".condarc")))
}

fn select_from(all: Value, keys: &[String]) -> Result<Value, String> {
    if keys.is_empty() {
        return Ok(all);
    }
    let mut selected = Map::new();
    for written in keys {
        let name = Key::require(written)?.name;
        selected.insert(name.to_owned(), all[name].clone());
    }
    Ok(Value::Object(selected))
}
