//! Who depends on whom among Python distributions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gpuenv_manifest::{pip::requirement_name, requirements::MarkerValues};
use gpuenv_store::distribution::normal_name;

#[derive(Debug, Clone, Default)]
pub struct Graph {
    dependencies: BTreeMap<String, BTreeSet<String>>,
}

impl Graph {
    pub fn add(&mut self, dependent: &str, dependency: &str) {
        self.dependencies
            .entry(dependent.to_owned())
            .or_default()
            .insert(dependency.to_owned());
    }

    /// Forgets what these distributions need.
    pub fn cut_below(&mut self, names: &BTreeSet<&str>) {
        self.dependencies
            .retain(|dependent, _| !names.contains(dependent.as_str()));
    }

    pub fn dependencies_of(&self, name: &str) -> impl Iterator<Item = &str> {
        self.dependencies
            .get(name)
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    /// The roots and all that they lead to, nearest first, each with the one that led to it.
    fn walk<'a>(
        &'a self,
        roots: impl IntoIterator<Item = &'a str>,
    ) -> Vec<(&'a str, Option<&'a str>)> {
        let mut seen = BTreeSet::new();
        let mut reached = Vec::new();
        let mut pending: VecDeque<_> = roots.into_iter().map(|root| (root, None)).collect();
        while let Some((name, through)) = pending.pop_front() {
            if seen.insert(name) {
                reached.push((name, through));
                pending.extend(
                    self.dependencies_of(name)
                        .map(|dependency| (dependency, Some(name))),
                );
            }
        }
        reached
    }

    /// The roots and all that they need, nearest first.
    pub fn reachable<'a>(&'a self, roots: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        self.walk(roots).into_iter().map(|(name, _)| name).collect()
    }

    /// All that lead to a distribution, by any number of steps.
    pub fn dependents_of(&self, name: &str) -> BTreeSet<String> {
        let mut reversed = Self::default();
        for (dependent, dependencies) in &self.dependencies {
            dependencies
                .iter()
                .for_each(|dependency| reversed.add(dependency, dependent));
        }
        reversed
            .reachable([name])
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The shortest chain of dependencies between two distributions, both included.
    pub fn chain(&self, from: &str, to: &str) -> Option<Vec<String>> {
        let reached: BTreeMap<_, _> = self.walk([from]).into_iter().collect();
        reached.get(to)?;
        let mut names: Vec<_> = std::iter::successors(Some(to), |name| reached[name])
            .map(str::to_owned)
            .collect();
        names.reverse();
        Some(names)
    }
}

/// A distribution's metadata, as if it did not need these projects.
pub(crate) fn without_dependencies(metadata: &str, projects: &BTreeSet<String>) -> String {
    let is_dropped = |line: &str| {
        line.strip_prefix("Requires-Dist:")
            .and_then(|requirement| requirement_name(requirement.trim()))
            .is_some_and(|name| projects.contains(&normal_name(name)))
    };
    metadata
        .split_inclusive('\n')
        .filter(|line| !is_dropped(line))
        .collect()
}

/// What a distribution's metadata says that it needs here, each with whether only an extra does.
pub(crate) fn dependency_names<'a>(
    metadata: &'a str,
    here: &'a MarkerValues,
) -> impl Iterator<Item = (String, bool)> {
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    headers.filter_map(|line| {
        let requirement = line.strip_prefix("Requires-Dist:")?;
        let marker = requirement.split_once(';').map(|(_, marker)| marker);
        if marker.is_some_and(|marker| here.rules_out(marker)) {
            return None;
        }
        let name = normal_name(requirement_name(requirement.trim())?);
        Some((name, marker.is_some_and(|marker| marker.contains("extra"))))
    })
}
