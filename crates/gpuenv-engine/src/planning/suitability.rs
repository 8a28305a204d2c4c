//! Whether a fixed list of packages suits the machine.

use gpuenv_gpu::{Target, facts::FACTS};
use gpuenv_solve::{Kinds, Misfit, MisfitKind, SolveError, Variant, graph::name_of, misfits};
use rattler_conda_types::{RepoDataRecord, Subdir};

use crate::{
    error::{Error, ErrorCode, Result},
    machine::Machine,
    warning::{Warning, WarningCode},
};

/// Warns of the worst way in which the packages do not suit, or refuses them under `require_gpu`.
///
/// `warned` are the warnings that there are already.
pub(super) fn judge(
    records: &[RepoDataRecord],
    machine: &Machine<'_>,
    target: &Target,
    warned: &[Warning],
    require_gpu: bool,
) -> Result<Option<Warning>> {
    let warning = match for_another_platform(records, machine.platform) {
        Some(warning) => Some(warning),
        None => unable_to_run(records, machine, target)?.or_else(|| cpu_framework(records, target)),
    };
    match warning {
        Some(warning) if require_gpu => Err(Error::new(ErrorCode::Unsuitable, warning.message)
            .hint("list other builds, or drop `--require-gpu`")),
        None if require_gpu && target.gpu().is_none() => {
            Err(SolveError::needs_gpu("`--require-gpu` was given").into())
        }
        // The choice among a lock's entries has said so already, and with the reason.
        Some(warning) if is_cpu_fallback(&warning) && warned.iter().any(is_cpu_fallback) => {
            Ok(None)
        }
        warning => Ok(warning),
    }
}

fn is_cpu_fallback(warning: &Warning) -> bool {
    warning.code == WarningCode::CpuFallback
}

fn for_another_platform(records: &[RepoDataRecord], platform: Subdir) -> Option<Warning> {
    let fitting = [platform.as_str(), Subdir::NoArch.as_str()];
    let record = records
        .iter()
        .find(|record| !fitting.contains(&record.package_record.subdir.as_str()))?;
    let message = format!(
        "{} is for {}, not {platform}",
        name_of(record),
        record.package_record.subdir
    );
    Some(Warning::new(WarningCode::Unsuitable, message).refusing(Some(name_of(record))))
}

fn unable_to_run(
    records: &[RepoDataRecord],
    machine: &Machine<'_>,
    target: &Target,
) -> Result<Option<Warning>> {
    let misfits = misfits(records, target, &machine.virtual_packages(target)?);
    let Some(Misfit {
        package,
        kind,
        reason,
    }) = misfits.first()
    else {
        return Ok(None);
    };
    let code = match kind {
        MisfitKind::NoGpu => WarningCode::CudaWithoutGpu,
        _ => WarningCode::Unsuitable,
    };
    let target = machine.name_devices(target);
    let message = format!("these packages do not suit the target ({target}): {package} {reason}");
    let refused = Some(package.as_str()).filter(|_| *kind != MisfitKind::NoGpu);
    Ok(Some(Warning::new(code, message).refusing(refused)))
}

fn cpu_framework(records: &[RepoDataRecord], target: &Target) -> Option<Warning> {
    if *target == Target::None {
        return None;
    }
    let is_framework = |record: &&RepoDataRecord| {
        FACTS
            .packages
            .frameworks
            .iter()
            .any(|name| name == name_of(record))
    };
    let kinds = Kinds::of(records);
    let record = records
        .iter()
        .filter(is_framework)
        .find(|record| kinds.get(name_of(record)).variant == Variant::Cpu)?;
    let message = format!(
        "the target has a GPU, but the listed {} is a CPU build",
        name_of(record)
    );
    Some(Warning::new(WarningCode::CpuFallback, message))
}
