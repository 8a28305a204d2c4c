//! What the machine is: the probe, the variables and settings that stand in for it, and the
//! virtual packages.

mod gpu_flag;
mod local;
mod overrides;
mod probe;
mod virtual_packages;

pub(crate) use gpu_flag::assumed_driver_warning;
pub use gpu_flag::{NamedTarget, parse_gpu_flag};
pub use local::Machine;
pub(crate) use probe::DriverProbe;
pub(crate) use virtual_packages::portable_virtual_packages;
pub use virtual_packages::{cuda_packages, gpu_packages};
