//! What the selection needs of a solver, and the check that each of its answers goes through.
//!
//! All rules about GPUs lie above this seam. A back end only finds builds that fit together, among
//! those that the rules leave and in the order that the ranking gives.

use gpuenv_model::CudaRange;

use crate::{
    candidates::ids::NameId,
    search::{
        rules::{Answer, Conflict},
        viable::ViableCandidates,
    },
};

/// One solve.
pub(super) struct Question<'q, 'a> {
    pub candidates: &'q ViableCandidates<'a>,
    /// The packages that the answer must hold. Where two cannot both have their best build, the
    /// earlier one should.
    pub roots: &'q [NameId],
    /// Otherwise any answer will do.
    pub wants_best: bool,
    /// A conflict has to be put into words.
    pub wants_account: bool,
}

pub(super) enum NoAnswer {
    Conflict(Conflict),
    /// It is not known whether there is one.
    GaveUp,
}

/// A back end lives as long as one ranking, and may keep what it learns from question to question.
pub(super) trait Backend {
    fn solve(&mut self, question: &Question<'_, '_>) -> Result<Answer, NoAnswer>;
}

/// What is wrong with an answer, by the records alone.
pub(super) fn fault_in(answer: &Answer, question: &Question<'_, '_>) -> Option<String> {
    let candidates = question.candidates;
    let (pool, constraints) = (candidates.pool, candidates.constraints);
    if let Some(root) = question
        .roots
        .iter()
        .find(|root| !answer.contains_key(root))
    {
        return Some(format!("it lacks {}", pool.name(*root)));
    }
    let mut toolkits = candidates
        .rules()
        .toolkit
        .map_or(CudaRange::ANY, CudaRange::exactly);
    for &id in answer.values() {
        let fault = |clause: String| Some(format!("{} {clause}", pool.label(id)));
        if let Some(cause) = constraints.exclusion(id) {
            return fault(cause.clause());
        }
        if !candidates.rules_allow(id) {
            return fault("had been ruled out".into());
        }
        for dependency in constraints
            .depends(id)
            .filter(|dependency| !dependency.is_conditional())
        {
            let is_met = match dependency.name.and_then(|name| answer.get(&name)) {
                _ if dependency.is_virtual() => {
                    constraints.machine.unmet_dependency(dependency).is_none()
                }
                Some(chosen) => pool.satisfies(dependency, *chosen),
                None => false,
            };
            if !is_met {
                return fault(format!("needs `{}`", dependency.text));
            }
        }
        for entry in constraints.constrains(id) {
            let is_met = match entry.name.and_then(|name| answer.get(&name)) {
                _ if entry.is_virtual() => constraints.machine.unmet_constraint(entry).is_none(),
                Some(chosen) => pool.satisfies(entry, *chosen),
                None => true,
            };
            if !is_met {
                return fault(format!("allows only `{}`", entry.text));
            }
        }
        match toolkits.intersect(constraints.machine.usable_range(id)) {
            Some(shared) => toolkits = shared,
            None if constraints.problem.no_deps => {}
            None => return fault("is for another CUDA than the rest".into()),
        }
    }
    None
}
