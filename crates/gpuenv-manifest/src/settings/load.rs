//! The settings that the libraries take.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{channel_priority::ChannelPriority, keys::Key, link_mode::LinkSetting};
use crate::{
    error::{ManifestError, TextError},
    yaml,
};

/// The settings in force. Each field is named as its key in `.condarc`.
///
/// A [`Configuration`](crate::Configuration) holds these and the rest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub always_copy: bool,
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
    /// `true`, `false` or a path.
    pub ssl_verify: Option<String>,
    /// The files and variables that said something, weakest first.
    #[serde(skip)]
    pub sources: Vec<String>,
}

impl Settings {
    /// The named settings, or all of them if none is named.
    pub fn select(&self, keys: &[String]) -> Result<Value, String> {
        select_from(serde_json::to_value(self).unwrap_or_default(), keys)
    }

    /// What [`Self::select`] returned, as YAML.
    pub fn render(selected: &Value) -> String {
        yaml::render(selected)
    }
}

pub(super) fn deserialize<T: DeserializeOwned>(
    values: &Map<String, Value>,
) -> Result<T, ManifestError> {
    serde_json::from_value(Value::Object(values.clone()))
        .map_err(|error| TextError::new(error).in_file(Path::new(".condarc")))
}

pub(super) fn select_from(all: Value, keys: &[String]) -> Result<Value, String> {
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
