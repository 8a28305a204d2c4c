//! An image whose blobs are all in the store.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    blobs::BlobStore,
    error::Result,
    layer::Layer,
    oci::{self, Descriptor, Digest, Manifest},
};

pub struct Image {
    /// Its digest is the image's.
    pub manifest: Descriptor,
    pub(crate) config: Descriptor,
    /// The lowest first.
    pub layers: Vec<Descriptor>,
    pub(crate) configuration: Configuration,
}

/// The parts that gpuenv reads or changes. The others pass through.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Configuration {
    pub os: String,
    pub architecture: String,
    #[serde(default)]
    config: Option<Map<String, Value>>,
    rootfs: RootFileSystem,
    #[serde(default)]
    history: Option<Vec<Value>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct RootFileSystem {
    r#type: String,
    diff_ids: Vec<Digest>,
}

impl Image {
    /// The variables that a program in it starts with.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let list = self
            .configuration
            .config
            .as_ref()
            .and_then(|config| config.get("Env")?.as_array());
        let pairs = list
            .into_iter()
            .flatten()
            .filter_map(|line| line.as_str()?.split_once('='));
        pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    /// This image with more layers, each with a description, and with these variables in place of its own.
    pub fn extended(
        &self,
        store: &BlobStore,
        added: &[(String, Layer)],
        variables: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut configuration = self.configuration.clone();
        let lines = variables
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        configuration
            .config
            .get_or_insert_default()
            .insert("Env".into(), lines.collect());

        // Docker wants one step of history for each layer, or none at all.
        let mut history = configuration
            .history
            .take()
            .filter(|steps| !steps.is_empty())
            .unwrap_or_else(|| vec![json!({}); self.layers.len()]);
        let mut layers = self.layers.clone();
        for (description, layer) in added {
            history.push(json!({"created": "1980-01-02T00:00:00Z", "created_by": format!("gpuenv pack: {description}")}));
            configuration.rootfs.diff_ids.push(layer.diff_id.clone());
            layers.push(layer.blob.clone());
        }
        configuration.history = Some(history);

        let config = store.add_document(oci::CONFIG, &configuration)?;
        let manifest = Manifest {
            schema_version: 2,
            media_type: oci::MANIFEST.into(),
            config,
            layers,
        };
        Ok(Self {
            manifest: store.add_document(oci::MANIFEST, &manifest)?,
            config: manifest.config,
            layers: manifest.layers,
            configuration,
        })
    }

    /// The layers and the configuration, each once.
    pub fn blobs(&self) -> Vec<&Descriptor> {
        let by_digest = self
            .layers
            .iter()
            .chain([&self.config])
            .map(|blob| (blob.digest.as_str(), blob));
        BTreeMap::from_iter(by_digest).into_values().collect()
    }
}
