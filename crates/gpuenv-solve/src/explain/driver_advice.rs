//! Advises a newer driver, but only one with which the request has been seen to succeed.

use gpuenv_model::{CudaVersion, Gpu, Target, facts::FACTS};

use crate::{
    candidates::dependency::DRIVER,
    explain::{obstacle::Obstacle, trial::OverBudget},
    problem::Problem,
};

/// Adds the advice to an obstacle that has the driver among its causes, if that would help.
pub(super) fn advise_driver(
    obstacle: &mut Obstacle,
    problem: &Problem,
    succeeds: impl Fn(Problem) -> Result<bool, OverBudget>,
) {
    let (Some(needed), Some(gpu)) = (obstacle.needed_driver, problem.target.gpu()) else {
        return;
    };
    let newest = FACTS.newest_release_up_to(CudaVersion::MAX);
    let further = newest
        .map(CudaVersion::oldest_driver)
        .filter(|driver| *driver > needed);
    for driver in [needed].into_iter().chain(further) {
        let target = Target::Cuda(Gpu::new(driver, gpu.devices.iter().copied()));
        if !succeeds(for_target(problem, &target, driver)).unwrap_or(false) {
            continue;
        }
        let mut advice = "update the driver".to_owned();
        if driver != needed || !obstacle.is_hardware {
            advice = format!("{advice} to CUDA {driver}");
        }
        obstacle.brief = format!("{}; {advice}", obstacle.brief);
        let advice = format!("{advice}, or pass `--gpu {target}` if this is for another machine");
        obstacle.hint = if obstacle.is_hardware {
            advice
        } else {
            format!("{}; or {advice}", obstacle.hint)
        };
        return;
    }
}

fn for_target(original: &Problem, target: &Target, driver: CudaVersion) -> Problem {
    let mut problem = original.clone();
    problem.target = target.clone();
    for package in &mut problem.virtual_packages {
        if package.name.as_normalized() == DRIVER
            && let Ok(version) = driver.to_string().parse()
        {
            package.version = version;
        }
    }
    problem
}
