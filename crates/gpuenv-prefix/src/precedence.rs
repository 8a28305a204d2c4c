//! Who gets a path that several packages or wheels hold.
//!
//! The winner follows from what is installed, and not from the order in which it came. A revision, a
//! lock and a clone therefore all give the same files. From weakest to strongest:
//!
//! 1. conda's packages, each after those that it depends on, and otherwise by name, as conda links
//!    them into a new environment;
//! 2. wheels, by name, except that a project's GPU twin, such as `onnxruntime-gpu`, comes last.

use std::collections::BTreeSet;

use gpuenv_store::{DiskError, relative_path::is_bytecode};
use rattler_conda_types::{PackageName, PackageRecord, RepoDataRecord};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{environment::Environment, wheels::Wheel};

/// The packages from weakest to strongest.
pub(crate) fn in_link_order<'a>(
    records: impl IntoIterator<Item = &'a RepoDataRecord>,
) -> Vec<&'a RepoDataRecord> {
    let mut records = Vec::from_iter(records);
    records.sort_by_key(|record| &record.package_record.name);
    let mut records = PackageRecord::sort_topologically(records);
    let mut depths: FxHashMap<&str, usize> = FxHashMap::default();
    for record in &records {
        let depends = record.package_record.depends.iter();
        let below = depends.filter_map(|spec| {
            depths.get(PackageName::from_matchspec_str_unchecked(spec).as_normalized())
        });
        depths.insert(
            record.package_record.name.as_normalized(),
            below.max().map_or(0, |deepest| deepest + 1),
        );
    }
    records.sort_by_key(|record| {
        (
            depths[record.package_record.name.as_normalized()],
            &record.package_record.name,
        )
    });
    records
}

/// A key that sorts wheels from weakest to strongest.
pub fn wheel_precedence(name: &str) -> impl Ord + use<> {
    (name.ends_with("-gpu"), name.to_owned())
}

/// An installed conda package or wheel.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Package(&'a RepoDataRecord),
    Wheel(&'a Wheel),
}

impl Environment {
    /// Which of the `staying` have to be put in afresh when the `leaving` go, by their positions.
    ///
    /// They are those with another file at one of the same paths, since the one on disk may be the
    /// one that goes.
    pub fn uncovered(
        &self,
        leaving: &[Holder<'_>],
        staying: &[Holder<'_>],
    ) -> Result<BTreeSet<usize>, DiskError> {
        let mut vacated = FxHashMap::default();
        for holder in leaving {
            for (path, hash) in self.hashed_files(*holder)? {
                vacated.entry(path).or_insert_with(Vec::new).push(hash);
            }
        }
        if vacated.is_empty() {
            return Ok(BTreeSet::new());
        }
        let is_uncovered = |holder: &Holder<'_>| {
            let differs = |(path, hash): &(String, _)| {
                vacated
                    .get(path)
                    .is_some_and(|others| others.iter().any(|other| other != hash))
            };
            Ok(self.hashed_files(*holder)?.iter().any(differs))
        };
        let verdicts: Vec<bool> = staying
            .par_iter()
            .map(is_uncovered)
            .collect::<Result<_, DiskError>>()?;
        Ok((0..staying.len())
            .filter(|position| verdicts[*position])
            .collect())
    }

    fn hashed_files(&self, holder: Holder<'_>) -> Result<Vec<(String, Option<String>)>, DiskError> {
        let mut files: Vec<_> = match holder {
            Holder::Package(record) => self
                .files(record)?
                .into_iter()
                .map(|file| (file.path, file.sha256))
                .collect(),
            Holder::Wheel(wheel) => self
                .listed_by_wheel(wheel)
                .into_iter()
                .map(|file| (file.path, file.sha256.map(hex::encode)))
                .collect(),
        };
        files.retain(|(path, _)| !is_bytecode(path));
        Ok(files)
    }
}
