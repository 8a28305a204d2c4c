//! Finds the devices that a program in the environment can use.
//!
//! The probe's answer would not do. It ignores `CUDA_VISIBLE_DEVICES`, looks for a driver in more
//! places than the loader does, and can be overridden.

use gpuenv_gpu::{
    launch::{Answer, Job},
    probe::Device,
};
use gpuenv_model::CudaVersion;

use super::children::{Children, failure_in};

pub(super) struct Search {
    pub library: Option<String>,
    /// At least one device, or the reason why there is none.
    pub found: Result<Devices, String>,
}

pub(super) struct Devices {
    pub cuda: CudaVersion,
    /// In the order of their ordinals.
    pub list: Vec<Device>,
}

pub(super) fn find(children: &Children<'_>) -> Search {
    let reply = children.ask_driver(&Job::ListDevices);
    let (library, visible_devices) = match reply.answers.first() {
        Some(Answer::Opened {
            library,
            visible_devices,
        }) => (library.clone(), visible_devices.clone()),
        _ => (None, None),
    };
    let no_device = match visible_devices {
        Some(value) => format!("the driver shows no device; CUDA_VISIBLE_DEVICES is `{value}`"),
        None => "the driver shows no device".to_owned(),
    };
    let found = match reply.answers.into_iter().next_back() {
        Some(Answer::Devices { devices, .. }) if devices.is_empty() => Err(no_device),
        Some(Answer::Devices { cuda, devices }) => Ok(Devices {
            cuda,
            list: devices,
        }),
        Some(Answer::Failed(error)) if error.is_no_device() => Err(no_device),
        Some(Answer::Failed(error)) if error.is_link_stub() => {
            let library = library.as_deref().unwrap_or("the driver library");
            Err(format!("{library} is NVIDIA's link stub, not a driver"))
        }
        other => Err(failure_in(other, reply.silence).message),
    };
    Search { library, found }
}
