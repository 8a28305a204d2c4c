//! What the user should know about a choice of wheels.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WarningKind {
    CpuFallback,
    CudaWithoutGpu,
    /// One of PyTorch's indexes is missing or cannot be reached.
    IndexSkipped,
    /// uv's own warning.
    Installer,
    JitOnly,
    MixedCuda,
    NoKernelImage,
    OlderVersion,
    /// A wheel replaces a conda package's files.
    PipOverwrote,
    /// `--exclude-newer` has kept a wheel whose date is not known.
    Undated,
    Unsuitable,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
    /// The requested wheel or the framework that cannot run because of this.
    pub unable_to_run: Option<String>,
}

impl Warning {
    pub(crate) fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            unable_to_run: None,
        }
    }
}
