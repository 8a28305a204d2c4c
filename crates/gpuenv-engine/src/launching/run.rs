//! Reads what an environment holds, and runs every check on every device.

use std::{collections::BTreeSet, time::Duration};

use gpuenv_gpu::{launch::PackageCode, probe::Device};
use gpuenv_model::CudaVersion;
use gpuenv_prefix::{Environment, ReadGuard};
use gpuenv_solve::graph::name_of;
use rayon::prelude::*;

use super::{
    children,
    children::Children,
    frameworks::Frameworks,
    kernel,
    packages::{self, Bench},
    report::{CheckStatus, DeviceReport, LaunchReport},
};
use crate::{
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    frontend::Activity,
};

pub struct LaunchRequest {
    pub environment: Environment,
    /// How long each check may take.
    pub time_limit: Duration,
}

/// What there is to try in an environment.
struct Subjects {
    packages: Vec<PackageCode>,
    frameworks: Frameworks,
}

/// Runs code on each device that the environment's programs can use, the environment's own code too.
///
/// [`EngineOptions::probe_program`](crate::EngineOptions::probe_program) must call
/// [`gpuenv_gpu::launch::run_child`], as `gpuenv` does.
pub fn launch(engine: &Engine, request: &LaunchRequest) -> Result<LaunchReport> {
    let environment = &request.environment;
    let Some(program) = engine.probe_program() else {
        let message = "the program that loads the driver is not known";
        return Err(Error::new(ErrorCode::NotRun, message));
    };
    let _read_guard = ReadGuard::acquire(environment, &engine.prefix_events())?;
    let children = Children {
        program,
        prefix: &environment.prefix,
        environments: engine.environments(),
        time_limit: request.time_limit,
    };
    let machine = engine.machine(crate::records::native_platform()?)?;
    engine.during(Activity::Launching, || {
        let report = check_devices(&children, environment)?;
        if !report.devices.is_empty() {
            return Ok(report);
        }
        match machine.probe().amd_devices.first() {
            Some(device) => check_amd_device(&children, environment, device.processor.to_string()),
            None => Ok(report),
        }
    })
}

fn check_devices(children: &Children<'_>, environment: &Environment) -> Result<LaunchReport> {
    let search = children::find(children);
    let mut report = LaunchReport {
        library: search.library,
        ..LaunchReport::default()
    };
    match search.found {
        Err(problem) => report.problem = Some(problem),
        Ok(devices) => {
            let subjects = read_subjects(environment)?;
            let numbered: Vec<(u16, Device)> = (0..=u16::MAX).zip(devices.list).collect();
            report.cuda = Some(devices.cuda);
            report.devices = numbered
                .into_par_iter()
                .map(|(ordinal, device)| {
                    check_device(children, &subjects, devices.cuda, ordinal, device)
                })
                .collect();
        }
    }
    Ok(report)
}

/// gpuenv has no kernel of its own for AMD, so only the frameworks are tried, on their first device.
fn check_amd_device(
    children: &Children<'_>,
    environment: &Environment,
    name: String,
) -> Result<LaunchReport> {
    let checks = read_subjects(environment)?.frameworks.check(children, 0);
    let mut device = DeviceReport {
        ordinal: 0,
        name,
        compute_capability: None,
        checks,
    };
    if device.checks.is_empty() {
        let conclusion = super::report::Conclusion::warning(
            super::report::CheckCode::NotJudged,
            "on an AMD GPU only frameworks are launched, and the environment has none",
        );
        device
            .checks
            .push(conclusion.of(super::report::CheckKind::Framework, "none"));
    }
    Ok(LaunchReport {
        devices: vec![device],
        ..LaunchReport::default()
    })
}

fn check_device(
    children: &Children<'_>,
    subjects: &Subjects,
    driver: CudaVersion,
    ordinal: u16,
    device: Device,
) -> DeviceReport {
    let kernel = kernel::check(children, ordinal);
    // On a device that does not work, the other checks would blame the environment.
    let device_works = kernel.status == CheckStatus::Passed;
    let mut checks = vec![kernel];
    if device_works {
        let bench = Bench {
            ordinal,
            driver,
            capability: device.compute_capability,
        };
        for package in &subjects.packages {
            checks.push(packages::check(children, bench, package));
        }
        checks.extend(subjects.frameworks.check(children, ordinal));
    }
    DeviceReport {
        ordinal,
        name: device.name,
        compute_capability: Some(device.compute_capability),
        checks,
    }
}

fn read_subjects(environment: &Environment) -> Result<Subjects> {
    let records = if environment.is_plain_python() {
        Vec::new()
    } else {
        InstalledState::read_despite_damage(environment)?.records
    };
    let mut names = BTreeSet::new();
    let mut files_by_package: Vec<(String, Vec<String>)> = Vec::new();
    for record in &records {
        let files = environment.files(record)?.into_iter().map(|file| file.path);
        names.insert(name_of(record).to_owned());
        files_by_package.push((name_of(record).to_owned(), files.collect()));
    }
    for wheel in environment.wheels(&records)? {
        if wheel.owner.is_none() {
            files_by_package.push((wheel.name.clone(), environment.wheel_files(&wheel)));
        }
        names.insert(wheel.name);
    }
    Ok(Subjects {
        packages: files_by_package
            .par_iter()
            .filter_map(|(name, files)| PackageCode::read(name, &environment.prefix, files))
            .collect(),
        frameworks: Frameworks::among(&names)?,
    })
}
