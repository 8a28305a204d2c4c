//! Limits that channels leave out: those that tie the toolkit's parts to its version, and known breaks.

use std::cell::{OnceCell, RefCell};

use gpuenv_model::{
    CudaVersion,
    facts::{FACTS, KnownBreak},
};
use rattler_conda_types::{RangeOperator, VersionSpec};
use rustc_hash::FxHashMap;

use crate::{
    candidates::{
        dependency::Dependency,
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    cuda_range::major_minor,
};

// Ties the toolkit's parts to its version where their channel does not.
//
// On NVIDIA's channel, `cuda-toolkit` 11.8 asks only for `cuda-nvcc >=11.8.89`, so a plain solve
// takes the newest nvcc. Here such builds get the `constrains` entries that they lack. A part stays
// free if the channels, or the user's own specs, leave no build of the fitting version.

pub(super) struct ToolkitParts<'a> {
    pool: &'a CandidatePool<'a>,
    /// The packages whose version is the toolkit's, sorted.
    anchors: Vec<NameId>,
    /// The parts that are numbered after the toolkit, and have builds that nothing ties to it.
    loose: OnceCell<Vec<NameId>>,
    /// The entries that hold the loose parts to each toolkit.
    ties: RefCell<FxHashMap<CudaVersion, Vec<&'a Dependency>>>,
}

impl<'a> ToolkitParts<'a> {
    pub(super) fn new(pool: &'a CandidatePool<'a>) -> Self {
        let is_anchor = |name: &NameId| FACTS.packages.toolkit_versioned.contains(pool.name(*name));
        Self {
            pool,
            anchors: pool.names().filter(is_anchor).collect(),
            loose: OnceCell::new(),
            ties: RefCell::default(),
        }
    }

    /// The `constrains` entries that the build lacks. `is_allowed` tells what the user's specs leave.
    pub(super) fn implied_by(
        &self,
        id: BuildId,
        is_allowed: &dyn Fn(BuildId) -> bool,
    ) -> Vec<&'a Dependency> {
        if self.anchors.binary_search(&id.name).is_err() {
            return Vec::new();
        }
        let pool = self.pool;
        let can_be_met =
            |entry: &&Dependency| pool.matching(entry).iter().any(|id| is_allowed(*id));
        let toolkit = major_minor(pool.version(id));
        let mut entries = self
            .ties
            .borrow_mut()
            .entry(toolkit)
            .or_insert_with(|| self.ties_to(toolkit).filter(can_be_met).collect())
            .clone();
        let libraries = pool
            .depends(id)
            .filter_map(|stated| self.release_of_library(stated));
        entries.extend(libraries.filter(can_be_met));
        entries
    }

    fn ties_to(&self, toolkit: CudaVersion) -> impl Iterator<Item = &'a Dependency> {
        let pool = self.pool;
        let loose = self
            .loose
            .get_or_init(|| pool.names().filter(|name| self.is_loose(*name)).collect());
        loose
            .iter()
            .map(move |name| pool.intern(&format!("{} {toolkit}.*", pool.name(*name))))
    }

    fn is_loose(&self, name: NameId) -> bool {
        let pool = self.pool;
        let is_untied = |id: BuildId| {
            let range = pool.class(id).range;
            range.low != range.high
        };
        FACTS.packages.is_numbered_part(pool.name(name)) && pool.builds(name).any(is_untied)
    }

    /// A library such as cuFFT has version numbers of its own. The toolkit's lower bound on it,
    /// as in `libcufft >=10.9.0.58`, names the release that belongs to that toolkit: `10.9.0.*`.
    fn release_of_library(&self, stated: &Dependency) -> Option<&'a Dependency> {
        let name = stated.name_text();
        if !stated.on_cuda_part || FACTS.packages.is_numbered_part(name) {
            return None;
        }
        let VersionSpec::Range(RangeOperator::GreaterEquals, bound) = stated.version_spec()? else {
            return None;
        };
        // A shorter bound is a true minimum rather than one release's number.
        if bound.segment_count() < 4 {
            return None;
        }
        let bound = bound.to_string();
        let (release, _build) = bound.rsplit_once('.')?;
        Some(self.pool.intern(&format!("{name} {release}.*")))
    }
}

/// One row of the facts file, as it applies to this pool.
pub(super) struct Cap<'a> {
    pub fact: &'static KnownBreak,
    package: NameId,
    pub dependency: &'a Dependency,
}

impl<'a> Cap<'a> {
    /// The caps that can be met by a build that the user allows. So a user's own spec wins.
    pub(super) fn all(
        pool: &'a CandidatePool<'a>,
        is_allowed: impl Fn(BuildId) -> bool,
    ) -> Vec<Self> {
        let mut caps = Vec::new();
        for fact in &FACTS.known_breaks {
            let Some(package) = pool.find(&fact.package) else {
                continue;
            };
            let cap = Self {
                fact,
                package,
                dependency: pool.intern(&fact.needs),
            };
            let is_needed = pool.builds(package).any(|id| cap.binds(pool, id));
            if is_needed
                && pool
                    .matching(cap.dependency)
                    .iter()
                    .any(|id| is_allowed(*id))
            {
                caps.push(cap);
            }
        }
        caps
    }

    /// Whether the build is one of those that break.
    pub(super) fn binds(&self, pool: &CandidatePool<'_>, id: BuildId) -> bool {
        if id.name != self.package {
            return false;
        }
        let channel = pool.channel(id).trim_end_matches('/').rsplit('/').next();
        channel == Some(self.fact.channel.as_str())
            && pool
                .depends(id)
                .any(|stated| stated.name_text() == self.dependency.name_text())
    }
}
