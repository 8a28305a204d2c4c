//! The steps that run Python in the environment, after everything else is in place.
//!
//! `sources` has the order of the work, and `installer` runs uv for it.

mod cache_key;
mod failure;
mod installer;
mod site;
mod sources;

pub use failure::BuildError;
pub use site::{BuildSite, compile_bytecode};
pub use sources::{BuiltWheel, install_sources};
