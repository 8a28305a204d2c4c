//! The builds that remain once the hard constraints and the decisions so far are applied.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rustc_hash::FxHashMap;

use crate::{
    candidates::{
        dependency::{Dependency, MAX_DEPTH},
        ids::{BuildId, DependencyId},
        pool::CandidatePool,
    },
    policy::{
        cause::Cause, constraints::HardConstraints, ranking::Ranking, variant_policy::VariantPolicy,
    },
    search::rules::Rules,
};

/// Why a build cannot be installed.
pub(crate) enum Blocker<'a> {
    Own(Cause),
    /// Builds match the dependency, but none of them can be installed.
    Dependency(&'a Dependency),
}

/// Which builds are viable, and which dependencies a viable build satisfies.
#[derive(Default)]
pub(super) struct Verdicts {
    builds: RefCell<FxHashMap<BuildId, bool>>,
    dependencies: RefCell<FxHashMap<DependencyId, bool>>,
}

/// Judges builds under one set of rules, when asked, and remembers its verdicts.
pub(crate) struct ViableCandidates<'a> {
    pub pool: &'a CandidatePool<'a>,
    pub constraints: &'a HardConstraints<'a>,
    pub policy: &'a VariantPolicy<'a>,
    pub ranking: &'a Ranking<'a>,
    rules: Rules,
    verdicts: Rc<Verdicts>,
    /// How many builds are being judged, each as a dependency of the one before.
    depth: Cell<usize>,
}

impl<'a> ViableCandidates<'a> {
    pub(crate) fn new(ranking: &'a Ranking<'a>, rules: &Rules) -> Self {
        let policy = ranking.policy;
        Self {
            pool: policy.constraints.pool,
            constraints: policy.constraints,
            policy,
            ranking,
            rules: rules.clone(),
            verdicts: Rc::default(),
            depth: Cell::new(0),
        }
    }

    /// The builds that the hard constraints alone leave.
    pub(crate) fn without_rules(ranking: &'a Ranking<'a>) -> Self {
        Self::new(ranking, &Rules::default())
    }

    /// The same, going on from `verdicts_without_rules`.
    pub(super) fn with_verdicts(ranking: &'a Ranking<'a>, verdicts: Rc<Verdicts>) -> Self {
        Self {
            verdicts,
            ..Self::without_rules(ranking)
        }
    }

    /// What is known so far of the builds that the hard constraints alone leave.
    pub(super) fn verdicts_without_rules(&self) -> Rc<Verdicts> {
        if self.rules.by_name.is_empty() && self.rules.toolkit.is_none() {
            Rc::clone(&self.verdicts)
        } else {
            Rc::default()
        }
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Whether the rules leave the build itself, whatever becomes of its dependencies.
    pub(crate) fn rules_allow(&self, id: BuildId) -> bool {
        self.broken_rule(id).is_none()
    }

    /// The phrase of the first rule that the build breaks.
    fn broken_rule(&self, id: BuildId) -> Option<&'static str> {
        if let Some(toolkit) = self.rules.toolkit
            && !self.constraints.machine.usable_range(id).contains(toolkit)
        {
            return Some("as built for another toolkit");
        }
        let rules = self.rules.by_name.get(&id.name)?;
        let broken = rules.iter().find(|rule| !rule.allows(id, self.ranking))?;
        Some(broken.phrase())
    }

    /// False only if the build can be in no answer. It looks at each dependency alone, and leaves
    /// conflicts between them to the solver.
    pub(crate) fn is_viable(&self, id: BuildId) -> bool {
        if let Some(known) = self.verdicts.builds.borrow().get(&id) {
            return *known;
        }
        // A build counts as viable while it is being judged, so that a dependency cycle ends.
        self.verdicts.builds.borrow_mut().insert(id, true);
        self.depth.set(self.depth.get() + 1);
        let is_viable = if !self.rules_allow(id) {
            false
        } else if self.depth.get() > MAX_DEPTH {
            self.constraints.exclusion(id).is_none()
        } else {
            self.blocker(id).is_none()
        };
        self.depth.set(self.depth.get() - 1);
        self.verdicts.builds.borrow_mut().insert(id, is_viable);
        is_viable
    }

    /// Those of the builds that are viable.
    pub(crate) fn viable_among(&self, builds: &[BuildId]) -> Vec<BuildId> {
        let builds = builds.iter().copied();
        builds.filter(|id| self.is_viable(*id)).collect()
    }

    fn is_satisfiable(&self, dependency: &Dependency) -> bool {
        if let Some(known) = self.verdicts.dependencies.borrow().get(&dependency.id) {
            return *known;
        }
        let verdict = if dependency.is_virtual() {
            self.constraints
                .machine
                .unmet_dependency(dependency)
                .is_none()
        } else {
            let matching = self.pool.matching(dependency);
            matching.iter().any(|id| self.is_viable(*id))
        };
        self.verdicts
            .dependencies
            .borrow_mut()
            .insert(dependency.id, verdict);
        verdict
    }

    /// Why the build cannot be installed, if it cannot.
    pub(crate) fn blocker(&self, id: BuildId) -> Option<Blocker<'a>> {
        if let Some(cause) = self.constraints.exclusion(id) {
            return Some(Blocker::Own(cause));
        }
        if let Some(how) = self.broken_rule(id) {
            let name = self.pool.name(id.name).to_owned();
            return Some(Blocker::Own(Cause::Settled { name, how }));
        }
        if let Some(dependency) = self.unsatisfiable_dependency(id) {
            return Some(self.blocker_for(dependency));
        }
        self.constraints
            .constrains(id)
            .find_map(|entry| self.unmet_constraint(entry))
            .map(Blocker::Own)
    }

    /// The request's own packages are looked at first, since they rule out the most and make the
    /// best explanations.
    fn unsatisfiable_dependency(&self, id: BuildId) -> Option<&'a Dependency> {
        let unconditional = || {
            let depends = self.constraints.depends(id);
            depends.filter(|dependency| !dependency.is_conditional())
        };
        let on_roots = unconditional().filter(|dependency| self.is_on_root(dependency));
        let on_others = unconditional().filter(|dependency| !self.is_on_root(dependency));
        on_roots
            .chain(on_others)
            .find(|dependency| !self.is_satisfiable(dependency))
    }

    fn blocker_for(&self, unsatisfiable: &'a Dependency) -> Blocker<'a> {
        if unsatisfiable.is_virtual()
            && let Some(cause) = self.constraints.machine.unmet_dependency(unsatisfiable)
        {
            Blocker::Own(cause)
        } else if self.pool.matching(unsatisfiable).is_empty() {
            Blocker::Own(Cause::Missing(unsatisfiable.text.clone()))
        } else {
            Blocker::Dependency(unsatisfiable)
        }
    }

    /// A `constrains` entry is sure to matter only for a package that is sure to be there.
    fn unmet_constraint(&self, entry: &Dependency) -> Option<Cause> {
        if entry.is_virtual() {
            return self.constraints.machine.unmet_constraint(entry);
        }
        if !self.is_on_root(entry) {
            return None;
        }
        let allowed = self.pool.matching(entry);
        if allowed
            .iter()
            .any(|id| self.constraints.matches_request(*id))
        {
            return None;
        }
        Some(Cause::Constrains(entry.text.clone()))
    }

    fn is_on_root(&self, dependency: &Dependency) -> bool {
        dependency
            .name
            .is_some_and(|name| self.constraints.is_root(name))
    }
}
