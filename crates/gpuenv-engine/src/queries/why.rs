//! Who needs a package, and why it is this build.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;
use gpuenv_prefix::Environment;
use gpuenv_pypi::{ChoiceRequest, InstalledWheels, Package, ResolverInput, Upgrade, WheelChange};
use gpuenv_solve::{Spec, Why, targeting::Flag};
use gpuenv_store::distribution::normal_name;
use rattler_conda_types::Subdir;

use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::{InstalledState, Place},
    error::{Error, ErrorCode, Result},
    frontend::Event,
    inputs::Inputs,
    machine::NamedTarget,
    records::{platform_of, toolkit_of},
    solving::{Purpose, SolveRequest, Solver},
    wheels::{Chooser, Toolbox},
};

/// Each costs a whole choice of wheels.
const MAX_REQUIREMENTS_LEFT_OUT: usize = 8;

pub struct WhyRequest {
    pub package: Spec,
    /// A request to explain. With no specs in it, the environment is explained as it is.
    pub inputs: Inputs,
    pub place: Option<Place>,
    pub gpu: Option<Flag>,
    pub platform: Option<Subdir>,
    pub channels: ChannelOptions,
}

pub struct Explanation {
    pub why: Why,
    pub target: NamedTarget,
}

pub fn why(engine: &Engine, request: &WhyRequest) -> Result<Explanation> {
    let package = &request.package;
    let has_specs = request.inputs.specs().next().is_some();
    let environment = environment_in_question(engine, request, has_specs)?;
    let engine = &match &environment {
        Some(environment) => engine.for_environment(environment)?,
        None => engine.clone(),
    };
    let _read_guard = environment
        .as_ref()
        .map(|environment| engine.read_guard(environment))
        .transpose()?;
    let installed = match &environment {
        Some(environment) => InstalledState::read(environment)?,
        None => InstalledState::default(),
    };

    if let Some(environment) = &environment
        && !installed.has(&package.name)
        && let Some(explanation) = why_wheel(engine, request, environment, &installed)?
    {
        return Ok(explanation);
    }

    let mut inputs = request.inputs.clone();
    // The installed packages' channels need not be among the configured ones.
    let homes = installed
        .records
        .iter()
        .filter_map(|record| record.channel.clone());
    inputs
        .channels
        .extend(homes.filter(|channel| !channel.starts_with("unknown:")));

    let may_be_brought = has_specs || installed.has(&package.name);
    let machine = engine.machine(platform_of(&installed.records, request.platform)?)?;
    let solve_request = SolveRequest {
        purpose: Purpose::Explain,
        machine: &machine,
        inputs,
        gpu: request.gpu.clone(),
        installed,
        environment: environment.as_ref(),
        require_gpu: false,
        no_deps: false,
        ignore_pins: false,
        extra_pins: Vec::new(),
    };
    let mut solver = Solver::new(engine, solve_request, &request.channels)?;
    let mut explained = None;
    if may_be_brought {
        explained = Some(solver.explain(&package.name)?).filter(|(_, why)| why.is_some());
    }
    let (targeting, why) = match explained {
        Some(explained) => explained,
        None => {
            engine.emit(Event::ExplainingInstall {
                package: &package.name,
            });
            solver.request.inputs.command_line.push(package.clone());
            Solver::new(engine, solver.request, &request.channels)?.explain(&package.name)?
        }
    };
    let Some(why) = why else {
        let message = format!("`{package}` only describes the target, and is no package");
        return Err(Error::new(ErrorCode::NotInstalled, message));
    };
    Ok(Explanation {
        why,
        target: machine.name_devices(&targeting.target),
    })
}

/// Specs are explained on their own unless an environment is named.
fn environment_in_question(
    engine: &Engine,
    request: &WhyRequest,
    has_specs: bool,
) -> Result<Option<Environment>> {
    let is_named = request.place.is_some();
    if is_named || (!has_specs && engine.environments().locate(None)?.exists()) {
        return Ok(Some(engine.open(request.place.as_ref())?));
    }
    Ok(None)
}

