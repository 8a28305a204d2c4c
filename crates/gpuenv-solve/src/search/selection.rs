//! Applies the preferences one by one. Each that can be met becomes a rule for all that follow.

use std::collections::BTreeSet;

use gpuenv_model::Variant;

use crate::{
    candidates::{ids::NameId, pool::CandidatePool},
    policy::{
        constraints::HardConstraints,
        intent::{ANY_PRIORITY, Barrier, Goal, Intent, Role},
        ranking::{Rank, Ranking},
        variant_policy::VariantPolicy,
    },
    search::{
        resolver::{Purpose, Resolver},
        rules::{Answer, Conflict, Rule, Rules},
        step::{Stage, Step, steps_for},
        toolkit::{toolkit_of, toolkits_to_try},
        viable::ViableCandidates,
    },
};

/// A package that did not get the CUDA build that it was meant to.
pub(crate) struct Fallback {
    pub name: NameId,
    pub cause: FallbackCause,
}

pub(crate) enum FallbackCause {
    /// No CUDA build was tried.
    Barred(Barrier),
    /// These rules demand a CUDA build, and no acceptable answer meets them.
    Unsolvable(Rules),
}

/// The state of a selection, to return to after an attempt that turns out badly.
struct Checkpoint {
    rules: Rules,
    answer: Answer,
}

/// A search in progress: the best answer so far, and the rules that it is known to meet.
pub(crate) struct Selection<'a> {
    pool: &'a CandidatePool<'a>,
    constraints: &'a HardConstraints<'a>,
    policy: &'a VariantPolicy<'a>,
    ranking: &'a Ranking<'a>,
    resolver: &'a Resolver,
    roots: Vec<NameId>,
    rules: Rules,
    answer: Answer,
    applied: BTreeSet<Step>,
    /// The step that is being applied, for the log.
    purpose: Purpose,
}

impl<'a> Selection<'a> {
    /// Finds a first answer. The ranking leans towards the right variants, so that answer usually
    /// meets most preferences already.
    pub(crate) fn start(
        candidates: &ViableCandidates<'a>,
        resolver: &'a Resolver,
    ) -> Result<Self, Conflict> {
        let mut roots = candidates.constraints.root_names();
        roots.sort_by_key(|root| match candidates.policy.intent(*root) {
            Some(Intent {
                role: role @ Role::Framework(_),
                ..
            }) => role,
            _ => Role::Named,
        });
        let purpose = Purpose::FirstAnswer;
        let answer = resolver.solve(candidates, &roots, purpose)?;
        Ok(Self {
            pool: candidates.pool,
            constraints: candidates.constraints,
            policy: candidates.policy,
            ranking: candidates.ranking,
            resolver,
            roots,
            rules: Rules::default(),
            answer,
            applied: BTreeSet::new(),
            purpose,
        })
    }

    /// The strongest preference that is not yet applied. The steps are listed afresh each time,
    /// because a new answer may bring in packages with preferences of their own.
    pub(crate) fn next_step(&self) -> Option<Step> {
        steps_for(self.policy, &self.answer)
            .into_iter()
            .filter(|step| !self.applied.contains(step))
            .min()
    }

    /// Applies a preference, and tells if that leaves its package without its CUDA build.
    pub(crate) fn apply(&mut self, step: Step) -> Option<Fallback> {
        self.applied.insert(step);
        self.purpose = Purpose::Preference(step);
        match (step.stage, step.name) {
            (Stage::KeepInstalled, _) => self.keep_installed(),
            (Stage::BestToolkit, _) | (_, None) => self.settle_toolkit(),
            (Stage::SuitMachine, Some(name)) => self.suit_machine(name),
            (Stage::NewestVersion, Some(name)) => self.take_newest(name),
            (Stage::ReuseLocked, Some(name)) => self.reuse_locked(name),
            // The other stages differ only in when they settle a package's variant.
            (_, Some(name)) => return self.settle_variant(name),
        }
        None
    }

    pub(crate) fn into_answer(self) -> Answer {
        self.answer
    }

    /// Adopts the rules if some answer meets them. No solve is needed when the present one does.
    fn try_rules(&mut self, rules: Rules) -> bool {
        let candidates = ViableCandidates::new(self.ranking, &rules);
        let is_met_already = self.answer.values().all(|id| candidates.rules_allow(*id));
        if !is_met_already {
            let Ok(answer) = self.resolver.solve(&candidates, &self.roots, self.purpose) else {
                return false;
            };
            if self.evades_a_variant(&candidates, &answer) {
                return false;
            }
            self.answer = answer;
        }
        self.rules = rules;
        true
    }

    /// Whether the new answer gets round a package's variant by taking an older dependent that does
    /// without the package.
    fn evades_a_variant(&self, candidates: &ViableCandidates<'_>, new_answer: &Answer) -> bool {
        for &old in self.answer.values() {
            let went_back = match new_answer.get(&old.name) {
                Some(new) => self.pool.age(*new) > self.pool.age(old),
                None => false,
            };
            // A dependent that the rules themselves move may well need other packages.
            if !went_back || !candidates.rules_allow(old) {
                continue;
            }
            for dependency in self.constraints.depends(old) {
                if let Some(name) = dependency.name
                    && !new_answer.contains_key(&name)
                    && self.variant_matters(name)
                {
                    return true;
                }
            }
        }
        false
    }

    fn variant_matters(&self, name: NameId) -> bool {
        let Some(intent) = self.policy.intent(name) else {
            return false;
        };
        intent.has_both_variants && (intent.wants_cuda || intent.role.gets_gpu())
    }

