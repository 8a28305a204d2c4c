//! Reads an installed package's record in `conda-meta`, whichever tool wrote it.

use std::{collections::BTreeMap, fs, path::Path};

use rattler_conda_types::{RepoDataRecord, package::DistArchiveIdentifier};
use serde_json::{Map, Value, json, value::RawValue};

use crate::error::{Context, DiskError};

/// These fields are not needed, and the lists of files are slow to parse.
const SKIPPED_FIELDS: [&str; 4] = ["files", "paths_data", "link", "run_exports"];

/// The scheme of a placeholder's URL.
const PLACEHOLDER_SCHEME: &str = "damaged";

/// `name-version-build`, which is also the stem of the record's file.
pub fn dist_name(record: &RepoDataRecord) -> String {
    let package = &record.package_record;
    format!(
        "{}-{}-{}",
        package.name.as_normalized(),
        package.version,
        package.build
    )
}

/// Reads a record without its lists of files. `dist` is its `name-version-build`.
pub fn read_record(path: &Path, dist: &str) -> Result<RepoDataRecord, DiskError> {
    let unreadable = |error: serde_json::Error| DiskError::unreadable(path, error);
    let bytes = fs::read(path).during("read", path)?;
    let text = String::from_utf8(bytes).map_err(|error| DiskError::unreadable(path, error))?;
    let fields = parse_needed_fields(&text).map_err(unreadable)?;
    record_from(fields, dist).map_err(unreadable)
}

fn record_from(mut fields: Value, dist: &str) -> serde_json::Result<RepoDataRecord> {
    normalize_fields(&mut fields, dist);
    let mut record: RepoDataRecord = serde_json::from_value(fields)?;
    record.channel = channel_base_url(&record);
    Ok(record)
}

/// Whether this only stands in for a damaged record. It then has the package's name, version and
/// build, but no channel, dependencies or files.
pub fn is_damaged_record(record: &RepoDataRecord) -> bool {
    record.url.scheme() == PLACEHOLDER_SCHEME
}

/// Returns `None` if `dist` is not a package's `name-version-build`.
pub fn placeholder(dist: &str) -> Option<RepoDataRecord> {
    let (name_and_version, build) = dist.rsplit_once('-')?;
    let (name, version) = name_and_version.rsplit_once('-')?;
    let fields = json!({
        "name": name,
        "version": version,
        "build": build,
        "subdir": "",
        "url": format!("{PLACEHOLDER_SCHEME}:///{dist}.conda"),
    });
    let mut record = record_from(fields, dist).ok()?;
    record.channel = None;
    (dist_name(&record) == dist).then_some(record)
}

/// Returns a JSON object without the skipped fields and the empty ones.
fn parse_needed_fields(text: &str) -> serde_json::Result<Value> {
    let raw_fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
    let mut fields = Map::new();
    for (key, raw_value) in raw_fields {
        let is_empty = matches!(raw_value.get(), "null" | "\"\"");
        if is_empty || SKIPPED_FIELDS.contains(&key.as_str()) {
            continue;
        }
        let value: Value = serde_json::from_str(raw_value.get()).unwrap_or_default();
        fields.insert(key, value);
    }
    Ok(Value::Object(fields))
}

/// Rewrites the fields that other tools leave out, or write in a form that rattler refuses.
fn normalize_fields(fields: &mut Value, dist: &str) {
    let file_name = fields["fn"].as_str();
    let has_file_name = file_name
        .and_then(DistArchiveIdentifier::try_from_filename)
        .is_some();
    if !has_file_name {
        fields["fn"] = format!("{dist}.conda").into();
    }
    if !fields["url"].as_str().is_some_and(is_url) {
        fields["url"] = format!("unknown:///{dist}.conda").into();
    }
    if let Some(kind) = fields["noarch"].get("type").cloned() {
        fields["noarch"] = kind;
    }
    if let Some(features) = fields["features"].as_array() {
        let names: Vec<&str> = features.iter().filter_map(Value::as_str).collect();
        let joined = names.join(" ");
        fields["features"] = joined.into();
    }
    fields["build_number"] = fields["build_number"].as_u64().unwrap_or(0).into();
}

/// Tools write a channel as a name, a URL, or a URL with its subdir. gpuenv compares base URLs.
fn channel_base_url(record: &RepoDataRecord) -> Option<String> {
    match &record.channel {
        Some(channel) if is_url(channel) => {
            let subdir = format!("/{}", record.package_record.subdir);
            let base = channel.trim_end_matches('/').trim_end_matches(&subdir);
            Some(format!("{base}/"))
        }
        _ => record.url.join("..").ok().map(String::from),
    }
}

fn is_url(text: &str) -> bool {
    text.contains("://")
}
