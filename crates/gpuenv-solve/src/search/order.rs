//! A package's builds, best first.
//!
//! The ranking orders them coarsely. Ordering the builds of one rank means reading all their
//! dependencies, so that waits until one of them could be chosen.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use crate::{
    candidates::{
        dependency::Dependency,
        ids::{BuildId, NameId},
    },
    search::viable::ViableCandidates,
};

pub(super) struct BuildOrder {
    name: NameId,
    favoured: Option<BuildId>,
    /// Positions among the package's builds.
    indexes: Vec<usize>,
    /// Whether the build at each place is in its final one.
    is_final: Vec<bool>,
}

impl BuildOrder {
    pub(super) fn new(candidates: &ViableCandidates<'_>, name: NameId) -> Self {
        let favoured = candidates.policy.favoured_build(name);
        let mut builds: Vec<_> = candidates.pool.builds(name).collect();
        builds.sort_by_key(|id| (Some(*id) != favoured, candidates.ranking.rank(*id)));
        Self {
            name,
            favoured,
            is_final: vec![false; builds.len()],
            indexes: builds.iter().map(|id| id.index).collect(),
        }
    }

    /// The first build from this place on that passes the test, with its place.
    pub(super) fn find(
        &self,
        from: usize,
        test: impl Fn(usize) -> bool,
    ) -> Option<(usize, BuildId)> {
        let place = (from..self.indexes.len()).find(|place| test(self.indexes[*place]))?;
        Some((place, self.at(place)))
    }

    fn at(&self, place: usize) -> BuildId {
        BuildId {
            name: self.name,
            index: self.indexes[place],
        }
    }

    /// The positions of the builds at these places.
    pub(super) fn indexes(&self, places: Range<usize>) -> &[usize] {
        &self.indexes[places]
    }

    /// The build's final place.
    pub(super) fn place_of(
        &mut self,
        candidates: &ViableCandidates<'_>,
        id: BuildId,
    ) -> Option<usize> {
        self.refine(candidates, self.places_of_rank(candidates, id).start);
        self.indexes.iter().position(|index| *index == id.index)
    }

    /// Orders the rank of the build at this place, unless that is done. It then returns the rank's
    /// first place.
    pub(super) fn refine(
        &mut self,
        candidates: &ViableCandidates<'_>,
        place: usize,
    ) -> Option<usize> {
        if self.is_final[place] {
            return None;
        }
        let places = self.places_of_rank(candidates, self.at(place));
        let mut builds: Vec<_> = places.clone().map(|place| self.at(place)).collect();
        if builds.len() > 1 {
            sort_one_rank(candidates, &mut builds);
        }
        for (place, id) in places.clone().zip(builds) {
            self.indexes[place] = id.index;
            self.is_final[place] = true;
        }
        Some(places.start)
    }

    /// A favoured build has a rank of its own here.
    pub(super) fn places_of_rank(
        &self,
        candidates: &ViableCandidates<'_>,
        id: BuildId,
    ) -> Range<usize> {
        let key = |index: usize| {
            let other = BuildId { index, ..id };
            (Some(other) != self.favoured, candidates.ranking.rank(other))
        };
        let own = key(id.index);
        let start = self.indexes.partition_point(|index| key(*index) < own);
        start..self.indexes.partition_point(|index| key(*index) <= own)
    }
}

fn sort_one_rank(candidates: &ViableCandidates<'_>, builds: &mut [BuildId]) {
    let mut scored: Vec<_> = builds
        .iter()
        .map(|id| {
            (
                candidates
                    .is_viable(*id)
                    .then(|| candidates.ranking.score(*id)),
                *id,
            )
        })
        .collect();
    scored.sort_by_key(|(score, _)| Reverse(*score));
    let mut sorted = Vec::new();
    for tie in scored.chunk_by(|(a, _), (b, _)| a == b) {
        let mut tied: Vec<_> = tie.iter().map(|(_, id)| *id).collect();
        let is_viable = tie[0].0.is_some();
        if is_viable && tied.len() > 1 {
            break_tie(candidates, &mut tied);
        }
        sorted.extend(tied);
    }
    builds.copy_from_slice(&sorted);
}

/// As in conda: the build that admits the newest versions of the packages that all depend on, taken
/// by name, and then the one built last.
fn break_tie(candidates: &ViableCandidates<'_>, builds: &mut [BuildId]) {
    let mut admitted: BTreeMap<NameId, BTreeMap<BuildId, Newest>> = BTreeMap::new();
    for &id in builds.iter() {
        for dependency in candidates.constraints.depends(id) {
            if let Some(name) = dependency.name
                && !dependency.is_virtual()
            {
                let newest = Newest::of(candidates, dependency);
                let known = admitted
                    .entry(name)
                    .or_default()
                    .entry(id)
                    .or_insert(newest);
                *known = newest.max(*known);
            }
        }
    }
    admitted.retain(|_, by_build| by_build.len() == builds.len());
    builds.sort_by_cached_key(|id| {
        let newest: Vec<_> = admitted.values().map(|by_build| by_build[id]).collect();
        (
            newest,
            Reverse(candidates.pool.build(*id).listing.timestamp),
        )
    });
}

/// The newest viable build that a dependency admits. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Newest {
    Plain { age: usize },
    WithTrackFeatures { age: usize },
    Nothing,
}

impl Newest {
    fn of(candidates: &ViableCandidates<'_>, dependency: &Dependency) -> Self {
        let pool = candidates.pool;
        let age_of_first = |has_track_features: bool| {
            let is_wanted = |id: &&BuildId| {
                candidates.ranking.rank(**id).has_track_features == has_track_features
                    && candidates.is_viable(**id)
            };
            pool.matching(dependency)
                .iter()
                .find(is_wanted)
                .map(|id| pool.age(*id))
        };
        if let Some(age) = age_of_first(false) {
            Self::Plain { age }
        } else if let Some(age) = age_of_first(true) {
            Self::WithTrackFeatures { age }
        } else {
            Self::Nothing
        }
    }
}
