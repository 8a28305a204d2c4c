//! Follows a conflict back along the trail, to a clause that would have prevented it.

use crate::search::logic::trail::{Change, Literal, Trail};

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
