//! The steps that run Python in the environment, after everything else is in place.
//!
//! `sources` has the order of the work, and `installer` runs uv for it.

mod bytecode;
mod cache_key;
mod cxx_library;
mod failure;
mod installer;
mod jobs;
mod site;
mod sources;
mod window;

pub use bytecode::compile_bytecode;
pub use failure::BuildError;
pub use site::BuildSite;
pub use sources::{BuiltWheel, install_sources};
