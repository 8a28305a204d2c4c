//! Packages and wheels that come from a solve.

use std::collections::BTreeSet;

use gpuenv_model::{Variant, Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::state::Targets;
use gpuenv_pypi::{InstalledWheels, Judge, Upgrade, WheelChange};
use gpuenv_solve::{
    Kinds, Mode, Solution, Spec,
    graph::name_of,
    markers::Marker,
    targeting::{Origin, Targeting},
};
use gpuenv_store::distribution::normal_name;
use rattler_conda_types::{Matches, RepoDataRecord};

use super::{
    assemble::Desired,
    feedback::Feedback,
    keep_gpu::Change,
    wheels::{PlannedWheels, WheelPlanner, WheelQuestion},
};
use crate::{
    channels::{ChannelList, DEFAULT_CHANNEL},
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
    kernels::KernelCheck,
    machine::Machine,
    plan::PackageSource,
    records::platform_of,
    request::{Intent, PackageRequest, Request},
    solving::{Invocation, Purpose, Resolution, SolveRequest, Solver},
    wheels::{CondaSide, solve_together},
};

/// An answer for conda's packages, and what it means for the wheels.
struct Answer {
    resolution: Resolution,
    warnings: Vec<Warning>,
    wheels: Option<WheelQuestion>,
}

impl CondaSide for Answer {
    fn records(&self) -> &[RepoDataRecord] {
        &self.resolution.solution.records
    }
}

struct Planner<'a> {
    engine: &'a Engine,
    request: &'a Request,
    packages: &'a PackageRequest,
    /// `None` for a new environment.
    installed: Option<&'a InstalledState>,
    machine: &'a Machine<'a>,
    kernels: &'a KernelCheck,

    /// Without the names of wheels, which `update` takes too.
    inputs: Inputs,
    wheel_change: WheelChange,
    wheels: WheelPlanner<'a>,
}

/// `installed` is `None` for a new environment.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    feedback: &mut Feedback,
) -> Result<Desired> {
    let before = installed.map(|installed| &installed.records[..]);
    let machine = engine.machine(platform_of(before.unwrap_or_default(), packages.platform)?)?;
    let mut wheels = WheelPlanner::new(engine, request, before, machine.platform, feedback)?;
    wheels.leaves_python_open = packages.inputs.leaves_python_open();
    let mut inputs = packages.inputs.clone();
    let wheel_change = wheel_change(packages, &mut inputs, installed, &wheels.installed)?;
    let planner = Planner {
        engine,
        request,
        packages,
        installed,
        machine: &machine,
        kernels: &feedback.kernels,

        inputs,
        wheel_change,
        wheels,
    };
    let (desired, kernels) = planner.desired()?;
    feedback.kernels = kernels;
    Ok(desired)
}

