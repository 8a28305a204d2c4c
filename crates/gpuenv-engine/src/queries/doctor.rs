//! Examines an environment for a target, and restores its damaged files if asked to.

use std::{env, path::PathBuf};

use gpuenv_doctor::{Examination, Report, Severity};
use gpuenv_prefix::{Environment, ReadGuard};
use gpuenv_solve::targeting::Flag;

use crate::{
    change::{Hold, change_held, heal},
    channels::ChannelOptions,
    engine::Engine,
    environments::InstalledState,
    error::Result,
    frontend::Activity,
    machine::NamedTarget,
    plan::Outcome,
    records::platform_of,
    request::{Action, ApplyOptions, Request},
};

pub struct DoctorRequest {
    pub environment: Environment,
    /// The default is this machine, else the one that the environment was made for.
    pub gpu: Option<Flag>,
    /// Hash every file instead of comparing sizes.
    pub verify: bool,
    /// Restore missing and modified files, and damaged records.
    pub fix: bool,
    /// What the environment's history is to say of a repair.
    pub command_line: String,
}

pub struct Diagnosis {
    /// As things stand after any repair.
    pub report: Report,
    pub target: NamedTarget,
    /// This machine has no GPU, and the target is the one that the environment was made for.
    pub target_is_remembered: bool,
    pub repair: Option<Outcome>,
}

impl Diagnosis {
    /// How many findings keep the environment from running. The others are warnings.
    pub fn error_count(&self) -> usize {
        self.report
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .count()
    }
}

pub fn doctor(engine: &Engine, request: &DoctorRequest) -> Result<Diagnosis> {
    let environment = &request.environment;
    let engine = &engine.for_environment(environment)?;
    engine.environments().refuse_moved(environment)?;
    heal(engine, environment)?;
    let read_guard = ReadGuard::acquire(environment, &engine.prefix_events())?;
    if environment.is_plain_python() {
        return examine(engine, request, &InstalledState::default());
    }
    let examine_now = || {
        engine.environments().require(environment)?;
        examine(
            engine,
            request,
            &InstalledState::read_despite_damage(environment)?,
        )
    };
    if !request.fix {
        return examine_now();
    }

    // Nobody else may change the environment between the finding and the repair.
    drop(read_guard);
    let options = ApplyOptions {
        assume_yes: true,
        ..ApplyOptions::default()
    };
    let hold = Hold::take(engine, environment, &options)?;
    let diagnosis = examine_now()?;
    let findings = diagnosis.report.findings.iter();
    let damage = findings.filter(|finding| finding.is_damage());
    let damaged: Vec<_> = damage.map(|finding| finding.package.clone()).collect();
    if damaged.is_empty() {
        return Ok(diagnosis);
    }
    let repair_request = Request {
        environment: environment.clone(),
        action: Action::Repair(damaged),
        channels: ChannelOptions::default(),
        options,
        command_line: request.command_line.clone(),
    };
    let repair = change_held(engine, &hold, &repair_request)?;
    Ok(Diagnosis {
        repair: Some(repair),
        ..examine_now()?
    })
}

fn examine(
    engine: &Engine,
    request: &DoctorRequest,
    installed: &InstalledState,
) -> Result<Diagnosis> {
    let environment = &request.environment;
    let machine = engine
        .machine(platform_of(&installed.records, None)?)?
        .asking_afresh();
    let target =
        machine.target_to_read_for(request.gpu.as_ref(), installed.targets.solved_for.clone());
    let target_is_remembered =
        request.gpu.is_none() && machine.target().is_none() && target.has_gpu();
    if target_is_remembered {
        machine.refuse_broken_driver()?;
    }

    let requirements = environment
        .state()?
        .current_wheels()
        .as_ref()
        .map(gpuenv_pypi::requirements_in)
        .unwrap_or_default();
    let examination = Examination {
        environment,
        records: &installed.records,
        specs: &installed.specs,
        requested_wheels: &requirements.names(),
        platform: machine.platform,
        base_image: None,
        probed_driver: machine.driver_library(),
        target: &target,
        virtual_packages: &machine.virtual_packages(&target)?,
        library_path: &library_path(),
        verify: request.verify || request.fix,
        selector: &engine.environments().selector(&environment.prefix),
    };
    Ok(Diagnosis {
        report: engine.during(Activity::Examining, || examination.run())?,
        target: machine.name_devices(&target),
        target_is_remembered,
        repair: None,
    })
}

fn library_path() -> Vec<PathBuf> {
    let value = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&value)
        .filter(|folder| folder.is_absolute())
        .collect()
}
