//! Resolves as on an earlier day.
//!
//! uv leaves out what an index dates later, but also all of an index that gives no dates, and it
//! takes a page of links whole. So a project with undated files is exempt from uv's cutoff, and is
//! judged here, by the date that the same release has on the default index.

use std::{collections::BTreeMap, path::Path};

use gpuenv_manifest::requirements::Requirement;
use jiff::Timestamp;
use pep440_rs::Version;

use super::{
    job::{Job, Resolution},
    session::Session,
    setup::UvSetup,
    uv,
};
use crate::{error::PypiError, package::Package};

/// A resolution is given up after leaving out later releases this many times.
const MAX_ROUNDS: usize = 32;

pub(super) fn resolve(
    session: &Session<'_>,
    job: &Job,
    cutoff: Timestamp,
) -> Result<Resolution, PypiError> {
    let network = session.network.for_default_index();
    let default_index = DefaultIndex {
        session: Session {
            network: &network,
            setup: &UvSetup::new(&network),
            ..*session
        },
        job,
        is_allowed: !session.network.options.no_index,
    };

    // Today's answer shows which projects have no dates. An older one may exist without it.
    let today = uv::resolve(session, job);
    let mut dated = Job {
        exclude_newer: Some(cutoff),
        ..job.clone()
    };
    if let Ok(today) = &today {
        dated.exempt = undated(today).map(|package| package.name.clone()).collect();
    }
    for _ in 0..MAX_ROUNDS {
        let mut resolution = match uv::resolve(session, &dated) {
            Ok(resolution) => resolution,
            Err(error) => return Err(today.err().unwrap_or(error)),
        };
        let borrowed = default_index.dates_of(&Vec::from_iter(undated(&resolution)));
        for (name, time) in borrowed {
            resolution.upload_times.insert(name, Some(time));
        }
        let is_too_new = |package: &&Package| {
            let time = resolution.upload_times.get(&package.name);
            matches!(time, Some(Some(time)) if *time > cutoff)
        };
        let exclusions: Vec<_> = resolution
            .packages
            .iter()
            .filter(is_too_new)
            .filter_map(|package| default_index.exclusion(package, cutoff))
            .collect();
        if exclusions.is_empty() {
            return Ok(resolution);
        }
        dated.constraints.extend(exclusions);
    }
    Err(PypiError::Unresolvable(format!(
        "  too many releases are later than `--exclude-newer {cutoff:.0}`"
    )))
}

/// The packages from an index or a page of links whose date is not known.
pub(crate) fn undated(resolution: &Resolution) -> impl Iterator<Item = &Package> {
    let packages = resolution.packages.iter();
    packages.filter(|package| resolution.upload_times.get(&package.name) == Some(&None))
}

/// Asks uv about releases on the default index alone. It downloads and builds nothing.
struct DefaultIndex<'a> {
    session: Session<'a>,

    /// The job whose answer is in question.
    job: &'a Job,
    is_allowed: bool,
}

impl DefaultIndex<'_> {
    /// The dates of those releases that it has, and dates.
    fn dates_of(&self, packages: &[&Package]) -> BTreeMap<String, Timestamp> {
        let pins: Vec<_> = packages
            .iter()
            .filter_map(|package| Some(format!("{}=={}", package.name, package.release()?)))
            .collect();
        // One release that it lacks fails the question for all.
        let answers = match self.ask(&pins, None) {
            Some(answer) => vec![answer],
            None if pins.len() > 1 => Vec::from_iter(
                pins.chunks(1)
                    .filter_map(|only_one| self.ask(only_one, None)),
            ),
            None => Vec::new(),
        };
        let times = answers.into_iter().flat_map(|answer| answer.upload_times);
        times
            .filter_map(|(name, time)| Some((name, time?)))
            .collect()
    }

    /// The constraint that leaves out a release, and at once those before it that are too new too.
    fn exclusion(&self, package: &Package, cutoff: Timestamp) -> Option<String> {
        let (name, release) = (&package.name, package.release()?);
        Some(match self.last_release_before(name, &release, cutoff) {
            Some(last) => format!("{name}<={last}"),
            None => format!("{name}!={release}"),
        })
    }

    fn last_release_before(
        &self,
        name: &str,
        release: &Version,
        cutoff: Timestamp,
    ) -> Option<Version> {
        let mut answer = self.ask(&[format!("{name}<{release}")], Some(cutoff))?;
        answer.packages.pop()?.release()
    }

    fn ask(&self, lines: &[String], exclude_newer: Option<Timestamp>) -> Option<Resolution> {
        if lines.is_empty() || !self.is_allowed {
            return None;
        }
        let parse = |line: &String| Requirement::parse(line, Path::new("")).ok();
        let question = Job {
            requirements: lines.iter().filter_map(parse).collect(),
            no_deps: true,
            skip_metadata: true,
            platform: self.job.platform,
            exclude_newer,
            ..Job::default()
        };
        uv::resolve(&self.session, &question).ok()
    }
}
