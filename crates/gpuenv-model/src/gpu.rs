//! A driver with its devices, and the toolkits that suit them.

use crate::{
    facts::FACTS,
    version::{Capability, CudaVersion},
};

/// The driver that is assumed for a card. It is the long-term branch 535, which few machines predate.
const USUAL_DRIVER: CudaVersion = CudaVersion::new(12, 2);

/// An NVIDIA driver and the devices behind it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpu {
    /// The CUDA version that programs see: the driver's, or that of a forward-compatibility library.
    pub driver: CudaVersion,
    /// With such a library, the version that the driver itself reports.
    pub host_driver: Option<CudaVersion>,
    /// Weakest first, each once. Empty when the devices are not known.
    pub devices: Vec<Capability>,
}

impl Gpu {
    pub fn new(driver: CudaVersion, devices: impl IntoIterator<Item = Capability>) -> Self {
        let mut devices: Vec<_> = devices.into_iter().collect();
        devices.sort();
        devices.dedup();
        Self {
            driver,
            host_driver: None,
            devices,
        }
    }

    /// These devices with the usual driver, or with the first that knows them all if that is later.
    pub(crate) fn with_assumed_driver(devices: Vec<Capability>) -> Self {
        let needed = devices.iter().map(|device| FACTS.first_toolkit(*device));
        let driver = needed.fold(USUAL_DRIVER, Ord::max);
        Self::new(driver, devices)
    }

    /// Whether it is one of NVIDIA's Jetson boards, which have capabilities of their own.
    pub fn is_jetson(&self) -> bool {
        let jetsons = &FACTS.jetson.devices;
        self.devices.iter().any(|device| jetsons.contains(device))
    }

    pub fn weakest(&self) -> Option<Capability> {
        self.devices.first().copied()
    }

    /// The newest toolkit that both the driver and every device can use.
    pub fn newest_toolkit(&self) -> CudaVersion {
        let newest_for_driver = self.driver.newest_compatible();
        match self.weakest() {
            Some(device) => newest_for_driver.min(FACTS.last_toolkit(device)),
            None => newest_for_driver,
        }
    }

    /// Whether code made with the toolkit can hold machine code for the newest device.
    pub fn knows_generation(&self, toolkit: CudaVersion) -> bool {
        self.devices
            .iter()
            .all(|device| toolkit >= FACTS.first_toolkit_of_generation(*device))
    }

    /// A key that sorts toolkits best first.
    ///
    /// Toolkits that are not above the driver's version come first, newest first. Those above it
    /// follow, oldest first.
    pub fn toolkit_rank(&self, toolkit: CudaVersion) -> (bool, i32) {
        let is_above_driver = toolkit > self.driver;
        let newness = i32::from(toolkit.major) * 256 + i32::from(toolkit.minor);
        let order = if is_above_driver { newness } else { -newness };
        (is_above_driver, order)
    }
}
