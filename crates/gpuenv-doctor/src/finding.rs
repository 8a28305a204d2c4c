//! What an examination finds: each problem, its kind and how serious it is.

use gpuenv_model::kernels::Kernels;
use serde::Serialize;

/// The kind of a finding. Scripts match on its name, such as `jit-only`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingCode {
    /// A package has no code for a device, or its toolkit or cuDNN has dropped that device.
    NoKernelImage,
    /// A package's toolkit, `__cuda` requirement or only usable PTX needs a newer driver. It is a
    /// warning if only some of its libraries do.
    DriverTooOld,
    /// A package has only PTX for a device.
    JitOnly,
    /// A framework, a requested package or a wheel is a CPU build, though the target has a GPU.
    CpuBuildOnGpu,
    /// The toolkit's parts are of more than one CUDA version. Of wheels, only the major counts.
    MixedCuda,
    /// A binary needs a library that neither the environment nor the system has.
    MissingLibrary,
    /// A link stub or another copy would be loaded in place of the right library.
    ShadowedLibrary,
    /// A wheel has replaced files of a conda package.
    PipOverwrote,
    /// A conda package's file is gone.
    MissingFile,
    /// A conda package's file has changed.
    ModifiedFile,
    /// A conda package's record in `conda-meta` cannot be read.
    DamagedRecord,
    /// The probe has found a driver that the environment's programs would not load.
    DriverNotLoadable,
    /// A binary needs a newer glibc than the system has.
    GlibcTooOld,
    /// nvcc is of another major version of CUDA than the framework.
    NvccMismatch,
    /// An extension needs a symbol or a library that the installed torch lacks.
    ExtensionMismatch,
    /// A package is for another platform, or needs a virtual package that the system lacks.
    Unsuitable,
    /// Two wheels are in versions that are known not to work together.
    KnownBreak,
    /// A wheel's requirement is missing, or is there in another version.
    UnmetRequirement,
    /// A wheel compiles C at run time, and there is no compiler.
    NoCompiler,
    /// A library asks for an executable stack, which the system's glibc refuses.
    ExecutableStack,
}

/// One problem, and how to mend it.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub code: FindingCode,
    pub severity: Severity,
    pub package: String,
    pub message: String,
    /// The command or step that mends it.
    pub hint: String,
}

impl Finding {
    /// Whether installing the package again mends it.
    pub fn is_damage(&self) -> bool {
        self.code == FindingCode::MissingFile
            || self.code == FindingCode::ModifiedFile
            || self.code == FindingCode::DamagedRecord
    }
}

/// How serious a finding is. Errors sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something will not run.
    Error,
    /// Something may not run, or will run slowly.
    Warning,
}

/// The result of an examination.
#[derive(Debug)]
pub struct Report {
    /// The name and the GPU code of each package that has some.
    pub kernels: Vec<(String, std::sync::Arc<Kernels>)>,
    /// Errors come first.
    pub findings: Vec<Finding>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Scripts match on these strings, so renaming a variant must not change them.
    #[test]
    fn codes_are_the_documented_strings() {
        let cases = [
            (FindingCode::NoKernelImage, "no-kernel-image"),
            (FindingCode::DriverTooOld, "driver-too-old"),
            (FindingCode::JitOnly, "jit-only"),
            (FindingCode::CpuBuildOnGpu, "cpu-build-on-gpu"),
            (FindingCode::MixedCuda, "mixed-cuda"),
            (FindingCode::MissingLibrary, "missing-library"),
            (FindingCode::ShadowedLibrary, "shadowed-library"),
            (FindingCode::PipOverwrote, "pip-overwrote"),
            (FindingCode::MissingFile, "missing-file"),
            (FindingCode::ModifiedFile, "modified-file"),
            (FindingCode::DamagedRecord, "damaged-record"),
            (FindingCode::DriverNotLoadable, "driver-not-loadable"),
            (FindingCode::GlibcTooOld, "glibc-too-old"),
            (FindingCode::NvccMismatch, "nvcc-mismatch"),
            (FindingCode::ExtensionMismatch, "extension-mismatch"),
        ];
        for (code, expected) in cases {
            assert_eq!(code.to_string(), expected);
        }
    }
}
