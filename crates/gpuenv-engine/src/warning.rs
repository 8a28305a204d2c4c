//! What the user should know about a command that goes ahead all the same.

use gpuenv_pypi::WarningKind;
use gpuenv_solve::Notice;
use serde::Serialize;

/// The kinds of warning. `docs/reference/json.md` lists them under the names that they serialize to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum WarningCode {
    AssumedTarget,
    BrokenDriver,
    CacheDamaged,
    Clobber,
    CpuFallback,
    CudaWithoutGpu,
    DamagedRecord,
    DriverTooOld,
    FilesKept,
    FinalSetting,
    FrozenChannel,
    IndexSkipped,
    Installer,
    JitOnly,
    Leftovers,
    MarkerDropped,
    MixedCuda,
    NewerToolkit,
    NoDevice,
    NoGpuInCudaImage,
    NoKernelImage,
    NoLocks,
    NothingToCompileFor,
    NotPortable,
    OlderVersion,
    OtherChannel,
    PipLeftOut,
    PipOverwrote,
    Recovered,
    Relaxed,
    ScriptSkipped,
    StaleBuild,
    StubDriver,
    SubdirRefused,
    Undated,
    UnknownKey,
    UnsetVariable,
    Unsuitable,
    /// A library's code that is missing from this list. A test keeps it from being used.
    Other,
}

impl WarningCode {
    /// The libraries' own codes have the same names.
    pub(crate) fn named(name: &str) -> Self {
        name.parse().unwrap_or(Self::Other)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    /// For a `cpu-fallback`: a command that has been solved, and takes the CUDA build.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The package that this warning says cannot run, if that is a reason to refuse the change.
    #[serde(skip)]
    pub(crate) unable_to_run: Option<String>,
}

impl Warning {
    pub(crate) fn new(code: WarningCode, message: impl ToString) -> Self {
        Self {
            code,
            message: message.to_string(),
            command: None,
            unable_to_run: None,
        }
    }

    #[must_use]
    pub(crate) fn refusing(self, package: Option<&str>) -> Self {
        Self {
            unable_to_run: package.map(str::to_owned),
            ..self
        }
    }
}

impl From<Notice> for Warning {
    fn from(notice: Notice) -> Self {
        Self::new(WarningCode::named(notice.code), notice.message)
    }
}

impl From<gpuenv_pypi::Warning> for Warning {
    fn from(warning: gpuenv_pypi::Warning) -> Self {
        let code = match warning.kind {
            WarningKind::CpuFallback => WarningCode::CpuFallback,
            WarningKind::CudaWithoutGpu => WarningCode::CudaWithoutGpu,
            WarningKind::IndexSkipped => WarningCode::IndexSkipped,
            WarningKind::Installer => WarningCode::Installer,
            WarningKind::JitOnly => WarningCode::JitOnly,
            WarningKind::MixedCuda => WarningCode::MixedCuda,
            WarningKind::NoKernelImage => WarningCode::NoKernelImage,
            WarningKind::OlderVersion => WarningCode::OlderVersion,
            WarningKind::PipOverwrote => WarningCode::PipOverwrote,
            WarningKind::Undated => WarningCode::Undated,
            WarningKind::Unsuitable => WarningCode::Unsuitable,
        };
        Self::new(code, gpuenv_channel::redact(&warning.message))
            .refusing(warning.unable_to_run.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_code_of_a_library_is_known() {
        let of_solver = gpuenv_solve::NoticeCode::VARIANTS.iter().map(<&str>::from);
        let of_prefix = gpuenv_prefix::WarningCode::VARIANTS
            .iter()
            .map(<&str>::from);
        for name in of_solver.chain(of_prefix) {
            assert_eq!(WarningCode::named(name).to_string(), name);
        }
    }
}
