//! Asks which build one package would get if parts of the request were left out.

use crate::{
    candidates::ids::{BuildId, NameId},
    explain::{
        limit::{Limit, problem_within},
        outcome::Outcome,
        trial::{OverBudget, Topic},
    },
    problem::Problem,
    search::viable::ViableCandidates,
};

pub(super) struct WhatIf<'o, 'a> {
    pub outcome: &'o Outcome<'a>,
    pub name: NameId,
    pub topic: Topic,
    /// The limits that every question keeps.
    pub fixed: Vec<Limit>,
}

impl<'a> WhatIf<'_, 'a> {
    /// The package's build under these limits. Where they do not bring the package, it is asked for.
    pub(super) fn build_within(&self, limits: &[Limit]) -> Result<Option<BuildId>, OverBudget> {
        let Some(answer) = self
            .outcome
            .trials
            .answer(self.topic, self.problem(limits))?
        else {
            return Ok(None);
        };
        match answer.get(&self.name) {
            Some(id) => Ok(Some(*id)),
            None => self.build_for(self.asking_for_package(limits)),
        }
    }

    pub(super) fn build_for(&self, problem: Problem) -> Result<Option<BuildId>, OverBudget> {
        let answer = self.outcome.trials.answer(self.topic, problem)?;
        Ok(answer.and_then(|answer| answer.get(&self.name).copied()))
    }

    /// The request for the package and nothing else.
    pub(super) fn alone(&self) -> Problem {
        self.asking_for_package(&[])
    }

    /// The builds that the target alone leaves. This costs no solve.
    pub(super) fn candidates_alone(&self) -> Option<ViableCandidates<'a>> {
        let ranking = self.outcome.trials.pose(self.alone())?;
        Some(ViableCandidates::without_rules(ranking))
    }

    fn problem(&self, limits: &[Limit]) -> Problem {
        let limits = [&self.fixed, limits].concat();
        problem_within(self.outcome.constraints.problem, &limits)
    }

    fn asking_for_package(&self, limits: &[Limit]) -> Problem {
        let mut problem = self.problem(limits);
        let package = self.outcome.pool.name(self.name);
        problem.specs.extend(package.parse().ok());
        problem
    }
}
