//! A finished selection, and the questions about it that several explanations share.

use std::{cell::RefCell, collections::BTreeMap};

use gpuenv_model::Variant;

use crate::{
    candidates::{
        dependency::Dependency,
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    explain::{limit::Limit, obstacle::Obstacle, trial::Trials},
    policy::{
        constraints::HardConstraints, intent::Role, ranking::Ranking, variant_policy::VariantPolicy,
    },
    search::rules::{Answer, Demand, demands},
};

/// Whether a newer build of the same variant, among those that its own specs allow, could be had.
#[derive(Clone)]
pub(super) enum Newness {
    /// None can be installed on the target, even alone.
    Newest,
    /// One can, but it ranks lower than the chosen build.
    Outranked,
    /// The chosen build is the installed or locked one, which this command does not update.
    Kept,
    /// Without the holders, the request gives `newer`.
    HeldBack { holders: Vec<Limit>, newer: BuildId },
    /// The budget did not allow finding out.
    Untested,
}

pub(crate) struct Outcome<'a> {
    pub pool: &'a CandidatePool<'a>,
    pub constraints: &'a HardConstraints<'a>,
    pub policy: &'a VariantPolicy<'a>,
    pub ranking: &'a Ranking<'a>,
    pub answer: Answer,
    /// The packages that did not get the CUDA build that they were meant to, and why.
    pub fallbacks: BTreeMap<NameId, Obstacle>,
    pub trials: &'a Trials<'a>,
    pub(super) newness: RefCell<BTreeMap<NameId, Newness>>,
}

impl<'a> Outcome<'a> {
    pub(crate) fn new(
        ranking: &'a Ranking<'a>,
        answer: Answer,
        fallbacks: BTreeMap<NameId, Obstacle>,
        trials: &'a Trials<'a>,
    ) -> Self {
        let policy = ranking.policy;
        Self {
            pool: policy.constraints.pool,
            constraints: policy.constraints,
            policy,
            ranking,
            answer,
            fallbacks,
            trials,
            newness: RefCell::default(),
        }
    }

    /// The package's build, if the answer holds the package.
    pub(crate) fn chosen(&self, name: NameId) -> Option<BuildId> {
        self.answer.get(&name).copied()
    }

    /// The build of the package that a dependency names, if the answer holds that package.
    pub(crate) fn chosen_for(&self, dependency: &Dependency) -> Option<BuildId> {
        self.chosen(dependency.name?)
    }

    pub(crate) fn got_cuda_build(&self, name: NameId) -> bool {
        self.chosen(name)
            .is_some_and(|id| self.policy.variant(id) == self.pool.gpu_variant)
    }

    /// What the chosen builds demand of a package.
    pub(crate) fn demands_on(&self, name: NameId) -> Vec<Demand<'a>> {
        let mut by_name = demands(self.constraints, &self.answer);
        by_name.remove(&name).unwrap_or_default()
    }

    /// The first demand on a package that none of these builds of it satisfies.
    pub(crate) fn demand_against(&self, name: NameId, builds: &[BuildId]) -> Option<Demand<'a>> {
        self.demands_on(name).into_iter().find(|demand| {
            let satisfies = |id: &BuildId| self.pool.satisfies(demand.dependency, *id);
            !builds.iter().any(satisfies)
        })
    }

    /// Whether the build is a wrapper of a backend, at any depth, that got a CUDA build.
    pub(crate) fn has_cuda_backend(&self, wrapper: BuildId) -> bool {
        let mut backends = Vec::new();
        let mut pending = vec![wrapper];
        while let Some(id) = pending.pop() {
            for dependency in self.pool.backends(id) {
                let Some(backend) = self.chosen_for(dependency) else {
                    continue;
                };
                let is_seen = backend.name == wrapper.name || backends.contains(&backend.name);
                if !is_seen && !self.is_companion_of(wrapper, backend.name) {
                    backends.push(backend.name);
                    pending.push(backend);
                }
            }
        }
        backends.iter().any(|name| self.got_cuda_build(*name))
    }

    /// A CPU build that is tied to a framework's version does not wrap that framework, because it
    /// has code of its own. torchaudio, which is released in step with pytorch, is an example.
    fn is_companion_of(&self, id: BuildId, other: NameId) -> bool {
        if self.policy.variant(id) != Variant::Cpu {
            return false;
        }
        let intent = self.policy.intent(other);
        intent.is_some_and(|intent| matches!(intent.role, Role::Framework(_)))
    }
}
