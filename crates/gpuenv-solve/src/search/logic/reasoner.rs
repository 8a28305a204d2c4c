//! Draws the consequences of clauses, and learns a new clause from each conflict.
//!
//! Clauses may be added at any level, and they stay. What is learnt follows from clauses alone and
//! never from decisions, so it serves every later question too.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use crate::search::logic::{
    trail::{Change, Literal, Trail, Variable},
    values::Values,
};

/// The share of its activity that a variable keeps with each conflict.
const ACTIVITY_DECAY: f64 = 0.95;
/// Activities are scaled down at this size, long before they could overflow.
const ACTIVITY_LIMIT: f64 = 1e100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ClauseId(u32);

struct Clause<T> {
    /// Each is about another variable.
    literals: Vec<Literal>,
    origin: Origin<T>,
}

enum Origin<T> {
    Given(T),
    LearntFrom(Vec<ClauseId>),
}

#[derive(Clone, Copy)]
struct Reason {
    clause: ClauseId,
    /// Whether the clause would have forced the change at a lower level, had it been known then.
    may_be_late: bool,
}

/// Spares looking at a literal for as long as one of its values is known to be in the domain.
#[derive(Clone, Copy)]
struct Watch {
    clause: ClauseId,
    /// The literal's position in the clause.
    position: u32,
    /// It is in the domain whenever the literal is not false.
    witness: u32,
}

#[derive(Default)]
struct Watchers {
    watches: Vec<Watch>,
    /// The watches have seen the changes before this position in the trail.
    seen: usize,
}

/// `T` says what a given clause stands for.
pub(crate) struct Reasoner<T> {
    trail: Trail<Reason>,
    clauses: Vec<Clause<T>>,
    /// Indexed by `Variable`.
    watchers: Vec<Watchers>,
    /// The consequences of the changes before this position in the trail have been drawn.
    propagated: usize,
    /// The clauses that forced something when they were added, each with the level at that time.
    /// No watch would notice that they still do once that level is undone.
    late: Vec<(ClauseId, usize)>,
    /// The clauses to look at, whatever their watches say.
    unchecked: VecDeque<ClauseId>,
    /// How much each variable has had to do with recent conflicts. Indexed by `Variable`.
    activity: Vec<f64>,
    activity_step: f64,
    pub conflicts: usize,
    /// How often it has looked at a clause, which measures its work on any machine.
    pub steps: u64,
}

impl<T> Default for Reasoner<T> {
    fn default() -> Self {
        Self {
            trail: Trail::default(),
            clauses: Vec::new(),
            watchers: Vec::new(),
            propagated: 0,
            late: Vec::new(),
            unchecked: VecDeque::new(),
            activity: Vec::new(),
            activity_step: 1.0,
            conflicts: 0,
            steps: 0,
        }
    }
}

impl<T> Reasoner<T> {
    pub(crate) fn add_variable(&mut self) -> Variable {
        self.watchers.push(Watchers::default());
        self.activity.push(0.0);
        self.trail.add_variable()
    }

    pub(crate) fn domain(&self, variable: Variable) -> &Values {
        self.trail.domain(variable)
    }

    /// The variables that cannot be absent, in the order in which that became known.
    pub(crate) fn required(&self) -> &[Variable] {
        &self.trail.required
    }

    pub(crate) fn activity(&self, variable: Variable) -> f64 {
        self.activity[variable.0]
    }

    pub(crate) fn level(&self) -> usize {
        self.trail.level()
    }

