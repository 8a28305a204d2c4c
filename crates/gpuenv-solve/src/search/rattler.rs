//! The back end that hands each question to `rattler_solve`.
//!
//! rattler gets the builds that the rules leave, with their real versions and dependencies, and does
//! its own matching and its own search. Two things have no place in a conda record, and are put in
//! terms that it knows:
//!
//! - **The ranking** becomes channel priority. A package's best builds are in a first channel, the
//!   next best in a second, and so on.
//! - **The one CUDA version** of an environment becomes a package, on which each CUDA build depends.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use gpuenv_model::{CudaRange, CudaVersion};
use rattler_conda_types::{
    MatchSpec, PackageName, PackageRecord, RepoDataRecord, Version,
    package::{ArchiveIdentifier, BuildString, CondaArchiveType, DistArchiveIdentifier},
};
use rattler_solve::{ChannelPriority, SolveError, SolverImpl, SolverTask, resolvo};
use rustc_hash::{FxHashMap, FxHashSet};
use url::Url;

use crate::{
    candidates::ids::{BuildId, NameId},
    search::{
        backend::{Backend, NoAnswer, Question},
        rules::{Answer, Conflict},
        viable::ViableCandidates,
    },
};

const TOOLKIT: &str = "gpuenv-cuda-toolkit";
/// rattler cannot count its steps, so this limit is in time.
const TIME_FOR_ONE_QUESTION: Duration = Duration::from_secs(120);
const MAX_LINES_OF_ACCOUNT: usize = 20;

#[derive(Default)]
pub(super) struct Rattler {
    /// Each build's record, with the number of the channel that stands for its rank.
    records: FxHashMap<BuildId, (usize, RepoDataRecord)>,
    translated: FxHashSet<NameId>,
    by_url: FxHashMap<Url, BuildId>,
}

impl Backend for Rattler {
    fn solve(&mut self, question: &Question<'_, '_>) -> Result<Answer, NoAnswer> {
        let candidates = question.candidates;
        let builds = self.reachable_builds(question);
        let toolkits = toolkit_records(candidates, &builds);
        let mut channels = BTreeMap::from([(0, Vec::from_iter(&toolkits))]);
        for (channel, record) in builds.iter().filter_map(|id| self.records.get(id)) {
            channels.entry(*channel).or_default().push(record);
        }
        let problem = candidates.constraints.problem;
        let task = SolverTask {
            specs: question
                .roots
                .iter()
                .map(|root| root_spec(candidates, *root))
                .collect(),
            virtual_packages: problem.virtual_packages.clone(),
            channel_priority: ChannelPriority::Flexible,
            timeout: Some(TIME_FOR_ONE_QUESTION),
            ..channels.into_values().collect()
        };
        match resolvo::Solver.solve(task) {
            Ok(solution) => {
                let chosen = solution
                    .records
                    .iter()
                    .filter_map(|record| self.by_url.get(&record.url));
                Ok(chosen.map(|id| (id.name, *id)).collect())
            }
            Err(SolveError::Unsolvable(reasons)) => {
                let lines = reasons
                    .iter()
                    .flat_map(|reason| reason.lines())
                    .take(MAX_LINES_OF_ACCOUNT);
                Err(NoAnswer::Conflict(Conflict {
                    description: Vec::from_iter(lines).join("\n"),
                }))
            }
            Err(error) => {
                tracing::debug!("rattler has failed: {error}");
                Err(NoAnswer::GaveUp)
            }
        }
    }
}

impl Rattler {
    /// The viable builds of the roots, and of all that those may depend on.
    fn reachable_builds(&mut self, question: &Question<'_, '_>) -> Vec<BuildId> {
        let candidates = question.candidates;
        let pool = candidates.pool;
        let mut seen = FxHashSet::from_iter(question.roots.iter().copied());
        let mut pending = Vec::from_iter(seen.iter().copied());
        let mut builds = Vec::new();
        while let Some(name) = pending.pop() {
            self.translate_package(candidates, name);
            for id in pool.builds(name).filter(|id| candidates.is_viable(*id)) {
                let of_extras = pool
                    .build(id)
                    .listing
                    .rare()
                    .extra_depends
                    .into_values()
                    .flatten()
                    .map(|spec| pool.intern(&spec));
                let needed = candidates
                    .constraints
                    .depends(id)
                    .chain(of_extras)
                    .filter_map(|dependency| dependency.name);
                pending.extend(needed.filter(|needed| seen.insert(*needed)));
                builds.push(id);
            }
        }
        builds.sort();
        builds
    }