impl Planner<'_> {
    fn desired(mut self) -> Result<(Desired, KernelCheck)> {
        let (answer, planned) = match self.answer() {
            // A wheel that was installed by hand may exist for the old Python alone.
            Err(error)
                if error.is_about_wheels()
                    && self.wheels.installed.has_any_by_hand()
                    && self.names_python() =>
            {
                self.wheel_change.strands_hand_installed = true;
                self.answer()?
            }
            outcome => outcome?,
        };
        let Resolution {
            targeting,
            solution,
            kernels,
            ..
        } = answer.resolution;
        if let Some(installed) = self.installed {
            let change = Change {
                request: self.packages,
                targeting: &targeting,
                installed,
                solution: &solution,
                warnings: &answer.warnings,
                installed_wheels: &self.wheels.installed,
                requirements: &self.wheel_change.added,
                wheels: planned.plan.as_ref(),
                judge: Judge {
                    platform: self.machine.platform,
                    notes: self.engine.binaries(),
                },
            };
            change.refuse_to_lose_gpu()?;
        }
        let nothing = InstalledState::default();
        let current = self.installed.unwrap_or(&nothing);
        let is_unsolved = if self.leaves_conda_alone(&targeting) {
            current.targets.unsolved
        } else {
            self.packages.no_deps
        };
        let targets = Targets {
            stated: targeting.stated.clone(),
            // An assumed target is derived afresh each time, and never stored.
            solved_for: if targeting.origin == Origin::Assumed {
                None
            } else {
                Some(targeting.target.clone())
            },
            unsolved: is_unsolved,
            locked_wheels: current.targets.locked_wheels.clone(),
        };
        // The history also tells for which target each spec was last solved.
        let is_another_answer =
            current.targets.solved_for != targets.solved_for || current.records != solution.records;
        let named = targeting.specs.iter().map(|spec| spec.name.clone());

        let Solution {
            records,
            choices,
            toolkit,
            ..
        } = solution;
        let desired = Desired {
            platform: self.machine.platform,
            source: PackageSource::Solve {
                target: self.machine.name_devices(&targeting.target),
                origin: targeting.origin,
                choices,
                toolkit,
            },
            specs: specs_to_remember(&targeting, &records),
            packages: records,
            restated: if is_another_answer {
                targeting.specs.clone()
            } else {
                Vec::new()
            },
            targets,
            reinstall: if self.packages.reinstall {
                named.collect()
            } else {
                Vec::new()
            },
            wheels: planned.plan,
            guessed: planned.guessed,
            installed_wheels: self.wheels.installed.names().map(str::to_owned).collect(),
            variables: self.inputs.variables.clone(),
            warnings: answer.warnings,
        };
        Ok((desired, kernels))
    }

    fn names_python(&self) -> bool {
        self.inputs
            .specs()
            .any(|spec| spec.name == FACTS.packages.interpreter)
    }

    fn answer(&self) -> Result<(Answer, PlannedWheels)> {
        let choose = |answer: &Answer, fixed: &_| match &answer.wheels {
            Some(question) => {
                let target = &answer.resolution.targeting.target;
                let require_gpu = self.packages.requires_gpu(self.engine, target);
                self.wheels
                    .choose(question, answer.records(), fixed, target, require_gpu)
            }
            None => Ok(None),
        };
        let (mut answer, selection) = solve_together(|limits| self.solve_conda(limits), choose)?;

        // As for conda's packages, finding no GPU matters only where that changes the choice.
        let depends_on_gpu = selection.as_ref().is_some_and(|selection| {
            selection
                .packages
                .iter()
                .any(|package| package.is_new() && selection.uses.contains_key(&package.name))
        });
        let Resolution {
            targeting,
            solution,
            ..
        } = &answer.resolution;
        if depends_on_gpu && targeting.origin == Origin::Nothing && !solution.has_choice {
            answer.warnings.extend(self.machine.judge_missing_gpu()?);
        }
        let planned = match answer.wheels.take() {
            Some(question) => self.wheels.plan(question, selection)?,
            None => PlannedWheels::default(),
        };
        Ok((answer, planned))
    }

    /// `limits` make room for wheels.
    fn solve_conda(&self, limits: &[Spec]) -> Result<Answer> {
        let mut solve_request = SolveRequest {
            purpose: purpose(self.packages.intent),
            machine: self.machine,
            inputs: self.inputs.clone(),
            gpu: self.packages.gpu.clone(),
            installed: self.installed.cloned().unwrap_or_default(),
            environment: if self.installed.is_some() {
                Some(&self.request.environment)
            } else {
                None
            },
            require_gpu: self.packages.require_gpu,
            no_deps: self.packages.no_deps,
            ignore_pins: self.packages.ignore_pins,
            extra_pins: limits.to_vec(),
        };
        if self.packages.requires_gpu_by_setting(self.engine) {
            solve_request.require_gpu = solve_request.decide_target()?.target.has_gpu();
        }
        let mut channel_warning = None;
        let unchanged = if limits.is_empty() && self.is_only_about_wheels() {
            Some(solve_request.decide_target()?)
                .filter(|targeting| self.leaves_conda_alone(targeting))
        } else {
            None
        };
        let resolution = if let Some(targeting) = unchanged {
            let solution = Solution {
                records: solve_request.installed.records,
                ..Solution::default()
            };
            Resolution {
                targeting,
                solution,
                kernels: self.kernels.clone(),
                way_to_gpu: None,
            }
        } else {
            if self.is_only_about_wheels() {
                // The environment has its pip, so none has to be asked for.
                solve_request.inputs.pip.clear();
            }
            let mut solver = Solver::new(self.engine, solve_request, &self.request.channels)?;
            solver.invocation = Invocation::of(self.engine, self.request, self.packages);
            channel_warning = solver.channels.frozen_channel_warning();
            let resolution = solver.solve(self.kernels)?;
            self.refuse_namesakes(&solver.channels, &resolution.solution.records)?;
            resolution
        };

        let targeting = &resolution.targeting;
        let asked = WheelChange {
            states_target: targeting.retargeted || targeting.origin == Origin::Stated,
            is_new_target: targeting.retargeted,
            ..self.wheel_change.clone()
        };
        let named: Vec<_> = targeting
            .specs
            .iter()
            .map(|spec| spec.name.as_str())
            .collect();
        Ok(Answer {
            warnings: warnings(&resolution, channel_warning, self.machine)?,
            wheels: self
                .wheels
                .question(&asked, &resolution.solution.records, &named),
            resolution,
        })
    }

    /// A package from a private channel must not give way to a public one of its name, only because
    /// this command does not read that channel. Naming any channel shows what the user means.
    fn refuse_namesakes(&self, channels: &ChannelList, records: &[RepoDataRecord]) -> Result<()> {
        let Some(installed) = self.installed else {
            return Ok(());
        };
        if !self.request.channels.names.is_empty() || !self.inputs.channels.is_empty() {
            return Ok(());
        }
        let names = self.engine.channel_names()?;
        // A mirror of a channel has the same last folder.
        let folder_of = |record| {
            names
                .name_for(record)
                .trim_end_matches('/')
                .rsplit('/')
                .next()
                .map(str::to_owned)
                .unwrap_or_default()
        };
        for old in installed
            .records
            .iter()
            .filter(|old| !channels.is_home_of(old) && old.url.scheme() != "unknown")
        {
            let is_tied = self
                .inputs
                .specs()
                .any(|spec| spec.name == name_of(old) && spec.matcher.channel.is_some());
            let is_public =
                ["defaults", "main", "r", DEFAULT_CHANNEL].contains(&folder_of(old).as_str());
            if let Some(new) = records.iter().find(|new| name_of(new) == name_of(old))
                && folder_of(new) != folder_of(old)
                && !is_tied
                && !is_public
            {
                let (name, home, other) = (name_of(old), names.name_for(old), names.name_for(new));
                let message = format!(
                    "{name} came from {home}, and would be replaced by a package of that name from {other}"
                );
                return Err(Error::new(ErrorCode::Channel, message)
                    .hint(format!("`-c {home}` reads its own channel"))
                    .hint(format!("`-c {other}` takes the other one")));
            }
        }
        Ok(())
    }

    /// Whether the command names wheels, and no conda package, in an environment that has Python.
    fn is_only_about_wheels(&self) -> bool {
        let has_python = self
            .installed
            .is_some_and(|installed| installed.has(&FACTS.packages.interpreter));
        let is_for_wheels = match self.packages.intent {
            Intent::PipInstall { .. } => true,
            Intent::Install | Intent::Update => {
                !self.inputs.pip.is_empty() || self.wheel_change.upgrade != Upgrade::default()
            }
            Intent::Create | Intent::UpdateAll | Intent::MatchFile { .. } => false,
        };
        has_python && is_for_wheels && self.inputs.specs().next().is_none()
    }

    /// Such a command needs no channel, unless its target changes which conda builds are right.
    fn leaves_conda_alone(&self, targeting: &Targeting) -> bool {
        let has_variants = |installed: &InstalledState| {
            let kinds = Kinds::of(&installed.records);
            let mut names = installed.records.iter().map(name_of);
            names.any(|name| kinds.get(name).variant != Variant::Neutral)
        };
        let records = self
            .installed
            .map_or(&[][..], |installed| &installed.records);
        let has_compat =
            crate::compat::spec_for(&targeting.target).is_none_or(|spec| spec.matches_any(records));
        has_compat
            && self.is_only_about_wheels()
            && !(targeting.retargeted && self.installed.is_some_and(has_variants))
    }
}

