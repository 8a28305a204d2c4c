//! Reads a lock file, whether gpuenv or another tool wrote it.

use std::{collections::BTreeSet, path::Path};

use rattler_lock::{Environment, LockFile, PackageHashes, Platform, PypiPackageData};
use serde_json::Value;

use super::{
    model,
    model::{Lock, Locked, LockedWheel, UNKNOWN_VERSION},
};
use crate::{error::TextError, requirement::unfinished_name, yaml};

/// Relative paths in the lock start from `folder`.
pub(crate) fn parse(text: &str, folder: &Path) -> Result<Lock, TextError> {
    yaml::check_nesting(text)?;
    check_requirements(text)?;
    let stored_header = model::parse(text)?;
    // The folder of a bare file name is empty, which `absolute` would refuse without the `.`.
    let folder = std::path::absolute(folder.join(".")).ok();
    let file = LockFile::from_str_with_base_directory(text, folder.as_deref())
        .map_err(|error| TextError::new(format!("it is not a valid lock file: {error}")))?;

    let mut entries = Vec::new();
    for (name, environment) in file.environments() {
        for platform in environment.platforms() {
            entries.push(read_entry(name, environment, platform)?);
        }
    }
    entries.sort_by(|a, b| sort_key(a).cmp(&sort_key(b)));

    if let Some(stored) = &stored_header {
        mark_editable(&mut entries, &stored.editable);
    }
    Ok(Lock {
        header: stored_header.map(|stored| stored.header),
        entries,
    })
}

/// rattler_lock parses the requirements of another tool's wheels, and would panic on a bad name.
fn check_requirements(text: &str) -> Result<(), TextError> {
    // gpuenv's own locks have neither key, and are spared a second reading.
    if !text.contains("requires_dist") && !text.contains("manager") {
        return Ok(());
    }
    // What is not YAML at all is for rattler_lock to complain about.
    let document = yaml::parse_generated(text).unwrap_or_default();
    let lists = [&document["packages"], &document["package"]];
    for package in lists.into_iter().filter_map(Value::as_array).flatten() {
        let mut requirements = texts_in(&package["requires_dist"]);
        if package["manager"] == "pip" {
            requirements.extend(texts_in(&package["dependencies"]));
        }
        if let Some(name) = requirements.into_iter().find_map(unfinished_name) {
            let cause = format!("it is not a valid lock file: `{name}` is not a valid name");
            return Err(TextError::new(cause));
        }
    }
    Ok(())
}

/// The items of a list, or the keys of a mapping.
fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::Object(entries) => entries.keys().map(String::as_str).collect(),
        _ => Vec::new(),
    }
}

fn sort_key(entry: &Locked) -> (&str, &str) {
    (entry.environment.as_str(), entry.platform.as_str())
}

fn read_entry<'lock>(
    name: &str,
    environment: Environment<'lock>,
    platform: Platform<'lock>,
) -> Result<Locked, TextError> {
    for package in environment.packages(platform).into_iter().flatten() {
        if package.as_source_conda().is_some() {
            return Err(TextError::new(format!(
                "`{}` is a source package, which only pixi can build",
                package.name()
            )));
        }
    }
    let records = environment
        .conda_repodata_records(platform)
        .map_err(TextError::new)?;
    let channels = environment
        .channels()
        .iter()
        .map(|channel| channel.url.clone())
        .collect();
    let wheels = environment
        .pypi_packages(platform)
        .into_iter()
        .flatten()
        .map(read_wheel)
        .collect();
    Ok(Locked {
        environment: name.to_owned(),
        platform: platform.subdir(),
        channels,
        records: records.unwrap_or_default(),
        wheels,
    })
}

fn read_wheel(package: &PypiPackageData) -> LockedWheel {
    match package {
        PypiPackageData::Distribution(data) => {
            // The texts are compared, because under PEP 440 a real `0.0.0` equals `0`.
            let version = data.version.to_string();
            let is_known = version != UNKNOWN_VERSION;
            let sha256 = data.hash.as_ref().and_then(PackageHashes::sha256);
            LockedWheel {
                name: data.name.to_string(),
                version: if is_known { Some(version) } else { None },
                location: data.location.inner().to_string(),
                sha256: sha256.map(hex::encode),
                is_editable: false,
            }
        }
        PypiPackageData::Source(data) => LockedWheel {
            name: data.name.to_string(),
            version: None,
            location: data.location.inner().to_string(),
            sha256: None,
            is_editable: false,
        },
    }
}

fn mark_editable(entries: &mut [Locked], editable_names: &BTreeSet<String>) {
    for entry in entries {
        for wheel in &mut entry.wheels {
            wheel.is_editable = editable_names.contains(&wheel.name);
        }
    }
}
