//! What the probe's parent and child say to each other.

use gpuenv_model::CudaVersion;
use serde::{Deserialize, Serialize};

use crate::devices::Device;

/// The argument that makes the executable act as the probe's child. A library follows it.
pub const CHILD_ARGUMENT: &str = "__probe";

/// The child does not get this variable: an environment is for the whole machine, not for the
/// devices that one job may use.
pub(super) const HIDDEN_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// A line of JSON from the child.
///
/// The child sends each fact as soon as it has it, so that a later crash does not lose it.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The library could not be loaded. This is a final message.
    Absent,
    /// The library was loaded from this file.
    Opened(String),
    /// The driver reports this CUDA version.
    Version(CudaVersion),
    /// The driver gave this error code. This is a final message.
    Failed(i32),
    /// The driver has these devices. This is a final message.
    Devices(Vec<Device>),
}
