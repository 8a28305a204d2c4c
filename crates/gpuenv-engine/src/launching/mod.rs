//! Shows that an environment runs on this machine's devices, by running code on them.
//!
//! Each check is a child process in the activated environment, with a deadline. `kernel` launches a
//! kernel of gpuenv's own, `packages` has the driver judge the packages' GPU code, and `frameworks`
//! has each framework compute. `run` does those for each device.

mod children;
mod frameworks;
mod kernel;
mod packages;
mod report;
mod run;

pub use report::{
    Check, CheckCode, CheckKind, CheckStatus, DeviceReport, LaunchReport, LoadedFatbin,
};
pub use run::{LaunchRequest, launch};
