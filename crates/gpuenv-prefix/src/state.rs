//! What gpuenv remembers about an environment beyond conda's own files.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
};

use gpuenv_model::Target;
use gpuenv_store::{
    disk::{read_optional, was_never_written},
    error::DiskError,
};
use serde::{Deserialize, Serialize};

use crate::environment::Environment;

/// The file's path within `conda-meta`.
pub(crate) const STATE_FILE: &str = "gpuenv/state.json";
/// Version 1 has no wheels. Version 2 spells out every list in every revision, which version 3 reads
/// as a revision that shares nothing with the one before.
const VERSION: u64 = 3;

/// What one revision of an environment was made for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Targets {
    /// What `--gpu` or `cpuonly` last said.
    pub stated: Option<Target>,
    /// The target of the last solve, unless that was only assumed.
    pub solved_for: Option<Target>,
    /// The packages came from a list or with `--no-deps`, so dependencies may be missing.
    pub unsolved: bool,
    /// The wheels that a lock file brought, which a later lock may take out again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locked_wheels: Vec<String>,
}

/// The wheels that one revision asked for, and those that it had.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WheelState {
    pub requirements: Vec<String>,
    pub constraints: Vec<String>,
    /// The installer's options, such as the indexes to use.
    pub options: Vec<String>,
    /// The indexes that alone serve the projects that they have. No option can say that.
    pub first_indexes: Vec<String>,
    pub installed: Vec<StoredWheel>,
}

/// A [`WheelState`] as it is stored: by what it shares with the one before.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct StoredRevision {
    requirements: Vec<Entry<String>>,
    constraints: Vec<Entry<String>>,
    options: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    first_indexes: Vec<String>,
    installed: Vec<Entry<StoredWheel>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum Entry<T> {
    /// The items of the earlier list from the first position up to the second.
    Same(usize, usize),
    New(T),
}

fn shrink<T: Clone + Eq + Hash>(list: &[T], earlier: &[T]) -> Vec<Entry<T>> {
    let positions: HashMap<_, _> = earlier.iter().zip(0..).collect();
    let mut entries = Vec::new();
    for item in list {
        match (positions.get(item), entries.last_mut()) {
            (Some(position), Some(Entry::Same(_, end))) if end == position => *end += 1,
            (Some(&position), _) => entries.push(Entry::Same(position, position + 1)),
            (None, _) => entries.push(Entry::New(item.clone())),
        }
    }
    entries
}

/// The list that the entries stand for, or `None` if they refer to items that never were.
fn expand<'a, T>(entries: &'a [Entry<T>], earlier: &[&'a T]) -> Option<Vec<&'a T>> {
    let mut list = Vec::new();
    for entry in entries {
        match entry {
            // A damaged file could otherwise double a list at every revision.
            Entry::Same(start, end) if list.len() < earlier.len() + entries.len() => {
                list.extend(earlier.get(*start..*end)?)
            }
            Entry::Same(..) => return None,
            Entry::New(item) => list.push(item),
        }
    }
    Some(list)
}

/// What it takes to install a wheel again.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredWheel {
    pub name: String,
    pub version: Option<String>,
    /// The URL or path of its archive or source.
    pub location: String,
    pub sha256: Option<String>,
    pub is_editable: bool,
}

/// The [`Targets`] and the [`WheelState`] of every revision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    version: u64,
    /// Each key is the first revision for which its targets hold.
    targets: BTreeMap<usize, Targets>,
    /// Each key is the first revision for which its wheels hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    wheels: BTreeMap<usize, StoredRevision>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            version: VERSION,
            targets: BTreeMap::new(),
            wheels: BTreeMap::new(),
        }
    }
}

impl State {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        // The version is checked first, because another version may have other fields.
        let value: serde_json::Value = serde_json::from_slice(bytes).map_err(|error| {
            format!("{error}; deleting it forgets only the target and what was asked of pip")
        })?;
        if !value["version"]
            .as_u64()
            .is_some_and(|version| (1..=VERSION).contains(&version))
        {
            return Err(format!(
                "its format is version {}, and this gpuenv reads up to version {VERSION}",
                value["version"]
            ));
        }
        let mut state: Self = serde_json::from_value(value).map_err(|error| error.to_string())?;
        if !state.wheels.is_empty() && state.current_wheels().is_none() {
            return Err("a revision refers to wheels that the one before it lacks".into());
        }
        state.version = VERSION;
        Ok(state)
    }

    /// The targets of a revision, or `None` if gpuenv had not touched the environment by then.
    pub fn at(&self, revision: usize) -> Option<&Targets> {
        let (_, targets) = self.targets.range(..=revision).next_back()?;
        Some(targets)
    }

    pub fn current(&self) -> Option<&Targets> {
        self.at(usize::MAX)
    }

    /// Makes `targets` hold from `revision` on.
    pub(crate) fn set_from(&mut self, revision: usize, targets: &Targets) {
        self.targets.retain(|earlier, _| *earlier < revision);
        if self.current() != Some(targets) {
            self.targets.insert(revision, targets.clone());
        }
    }

    /// The wheels of a revision, or `None` if none had been recorded by then.
    pub fn wheels_at(&self, revision: usize) -> Option<WheelState> {
        let (mut requirements, mut constraints, mut installed) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut last = None;
        for (_, stored) in self.wheels.range(..=revision) {
            requirements = expand(&stored.requirements, &requirements)?;
            constraints = expand(&stored.constraints, &constraints)?;
            installed = expand(&stored.installed, &installed)?;
            last = Some(stored);
        }
        Some(WheelState {
            requirements: requirements.into_iter().cloned().collect(),
            constraints: constraints.into_iter().cloned().collect(),
            options: last?.options.clone(),
            first_indexes: last?.first_indexes.clone(),
            installed: installed.into_iter().cloned().collect(),
        })
    }

    pub fn current_wheels(&self) -> Option<WheelState> {
        self.wheels_at(usize::MAX)
    }

    /// Makes `wheels` hold from `revision` on.
    pub(crate) fn set_wheels_from(&mut self, revision: usize, wheels: &WheelState) {
        self.wheels.retain(|earlier, _| *earlier < revision);
        let earlier = self.current_wheels();
        if earlier.as_ref() != Some(wheels) {
            let earlier = earlier.unwrap_or_default();
            self.wheels.insert(
                revision,
                StoredRevision {
                    requirements: shrink(&wheels.requirements, &earlier.requirements),
                    constraints: shrink(&wheels.constraints, &earlier.constraints),
                    options: wheels.options.clone(),
                    first_indexes: wheels.first_indexes.clone(),
                    installed: shrink(&wheels.installed, &earlier.installed),
                },
            );
        }
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).unwrap_or_default()
    }
}

