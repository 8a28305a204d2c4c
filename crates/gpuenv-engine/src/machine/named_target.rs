//! A target as a person knows it.

use std::fmt;

use gpuenv_gpu::probe::Device;
use gpuenv_model::Target;

/// A target with its devices' names, which are known only if they are this machine's.
///
/// It displays as "NVIDIA A100 (sm_80), driver supports CUDA 12.4".
#[derive(Debug, Clone)]
pub struct NamedTarget {
    pub target: Target,
    pub(super) devices: Vec<Device>,
}

impl fmt::Display for NamedTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(gpu) = self.target.gpu() else {
            return f.write_str("no GPU");
        };
        for capability in &gpu.devices {
            let mut devices = self.devices.iter();
            match devices
                .find(|device| device.compute_capability == *capability && !device.name.is_empty())
            {
                Some(device) => write!(f, "{} ({}), ", device.name, capability.sm())?,
                None => write!(f, "{}, ", capability.sm())?,
            }
        }
        if gpu.is_jetson() {
            f.write_str("a Jetson, ")?;
        }
        write!(f, "driver supports CUDA {}", gpu.driver)
    }
}
