//! Solves for each target on each platform, and writes the lock.

use std::{cmp::Reverse, collections::BTreeSet};

use gpuenv_manifest::lock::{Lock, Locked, LockedWheel};
use gpuenv_model::{Target, Warning};
use gpuenv_prefix::activation::asks_for_nvcc;
use gpuenv_pypi::{Package, Selection};
use gpuenv_solve::{Choice, Spec, graph::name_of, targeting::Flag};
use rattler_conda_types::{RepoDataRecord, Subdir};

use super::{
    draft::Draft,
    same_versions::{Ceilings, with_same_versions},
    scope::{LockRequest, Scope, SourceEnvironment, entry_name},
    wheels::WheelLocker,
};
use crate::{
    audit::refuse_unsuitable,
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
    kernels::KernelCheck,
    machine::Machine,
    records::{given_choices, toolkit_of},
    restrictions::Restrictions,
    solving::{Purpose, Resolution, SolveRequest, Solver},
    toolchain::Toolchain,
    wheels::{CondaSide, Toolbox, solve_together},
};

/// Writes the lock file. An existing one keeps its versions, but for those that are to be updated.
pub fn lock(engine: &Engine, request: &LockRequest) -> Result<super::WrittenLock> {
    let scope = Scope::of(engine, request)?;
    let updates_all = request.update.as_ref().is_some_and(Vec::is_empty);
    let previous = match &scope.previous {
        Some(lock) if !updates_all && scope.source.is_none() => &lock.entries[..],
        _ => &[],
    };
    let draft_under = |previous: &[Locked], ceilings: &Ceilings| {
        let locker = Locker {
            engine,
            request,
            scope: &scope,
            updated: request
                .update
                .iter()
                .flatten()
                .flat_map(|name| spellings(name))
                .collect(),
            previous,
            ceilings,
            draft: Draft::default(),
        };
        locker.lock_all()
    };
    let mut draft = if request.same_versions {
        match with_same_versions(&scope, |ceilings| draft_under(previous, ceilings)) {
            // A version that the earlier lock keeps may be too old for a new target.
            Err(error) if !previous.is_empty() && !error.is_inconclusive => {
                with_same_versions(&scope, |ceilings| draft_under(&[], ceilings))?
            }
            outcome => outcome?,
        }
    } else {
        draft_under(previous, &Ceilings::default())?
    };
    draft.announce(engine);
    let Draft {
        entries, summaries, ..
    } = draft;
    refuse_unknown_updates(request, &entries)?;

    let lock = Lock {
        header: Some(scope.header),
        entries,
    };
    let changes = super::write_lock(
        &request.path,
        &lock,
        scope.previous.as_ref(),
        request.dry_run,
    )?;
    Ok(super::WrittenLock {
        targets: summaries,
        changes,
    })
}

/// The newest driver goes first, so that the others follow its versions and never hold it back.
fn targets_on(platform: Subdir, scope: &Scope) -> Vec<Target> {
    let mut targets: Vec<_> = scope.targets.values().cloned().collect();
    // macOS has no CUDA, so one entry serves it.
    if platform.is_osx() && targets.len() > 1 {
        return vec![Target::None];
    }
    targets
        .sort_by_key(|target| Reverse(target.gpu().map(|gpu| (gpu.driver, gpu.newest_toolkit()))));
    targets
}

/// A name as conda would write it, and as pip would.
fn spellings(name: &str) -> [String; 2] {
    [
        name.to_lowercase(),
        gpuenv_store::distribution::normal_name(name),
    ]
}

fn refuse_unknown_updates(request: &LockRequest, entries: &[Locked]) -> Result<()> {
    let packages = entries.iter().flat_map(|entry| &entry.records).map(name_of);
    let wheels = entries
        .iter()
        .flat_map(|entry| &entry.wheels)
        .map(|wheel| wheel.name.as_str());
    let locked: BTreeSet<_> = packages.chain(wheels).collect();
    match request.update.iter().flatten().find(|name| {
        !spellings(name)
            .iter()
            .any(|name| locked.contains(name.as_str()))
    }) {
        Some(name) => Err(Error::new(
            ErrorCode::NotInstalled,
            format!("`{name}` is not in the lock"),
        )
        .hint("`--update` takes the names of locked packages")),
        None => Ok(()),
    }
}

struct Locker<'a> {
    engine: &'a Engine,
    request: &'a LockRequest,
    scope: &'a Scope,
    updated: BTreeSet<String>,
    /// The entries whose versions are to be kept.
    previous: &'a [Locked],
    ceilings: &'a Ceilings,
    draft: Draft,
}

