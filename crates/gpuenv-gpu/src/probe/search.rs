//! Where the driver's library may be.

use std::{collections::HashSet, path::PathBuf};

const LIBRARY_NAME: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// Where WSL, Tegra, container runtimes and distributions put the driver.
const USUAL_FOLDERS: &[&str] = &[
    "/usr/lib/wsl/lib",
    "/usr/lib/aarch64-linux-gnu/tegra",
    "/usr/lib/aarch64-linux-gnu/nvidia",
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/.singularity.d/libs",
    "/run/opengl-driver/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu/nvidia/current",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/powerpc64le-linux-gnu",
    "/usr/lib64",
    "/usr/lib64/nvidia",
    "/usr/lib",
];

/// The libraries to try, in order.
///
/// The bare name comes first, which leaves the search to the loader. Every file of that name in
/// `LD_LIBRARY_PATH` and the usual folders follows, each real file once.
pub(super) fn candidates() -> Vec<PathBuf> {
    if cfg!(target_os = "macos") {
        return Vec::new();
    }
    let mut candidates = vec![PathBuf::from(LIBRARY_NAME)];
    let mut real_files = HashSet::new();
    for folder in folders() {
        let file = folder.join(LIBRARY_NAME);
        let Ok(real_file) = file.canonicalize() else {
            continue;
        };
        if real_files.insert(real_file) {
            candidates.push(file);
        }
    }
    candidates
}

fn folders() -> Vec<PathBuf> {
    let mut folders = library_path();
    folders.extend(USUAL_FOLDERS.iter().map(PathBuf::from));
    folders
}

/// `LD_LIBRARY_PATH`, without an active environment's forward-compatibility library. That one would
/// hide the version of the host's own driver.
pub(super) fn library_path() -> Vec<PathBuf> {
    let is_compat = |folder: &PathBuf| {
        folder.ends_with(&gpuenv_model::facts::FACTS.compat.folder)
            && folder.with_file_name("conda-meta").is_dir()
    };
    let text = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    std::env::split_paths(&text)
        .filter(|folder| !folder.as_os_str().is_empty() && !is_compat(folder))
        .collect()
}
