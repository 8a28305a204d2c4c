//! Finds the specs that no build matches, and says what the channels have instead.

use std::collections::BTreeSet;

use gpuenv_index::Catalog;
use rattler_conda_types::MatchSpec;

use crate::{
    candidates::{
        ids::{BuildId, NameId},
        package::InstalledRecords,
        pool::CandidatePool,
    },
    explain::obstacle::{Line, Obstacle},
    markers::Marker,
    problem::Problem,
    spec::Spec,
};

const MAX_VERSIONS_LISTED: usize = 6;
const MAX_BUILDS_LISTED: usize = 3;

/// Describes the problem's specs on known packages that no build matches, if there are any.
///
/// A solve that stops at an unknown name does not get as far as these.
pub fn describe_stale_specs(catalog: &Catalog<'_>, problem: &Problem) -> Option<String> {
    let installed = InstalledRecords::new(&problem.installed);
    let pool = CandidatePool::new(catalog, &installed);
    // A marker that no build matches may still have a meaning.
    let specs = problem
        .specs
        .iter()
        .filter(|spec| Marker::of(spec).is_none());
    Some(stale_specs(&pool, specs)?.message().text)
}

pub(super) fn stale_specs<'s>(
    pool: &CandidatePool<'_>,
    specs: impl Iterator<Item = &'s Spec>,
) -> Option<Obstacle> {
    let mut stale = Vec::new();
    for spec in specs {
        if let Some(name) = pool.find(&spec.name)
            && pool.builds(name).next().is_some()
            && pool.matching_spec(name, &spec.matcher).is_empty()
        {
            stale.push((spec, what_exists(pool, name, spec)));
        }
    }
    let (headline, details) = match &stale[..] {
        [] => return None,
        [(spec, instead)] => (
            Line::quoting(format!("no build matches `{spec}`"), &spec.text),
            vec![Line::plain(instead.clone())],
        ),
        several => (
            Line::plain(format!("no build matches {} of the specs", several.len())),
            several
                .iter()
                .map(|(spec, instead)| Line::quoting(format!("`{spec}`: {instead}"), &spec.text))
                .collect(),
        ),
    };
    let has_build_strings = stale.iter().any(|(spec, _)| spec.matcher.build.is_some());
    let hint = if has_build_strings {
        "a build string belongs to one channel and system: add that channel with `-c`, or drop it"
    } else {
        "ask for a version that exists, or add the channel that has yours with `-c`"
    };
    Some(Obstacle::new(headline, details, hint.into()))
}

/// Tells of the first part of the spec that nothing matches: its channel, its version or the rest.
fn what_exists(pool: &CandidatePool<'_>, name: NameId, spec: &Spec) -> String {
    let package = pool.name(name);
    let mut matcher = MatchSpec {
        channel: spec.matcher.channel.clone(),
        ..MatchSpec::default()
    };
    let in_channel = pool.matching_spec(name, &matcher);
    if in_channel.is_empty() {
        let homes: BTreeSet<_> = pool.builds(name).map(|id| pool.channel(id)).collect();
        return format!("{package} is only in {}", Vec::from_iter(homes).join(", "));
    }
    let source = match matcher.channel {
        Some(_) => "that channel has",
        None => "the channels have",
    };
    matcher.version.clone_from(&spec.matcher.version);
    let of_version = pool.matching_spec(name, &matcher);
    match of_version.first() {
        Some(newest) => {
            let builds = list_builds(pool, &of_version, *newest);
            format!("of {}, {source} {builds}", pool.label(*newest))
        }
        None => format!(
            "of {package}, {source} {}",
            list_versions(pool, &in_channel)
        ),
    }
}

fn list_builds(pool: &CandidatePool<'_>, builds: &[BuildId], newest: BuildId) -> String {
    let mut strings: Vec<_> = builds
        .iter()
        .filter(|id| pool.age(**id) == pool.age(newest))
        .map(|id| pool.build(*id).listing.build)
        .collect();
    strings.dedup();
    let (listed, others) = strings.split_at(strings.len().min(MAX_BUILDS_LISTED));
    match (listed, others.len()) {
        ([only], _) => format!("the build {only}"),
        (_, 0) => format!("the builds {}", listed.join(", ")),
        (_, more) => format!("the builds {} and {more} more", listed.join(", ")),
    }
}

fn list_versions(pool: &CandidatePool<'_>, builds: &[BuildId]) -> String {
    let mut versions: Vec<_> = builds.iter().map(|id| pool.version_text(*id)).collect();
    versions.dedup();
    let (newest, older) = versions.split_at(versions.len().min(MAX_VERSIONS_LISTED));
    match older.last() {
        Some(oldest) => format!("{} and older ones, back to {oldest}", newest.join(", ")),
        None => newest.join(", "),
    }
}
