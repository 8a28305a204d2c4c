//! Finds how far each spec has to be loosened.
//!
//! What no build matches is loosened without a solve. If that is not enough, all specs make one
//! kind of concession after another until there is an answer. Then as many as possible are taken
//! back, the greatest first, and many in one solve.

use std::collections::{BTreeMap, VecDeque};

use gpuenv_index::Catalog;
use gpuenv_solve::{Problem, SolveFailure};

use super::{concession::Concession, ladder::Ladder};

const ORDER: [Concession; 4] = [
    Concession::Build,
    Concession::Package,
    Concession::Patch,
    Concession::Version,
];
/// For each kind of concession. Those that have not been tried by then stay made.
const MAX_SOLVES_TO_TAKE_BACK: usize = 32;

/// The concession that each spec has to make, by its text. Where nothing leads to an answer, all
/// are made, so that the error names only what `--relax` cannot help.
pub(super) fn least_concessions(
    catalog: &Catalog<'_>,
    problem: &Problem,
    ladders: &[Ladder],
) -> BTreeMap<String, Concession> {
    let mut search = Search {
        catalog,
        problem,
        ladders,
        rungs: ladders.iter().map(|ladder| ladder.floor).collect(),
    };
    if ladders.iter().any(|ladder| ladder.is_hopeless) {
        search.rungs = search.rungs_for(Concession::Version);
    } else if search.descend() {
        for concession in ORDER.into_iter().rev() {
            search.take_back(concession);
        }
    }

    let mut concessions = BTreeMap::new();
    for (ladder, rung) in ladders.iter().zip(search.rungs) {
        if let Some(concession) = ladder.concession_at(rung) {
            concessions.insert(ladder.written.text.clone(), concession);
        }
    }
    concessions
}

struct Search<'a> {
    catalog: &'a Catalog<'a>,
    problem: &'a Problem,
    ladders: &'a [Ladder],
    /// One for each ladder.
    rungs: Vec<usize>,
}

impl Search<'_> {
    fn rungs_for(&self, greatest: Concession) -> Vec<usize> {
        let ladders = self.ladders.iter();
        ladders.map(|ladder| ladder.rung_for(greatest)).collect()
    }

    /// Loosens all specs together, and tells whether that has led to an answer.
    fn descend(&mut self) -> bool {
        if self.solve(&self.rungs).is_ok() {
            return true;
        }
        for concession in ORDER {
            let looser = self.rungs_for(concession);
            if looser != self.rungs {
                self.rungs = looser;
                if self.solve(&self.rungs).is_ok() {
                    return true;
                }
            }
        }
        false
    }

    /// Moves ladders one rung back from this concession, as long as there is still an answer.
    fn take_back(&mut self, concession: Concession) {
        let may_move = |index: &usize| {
            let (ladder, rung) = (&self.ladders[*index], self.rungs[*index]);
            rung > ladder.floor && ladder.concession_at(rung) == Some(concession)
        };
        let all: Vec<_> = (0..self.ladders.len()).filter(may_move).collect();
        let mut groups = VecDeque::from([all]);
        for _ in 0..MAX_SOLVES_TO_TAKE_BACK {
            groups.retain(|group| !group.is_empty());
            let Some(group) = groups.pop_front() else {
                return;
            };
            let mut stricter = self.rungs.clone();
            for index in &group {
                stricter[*index] -= 1;
            }
            match self.solve(&stricter) {
                Ok(()) => self.rungs = stricter,
                Err(_) if group.len() == 1 => {}
                Err(failure) => {
                    let (innocent, suspects) = self.split(group, &stricter, &failure);
                    groups.push_front(innocent);
                    groups.push_back(suspects);
                }
            }
        }
    }

    /// Parts a group into those that the failure does not blame and those that it does. Where that
    /// tells nothing, the parts are halves.
    fn split(
        &self,
        mut group: Vec<usize>,
        rungs: &[usize],
        failure: &SolveFailure,
    ) -> (Vec<usize>, Vec<usize>) {
        let is_blamed = |index: &usize| {
            let spec = self.ladders[*index].spec_at(rungs[*index]);
            spec.is_some_and(|spec| failure.blamed.contains(&spec.text))
        };
        let (blamed, others): (Vec<_>, Vec<_>) = group.iter().copied().partition(is_blamed);
        if blamed.is_empty() || others.is_empty() {
            let second_half = group.split_off(group.len() / 2);
            return (group, second_half);
        }
        (others, blamed)
    }

    fn solve(&self, rungs: &[usize]) -> Result<(), SolveFailure> {
        let mut loosened = BTreeMap::new();
        for (ladder, rung) in self.ladders.iter().zip(rungs) {
            loosened.insert(&ladder.written.text, ladder.spec_at(*rung));
        }
        let mut problem = self.problem.clone();
        problem.specs.clear();
        for spec in &self.problem.specs {
            match loosened.get(&spec.text) {
                Some(Some(looser)) => problem.specs.push(looser.clone()),
                Some(None) => {
                    problem.named.remove(&spec.name);
                }
                None => problem.specs.push(spec.clone()),
            }
        }
        gpuenv_solve::solve(self.catalog, &problem, &|_| {}).map(drop)
    }
}
