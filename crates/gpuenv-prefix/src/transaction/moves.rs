//! Works out the fewest renames that turn an environment into the new one, and that leave files
//! alone which no package owns.

use std::{
    collections::BTreeSet,
    fs::{self, DirEntry},
    io,
    path::Path,
};

use gpuenv_store::{
    disk::{entry_names, is_real_folder},
    error::{Context, DiskError},
    relative_path::{BYTECODE_FOLDER, depth, is_within, join, parent},
};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::resolver::LinkResolver;
use crate::environment::{CONDA_META, Environment};

/// The package that owns each real path.
pub(super) type Owners<'a> = FxHashMap<String, &'a RepoDataRecord>;

/// The files of these installed packages. A later package owns a path that two of them list.
pub(super) fn owned_files<'a>(
    environment: &Environment,
    records: &[&'a RepoDataRecord],
) -> Result<Owners<'a>, DiskError> {
    let file_lists: Vec<_> = records
        .par_iter()
        .map(|record| environment.files(record))
        .collect::<Result<_, _>>()?;
    let nothing_leaves = FxHashSet::default();
    let mut resolver = LinkResolver::new(Some(&environment.prefix), &nothing_leaves);
    let mut owners = Owners::default();
    for (files, &record) in file_lists.iter().zip(records) {
        for file in files {
            if let Some(real_path) = resolver.resolve(&file.path) {
                owners.insert(real_path, record);
            }
        }
    }
    Ok(owners)
}

/// Those of the listed paths that are there, Python's bytecode for them, and the folders that they
/// would leave empty, except for those that must stay.
pub(super) fn with_bytecode_and_emptied_folders(
    prefix: &Path,
    listed: Vec<String>,
    must_stay: &dyn Fn(&str) -> bool,
) -> FxHashSet<String> {
    let mut departures = Departures {
        prefix,
        paths: FxHashSet::default(),
        affected_folders: BTreeSet::new(),
    };
    for path in listed {
        departures.add_package_path(path);
    }
    for folder in departures.affected_folders.clone() {
        departures.add_bytecode_for(&folder.path);
    }
    departures.add_emptied_folders(must_stay);
    departures.paths
}

/// Collects the paths that leave an environment.
struct Departures<'a> {
    prefix: &'a Path,
    paths: FxHashSet<String>,
    /// The folders that may end up empty.
    affected_folders: BTreeSet<Folder>,
}

/// Folders are ordered by depth, so that a folder can be looked at after all that lies within it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Folder {
    depth: usize,
    path: String,
}

impl Departures<'_> {
    fn mark_affected(&mut self, folder: &str) {
        self.affected_folders.insert(Folder {
            depth: depth(folder),
            path: folder.to_owned(),
        });
    }

    fn add_package_path(&mut self, path: String) {
        match fs::symlink_metadata(self.prefix.join(&path)) {
            // A package's folder goes only if it ends up empty.
            Ok(metadata) if metadata.is_dir() => self.mark_affected(&path),
            Ok(_) => {
                self.mark_affected(parent(&path));
                self.paths.insert(path);
            }
            Err(_) => self.mark_affected(parent(&path)),
        }
    }

    /// Adds the bytecode of the Python files that leave the folder.
    fn add_bytecode_for(&mut self, folder: &str) {
        let bytecode_folder = join(folder, BYTECODE_FOLDER);
        let on_disk = self.prefix.join(&bytecode_folder);
        if !is_real_folder(&on_disk) {
            return;
        }
        for name in entry_names(&on_disk) {
            let module = name.split('.').next().unwrap_or_default();
            let source_file = join(folder, &format!("{module}.py"));
            if self.paths.contains(&source_file) {
                self.paths.insert(join(&bytecode_folder, &name));
                self.mark_affected(&bytecode_folder);
            }
        }
    }

    /// Works from the deepest folder upwards, because a folder that goes may empty its parent.
    fn add_emptied_folders(&mut self, must_stay: &dyn Fn(&str) -> bool) {
        while let Some(Folder { path: folder, .. }) = self.affected_folders.pop_last() {
            if folder.is_empty() || folder == CONDA_META || must_stay(&folder) {
                continue;
            }
            let on_disk = self.prefix.join(&folder);
            let ends_up_empty = entry_names(&on_disk)
                .iter()
                .all(|name| self.paths.contains(&join(&folder, name)));
            if !ends_up_empty {
                continue;
            }
            self.mark_affected(parent(&folder));
            if is_real_folder(&on_disk) {
                self.paths.insert(folder);
            }
        }
    }
}

