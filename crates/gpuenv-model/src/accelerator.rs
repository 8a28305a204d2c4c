//! The kinds of accelerator, and their names.

use std::fmt;

use serde::Serialize;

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
