//! What the user should know about a command that goes ahead anyway.

use serde::Serialize;

/// The kinds of warning. `docs/reference/json.md` lists them under the names that they serialize to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
    KnownBreak,
    Leftovers,
    MarkerDropped,
    MissingLibrary,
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
    UndeclaredImport,
    UnknownKey,
    UnsetVariable,
    Unsuitable,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    /// For a `cpu-fallback`: a command that has been solved, and takes the GPU build.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The package that it is about, so that a later check does not say the same again.
    #[serde(skip)]
    pub package: Option<String>,
    /// The package that cannot run because of this, if that is a reason to refuse the change.
    #[serde(skip)]
    pub unable_to_run: Option<String>,
}

impl Warning {
    pub fn new(code: WarningCode, message: impl ToString) -> Self {
        Self {
            code,
            message: message.to_string(),
            command: None,
            package: None,
            unable_to_run: None,
        }
    }

    #[must_use]
    pub fn about(self, package: &str) -> Self {
        Self {
            package: Some(package.to_owned()),
            ..self
        }
    }

    #[must_use]
    pub fn refusing(self, package: Option<&str>) -> Self {
        Self {
            unable_to_run: package.map(str::to_owned),
            ..self
        }
    }
}
