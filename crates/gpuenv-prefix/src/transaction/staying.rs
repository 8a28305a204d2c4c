//! The files of the packages and wheels that stay through a change, and the paths that leave.

use std::{
    fs::{self, Metadata},
    path::Path,
};

use gpuenv_store::{
    distribution::distribution_name,
    error::{Context, DiskError},
    record::dist_name,
    relative_path::{is_bytecode, is_within},
};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    changes::{Changes, WheelChanges, brings},
    clobber::{Clash, have_same_contents, name_of},
    fault::step,
    moves::{self, Owners},
    resolver::LinkResolver,
    wheel_link::WheelPaths,
};
use crate::{
    editable::is_editable,
    environment::{CONDA_META, Environment, is_bookkeeping_path},
    listed_file::ListedFile,
    precedence::{in_link_order, wheel_precedence},
};

#[derive(Default)]
pub(super) struct StayingFiles<'a> {
    packages: Owners<'a>,
    /// The name of the wheel that lists each real path.
    wheels: FxHashMap<String, String>,
    /// The conda packages that stay, but hold a distribution which goes or which a wheel replaces.
    replaced: FxHashSet<String>,
}

/// The replaced files that the user should hear about.
#[derive(Default)]
pub(super) struct ReplacedFiles<'a> {
    pub clashes: Vec<Clash<'a>>,
    /// Those of which a copy is to be kept.
    pub unowned: Vec<&'a str>,
}

impl<'a> StayingFiles<'a> {
    pub(super) fn read(
        environment: &Environment,
        installed: &'a [RepoDataRecord],
        changes: &Changes,
        wheels: WheelChanges<'_>,
    ) -> Result<Self, DiskError> {
        let metadata_owners = environment.metadata_owners(installed)?;
        let mut replaced: FxHashSet<String> = FxHashSet::default();
        for wheel in wheels.unlink {
            replaced.extend(wheel.owner.clone());
        }
        for owner in &metadata_owners {
            let mut names = owner
                .metadata_folders
                .iter()
                .filter_map(|folder| distribution_name(folder));
            if names.any(|name| brings(wheels.link, &name)) {
                replaced.insert(owner.package.to_owned());
            }
        }

        let mut records = in_link_order(installed);
        records.retain(|record| !changes.unlink.contains(record));
        // A shared file belongs to the later package, which should be one that stays whole.
        records.sort_by_key(|record| !replaced.contains(name_of(record)));

        let nothing_leaves = FxHashSet::default();
        let mut resolver = LinkResolver::new(Some(&environment.prefix), &nothing_leaves);
        let mut wheel_files = FxHashMap::default();
        let mut installed_wheels = environment.wheels_owned_by(installed, &metadata_owners);
        installed_wheels.sort_by_cached_key(|wheel| wheel_precedence(&wheel.name));
        for wheel in installed_wheels {
            let mut unlinked = wheels.unlink.iter();
            if wheel.owner.is_some() || unlinked.any(|other| other.metadata == wheel.metadata) {
                continue;
            }
            for path in environment.wheel_files(&wheel) {
                if let Some(real_path) = resolver.resolve(&path) {
                    wheel_files.insert(real_path, wheel.name.clone());
                }
            }
        }
        Ok(Self {
            packages: moves::owned_files(environment, &records)?,
            wheels: wheel_files,
            replaced,
        })
    }

    pub(super) fn is_listed(&self, path: &str) -> bool {
        self.packages.contains_key(path) || self.wheels.contains_key(path)
    }

