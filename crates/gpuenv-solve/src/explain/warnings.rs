//! The warnings that a look at the answer is enough for, with a function for each.

use gpuenv_model::{CudaVersion, Variant, Warning, WarningCode, facts::FACTS};

use crate::{
    candidates::{evidence::Evidence, ids::BuildId},
    explain::{obstacle::Obstacle, outcome::Outcome},
    policy::intent::{Goal, Intent},
    problem::Mode,
};

/// Two lines of 80 columns, less the code that goes in front.
const LONGEST_MESSAGE: usize = 136;

/// What happens to a package and why. A reason that would not fit in two lines is left to `why`.
pub(super) fn with_reason(code: WarningCode, package: &str, fact: &str, reason: &str) -> Warning {
    let message = if fact.len() + reason.len() <= LONGEST_MESSAGE {
        format!("{fact}{reason}")
    } else {
        format!("{fact}; ask the command `why` about {package}")
    };
    Warning::new(code, message).about(package)
}

pub(super) fn cpu_fallback(outcome: &Outcome<'_>, chosen: BuildId, obstacle: &Obstacle) -> Warning {
    let package = outcome.pool.name(chosen.name);
    let fact = format!(
        "{package} gets its {} build",
        outcome.policy.variant(chosen)
    );
    let reason = format!(": {}", obstacle.brief);
    with_reason(WarningCode::CpuFallback, package, &fact, &reason)
}

/// Warns of a CUDA build whose toolkit is older than the newest device.
pub(super) fn jit_only(outcome: &Outcome<'_>, chosen: BuildId) -> Option<Warning> {
    let newest_device = outcome.constraints.gpu()?.devices.last()?;
    let class = outcome.pool.class(chosen);
    let toolkit = class.toolkit?;
    if !class.is_cuda() || outcome.policy.meets(chosen, Goal::KnowsGeneration) {
        return None;
    }
    let message = format!(
        "{} was built with CUDA {toolkit}, which predates {}: \
         at best the driver compiles its kernels on first use",
        outcome.pool.label(chosen),
        newest_device.sm()
    );
    Some(Warning::new(WarningCode::JitOnly, message).about(outcome.pool.name(chosen.name)))
}

/// Warns of a CUDA build that was taken though a channel of higher priority has a CPU build.
pub(super) fn lower_channel(
    outcome: &Outcome<'_>,
    chosen: BuildId,
    intent: &Intent,
) -> Option<Warning> {
    let pool = outcome.pool;
    if !outcome.got_cuda_build(chosen.name) || intent.keeps_installed {
        return None;
    }
    let cpu_build = outcome
        .constraints
        .requested_builds(chosen.name)
        .into_iter()
        .filter(|id| outcome.policy.variant(*id) == Variant::Cpu)
        .min_by_key(|id| pool.priority(*id))?;
    if pool.priority(cpu_build) >= pool.priority(chosen) {
        return None;
    }
    let message = format!(
        "the {} build of {} comes from {}, though {} has priority",
        pool.gpu_variant,
        pool.label(chosen),
        pool.channel(chosen),
        pool.channel(cpu_build)
    );
    Some(Warning::new(WarningCode::OtherChannel, message))
}

/// Warns of installed packages whose channel is not being read, if they are replaced, or if an
/// update of everything leaves them as they are.
pub(super) fn unread_channel(outcome: &Outcome<'_>) -> Option<Warning> {
    let pool = outcome.pool;
    let mode = outcome.constraints.problem.mode;
    if mode == Mode::Lock {
        return None;
    }
    let mut kept = Vec::new();
    let mut replaced = Vec::new();
    for &chosen in outcome.answer.values() {
        let Some(installed) = pool.installed(chosen.name) else {
            continue;
        };
        if pool.package(chosen.name).installed_channel_is_read {
            continue;
        }
        if chosen == installed {
            kept.push(installed);
        } else {
            replaced.push(installed);
        }
    }
    if replaced.is_empty() && mode == Mode::UpdateAll {
        unread_channel_notice(outcome, &kept, "not updated")
    } else {
        unread_channel_notice(outcome, &replaced, "replaced from another channel")
    }
}

fn unread_channel_notice(outcome: &Outcome<'_>, builds: &[BuildId], fate: &str) -> Option<Warning> {
    let (first, more) = builds.split_first()?;
    let name = outcome.pool.name(first.name);
    let subject = if more.is_empty() {
        format!("{name} is")
    } else {
        format!("{name} and {} more are", more.len())
    };
    let message = format!(
        "{subject} {fate}, since {} is not among the channels; `-c` adds it",
        outcome.pool.channel(*first)
    );
    Some(Warning::new(WarningCode::OtherChannel, message))
}

/// Warns when the answer's toolkit is newer than the driver.
pub(super) fn newer_toolkit(
    outcome: &Outcome<'_>,
    toolkit: Option<CudaVersion>,
) -> Option<Warning> {
    let driver = outcome.constraints.gpu()?.driver;
    let toolkit = toolkit?;
    if toolkit <= driver {
        return None;
    }
    let message = format!(
        "the packages use CUDA {toolkit} and the driver has {driver}; \
         only code compiled at run time needs {}",
        FACTS.describe_driver(toolkit)
    );
    Some(Warning::new(WarningCode::NewerToolkit, message))
}

/// Warns of CUDA builds on a target without a GPU.
pub(super) fn cuda_without_gpu(outcome: &Outcome<'_>) -> Option<Warning> {
    let pool = outcome.pool;
    if outcome.constraints.has_gpu() {
        return None;
    }
    let mut builds: Vec<_> = outcome.answer.values().copied().collect();
    builds.retain(|id| pool.is_cuda(*id) && !is_cuda_in_name_only(outcome, *id));
    // The message names the package that the user is most likely to know.
    let best_known = builds.iter().min_by_key(|id| {
        let is_root = outcome.constraints.is_root(id.name);
        let is_part_of_cuda = pool.class(**id).evidence == Evidence::PartOfCuda;
        (!is_root, is_part_of_cuda)
    })?;
    let name = pool.name(best_known.name);
    let what = match builds.len() {
        1 => format!("{name} is a CUDA build"),
        count => format!("{name} and {} more are CUDA builds", count - 1),
    };
    let message = format!("{what}, but the target has no GPU; `--gpu` names another machine");
    Some(Warning::new(WarningCode::CudaWithoutGpu, message))
}

/// A wrapper that only says `cuda` in its build string brings no CUDA with a CPU backend.
fn is_cuda_in_name_only(outcome: &Outcome<'_>, id: BuildId) -> bool {
    outcome.pool.class(id).evidence == Evidence::SaysCuda
        && outcome.pool.backends(id).next().is_some()
        && !outcome.has_cuda_backend(id)
}
