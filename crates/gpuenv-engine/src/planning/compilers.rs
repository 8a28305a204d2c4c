//! What compiling takes: the toolchain of `--with-nvcc`, and new builds of what has gone stale.

use gpuenv_model::{Target, Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::{
    Environment,
    activation::{NVCC_VARIABLE, asks_for_nvcc},
};
use gpuenv_pypi::{InstalledWheels, WheelPlan, stale_builds};
use gpuenv_solve::graph::name_of;
use rattler_conda_types::RepoDataRecord;

use super::{assemble::Desired, feedback::Feedback, relaxed, toolchain_solve::ToolchainSolve};
use crate::{
    engine::Engine,
    environments::InstalledState,
    error::Result,
    plan::PackageSource,
    request::{Intent, PackageRequest, Request},
    toolchain::{Toolchain, without_toolchain},
};

/// Whether the command says `--with-nvcc`, or the environment remembers it.
pub(super) fn are_wanted(
    request: &Request,
    packages: &PackageRequest,
    exists: bool,
) -> Result<bool> {
    let mut variables = if exists {
        request.environment.variables()?
    } else {
        Default::default()
    };
    variables.extend(packages.inputs.variables.clone());
    Ok(asks_for_nvcc(&variables) && !packages.no_deps)
}

/// Solves the request, and then the toolchain that goes with the answer. `installed` is `None` for a new environment.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    feedback: &mut Feedback,
) -> Result<Desired> {
    let bare = installed.map(|installed| InstalledState {
        records: without_toolchain(&installed.records, &installed.specs),
        ..installed.clone()
    });
    let mut desired = relaxed::desired(engine, request, packages, bare.as_ref(), feedback)?;
    let PackageSource::Solve { target, .. } = &desired.source else {
        return Ok(desired);
    };
    let target = target.target.clone();
    if asks_for_nvcc(&packages.inputs.variables) {
        desired.warnings.extend(target_warning(&target));
    }
    if target.gpu().is_none() {
        return Ok(desired);
    }

    let earlier = installed.map_or(&[][..], |installed| &installed.records);
    let wheels_now = match installed {
        Some(_) => InstalledWheels::read(&request.environment, earlier)?,
        None => InstalledWheels::default(),
    };
    let wheels = wheels_now.after(desired.wheels.as_ref());
    let toolchain = Toolchain::beside(&desired.packages, &wheels, desired.platform);
    let updates_all = packages.intent == Intent::UpdateAll;
    let is_unchanged = bare.is_some_and(|bare| is_same_set(&bare.records, &desired.packages));
    if is_unchanged && !updates_all && toolchain.is_among(earlier)? {
        desired.packages = earlier.to_vec();
        return Ok(desired);
    }

    let solving = ToolchainSolve {
        engine,
        request,
        packages,
        desired: &desired,
        target: &target,
        is_installed: installed.is_some(),
    };
    desired.packages = solving.add(
        &toolchain,
        if updates_all { &[] } else { earlier },
        feedback,
    )?;
    Ok(desired)
}

fn is_same_set(these: &[RepoDataRecord], those: &[RepoDataRecord]) -> bool {
    these.len() == those.len() && these.iter().all(|record| those.contains(record))
}

fn target_warning(target: &Target) -> Option<Warning> {
    let message = match target.gpu() {
        None => {
            "the target has no NVIDIA GPU, so `--with-nvcc` adds nothing; name the machine that this is \
             for, as in `--gpu a100`"
        }
        Some(gpu) if gpu.devices.is_empty() => {
            "the target names no card, so builds do not know what to compile for; add one, as in \
             `--gpu 12.4,a100`"
        }
        Some(_) => return None,
    };
    Some(Warning::new(WarningCode::NothingToCompileFor, message))
}

/// Removing nvcc, or going back to a revision without it, ends `--with-nvcc`. Going forward to one
/// with it starts that again.
pub(super) fn follow_nvcc(
    environment: &Environment,
    installed: &InstalledState,
    desired: &mut Desired,
) -> Result<()> {
    let nvcc = &FACTS.toolchain.nvcc;
    let will_have = desired
        .packages
        .iter()
        .any(|record| name_of(record) == nvcc);
    if will_have != installed.has(nvcc) && environment.variables()?.contains_key(NVCC_VARIABLE) {
        let value = u8::from(will_have).to_string();
        desired.variables.insert(NVCC_VARIABLE.into(), value);
    }
    Ok(())
}

pub(super) fn add_rebuilds(
    environment: &Environment,
    installed: &InstalledState,
    desired: &mut Desired,
) -> Result<()> {
    let target = desired.targets.solved_for.as_ref();
    let stale = stale_builds(
        environment,
        &installed.records,
        &desired.packages,
        desired.wheels.as_ref(),
        target,
    )?;
    let has_gpu = target.and_then(Target::gpu).is_some();
    for build in stale {
        let is_lost = build.source.is_none();
        let obstacle = match build.source {
            None => "its source is gone",
            Some(_) if build.has_kernels && !has_gpu => "its GPU code needs a target with a GPU",
            Some(source) => {
                let mut wheels = match desired.wheels.take() {
                    Some(wheels) => wheels,
                    None => WheelPlan::of_no_change(&InstalledWheels::read(
                        environment,
                        &installed.records,
                    )?),
                };
                wheels.rebuild.push(source);
                desired.wheels = Some(wheels);
                continue;
            }
        };
        let message = format!(
            "{} must be built again, since {}; that cannot be done now, as {obstacle}",
            build.name, build.reason
        );
        desired.warnings.push(
            Warning::new(WarningCode::StaleBuild, message).refusing(is_lost.then_some(&build.name)),
        );
    }
    Ok(())
}