/// The paths whose folder is not among them, sorted.
pub(super) fn outermost(paths: &FxHashSet<String>) -> Vec<String> {
    let mut outermost: Vec<_> = paths
        .iter()
        .filter(|path| !paths.contains(parent(path)))
        .cloned()
        .collect();
    outermost.sort_unstable();
    outermost
}

/// What moves from the staging folder into the prefix.
#[derive(Default)]
pub(super) struct Arrivals {
    pub incoming: Vec<String>,
    /// The incoming paths at which a file of the prefix is in the way.
    pub displaced: Vec<String>,
}

/// How one staged entry gets into the prefix.
enum Arrival {
    /// Its place is free, so it moves in whole.
    MovesIn,
    /// A file has to move out first.
    DisplacesFile,
    /// The prefix has the same folder, so the entries move in one by one.
    MergesWithFolder,
    /// It is an empty folder, and the prefix has a link to a folder there.
    NotNeeded,
}

impl Arrivals {
    /// Walks the staged tree. `leaving` has the paths of the prefix that move out beforehand.
    pub(super) fn find(
        staging: &Path,
        prefix: &Path,
        leaving: &FxHashSet<String>,
    ) -> Result<Self, DiskError> {
        let mut arrivals = Self::default();
        let mut pending_folders = vec![String::new()];
        while let Some(folder) = pending_folders.pop() {
            for entry in fs::read_dir(staging.join(&folder)).during("read", staging)? {
                let entry = entry.during("read", staging)?;
                let path = join(&folder, &entry.file_name().to_string_lossy());
                let arrival = if leaving.contains(&path) {
                    Arrival::MovesIn
                } else {
                    Arrival::of(&entry, &prefix.join(&path))?
                };
                match arrival {
                    Arrival::MovesIn => arrivals.incoming.push(path),
                    Arrival::DisplacesFile => {
                        arrivals.displaced.push(path.clone());
                        arrivals.incoming.push(path);
                    }
                    Arrival::MergesWithFolder => pending_folders.push(path),
                    Arrival::NotNeeded => {}
                }
            }
        }
        // The records arrive last, so that other tools never see a package without its files.
        arrivals.incoming.sort_by(|a, b| {
            let records_last = is_within(a, CONDA_META).cmp(&is_within(b, CONDA_META));
            records_last.then_with(|| a.cmp(b))
        });
        Ok(arrivals)
    }
}

impl Arrival {
    fn of(staged: &DirEntry, destination: &Path) -> Result<Self, DiskError> {
        let Ok(present) = fs::symlink_metadata(destination) else {
            return Ok(Self::MovesIn);
        };
        let is_folder = staged.file_type().during("read", &staged.path())?.is_dir();
        if is_folder && present.is_dir() {
            return Ok(Self::MergesWithFolder);
        }
        // Files are staged at their real paths, so only a package's empty folder can be staged
        // where the prefix has a link to a folder.
        if is_folder && destination.is_dir() && entry_names(&staged.path()).is_empty() {
            return Ok(Self::NotNeeded);
        }
        if present.is_dir() || (is_folder && present.is_symlink()) {
            let cause = io::Error::other(
                "a folder or a link with other files in it is in the way; move it elsewhere",
            );
            return Err(cause).during("install", destination);
        }
        Ok(Self::DisplacesFile)
    }
}
