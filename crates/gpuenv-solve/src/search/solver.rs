//! Answers one question after another about the same problem, and keeps what it learns.
//!
//! A question is some roots and some rules. They are only decided, at the first level, so no clause
//! depends on them. An answer takes two passes. `find_any` goes first for the packages that have
//! caused conflicts, which is the quick way to an answer or to the proof that there is none.
//! `improve` then goes from the roots down, and gives each package the best build that fits.

use std::{ops::Range, rc::Rc};

use gpuenv_model::CudaRange;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    candidates::{
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    policy::ranking::Ranking,
    search::{
        agenda::{Agenda, Detail},
        backend::{Backend, NoAnswer, Question},
        encoding::{Demand, Encoding, Meaning},
        logic::{Literal, Values},
        order::BuildOrder,
        rules::{Answer, Conflict, Rule, Rules},
        viable::{Verdicts, ViableCandidates},
    },
};

/// The reasoner's level that holds the roots, the rules and what `improve` has settled.
const QUESTION_LEVEL: usize = 1;

/// One question is given up after this many looks at a clause. A request for five frameworks on
/// conda-forge needs some fifty thousand for its hardest.
const STEPS_FOR_ONE_QUESTION: u64 = 400_000_000;

/// What outlasts a question. It holds for one `Ranking` only.
pub(super) struct Knowledge {
    encoding: Encoding,
    orders: FxHashMap<NameId, BuildOrder>,
    /// The builds that each rule forbids.
    forbidden: FxHashMap<NameId, Vec<(Rule, Values)>>,
    /// Which builds are viable without rules.
    verdicts: Rc<Verdicts>,
}

impl Knowledge {
    pub(super) fn new(candidates: &ViableCandidates<'_>) -> Self {
        Self {
            encoding: Encoding::new(candidates.pool.names().len()),
            orders: FxHashMap::default(),
            forbidden: FxHashMap::default(),
            verdicts: candidates.verdicts_without_rules(),
        }
    }
}

impl Backend for Knowledge {
    fn solve(&mut self, question: &Question<'_, '_>) -> Result<Answer, NoAnswer> {
        let Question {
            candidates, roots, ..
        } = *question;
        let mut solver = Solver::new(candidates.ranking, self);
        let mut answer = solver.find_any(roots, candidates.rules());
        if question.wants_best {
            answer = answer.map(|answer| solver.improve(roots, answer));
        }
        let reasoner = &solver.known.encoding.reasoner;
        tracing::debug!(
            conflicts = reasoner.conflicts - solver.earlier_conflicts,
            steps = solver.steps(),
            "search"
        );
        if solver.steps() > STEPS_FOR_ONE_QUESTION {
            return Err(NoAnswer::GaveUp);
        }
        answer.ok_or_else(|| {
            let description = if question.wants_account {
                describe_conflict(candidates.pool, &reasoner.grounds_of_conflict())
            } else {
                String::new()
            };
            NoAnswer::Conflict(Conflict { description })
        })
    }
}

struct Solver<'k, 'a> {
    candidates: ViableCandidates<'a>,
    known: &'k mut Knowledge,
    /// The number of conflicts before this question.
    earlier_conflicts: usize,
    earlier_steps: u64,
}

impl<'k, 'a> Solver<'k, 'a> {
    pub(crate) fn new(ranking: &'a Ranking<'a>, known: &'k mut Knowledge) -> Self {
        Self {
            candidates: ViableCandidates::with_verdicts(ranking, Rc::clone(&known.verdicts)),
            earlier_conflicts: known.encoding.reasoner.conflicts,
            earlier_steps: known.encoding.reasoner.steps,
            known,
        }
    }

    fn steps(&self) -> u64 {
        self.known.encoding.reasoner.steps - self.earlier_steps
    }

    /// Some answer that holds the roots and meets the rules.
    pub(crate) fn find_any(&mut self, roots: &[NameId], rules: &Rules) -> Option<Answer> {
        let premises = self.premises(roots, rules);
        self.known.encoding.reasoner.retreat_to(0);
        self.search_under(&premises)
    }

    fn premises(&mut self, roots: &[NameId], rules: &Rules) -> Vec<Literal> {
        let constraints = self.candidates.constraints;
        let encoding = &mut self.known.encoding;
        let mut premises = Vec::new();
        for &root in roots {
            premises.push(encoding.installed_as(root, &constraints.requested_builds(root)));
            for spec in constraints.specs_of(root) {
                let extras = spec.matcher.extras.iter().flatten();
                premises.extend(extras.map(|extra| encoding.asks_for(root, extra)));
            }
        }
        premises.extend(
            rules
                .toolkit
                .map(|toolkit| encoding.toolkit_in(toolkit, toolkit)),
        );
        for (&name, rules) in &rules.by_name {
            for &rule in rules {
                let forbidden = self.forbidden_by(name, rule);
                premises.push(self.known.encoding.among(name, forbidden).negated());
            }
        }
        premises
    }

