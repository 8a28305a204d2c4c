//! Who depends on whom among the records of one environment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gpuenv_index::name_of_spec;
use gpuenv_model::facts::FACTS;
use rattler_conda_types::RepoDataRecord;

pub fn name_of(record: &RepoDataRecord) -> &str {
    record.package_record.name.as_normalized()
}

fn dependency_names(record: &RepoDataRecord) -> impl Iterator<Item = &str> {
    let depends = &record.package_record.depends;
    depends.iter().map(|spec| name_of_spec(spec))
}

/// Every installed name that the roots lead to, with the name through which it was first reached.
fn reachable<'a>(
    records: &'a [RepoDataRecord],
    roots: impl IntoIterator<Item = &'a str>,
) -> BTreeMap<&'a str, Option<&'a str>> {
    let by_name: BTreeMap<_, _> = records
        .iter()
        .map(|record| (name_of(record), record))
        .collect();
    let mut reached = BTreeMap::new();
    let mut pending: VecDeque<_> = roots.into_iter().map(|root| (root, None)).collect();
    while let Some((name, dependent)) = pending.pop_front() {
        let Some(&record) = by_name.get(name) else {
            continue;
        };
        if reached.contains_key(name) {
            continue;
        }
        reached.insert(name, dependent);
        for dependency in dependency_names(record) {
            pending.push_back((dependency, Some(name)));
        }
        // Python brings pip with it, though its record does not say so.
        if name == FACTS.packages.interpreter {
            pending.push_back((FACTS.packages.installer.as_str(), Some(name)));
        }
    }
    reached
}

/// The shortest chain of dependencies between two packages, both included.
pub(crate) fn shortest_chain(
    records: &[RepoDataRecord],
    from: &str,
    to: &str,
) -> Option<Vec<String>> {
    let reached = reachable(records, [from]);
    let mut names = vec![to.to_owned()];
    let mut dependent = *reached.get(to)?;
    while let Some(name) = dependent {
        names.push(name.to_owned());
        dependent = *reached.get(name)?;
    }
    names.reverse();
    Some(names)
}

/// Installed packages that no request accounts for and that must be kept in their own right, such
/// as those that another tool installed.
pub fn unexplained<'a>(
    records: &'a [RepoDataRecord],
    requested: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a str> {
    let explained = reachable(records, requested);
    let mut others = Vec::new();
    let mut needed_by_others: BTreeSet<&str> = BTreeSet::new();
    for record in records {
        if !explained.contains_key(name_of(record)) {
            others.push(name_of(record));
            needed_by_others.extend(dependency_names(record));
        }
    }
    let mut leaves = others.clone();
    leaves.retain(|name| !needed_by_others.contains(name));

    // A package that no leaf leads to belongs to a cycle, and must be kept too.
    let below_leaves = reachable(records, leaves.iter().copied());
    others.retain(|name| leaves.contains(name) || !below_leaves.contains_key(name));
    others
}

/// What stays after removing packages, everything that depends on them, and what only those needed.
pub fn after_removal(
    records: &[RepoDataRecord],
    removed: &[&str],
    requested: &[&str],
) -> Vec<RepoDataRecord> {
    let gone = with_dependents(records, removed);
    let remaining: Vec<_> = records
        .iter()
        .filter(|record| !gone.contains(name_of(record)))
        .cloned()
        .collect();

    let mut roots = unexplained(records, requested.iter().copied());
    roots.extend_from_slice(requested);
    let needed = reachable(&remaining, roots);
    remaining
        .iter()
        .filter(|record| needed.contains_key(name_of(record)))
        .cloned()
        .collect()
}

/// The names, and every package that depends on one of them, directly or not.
fn with_dependents<'a>(records: &'a [RepoDataRecord], names: &[&'a str]) -> BTreeSet<&'a str> {
    let mut found: BTreeSet<_> = names.iter().copied().collect();
    loop {
        let count_before = found.len();
        for record in records {
            if dependency_names(record).any(|name| found.contains(name)) {
                found.insert(name_of(record));
            }
        }
        if found.len() == count_before {
            return found;
        }
    }
}
