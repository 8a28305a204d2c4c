//! The ever looser forms of one spec, and which of them the channels can meet.

use std::collections::BTreeSet;

use gpuenv_index::{Block, Catalog, Damaged};
use gpuenv_model::facts::FACTS;
use gpuenv_solve::{Problem, Spec, markers::Marker};
use rattler_conda_types::Subdir;

use super::{
    concession::{Concession, minor_version, pins_build},
    foreign::foreign_system,
};

/// Rung 0 is the spec as it is written, and each further rung makes the next concession.
pub(super) struct Ladder {
    pub written: Spec,
    /// In their order.
    concessions: Vec<Concession>,
    /// The strictest rung that is worth a solve.
    pub floor: usize,
    /// No build matches even the last rung.
    pub is_hopeless: bool,
}

impl Ladder {
    pub(super) fn concession_at(&self, rung: usize) -> Option<Concession> {
        self.concessions.get(rung.checked_sub(1)?).copied()
    }

    /// `None` if the package is given up.
    pub(super) fn spec_at(&self, rung: usize) -> Option<Spec> {
        match self.concession_at(rung) {
            Some(concession) => concession.apply(&self.written),
            None => Some(self.written.clone()),
        }
    }

    /// The loosest rung with no greater concession than this, unless the floor lies beyond it.
    pub(super) fn rung_for(&self, greatest: Concession) -> usize {
        let allowed = self.concessions.partition_point(|next| *next <= greatest);
        allowed.max(self.floor)
    }
}

/// A ladder for each of the problem's specs that is from a file.
pub(super) fn ladders(
    catalog: &Catalog<'_>,
    problem: &Problem,
    is_from_file: impl Fn(&Spec) -> bool,
    platform: Subdir,
) -> Result<Vec<Ladder>, Damaged> {
    let mut specs = problem.specs.clone();
    specs.retain(is_from_file);
    let mut dependencies = BTreeSet::new();
    for spec in &specs {
        for (_, bytes) in catalog.blocks(&spec.name) {
            dependencies.extend(Block::dependency_names(bytes)?);
        }
    }
    let builder = Builder {
        catalog,
        problem,
        platform,
        dependencies,
    };
    specs.into_iter().map(|spec| builder.ladder(spec)).collect()
}

struct Builder<'a> {
    catalog: &'a Catalog<'a>,
    problem: &'a Problem,
    platform: Subdir,
    /// What any build of the file's packages depends on.
    dependencies: BTreeSet<&'a str>,
}

impl Builder<'_> {
    fn ladder(&self, written: Spec) -> Result<Ladder, Damaged> {
        let mut ladder = Ladder {
            concessions: self.concessions(&written),
            written,
            floor: 0,
            is_hopeless: false,
        };
        // The solver needs no package to meet these.
        if Marker::of(&ladder.written).is_some() || ladder.written.name.starts_with("__") {
            return Ok(ladder);
        }
        while let Some(spec) = ladder.spec_at(ladder.floor)
            && !self.has_match(&spec)?
        {
            if ladder.floor == ladder.concessions.len() {
                ladder.is_hopeless = true;
                break;
            }
            ladder.floor += 1;
        }
        Ok(ladder)
    }

    fn concessions(&self, spec: &Spec) -> Vec<Concession> {
        let mut concessions = Vec::new();
        // Brackets may hold any field, which a rewritten spec would lose.
        if spec.text.contains('[') || spec.name.starts_with("__") {
            return concessions;
        }
        if spec.matcher.build.is_some() {
            concessions.push(Concession::Build);
        }
        if self.is_dispensable(spec) {
            concessions.push(Concession::Package);
            return concessions;
        }
        if minor_version(spec).is_some() {
            concessions.push(Concession::Patch);
        }
        if is_routine_export(spec) && self.dependencies.contains(spec.name.as_str()) {
            concessions.push(Concession::Version);
        }
        concessions
    }

    /// A name that was typed by hand and is unknown may be misspelt, and so is never dropped.
    fn is_dispensable(&self, spec: &Spec) -> bool {
        let is_unknown = self.catalog.blocks(&spec.name).next().is_none();
        foreign_system(&spec.name, self.platform).is_some()
            || FACTS.packages.channel_plumbing.contains(&spec.name)
            || (is_unknown && is_routine_export(spec))
    }

    fn has_match(&self, spec: &Spec) -> Result<bool, Damaged> {
        if spec.matches_any(&self.problem.installed) {
            return Ok(true);
        }
        let matcher = &spec.matcher;
        for (_, bytes) in self.catalog.blocks(&spec.name) {
            let block = Block::decode(bytes)?;
            let is_wanted_version = |text: &&str| match &matcher.version {
                Some(wanted) => text.parse().is_ok_and(|version| wanted.matches(&version)),
                None => true,
            };
            let wanted_versions: Vec<_> = block.versions.iter().map(is_wanted_version).collect();
            let has_build = block.listings.iter().any(|listing| {
                let build = matcher.build.as_ref();
                wanted_versions[listing.version as usize]
                    && build.is_none_or(|wanted| wanted.matches(listing.build))
            });
            if has_build {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether an export wrote the spec, for a package that does not define the environment.
fn is_routine_export(spec: &Spec) -> bool {
    let facts = &FACTS.packages;
    let is_defining = spec.name == facts.interpreter
        || facts.frameworks.contains(&spec.name)
        || Marker::of(spec).is_some();
    pins_build(spec) && !is_defining
}
