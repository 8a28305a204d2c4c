//! What launching has shown.

use gpuenv_model::{Capability, CudaVersion, kernels::Verdict};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct LaunchReport {
    /// The driver library that the environment's programs get.
    pub library: Option<String>,
    /// The CUDA version that the driver reports.
    pub cuda: Option<CudaVersion>,
    /// Why there are no devices.
    pub problem: Option<String>,
    pub devices: Vec<DeviceReport>,
}

impl LaunchReport {
    /// Whether there is a device, each has run the kernel, and no check has failed.
    pub fn passed(&self) -> bool {
        !self.devices.is_empty() && self.failure_count() == 0
    }

    pub fn failure_count(&self) -> usize {
        let checks = self.devices.iter().flat_map(|device| &device.checks);
        checks
            .filter(|check| check.status == CheckStatus::Failed)
            .count()
    }
}

#[derive(Debug, Serialize)]
pub struct DeviceReport {
    /// The driver's number for it, as in `cuda:0`.
    pub ordinal: u16,
    pub name: String,
    /// `None` for an AMD device.
    pub compute_capability: Option<Capability>,
    /// The kernel's comes first. If that has failed, it is the only one.
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub kind: CheckKind,
    /// That of the package or the framework.
    pub name: String,
    pub status: CheckStatus,
    pub code: CheckCode,
    pub message: String,
    /// For a package, the fatbins on which the driver has answered.
    pub fatbins: Vec<LoadedFatbin>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckKind {
    Kernel,
    Package,
    Framework,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Passed,
    /// It has not shown that the subject runs, but is no reason to fail.
    Warning,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckCode {
    Ok,
    /// The device's result differs from the CPU's.
    WrongResult,
    /// The driver answered 209, as gpuenv expected.
    NoKernelImage,
    /// The driver answered 222, as gpuenv expected.
    DriverTooOld,
    /// The driver loaded what gpuenv expected it to refuse, or the other way round.
    Disagreement,
    /// The check could not tell whether the subject runs.
    NotJudged,
    /// A call into the driver failed.
    DriverError,
    /// The framework raised an exception.
    FrameworkError,
    /// The framework was built without CUDA.
    CpuBuild,
    Crashed,
    TimedOut,
    NotStarted,
}

/// A fatbin that was handed to the driver.
#[derive(Debug, Serialize)]
pub struct LoadedFatbin {
    /// Relative to the prefix.
    pub file: String,
    pub offset: u64,
    /// gpuenv's verdict, from reading it.
    pub verdict: Option<Verdict>,
    /// The driver's `CUresult`. 0 means that it was loaded.
    pub driver_code: Option<i32>,
}

/// How a check has ended, before it is known whose check it is.
pub(super) struct Conclusion {
    pub status: CheckStatus,
    pub code: CheckCode,
    pub message: String,
}

impl Conclusion {
    pub(super) fn passed(message: impl Into<String>) -> Self {
        Self::new(CheckStatus::Passed, CheckCode::Ok, message)
    }

    pub(super) fn warning(code: CheckCode, message: impl Into<String>) -> Self {
        Self::new(CheckStatus::Warning, code, message)
    }

    pub(super) fn failed(code: CheckCode, message: impl Into<String>) -> Self {
        Self::new(CheckStatus::Failed, code, message)
    }

    fn new(status: CheckStatus, code: CheckCode, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
        }
    }

    pub(super) fn of(self, kind: CheckKind, name: &str) -> Check {
        Check {
            kind,
            name: name.to_owned(),
            status: self.status,
            code: self.code,
            message: self.message,
            fatbins: Vec::new(),
        }
    }
}
