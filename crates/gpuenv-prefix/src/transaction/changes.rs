//! What a transaction is to do with packages and wheels.

use gpuenv_store::{cache::cached_package::CachedWheel, record::dist_name};
use rattler_conda_types::{PackageName, PackageRecord, RepoDataRecord};
use rustc_hash::{FxHashMap, FxHashSet};

use super::clobber::name_of;
use crate::{
    precedence::in_link_order,
    state::WheelState,
    wheels::{Wheel, python_info},
};

/// The difference between two sets of packages.
#[derive(Debug, Clone, Default)]
pub struct Changes {
    pub unlink: Vec<RepoDataRecord>,
    /// Each package comes after its dependencies, unless [`Self::link_in_order_of`] says otherwise.
    /// Of two that hold the same file, the later one wins.
    pub link: Vec<RepoDataRecord>,
}

impl Changes {
    /// `reinstall` picks installed packages that are to be put in afresh.
    pub fn between(
        installed: &[RepoDataRecord],
        wanted: &[RepoDataRecord],
        reinstall: impl Fn(&RepoDataRecord) -> bool,
    ) -> Self {
        let python_moves = python_moves(installed, wanted);
        let wanted_by_dist: FxHashMap<String, &RepoDataRecord> = wanted
            .iter()
            .map(|record| (dist_name(record), record))
            .collect();
        let mut staying = FxHashSet::default();
        let mut unlink = Vec::new();
        for old in installed {
            let dist = dist_name(old);
            let is_wanted = wanted_by_dist
                .get(&dist)
                .is_some_and(|new| is_same_archive(old, new));
            let moves_with_python = python_moves && old.package_record.noarch.is_python();
            if is_wanted && !reinstall(old) && !moves_with_python {
                staying.insert(dist);
            } else {
                unlink.push(old.clone());
            }
        }
        let mut link = in_link_order(wanted);
        link.retain(|record| !staying.contains(&dist_name(record)));
        Self {
            unlink,
            link: link.into_iter().cloned().collect(),
        }
    }

    /// Links the packages in the order in which they are listed here.
    pub fn link_in_order_of(&mut self, listed: &[RepoDataRecord]) {
        let positions = positions_by_name(listed);
        self.link
            .sort_by_key(|record| positions.get(name_of(record)).copied());
    }

    /// The packages to link, in their order if each comes after its dependencies, and else sorted so.
    pub(super) fn link_after_dependencies<'a>(
        &'a self,
        installed: &'a [RepoDataRecord],
    ) -> Vec<&'a RepoDataRecord> {
        let positions = positions_by_name(&self.link);
        let is_too_early = |(own, record): (usize, &RepoDataRecord)| {
            record.package_record.depends.iter().any(|spec| {
                let name = PackageName::from_matchspec_str_unchecked(spec);
                positions
                    .get(name.as_normalized())
                    .is_some_and(|position| *position > own)
            })
        };
        if !self.link.iter().enumerate().any(is_too_early) {
            return self.link.iter().collect();
        }
        // A package may depend on another by way of one that stays.
        let staying = installed
            .iter()
            .filter(|record| !positions.contains_key(name_of(record)));
        let mut sorted = PackageRecord::sort_topologically(staying.chain(&self.link).collect());
        sorted.retain(|record| positions.contains_key(name_of(record)));
        sorted
    }

    pub fn is_empty(&self) -> bool {
        self.unlink.is_empty() && self.link.is_empty()
    }
}

fn positions_by_name(records: &[RepoDataRecord]) -> FxHashMap<&str, usize> {
    records.iter().map(name_of).zip(0..).collect()
}

/// Whether the interpreter or its `site-packages` will be at another path.
fn python_moves(installed: &[RepoDataRecord], wanted: &[RepoDataRecord]) -> bool {
    match (python_info(installed), python_info(wanted)) {
        (Some(old), Some(new)) => {
            old.site_packages_path != new.site_packages_path || old.path != new.path
        }
        (None, None) => false,
        _ => true,
    }
}

fn is_same_archive(old: &RepoDataRecord, new: &RepoDataRecord) -> bool {
    match (old.package_record.sha256, new.package_record.sha256) {
        (Some(old_hash), Some(new_hash)) => old_hash == new_hash,
        _ => old.url == new.url,
    }
}

pub struct WheelToLink<'a> {
    pub wheel: &'a CachedWheel,
    /// Whether the user asked for it, rather than another wheel.
    pub is_requested: bool,
    /// The archive's URL, if it did not come from an index (PEP 610). It is recorded as it is, so
    /// it must hold no secret.
    pub direct_url: Option<&'a str>,
    /// Files that are installed and removed with it, each by its path in `site-packages`.
    pub added_files: Vec<(String, Vec<u8>)>,
}

/// The default changes no wheel.
#[derive(Clone, Copy, Default)]
pub struct WheelChanges<'a> {
    /// One that a conda package owns loses its files, though that package may stay.
    pub unlink: &'a [Wheel],
    pub link: &'a [WheelToLink<'a>],
    /// What the new revision is to remember, if that changes.
    pub state: Option<&'a WheelState>,
}

/// Whether one of the wheels is the distribution with this normal name.
pub(super) fn brings(wheels: &[WheelToLink<'_>], name: &str) -> bool {
    wheels.iter().any(|arriving| arriving.wheel.name == name)
}
