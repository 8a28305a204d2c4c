//! Names the cache that a built wheel is kept in.
//!
//! uv tells built wheels apart by their source and their Python alone. So each combination
//! of the other things that a build depends on gets a cache of its own.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use gpuenv_model::facts::FACTS;
use gpuenv_solve::graph::name_of;
use rattler_digest::{Sha256, compute_bytes_digest};

use super::site::BuildSite;
use crate::environment::Basis;

/// The variables of the user's shell that are commonly set to change what is built.
const TELLING_VARIABLES: [&str; 8] = [
    "CFLAGS",
    "CMAKE_ARGS",
    "CUDAARCHS",
    "CUDA_HOME",
    "CXXFLAGS",
    "FORCE_CUDA",
    "NVCC_APPEND_FLAGS",
    "TORCH_CUDA_ARCH_LIST",
];
/// Projects have switches of their own, such as `DS_BUILD_OPS` and `MMCV_WITH_OPS`. Those are told by
/// these words, between underscores.
const TELLING_WORDS: [&str; 17] = [
    "CC",
    "CXX",
    "CMAKE",
    "CPPFLAGS",
    "LDFLAGS",
    "NVCC",
    "OPS",
    "EXT",
    "EXTENSIONS",
    "ARCHS",
    "USE",
    "WITH",
    "FORCE",
    "SKIP",
    "HOROVOD",
    "GGML",
    "SKBUILD",
];

/// A folder with more entries than this is built afresh each time.
const MAX_FOLDER_ENTRIES: usize = 50_000;

/// Describes what builds in this environment depend on. `None` if that is nothing but Python.
pub(super) fn surroundings(site: &BuildSite<'_>, basis: &Basis) -> Option<String> {
    let toolchain = &FACTS.toolchain;
    let package = |name: &str| {
        let record = site.records.iter().find(|record| name_of(record) == name)?;
        Some(gpuenv_store::dist_name(record))
    };
    let variables = site.environment.variables().unwrap_or_default();
    let nvcc = package(&toolchain.nvcc);
    let has_scripts = site
        .environment
        .prefix
        .join("etc/conda/activate.d")
        .exists();
    let from_shell = TELLING_VARIABLES.map(env::var_os);
    let is_switch = |name: &OsString| {
        name.to_str().is_some_and(|name| {
            !TELLING_VARIABLES.contains(&name)
                && !name.starts_with("GPUENV_")
                && name.split('_').any(|word| TELLING_WORDS.contains(&word))
        })
    };
    let switches = BTreeMap::from_iter(env::vars_os().filter(|(name, _)| is_switch(name)));
    let settings = &site.network.options.uv_settings;
    let is_customised = !switches.is_empty() || !settings.is_empty();
    // Many machines have `CUDA_HOME` set for good.
    let has_flags = TELLING_VARIABLES
        .iter()
        .zip(&from_shell)
        .any(|(name, value)| *name != "CUDA_HOME" && value.is_some());
    if basis.frameworks.is_empty()
        && nvcc.is_none()
        && variables.is_empty()
        && !has_scripts
        && !has_flags
        && !is_customised
    {
        return None;
    }
    let compilers = [
        package(&FACTS.packages.interpreter_abi),
        package(&toolchain.host_compiler),
        nvcc,
    ];
    let mut text = format!("{basis:?} {compilers:?} {variables:?} {from_shell:?}");
    if is_customised {
        text += &format!(" {switches:?} {settings:?}");
    }
    Some(text)
}

/// `folder` is the source, if that is a folder. `None` if it is too large to be recognised.
pub(super) fn cache_name(surroundings: &str, folder: Option<&Path>) -> Option<String> {
    let mut text = surroundings.to_owned();
    if let Some(folder) = folder {
        text += &describe_files(folder)?.join("\n");
    }
    Some(hex::encode(&compute_bytes_digest::<Sha256>(text)[..12]))
}

/// The installers notice a change of `setup.py`, but not one of the code that it compiles.
fn describe_files(root: &Path) -> Option<Vec<String>> {
    let mut lines = Vec::new();
    let mut pending: Vec<PathBuf> = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).ok()?.flatten() {
            let path = entry.path();
            if entry.file_type().ok()?.is_dir() {
                if !holds_no_source(&path) {
                    lines.push(path.display().to_string());
                    pending.push(path);
                }
            } else if let Ok(metadata) = fs::metadata(&path) {
                // What lies behind a link to a folder may change unnoticed.
                if metadata.is_dir() {
                    return None;
                }
                let time = metadata.modified().ok();
                lines.push(format!("{} {} {time:?}", path.display(), metadata.len()));
            }
            if lines.len() > MAX_FOLDER_ENTRIES {
                return None;
            }
        }
    }
    lines.sort();
    Some(lines)
}

/// Hidden folders, environments, and what Python's build tools leave behind.
fn holds_no_source(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name.ends_with(".egg-info")
        || name == "__pycache__"
        || folder.join("conda-meta").exists()
        || folder.join("pyvenv.cfg").exists()
}
