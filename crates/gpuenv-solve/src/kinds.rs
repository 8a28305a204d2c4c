//! The solver's classification, for packages that are given rather than solved for.
//!
//! An environment or a lock holds one build of each name. That build alone cannot show what other
//! builds would satisfy a dependency, so only a dependency that is tied to its dependent, by version
//! or by build string, passes its kind on.

use std::collections::BTreeMap;

use gpuenv_index::Catalog;
use gpuenv_model::{CudaVersion, Variant, facts::FACTS};
use rattler_conda_types::RepoDataRecord;

use crate::candidates::{
    dependency::{Dependency, MAX_DEPTH},
    evidence::Evidence,
    ids::BuildId,
    package::InstalledRecords,
    pool::CandidatePool,
};

/// What one package is built for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    pub variant: Variant,
    /// The toolkit that it was built with.
    pub toolkit: Option<CudaVersion>,
    /// It is one of CUDA's own packages, rather than a user of them.
    pub is_part_of_cuda: bool,
}

impl Kind {
    const NEUTRAL: Self = Self {
        variant: Variant::Neutral,
        toolkit: None,
        is_part_of_cuda: false,
    };
    const CPU: Self = Self {
        variant: Variant::Cpu,
        ..Self::NEUTRAL
    };
}

/// The kinds of packages that are installed together.
#[derive(Debug, Clone, Default)]
pub struct Kinds {
    by_name: BTreeMap<String, Kind>,
}

impl Kinds {
    pub fn of(records: &[RepoDataRecord]) -> Self {
        let catalog = Catalog::default();
        let installed = InstalledRecords::new(records);
        let pool = CandidatePool::new(&catalog, &installed);
        let mut kinds = Self::default();
        for id in pool.names().filter_map(|name| pool.installed(name)) {
            kinds.learn(&pool, id, 0);
        }
        kinds
    }

    /// A package that is not among them is neutral.
    pub fn get(&self, name: &str) -> Kind {
        self.by_name.get(name).copied().unwrap_or(Kind::NEUTRAL)
    }

    pub fn variants(&self) -> impl Iterator<Item = (&str, Variant)> {
        self.by_name
            .iter()
            .map(|(name, kind)| (name.as_str(), kind.variant))
    }

    pub fn has(&self, variant: Variant) -> bool {
        self.by_name.values().any(|kind| kind.variant == variant)
    }

    fn learn(&mut self, pool: &CandidatePool<'_>, id: BuildId, depth: usize) -> Kind {
        let name = pool.name(id.name);
        if self.by_name.contains_key(name) || depth > MAX_DEPTH {
            return self.get(name);
        }
        // A package that is reached again through a dependency cycle says nothing about itself.
        self.by_name.insert(name.to_owned(), Kind::NEUTRAL);
        let kind = self.judge(pool, id, depth);
        self.by_name.insert(name.to_owned(), kind);
        kind
    }

    fn judge(&mut self, pool: &CandidatePool<'_>, id: BuildId, depth: usize) -> Kind {
        let class = pool.class(id);
        let own = Kind {
            variant: class.evidence.variant(),
            toolkit: class.toolkit,
            is_part_of_cuda: class.evidence == Evidence::PartOfCuda,
        };
        let is_backend = |dependency: &Dependency| pool.is_tied_to_version(id, dependency);
        let mut kinds_below = |is_tie: &dyn Fn(&Dependency) -> bool| -> Vec<Kind> {
            pool.depends(id)
                .filter(|dependency| is_tie(dependency))
                .filter_map(|dependency| pool.installed(dependency.name?))
                .map(|below| self.learn(pool, below, depth + 1))
                .collect()
        };
        match class.evidence {
            // A CPU build that is released in step with a framework has code of its own.
            Evidence::SaysCpu => {
                let wraps = |dependency: &Dependency| {
                    is_backend(dependency) && !is_framework(dependency.name_text())
                };
                first_cuda(&kinds_below(&wraps)).unwrap_or(own)
            }
            Evidence::SaysCuda if !class.mentions_cuda => {
                let backends = kinds_below(&is_backend);
                if backends.contains(&Kind::CPU) && first_cuda(&backends).is_none() {
                    Kind::CPU
                } else {
                    own
                }
            }
            Evidence::Through(_) if !class.mentions_cuda => {
                let is_tie =
                    |dependency: &Dependency| is_backend(dependency) || names_build(dependency);
                first_cuda(&kinds_below(&is_tie)).unwrap_or(Kind::NEUTRAL)
            }
            // A framework is known to have CUDA builds, beside which an unmarked one is for the CPU.
            Evidence::Nothing if is_framework(pool.name(id.name)) => Kind::CPU,
            _ => own,
        }
    }
}

/// The kind that the first CUDA build among these gives to a package above it.
fn first_cuda(kinds: &[Kind]) -> Option<Kind> {
    let kind = kinds.iter().find(|kind| kind.variant == Variant::CUDA)?;
    Some(Kind {
        is_part_of_cuda: false,
        ..*kind
    })
}

fn is_framework(name: &str) -> bool {
    FACTS
        .packages
        .frameworks
        .iter()
        .any(|framework| framework == name)
}

fn names_build(dependency: &Dependency) -> bool {
    let build = dependency
        .matcher()
        .and_then(|matcher| matcher.build.as_ref());
    build.is_some_and(|build| build.to_string() != "*")
}
