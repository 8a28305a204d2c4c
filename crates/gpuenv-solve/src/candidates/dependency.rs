//! One `depends` or `constrains` entry, which is parsed only when something asks for its details.

use std::{cell::OnceCell, ops::Range};

use gpuenv_index::name_of_spec;
use gpuenv_model::{CudaRange, CudaVersion, facts::FACTS};
use rattler_conda_types::{MatchSpec, ParseMatchSpecOptions, RepodataRevision, VersionSpec};

use crate::candidates::ids::{BuildId, DependencyId, NameId};

/// Dependency chains are followed this far, which no real channel reaches and the stack allows.
pub(crate) const MAX_DEPTH: usize = 200;

/// The virtual package that stands for the driver.
pub(crate) const DRIVER: &str = "__cuda";
/// The virtual package that stands for the weakest device.
pub(crate) const DEVICE: &str = "__cuda_arch";

pub(crate) struct Dependency {
    pub id: DependencyId,
    pub text: String,
    /// `None` when the pool does not know the name.
    pub name: Option<NameId>,
    /// Whether it names one of CUDA's own packages.
    pub on_cuda_part: bool,
    matcher: OnceCell<Option<Box<MatchSpec>>>,
    /// The cache of `CandidatePool::matching`.
    pub(super) matching: OnceCell<Matching>,
    /// The cache of `CandidatePool::cuda_only`.
    pub(super) cuda_only: OnceCell<Option<CudaOnly>>,
}

/// The builds that satisfy a dependency.
pub(super) enum Matching {
    /// Positions among the package's builds. Most specs admit such a run, which may be long.
    Run(Range<usize>),
    Scattered(Box<[BuildId]>),
}

/// What is common to the builds that satisfy a dependency, when all of them are CUDA builds.
#[derive(Debug, Clone, Copy)]
pub(super) struct CudaOnly {
    /// The smallest range that holds the ranges of them all.
    pub range: CudaRange,
    /// The toolkit that they were built with, if that is the same for all.
    pub toolkit: Option<CudaVersion>,
}

impl Dependency {
    pub(super) fn new(id: DependencyId, text: &str, name: Option<NameId>) -> Self {
        Self {
            id,
            text: text.to_owned(),
            name,
            on_cuda_part: FACTS.packages.is_cuda_part(name_of_spec(text)),
            matcher: OnceCell::new(),
            matching: OnceCell::new(),
            cuda_only: OnceCell::new(),
        }
    }

    pub(crate) fn name_text(&self) -> &str {
        name_of_spec(&self.text)
    }

    /// `None` when the text is not a valid spec.
    pub(crate) fn matcher(&self) -> Option<&MatchSpec> {
        self.matcher
            .get_or_init(|| parse_dependency(&self.text).map(Box::new))
            .as_deref()
    }

    pub(crate) fn version_spec(&self) -> Option<&VersionSpec> {
        self.matcher()?.version.as_ref()
    }

    /// The extras of the package that it asks for.
    pub(crate) fn extras(&self) -> &[String] {
        if !self.text.contains('[') {
            return &[];
        }
        let extras = self.matcher().and_then(|matcher| matcher.extras.as_deref());
        extras.unwrap_or_default()
    }

    pub(crate) fn is_virtual(&self) -> bool {
        self.text.starts_with("__")
    }

    /// Whether it holds only under a condition, such as the presence of another package.
    pub(crate) fn is_conditional(&self) -> bool {
        // A condition needs one of these characters, so most entries need not be parsed.
        if !self.text.contains(['[', ';']) {
            return false;
        }
        self.matcher()
            .is_some_and(|matcher| matcher.condition.is_some())
    }
}

pub(super) fn parse_dependency(text: &str) -> Option<MatchSpec> {
    let options = ParseMatchSpecOptions::lenient().with_repodata_revision(RepodataRevision::V3);
    MatchSpec::from_str(text, options).ok()
}
