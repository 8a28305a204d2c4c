//! The variables that compiling CUDA code takes, in an environment that was given `--with-nvcc`.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use gpuenv_model::{Capability, facts::FACTS};
use gpuenv_store::disk;

use crate::environment::Environment;

/// An environment remembers `--with-nvcc` as this variable, because exports, locks and clones
/// carry its variables along, in files that conda reads too.
pub const NVCC_VARIABLE: &str = "GPUENV_WITH_NVCC";

/// Whether these variables of an environment or a file say `--with-nvcc`.
pub fn asks_for_nvcc(variables: &BTreeMap<String, String>) -> bool {
    variables
        .get(NVCC_VARIABLE)
        .is_some_and(|value| value == "1")
}

/// Adds to an environment's `own` variables. `outside` are those that the user's shell has.
pub(super) fn add_variables(
    prefix: &Path,
    own: &mut BTreeMap<String, String>,
    outside: &BTreeMap<String, String>,
) {
    let (home, nvcc) = if cfg!(windows) {
        (prefix.join("Library"), "bin/nvcc.exe")
    } else {
        (prefix.to_owned(), "bin/nvcc")
    };
    if !asks_for_nvcc(own) || !home.join(nvcc).exists() {
        return;
    }
    let mut defaults = vec![("CUDA_HOME", home.to_string_lossy().into_owned())];
    let devices = target_devices(prefix);
    if !devices.is_empty() {
        let dotted: Vec<_> = devices.iter().map(Capability::to_string).collect();
        let dotted = dotted.join(";");
        defaults.push(("CUDAARCHS", dotted.replace('.', "")));
        defaults.push(("TORCH_CUDA_ARCH_LIST", dotted));
    }
    for (name, value) in defaults {
        if outside.get(name).is_none_or(String::is_empty) {
            own.entry(name.to_owned()).or_insert(value);
        }
    }

    let users_path = own.get("CPATH").or(outside.get("CPATH"));
    let mut folders: Vec<_> = users_path.into_iter().flat_map(env::split_paths).collect();
    // An empty entry would stand for the working folder.
    folders.retain(|folder| !folder.as_os_str().is_empty());
    folders.extend(header_folders(prefix));
    if let Ok(path) = env::join_paths(folders)
        && !path.is_empty()
    {
        own.insert("CPATH".into(), path.to_string_lossy().into_owned());
    }
}

/// Weakest first.
fn target_devices(prefix: &Path) -> Vec<Capability> {
    let state = Environment::at(prefix).state().unwrap_or_default();
    let gpu = state
        .current()
        .and_then(|targets| targets.solved_for.as_ref()?.gpu());
    gpu.map(|gpu| gpu.devices.clone()).unwrap_or_default()
}

/// nvcc's own headers come first, since the wheels' copies of them may be of another release.
fn header_folders(prefix: &Path) -> Vec<PathBuf> {
    let mut parents = real_folders_in(&prefix.join("targets"));
    for python in real_folders_in(&prefix.join("lib")) {
        let of_wheels = python
            .join("site-packages")
            .join(&FACTS.toolchain.wheel_header_folder);
        parents.extend(real_folders_in(&of_wheels));
    }
    let folders = parents.iter().map(|parent| parent.join("include"));
    folders.filter(|folder| folder.is_dir()).collect()
}

/// Sorted, and without symbolic links such as `lib/python3.1`.
fn real_folders_in(parent: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = disk::entries(parent)
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect();
    folders.sort();
    folders
}