/// What the request asks of the wheels. The names of wheels to update are taken out of `inputs`.
fn wheel_change(
    packages: &PackageRequest,
    inputs: &mut Inputs,
    installed: Option<&InstalledState>,
    wheels: &InstalledWheels,
) -> Result<WheelChange> {
    let added = inputs.wheel_requirements()?;
    let named: BTreeSet<_> = added
        .requirements
        .iter()
        .filter_map(|requirement| requirement.name.clone())
        .collect();
    let upgrade = match packages.intent {
        Intent::Create | Intent::Install | Intent::PipInstall { upgrade: false } => {
            Upgrade::default()
        }
        Intent::PipInstall { upgrade: true } | Intent::MatchFile { .. } => {
            Upgrade::These(packages.upgraded_wheels.clone().unwrap_or(named))
        }
        Intent::Update => Upgrade::These(
            take_wheel_names(inputs, installed, wheels)?
                .into_iter()
                .chain(named)
                .collect(),
        ),
        Intent::UpdateAll => Upgrade::All,
    };
    Ok(WheelChange {
        added,
        upgrade,
        reinstall: packages.reinstall,
        prune: packages.intent == Intent::MatchFile { prune: true },
        ..WheelChange::default()
    })
}

/// `update` takes the names of installed packages, whether conda's or pip's.
fn take_wheel_names(
    inputs: &mut Inputs,
    installed: Option<&InstalledState>,
    wheels: &InstalledWheels,
) -> Result<Vec<String>> {
    let is_not_condas = |spec: &mut Spec| {
        Marker::of(spec).is_none() && !installed.is_some_and(|installed| installed.has(&spec.name))
    };
    let mut names = Vec::new();
    for spec in inputs.command_line.extract_if(.., is_not_condas) {
        let name = normal_name(&spec.name);
        if !wheels.has(&name) {
            let message = format!("`{}` is not installed", spec.name);
            return Err(
                Error::new(ErrorCode::NotInstalled, message).hint("`gpuenv install` adds it")
            );
        }
        if spec.matcher.version.is_some() {
            return Err(Error::new(
                ErrorCode::BadSpec,
                format!("`{name}` is a wheel, and `{spec}` is conda's spelling"),
            )
            .hint(format!(
                "name it alone, or give the version to `gpuenv pip install '{name}==…'`"
            )));
        }
        names.push(name);
    }
    Ok(names)
}

