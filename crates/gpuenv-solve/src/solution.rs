//! What a selection answers.

use gpuenv_model::{CudaVersion, Variant, Warning};
use rattler_conda_types::RepoDataRecord;
use serde::Serialize;

use crate::remedy::Remedy;

#[derive(Debug, Clone, Default)]
pub struct Solution {
    /// Sorted by name.
    pub records: Vec<RepoDataRecord>,
    /// The packages whose variant matters to the user, most important first.
    pub choices: Vec<Choice>,
    /// The CUDA builds that are of no use without kernels for the target's devices.
    pub kernel_checked: Vec<KernelCheckedBuild>,
    pub toolkit: Option<CudaVersion>,
    pub warnings: Vec<Warning>,
    /// Whether a GPU target would choose between CPU and CUDA builds of what was asked for.
    pub has_choice: bool,
    /// The most important first.
    pub fallbacks: Vec<CpuFallback>,
}

/// A package that did not get the CUDA build that it was meant to.
#[derive(Debug, Clone)]
pub struct CpuFallback {
    pub package: String,
    /// Its warning, which is among the solution's.
    pub notice: Warning,
    /// Changes that may give the CUDA build.
    pub remedies: Vec<Remedy>,
}

/// The variant that a package got, and the reason for it.
#[derive(Debug, Clone, Serialize)]
pub struct Choice {
    pub name: String,
    pub version: String,
    pub variant: Variant,
    /// The toolkit that the build was made with.
    pub toolkit: Option<CudaVersion>,
    pub reason: String,
}

/// A CUDA build whose kernels must be checked against the target's devices after the download.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KernelCheckedBuild {
    pub name: String,
    pub version: String,
    pub toolkit: Option<CudaVersion>,
}