    fn forbidden_by(&mut self, name: NameId, rule: Rule) -> Values {
        let known = self.known.forbidden.entry(name).or_default();
        if let Some((_, builds)) = known.iter().find(|(other, _)| *other == rule) {
            return builds.clone();
        }
        let builds = self.candidates.pool.builds(name);
        let forbidden = builds.filter(|id| !rule.allows(*id, self.candidates.ranking));
        let forbidden: Values = forbidden.map(|id| id.index).collect();
        known.push((rule, forbidden.clone()));
        forbidden
    }

    /// Opens a level with these decisions, and searches for an answer above it.
    fn search_under(&mut self, decisions: &[Literal]) -> Option<Answer> {
        let reasoner = &mut self.known.encoding.reasoner;
        reasoner.propagate().ok()?;
        reasoner.open_level();
        let floor = reasoner.level();
        if !decisions.iter().all(|literal| reasoner.decide(literal)) {
            return None;
        }
        loop {
            if self.steps() > STEPS_FOR_ONE_QUESTION {
                return None;
            }
            let reasoner = &mut self.known.encoding.reasoner;
            while let Err(conflict) = reasoner.propagate() {
                if !reasoner.learn(conflict, floor) {
                    return None;
                }
            }
            let Some(name) = self.next_to_decide() else {
                return Some(self.answer());
            };
            if let Some(id) = self.best_build(name) {
                let encoding = &mut self.known.encoding;
                let choice = encoding.installed_as(name, &[id]);
                encoding.reasoner.open_level();
                encoding.reasoner.decide(&choice);
            }
        }
    }

    /// The open package that has had most to do with conflicts. Until this question has had one,
    /// it is the one that was needed first, since that order tends to leave nothing to improve.
    fn next_to_decide(&self) -> Option<NameId> {
        let encoding = &self.known.encoding;
        let reasoner = &encoding.reasoner;
        let mut open = encoding.required().filter(|&(name, variable)| {
            let only = reasoner.domain(variable).single();
            !only.is_some_and(|index| encoding.is_encoded(BuildId { name, index }))
        });
        let next = if reasoner.conflicts == self.earlier_conflicts {
            open.next()
        } else {
            open.min_by(|(_, a), (_, b)| reasoner.activity(*b).total_cmp(&reasoner.activity(*a)))
        };
        next.map(|(name, _)| name)
    }

    fn answer(&self) -> Answer {
        let encoding = &self.known.encoding;
        let chosen = encoding.required().filter_map(|(name, variable)| {
            let index = encoding.reasoner.domain(variable).single()?;
            Some((name, BuildId { name, index }))
        });
        chosen.collect()
    }

    /// The best build of a required package that nothing rules out yet. It is `None` if looking for
    /// that has added clauses whose consequences must be drawn first.
    fn best_build(&mut self, name: NameId) -> Option<BuildId> {
        let candidates = &self.candidates;
        let constraints = candidates.constraints;
        let Knowledge {
            encoding, orders, ..
        } = &mut *self.known;
        let order = orders
            .entry(name)
            .or_insert_with(|| BuildOrder::new(candidates, name));
        let variable = encoding.variable(name);

        let mut unviable = Vec::new();
        let mut from = 0;
        let best = loop {
            let domain = encoding.reasoner.domain(variable);
            let Some((place, id)) = order.find(from, |index| domain.contains(index)) else {
                break None;
            };
            from = place + 1;
            if !encoding.is_encoded(id) {
                // Viability is judged last, because it reads everything that the build leads to.
                let is_excluded = constraints.exclusion(id).is_some();
                if !is_excluded && !encoding.add_demands(constraints, id) {
                    break None;
                }
                if !encoding.is_possible(id) {
                    continue;
                }
                if is_excluded || !candidates.is_viable(id) {
                    unviable.push(id.index);
                    continue;
                }
                if !encoding.finish(constraints, id) {
                    break None;
                }
            }
            match order.refine(candidates, place) {
                Some(start_of_rank) => from = start_of_rank,
                None => break Some(id),
            }
        };
        if !unviable.is_empty() {
            encoding.rule_out(name, unviable.into_iter().collect());
        }
        if encoding.reasoner.is_at_rest() {
            best
        } else {
            None
        }
    }

