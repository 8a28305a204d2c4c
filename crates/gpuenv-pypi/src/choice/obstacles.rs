//! Finds out, by further questions to the resolver, why the requirements have no answer.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;

use super::attempt::{Answer, Attempts};
use crate::{
    error::{CondaLimit, IfAny, PypiError},
    package::Source,
    resolver::{CONDA_MARK, Job},
};

/// The conda packages whose versions keep the wheels out. It is empty if they are not to blame.
pub(super) fn conda_limits(attempts: &Attempts<'_>) -> Result<Vec<CondaLimit>, PypiError> {
    if attempts.supplied.is_empty() {
        return Ok(Vec::new());
    }
    // conda's versions are only preferred now, so those that the answer leaves are in the way.
    let mut job = attempts.base.clone();
    for (name, distribution) in &attempts.supplied {
        let version = format!("{}+{CONDA_MARK}", distribution.version);
        job.constraints
            .retain(|constraint| *constraint != format!("{name}=={version}"));
        job.preferred.extend(
            version
                .parse()
                .ok()
                .map(|version| ((*name).to_owned(), version)),
        );
    }
    Ok(attempts
        .run(job, None)
        .if_any()?
        .map(|answer| limits_for(attempts, &answer))
        .unwrap_or_default())
}

/// The conda packages that an answer has in other versions, from an index.
pub(super) fn limits_for(attempts: &Attempts<'_>, answer: &Answer) -> Vec<CondaLimit> {
    let mut limits = Vec::new();
    for package in answer
        .resolution
        .packages
        .iter()
        .filter(|package| package.source != Source::Conda)
    {
        let (Some(conda), Some(wanted)) = (
            attempts.supplied.get(package.name.as_str()),
            package.release(),
        ) else {
            continue;
        };
        // The resolver takes the newest version that fits, which bounds conda's from above only.
        let versions = match wanted.cmp(&conda.version) {
            std::cmp::Ordering::Less | std::cmp::Ordering::Equal => format!("<={wanted}"),
            std::cmp::Ordering::Greater => format!(">{},<={wanted}", conda.version),
        };
        limits.push(CondaLimit {
            distribution: format!("{} {}", conda.name, conda.version),
            package: conda.package.clone(),
            spec: format!("{} {versions}", conda.package),
        });
    }
    limits
}

/// The requirements for sources whose metadata cannot be had outside the environment, as when
/// their `setup.py` imports torch.
pub(super) fn sources_needing_environment(
    attempts: &Attempts<'_>,
) -> Result<Vec<Requirement>, PypiError> {
    let alone = |requirements: Vec<Requirement>| Job {
        requirements,
        no_deps: true,
        constraints: Vec::new(),
        ..attempts.base.clone()
    };
    // Without their metadata, projects resolve if they exist at all, and show if they are sources.
    let found = |requirements| {
        attempts
            .run(
                Job {
                    skip_metadata: true,
                    ..alone(requirements)
                },
                None,
            )
            .if_any()
    };
    let lacks_metadata = |source: Requirement| match attempts.run(alone(vec![source]), None) {
        Err(PypiError::Unresolvable(cause)) => {
            tracing::debug!("a source gives no metadata outside the environment:\n{cause}");
            Ok(true)
        }
        outcome => outcome.map(|_| false),
    };
    let by_address = |name: &str, location: &str| {
        Requirement::parse(&format!("{name} @ {location}"), Path::new("")).ok()
    };

    let mut waiting = Vec::new();
    let mut from_indexes = Vec::new();
    for requirement in &attempts.base.requirements {
        let Some(location) = &requirement.location else {
            from_indexes.push(requirement.clone());
            continue;
        };
        // What cannot even be fetched does not wait for the environment.
        if !location.ends_with(".whl")
            && let Some(named) =
                by_address(requirement.name.as_deref().unwrap_or("source"), location)
            && found(vec![named])?.is_some()
            && lacks_metadata(requirement.clone())?
        {
            waiting.push(requirement.clone());
        }
    }
    let Some(answer) = found(from_indexes.clone())? else {
        return Ok(waiting);
    };
    for requirement in from_indexes {
        // uv reads a source's metadata, even without dependencies, only if it has its address.
        if let Some(package) = requirement
            .name
            .as_ref()
            .and_then(|name| answer.resolution.get(name))
            && let Source::Build { location, .. } = &package.source
            && let Some(source) = by_address(&package.name, location)
            && lacks_metadata(source)?
        {
            waiting.push(requirement);
        }
    }
    Ok(waiting)
}
