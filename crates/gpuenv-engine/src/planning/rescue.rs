//! The order in which `--relax` and `sync` give things up, until there is a plan that runs.

use gpuenv_model::{
    Target, Warning, WarningCode,
    facts::{FACTS, MovableFramework},
};
use gpuenv_solve::{Mode, graph::name_of};
use rattler_conda_types::Subdir;

use super::{assemble::Desired, feedback::Feedback, solved};
use crate::{
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    machine::Machine,
    plan::PackageSource,
    relaxing::{self, Placement, Relaxed, framework_in_trouble},
    request::{Intent, PackageRequest, Request},
    solving::{Purpose, SolveRequest, Solver},
};

/// A framework is tried in this many releases, from the oldest that runs.
const RELEASES_TO_TRY: usize = 3;
/// Each round gives up the pins that one error names.
const MAX_ROUNDS: usize = 10;
/// The Pythons to try, oldest first, for a framework that the project's own has no wheels for.
const RAISED_PYTHONS: std::ops::RangeInclusive<u64> = 8..=13;

struct Rescue<'a> {
    engine: &'a Engine,
    request: &'a Request,
    installed: Option<&'a InstalledState>,
    machine: Machine<'a>,
    feedback: &'a mut Feedback,
}

/// Nothing is given up unless the request fails as it is written.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    platform: Subdir,
    feedback: &mut Feedback,
) -> Result<Desired> {
    let mut relaxed = feedback
        .relaxed
        .take()
        .unwrap_or_else(|| Relaxed::new(engine, packages));
    let mut rescue = Rescue {
        engine,
        request,
        installed,
        machine: engine.machine(platform)?,
        feedback,
    };
    let outcome = rescue.run(&mut relaxed);
    let mut desired = outcome.map_err(|error| match is_about_specs(&error) {
        true => error.hint("`--relax` cannot loosen the file any further; add a channel with `-c`, or edit the file"),
        false => error,
    })?;
    refuse_cpu_framework(packages, &desired)?;
    let moves = relaxed
        .moves
        .iter()
        .map(|message| Warning::new(WarningCode::Relaxed, message));
    desired
        .warnings
        .splice(..0, moves.chain(relaxed.concessions.warnings()));
    feedback.relaxed = Some(relaxed);
    Ok(desired)
}

pub(super) fn refuse_cpu_framework(packages: &PackageRequest, desired: &Desired) -> Result<()> {
    let is_framework = |name: &str| {
        FACTS
            .movable_frameworks
            .iter()
            .any(|framework| framework.is_named(name))
    };
    let is_on_cpu = |warning: &Warning| {
        warning.code == WarningCode::CpuFallback
            && warning.package.as_deref().is_some_and(is_framework)
    };
    match all_warnings(desired).into_iter().find(is_on_cpu) {
        Some(warning) if packages.needs_gpu_framework => {
            Err(Error::new(ErrorCode::CpuFallback, warning.message)
                .hint("`--allow-cpu-fallback` takes the CPU build"))
        }
        _ => Ok(()),
    }
}

pub(super) fn unable_to_run(desired: &Desired) -> Option<String> {
    all_warnings(desired)
        .into_iter()
        .find_map(|warning| warning.unable_to_run)
}

fn all_warnings(desired: &Desired) -> Vec<Warning> {
    desired
        .warnings
        .iter()
        .cloned()
        .chain(desired.wheel_warnings())
        .collect()
}

/// A build string that asks for CUDA on a machine without a GPU is an error about the target.
fn is_about_specs(error: &Error) -> bool {
    matches!(
        error.code,
        ErrorCode::NotFound | ErrorCode::Unsolvable | ErrorCode::BadTarget
    ) && !error.is_inconclusive
}

/// Whether another request could do better, as opposed to a server or a disk that has failed.
fn has_no_answer(error: &Error) -> bool {
    let is_unsuitable = matches!(error.code, ErrorCode::Unsuitable | ErrorCode::NoKernelImage);
    is_about_specs(error) || ((error.is_about_wheels() || is_unsuitable) && !error.is_inconclusive)
}

