//! Tells the user's files in an environment's folder from the environment's, for when it is
//! deleted or replaced.

use std::{fs, path::Path};

use gpuenv_store::{
    disk::{entry_names, exists, is_real_folder},
    error::{Context, DiskError},
    relative_path::{BYTECODE_FOLDER, enclosing_folders, is_within, join},
};
use rustc_hash::FxHashSet;

use super::{clobber::DISPLACED_FOLDER, fault::step, snapshot::mirror_folder};
use crate::environment::{CONDA_META, Environment, files_in_record};

/// These belong to the environment with all that is in them, since programs write their own files
/// there. Windows has those that start with a capital.
const ENVIRONMENT_FOLDERS: [&str; 18] = [
    CONDA_META,
    "bin",
    "sbin",
    "condabin",
    "lib",
    "lib32",
    "lib64",
    "libexec",
    "include",
    "share",
    "etc",
    "man",
    "ssl",
    "compiler_compat",
    "Lib",
    "Library",
    "Scripts",
    "DLLs",
];

/// The file in `conda-meta` that lists what was in the folder before it became this environment.
pub(super) const EARLIER_FILES: &str = "gpuenv/earlier-files-1.json";

/// Left beside the files that stay, so that an environment may be made around them again.
pub(super) const KEPT_NOTICE: &str = ".gpuenv-removed";

/// Where displaced files go when `conda-meta` does.
const RESCUED_FOLDER: &str = "gpuenv-displaced";

/// A prefix's content, as paths of which none lies within another.
#[derive(Default)]
pub(super) struct Division {
    pub leaving: Vec<String>,
    pub staying: Vec<String>,
    /// The free name at the top of the prefix that displaced files are to get, if there are any.
    pub rescued: Option<String>,
}

impl Division {
    /// `records` is the folder `conda-meta`, wherever that is by now.
    pub(super) fn of(environment: &Environment, records: &Path, entries: Vec<String>) -> Self {
        let earlier = fs::read(records.join(EARLIER_FILES)).unwrap_or_default();
        let mut owners = Owners {
            prefix: &environment.prefix,
            earlier: serde_json::from_slice(&earlier).unwrap_or_default(),
            listed: FxHashSet::default(),
        };
        let (certain, doubtful): (Vec<_>, Vec<_>) = entries.into_iter().partition(|name| {
            name == KEPT_NOTICE || (is_environment_folder(name) && !owners.holds_earlier(name))
        });
        let mut division = Self {
            leaving: certain,
            ..Self::default()
        };
        // Reading every list of files takes a while, and many environments need none.
        if !doubtful.is_empty() {
            owners.listed = listed_paths(environment, records);
        }
        for name in doubtful {
            let is_users = !is_environment_folder(&name);
            owners.sort(name, is_users, &mut division);
        }
        division.staying.sort();
        if exists(&records.join(DISPLACED_FOLDER)) {
            let numbered = (2..).map(|number| format!("{RESCUED_FOLDER}-{number}"));
            let mut names = [RESCUED_FOLDER.to_owned()].into_iter().chain(numbered);
            division.rescued = names.find(|name| !exists(&environment.prefix.join(name)));
        }
        division
    }

    pub(super) fn kept(&self) -> Vec<String> {
        self.staying.iter().chain(&self.rescued).cloned().collect()
    }

    /// Stages the displaced files under their new name.
    pub(super) fn stage_rescue(
        &self,
        environment: &Environment,
        staging: &Path,
    ) -> Result<(), DiskError> {
        let Some(name) = &self.rescued else {
            return Ok(());
        };
        let displaced = environment.meta_path(DISPLACED_FOLDER);
        step(|| mirror_folder(&displaced, &staging.join(name))).during("keep", &displaced)
    }
}

fn is_environment_folder(name: &str) -> bool {
    ENVIRONMENT_FOLDERS.contains(&name)
}

/// Every path that a package or a wheel lists, and the folders above those. Whatever a damaged
/// record would have listed counts as the user's.
fn listed_paths(environment: &Environment, records: &Path) -> FxHashSet<String> {
    let mut files = Vec::new();
    for name in entry_names(records)
        .iter()
        .filter(|name| name.ends_with(".json"))
    {
        files.extend(
            files_in_record(&records.join(name))
                .into_iter()
                .flatten()
                .map(|file| file.path),
        );
    }
    let records = environment.records_despite_damage().unwrap_or_default();
    for wheel in environment.wheels(&records).unwrap_or_default() {
        if wheel.owner.is_none() {
            files.extend(environment.wheel_files(&wheel));
        }
    }
    let folders: FxHashSet<&str> = files
        .iter()
        .flat_map(|path| enclosing_folders(path))
        .collect();
    let mut paths: FxHashSet<String> = folders.into_iter().map(str::to_owned).collect();
    paths.extend(files);
    paths
}

struct Owners<'a> {
    prefix: &'a Path,
    /// What was there before the environment.
    earlier: Vec<String>,
    listed: FxHashSet<String>,
}

impl Owners<'_> {
    fn holds_earlier(&self, path: &str) -> bool {
        self.earlier
            .iter()
            .any(|earlier| earlier == path || is_within(earlier, path))
    }

    /// Adds the path, or its parts, to the division. `is_users` says whose an unlisted file is here.
    fn sort(&self, path: String, is_users: bool, division: &mut Division) {
        let is_users = is_users || self.earlier.contains(&path);
        let is_listed = self.listed.contains(&path);
        let may_be_mixed = if is_users {
            is_listed
        } else {
            self.holds_earlier(&path)
        };
        let on_disk = self.prefix.join(&path);
        if !may_be_mixed || !is_real_folder(&on_disk) {
            let side = if is_users && !is_listed {
                &mut division.staying
            } else {
                &mut division.leaving
            };
            side.push(path);
            return;
        }
        let (left_before, stayed_before) = (division.leaving.len(), division.staying.len());
        for name in entry_names(&on_disk) {
            if name == BYTECODE_FOLDER {
                division.leaving.push(join(&path, &name));
            } else {
                self.sort(join(&path, &name), is_users, division);
            }
        }
        if division.staying.len() == stayed_before {
            division.leaving.truncate(left_before);
            division.leaving.push(path);
        }
    }
}