impl Environment {
    pub fn state(&self) -> Result<State, DiskError> {
        let path = self.meta_path(STATE_FILE);
        let bytes = read_optional(&path)?.unwrap_or_default();
        if was_never_written(&bytes) {
            return Ok(State::default());
        }
        State::parse(&bytes).map_err(|cause| DiskError::Unreadable { path, cause })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_reference_to_wheels_that_never_were_is_damage() {
        let damaged = br#"{"version": 3, "targets": {}, "wheels": {"0": {"installed": [[0, 2]]}}}"#;
        assert!(
            State::parse(damaged)
                .unwrap_err()
                .contains("refers to wheels")
        );
    }

    #[test]
    fn version_1_opens_and_a_later_one_is_refused() {
        let text = r#"{
            "version": 1,
            "targets": {
                "0": {"stated": "12.4,sm_86", "solved_for": "12.4,sm_86"},
                "3": {"solved_for": "none"}
            }
        }"#;
        let state = State::parse(text.as_bytes()).unwrap();
        assert_eq!(state.at(2).unwrap().stated, "12.4,a10".parse().ok());
        assert_eq!(
            state.current(),
            Some(&Targets {
                stated: None,
                solved_for: Some(Target::None),
                ..Targets::default()
            })
        );
        assert_eq!(state.current_wheels(), None);
        let written: serde_json::Value = serde_json::from_slice(&state.to_json()).unwrap();
        assert_eq!(written["version"], 3);
        assert_eq!(State::parse(&state.to_json()).unwrap(), state);
        assert!(
            State::parse(text.replacen('1', "4", 1).as_bytes())
                .unwrap_err()
                .contains("version 4")
        );
    }

    #[test]
    fn wheels_are_stored_only_where_they_change() {
        let some = WheelState {
            requirements: vec!["tool>=1".into()],
            ..WheelState::default()
        };
        let none = WheelState::default();
        let mut state = State::default();
        state.set_wheels_from(1, &some);
        state.set_wheels_from(2, &some);
        state.set_wheels_from(3, &none);
        let state = State::parse(&state.to_json()).unwrap();
        assert_eq!(state.wheels.len(), 2);
        assert_eq!(state.wheels_at(0), None);
        assert_eq!(state.wheels_at(2), Some(some));
        assert_eq!(state.current_wheels(), Some(none));
    }

    #[test]
    fn version_2_opens_with_its_wheels() {
        let wheel = r#"{"name": "a", "version": "1", "location": "file:///a.whl", "sha256": null, "is_editable": false}"#;
        let text = format!(
            r#"{{"version": 2, "targets": {{}}, "wheels": {{"1": {{"requirements": ["a"], "installed": [{wheel}]}}}}}}"#
        );
        let wheels = State::parse(text.as_bytes())
            .unwrap()
            .current_wheels()
            .unwrap();
        assert_eq!(wheels.requirements, ["a"]);
        assert_eq!(wheels.installed, [serde_json::from_str(wheel).unwrap()]);
    }

    #[test]
    fn a_revision_does_not_repeat_what_stays() {
        let (mut state, mut wheels) = (State::default(), WheelState::default());
        let mut revisions = Vec::new();
        for revision in 0..100 {
            wheels
                .requirements
                .insert(revision / 2, format!("project-{revision}"));
            state.set_wheels_from(revision, &wheels);
            revisions.push(wheels.clone());
        }
        let text = String::from_utf8(state.to_json()).unwrap();
        assert_eq!(text.matches("project-").count(), 100);
        let state = State::parse(text.as_bytes()).unwrap();
        for (revision, wheels) in revisions.into_iter().enumerate() {
            assert_eq!(state.wheels_at(revision), Some(wheels));
        }
    }

    fn stating(target: &str) -> Targets {
        Targets {
            stated: target.parse().ok(),
            ..Targets::default()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_revision_keeps_its_targets(
            texts in prop::collection::vec("none|auto|1[12]\\.[0-3](,sm_8[06])?", 1..8)
        ) {
            let revisions: Vec<_> = texts.iter().map(|text| stating(text)).collect();
            let mut state = State::default();
            for (revision, targets) in revisions.iter().enumerate() {
                state.set_from(revision, targets);
                state = State::parse(&state.to_json()).unwrap();
            }
            for (revision, targets) in revisions.iter().enumerate() {
                prop_assert_eq!(state.at(revision), Some(targets));
            }
        }
    }
}
