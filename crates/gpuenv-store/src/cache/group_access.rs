//! Keeps a group's cache usable by all its members, whatever their umask.
//!
//! A folder is a group's if it is setgid and the group may write to it. What gpuenv makes in such
//! a folder is opened to the group too. Packages' own files are not, since environments share them.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

const SET_GROUP_ID: u32 = 0o2000;
const GROUP_WRITES: u32 = 0o020;
const GROUP_FILE: u32 = 0o060;
const GROUP_FOLDER: u32 = SET_GROUP_ID | 0o070;

pub fn is_group_folder(path: &Path) -> bool {
    let marks = SET_GROUP_ID | GROUP_WRITES;
    fs::metadata(path).is_ok_and(|metadata| mode_of(&metadata) & marks == marks)
}

/// Makes a folder within a cache, if it is missing. Only this last level is opened to the group.
pub fn create_cache_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    open_to_group(folder);
    Ok(())
}

/// Writes a small file into a folder of a cache. A rename replaces even another member's file.
pub fn write_cache_file(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    create_cache_folder(folder)?;
    // By default a temporary file is private.
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    draft.write_all(bytes)?;
    draft.persist(folder.join(name))?;
    Ok(())
}

/// Lets the group write to a file or folder, if that lies in a group's folder.
pub(super) fn open_to_group(path: &Path) {
    if !path.parent().is_some_and(is_group_folder) {
        return;
    }
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return;
    };
    let wanted = if metadata.is_dir() {
        GROUP_FOLDER
    } else {
        GROUP_FILE
    };
    let mode = mode_of(&metadata);
    if mode & wanted != wanted && !metadata.is_symlink() {
        // This fails for what another member owns, whose next run will see to it.
        let _ = set_mode(path, mode | wanted);
    }
}

#[cfg(unix)]
fn mode_of(metadata: &fs::Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o7777
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// No folder counts as a group's.
#[cfg(not(unix))]
fn mode_of(_metadata: &fs::Metadata) -> u32 {
    0
}

#[cfg(not(unix))]
fn set_mode(_path: &Path, _mode: u32) -> io::Result<()> {
    Ok(())
}
