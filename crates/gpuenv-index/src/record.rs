//! A record as channels write it, in JSON or in MessagePack.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::lenient::{Digest, Number, Text, Texts};

/// The end of the year 9999. Timestamps up to this are in seconds, higher ones in milliseconds.
const LAST_TIMESTAMP_IN_SECONDS: u64 = 253_402_300_799;

/// The fields of a channel's record that gpuenv keeps. Any of them may be missing or null.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RawRecord<'a> {
    #[serde(borrow)]
    pub(crate) name: Text<'a>,
    #[serde(borrow)]
    pub(crate) version: Text<'a>,
    #[serde(borrow)]
    pub(crate) build: Text<'a>,
    pub(crate) build_number: Number,
    #[serde(borrow)]
    pub(crate) depends: Texts<'a>,
    #[serde(borrow)]
    pub(crate) constrains: Texts<'a>,
    #[serde(borrow)]
    pub(crate) track_features: Texts<'a>,
    #[serde(borrow)]
    pub(crate) features: Texts<'a>,
    #[serde(borrow)]
    pub(crate) flags: Texts<'a>,
    #[serde(borrow)]
    pub(crate) license: Texts<'a>,
    #[serde(borrow)]
    pub(crate) license_family: Texts<'a>,
    #[serde(borrow)]
    pub(crate) python_site_packages_path: Text<'a>,
    pub(crate) extra_depends: Option<BTreeMap<String, Vec<String>>>,
    pub(crate) noarch: Option<Value>,
    pub(crate) sha256: Digest<32>,
    pub(crate) md5: Digest<16>,
    pub(crate) size: Number,
    pub(crate) timestamp: Number,
}

impl RawRecord<'_> {
    pub(crate) fn timestamp_in_milliseconds(&self) -> u64 {
        let timestamp = self.timestamp.value;
        if timestamp <= LAST_TIMESTAMP_IN_SECONDS {
            timestamp * 1000
        } else {
            timestamp
        }
    }

    /// The kind of noarch package, such as `python`. It is empty for a package of one platform.
    pub(crate) fn noarch_kind(&self) -> &str {
        match &self.noarch {
            None => "",
            Some(Value::String(kind)) => kind,
            // Old records have `true`, or an object such as `{"type": "python"}`.
            Some(Value::Bool(true)) => "generic",
            Some(other) => other["type"].as_str().unwrap_or_default(),
        }
    }
}

const BYTES_THAT_END_A_NAME: &[u8] = b" =<>!~[;*";

/// The package name that a dependency starts with.
pub fn name_of_spec(spec: &str) -> &str {
    let spec = without_channel(spec.trim_start());
    let name_length = spec
        .bytes()
        .position(|byte| BYTES_THAT_END_A_NAME.contains(&byte))
        .unwrap_or(spec.len());
    &spec[..name_length]
}

/// Drops a leading `conda-forge::`. A `::` that comes after a space does not end a channel.
fn without_channel(spec: &str) -> &str {
    match spec.split_once("::") {
        Some((channel, rest)) if !channel.contains(' ') => rest,
        _ => spec,
    }
}
