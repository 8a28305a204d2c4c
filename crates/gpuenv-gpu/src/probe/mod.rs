//! Finds this machine's driver and its devices.
//!
//! A faulty driver can crash or hang the process that loads it, so only child processes load one.
//! [`probe`] starts the executable with [`CHILD_ARGUMENT`] and a library. The executable must then
//! call [`run_child`], which reports back on its standard output.
//!
//! An answer holds for as long as the [`circumstances()`] stay the same.

mod child;
#[cfg(unix)]
mod circumstances;
mod outcome;
mod parent;
mod search;

pub use child::{CHILD_ARGUMENT, run_child};
#[cfg(unix)]
pub use circumstances::circumstances;
#[cfg(unix)]
pub use circumstances::file_identity;
pub use outcome::{Probe, State};
pub use parent::{probe, probe_library};

pub use crate::devices::Device;

/// Nothing here tells one boot from the next, so no answer can be remembered.
#[cfg(not(unix))]
pub fn circumstances() -> Option<String> {
    None
}

#[cfg(not(unix))]
pub fn file_identity(_: &std::path::Path) -> Option<String> {
    None
}