    fn translate_package(&mut self, candidates: &ViableCandidates<'_>, name: NameId) {
        if !self.translated.insert(name) {
            return;
        }
        let favoured = candidates.policy.favoured_build(name);
        let key = |id: &BuildId| {
            (
                Some(*id) != favoured,
                candidates.ranking.rank(*id),
                Reverse(candidates.ranking.score(*id)),
            )
        };
        let mut builds: Vec<_> = candidates
            .pool
            .builds(name)
            .filter(|id| candidates.constraints.exclusion(*id).is_none())
            .collect();
        builds.sort_by_cached_key(key);
        for (channel, equals) in builds.chunk_by(|a, b| key(a) == key(b)).enumerate() {
            for &id in equals {
                if let Some(record) = translate(candidates, id, channel) {
                    self.by_url.insert(record.url.clone(), id);
                    self.records.insert(id, (channel, record));
                }
            }
        }
    }
}

fn translate(
    candidates: &ViableCandidates<'_>,
    id: BuildId,
    channel: usize,
) -> Option<RepoDataRecord> {
    let constraints = candidates.constraints;
    let mut package = candidates.pool.record(id)?.package_record;
    package.depends = constraints
        .depends(id)
        .map(|dependency| dependency.text.clone())
        .collect();
    package.constrains = constraints
        .constrains(id)
        .map(|entry| entry.text.clone())
        .collect();
    // The ranking has taken these into account already.
    package.track_features.clear();
    if constraints.problem.no_deps {
        package.extra_depends.clear();
    } else if let Some(CudaRange { low, high }) = toolkits_for(candidates, id) {
        package.depends.push(format!("{TOOLKIT} >={low},<={high}"));
    }
    record_in(package, id.index, channel)
}

fn toolkits_for(candidates: &ViableCandidates<'_>, id: BuildId) -> Option<CudaRange> {
    Some(candidates.constraints.machine.usable_range(id)).filter(|range| *range != CudaRange::ANY)
}

/// If ranges of toolkits overlap, the start of one of them lies in all, so those starts are enough.
fn toolkit_records(candidates: &ViableCandidates<'_>, builds: &[BuildId]) -> Vec<RepoDataRecord> {
    let toolkits: BTreeSet<CudaVersion> = match candidates.rules().toolkit {
        Some(settled) => [settled].into(),
        None => builds
            .iter()
            .filter_map(|id| Some(toolkits_for(candidates, *id)?.low))
            .collect(),
    };
    let record_of = |(number, toolkit): (usize, CudaVersion)| {
        let version: Version = toolkit.to_string().parse().ok()?;
        record_in(
            PackageRecord::new(
                PackageName::new_unchecked(TOOLKIT),
                version,
                BuildString::new_unchecked("0"),
            ),
            number,
            0,
        )
    };
    toolkits
        .into_iter()
        .enumerate()
        .filter_map(record_of)
        .collect()
}

/// `number` tells builds of one package apart, even where two channels have the same file name.
fn record_in(package: PackageRecord, number: usize, channel: usize) -> Option<RepoDataRecord> {
    let name = package.name.as_normalized().to_owned();
    Some(RepoDataRecord {
        url: format!("file:///{name}/{number}").parse().ok()?,
        identifier: DistArchiveIdentifier::new(
            ArchiveIdentifier {
                name,
                version: number.to_string(),
                build_string: "0".into(),
            },
            CondaArchiveType::Conda,
        ),
        channel: Some(format!("rank-{channel}")),
        package_record: package,
    })
}

/// The builds that the request rules out are not on offer, so the name and the extras are enough.
fn root_spec(candidates: &ViableCandidates<'_>, root: NameId) -> MatchSpec {
    let extras: Vec<_> = candidates
        .constraints
        .specs_of(root)
        .iter()
        .flat_map(|spec| spec.matcher.extras.iter().flatten())
        .cloned()
        .collect();
    MatchSpec {
        extras: Some(extras).filter(|extras| !extras.is_empty()),
        ..PackageName::new_unchecked(candidates.pool.name(root)).into()
    }
}