    /// Tries to meet a goal. Either way, the result becomes a rule.
    fn pursue(&mut self, name: NameId, goal: Goal) -> bool {
        let is_met = self.try_rules(self.rules.with(name, Rule::Meet(goal)));
        if !is_met {
            self.rules.push(name, Rule::Miss(goal));
        }
        is_met
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            rules: self.rules.clone(),
            answer: self.answer.clone(),
        }
    }

    fn restore(&mut self, checkpoint: Checkpoint) {
        self.rules = checkpoint.rules;
        self.answer = checkpoint.answer;
    }

    fn settle_variant(&mut self, name: NameId) -> Option<Fallback> {
        let intent = self.policy.intent(name)?;
        if self.follows_leader_to_cpu(name, &intent) {
            self.pursue(name, Goal::CPU_FROM_ANY_CHANNEL);
            return None;
        }
        let rules_before = self.rules.clone();
        let is_met = match intent.goal {
            Some(goal) => self.pursue(name, goal),
            None => false,
        };

        let is_meant_for_gpu =
            intent.wants_cuda && intent.has_both_variants && self.constraints.has_gpu();
        if !is_meant_for_gpu {
            return None;
        }
        // In place of a CUDA build, a CPU build is better than one for another vendor's GPU.
        if !is_met && self.has_other_accelerator_builds(name) {
            self.pursue(name, Goal::CPU_FROM_ANY_CHANNEL);
        }
        let cause = match (intent.barrier, intent.goal) {
            (Some(barrier), _) => FallbackCause::Barred(barrier),
            (None, Some(goal)) if !is_met => {
                FallbackCause::Unsolvable(rules_before.with(name, Rule::Meet(goal)))
            }
            _ => return None,
        };
        Some(Fallback { name, cause })
    }

    /// Whether the package would get the GPU only for the sake of a leader that has not got it.
    fn follows_leader_to_cpu(&self, name: NameId, intent: &Intent) -> bool {
        let Role::Follows(leader) = intent.role else {
            return false;
        };
        if intent.keeps_installed {
            return false;
        }
        match self.answer.get(&leader) {
            Some(id) => self.policy.variant(*id) == Variant::Cpu,
            None => !self.policy.channel_ranks_cuda_first(name),
        }
    }

    fn has_other_accelerator_builds(&self, name: NameId) -> bool {
        self.pool
            .builds(name)
            .any(|id| self.policy.is_other_accelerator(self.policy.variant(id)))
    }

    /// Within the package's variant, prefers code for the newest device, or no CUDA libraries.
    fn suit_machine(&mut self, name: NameId) {
        // What is installed and not in question stays, even if a better build exists.
        if self.policy.favoured_build(name).is_some() && !self.policy.is_named_now(name) {
            return;
        }
        let cuda = self.policy.variant(self.answer[&name]) == self.pool.gpu_variant;
        let goal = match (cuda, self.constraints.has_gpu()) {
            (true, true) => Goal::KnowsGeneration,
            (false, false) => Goal::NoCudaLibraries,
            _ => return,
        };
        let same_variant = Goal::Variant {
            cuda,
            priority: ANY_PRIORITY,
        };
        let mut rules = self.rules.with(name, Rule::Meet(goal));
        rules.push(name, Rule::Meet(same_variant));
        self.try_rules(rules);
    }

    fn keep_installed(&mut self) {
        let mut rules = self.rules.clone();
        for name in self.pool.names() {
            if let Some(installed) = self.policy.favoured_build(name)
                && !self.policy.is_named_now(name)
            {
                rules.push(name, Rule::Only(installed));
            }
        }
        self.try_rules(rules);
    }

    /// Moves the package to a better rank for as long as an answer exists, and holds it there.
    fn take_newest(&mut self, name: NameId) {
        while let Some(&chosen) = self.answer.get(&name) {
            let rank = self.ranking.rank(chosen);
            if !self.try_better_rank(name, rank) {
                self.rules.push(name, Rule::NoWorseThan(rank));
                return;
            }
        }
    }

    fn try_better_rank(&mut self, name: NameId, rank: Rank) -> bool {
        let rules = self.rules.with(name, Rule::BetterThan(rank));
        if !self.can_be_installed(name, &rules) {
            return false;
        }
        let before = self.checkpoint();
        let is_met = self.try_rules(rules);
        // An answer without the package meets the rule too, but is no improvement.
        if is_met && self.answer.contains_key(&name) {
            return true;
        }
        self.restore(before);
        false
    }

    /// Whether the package has a build that fits the request under these rules.
    fn can_be_installed(&self, name: NameId, rules: &Rules) -> bool {
        let candidates = ViableCandidates::new(self.ranking, rules);
        let is_allowed =
            |id| candidates.rules_allow(id) && self.constraints.exclusion(id).is_none();
        let roots = [&[name], &self.roots[..]].concat();
        self.pool.builds(name).any(is_allowed)
            && self.resolver.is_solvable(&candidates, &roots, self.purpose)
    }

    fn settle_toolkit(&mut self) {
        for toolkit in toolkits_to_try(self.policy, &self.answer) {
            let before = self.checkpoint();
            let mut rules = self.rules.clone();
            rules.toolkit = Some(toolkit);
            // An answer without CUDA meets the rule too, but is no improvement.
            if self.try_rules(rules) && toolkit_of(self.pool, &self.answer).is_some() {
                return;
            }
            self.restore(before);
        }
    }

    fn reuse_locked(&mut self, name: NameId) {
        if let Some(locked) = self.policy.favoured_build(name) {
            self.try_rules(self.rules.with(name, Rule::Only(locked)));
        }
    }
}
