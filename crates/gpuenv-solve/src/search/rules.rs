//! The decisions that bind a solve, and what that solve gives.

use std::collections::BTreeMap;

use gpuenv_model::CudaVersion;
use rustc_hash::FxHashMap;

use crate::{
    candidates::{
        dependency::Dependency,
        ids::{BuildId, NameId},
    },
    policy::{
        constraints::HardConstraints,
        intent::Goal,
        ranking::{Rank, Ranking},
    },
};

/// A decision about a package, which holds if the package is installed at all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    Meet(Goal),
    /// The goal is known to be out of reach, so builds that meet it need not be tried again.
    Miss(Goal),
    BetterThan(Rank),
    NoWorseThan(Rank),
    Only(BuildId),
}

impl Rule {
    pub(crate) fn allows(self, id: BuildId, ranking: &Ranking<'_>) -> bool {
        match self {
            Self::Meet(goal) => ranking.policy.meets(id, goal),
            Self::Miss(goal) => !ranking.policy.meets(id, goal),
            Self::BetterThan(rank) => ranking.rank(id) < rank,
            Self::NoWorseThan(rank) => ranking.rank(id) <= rank,
            Self::Only(only) => id == only,
        }
    }

    /// How the rule settles its package, as a phrase that follows the package's name.
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::Meet(Goal::Variant { cuda: true, .. }) => "as a GPU build",
            Self::Meet(Goal::Variant { cuda: false, .. }) => "as a CPU build",
            Self::Meet(_) => "as built for this machine",
            Self::Miss(_) => "in the only variant that can be installed",
            Self::BetterThan(_) => "at a newer version",
            Self::NoWorseThan(_) => "at its chosen version",
            Self::Only(_) => "as it is installed",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Rules {
    pub by_name: FxHashMap<NameId, Vec<Rule>>,
    /// The toolkit that every build must work with.
    pub toolkit: Option<CudaVersion>,
}

impl Rules {
    pub(crate) fn push(&mut self, name: NameId, rule: Rule) {
        self.by_name.entry(name).or_default().push(rule);
    }

    /// A copy with one more rule.
    pub(crate) fn with(&self, name: NameId, rule: Rule) -> Self {
        let mut rules = self.clone();
        rules.push(name, rule);
        rules
    }
}

/// The chosen build of each package.
pub(crate) type Answer = BTreeMap<NameId, BuildId>;

#[derive(Default)]
pub(crate) struct Conflict {
    /// Some of the dependencies that lead to it, one in each line. It may be empty.
    pub description: String,
}

/// A chosen build's dependency on another package.
pub(crate) struct Demand<'a> {
    pub dependent: BuildId,
    pub dependency: &'a Dependency,
}

/// For each name, what the builds of the answer demand of it.
pub(crate) fn demands<'a>(
    constraints: &HardConstraints<'a>,
    answer: &Answer,
) -> FxHashMap<NameId, Vec<Demand<'a>>> {
    let mut by_name: FxHashMap<NameId, Vec<Demand<'a>>> = FxHashMap::default();
    for &dependent in answer.values() {
        for dependency in constraints.depends(dependent) {
            if let Some(name) = dependency.name {
                let demand = Demand {
                    dependent,
                    dependency,
                };
                by_name.entry(name).or_default().push(demand);
            }
        }
    }
    by_name
}
