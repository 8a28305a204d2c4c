//! Renames files and folders. Windows refuses to rename a folder while any file within it is open.
//!
//! For the tests, a debug build on Linux imitates that under `GPUENV_FAULT=pinned-folders`.

use std::{env, fs, io, path::Path};

pub(super) fn open_files_pin_folders() -> bool {
    cfg!(windows) || is_imitating_windows()
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    if is_imitating_windows() && has_open_file_within(from) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    fs::rename(from, to)
}

fn is_imitating_windows() -> bool {
    cfg!(debug_assertions)
        && env::var_os("GPUENV_FAULT").is_some_and(|fault| fault == "pinned-folders")
}

/// Open folders do not count, since gpuenv opens none on Windows.
fn has_open_file_within(folder: &Path) -> bool {
    gpuenv_store::disk::entries(Path::new("/proc/self/fd"))
        .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
        .any(|open| open != folder && open.starts_with(folder) && open.is_file())
}
