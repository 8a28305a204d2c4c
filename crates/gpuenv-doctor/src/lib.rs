//! Finds what would keep an environment from running on a target. It reads the environment's files
//! and runs none of them.
//!
//! # Tour
//!
//! Fill in an [`Examination`] and call [`Examination::run`]. It first lists the environment's
//! packages, conda's and pip's alike, and reads their binaries. The checks then look at that list:
//!
//! | Module | Asks |
//! |---|---|
//! | `mixed_cuda` | Are all parts of the toolkit of one CUDA version? |
//! | `hardware` | Does each package suit the driver and the devices? |
//! | `libraries` | Would each binary load the right CUDA libraries? |
//! | `loading` | Would each wheel import, and find what it opens or runs later? |
//! | `requirements` | Has each wheel what its metadata asks for? |
//! | `driver` | Would programs load the driver that the probe has found? |
//! | `c_library` | Is the system's C library new enough for the binaries? |
//! | `compiler` | Is nvcc of the framework's CUDA? |
//! | `extensions` | Does the installed torch have all that its extensions need? |
//! | `files` | Are the files of conda packages as they were installed? |
//!
//! The result is a [`Report`] with a [`Finding`] for each problem. A finding has a [`FindingCode`],
//! a [`Severity`], and a hint that says how to mend it.

mod c_library;
mod compiler;
mod driver;
mod examination;
mod extensions;
mod files;
mod finding;
mod hardware;
mod hints;
mod inventory;
mod libraries;
mod loader;
mod loading;
mod mixed_cuda;
mod requirements;
mod run;
#[cfg(test)]
mod tests;

pub use examination::{BaseImage, Examination};
pub use finding::{Finding, FindingCode, Report, Severity};
