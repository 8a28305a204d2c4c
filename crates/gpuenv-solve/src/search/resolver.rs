//! The way into the back ends. It checks each answer, and counts and logs each attempt.

use std::{
    cell::{Cell, RefCell},
    time::Instant,
};

use crate::{
    candidates::{ids::NameId, pool::CandidatePool},
    error::SolveError,
    policy::ranking::RankingId,
    problem::SolverName,
    search::{
        backend::{Backend, NoAnswer, Question, fault_in},
        rattler::Rattler,
        rules::{Answer, Conflict},
        solver::Knowledge,
        step::Step,
        viable::ViableCandidates,
    },
};

/// What a solve is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    FirstAnswer,
    Preference(Step),
    /// It tests whether a conflict remains without one of its specs, so any answer will do.
    SmallerConflict,
}

impl Purpose {
    fn describe(self, pool: &CandidatePool<'_>) -> String {
        match self {
            Self::FirstAnswer => "a first answer".to_owned(),
            Self::Preference(step) => step.describe(pool),
            Self::SmallerConflict => "the request without one of its specs".to_owned(),
        }
    }
}

/// Solves. Further solves under the same `Ranking` cost far less than the first.
#[derive(Default)]
pub(crate) struct Resolver {
    attempts: Cell<usize>,
    backend: RefCell<Option<(RankingId, Box<dyn Backend>)>>,
    /// Once the back end has given up or erred, every question fails at once.
    failure: RefCell<Option<String>>,
}

impl Resolver {
    pub(crate) fn attempts(&self) -> usize {
        self.attempts.get()
    }

    /// Whatever was concluded from this resolver's answers is void if this is an error.
    pub(crate) fn verdict(&self, solver: SolverName) -> Result<(), SolveError> {
        let Some(message) = self.failure.borrow().clone() else {
            return Ok(());
        };
        let other = match solver {
            SolverName::Gpuenv => "rattler",
            SolverName::Rattler => "gpuenv",
        };
        Err(SolveError::GaveUp {
            message,
            hint: format!("try `--solver {other}`, or ask for fewer packages at once"),
        })
    }

    /// The best answer that holds the roots, and is made of viable builds. Where two roots cannot
    /// both have their best build, the earlier one does.
    pub(crate) fn solve(
        &self,
        candidates: &ViableCandidates<'_>,
        roots: &[NameId],
        purpose: Purpose,
    ) -> Result<Answer, Conflict> {
        let question = Question {
            candidates,
            roots,
            wants_best: !matches!(purpose, Purpose::SmallerConflict),
            wants_account: !matches!(purpose, Purpose::Preference(_)),
        };
        self.attempt(&question, purpose)
    }

    /// Whether `solve` would find an answer.
    pub(crate) fn is_solvable(
        &self,
        candidates: &ViableCandidates<'_>,
        roots: &[NameId],
        purpose: Purpose,
    ) -> bool {
        let question = Question {
            candidates,
            roots,
            wants_best: false,
            wants_account: false,
        };
        self.attempt(&question, purpose).is_ok()
    }

    fn attempt(&self, question: &Question<'_, '_>, purpose: Purpose) -> Result<Answer, Conflict> {
        if self.failure.borrow().is_some() {
            return Err(Conflict::default());
        }
        let started = Instant::now();
        let outcome = self.ask_backend(question);
        self.attempts.set(self.attempts.get() + 1);
        tracing::debug!(
            tries = purpose.describe(question.candidates.pool).as_str(),
            solved = outcome.is_ok(),
            ms = started.elapsed().as_millis(),
            "solver attempt"
        );
        let failure = match outcome {
            Ok(answer) => match fault_in(&answer, question) {
                None => return Ok(answer),
                Some(fault) => format!("the solver's answer is wrong, and is not used: {fault}"),
            },
            Err(NoAnswer::Conflict(conflict)) => return Err(conflict),
            Err(NoAnswer::GaveUp) => format!(
                "the solver gave up on finding {}: there are too many ways to combine the builds",
                purpose.describe(question.candidates.pool)
            ),
        };
        self.failure.replace(Some(failure));
        Err(Conflict::default())
    }

    fn ask_backend(&self, question: &Question<'_, '_>) -> Result<Answer, NoAnswer> {
        let candidates = question.candidates;
        let id = &candidates.ranking.id;
        let mut slot = self.backend.borrow_mut();
        slot.take_if(|(owner, _)| owner != id);
        let (_, backend) = slot.get_or_insert_with(|| {
            let backend: Box<dyn Backend> = match candidates.constraints.problem.solver {
                SolverName::Gpuenv => Box::new(Knowledge::new(candidates)),
                SolverName::Rattler => Box::new(Rattler::default()),
            };
            (id.clone(), backend)
        });
        backend.solve(question)
    }
}
