//! Adds the kernels for the target's AMD devices, where PyTorch's index has them as wheels of their own.
//!
//! `torch[device-gfx942]` brings them for one processor. All of them together would take about 9 GB.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{Target, rocm::ROCM};

use super::{
    attempt::Answer,
    search::{Search, holds_kernels_for, pytorch_in},
};
use crate::{error::PypiError, package::Package};

pub(super) fn add(search: &Search<'_>, answer: Answer) -> Result<Answer, PypiError> {
    let attempts = &search.attempts;
    let Target::Rocm(devices) = attempts.request.target else {
        return Ok(answer);
    };
    let is_split = |folder: &String| {
        ROCM.index(folder)
            .is_some_and(|index| index.has_device_wheels)
    };
    let Some(folder) = pytorch_in(&answer)
        .filter_map(Package::local_part)
        .find(is_split)
        .filter(|_| !attempts.base.no_deps)
    else {
        return Ok(answer);
    };

    let extras = Vec::from_iter(
        devices
            .iter()
            .map(|device| format!("device-{}", device.processor)),
    )
    .join(",");
    let lines = pytorch_in(&answer).filter_map(|package| {
        Some(format!(
            "{}[{extras}]=={}",
            package.name,
            package.version.as_ref()?
        ))
    });
    let mut job = answer.job.clone();
    job.requirements
        .extend(lines.filter_map(|line| Requirement::parse(&line, Path::new("")).ok()));

    // What is installed needs no index, unless the target has changed.
    if (answer.index.is_some() || attempts.request.preferences.judges_installed)
        && let Some(index) = search.indexes.get(&folder)?
    {
        job.no_index = false;
        job.links
            .extend_from_slice(index.libraries(attempts.session.network)?);
    }
    let mut extended = attempts.run(job, answer.index.as_ref())?;
    // Not every companion has kernels, and so such an extra.
    extended
        .resolution
        .warnings
        .retain(|warning| !warning.contains("extra named `device-"));
    extended.passed_over = answer.passed_over;
    match missing_device(&extended.resolution.packages, attempts.request.target) {
        None => Ok(extended),
        Some(device) => Err(PypiError::Unsuitable {
            message: format!("PyTorch's {folder} index has no kernels for {device}"),
            hint: "ask for an older torch, or take its CPU build with `--gpu none`".into(),
        }),
    }
}

/// An AMD device of the target whose kernels are not among wheels that need them.
pub fn missing_device(wheels: &[Package], target: &Target) -> Option<String> {
    let Target::Rocm(devices) = target else {
        return None;
    };
    let is_split = |wheel: &Package| {
        wheel
            .local_part()
            .and_then(|folder| ROCM.index(&folder))
            .is_some_and(|index| index.has_device_wheels)
    };
    let has_kernels = |processor: &String| {
        wheels
            .iter()
            .any(|wheel| holds_kernels_for(&wheel.name, processor))
    };
    let missing = devices
        .iter()
        .map(|device| &device.processor)
        .find(|processor| !has_kernels(processor));
    missing.filter(|_| wheels.iter().any(is_split)).cloned()
}
