//! Decides the target, and puts together what the solver is asked.

use std::collections::BTreeSet;

use gpuenv_manifest::{MAX_SPECS, Settings};
use gpuenv_model::{Target, facts::FACTS};
use gpuenv_prefix::{Environment, state::Targets};
use gpuenv_solve::{
    Mode, Problem, SolveError, SolverName, Spec,
    graph::{self, name_of},
    markers::Marker,
    targeting::{self, Flag, Origin, Statements, Targeting},
};
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord};

use crate::{
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
    machine::{Machine, portable_virtual_packages},
};

pub(crate) struct SolveRequest<'a> {
    pub purpose: Purpose,
    pub machine: &'a Machine<'a>,
    pub inputs: Inputs,
    pub gpu: Option<Flag>,
    /// What the answer should stay close to: an environment's packages, or an earlier lock's.
    pub installed: InstalledState,
    /// The environment that holds them, if there is one.
    pub environment: Option<&'a Environment>,
    pub require_gpu: bool,
    pub no_deps: bool,
    pub ignore_pins: bool,
    /// Limits that hold for this solve alone, so that wheels fit.
    pub extra_pins: Vec<Spec>,
}

pub(crate) enum Purpose {
    /// With `prune`, what was asked for before is forgotten.
    Change { mode: Mode, prune: bool },
    /// `updated` move to their newest versions. A new target need not keep its sibling's.
    Lock {
        updated: BTreeSet<String>,
        is_new_target: bool,
    },
    /// As an install, but only to explain the answer.
    Explain,
}

impl Purpose {
    fn mode(&self) -> Mode {
        match self {
            Self::Change { mode, .. } => *mode,
            Self::Lock { .. } => Mode::Lock,
            Self::Explain => Mode::Install,
        }
    }

    fn keeps_earlier_requests(&self) -> bool {
        match self {
            Self::Change { prune, .. } => !prune,
            Self::Lock { .. } => false,
            Self::Explain => true,
        }
    }
}

/// Everything but the machine that bears on the target.
pub(crate) fn statements(
    machine: &Machine<'_>,
    flag: Option<Flag>,
    inputs: &Inputs,
    earlier: Vec<Spec>,
    remembered: &Targets,
) -> Statements {
    Statements {
        flag: flag.map(|flag| match flag {
            Flag::Target(target) => Flag::Target(machine.lifted(target)),
            Flag::Auto => Flag::Auto,
        }),
        command_line: inputs.command_line.clone(),
        files: inputs.from_files.clone(),
        earlier,
        stated_earlier: remembered
            .stated
            .clone()
            .map(|target| machine.lifted(target)),
        last_solved_for: remembered
            .solved_for
            .clone()
            .map(|target| machine.lifted(target)),
        cuda_impossible: machine.platform.is_osx(),
    }
}

/// conda's own solvers are not here, and a `.condarc` that names one means no harm.
fn solver_named(name: Option<&str>) -> Result<SolverName> {
    match name {
        Some("rattler") => Ok(SolverName::Rattler),
        None | Some("" | "gpuenv" | "libmamba" | "libsolv" | "classic") => Ok(SolverName::Gpuenv),
        Some(other) => Err(Error::new(
            ErrorCode::BadSetting,
            format!("there is no solver `{other}`"),
        )
        .hint("the solvers are `gpuenv` and `rattler`")),
    }
}

/// The environment's pins, then those of the settings.
pub(crate) fn read_pins(
    settings: &Settings,
    environment: Option<&Environment>,
) -> Result<Vec<Spec>> {
    let own = match environment {
        Some(environment) => environment.pins()?,
        None => Vec::new(),
    };
    if own.len() + settings.pinned_packages.len() > MAX_SPECS {
        let message = format!("there are more pins than the limit of {MAX_SPECS}");
        return Err(Error::new(ErrorCode::BadSpec, message)
            .hint("shorten conda-meta/pinned or `pinned_packages`, or pass `--no-pin`"));
    }
    let refuse = |error| Error::new(ErrorCode::BadSpec, format!("a pin cannot be read: {error}"));
    own.iter()
        .chain(&settings.pinned_packages)
        .map(|text| text.parse::<Spec>().map_err(refuse))
        .collect()
}

