//! Puts a job to uv, as of today or of an earlier day.

use super::{
    dated,
    job::{Job, Resolution},
    session::Session,
};
use crate::{
    error::{IfAny, PypiError},
    package::{Package, Source},
};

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
        Some(cutoff) => dated::resolve(session, job, cutoff),
        None => session.resolver.resolve(session, job),
    }
}
