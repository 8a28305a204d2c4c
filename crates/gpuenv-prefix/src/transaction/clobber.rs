//! Deals with files that lose their path to a new package's file.

use std::{collections::BTreeMap, fs, io, path::Path};

use gpuenv_store::{
    cache::contents::hash_file,
    error::{Context, DiskError},
    events::{Event, Events},
    relative_path::{is_bytecode, parent},
};
use rattler_conda_types::RepoDataRecord;
use rustc_hash::FxHashMap;

use super::{fault::step, share::hard_link_or_copy};
use crate::environment::CONDA_META;

/// The folder in `conda-meta` that keeps replaced files which were edited or which no package owned,
/// by revision.
pub(super) const DISPLACED_FOLDER: &str = "gpuenv/displaced";

/// A path at which two packages or wheels hold a file.
pub(super) struct Clash<'a> {
    pub path: String,
    pub loser: &'a str,
    /// `None` if the loser is already installed, and one of the new packages wins.
    pub winner: Option<&'a str>,
}

/// A real path at which a package or a wheel puts something.
pub(super) struct Claim<'a> {
    pub path: &'a str,
    pub is_folder: bool,
    pub owner: &'a str,
}

/// Fails if a file is to be where a folder is needed. Neither can give way, as one file can.
pub(super) fn refuse_files_at_folders<'a>(
    claims: impl Iterator<Item = Claim<'a>> + Clone,
) -> Result<(), DiskError> {
    let mut folder_owners: FxHashMap<&str, &str> = FxHashMap::default();
    for claim in claims.clone() {
        let mut folder = if claim.is_folder {
            claim.path
        } else {
            parent(claim.path)
        };
        // A folder that is known has its parents known too.
        while !folder.is_empty() && !folder_owners.contains_key(folder) {
            folder_owners.insert(folder, claim.owner);
            folder = parent(folder);
        }
    }
    for file in claims.filter(|claim| !claim.is_folder) {
        if let Some(other) = folder_owners.get(file.path) {
            return Err(DiskError::BadPackage {
                package: file.owner.to_owned(),
                cause: format!("its file `{}` is a folder in {other}", file.path),
            });
        }
    }
    Ok(())
}

/// Gives one warning for each pair of packages.
pub(super) fn warn_of_clashes(clashes: &[Clash<'_>], events: &dyn Events) {
    let mut paths_by_pair = BTreeMap::<_, Vec<&str>>::new();
    for clash in clashes {
        if is_bytecode(&clash.path) {
            continue;
        }
        let paths = paths_by_pair
            .entry((clash.loser, clash.winner))
            .or_default();
        paths.push(&clash.path);
    }
    for ((loser, winner), paths) in paths_by_pair {
        events.event(Event::PackagesClash {
            first_path: paths[0].to_owned(),
            file_count: paths.len(),
            loser: loser.to_owned(),
            winner: winner.map(str::to_owned),
        });
    }
}

pub(super) fn name_of(record: &RepoDataRecord) -> &str {
    record.package_record.name.as_normalized()
}

pub(super) fn have_same_contents(a: &Path, b: &Path) -> bool {
    let size_of_file = |path: &Path| fs::metadata(path).ok().map(|file| file.len());
    size_of_file(a) == size_of_file(b) && hash_file(a) == hash_file(b)
}

/// Why a file that a change takes out of the environment cannot be had again.
#[derive(Clone, Copy)]
pub(super) enum Irreplaceable {
    Unowned,
    Edited,
}

/// Stages a copy of each of these files of the prefix, which are about to go, and warns.
pub(super) fn keep_files(
    paths: &[&str],
    kind: Irreplaceable,
    prefix: &Path,
    staging: &Path,
    revision: usize,
    events: &dyn Events,
) -> Result<(), DiskError> {
    let Some(&first_path) = paths.first() else {
        return Ok(());
    };
    let kept_in = format!("{CONDA_META}/{DISPLACED_FOLDER}/{revision}");
    for path in paths {
        let original = prefix.join(path);
        let copy = staging.join(&kept_in).join(path);
        let keep = || -> io::Result<()> {
            fs::create_dir_all(copy.parent().unwrap_or(staging))?;
            hard_link_or_copy(&original, &copy)
        };
        step(keep).during("keep", &original)?;
    }
    let (first_path, file_count) = (first_path.to_owned(), paths.len());
    events.event(match kind {
        Irreplaceable::Unowned => Event::UnownedFilesReplaced {
            first_path,
            file_count,
            kept_in,
        },
        Irreplaceable::Edited => Event::EditsKept {
            first_path,
            file_count,
            kept_in,
        },
    });
    Ok(())
}
