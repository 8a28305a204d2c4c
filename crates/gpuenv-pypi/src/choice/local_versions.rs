//! Takes, of one release's builds such as `+cpu` and `+cu126`, the one for the target.
//!
//! A resolver takes whichever sorts last.

use gpuenv_model::{CudaVersion, Variant};

use super::attempt::{Answer, Attempts};
use crate::{
    error::{IfAny, PypiError},
    evidence::Evidence,
    package::{Package, is_pytorchs},
};

/// No project publishes more builds of one release.
const MAX_BUILDS: usize = 8;

/// How far a build is from what the target wants. Fields count in their order, and less is better.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    has_wrong_variant: bool,
    cannot_run: bool,
    /// An extension has to be built for the same toolkit as PyTorch.
    differs_from_pytorch: bool,
    is_newer_than_driver: bool,
}

pub(super) fn refine(attempts: &Attempts<'_>, mut best: Answer) -> Result<Answer, PypiError> {
    let has_choice = |package: &&Package| {
        let is_chosen_by_index = is_pytorchs(&package.name) && best.index.is_some();
        let has_local_version = matches!(
            attempts.judge.classify(package).evidence,
            Evidence::LocalPart(_)
        );
        package.is_new() && has_local_version && !is_chosen_by_index
    };
    let mut names: Vec<_> = best
        .resolution
        .packages
        .iter()
        .filter(has_choice)
        .map(|package| package.name.clone())
        .collect();
    names.sort_by_key(|name| !is_pytorchs(name));
    for name in names {
        best = best_build(attempts, best, &name)?;
    }
    Ok(best)
}

fn best_build(attempts: &Attempts<'_>, mut best: Answer, name: &str) -> Result<Answer, PypiError> {
    let release_in = |answer: &Answer| answer.resolution.get(name).and_then(Package::release);
    let mut latest = best.clone();
    for _ in 0..MAX_BUILDS {
        let exclusion = latest
            .resolution
            .get(name)
            .filter(|package| package.local_part().is_some())
            .and_then(|package| attempts.exclusion(package));
        let Some(exclusion) = exclusion else { break };
        if distance(attempts, &best, name) == Distance::default() {
            break;
        }
        let mut job = latest.job.clone();
        job.constraints.push(exclusion);
        match attempts.run(job, best.index.as_ref()).if_any()? {
            Some(next) if release_in(&next) == release_in(&best) => latest = next,
            _ => break,
        }
        if distance(attempts, &latest, name) < distance(attempts, &best, name) {
            latest.passed_over.clone_from(&best.passed_over);
            best = latest.clone();
        }
    }
    Ok(best)
}

fn distance(attempts: &Attempts<'_>, answer: &Answer, name: &str) -> Distance {
    let Some(package) = answer.resolution.get(name) else {
        return Distance::default();
    };
    let cuda_use = attempts.judge.classify(package);
    let Some(gpu) = attempts.request.target.gpu() else {
        return Distance {
            has_wrong_variant: cuda_use.variant
                != attempts
                    .request
                    .target
                    .gpu_variant()
                    .unwrap_or(Variant::Cpu),
            ..Distance::default()
        };
    };
    let of_pytorch = if is_pytorchs(name) {
        None
    } else {
        pytorch_toolkit(attempts, answer)
    };
    let other_majors = attempts.judge.majors(&answer.resolution.packages).len() > 1;
    Distance {
        has_wrong_variant: !cuda_use.is_cuda(),
        cannot_run: other_majors
            || attempts
                .judge
                .obstacle(package, attempts.request.target)
                .is_some(),
        differs_from_pytorch: of_pytorch.is_some() && cuda_use.toolkit != of_pytorch,
        is_newer_than_driver: of_pytorch.is_none()
            && cuda_use.toolkit.is_some_and(|toolkit| toolkit > gpu.driver),
    }
}

fn pytorch_toolkit(attempts: &Attempts<'_>, answer: &Answer) -> Option<CudaVersion> {
    let pytorch = answer
        .resolution
        .packages
        .iter()
        .find(|package| is_pytorchs(&package.name))?;
    attempts
        .judge
        .classify(pytorch)
        .toolkit
        .or(attempts.request.conda_toolkit)
}
