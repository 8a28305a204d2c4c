//! Decides the target from flags, markers, what an environment remembers, and the machine.

use gpuenv_model::{Gpu, Target, Warning, WarningCode, facts::FACTS};

use crate::{
    error::SolveError,
    markers::{Marker, named_cuda_version, names_cuda_version},
    spec::Spec,
};

/// The value of `--gpu`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Flag {
    Auto,
    Target(Target),
}

/// Everything that bears on the target except the machine, which is asked only when it matters.
#[derive(Debug, Default)]
pub struct Statements {
    pub flag: Option<Flag>,
    pub command_line: Vec<Spec>,
    pub files: Vec<Spec>,
    /// The environment's requested specs from earlier commands.
    pub earlier: Vec<Spec>,
    pub stated_earlier: Option<Target>,
    pub last_solved_for: Option<Target>,
    /// The platform has no CUDA at all, as on macOS.
    pub cuda_impossible: bool,
}

/// Where the target comes from. The first of these that applies decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Stated,
    StatedEarlier,
    Machine,
    LastSolve,
    Assumed,
    /// Nothing says that there is a GPU.
    Nothing,
}

/// The target, and what deciding it did to the request.
#[derive(Debug)]
pub struct Targeting {
    pub target: Target,
    pub origin: Origin,
    /// What the environment is to remember as stated.
    pub stated: Option<Target>,
    /// This command turns the environment to another target.
    pub retargeted: bool,
    /// This command's specs, without the markers that a stronger statement overrode.
    pub specs: Vec<Spec>,
    /// The earlier specs that still hold.
    pub earlier: Vec<Spec>,
    pub notices: Vec<Warning>,
}

/// Decides the target. `machine` gives the target by the `gpu` setting, the override variables or
/// the probe, if there is one.
pub fn decide<E: From<SolveError>>(
    statements: Statements,
    machine: impl FnOnce() -> Result<Option<Target>, E>,
) -> Result<Targeting, E> {
    let Statements {
        flag,
        command_line,
        files,
        earlier,
        stated_earlier,
        last_solved_for,
        cuda_impossible,
    } = statements;
    let mut notices = Vec::new();
    let command = Command::read(flag, command_line, files, cuda_impossible, &mut notices)?;
    let (replaced, earlier): (Vec<_>, Vec<_>) =
        earlier.into_iter().partition(|old| command.replaces(old));
    let remembered = stated_earlier
        .clone()
        .or(target_by_cpu_marker(&earlier))
        .filter(|target| !command.forgets(target));

    let (target, origin) = if let Some(target) = &command.stated {
        (target.clone(), Origin::Stated)
    } else if cuda_impossible {
        (Target::None, Origin::Nothing)
    } else if let Some(target) = &remembered {
        (target.clone(), Origin::StatedEarlier)
    } else if let Some(target) = machine()? {
        (target, Origin::Machine)
    } else if let Some(target) = &last_solved_for
        && target.has_gpu()
        && !command.is_auto
    {
        (target.clone(), Origin::LastSolve)
    } else if let Some(target) = assume_target(&command.specs, &earlier, &mut notices) {
        (target, Origin::Assumed)
    } else {
        (Target::None, Origin::Nothing)
    };

    let speaks_of_target = command.stated.is_some() || command.is_auto || command.asks_for_cuda;
    let is_change = last_solved_for.as_ref() != Some(&target) || stated_earlier != command.stated;
    Ok(Targeting {
        target,
        origin,
        stated: command.stated.or(remembered),
        retargeted: !replaced.is_empty() || (speaks_of_target && is_change),
        specs: command.specs,
        earlier,
        notices,
    })
}

/// What this command says about the target, once its flag, specs and files are reconciled.
struct Command {
    /// The specs of the files and of the command line, without the overridden markers.
    specs: Vec<Spec>,
    /// The target that `--gpu` or `cpuonly` states.
    stated: Option<Target>,
    is_auto: bool,
    /// Whether a marker among the specs names a CUDA version.
    asks_for_cuda: bool,
}

