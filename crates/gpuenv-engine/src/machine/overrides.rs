//! conda's variables that stand in for the driver and for the devices, each for its own half.

use std::env;

use gpuenv_gpu::probe::{Device, Probe, State};
use gpuenv_model::{CudaVersion, parse_device, parse_driver};

use super::gpu_flag::bad_target;
use crate::error::Result;

const DRIVER_VARIABLE: &str = "CONDA_OVERRIDE_CUDA";
const DEVICES_VARIABLE: &str = "CONDA_OVERRIDE_CUDA_ARCH";

#[derive(Clone, Copy, PartialEq, Eq)]
enum DriverOverride {
    Unset,
    /// The variable is set to nothing.
    NoDriver,
    Version(CudaVersion),
}

pub(super) struct Overrides {
    driver: DriverOverride,
    /// `None` if the variable is unset.
    devices: Option<Vec<Device>>,
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned())
}

fn read_driver() -> Result<DriverOverride> {
    const HINT: &str = "set it to a version such as 12.4, or to nothing for no GPU";
    match variable(DRIVER_VARIABLE).as_deref() {
        None => Ok(DriverOverride::Unset),
        Some("") => Ok(DriverOverride::NoDriver),
        Some(text) => parse_driver(text)
            .map(DriverOverride::Version)
            .map_err(|error| bad_target(DRIVER_VARIABLE, error, HINT)),
    }
}

fn read_devices() -> Result<Option<Vec<Device>>> {
    const HINT: &str = "set it to a compute capability such as 8.6";
    let Some(text) = variable(DEVICES_VARIABLE) else {
        return Ok(None);
    };
    let mut devices = Vec::new();
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        // CEP 46 allows a build string after the version.
        let version = entry.split('=').next().unwrap_or(entry);
        let compute_capability =
            parse_device(version).map_err(|error| bad_target(DEVICES_VARIABLE, error, HINT))?;
        devices.push(Device {
            name: String::new(),
            compute_capability,
            memory_bytes: 0,
        });
    }
    Ok(Some(devices))
}

impl Overrides {
    pub(super) fn read() -> Result<Self> {
        Ok(Self {
            driver: read_driver()?,
            devices: read_devices()?,
        })
    }

    /// An empty variable of either vendor has always meant that no GPU is to be used.
    pub(super) fn hide_amd(&self) -> bool {
        self.driver == DriverOverride::NoDriver
            || variable("CONDA_OVERRIDE_AMDGPU").is_some_and(|value| value.is_empty())
    }

    pub(super) fn states_driver(&self) -> bool {
        self.driver != DriverOverride::Unset
    }

    pub(super) fn leave_something_to_probe(&self) -> bool {
        match self.driver {
            DriverOverride::Unset => true,
            DriverOverride::NoDriver => false,
            DriverOverride::Version(_) => self.devices.is_none(),
        }
    }

    pub(super) fn apply(&self, found: Probe) -> Probe {
        let source = Some(DRIVER_VARIABLE.to_owned());
        let mut probe = match self.driver {
            DriverOverride::Unset => found,
            DriverOverride::NoDriver => Probe {
                state: State::NoDriver,
                source,
                ..Probe::default()
            },
            DriverOverride::Version(cuda) => Probe {
                state: State::Ready,
                cuda: Some(cuda),
                devices: found.devices,
                source,
                ..Probe::default()
            },
        };
        let has_working_driver = matches!(probe.state, State::Ready | State::NoDevice);
        if has_working_driver && let Some(devices) = &self.devices {
            if !devices.is_empty() {
                probe.state = State::Ready;
            }
            probe.devices.clone_from(devices);
        }
        probe
    }
}
