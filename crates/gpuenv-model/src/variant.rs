//! The kind of hardware that a build is made for.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    Cpu,
    /// The same on every machine, or a wrapper that leaves the choice to its backend.
    #[default]
    Neutral,
    #[serde(untagged)]
    For(Accelerator),
}

impl Variant {
    pub const CUDA: Self = Self::For(Accelerator::Cuda);

    pub const ROCM: Self = Self::For(Accelerator::Rocm);

    /// Whether it is for some accelerator.
    pub fn is_for_gpu(self) -> bool {
        matches!(self, Self::For(_))
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("CPU"),
            Self::Neutral => f.write_str("any"),
            Self::For(accelerator) => accelerator.fmt(f),
        }
    }
}

/// The kinds of accelerator that a build can be made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Accelerator {
    Cuda,
    Rocm,
    Vulkan,
    Sycl,
}

impl fmt::Display for Accelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA",
            Self::Rocm => "ROCm",
            Self::Vulkan => "Vulkan",
            Self::Sycl => "SYCL",
        })
    }
}
