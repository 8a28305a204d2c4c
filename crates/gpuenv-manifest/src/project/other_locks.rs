//! The versions in the locks of other tools, which are kept where they suit the target.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use crate::{Input, read_text, requirements::normal_name};

/// What uv's and Poetry's locks have in common.
#[derive(Deserialize)]
struct TomlLock {
    package: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    version: Option<String>,
}

/// The versions of wheels, by name. They are only preferences, so a lock that cannot be read has none.
pub fn locked_versions(
    folder: &Path,
    platform: rattler_conda_types::Subdir,
) -> BTreeMap<String, String> {
    let mut entries = Vec::new();
    for name in ["conda-lock.yml", "pixi.lock"] {
        if let Ok(Input::Lock(lock)) = Input::read(&folder.join(name), platform) {
            let wheels = lock
                .entries
                .into_iter()
                .filter(|entry| entry.platform == platform)
                .flat_map(|entry| entry.wheels);
            entries.extend(wheels.map(|wheel| Entry {
                name: wheel.name,
                version: wheel.version,
            }));
        }
    }
    for name in ["poetry.lock", "uv.lock"] {
        let lock = read_text(&folder.join(name))
            .ok()
            .and_then(|text| toml::from_str::<TomlLock>(&text).ok());
        entries.extend(lock.into_iter().flat_map(|lock| lock.package));
    }
    entries
        .into_iter()
        .filter_map(|entry| Some((normal_name(&entry.name)?, entry.version?)))
        .collect()
}
