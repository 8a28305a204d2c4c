//! What a launching child is asked, and what it answers.

use std::{ffi::OsString, path::PathBuf, str::FromStr};

use gpuenv_model::CudaVersion;
use serde::{Deserialize, Serialize};

use crate::{devices::Device, driver_api::DriverError};

/// The argument that makes the executable act as a launching child. Those of a [`Job`] follow it.
pub const CHILD_ARGUMENT: &str = "__launch";

/// Where a fatbin lies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FatbinPlace {
    pub file: PathBuf,
    pub offset: u64,
    pub size: u64,
}

/// The work of one child. A device is given by the driver's ordinal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Job {
    /// Its answer is [`Answer::Devices`], after [`Answer::Opened`].
    ListDevices,
    /// Its answer is [`Answer::Launched`] or [`Answer::WrongResult`].
    LaunchKernel { device: u16 },
    /// It has an [`Answer::Loaded`] or an [`Answer::NotLoaded`] for each fatbin, in their order.
    LoadFatbins {
        device: u16,
        fatbins: Vec<FatbinPlace>,
    },
}

impl Job {
    /// The job as a command line. JSON could not hold every path.
    pub fn to_arguments(&self) -> Vec<OsString> {
        match self {
            Self::ListDevices => vec!["devices".into()],
            Self::LaunchKernel { device } => vec!["kernel".into(), device.to_string().into()],
            Self::LoadFatbins { device, fatbins } => {
                let mut arguments = vec!["load".into(), device.to_string().into()];
                for fatbin in fatbins {
                    arguments.push(fatbin.file.clone().into());
                    arguments.push(fatbin.offset.to_string().into());
                    arguments.push(fatbin.size.to_string().into());
                }
                arguments
            }
        }
    }

    pub(super) fn from_arguments(arguments: &[OsString]) -> Option<Self> {
        let (kind, rest) = arguments.split_first()?;
        match (kind.to_str()?, rest) {
            ("devices", []) => Some(Self::ListDevices),
            ("kernel", [device]) => Some(Self::LaunchKernel {
                device: number(device)?,
            }),
            ("load", [device, places @ ..]) => Some(Self::LoadFatbins {
                device: number(device)?,
                fatbins: places.chunks(3).map(place).collect::<Option<_>>()?,
            }),
            _ => None,
        }
    }
}

fn place(arguments: &[OsString]) -> Option<FatbinPlace> {
    let [file, offset, size] = arguments else {
        return None;
    };
    Some(FatbinPlace {
        file: file.into(),
        offset: number(offset)?,
        size: number(size)?,
    })
}

fn number<T: FromStr>(argument: &OsString) -> Option<T> {
    argument.to_str()?.parse().ok()
}

/// A line of JSON from the child. Each is sent at once, so that a later crash does not lose it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// The loader has no driver library to give, for this reason. It ends any job.
    NoDriver(String),
    /// A call that the job depends on has failed. It ends any job.
    Failed(DriverError),
    /// A fatbin could not be read from its file, for this reason. It ends the job.
    Unreadable(String),
    Opened {
        library: Option<String>,
        /// The value of `CUDA_VISIBLE_DEVICES`, which activation may have set.
        visible_devices: Option<String>,
    },
    Devices {
        cuda: CudaVersion,
        devices: Vec<Device>,
    },
    /// The kernel ran, and each of so many threads stored the right value.
    Launched {
        threads: u32,
    },
    WrongResult {
        thread: u32,
        expected: u32,
        got: u32,
    },
    Loaded,
    NotLoaded(DriverError),
}