/// Explains an installed wheel. It is `None` if no wheel has that name.
fn why_wheel(
    engine: &Engine,
    request: &WhyRequest,
    environment: &Environment,
    installed: &InstalledState,
) -> Result<Option<Explanation>> {
    let name = normal_name(&request.package.name);
    let wheels = InstalledWheels::read(environment, &installed.records)?;
    let machine = engine.machine(platform_of(&installed.records, request.platform)?)?;
    let platform = machine.platform;
    let notes = engine.binaries();
    let Some((package, cuda_use, needed_by)) = wheels.describe(&name, platform, notes) else {
        return Ok(None);
    };
    let target = match (&request.gpu, &installed.targets.stated) {
        (None, Some(stated)) => stated.clone(),
        (flag, _) => {
            machine.target_to_read_for(flag.as_ref(), installed.targets.solved_for.clone())
        }
    };

    // What `update` would do shows what holds the wheel back.
    let change = WheelChange {
        upgrade: Upgrade::These([name.clone()].into()),
        ..WheelChange::default()
    };
    let input = ResolverInput::new(&change, &wheels, platform, notes);
    let conda: Vec<_> = installed
        .records
        .iter()
        .flat_map(|record| wheels.distributions_of(record))
        .collect();
    let chooser = Chooser {
        is_dry_run: true,
        toolbox: Toolbox {
            engine,
            channels: &request.channels,
            more_channels: &[],
        },
        environment: Some((environment, &installed.records)),
    };
    let choice = ChoiceRequest {
        requirements: &input.to_resolve,
        preferences: &input.preferences,
        platform,
        is_portable: false,
        target: &target,
        require_gpu: false,
        conda: &conda,
        conda_toolkit: toolkit_of(&installed.records),
        fixed_conda: &gpuenv_pypi::FixedPackages::All,
        tolerates_missing_kernels: false,
        leaves_python_open: false,
    };
    let (reason, newer) = match chooser.choose(&installed.records, choice)? {
        Err(error) => (None, Some(format!("not known, since {error}"))),
        Ok(selection) => match selection
            .packages
            .iter()
            .find(|other| other.name == name && other.version != package.version)
        {
            Some(other) => {
                let selector = engine.environments().selector(&environment.prefix);
                (
                    None,
                    Some(format!(
                        "`gpuenv update {selector} {name}` takes {}",
                        other.label()
                    )),
                )
            }
            None => (
                selection.reasons.get(&name).cloned(),
                Some(
                    find_holder(&chooser, installed, choice, &package)
                        .or_else(|| selection.held_back.get(&name).cloned())
                        .unwrap_or_else(|| {
                            "no newer version fits the target and the requirements".into()
                        }),
                ),
            ),
        },
    };
    let requirements = wheels.remembered().requirements.into_iter();
    let why = Why {
        version: package
            .version
            .map(|version| version.to_string())
            .unwrap_or_default(),
        build: "pypi_0".into(),
        variant: cuda_use.variant,
        toolkit: cuda_use.toolkit,
        requested: requirements
            .filter(|requirement| requirement.name.as_ref() == Some(&name))
            .map(|requirement| requirement.line)
            .collect(),
        needed_by,
        evidence: cuda_use.evidence_in_words(),
        reason,
        newer,
        name,
    };
    Ok(Some(Explanation {
        why,
        target: machine.name_devices(&target),
    }))
}

/// Names a requirement without which the wheel does get a newer version, as far as that is tried.
fn find_holder(
    chooser: &Chooser<'_>,
    installed: &InstalledState,
    choice: ChoiceRequest<'_>,
    wheel: &Package,
) -> Option<String> {
    let by_name = Requirement::parse(&wheel.name, Path::new("")).ok()?;
    let all = &choice.requirements.requirements;
    let mut suspects = all
        .iter()
        .filter(|requirement| requirement.line != wheel.name)
        .take(MAX_REQUIREMENTS_LEFT_OUT);
    suspects.find_map(|suspect| {
        let mut others = choice.requirements.clone();
        others
            .requirements
            .retain(|other| other.line != suspect.line);
        others.requirements.push(by_name.clone());
        let without = ChoiceRequest {
            requirements: &others,
            ..choice
        };
        let selection = chooser.choose(&installed.records, without).ok()?.ok()?;
        let other = selection
            .packages
            .iter()
            .find(|other| other.name == wheel.name)?;
        let release_of = |package: &Package| Some(package.version.clone()?.without_local());
        let version = release_of(other)?;
        if version <= release_of(wheel)? {
            return None;
        }
        Some(format!(
            "`{}` holds back {} {version}",
            gpuenv_channel::redact(&suspect.line),
            wheel.name
        ))
    })
}
