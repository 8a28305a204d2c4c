//! The JSON documents of the OCI image specification. Docker's have the same fields.

use std::{collections::BTreeMap, io::Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::{ImageError, Result};

pub(crate) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(crate) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub(crate) const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
pub(crate) const DOCKERS_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub(crate) const DOCKERS_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// The annotation that gives an image its tag within a layout.
pub(crate) const TAG_ANNOTATION: &str = "org.opencontainers.image.ref.name";

/// Registries take no larger manifest.
pub(crate) const MAX_DOCUMENT_SIZE: u64 = 4 << 20;

/// `sha256:` and 64 hexadecimal digits, so it is safe in a path and in a URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    pub(crate) fn of_hash(hash: impl AsRef<[u8]>) -> Self {
        Self(format!("sha256:{}", hex::encode(hash)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn digits(&self) -> &str {
        self.0.trim_start_matches("sha256:")
    }

    pub(crate) fn path_in_layout(&self) -> String {
        format!("blobs/sha256/{}", self.digits())
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.strip_prefix("sha256:").map(hex::decode) {
            Some(Ok(hash)) if hash.len() == 32 => Ok(Self::of_hash(hash)),
            _ => Err("a digest is not a SHA-256"),
        }
    }
}

/// A reference to a blob.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub(crate) media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing)]
    pub(crate) platform: Option<Platform>,
}

impl Descriptor {
    pub(crate) fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self {
            media_type: media_type.to_owned(),
            digest,
            size,
            annotations: BTreeMap::new(),
            platform: None,
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Platform {
    pub os: String,
    pub architecture: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    pub schema_version: u8,
    #[serde(default)]
    pub media_type: String,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// A list of manifests: one for each platform, or one for each tag of a layout.
#[derive(Deserialize)]
pub(crate) struct Index {
    pub manifests: Vec<Descriptor>,
}

/// `what` names the document in an error.
pub(crate) fn parse<T: DeserializeOwned>(what: &str, document: impl Read) -> Result<T> {
    serde_json::from_reader(std::io::BufReader::new(document.take(MAX_DOCUMENT_SIZE)))
        .map_err(|error| ImageError::damaged(what, error))
}

pub(crate) fn render(document: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(document).unwrap_or_default()
}