impl Command {
    fn read(
        flag: Option<Flag>,
        mut command_line: Vec<Spec>,
        mut files: Vec<Spec>,
        cuda_impossible: bool,
        notices: &mut Vec<Warning>,
    ) -> Result<Self, SolveError> {
        let is_auto = flag == Some(Flag::Auto);
        let flagged = match flag {
            Some(Flag::Target(target)) if !cuda_impossible => Some(target),
            _ => None,
        };
        if cuda_impossible {
            let reason = "this platform has no CUDA";
            drop_markers(&mut command_line, &Target::None, reason, notices);
            drop_markers(&mut files, &Target::None, reason, notices);
        }
        refuse_contradictions(&command_line, flagged.as_ref())?;

        // The command line overrides the files, so that one file serves machines of both kinds.
        if let Some(target) = flagged.clone().or(target_by_cpu_marker(&command_line)) {
            let reason = format!("the target is `{target}`");
            drop_markers(&mut files, &target, &reason, notices);
        } else if command_line.iter().any(names_cuda_version) {
            files.retain(|spec| !is_cpu_marker(spec));
        }
        let mut specs = files;
        specs.extend(command_line);
        refuse_contradictions(&specs, None)?;

        Ok(Self {
            stated: flagged.or(target_by_cpu_marker(&specs)),
            is_auto,
            asks_for_cuda: specs.iter().any(names_cuda_version),
            specs,
        })
    }

    /// Whether this command overrides a spec of an earlier one.
    fn replaces(&self, old: &Spec) -> bool {
        let is_other_cuda_marker = self.asks_for_cuda
            && names_cuda_version(old)
            && self.specs.iter().all(|new| new.name != old.name);
        let is_lifted_cpu_marker = is_cpu_marker(old) && (self.asks_for_cuda || self.is_auto);
        let contradicts_stated = match &self.stated {
            Some(target) => contradicts(old, target),
            None => false,
        };
        is_other_cuda_marker || is_lifted_cpu_marker || contradicts_stated
    }

    /// Whether this command makes the environment forget a target that was stated earlier.
    fn forgets(&self, target: &Target) -> bool {
        self.is_auto || (self.asks_for_cuda && target.gpu().is_none())
    }
}

fn is_cpu_marker(spec: &Spec) -> bool {
    Marker::of(spec) == Some(Marker::Cpu)
}

/// The target without a GPU, if `cpuonly` is among the specs.
fn target_by_cpu_marker(specs: &[Spec]) -> Option<Target> {
    if specs.iter().any(is_cpu_marker) {
        Some(Target::None)
    } else {
        None
    }
}

/// Whether the spec is a marker that cannot hold on the target.
fn contradicts(spec: &Spec, target: &Target) -> bool {
    match Marker::of(spec) {
        Some(Marker::Cpu) => target.has_gpu(),
        Some(Marker::Cuda(range)) => match target.gpu() {
            Some(gpu) => range.low > gpu.newest_toolkit(),
            None => true,
        },
        None => false,
    }
}

/// Removes the markers that contradict the target, with a warning for each.
fn drop_markers(specs: &mut Vec<Spec>, target: &Target, reason: &str, notices: &mut Vec<Warning>) {
    for spec in specs.extract_if(.., |spec| contradicts(spec, target)) {
        let message = format!("`{spec}` is left out: {reason}");
        notices.push(Warning::new(WarningCode::MarkerDropped, message));
    }
}

/// Fails if the specs and the flag ask for both CPU and CUDA.
fn refuse_contradictions(specs: &[Spec], flag: Option<&Target>) -> Result<(), SolveError> {
    let cpu_marker = specs.iter().find(|spec| is_cpu_marker(spec));
    let cuda_marker = specs.iter().find(|spec| names_cuda_version(spec));
    if let Some(target) = flag {
        let opposite = match target {
            Target::Cuda(_) => cpu_marker,
            Target::Rocm(_) => cpu_marker.or(cuda_marker),
            Target::None => cuda_marker,
        };
        if let Some(marker) = opposite {
            return Err(contradiction(&format!("--gpu {target}"), &marker.text));
        }
    }
    match (cpu_marker, cuda_marker) {
        (Some(cpu), Some(cuda)) => Err(contradiction(&cpu.text, &cuda.text)),
        _ => Ok(()),
    }
}

fn contradiction(first: &str, second: &str) -> SolveError {
    SolveError::target(
        format!("`{first}` and `{second}` contradict each other"),
        "drop one of the two",
    )
}

/// Takes the first CUDA version that a marker names for the driver's, with a warning.
fn assume_target(specs: &[Spec], earlier: &[Spec], notices: &mut Vec<Warning>) -> Option<Target> {
    for spec in specs.iter().chain(earlier) {
        let Some(driver) = named_cuda_version(spec) else {
            continue;
        };
        let message = format!(
            "no GPU was found, so `{spec}` is taken to mean {}; `--gpu` states the real one",
            FACTS.describe_driver(driver)
        );
        notices.push(Warning::new(WarningCode::AssumedTarget, message));
        return Some(Target::Cuda(Gpu::new(driver, [])));
    }
    None
}
