//! Folders for work in progress that do not outlive their command, however that ends.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    deletion::remove_tree,
    disk,
    error::{Context, DiskError},
    interrupt::{CleanUp, CleanUpKind},
};

const NAME_START: &str = ".gpuenv-scratch-";
const LOCK_FILE: &str = "lock";

/// A folder that is younger than this may have an owner who has yet to lock it.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
const SHORTEST_LIFE_WITHOUT_LOCK_FILE: Duration = Duration::from_secs(60);

/// It is removed when it is dropped and on a signal. After a kill, the next one in the same place
/// removes it.
pub struct Scratch {
    path: PathBuf,
    _removal: CleanUp,
}

impl Scratch {
    pub fn within(parent: &Path) -> Result<Self, DiskError> {
        for folder in Self::abandoned_in(parent) {
            let _ = remove_tree(&folder);
        }
        let path = tempfile::Builder::new()
            .prefix(NAME_START)
            .tempdir_in(parent)
            .during("write to", parent)?
            .keep();
        let lock = File::create(path.join(LOCK_FILE))
            .ok()
            .filter(|file| file.try_lock().is_ok());
        let folder = path.clone();
        let removal = CleanUp::register(CleanUpKind::MadeFolders, move || {
            // NFS cannot remove a folder that holds an open file.
            drop(lock);
            // Threads and programs may still be writing into it. Under another name they miss it.
            let mut aside = folder.clone().into_os_string();
            aside.push("-removed");
            if fs::rename(&folder, &aside).is_ok() {
                let _ = remove_tree(aside.as_ref());
            }
            let _ = remove_tree(&folder);
        });
        Ok(Self {
            path,
            _removal: removal,
        })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The scratch folders whose commands have died. Without file locks, none is known to be.
    pub fn abandoned_in(parent: &Path) -> Vec<PathBuf> {
        let age =
            |found: std::io::Result<fs::Metadata>| found.ok()?.modified().ok()?.elapsed().ok();
        let is_abandoned = |folder: &PathBuf| {
            let Ok(lock) = File::options().write(true).open(folder.join(LOCK_FILE)) else {
                // A removal that was cut short may have taken the lock file first.
                return !folder.join(LOCK_FILE).exists()
                    && age(fs::metadata(folder)) > Some(SHORTEST_LIFE_WITHOUT_LOCK_FILE);
            };
            age(lock.metadata()) > Some(SHORTEST_LIFE) && lock.try_lock().is_ok()
        };
        let names = disk::entry_names(parent)
            .into_iter()
            .filter(|name| name.starts_with(NAME_START));
        names
            .map(|name| parent.join(name))
            .filter(is_abandoned)
            .collect()
    }
}
