//! The pages of wheel indexes.

mod links;
mod pytorch;
mod sources;
mod unhashed;

pub(crate) use links::{Link, PAGE_CACHE, read_project, wheels_on_offer};
pub use pytorch::is_pytorchs_index;
pub(crate) use pytorch::{CPU_FOLDER, PytorchIndex, PytorchIndexes, is_for_one_variant};
pub(crate) use sources::Sources;
pub(crate) use unhashed::{PLACEHOLDER_HASH, page_for_uv};
