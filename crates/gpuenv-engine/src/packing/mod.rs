//! `pack`: from a project, a file or an environment to a container image or a squashfs file.
//!
//! `input` makes the request for a new environment, which the usual pipeline carries out in the
//! cache, with the image's prefix written into its files. `check` judges it against the base image.
//! `layers` shares its files out, `bytecode` adds to them, and `pack` has `gpuenv-image` do the rest.

mod bytecode;
mod check;
mod input;
mod layers;
mod pack;

pub use input::PackInput;
pub use pack::{DEFAULT_BASE, PackRequest, Packed, pack};
