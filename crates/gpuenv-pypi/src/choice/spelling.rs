//! Makes a framework follow the target where that takes an extra or another name, as `jax[cuda12]`
//! and `onnxruntime-gpu` do. One file then serves laptops and servers.

use std::path::Path;

use gpuenv_manifest::requirements::{Requirement, Requirements};
use gpuenv_model::{Gpu, Warning, WarningCode, facts::FACTS};

use super::{
    limits::majors_for,
    request::{ChoiceRequest, Selection},
    verdict::REQUIRE_GPU_HINT,
};
use crate::{
    error::{IfAny, PypiError},
    evidence::CudaUse,
    package::{Package, Source},
};

type Choose<'a> = &'a dyn Fn(ChoiceRequest<'_>) -> Result<Selection, PypiError>;

pub(super) fn follow_target(
    request: ChoiceRequest<'_>,
    choose: Choose<'_>,
) -> Result<Selection, PypiError> {
    if !request.target.has_gpu() {
        // A machine that only happens to show no GPU, such as a login node, keeps what was asked for.
        let is_stated = request.preferences.judges_installed || request.is_portable;
        if !is_stated {
            return choose(request);
        }
        return choose(ChoiceRequest {
            requirements: &without_gpu_extras(request.requirements),
            ..request
        });
    }
    // A file that says `jax[cuda12]` is to serve an AMD GPU too.
    let plain = request
        .target
        .gpu()
        .is_none()
        .then(|| without_gpu_extras(request.requirements));
    let request = ChoiceRequest {
        requirements: plain.as_ref().unwrap_or(request.requirements),
        ..request
    };
    let mut requirements = request.requirements.clone();
    let mut selection = choose(request)?;
    for (name, pattern) in &FACTS.packages.gpu_spellings {
        let Some(framework) = on_cpu(&selection, name, pattern).cloned() else {
            continue;
        };
        let spellings = match request.target.gpu() {
            Some(gpu) => spellings(pattern, &selection, &request, gpu),
            None => Vec::from_iter(gpuenv_model::rocm::ROCM.gpu_spellings.get(name).cloned()),
        };
        let is_in_question = framework.is_new() || request.preferences.judges_installed;
        let mut has_gpu = false;
        for spelling in spellings
            .iter()
            .filter(|_| {
                request.platform.is_linux()
                    && !requirements.options.no_deps
                    && !requirements.options.require_hashes
            })
            .collect::<Vec<_>>()
        {
            let mut respelled = requirements.clone();
            respelled
                .requirements
                .extend(spelled(spelling, &framework, &request, is_in_question));
            let other = match choose(ChoiceRequest {
                requirements: &respelled,
                ..request
            }) {
                Err(PypiError::Unsuitable { .. }) => None,
                outcome => outcome.if_any()?,
            };
            let is_better = |other: &Selection| {
                on_cpu(other, name, pattern).is_none()
                    && !other.has_refusal()
                    && (is_in_question || other.new_count() == selection.new_count())
                    && (request.names(name) || keeps_versions(&selection, other))
            };
            if let Some(mut other) = other.filter(is_better) {
                other.reasons.insert(
                    name.clone(),
                    format!("the target has a GPU, so it is taken as `{spelling}`"),
                );
                (selection, requirements, has_gpu) = (other, respelled, true);
                break;
            }
        }
        if !has_gpu && is_in_question && request.names(name) {
            let message = match spellings.first() {
                Some(spelling) => format!(
                    "{name} will run on the CPU: no `{spelling}` suits both this GPU and the other requirements"
                ),
                None => format!("{name} will run on the CPU: it has no build for this GPU"),
            };
            if request.require_gpu {
                return Err(PypiError::Unsuitable {
                    message,
                    hint: REQUIRE_GPU_HINT.into(),
                });
            }
            selection
                .warnings
                .push(Warning::new(WarningCode::CpuFallback, message).about(name));
        }
    }
    Ok(selection)
}

/// The framework's wheel, if the selection has it and nothing that takes it to the GPU.
fn on_cpu<'a>(selection: &'a Selection, name: &str, pattern: &str) -> Option<&'a Package> {
    let named = |name: &str| {
        selection
            .packages
            .iter()
            .find(|package| package.name == name)
    };
    let uses_cuda = selection
        .uses
        .get(name)
        .is_some_and(|found| found.variant.is_for_gpu());
    named(name)
        .filter(|package| package.source != Source::Conda && !uses_cuda && named(pattern).is_none())
}

/// The CUDA major that is in use already comes first.
fn spellings(
    pattern: &str,
    selection: &Selection,
    request: &ChoiceRequest<'_>,
    gpu: &Gpu,
) -> Vec<String> {
    let in_use = selection
        .uses
        .values()
        .filter_map(CudaUse::major)
        .max()
        .or(request.conda_toolkit.map(|toolkit| toolkit.major));
    let mut majors = majors_for(gpu);
    majors.sort_by_key(|major| Some(*major) != in_use);
    let mut spellings: Vec<_> = majors
        .iter()
        .map(|major| pattern.replace("{major}", &major.to_string()))
        .collect();
    spellings.dedup();
    spellings
}

/// A framework that was asked for may take any version that the request allows. Any other stays.
fn spelled(
    spelling: &str,
    framework: &Package,
    request: &ChoiceRequest<'_>,
    may_move: bool,
) -> Option<Requirement> {
    let specifiers = match request.named().find(|(name, _)| *name == framework.name) {
        Some((_, requirement)) if may_move => requirement.specifiers.to_string(),
        _ => format!("=={}", framework.release()?),
    };
    Requirement::parse(&format!("{spelling}{specifiers}"), Path::new("")).ok()
}

fn keeps_versions(before: &Selection, after: &Selection) -> bool {
    before.packages.iter().all(|old| {
        after
            .packages
            .iter()
            .any(|new| new.name == old.name && new.version == old.version)
    })
}

fn without_gpu_extras(requirements: &Requirements) -> Requirements {
    let mut plain = requirements.clone();
    for requirement in &mut plain.requirements {
        if requirement
            .name
            .as_ref()
            .is_some_and(|name| FACTS.packages.gpu_spellings.contains_key(name))
        {
            let mut extras = requirement.extras.clone();
            extras.retain(|extra| !extra.contains("cuda"));
            if let Some(without) = requirement.with_extras(&extras) {
                *requirement = without;
            }
        }
    }
    plain
}
