//! What the probe found.

use gpuenv_model::{CudaVersion, Gpu, Target};
use serde::{Deserialize, Serialize};

use crate::devices::Device;

/// The condition of the driver.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// There is a driver, and it has devices.
    Ready,
    /// There is a driver, but no device.
    NoDevice,
    /// No driver library could be loaded.
    #[default]
    NoDriver,
    /// The only library is NVIDIA's link stub, which toolkits carry for linking.
    Stub,
    /// The driver gave an error, crashed, or did not answer in time.
    Broken,
}

/// What the probe found. The default is a machine without a driver.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub state: State,
    /// The CUDA version that the driver reports.
    pub cuda: Option<CudaVersion>,
    /// Where the answer came from, such as `libcuda`.
    pub source: Option<String>,
    /// The library that was asked.
    pub library: Option<String>,
    /// Why the state is [`State::Stub`] or [`State::Broken`].
    pub problem: Option<String>,
    #[serde(default)]
    pub devices: Vec<Device>,
    /// AMD's devices, the largest first. They are looked for only if NVIDIA's driver has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amd_devices: Vec<crate::amd::AmdDevice>,
}

impl Probe {
    /// The target for this machine, if it has a GPU that is ready for use.
    pub fn target(&self) -> Option<Target> {
        let of_amd = || {
            Some(Target::Rocm(vec![
                self.amd_devices.first()?.processor.clone(),
            ]))
        };
        self.gpu().map(Target::Cuda).or_else(of_amd)
    }

    /// This result, or an AMD GPU if there is no NVIDIA one. A broken driver may hide one, and stands.
    #[must_use]
    pub fn or_amd(self) -> Self {
        if matches!(self.state, State::Ready | State::Broken) {
            return self;
        }
        let found = Self {
            source: Some("kfd".into()),
            ..Self::default()
        };
        match crate::amd::probe() {
            Ok(devices) if devices.is_empty() => self,
            Ok(amd_devices) => Self {
                state: State::Ready,
                amd_devices,
                ..found
            },
            Err(problem) => Self {
                state: State::NoDevice,
                problem: Some(problem),
                ..found
            },
        }
    }

    /// The NVIDIA GPU, if it is ready for use.
    pub fn gpu(&self) -> Option<Gpu> {
        if self.state != State::Ready {
            return None;
        }
        let driver = self.cuda?;
        let capabilities = self.devices.iter().map(|device| device.compute_capability);
        Some(Gpu::new(driver, capabilities))
    }
}