    /// Makes the answer that `find_any` has just given the best one.
    pub(crate) fn improve(&mut self, roots: &[NameId], mut answer: Answer) -> Answer {
        self.known.encoding.reasoner.retreat_to(QUESTION_LEVEL);
        let mut agenda = Agenda::new(self.candidates.constraints, roots, &answer);
        while let Some((name, detail)) = agenda.take_next().or_else(|| self.unlisted(&agenda)) {
            while let Some(&chosen) = answer.get(&name)
                && let Some(better) = self.answer_with_better(chosen, detail)
            {
                answer = better;
                agenda.follow(&answer);
            }
            let Some(&id) = answer.get(&name) else {
                break;
            };
            if self.settle(id, detail).is_none() {
                break;
            }
            if detail == Detail::Build {
                agenda.add_needs_of(id);
            }
        }
        answer
    }

    /// A package that only a condition or an extra brings in.
    fn unlisted(&self, agenda: &Agenda<'_, '_>) -> Option<(NameId, Detail)> {
        let required = self.known.encoding.required().map(|(name, _)| name);
        let name = required.filter(|name| !agenda.has_listed(*name)).min()?;
        Some((name, Detail::Build))
    }

    /// An answer that keeps all that is settled, and has a better rank or build than this one.
    fn answer_with_better(&mut self, chosen: BuildId, detail: Detail) -> Option<Answer> {
        let best = loop {
            self.known.encoding.reasoner.propagate().ok()?;
            if let Some(best) = self.best_build(chosen.name) {
                break best;
            }
        };
        if best == chosen {
            return None;
        }
        let places = self.places_as_good_as(chosen, detail)?;
        let better = self.at_places(chosen.name, 0..places.start)?;
        let answer = self.search_under(&[better]);
        self.known.encoding.reasoner.retreat_to(QUESTION_LEVEL);
        answer
    }

    /// Holds the package to the build or to its rank. That cannot fail for a build of the answer.
    fn settle(&mut self, id: BuildId, detail: Detail) -> Option<()> {
        let places = self.places_as_good_as(id, detail)?;
        let choice = self.at_places(id.name, places)?;
        let reasoner = &mut self.known.encoding.reasoner;
        reasoner.decide(&choice);
        reasoner.propagate().ok()
    }

    fn places_as_good_as(&mut self, id: BuildId, detail: Detail) -> Option<Range<usize>> {
        let order = self.known.orders.get_mut(&id.name)?;
        match detail {
            Detail::Rank => Some(order.places_of_rank(&self.candidates, id)),
            Detail::Build => order
                .place_of(&self.candidates, id)
                .map(|place| place..place + 1),
        }
    }

    /// The literal that the package has one of the builds at these places in its order.
    fn at_places(&mut self, name: NameId, places: Range<usize>) -> Option<Literal> {
        let indexes = self.known.orders.get(&name)?.indexes(places);
        let values = indexes.iter().copied().collect();
        Some(self.known.encoding.among(name, values))
    }
}

const MAX_LINES: usize = 20;

/// One line for each pair of packages, since their other versions tend to tell the same story.
pub(super) fn describe_conflict(pool: &CandidatePool<'_>, grounds: &[&Meaning]) -> String {
    let mut pairs = FxHashSet::default();
    let demands = grounds.iter().filter_map(|meaning| **meaning);
    let lines: Vec<_> = demands
        .filter(|(id, demand)| pairs.insert((id.name, subject(pool, *demand))))
        .take(MAX_LINES)
        .map(|(id, demand)| format!("{} {}", pool.label(id), phrase(pool, demand)))
        .collect();
    lines.join("\n")
}

/// The name that a demand is about, or `None` for the toolkit.
fn subject<'p>(pool: &'p CandidatePool<'_>, demand: Demand) -> Option<&'p str> {
    match demand {
        Demand::Depends(entry) | Demand::Constrains(entry) => {
            Some(pool.dependency(entry).name_text())
        }
        Demand::Toolkit(_) => None,
    }
}

fn phrase(pool: &CandidatePool<'_>, demand: Demand) -> String {
    match demand {
        Demand::Depends(entry) => format!("needs {}", pool.dependency(entry).text),
        Demand::Constrains(entry) => format!("allows only {}", pool.dependency(entry).text),
        Demand::Toolkit(CudaRange { low, .. }) => {
            format!("is for CUDA {low}, and an environment has one CUDA version")
        }
    }
}
