//! Asks this machine's GPU driver, and reads what binaries hold and need.
//!
//! - [`probe`] asks the driver for its version and its devices, in a process of its own.
//! - [`elf`] reads which GPU code a binary holds, and which libraries it needs.
//! - [`symbols`] reads what a binary takes from other libraries, and what it offers them.
//! - [`notes`] remembers what the binaries of a package or a wheel have said.
//! - [`launch`] has the driver really load and run code.
//!
//! What those findings mean for a target is for `gpuenv-model` to say.

pub mod amd;
mod devices;
mod driver_api;
pub mod elf;
pub mod fatbin;
pub mod launch;
pub mod notes;
pub mod probe;
pub mod symbols;
