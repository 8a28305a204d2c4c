//! Tests a claim by solving a changed problem, within a budget.

use std::cell::Cell;

use elsa::FrozenVec;
use gpuenv_model::Variant;

use crate::{
    candidates::{ids::BuildId, pool::CandidatePool},
    policy::{constraints::HardConstraints, ranking::Ranking, variant_policy::VariantPolicy},
    problem::Problem,
    search::{
        resolver::{Purpose, Resolver},
        rules::{Answer, Conflict},
        viable::ViableCandidates,
    },
};

/// A plan for more specs than this is not kept waiting for its reasons.
const MAX_SPECS_OF_SMALL_REQUEST: usize = 12;
const SOLVES_FOR_VERSIONS: usize = 6;
const SOLVES_FOR_FALLBACKS: usize = 20;
/// For a failure or for `why`, where the explanation is all that the user gets.
const SOLVES_FOR_THOROUGH_ANSWER: usize = 100;

/// Runs a whole selection.
pub(crate) type Select = for<'a> fn(&'a Ranking<'a>, &'a Resolver) -> Option<Answer>;

/// How much an explanation may cost.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// Only the answer is read.
    None,
    Brief,
    Thorough,
}

/// What a trial is about. Each topic has its own budget, so that one cannot starve another.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Version,
    Fallback,
    Conflict,
}

/// The claim could not be tested, so it must not be made.
pub(super) struct OverBudget;

pub(crate) struct Trials<'a> {
    pool: &'a CandidatePool<'a>,
    select: Select,
    /// Indexed by `Topic`.
    solves_left: [Cell<usize>; 3],
    // Trials share the pool, with all that it has decoded, so their layers must live as long.
    problems: FrozenVec<Box<Problem>>,
    constraints: FrozenVec<Box<HardConstraints<'a>>>,
    policies: FrozenVec<Box<VariantPolicy<'a>>>,
    rankings: FrozenVec<Box<Ranking<'a>>>,
    resolvers: FrozenVec<Box<Resolver>>,
}

impl<'a> Trials<'a> {
    pub(crate) fn new(
        pool: &'a CandidatePool<'a>,
        problem: &Problem,
        effort: Effort,
        select: Select,
    ) -> Self {
        Self {
            pool,
            select,
            solves_left: budgets(problem, effort).map(Cell::new),
            problems: FrozenVec::new(),
            constraints: FrozenVec::new(),
            policies: FrozenVec::new(),
            rankings: FrozenVec::new(),
            resolvers: FrozenVec::new(),
        }
    }

    /// Builds the layers for a problem, which costs no solve. `None` if it is refused outright.
    pub(super) fn pose(&'a self, problem: Problem) -> Option<&'a Ranking<'a>> {
        let problem = self.problems.push_get(Box::new(problem));
        let constraints = HardConstraints::new(self.pool, problem).ok()?;
        let constraints = self.constraints.push_get(Box::new(constraints));
        let policy = self
            .policies
            .push_get(Box::new(VariantPolicy::new(constraints)));
        Some(self.rankings.push_get(Box::new(Ranking::new(policy))))
    }

    /// The conflict of a problem, if it has no answer at all.
    pub(super) fn conflict(&'a self, problem: Problem) -> Result<Option<Conflict>, OverBudget> {
        if problem.specs.is_empty() {
            return Ok(None);
        }
        self.spend(Topic::Conflict)?;
        let Some(ranking) = self.pose(problem) else {
            return Ok(Some(Conflict::default()));
        };
        let candidates = ViableCandidates::without_rules(ranking);
        let roots = candidates.constraints.root_names();
        let resolver = Resolver::default();
        let solved = resolver.solve(&candidates, &roots, Purpose::SmallerConflict);
        resolver
            .verdict(candidates.constraints.problem.solver)
            .map_err(|_| OverBudget)?;
        Ok(solved.err())
    }

    /// What a user would get for the problem, if anything.
    pub(super) fn answer(
        &'a self,
        topic: Topic,
        problem: Problem,
    ) -> Result<Option<Answer>, OverBudget> {
        if problem.specs.is_empty() {
            return Ok(Some(Answer::new()));
        }
        self.spend(topic)?;
        let resolver = self.resolvers.push_get(Box::default());
        let solver = problem.solver;
        let answer = self
            .pose(problem)
            .and_then(|ranking| (self.select)(ranking, resolver));
        resolver.verdict(solver).map_err(|_| OverBudget)?;
        Ok(answer)
    }

    /// Whether the problem has an answer that takes no CUDA build from the environment.
    pub(super) fn has_acceptable_answer(&'a self, problem: Problem) -> Result<bool, OverBudget> {
        let pool = self.pool;
        let is_loss = |id: &BuildId| {
            let was_cuda = pool.installed(id.name).is_some_and(|old| pool.is_cuda(old));
            was_cuda && pool.variants(id.name)[id.index] == Variant::Cpu
        };
        let answer = self.answer(Topic::Conflict, problem)?;
        Ok(answer.is_some_and(|answer| !answer.values().any(is_loss)))
    }

    fn spend(&self, topic: Topic) -> Result<(), OverBudget> {
        let left = &self.solves_left[topic as usize];
        left.set(left.get().checked_sub(1).ok_or(OverBudget)?);
        Ok(())
    }
}

/// The number of solves for each topic.
fn budgets(problem: &Problem, effort: Effort) -> [usize; 3] {
    let is_small = problem.specs.len() <= MAX_SPECS_OF_SMALL_REQUEST;
    // A fallback then stops the command, or takes something from a working environment.
    let is_fallback_grave = problem.require_gpu || !problem.installed.is_empty();
    let thorough = SOLVES_FOR_THOROUGH_ANSWER;
    match effort {
        Effort::None => [0; 3],
        Effort::Brief if is_small => [SOLVES_FOR_VERSIONS, SOLVES_FOR_FALLBACKS, thorough],
        Effort::Brief if is_fallback_grave => [0, SOLVES_FOR_FALLBACKS, thorough],
        Effort::Brief => [0, 0, thorough],
        Effort::Thorough => [thorough; 3],
    }
}
