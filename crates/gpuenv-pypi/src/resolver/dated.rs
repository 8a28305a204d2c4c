//! Puts a job to the resolver, as of today or of an earlier day.

use std::{collections::BTreeMap, path::Path};

use gpuenv_manifest::requirements::Requirement;
use jiff::Timestamp;
use pep440_rs::Version;

use super::{
    job::{Job, Resolution},
    session::Session,
    setup::UvSetup,
};
use crate::{
    error::{IfAny, PypiError},
    package::{Package, Source},
};

// Resolves as on an earlier day.
//
// uv leaves out what an index dates later, but also all of an index that gives no dates, and it
// takes a page of links whole. So a project with undated files is exempt from uv's cutoff, and is
// judged here, by the date that the same release has on the default index.

/// A resolution is given up after leaving out later releases this many times.
const MAX_ROUNDS: usize = 32;

/// How uv says that it has left a file out for want of a date.
const SIGNS_OF_NO_DATE: [&str; 2] = ["missing an upload date", "no publish time"];

fn resolve_as_of(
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

    let free = &session.network.settings.undated_projects;
    let mut dated = Job {
        exclude_newer: Some(cutoff),
        exempt: free.clone(),
        ..job.clone()
    };
    // One index most often dates all its files, and then today's answer is of no interest.
    let options = &session.network.options;
    let has_one_source = job.links.is_empty()
        && options.extra_index_urls.is_empty()
        && options.project_indexes.is_empty();
    let lacks_dates = |text: &str| SIGNS_OF_NO_DATE.iter().any(|sign| text.contains(sign));
    let mut first = has_one_source
        .then(|| session.resolver.resolve(session, &dated))
        .filter(|outcome| match outcome {
            Ok(resolution) => !resolution
                .warnings
                .iter()
                .any(|warning| lacks_dates(warning)),
            Err(error) => !lacks_dates(&error.to_string()),
        });
    // Today's answer shows which projects have no dates. An older one may exist without it.
    let mut todays_failure = None;
    if first.is_none() {
        match session.resolver.resolve(session, job) {
            Ok(today) => dated
                .exempt
                .extend(undated(&today).map(|package| package.name.clone())),
            Err(fault @ PypiError::IndexFailed(_)) => return Err(fault),
            // A source that no longer builds today says nothing of that day's conflict.
            Err(error) => {
                todays_failure =
                    Some(error).filter(|error| !error.to_string().contains("Failed to build"))
            }
        }
    }
    for _ in 0..MAX_ROUNDS {
        let mut resolution = match first
            .take()
            .unwrap_or_else(|| session.resolver.resolve(session, &dated))
        {
            Ok(resolution) => resolution,
            Err(error) => return Err(todays_failure.unwrap_or(error)),
        };
        let borrowed = default_index.dates_of(&Vec::from_iter(undated(&resolution)))?;
        for (name, time) in borrowed {
            resolution.upload_times.insert(name, Some(time));
        }
        let is_too_new = |package: &&Package| {
            let time = resolution.upload_times.get(&package.name);
            matches!(time, Some(Some(time)) if *time > cutoff) && !free.contains(&package.name)
        };
        let exclusions: Vec<_> = resolution
            .packages
            .iter()
            .filter(is_too_new)
            .filter_map(|package| Some((&package.name, package.release()?)))
            .map(|(name, release)| default_index.exclusion(name, &release, cutoff))
            .collect::<Result<_, _>>()?;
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
    fn dates_of(&self, packages: &[&Package]) -> Result<BTreeMap<String, Timestamp>, PypiError> {
        let pins: Vec<_> = packages
            .iter()
            .filter_map(|package| Some(format!("{}=={}", package.name, package.release()?)))
            .collect();
        // One release that it lacks fails the question for all.
        let answers = match self.ask(&pins, None)? {
            Some(answer) => vec![answer],
            None if pins.len() > 1 => pins
                .chunks(1)
                .filter_map(|only_one| self.ask(only_one, None).transpose())
                .collect::<Result<_, _>>()?,
            None => Vec::new(),
        };
        let times = answers.into_iter().flat_map(|answer| answer.upload_times);
        Ok(times
            .filter_map(|(name, time)| Some((name, time?)))
            .collect())
    }

    /// The constraint that leaves out a release, and at once those before it that are too new too.
    fn exclusion(
        &self,
        name: &str,
        release: &Version,
        cutoff: Timestamp,
    ) -> Result<String, PypiError> {
        let earlier = self.ask(&[format!("{name}<{release}")], Some(cutoff))?;
        Ok(
            match earlier.and_then(|mut answer| answer.packages.pop()?.release()) {
                Some(last) => format!("{name}<={last}"),
                None => format!("{name}!={release}"),
            },
        )
    }

    fn ask(
        &self,
        lines: &[String],
        exclude_newer: Option<Timestamp>,
    ) -> Result<Option<Resolution>, PypiError> {
        if lines.is_empty() || !self.is_allowed {
            return Ok(None);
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
        match self.session.resolver.resolve(&self.session, &question) {
            // A machine that has only a private index may never reach this one. The wheels are then
            // reported as undated.
            Err(PypiError::IndexFailed(cause)) if !cause.contains("HTTP status") => Ok(None),
            outcome => outcome.if_any(),
        }
    }
}

pub(crate) fn resolve(session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
    if job.is_empty() {
        return Ok(Resolution::default());
    }
    let mut resolution = resolve_once(session, job)?;
    if session.network.options.prefer_binary {
        resolution = with_fewest_builds(session, job, resolution)?;
    }
    Ok(resolution)
}

/// As pip's `--prefer-binary`: takes an older release that has a wheel, rather than build a newer.
fn with_fewest_builds(
    session: &Session<'_>,
    job: &Job,
    mut resolution: Resolution,
) -> Result<Resolution, PypiError> {
    let mut job = job.clone();
    let mut tried = Vec::new();
    loop {
        let is_untried_source = |package: &&Package| {
            matches!(package.source, Source::Build { .. })
                && resolution.upload_times.contains_key(&package.name)
                && !tried.contains(&package.name)
        };
        let Some(name) = resolution
            .packages
            .iter()
            .find(is_untried_source)
            .map(|package| package.name.clone())
        else {
            return Ok(resolution);
        };
        job.other_lines.push(format!("--only-binary {name}"));
        match resolve_once(session, &job).if_any()? {
            Some(with_wheel) => resolution = with_wheel,
            None => drop(job.other_lines.pop()),
        }
        tried.push(name);
    }
}

fn resolve_once(session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
    match session.network.settings.exclude_newer {
        Some(cutoff) => resolve_as_of(session, job, cutoff),
        None => session.resolver.resolve(session, job),
    }
}
