//! Puts conda's packages and wheels before the model's audit, and refuses what is known not to run.
//!
//! A build that cannot run is reported as a warning that names it in [`Warning::unable_to_run`]. With
//! `--allow-unsuitable`, that warning is all that the user gets.

use std::sync::Arc;

use gpuenv_gpu::notes::{BinaryNotes, Note};
use gpuenv_manifest::requirements::Requirements;
use gpuenv_model::{Concern, Package, Target, Warning, WarningCode};
use gpuenv_pypi::Judge;
use gpuenv_solve::{Spec, System};
use rattler_conda_types::RepoDataRecord;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    machine::Machine,
};

/// What the package's binaries say, if they have ever been read.
pub(crate) fn note_on(notes: &BinaryNotes, record: &RepoDataRecord) -> Option<Arc<Note>> {
    notes.recall(
        record.url.as_str(),
        record.package_record.sha256.map(hex::encode).as_deref(),
    )
}

/// Everything that an environment is to hold.
pub(crate) struct Contents<'a> {
    pub records: &'a [RepoDataRecord],
    pub specs: &'a [Spec],
    pub wheels: &'a [gpuenv_pypi::Package],
    pub requirements: &'a Requirements,
}

impl Contents<'_> {
    /// One package for each record, and then one for each wheel.
    pub(crate) fn audited(
        &self,
        engine: &Engine,
        machine: &Machine<'_>,
        target: &Target,
    ) -> Result<Vec<Package>> {
        let (platform, notes) = (machine.platform, engine.binaries());
        let system = System {
            platform,
            target,
            virtual_packages: &machine.virtual_packages(target)?,
        };
        let mut packages = gpuenv_solve::audited(self.records, self.specs, &system);
        for (package, record) in packages.iter_mut().zip(self.records) {
            if package.facts.variant != gpuenv_model::Variant::Neutral {
                package.facts.kernels = note_on(notes, record).map(|note| note.kernels.clone());
            }
        }
        let requested = self.requirements.names();
        let judge = Judge { platform, notes };
        packages.extend(
            self.wheels
                .iter()
                .map(|wheel| judge.audited(wheel, requested.contains(wheel.name.as_str()))),
        );
        Ok(packages)
    }
}

/// The concerns' warnings. Under `--require-gpu`, one that leaves the GPU unused is an error.
pub(crate) fn warn_or_require_gpu(
    concerns: &[Concern<'_>],
    target: &Target,
    require_gpu: bool,
) -> Result<Vec<Warning>> {
    match concerns
        .iter()
        .find(|concern| require_gpu && concern.leaves_gpu_unused())
    {
        Some(concern) => Err(refusal(&[&concern.to_warning(target)])
            .hint("take other builds, or drop `--require-gpu`")),
        None => Ok(concerns
            .iter()
            .map(|concern| concern.to_warning(target))
            .collect()),
    }
}

fn refusal(warnings: &[&Warning]) -> Error {
    let messages: Vec<_> = warnings
        .iter()
        .map(|warning| warning.message.as_str())
        .collect();
    let code = match warnings.first().map(|warning| warning.code) {
        Some(WarningCode::NoKernelImage) => ErrorCode::NoKernelImage,
        _ => ErrorCode::Unsuitable,
    };
    Error::new(code, messages.join("\n  "))
}

pub(crate) fn refuse_unsuitable<'a>(
    engine: &Engine,
    warnings: impl IntoIterator<Item = &'a Warning>,
) -> Result<()> {
    let refused: Vec<_> = warnings
        .into_iter()
        .filter(|warning| warning.unable_to_run.is_some())
        .collect();
    let Some(first) = refused.first().filter(|_| !engine.allows_unsuitable) else {
        return Ok(());
    };
    let mut error = refusal(&refused);
    if matches!(
        first.code,
        WarningCode::NoKernelImage | WarningCode::Unsuitable
    ) {
        error =
            error.hint("ask for another version or build, or name the right machine with `--gpu`");
    }
    Err(error.hint("`--allow-unsuitable` goes ahead anyway"))
}

/// For a check that comes after the plan has been shown.
pub(crate) fn warn_or_refuse_late(engine: &Engine, warnings: Vec<Warning>) -> Result<()> {
    refuse_unsuitable(engine, &warnings)?;
    warnings
        .into_iter()
        .for_each(|warning| engine.warn(warning));
    Ok(())
}
