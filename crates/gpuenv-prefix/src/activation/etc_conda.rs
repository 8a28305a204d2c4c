//! Finds the scripts and variables that packages put under `etc/conda` for activation.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use gpuenv_store::disk;
use serde_json::Value;

use crate::environment::variables_in;

/// The scripts to run on entering the environment, in order.
pub(super) fn activation_scripts(prefix: &Path, extension: &str) -> Vec<PathBuf> {
    sorted_files(prefix, "activate.d", extension)
}

/// The scripts to run on leaving the environment, in order.
pub(super) fn deactivation_scripts(prefix: &Path, extension: &str) -> Vec<PathBuf> {
    let mut scripts = sorted_files(prefix, "deactivate.d", extension);
    scripts.reverse();
    scripts
}

/// A later file wins, and a file that cannot be read is skipped.
pub(super) fn package_variables(prefix: &Path) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for path in sorted_files(prefix, "env_vars.d", "json") {
        if let Ok(bytes) = fs::read(path)
            && let Ok(object) = serde_json::from_slice::<Value>(&bytes)
        {
            variables.extend(variables_in(&object));
        }
    }
    variables
}

fn sorted_files(prefix: &Path, folder: &str, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = disk::entries(&prefix.join("etc/conda").join(folder))
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    files.sort();
    files
}