fn purpose(intent: Intent) -> Purpose {
    let mode = match intent {
        Intent::Create | Intent::Install | Intent::PipInstall { .. } | Intent::MatchFile { .. } => {
            Mode::Install
        }
        Intent::Update => Mode::Update,
        Intent::UpdateAll => Mode::UpdateAll,
    };
    Purpose::Change {
        mode,
        prune: intent == Intent::MatchFile { prune: true },
    }
}

fn warnings(
    resolution: &Resolution,
    about_channels: Option<Warning>,
    machine: &Machine<'_>,
) -> Result<Vec<Warning>> {
    let Resolution {
        targeting,
        solution,
        kernels,
        way_to_gpu,
    } = resolution;
    let mut warnings: Vec<_> = targeting.notices.to_vec();
    warnings.extend(about_channels);
    warnings.extend(kernels.warnings.iter().cloned());
    match targeting.origin {
        Origin::Nothing if solution.has_choice => warnings.extend(machine.judge_missing_gpu()?),
        Origin::Machine => warnings.extend(machine.assumed_driver.clone()),
        Origin::Assumed | Origin::LastSolve => {
            if let Some(fault) = machine.driver_fault() {
                warnings.push(Warning::new(WarningCode::BrokenDriver, fault));
            }
        }
        _ => {}
    }
    for notice in &solution.warnings {
        let way = way_to_gpu.as_ref().filter(|way| way.notice == *notice);
        warnings.push(Warning {
            command: way.map(|way| way.command.clone()),
            ..notice.clone()
        });
    }
    Ok(warnings)
}

/// An earlier spec that an update has moved past is kept without its version.
fn specs_to_remember(targeting: &Targeting, records: &[RepoDataRecord]) -> Vec<Spec> {
    let mut specs = Vec::new();
    for spec in &targeting.earlier {
        let is_outgrown = records.iter().any(|record| {
            name_of(record) == spec.name && !spec.matcher.matches(&record.package_record)
        });
        specs.push(if is_outgrown {
            spec.at_any_version()
        } else {
            spec.clone()
        });
    }
    specs.extend(targeting.specs.iter().cloned());
    specs
}