    /// The conda package that owns the path, unless its distribution is being replaced.
    fn whole_package_at(&self, path: &str) -> Option<&'a str> {
        let name = name_of(self.packages.get(path).copied()?);
        if self.replaced.contains(name) {
            return None;
        }
        Some(name)
    }

    /// Everything that goes with the unlinked packages and wheels: their files and records,
    /// Python's bytecode for them, and the folders that would be left empty.
    pub(super) fn leaving_paths(
        &self,
        environment: &Environment,
        changes: &Changes,
        wheels: WheelChanges<'_>,
    ) -> Result<FxHashSet<String>, DiskError> {
        let prefix = &environment.prefix;
        let unlinked: Vec<&RepoDataRecord> = changes.unlink.iter().collect();
        let mut listed: Vec<String> = moves::owned_files(environment, &unlinked)?
            .into_keys()
            .filter(|path| !self.is_listed(path))
            .collect();

        let nothing_leaves = FxHashSet::default();
        let mut resolver = LinkResolver::new(Some(prefix), &nothing_leaves);
        for wheel in wheels.unlink {
            for path in environment.files_to_uninstall(&wheel.metadata) {
                if let Some(real_path) = resolver.resolve(&path)
                    && self.whole_package_at(&real_path).is_none()
                    && !self.wheels.contains_key(&real_path)
                    && !is_bookkeeping_path(&real_path)
                {
                    listed.push(real_path);
                }
            }
        }

        let must_stay = |folder: &str| self.whole_package_at(folder).is_some();
        let mut paths = moves::with_bytecode_and_emptied_folders(prefix, listed, &must_stay);
        for record in unlinked {
            paths.insert(format!("{CONDA_META}/{}.json", dist_name(record)));
        }
        Ok(paths)
    }

    /// Takes out of the staging folder each file whose path stays with a stronger package or wheel.
    /// `records` are all the packages that the environment will hold.
    pub(super) fn unstage_weaker<'r>(
        &'r self,
        displaced: &[String],
        arriving_wheels: &WheelPaths<'r>,
        arriving: &'r [RepoDataRecord],
        records: &[RepoDataRecord],
        environment: &Environment,
        staging: &Path,
    ) -> Result<(Vec<Clash<'r>>, bool), DiskError> {
        let shared: Vec<_> = displaced
            .iter()
            .filter(|path| is_worth_reporting(path) && self.is_listed(path))
            .collect();
        if shared.is_empty() {
            return Ok(Default::default());
        }
        let order = in_link_order(records);
        let position = |name: &str| order.iter().position(|record| name_of(record) == name);
        let mut new_packages = in_link_order(arriving);
        new_packages.sort_by_key(|record| position(name_of(record)));
        let new_owners = moves::owned_files(&Environment::at(staging), &new_packages)?;

        let (mut clashes, mut has_unstaged) = (Vec::new(), false);
        for path in shared {
            let old_wheel = self.wheels.get(path).map(String::as_str);
            let (loser, winner) = match (
                arriving_wheels.get(path),
                new_owners.get(path).map(|record| name_of(record)),
            ) {
                (Some(new), _) => (
                    *new,
                    old_wheel.filter(|old| wheel_precedence(old) > wheel_precedence(new)),
                ),
                (None, Some(new)) => (
                    new,
                    old_wheel.or(self
                        .whole_package_at(path)
                        .filter(|old| position(old) > position(new))),
                ),
                (None, None) => continue,
            };
            if winner.is_some() {
                let staged = staging.join(path);
                if !have_same_contents(&environment.prefix.join(path), &staged) {
                    clashes.push(Clash {
                        path: path.clone(),
                        loser,
                        winner,
                    });
                }
                step(|| fs::remove_file(&staged)).during("replace", &staged)?;
                has_unstaged = true;
            }
        }
        Ok((clashes, has_unstaged))
    }

    /// Sorts the files of the prefix that staged files take the place of.
    pub(super) fn replaced_among<'r>(
        &'r self,
        displaced: &'r [String],
        arriving_wheels: &WheelPaths<'r>,
        prefix: &Path,
        staging: &Path,
    ) -> ReplacedFiles<'r> {
        let mut replaced = ReplacedFiles::default();
        for path in displaced.iter().filter(|path| is_worth_reporting(path)) {
            let winner = arriving_wheels.get(path).copied();
            let wheel = self.wheels.get(path).map(String::as_str);
            let package = self.packages.get(path).copied().map(name_of);
            if wheel.is_none() && package.is_none() {
                replaced.unowned.push(path.as_str());
                continue;
            }
            // Wheels share files all the time, such as a namespace's `__init__.py`.
            let involves_wheel = winner.is_some() || wheel.is_some();
            if involves_wheel && have_same_contents(&prefix.join(path), &staging.join(path)) {
                continue;
            }
            let loser = if winner.is_some() {
                wheel.or(self.whole_package_at(path))
            } else {
                package
            };
            if let Some(loser) = loser {
                replaced.clashes.push(Clash {
                    path: path.clone(),
                    loser,
                    winner,
                });
            } else if winner.is_none() {
                // A conda package takes a wheel's file, and the wheel may not be had again.
                replaced.unowned.push(path.as_str());
            }
        }
        replaced
    }
}

/// Records and bytecode are replaced without a word.
pub(super) fn is_worth_reporting(path: &str) -> bool {
    !is_within(path, CONDA_META) && !is_bytecode(path)
}

/// The edited files among those of the packages and wheels that a change takes out.
pub(super) fn edited_files(
    environment: &Environment,
    changes: &Changes,
    wheels: WheelChanges<'_>,
) -> Result<Vec<String>, DiskError> {
    let prefix = &environment.prefix;
    let mut lists = Vec::new();
    for record in &changes.unlink {
        let list = environment.meta_path(&format!("{}.json", dist_name(record)));
        lists.push((list, environment.listed_by_package(record)?));
    }
    for wheel in wheels.unlink {
        lists.push((
            prefix.join(&wheel.metadata).join("RECORD"),
            environment.listed_by_wheel(wheel),
        ));
    }
    let mut edited = Vec::new();
    for (list, files) in lists {
        let installed_at = fs::metadata(list).and_then(|list| list.modified()).ok();
        let is_edited = |file: &ListedFile| {
            let path = prefix.join(&file.path);
            // Hashing every file would take longer than the change.
            let is_touched = |found: &Metadata| {
                found.modified().ok() >= installed_at
                    || file.size.is_some_and(|size| size != found.len())
            };
            fs::symlink_metadata(&path).is_ok_and(|found| {
                found.is_file() && is_touched(&found) && is_editable(&file.path, found.len(), &path)
            }) && file.has_changed(prefix)
                && !file.has_lost_blocks(prefix)
        };
        edited.par_extend(
            files
                .into_par_iter()
                .filter(is_edited)
                .map(|file| file.path),
        );
    }
    edited.sort();
    edited.dedup();
    Ok(edited)
}
