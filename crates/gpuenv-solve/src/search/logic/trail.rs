//! The variables' domains, and the changes that led to them, so that those can be undone.

use std::mem;

use crate::search::logic::values::Values;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variable(pub usize);

/// Says that the variable has one of the values.
#[derive(Debug, Clone)]
pub(crate) struct Literal {
    pub variable: Variable,
    pub values: Values,
}

impl Literal {
    pub(crate) fn negated(self) -> Self {
        Self {
            variable: self.variable,
            values: self.values.complement(),
        }
    }
}

/// One narrowing of a domain. `R` tells what forced it.
pub(super) struct Change<R> {
    pub variable: Variable,
    pub before: Values,
    pub level: usize,
    /// `None` for a decision.
    pub reason: Option<R>,
}

struct Domain {
    values: Values,
    /// The positions of its changes in the trail.
    history: Vec<usize>,
}

/// The changes are grouped into levels. Each level above zero starts with decisions.
pub(super) struct Trail<R> {
    domains: Vec<Domain>,
    pub changes: Vec<Change<R>>,
    /// For each level above zero, the position of its first change.
    level_starts: Vec<usize>,
    /// The variables that cannot be absent, in the order in which that became known.
    pub required: Vec<Variable>,
}

impl<R> Default for Trail<R> {
    fn default() -> Self {
        Self {
            domains: Vec::new(),
            changes: Vec::new(),
            level_starts: Vec::new(),
            required: Vec::new(),
        }
    }
}

impl<R> Trail<R> {
    pub(super) fn add_variable(&mut self) -> Variable {
        self.domains.push(Domain {
            values: Values::all(),
            history: Vec::new(),
        });
        Variable(self.domains.len() - 1)
    }

    pub(super) fn domain(&self, variable: Variable) -> &Values {
        &self.domains[variable.0].values
    }

    pub(super) fn level(&self) -> usize {
        self.level_starts.len()
    }

    pub(super) fn open_level(&mut self) {
        self.level_starts.push(self.changes.len());
    }

    pub(super) fn is_false(&self, literal: &Literal) -> bool {
        !self.domain(literal.variable).intersects(&literal.values)
    }

    /// Makes a literal true that is not false.
    pub(super) fn narrow(&mut self, literal: &Literal, reason: Option<R>) {
        let level = self.level();
        let domain = &mut self.domains[literal.variable.0];
        if domain.values.is_subset(&literal.values) {
            return;
        }
        let after = domain.values.intersection(&literal.values);
        if domain.values.allows_absence() && !after.allows_absence() {
            self.required.push(literal.variable);
        }
        domain.history.push(self.changes.len());
        self.changes.push(Change {
            variable: literal.variable,
            before: mem::replace(&mut domain.values, after),
            level,
            reason,
        });
    }

    /// The position of the change that made a false literal false. `None` if it has no values.
    pub(super) fn falsifier(&self, literal: &Literal) -> Option<usize> {
        let history = &self.domains[literal.variable.0].history;
        let was_open =
            |position: &usize| self.changes[*position].before.intersects(&literal.values);
        history[..history.partition_point(was_open)].last().copied()
    }

    /// Undoes the levels above this one.
    pub(super) fn retreat_to(&mut self, level: usize) {
        let Some(&start) = self.level_starts.get(level) else {
            return;
        };
        self.level_starts.truncate(level);
        for change in self.changes.drain(start..).rev() {
            let domain = &mut self.domains[change.variable.0];
            if change.before.allows_absence() && !domain.values.allows_absence() {
                self.required.pop();
            }
            domain.history.pop();
            domain.values = change.before;
        }
    }
}
