//! Finds the folder that holds gpuenv's environments and cache.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::error::Result;

/// A variable that holds a path. An empty one counts as unset.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub(crate) fn default_root() -> Result<PathBuf> {
    if let Some(root) = path_variable("GPUENV_ROOT") {
        return Ok(root);
    }
    let has_home = dirs::home_dir().is_some_and(|home| home.is_dir() && home != Path::new("/"));
    match dirs::data_local_dir() {
        Some(data) if has_home || path_variable("XDG_DATA_HOME").is_some() => {
            Ok(data.join("gpuenv"))
        }
        // A container's user often has no home.
        _ => private_temporary_folder(),
    }
}

/// It must be this user's alone, since programs are run from it.
#[cfg(unix)]
pub(crate) fn private_temporary_folder() -> Result<PathBuf> {
    use std::{
        fs,
        os::unix::fs::{DirBuilderExt, MetadataExt},
    };

    use crate::error::{Error, ErrorCode};

    let user = rustix::process::geteuid().as_raw();
    let root = env::temp_dir().join(format!("gpuenv-{user}"));
    let _ = fs::DirBuilder::new().mode(0o700).create(&root);
    if fs::symlink_metadata(&root).is_ok_and(|found| found.uid() != user || !found.is_dir()) {
        let message = format!(
            "gpuenv needs {}, which belongs to someone else",
            root.display()
        );
        return Err(Error::new(ErrorCode::Io, message)
            .hint("set GPUENV_ROOT or TMPDIR to a folder of your own"));
    }
    Ok(root)
}

#[cfg(not(unix))]
pub(crate) fn private_temporary_folder() -> Result<PathBuf> {
    Ok(env::temp_dir().join("gpuenv"))
}
