//! Finds the builds that a dependency or a spec admits.

use std::ops::Range;

use gpuenv_index::Listing;
use rattler_conda_types::{
    EqualityOperator, LogicalOperator, MatchSpec, RangeOperator, Version, VersionSpec,
};

use crate::candidates::{
    dependency::{Dependency, Matching},
    ids::{BuildId, NameId},
    package::same_channel,
    pool::CandidatePool,
};

impl CandidatePool<'_> {
    /// The builds that satisfy a dependency, newest first.
    pub(crate) fn matching<'d>(&'d self, dependency: &'d Dependency) -> &'d [BuildId] {
        let Some(name) = dependency.name else {
            return &[];
        };
        let find = || self.find_matching(name, dependency);
        match dependency.matching.get_or_init(find) {
            Matching::Run(run) => &self.package(name).ids[run.clone()],
            Matching::Scattered(builds) => builds,
        }
    }

    fn find_matching(&self, name: NameId, dependency: &Dependency) -> Matching {
        // A bare name admits every build, and need not be parsed.
        if dependency.text == self.name(name) {
            return Matching::Run(0..self.package(name).builds.len());
        }
        match dependency.matcher() {
            Some(matcher) => self.match_spec(name, matcher),
            None => Matching::Run(0..0),
        }
    }

    pub(crate) fn satisfies(&self, dependency: &Dependency, id: BuildId) -> bool {
        self.matching(dependency).binary_search(&id).is_ok()
    }

    /// The builds of a name that a spec admits, newest first.
    pub(crate) fn matching_spec(&self, name: NameId, spec: &MatchSpec) -> Vec<BuildId> {
        match self.match_spec(name, spec) {
            Matching::Run(run) => self.package(name).ids[run].to_vec(),
            Matching::Scattered(builds) => builds.into_vec(),
        }
    }

    fn match_spec(&self, name: NameId, spec: &MatchSpec) -> Matching {
        let package = self.package(name);
        let wanted = spec.version.as_ref().unwrap_or(&VersionSpec::Any);
        let ages = matching_ages(wanted, &package.versions, 0..package.versions.len());
        let first_of = |age: usize| package.builds.partition_point(|build| build.age < age);
        let runs: Vec<_> = ages
            .iter()
            .map(|ages| first_of(ages.start)..first_of(ages.end))
            .collect();
        let needs_record = needs_whole_record(spec);
        let tests_listing =
            spec.build.is_some() || spec.build_number.is_some() || spec.flags.is_some();
        if let [run] = &runs[..]
            && !(needs_record || tests_listing || spec.channel.is_some())
        {
            return Matching::Run(run.clone());
        }
        let is_match = |id: &BuildId| {
            listing_matches(&package.builds[id.index].listing, spec)
                && self.channel_matches(*id, spec)
                && (!needs_record || self.record_matches(*id, spec))
        };
        let ids = runs.into_iter().flat_map(|run| &package.ids[run]);
        Matching::Scattered(ids.copied().filter(is_match).collect())
    }

    fn channel_matches(&self, id: BuildId, spec: &MatchSpec) -> bool {
        match &spec.channel {
            Some(wanted) => same_channel(self.channel(id), wanted.base_url.as_str()),
            None => true,
        }
    }

    fn record_matches(&self, id: BuildId, spec: &MatchSpec) -> bool {
        self.record(id)
            .is_some_and(|record| crate::spec::matches_record(spec, &record))
    }
}

/// The runs of `versions[within]` that match. The versions are sorted, newest first, so a bound is
/// found without testing them all.
fn matching_ages(
    spec: &VersionSpec,
    versions: &[Version],
    within: Range<usize>,
) -> Vec<Range<usize>> {
    let end_of = |holds: &dyn Fn(&Version) -> bool| {
        within.start + versions[within.clone()].partition_point(holds)
    };
    let run = match spec {
        VersionSpec::Any => within,
        VersionSpec::Range(RangeOperator::Greater | RangeOperator::GreaterEquals, _) => {
            within.start..end_of(&|version| spec.matches(version))
        }
        VersionSpec::Range(RangeOperator::Less | RangeOperator::LessEquals, _) => {
            end_of(&|version| !spec.matches(version))..within.end
        }
        VersionSpec::Exact(EqualityOperator::Equals, wanted) => {
            end_of(&|version| version > wanted)..end_of(&|version| version >= wanted)
        }
        VersionSpec::Group(LogicalOperator::And, parts) => {
            return parts.iter().fold(vec![within], |runs, part| {
                let narrow = |run| matching_ages(part, versions, run);
                runs.into_iter().flat_map(narrow).collect()
            });
        }
        _ => return runs_of(within.filter(|age| spec.matches(&versions[*age]))),
    };
    vec![run]
}

fn runs_of(ascending: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for number in ascending {
        match runs.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => runs.push(number..number + 1),
        }
    }
    runs
}

/// Whether the spec tests a field for which the whole record must be made, which is slow.
fn needs_whole_record(spec: &MatchSpec) -> bool {
    spec.md5.is_some()
        || spec.sha256.is_some()
        || spec.license.is_some()
        || spec.license_family.is_some()
        || spec.track_features.is_some()
        || spec.subdir.is_some()
        || spec.file_name.is_some()
        || spec.url.is_some()
}

/// Tests the build string, the build number and the flags.
fn listing_matches(listing: &Listing<'_>, spec: &MatchSpec) -> bool {
    if let Some(wanted) = &spec.build
        && !wanted.matches(listing.build)
    {
        return false;
    }
    if let Some(wanted) = &spec.build_number
        && !wanted.matches(&listing.build_number)
    {
        return false;
    }
    let mut wanted_flags = spec.flags.iter().flatten();
    wanted_flags.all(|wanted| listing.flag_list().any(|flag| wanted.matches(flag)))
}
