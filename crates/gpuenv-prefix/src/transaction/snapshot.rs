//! Makes folders restorable before a program such as pip changes them in unforeseeable ways.

use std::{
    fs::{self, DirEntry},
    io,
    path::Path,
};

use gpuenv_store::{
    deletion::refuse_to_move_mounts,
    disk::is_real_folder,
    error::{Context, DiskError},
};
use rayon::prelude::*;

use super::{fault::step, journal::Journal, share::hard_link_or_copy, workspace::Workspace};

/// Swaps each folder for a copy made of hard links, as a second change within that of `outer`.
///
/// Installers replace files rather than write into them. The originals therefore stay as they are,
/// and undoing the transaction brings them back.
pub(super) fn take(outer: &Workspace, folders: &[String]) -> Result<(), DiskError> {
    let mut folders = folders.to_vec();
    folders.retain(|folder| is_real_folder(&outer.root.join(folder)));
    refuse_to_move_mounts(&outer.root, &folders)?;
    let inner = outer.inner();
    inner.create()?;
    for folder in &folders {
        let original = inner.root.join(folder);
        let copy = inner.staging().join(folder);
        step(|| mirror_folder(&original, &copy)).during("keep a copy of", &original)?;
    }
    inner.apply(&Journal::new(folders.clone(), folders))
}

pub(super) fn mirror_folder(original: &Path, copy: &Path) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    let entries = fs::read_dir(original)?.collect::<io::Result<Vec<_>>>()?;
    entries
        .par_iter()
        .try_for_each(|entry| mirror_entry(entry, &copy.join(entry.file_name())))?;
    fs::set_permissions(copy, fs::metadata(original)?.permissions())
}

fn mirror_entry(entry: &DirEntry, copy: &Path) -> io::Result<()> {
    let original = entry.path();
    let file_type = entry.file_type()?;
    if file_type.is_dir() {
        return mirror_folder(&original, copy);
    }
    #[cfg(unix)]
    if file_type.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(original)?, copy);
    }
    hard_link_or_copy(&original, copy)
}
