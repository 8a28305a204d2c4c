//! Finds out, by further questions to the resolver, why the requirements have no answer.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;

use super::attempt::{Answer, Attempts};
use crate::{
    error::CondaLimit,
    package::Source,
    resolver::{CONDA_MARK, Job},
};

/// The conda packages whose versions keep the wheels out. It is empty if they are not to blame.
pub(super) fn conda_limits(attempts: &Attempts<'_>) -> Vec<CondaLimit> {
    if attempts.supplied.is_empty() {
        return Vec::new();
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
    match attempts.run(job, None) {
        Ok(answer) => limits_for(attempts, &answer),
        Err(_) => Vec::new(),
    }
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
pub(super) fn sources_needing_environment(attempts: &Attempts<'_>) -> Vec<Requirement> {
    let alone = |requirements: Vec<Requirement>| Job {
        requirements,
        no_deps: true,
        constraints: Vec::new(),
        ..attempts.base.clone()
    };
    let (mut suspects, from_indexes): (Vec<_>, Vec<_>) = attempts
        .base
        .requirements
        .iter()
        .cloned()
        .partition(|requirement| requirement.location.is_some());
    // What cannot even be fetched does not wait for the environment.
    suspects.retain(|requirement| {
        let location = requirement.location.as_deref().unwrap_or_default();
        let name = requirement.name.as_deref().unwrap_or("source");
        let can_be_fetched = |named| {
            let job = Job {
                skip_metadata: true,
                ..alone(vec![named])
            };
            attempts.run(job, None).is_ok()
        };
        !location.ends_with(".whl")
            && Requirement::parse(&format!("{name} @ {location}"), Path::new(""))
                .is_ok_and(can_be_fetched)
    });

    let lacks_metadata = |source: Requirement| attempts.run(alone(vec![source]), None).is_err();
    suspects.retain(|suspect| lacks_metadata(suspect.clone()));

    // Without their metadata, projects resolve if they exist at all, and show if they are sources.
    let job = Job {
        skip_metadata: true,
        ..alone(from_indexes.clone())
    };
    if let Ok(answer) = attempts.run(job, None) {
        // uv reads a source's metadata, even without dependencies, only if it has its address.
        let by_address = |requirement: &Requirement| {
            let package = answer.resolution.get(requirement.name.as_ref()?)?;
            let Source::Build { location, .. } = &package.source else {
                return None;
            };
            Requirement::parse(&format!("{} @ {location}", package.name), Path::new("")).ok()
        };
        let waits = |requirement: &Requirement| by_address(requirement).is_some_and(lacks_metadata);
        suspects.extend(from_indexes.into_iter().filter(waits));
    }
    suspects
}
