//! Asks a loaded driver for its version and its devices.

use std::ffi::c_int;

use gpuenv_model::{Capability, CudaVersion};
use serde::{Deserialize, Serialize};

use crate::driver_api::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    CUdevice, CUdeviceAttribute, Driver, DriverError,
};

const LONGEST_DEVICE_NAME: usize = 255;

/// One device, as the driver describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    #[serde(default)]
    pub name: String,
    pub compute_capability: Capability,
    #[serde(default)]
    pub memory_bytes: u64,
}

/// The newest CUDA version that the driver supports. It can be asked before [`initialise`].
pub(crate) fn cuda_version(driver: &Driver) -> Result<CudaVersion, DriverError> {
    let mut number = 0;
    // SAFETY: the pointer is to a live value.
    unsafe { driver.cuDriverGetVersion(&mut number) }?;
    // The driver writes 12.4 as 12040.
    let major = number / 1000;
    let minor = number % 1000 / 10;
    Ok(CudaVersion::new(major as u8, minor as u8))
}

pub(crate) fn initialise(driver: &Driver) -> Result<(), DriverError> {
    // SAFETY: it takes only a number.
    unsafe { driver.cuInit(0) }
}

/// The devices, in the order of their ordinals.
pub(crate) fn list(driver: &Driver) -> Result<Vec<Device>, DriverError> {
    let mut count = 0;
    // SAFETY: the pointer is to a live value.
    unsafe { driver.cuDeviceGetCount(&mut count) }?;
    (0..count)
        .map(|ordinal| describe(driver, ordinal))
        .collect()
}

pub(crate) fn handle(driver: &Driver, ordinal: c_int) -> Result<CUdevice, DriverError> {
    let mut device = 0;
    // SAFETY: the pointer is to a live value.
    unsafe { driver.cuDeviceGet(&mut device, ordinal) }?;
    Ok(device)
}

fn describe(driver: &Driver, ordinal: c_int) -> Result<Device, DriverError> {
    let device = handle(driver, ordinal)?;
    let major = attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Device {
        name: name(driver, device),
        compute_capability: Capability::new(major as u8, minor as u8),
        memory_bytes: memory(driver, device),
    })
}

fn attribute(
    driver: &Driver,
    device: CUdevice,
    attribute: CUdeviceAttribute,
) -> Result<c_int, DriverError> {
    let mut value = 0;
    // SAFETY: the pointer is to a live value.
    unsafe { driver.cuDeviceGetAttribute(&mut value, attribute, device) }?;
    Ok(value)
}

/// The name is only for display, so an error leaves it empty and the device still counts.
fn name(driver: &Driver, device: CUdevice) -> String {
    let mut buffer = [0u8; LONGEST_DEVICE_NAME + 1];
    let start = buffer.as_mut_ptr().cast();
    // SAFETY: the buffer is longer than the length that is given.
    let _ = unsafe { driver.cuDeviceGetName(start, LONGEST_DEVICE_NAME as c_int, device) };
    let length = buffer
        .iter()
        .position(|byte| *byte == 0)
        .unwrap_or(buffer.len());
    String::from_utf8_lossy(&buffer[..length]).into_owned()
}

/// The size is only for display, so an error leaves it zero and the device still counts.
fn memory(driver: &Driver, device: CUdevice) -> u64 {
    let mut bytes = 0;
    // SAFETY: the pointer is to a live value.
    let _ = unsafe { driver.cuDeviceTotalMem_v2(&mut bytes, device) };
    bytes as u64
}