/// Each wheel and conda package, with its version.
fn versions_in(desired: &Desired) -> Vec<(String, String)> {
    let wheels = desired.wheels.iter().flat_map(|wheels| &wheels.packages);
    let wheels =
        wheels.filter_map(|wheel| Some((wheel.name.clone(), wheel.version.as_ref()?.to_string())));
    let packages = desired.packages.iter();
    wheels
        .chain(packages.map(|record| {
            (
                name_of(record).to_owned(),
                record.package_record.version.to_string(),
            )
        }))
        .collect()
}

impl Rescue<'_> {
    fn run(&mut self, relaxed: &mut Relaxed) -> Result<Desired> {
        let mut outcome = self.plan_loosening(relaxed);
        let target = match &outcome {
            Ok(Desired {
                source: PackageSource::Solve { target, .. },
                ..
            }) => target.target.clone(),
            _ => self
                .machine
                .target_to_read_for(relaxed.packages.gpu.as_ref(), None),
        };
        let gpu = Some(&target).filter(|target| target.has_gpu() && !self.engine.allows_unsuitable);
        let mut moved: Vec<&str> = Vec::new();
        // Pins that the error names are given up only once the framework is out of the question.
        let mut has_freed_pins = false;
        loop {
            let trouble = gpu.and_then(|gpu| Some((gpu, trouble(&outcome, relaxed, gpu)?)));
            match trouble.filter(|(_, (framework, _))| !moved.contains(&framework.wheel.as_str())) {
                Some((gpu, (framework, cause))) => {
                    relaxed.refuse_lost_cause(framework)?;
                    moved.push(&framework.wheel);
                    if let Some(better) = self.move_framework(
                        relaxed,
                        framework,
                        &releases_to_try(framework, gpu, &outcome, relaxed),
                        gpu,
                        &cause,
                    )? {
                        (*relaxed, outcome) = better;
                    } else if outcome.as_ref().is_ok_and(|desired| {
                        all_warnings(desired)
                            .iter()
                            .all(|warning| warning.package.is_none())
                    }) {
                        // No warning would tell the user, and none would refuse the plan.
                        let message = format!(
                            "{cause}, and no newer release is compatible with the other requirements"
                        );
                        return Err(Error::new(ErrorCode::Unsuitable, message)
                            .hint("`--allow-unsuitable` goes ahead anyway"));
                    }
                }
                None if !has_freed_pins
                    && outcome.as_ref().is_err_and(has_no_answer)
                    && relaxed.packages.upgraded_wheels.is_some() =>
                {
                    has_freed_pins = true;
                    outcome = self.free_pins(relaxed, outcome);
                }
                None => break,
            }
        }
        while let Some(package) = outcome.as_ref().ok().and_then(unable_to_run)
            && !self.engine.allows_unsuitable
            && relaxing::loosen_pins(
                self.engine,
                &mut relaxed.packages.inputs,
                &package,
                &mut relaxed.concessions,
            )?
        {
            outcome = self.plan(relaxed);
        }

        if let Ok(desired) = &outcome
            && let Some(wheels) = &desired.wheels
            && wheels.unresolved.iter().any(|source| source.is_editable)
            && relaxed.allow_editable_build(&desired.packages)?
        {
            outcome = self.plan(relaxed);
        }
        outcome
    }

    fn plan(&mut self, relaxed: &Relaxed) -> Result<Desired> {
        self.feedback.kernels.judge_afresh();
        let (engine, packages) = (relaxed.engine(self.engine), &relaxed.packages);
        let desired = solved::desired(
            &engine,
            self.request,
            packages,
            self.installed,
            self.feedback,
        )?;
        // A framework that nothing can be compiled against has to move too.
        if FACTS
            .movable_frameworks
            .iter()
            .any(|framework| relaxed.asks_conda_for(framework))
        {
            super::toolchain_solve::check_available(
                self.engine,
                self.request,
                packages,
                &desired,
                self.feedback,
            )?;
        }
        Ok(desired)
    }

    /// Plans, and gives up what only ties the files to the day and the system that they are from.
    fn plan_loosening(&mut self, relaxed: &mut Relaxed) -> Result<Desired> {
        let mut outcome = self.plan(relaxed);
        if outcome.as_ref().is_err_and(is_about_specs) && relaxed.drop_conda_date() {
            outcome = self.plan(relaxed);
        }
        if outcome.as_ref().is_err_and(is_about_specs) {
            let before = relaxed.concessions.count();
            let (engine, channels) = (relaxed.engine(self.engine), &self.request.channels);
            relaxing::drop_closed_channels(
                &engine,
                channels,
                &mut relaxed.packages.inputs,
                &mut relaxed.concessions,
            )?;
            let solver = Solver::new(&engine, self.solve_request(&relaxed.packages), channels)?;
            relaxing::loosen_specs(
                &solver,
                &self.feedback.kernels,
                &mut relaxed.packages.inputs,
                &mut relaxed.concessions,
            )?;
            if relaxed.concessions.count() > before {
                outcome = self.plan(relaxed);
            }
        }
        if outcome.as_ref().is_err_and(Error::is_about_wheels)
            && relaxing::drop_foreign_wheels(
                &mut relaxed.packages.inputs,
                self.machine.platform,
                &mut relaxed.concessions,
            )
        {
            outcome = self.plan(relaxed);
        }
        outcome
    }

    /// Gives up the pins that each error names, for as long as that leads anywhere.
    fn free_pins(
        &mut self,
        relaxed: &mut Relaxed,
        mut outcome: Result<Desired>,
    ) -> Result<Desired> {
        for _ in 0..MAX_ROUNDS {
            let has_freed = match &outcome {
                Err(error) if is_about_specs(error) => relaxed.free_named_specs(error),
                Err(error) if has_no_answer(error) => {
                    relaxed.free_named_wheels(error)? || relaxed.free_named_specs(error)
                }
                _ => false,
            };
            if !has_freed {
                break;
            }
            outcome = self.plan(relaxed);
        }
        outcome
    }

    /// The first release that gives a plan which runs, or else the failure of the first that exists.
    fn move_framework(
        &mut self,
        relaxed: &Relaxed,
        framework: &MovableFramework,
        releases: &[String],
        gpu: &Target,
        cause: &str,
    ) -> Result<Option<(Relaxed, Result<Desired>)>> {
        let mut first_failure = None;
        for release in releases.iter().take(RELEASES_TO_TRY) {
            for placement in [Placement::Conda, Placement::Wheel] {
                let mut moved =
                    relaxed.with_framework(self.engine, framework, release, placement)?;
                let outcome = match placement {
                    Placement::Conda if relaxed.asks_conda_for(framework) => self.plan(&moved),
                    Placement::Wheel if self.make_room(&mut moved, framework, release)? => {
                        let mut outcome = self.plan_loosening(&mut moved);
                        outcome = self.free_pins(&mut moved, outcome);
                        if let Ok(desired) = &outcome
                            && moved.hand_dependents_to_pip(framework, &desired.packages)?
                        {
                            outcome = self.plan(&moved);
                            outcome = self.free_pins(&mut moved, outcome);
                        }
                        outcome
                    }
                    _ => continue,
                };
                let is_in_trouble = trouble(&outcome, &moved, gpu)
                    .is_some_and(|(other, _)| other.wheel == framework.wheel);
                moved.moves.push(format!(
                    "{} moves to {release}, since {cause}",
                    framework.wheel
                ));
                if let (Ok(desired), Placement::Wheel) = (&outcome, placement) {
                    moved.moves.extend(moved_followers(framework, desired));
                }
                match outcome {
                    Ok(_) if !is_in_trouble => return Ok(Some((moved, outcome))),
                    Err(error) if !has_no_answer(&error) => return Err(error),
                    Err(error) if placement == Placement::Wheel && first_failure.is_none() => {
                        let hint = format!(
                            "this is with {} moved to {release}, since {cause}",
                            framework.wheel
                        );
                        first_failure = Some((moved, Err(error.first_hint(hint))));
                    }
                    _ => {}
                }
            }
        }
        Ok(first_failure)
    }

    /// Frees the framework's own dependencies from the date, and raises Python if it has to be.
    /// Returns false if the release exists for no Python.
    fn make_room(
        &mut self,
        moved: &mut Relaxed,
        framework: &MovableFramework,
        release: &str,
    ) -> Result<bool> {
        for minor in [None].into_iter().chain(RAISED_PYTHONS.map(Some)) {
            let mut raised = moved.clone();
            if let Some(minor) = minor {
                raised.set_python(minor)?;
                raised.moves.push(format!(
                    "Python becomes 3.{minor}, the oldest that {} {release} has wheels for",
                    framework.wheel
                ));
            }
            let Some(brought) =
                self.wheels_of(&raised.framework_alone(framework, release, &[])?)?
            else {
                continue;
            };
            let companions = raised.companions(framework);
            if !companions.is_empty()
                && let Some(together) =
                    self.wheels_of(&raised.framework_alone(framework, release, &companions)?)?
            {
                raised.pin_companions(framework, &together)?;
            }
            raised.follow(framework, &brought)?;
            if let Some(request) = raised.followers_of_the_day(framework, release)?
                && let Some(together) = self.wheels_of(&request)?
            {
                raised.move_followers(framework, &together)?;
            }
            *moved = raised;
            return Ok(true);
        }
        Ok(false)
    }

    /// The wheels of a new environment, or `None` if the request has no answer that runs.
    fn wheels_of(&mut self, relaxed: &Relaxed) -> Result<Option<Vec<gpuenv_pypi::Package>>> {
        match solved::desired(
            &relaxed.engine(self.engine),
            self.request,
            &relaxed.packages,
            None,
            self.feedback,
        ) {
            Ok(desired) if unable_to_run(&desired).is_none() => {
                Ok(Some(desired.wheels.unwrap_or_default().packages))
            }
            Err(error) if !has_no_answer(&error) => Err(error),
            _ => Ok(None),
        }
    }

    /// Whether there is an answer does not depend on what is to be updated.
    fn solve_request<'r>(&'r self, packages: &PackageRequest) -> SolveRequest<'r> {
        SolveRequest {
            purpose: Purpose::Change {
                mode: Mode::Install,
                prune: packages.intent == Intent::MatchFile { prune: true },
            },
            machine: &self.machine,
            inputs: packages.inputs.clone(),
            gpu: packages.gpu.clone(),
            installed: self.installed.cloned().unwrap_or_default(),
            environment: self.installed.map(|_| &self.request.environment),
            require_gpu: packages.require_gpu,
            no_deps: packages.no_deps,
            ignore_pins: packages.ignore_pins,
            extra_pins: Vec::new(),
        }
    }
}