impl SolveRequest<'_> {
    /// This waits for the probe, if nothing else gives the target.
    pub(crate) fn decide_target(&self) -> Result<Targeting> {
        self.decide_target_after(|_| {})
    }

    /// The same, once `hold_back` has taken out the specs that are not in force.
    pub(super) fn decide_target_after(
        &self,
        mut hold_back: impl FnMut(&mut Vec<Spec>),
    ) -> Result<Targeting> {
        let earlier = if self.purpose.keeps_earlier_requests() {
            self.installed.specs.clone()
        } else {
            Vec::new()
        };
        let mut statements = statements(
            self.machine,
            self.gpu.clone(),
            &self.inputs,
            earlier,
            &self.installed.targets,
        );
        hold_back(&mut statements.command_line);
        hold_back(&mut statements.files);
        hold_back(&mut statements.earlier);
        let mut targeting =
            targeting::decide(statements, || Ok::<_, Error>(self.machine.target()))?;
        // Gaining the forward-compatibility library is a change of target, like any other.
        let earlier = self.installed.targets.solved_for.as_ref();
        targeting.retargeted |= earlier.is_some_and(|earlier| {
            earlier.compat().is_none() && targeting.target.compat().is_some()
        });

        // A spec in this command replaces the earlier ones for its package.
        let named: BTreeSet<_> = targeting.specs.iter().map(|spec| &spec.name).collect();
        targeting.earlier.retain(|old| !named.contains(&old.name));
        if self.require_gpu && targeting.target == Target::None {
            self.machine.refuse_broken_driver()?;
            return Err(SolveError::needs_gpu("`--require-gpu` was given").into());
        }
        Ok(targeting)
    }

    pub(super) fn problem(
        &self,
        targeting: &Targeting,
        settings: &Settings,
        strict_priority: bool,
    ) -> Result<Problem> {
        let target = &targeting.target;
        let virtual_packages = match (&self.purpose, targeting.origin) {
            (Purpose::Lock { .. }, _) => portable_virtual_packages(self.machine.platform, target)?,
            (_, Origin::Nothing) => self.machine.virtual_packages_without_target()?,
            _ => self.machine.virtual_packages(target)?,
        };
        let named = match &self.purpose {
            Purpose::Lock { updated, .. } => updated.clone(),
            _ => targeting
                .specs
                .iter()
                .map(|spec| spec.name.clone())
                .collect(),
        };
        let retargeted = match self.purpose {
            Purpose::Lock { is_new_target, .. } => is_new_target,
            _ => targeting.retargeted,
        };
        let mut pins = if !self.ignore_pins {
            read_pins(settings, self.environment)?
        } else if settings.final_in("pinned_packages").is_some() {
            read_pins(settings, None)?
        } else {
            Vec::new()
        };
        pins.extend(self.extra_pins.iter().cloned());
        Ok(Problem {
            specs: self.all_specs(targeting),
            named,
            pins,
            installed: self.installed.records.clone(),
            mode: self.purpose.mode(),
            solver: solver_named(settings.solver.as_deref())?,
            target: target.clone(),
            states_target: targeting.origin == Origin::Stated,
            retargeted,
            virtual_packages,
            strict_priority,
            require_gpu: self.require_gpu,
            no_deps: self.no_deps,
            adds_pip: settings.add_pip_as_python_dependency,
            rejections: Vec::new(),
            given_up: BTreeSet::new(),
        })
    }

    /// Everything that the environment has to hold afterwards.
    fn all_specs(&self, targeting: &Targeting) -> Vec<Spec> {
        let mut specs = Vec::new();
        for spec in &targeting.earlier {
            // As in conda, versions that were once asked for do not hold back an update of all.
            if self.purpose.mode() == Mode::UpdateAll && Marker::of(spec).is_none() {
                specs.push(spec.at_any_version());
            } else {
                specs.push(spec.clone());
            }
        }
        specs.extend(targeting.specs.iter().cloned());
        specs.extend(crate::compat::spec_for(&targeting.target));
        if self.purpose.keeps_earlier_requests() {
            specs.extend(self.unrequested_packages(targeting));
        }
        // No dependency keeps the installed packages then, so each has to be asked for.
        if self.no_deps {
            specs.extend(
                self.installed
                    .records
                    .iter()
                    .filter_map(|record| name_of(record).parse().ok()),
            );
        }
        specs
    }

    /// Specs that keep the packages which no request accounts for, such as another tool's.
    fn unrequested_packages(&self, targeting: &Targeting) -> Vec<Spec> {
        let InstalledState {
            records,
            specs: requested,
            ..
        } = &self.installed;
        let mut names =
            graph::unexplained(records, requested.iter().map(|spec| spec.name.as_str()));
        if self.machine.wants_compat {
            names.retain(|name| *name != FACTS.compat.package);
        }
        // A marker may be installed under another name, and goes with the spec that brought it.
        if requested
            .iter()
            .any(|spec| matches!(Marker::of(spec), Some(Marker::Cuda(_))))
        {
            names.retain(|name| !FACTS.packages.is_version_marker(name));
        }
        let mut specs: Vec<Spec> = names
            .into_iter()
            .filter_map(|name| name.parse().ok())
            .collect();
        if targeting.retargeted {
            specs.retain(|spec| Marker::of(spec).is_none());
        }
        specs
    }
}

// Specs that hold only under a condition, as `b[when="python>=3.12"]` does.
//
// Such a spec is held back until the machine or an answer meets its condition. It is then in force
// for good, so the rounds of solving come to an end.

#[derive(Default)]
pub(super) struct Conditions {
    /// The texts of the specs whose conditions were met.
    met: BTreeSet<String>,
    held_back: Vec<Spec>,
    virtual_packages: Vec<GenericVirtualPackage>,
}

impl Conditions {
    /// Takes out the specs whose conditions are not known to be met.
    pub(super) fn hold_back(&mut self, specs: &mut Vec<Spec>) {
        let has_to_wait =
            |spec: &mut Spec| spec.matcher.condition.is_some() && !self.met.contains(&spec.text);
        self.held_back.extend(specs.extract_if(.., has_to_wait));
        for spec in specs {
            spec.matcher.condition = None;
        }
    }

    /// Returns whether the machine alone brings further specs into force.
    pub(super) fn note_machine(&mut self, virtual_packages: &[GenericVirtualPackage]) -> bool {
        self.virtual_packages = virtual_packages.to_vec();
        self.note_packages(&[])
    }

    /// Returns whether these packages bring further specs into force.
    pub(super) fn note_packages(&mut self, records: &[RepoDataRecord]) -> bool {
        let known = self.met.len();
        let is_met = |spec: &mut Spec| spec.is_condition_met(&self.virtual_packages, records);
        let newly_met = self.held_back.extract_if(.., is_met);
        self.met.extend(newly_met.map(|spec| spec.text));
        self.met.len() > known
    }
}
