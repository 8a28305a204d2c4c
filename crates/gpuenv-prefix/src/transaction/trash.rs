//! Deletes an environment where there is no room for a journal.
//!
//! One rename, which needs no room, turns the environment into trash and is the commit. If the
//! deleting is then cut short, the next command finishes it.

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::SystemTime,
};

use gpuenv_store::{
    deletion::{remove_tree, remove_tree_in_parallel},
    disk::{self, exists},
    error::{Context, DiskError},
    lock::{Access, lock_folder},
};

use super::{
    clobber::DISPLACED_FOLDER,
    fault::step,
    journal,
    sites::{Sites, is_content},
    user_files::{Division, KEPT_NOTICE},
};
use crate::environment::{CONDA_META, Environment};

/// Commits the deletion of the prefix's whole folder. [`empty_beside`] carries it out.
pub(super) fn put_beside(sites: &Sites) -> Result<(), DiskError> {
    move_to_trash(&sites.inside.workspace.root, &sites.beside.trash)
}

/// Commits the deletion of all that is in the prefix, by making trash of its records.
/// [`empty_inside`] carries it out.
pub(super) fn put_inside(sites: &Sites) -> Result<(), DiskError> {
    let records = sites.inside.workspace.root.join(CONDA_META);
    // The folder's time tells a recovery which files have come since.
    let _ = File::open(&records).and_then(|folder| folder.set_modified(SystemTime::now()));
    move_to_trash(&records, &sites.inside.trash)
}

fn move_to_trash(folder: &Path, trash: &Path) -> Result<(), DiskError> {
    let rename = || -> io::Result<()> {
        remove_tree(trash)?;
        journal::rename(folder, trash)
    };
    step(rename).during("move", folder)
}

pub(super) fn empty_beside(sites: &Sites) -> Result<(), DiskError> {
    if exists(&sites.beside.trash) {
        remove(&sites.beside.trash)?;
    }
    Ok(())
}

pub(super) fn empty_inside(sites: &Sites, division: &Division) -> Result<(), DiskError> {
    let (prefix, trash) = (&sites.inside.workspace.root, &sites.inside.trash);
    for path in division.leaving.iter().filter(|path| *path != CONDA_META) {
        remove(&prefix.join(path))?;
    }
    // By now there is room again.
    if let Some(name) = &division.rescued {
        let displaced = trash.join(DISPLACED_FOLDER);
        step(|| fs::rename(&displaced, prefix.join(name))).during("keep", &displaced)?;
    }
    if !division.kept().is_empty() {
        let _ = fs::write(prefix.join(KEPT_NOTICE), "");
    }
    remove(trash)
}

/// Finishes what an earlier process began, but spares whatever has been put into the prefix since.
pub(super) fn recover_inside(sites: &Sites) -> Result<(), DiskError> {
    let trash = &sites.inside.trash;
    // That process may have had no room for a lock file, but it has locked this folder.
    let _lock = lock_folder(trash, Access::Exclusive, || {});
    let Ok(deletion_began) = fs::metadata(trash).and_then(|folder| folder.modified()) else {
        return Ok(());
    };
    let environment = Environment::at(&sites.inside.workspace.root);
    let mut entries = disk::entry_names(&environment.prefix);
    let is_environment_again = exists(&environment.meta_folder());
    entries.retain(|name| {
        let metadata = fs::symlink_metadata(environment.prefix.join(name));
        let made = metadata.and_then(|found| found.created().or_else(|_| found.modified()));
        is_content(name.as_ref())
            && !is_environment_again
            && !made.is_ok_and(|made| made > deletion_began)
    });

    empty_inside(sites, &Division::of(&environment, trash, entries))
}

fn remove(path: &Path) -> Result<(), DiskError> {
    step(|| remove_tree_in_parallel(path)).during("remove", path)
}