/// The releases that run on the target, from the one nearest to the project's own.
fn releases_to_try(
    framework: &MovableFramework,
    target: &Target,
    outcome: &Result<Desired>,
    relaxed: &Relaxed,
) -> Vec<String> {
    let mut releases = framework.releases_for(target);
    let mut planned = outcome.iter().flat_map(versions_in);
    let own = planned
        .find_map(|(name, version)| framework.is_named(&name).then_some(version))
        .or_else(|| relaxed.pinned_version(framework));
    if let Some(own) = own {
        let reached = releases.partition_point(|release| !relaxing::is_before(&own, release));
        // Older releases come last, for a driver that is too old for the project's own.
        let older = Vec::from_iter(releases.drain(..reached.saturating_sub(1)).rev());
        releases.extend(older);
    }
    releases
}

fn moved_followers(framework: &MovableFramework, desired: &Desired) -> Option<String> {
    let followers: Vec<_> = versions_in(desired)
        .into_iter()
        .filter(|(name, _)| framework.followers.contains(name))
        .map(|(name, version)| format!("{name} {version}"))
        .collect();
    (!followers.is_empty()).then(|| {
        format!(
            "the libraries that are built on {} move with it: {}",
            framework.wheel,
            followers.join(", ")
        )
    })
}

fn trouble(
    outcome: &Result<Desired>,
    relaxed: &Relaxed,
    gpu: &Target,
) -> Option<(&'static MovableFramework, String)> {
    let inputs = &relaxed.packages.inputs;
    match outcome {
        Ok(desired) => framework_in_trouble(
            Ok((&all_warnings(desired), &versions_in(desired))),
            inputs,
            gpu,
        ),
        Err(error) if has_no_answer(error) => framework_in_trouble(Err(error), inputs, gpu),
        Err(_) => None,
    }
}
