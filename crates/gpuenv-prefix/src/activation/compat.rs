//! Puts NVIDIA's forward-compatibility library on the loader's path, on the hosts that it serves.
//!
//! One environment may be shared by nodes with different drivers. On a newer one the library would
//! fail with error 803, so each activation asks the kernel which driver it has.

use std::{collections::BTreeMap, env, fs, path::Path};

use gpuenv_model::facts::{CompatRelease, FACTS};
use gpuenv_store::disk;

/// An environment remembers `--with-compat` as this variable, as it does `--with-nvcc`.
pub const COMPAT_VARIABLE: &str = "GPUENV_WITH_COMPAT";

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Its first line holds a version such as `550.54.15`.
const KERNEL_MODULE: &str = "/proc/driver/nvidia/version";

/// Whether these variables of an environment or a file say `--with-compat`.
pub fn asks_for_compat(variables: &BTreeMap<String, String>) -> bool {
    variables
        .get(COMPAT_VARIABLE)
        .is_some_and(|value| value == "1")
}

/// Adds to an environment's `own` variables. `outside` are those that the user's shell has.
pub(super) fn add_variables(
    prefix: &Path,
    own: &mut BTreeMap<String, String>,
    outside: &BTreeMap<String, String>,
) {
    if !asks_for_compat(own) {
        return;
    }
    let folder = prefix.join(&FACTS.compat.folder);
    let release = disk::entry_names(&folder)
        .iter()
        .find_map(|name| CompatRelease::of_version(name.strip_prefix("libcuda.so.")?));
    let is_served = release
        .zip(host_branch())
        .is_some_and(|(release, branch)| release.serves(branch));

    // A job inherits the path from the node on which it was submitted.
    let before = Vec::from_iter(
        own.get(LIBRARY_PATH)
            .or(outside.get(LIBRARY_PATH))
            .into_iter()
            .flat_map(env::split_paths),
    );
    let others = before
        .iter()
        .filter(|other| **other != folder && !other.as_os_str().is_empty());
    if (is_served || before.contains(&folder))
        && let Ok(path) = env::join_paths(is_served.then_some(&folder).into_iter().chain(others))
    {
        own.insert(LIBRARY_PATH.into(), path.to_string_lossy().into_owned());
    }
}

fn host_branch() -> Option<u32> {
    let text = fs::read_to_string(KERNEL_MODULE).ok()?;
    text.lines()
        .next()?
        .split_whitespace()
        .find_map(|word| word.split_once('.')?.0.parse().ok())
}
