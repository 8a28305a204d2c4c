//! Has what gpuenv once compiled built again, when its framework or its target changes.

use gpuenv_model::{Target, Warning, WarningCode};
use gpuenv_prefix::Environment;
use gpuenv_pypi::{InstalledWheels, WheelPlan, stale_builds};

use super::assemble::Desired;
use crate::{environments::InstalledState, error::Result};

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