    /// Whether `propagate` has nothing to do. Only then may a level be opened.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.unchecked.is_empty() && self.propagated == self.trail.changes.len()
    }

    pub(crate) fn open_level(&mut self) {
        self.trail.open_level();
    }

    /// Makes a literal true until its level is undone. It returns false if the literal is false.
    pub(crate) fn decide(&mut self, literal: &Literal) -> bool {
        let is_possible = !self.trail.is_false(literal);
        if is_possible {
            self.trail.narrow(literal, None);
        }
        is_possible
    }

    /// Undoes the levels above this one.
    pub(crate) fn retreat_to(&mut self, level: usize) {
        self.trail.retreat_to(level);
        let length = self.trail.changes.len();
        self.propagated = self.propagated.min(length);
        for watchers in &mut self.watchers {
            watchers.seen = watchers.seen.min(length);
        }
        let kept = self
            .late
            .partition_point(|(_, added_at)| *added_at <= level);
        let undone = self.late.drain(kept..).map(|(clause, _)| clause);
        self.unchecked.extend(undone);
    }

    /// Adds a clause and applies it. It returns false if all its literals are false, and the next
    /// `propagate` then reports that conflict.
    pub(crate) fn add_clause(&mut self, literals: Vec<Literal>, meaning: T) -> bool {
        let clause = self.store(one_for_each_variable(literals), Origin::Given(meaning));
        let holds = self.check_late(clause).is_ok();
        if !holds {
            self.unchecked.push_back(clause);
        }
        holds
    }

    fn store(&mut self, literals: Vec<Literal>, origin: Origin<T>) -> ClauseId {
        let clause = ClauseId(self.clauses.len() as u32);
        for (position, literal) in literals.iter().enumerate() {
            if let Some(witness) = self.last_value(literal) {
                self.watchers[literal.variable.0].watches.push(Watch {
                    clause,
                    position: position as u32,
                    witness: witness as u32,
                });
            }
        }
        self.clauses.push(Clause { literals, origin });
        clause
    }

    /// A value of the literal that is in the domain, or else one that was among the last to leave.
    fn last_value(&self, literal: &Literal) -> Option<usize> {
        let shared_with = |domain: &Values| domain.shared_value(&literal.values);
        shared_with(self.domain(literal.variable))
            .or_else(|| shared_with(&self.trail.changes[self.trail.falsifier(literal)?].before))
    }

    /// Narrows the domains as far as the clauses force. The error is a clause that cannot hold.
    pub(crate) fn propagate(&mut self) -> Result<(), ClauseId> {
        while let Some(&clause) = self.unchecked.front() {
            self.check_late(clause)?;
            self.unchecked.pop_front();
        }
        while self.propagated < self.trail.changes.len() {
            self.visit_watches(self.propagated)?;
            self.propagated += 1;
        }
        Ok(())
    }

    /// Looks at the literals that this change, or a later one of its variable, may have made false.
    fn visit_watches(&mut self, position: usize) -> Result<(), ClauseId> {
        let variable = self.trail.changes[position].variable;
        let watchers = &mut self.watchers[variable.0];
        if position < watchers.seen {
            return Ok(());
        }
        watchers.seen = self.trail.changes.len();

        let before = &self.trail.changes[position].before;
        let domain = self.trail.domain(variable);
        let mut weakened = Vec::new();
        self.steps += watchers.watches.len() as u64;
        for watch in &mut watchers.watches {
            let witness = watch.witness as usize;
            if domain.contains(witness) || !before.contains(witness) {
                continue;
            }
            let literal = &self.clauses[watch.clause.0 as usize].literals[watch.position as usize];
            match domain.shared_value(&literal.values) {
                Some(value) => watch.witness = value as u32,
                None => weakened.push(watch.clause),
            }
        }
        for clause in weakened {
            self.check(clause, false)?;
        }
        Ok(())
    }

    fn check_late(&mut self, clause: ClauseId) -> Result<(), ClauseId> {
        if self.check(clause, true)? {
            self.late.push((clause, self.level()));
        }
        Ok(())
    }

    /// If only one literal of the clause is not false, it makes that one true and returns true.
    fn check(&mut self, clause: ClauseId, may_be_late: bool) -> Result<bool, ClauseId> {
        let literals = &self.clauses[clause.0 as usize].literals;
        self.steps += literals.len() as u64;
        let mut open = literals
            .iter()
            .filter(|literal| !self.trail.is_false(literal));
        let first = open.next().ok_or(clause)?;
        let is_forced = open.next().is_none();
        if is_forced {
            let reason = Reason {
                clause,
                may_be_late,
            };
            self.trail.narrow(first, Some(reason));
        }
        Ok(is_forced)
    }

    /// Learns from a conflict, and undoes the levels that led to it, but none up to `floor`.
    ///
    /// It returns false if the levels up to `floor` cause the conflict by themselves. The caller
    /// must then retreat below `floor`.
    pub(crate) fn learn(&mut self, conflict: ClauseId, floor: usize) -> bool {
        self.conflicts += 1;
        let mut analysis = Analysis::new(&self.trail, &self.clauses[conflict.0 as usize].literals);
        let mut causes = vec![conflict];
        let mut involved = Vec::new();
        while let Some(change) = analysis.latest()
            && change.level > floor
            && let Some(reason) = change.reason
            && (reason.may_be_late || analysis.level_of_others() == change.level)
        {
            involved.push(change.variable);
            causes.push(reason.clause);
            analysis.resolve(change, &self.clauses[reason.clause.0 as usize].literals);
        }
        let can_go_on = analysis.latest().is_some_and(|change| change.level > floor);
        let level = analysis.level_of_others().max(floor);
        let literals = analysis.into_clause();

        involved.extend(literals.iter().map(|literal| literal.variable));
        self.raise_activity(&involved);
        self.retreat_to(level);
        let learnt = self.store(literals, Origin::LearntFrom(causes));
        self.unchecked.push_front(learnt);
        can_go_on
    }

    fn raise_activity(&mut self, variables: &[Variable]) {
        let distinct: FxHashSet<_> = variables.iter().map(|variable| variable.0).collect();
        for variable in distinct {
            self.activity[variable] += self.activity_step;
        }
        self.activity_step /= ACTIVITY_DECAY;
        if self.activity_step > ACTIVITY_LIMIT {
            self.activity_step /= ACTIVITY_LIMIT;
            for activity in &mut self.activity {
                *activity /= ACTIVITY_LIMIT;
            }
        }
    }

    /// What the given clauses behind the latest conflict stand for, the nearest first.
    pub(crate) fn grounds_of_conflict(&self) -> Vec<&T> {
        let mut grounds = Vec::new();
        let mut pending: VecDeque<_> = self.unchecked.front().copied().into_iter().collect();
        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop_front() {
            if !seen.insert(id) {
                continue;
            }
            let clause = &self.clauses[id.0 as usize];
            match &clause.origin {
                Origin::Given(meaning) => grounds.push(meaning),
                Origin::LearntFrom(causes) => pending.extend(causes),
            }
            for literal in &clause.literals {
                if self.trail.is_false(literal)
                    && let Some(position) = self.trail.falsifier(literal)
                    && let Some(reason) = self.trail.changes[position].reason
                {
                    pending.push_back(reason.clause);
                }
            }
        }
        grounds
    }
}

