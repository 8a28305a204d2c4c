//! The probe's child process, which loads one driver library and reports what it says.

use std::{ffi::OsStr, io::Write};

use gpuenv_model::CudaVersion;
use serde::{Deserialize, Serialize};

use crate::{
    devices::{self, Device},
    driver_api::{Driver, DriverError},
};

/// Questions the library and writes what it learns to standard output.
pub fn run_child(path: &OsStr) {
    let Ok(driver) = Driver::open(path) else {
        send(&Message::Absent);
        return;
    };
    if let Some(path) = driver.loaded_path() {
        send(&Message::Opened(path));
    }
    match question_driver(&driver) {
        Ok(devices) => send(&Message::Devices(devices)),
        Err(error) => send(&Message::Failed(error.status())),
    }
}

/// Sends the driver's version, and returns its devices.
fn question_driver(driver: &Driver) -> Result<Vec<Device>, DriverError> {
    let version = devices::cuda_version(driver)?;
    send(&Message::Version(version));
    devices::initialise(driver)?;
    devices::list(driver)
}

fn send(message: &Message) {
    let json = serde_json::to_string(message).unwrap_or_default();
    // The leading line break sets the message apart from whatever the driver prints.
    let line = format!("\n{json}\n");
    let _ = std::io::stdout().write_all(line.as_bytes());
}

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