/// The entry that a target's answer should stay close to.
#[derive(Default)]
struct Preferences {
    installed: InstalledState,
    wheels: Vec<LockedWheel>,
    /// It is this very target's, not a sibling's.
    is_own: bool,
}

/// An answer for conda's packages, with the channels that it is from.
struct Answer {
    resolution: Resolution,
    channels: Vec<String>,
}

impl CondaSide for Answer {
    fn records(&self) -> &[RepoDataRecord] {
        &self.resolution.solution.records
    }
}

/// The wheels whose variant matters to the user.
fn wheel_choices(selection: &Selection) -> impl Iterator<Item = Choice> {
    selection.packages.iter().filter_map(|package| {
        let cuda_use = selection.uses.get(&package.name)?;
        Some(Choice {
            name: package.name.clone(),
            version: package.version.as_ref()?.to_string(),
            variant: cuda_use.variant,
            toolkit: cuda_use.toolkit,
            reason: selection.reasons.get(&package.name)?.clone(),
        })
    })
}

impl Locker<'_> {
    fn lock_all(mut self) -> Result<Draft> {
        let scope = self.scope;
        if let Some(source) = &scope.source {
            self.lock_as_installed(source)?;
        }
        for (platform, inputs) in &scope.inputs {
            let machine = self.engine.machine(*platform)?;
            for target in targets_on(*platform, scope) {
                let is_installed = scope
                    .source
                    .as_ref()
                    .is_some_and(|source| source.platform == *platform && source.target == target);
                if !is_installed {
                    self.lock_target(&machine, inputs, &target)?;
                }
                // Where versions must agree, a later target may still change this one.
                if !self.request.same_versions {
                    self.draft.announce(self.engine);
                }
            }
        }
        Ok(self.draft)
    }

    fn lock_target(
        &mut self,
        machine: &Machine<'_>,
        inputs: &Inputs,
        target: &Target,
    ) -> Result<()> {
        let platform = machine.platform;
        let name = entry_name(target);
        let context = format!("for `{target}` on {platform}");
        let mut preferences = self.preferences(&name, platform);
        // An environment is locked as it is, but an earlier lock's packages must meet the cutoff.
        if self.request.environment.is_none()
            && let Some(cutoff) = self.engine.cutoff()?
        {
            let records = &mut preferences.installed.records;
            records.retain(|record| cutoff.admits(record));
        }
        let require_gpu = self.request.require_gpu && target.has_gpu() && !platform.is_osx();
        let mut requirements = inputs.wheel_requirements()?;
        requirements
            .constraints
            .extend(self.ceilings.constraints(self.scope)?);
        let pins = self.ceilings.pins()?;
        let solve_from = |inputs: Inputs, installed: InstalledState, limits: &[Spec]| {
            let solve_request = SolveRequest {
                purpose: Purpose::Lock {
                    updated: self.updated.clone(),
                    is_new_target: !preferences.is_own,
                },
                machine,
                inputs,
                gpu: Some(Flag::Target(target.clone())),
                installed,
                environment: None,
                require_gpu,
                no_deps: false,
                ignore_pins: false,
                extra_pins: [&pins, limits].concat(),
            };
            let solver = Solver::new(self.engine, solve_request, &self.request.channels)?;
            let resolution = solver.solve(&KernelCheck::new(self.engine))?;
            Restrictions::of(self.engine)?.check_packages(&resolution.solution.records)?;
            Ok(Answer {
                resolution,
                channels: solver.channels.urls().map(ToString::to_string).collect(),
            })
        };
        let solve =
            |limits: &[Spec]| solve_from(inputs.clone(), preferences.installed.clone(), limits);
        let add_toolchain = |records: &[RepoDataRecord], wheels: &[Package]| {
            if !asks_for_nvcc(&inputs.variables) || target.gpu().is_none() || platform.is_osx() {
                return Ok(records.to_vec());
            }
            let toolchain = Toolchain::beside(records, wheels, platform);
            toolchain.add(&preferences.installed.records, |addition| {
                let mut inputs = inputs.clone();
                inputs.from_files.extend(addition.specs);
                let installed = InstalledState {
                    records: addition.installed,
                    ..InstalledState::default()
                };
                let answer = solve_from(inputs, installed, &addition.pins)?;
                Ok(answer.resolution.solution.records)
            })
        };
        let choose = |answer: &Answer, fixed: &_| {
            let toolbox = self.toolbox(&inputs.channels);
            let locker = WheelLocker {
                toolbox,
                platform,
                target: &answer.resolution.targeting.target,
                require_gpu,
                add_toolchain: &add_toolchain,
                leaves_python_open: inputs.leaves_python_open(),
            };
            locker.choose(&requirements, answer.records(), fixed, &preferences.wheels)
        };
        let (answer, selection) =
            solve_together(solve, choose).map_err(|error| name_the_target(error, &context))?;
        let Resolution {
            solution, kernels, ..
        } = answer.resolution;
        let selection = selection.unwrap_or_default();

        let mut choices = solution.choices;
        choices.extend(wheel_choices(&selection));
        let entry = Locked {
            environment: name,
            platform,
            channels: answer.channels,
            records: add_toolchain(&solution.records, &selection.packages)
                .map_err(|error| name_the_target(error, &context))?,
            wheels: self.locked(&selection.packages),
        };
        let toolkit = solution.toolkit.or_else(|| {
            selection
                .uses
                .values()
                .filter_map(|cuda_use| cuda_use.toolkit)
                .max()
        });
        let of_conda = kernels.warnings.into_iter().chain(solution.warnings);
        let warnings = of_conda.chain(selection.warnings).map(|warning| Warning {
            message: format!("{context}: {}", warning.message),
            ..warning
        });
        let warnings: Vec<_> = warnings.collect();
        refuse_unsuitable(self.engine, &warnings)?;
        self.draft.add(entry, target, toolkit, choices, warnings);
        Ok(())
    }

    fn lock_as_installed(&mut self, source: &SourceEnvironment) -> Result<()> {
        let records = &source.installed.records;
        if let Some(record) = records
            .iter()
            .find(|record| record.url.scheme() == "unknown")
        {
            let message = format!(
                "the environment does not say where {} came from",
                name_of(record)
            );
            return Err(Error::new(ErrorCode::BadFile, message)
                .hint("install it again with `--force-reinstall`"));
        }
        let entry = super::entry_of_environment(
            self.engine,
            &source.environment,
            &source.target,
            &self.request.channels,
            &self.scope.folder,
        )?;
        let choices = given_choices(records, &source.installed.specs, "as installed");
        self.draft.add(
            entry,
            &source.target,
            toolkit_of(records),
            choices,
            Vec::new(),
        );
        Ok(())
    }

    fn toolbox<'t>(&'t self, more_channels: &'t [String]) -> Toolbox<'t> {
        Toolbox {
            engine: self.engine,
            channels: &self.request.channels,
            more_channels,
        }
    }

    fn locked(&self, packages: &[Package]) -> Vec<LockedWheel> {
        packages
            .iter()
            .filter_map(|package| package.to_locked(&self.scope.folder))
            .collect()
    }

    /// The target's own entry in the earlier lock, else the first of its platform.
    fn preferences(&self, name: &str, platform: Subdir) -> Preferences {
        let own = self
            .previous
            .iter()
            .find(|entry| entry.environment == name && entry.platform == platform);
        let sibling = self
            .draft
            .entries
            .iter()
            .chain(self.previous)
            .find(|entry| entry.platform == platform);
        let Some(entry) = own.or(sibling) else {
            return Preferences::default();
        };

        let mut wheels = entry.wheels.clone();
        wheels.retain(|wheel| !self.updated.contains(&wheel.name));
        if own.is_none() {
            // A build such as `+cu126`, and CUDA's libraries, were chosen for the sibling's target.
            wheels.retain(|wheel| {
                let has_local_part = wheel
                    .version
                    .as_ref()
                    .is_some_and(|version| version.contains('+'));
                !has_local_part
                    && Package::from_locked(wheel, &self.scope.folder)
                        .toolkit(platform)
                        .is_none()
            });
        }
        let installed = InstalledState {
            records: entry.records.clone(),
            ..InstalledState::default()
        };
        Preferences {
            installed,
            wheels,
            is_own: own.is_some(),
        }
    }
}

/// A request may be solvable for one target and not for another.
fn name_the_target(mut error: Error, context: &str) -> Error {
    if matches!(
        error.code,
        ErrorCode::NotFound
            | ErrorCode::Unsolvable
            | ErrorCode::BadTarget
            | ErrorCode::Pip
            | ErrorCode::Unsuitable
    ) {
        error.message = format!("{context}: {}", error.message);
    }
    error
}