fn one_for_each_variable(literals: Vec<Literal>) -> Vec<Literal> {
    let mut merged: Vec<Literal> = Vec::with_capacity(literals.len());
    for literal in literals {
        match merged
            .iter_mut()
            .find(|own| own.variable == literal.variable)
        {
            Some(own) => own.values = own.values.union(&literal.values),
            None => merged.push(literal),
        }
    }
    merged
}

/// A clause whose literals are all false, each with the position of the change that made it so.
pub(super) struct Analysis<'t, R> {
    trail: &'t Trail<R>,
    literals: Vec<(Literal, usize)>,
}

impl<'t, R> Analysis<'t, R> {
    pub(super) fn new(trail: &'t Trail<R>, conflict: &[Literal]) -> Self {
        let mut analysis = Self {
            trail,
            literals: Vec::new(),
        };
        for literal in conflict {
            analysis.add(literal.clone());
        }
        analysis
    }

    /// The latest change that the conflict needs.
    pub(super) fn latest(&self) -> Option<&'t Change<R>> {
        let position = self.positions().max()?;
        Some(&self.trail.changes[position])
    }

    /// The level from which all literals but the latest are false.
    pub(super) fn level_of_others(&self) -> usize {
        let latest = self.positions().max();
        let others = self
            .positions()
            .filter(|position| Some(*position) != latest);
        others
            .max()
            .map_or(0, |position| self.trail.changes[position].level)
    }

    /// Replaces the need for a change with the causes of that change. `reason` has forced it.
    pub(super) fn resolve(&mut self, change: &Change<R>, reason: &[Literal]) {
        for literal in reason {
            let is_same = |(own, _): &(Literal, usize)| own.variable == literal.variable;
            let Some(index) = self.literals.iter().position(is_same) else {
                self.add(literal.clone());
                continue;
            };
            let (mut own, _) = self.literals.swap_remove(index);
            own.values = if literal.variable == change.variable {
                own.values.intersection(&literal.values)
            } else {
                own.values.union(&literal.values)
            };
            self.add(own);
        }
    }

    pub(super) fn into_clause(self) -> Vec<Literal> {
        self.literals
            .into_iter()
            .map(|(literal, _)| literal)
            .collect()
    }

    /// A literal that is false whatever is decided adds nothing to a clause.
    fn add(&mut self, literal: Literal) {
        if let Some(position) = self.trail.falsifier(&literal)
            && self.trail.changes[position].level > 0
        {
            self.literals.push((literal, position));
        }
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        self.literals.iter().map(|(_, position)| *position)
    }
}
