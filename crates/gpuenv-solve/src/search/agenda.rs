//! The order in which the packages of an answer get their best builds.
//!
//! It goes from the roots down, breadth first. Before a package's turn, those that depend on it and
//! are known to be needed get their best version. Otherwise the newest release of a small library
//! could drive its dependent back to an ancient version, from before that had an upper bound.

use std::collections::VecDeque;

use gpuenv_model::facts::FACTS;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    candidates::ids::{BuildId, NameId},
    policy::constraints::HardConstraints,
    search::rules::Answer,
};

/// How much of a package is settled in one turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Rank,
    Build,
}

pub(super) struct Agenda<'c, 'a> {
    constraints: &'c HardConstraints<'a>,
    /// What the settled builds depend on, in the order in which that came up.
    pending: VecDeque<NameId>,
    /// The packages that are known to be needed.
    listed: FxHashSet<NameId>,
    /// Those of them whose rank is still open.
    unranked: FxHashSet<NameId>,
    /// The turns that come before any other pending package's.
    turns: VecDeque<(NameId, Detail)>,
    /// For each package, those that depend on it in an answer or at their newest version.
    dependents: FxHashMap<NameId, Vec<NameId>>,
    /// The builds whose dependencies are in `dependents`.
    followed: FxHashSet<BuildId>,
}

impl<'c, 'a> Agenda<'c, 'a> {
    pub(super) fn new(
        constraints: &'c HardConstraints<'a>,
        roots: &[NameId],
        answer: &Answer,
    ) -> Self {
        let mut agenda = Self {
            constraints,
            turns: roots.iter().map(|root| (*root, Detail::Build)).collect(),
            followed: FxHashSet::default(),
            pending: VecDeque::new(),
            listed: roots.iter().copied().collect(),
            unranked: FxHashSet::default(),
            dependents: FxHashMap::default(),
        };
        agenda.follow(answer);
        agenda
    }

    /// Takes note of a new answer. Newest builds count too, since an ancient one in the answer may
    /// lack the very dependency that holds its package back.
    pub(super) fn follow(&mut self, answer: &Answer) {
        let mut builds: Vec<_> = answer.values().copied().collect();
        while let Some(id) = builds.pop() {
            if !self.followed.insert(id) {
                continue;
            }
            for name in needs(self.constraints, id) {
                self.dependents.entry(name).or_default().push(id.name);
                builds.extend(self.constraints.pool.builds(name).next());
            }
        }
    }

    pub(super) fn take_next(&mut self) -> Option<(NameId, Detail)> {
        if self.turns.is_empty() {
            let name = self.pending.pop_front()?;
            self.unranked.remove(&name);
            // Users expect the newest Python, even where some library has to go back for it.
            if self.constraints.pool.name(name) != FACTS.packages.interpreter {
                self.rank_dependents_of(name);
            }
            self.turns.push_back((name, Detail::Build));
        }
        self.turns.pop_front()
    }

    /// Gives a turn to each unranked package that leads to this one, the topmost first.
    fn rank_dependents_of(&mut self, name: NameId) {
        let dependents_of = |name: NameId| self.dependents.get(&name).into_iter().flatten();
        let mut visited = FxHashSet::from_iter([name]);
        let mut path = vec![(name, dependents_of(name))];
        while let Some((current, dependents)) = path.last_mut() {
            if let Some(&dependent) = dependents.next() {
                let is_open =
                    self.unranked.contains(&dependent) || !self.listed.contains(&dependent);
                if is_open && visited.insert(dependent) {
                    path.push((dependent, dependents_of(dependent)));
                }
                continue;
            }
            if self.unranked.remove(current) {
                self.turns.push_back((*current, Detail::Rank));
            }
            path.pop();
        }
    }

    pub(super) fn has_listed(&self, name: NameId) -> bool {
        self.listed.contains(&name)
    }

    /// Lists what a settled build depends on.
    pub(super) fn add_needs_of(&mut self, id: BuildId) {
        self.listed.insert(id.name);
        for name in needs(self.constraints, id) {
            if self.listed.insert(name) {
                self.unranked.insert(name);
                self.pending.push_back(name);
            }
        }
    }
}

/// The packages that are sure to be installed with the build.
fn needs<'a>(
    constraints: &HardConstraints<'a>,
    id: BuildId,
) -> impl Iterator<Item = NameId> + use<'a> {
    let depends = constraints.depends(id);
    let certain = depends.filter(|entry| !entry.is_virtual() && !entry.is_conditional());
    certain.filter_map(|entry| entry.name)
}
