//! Settings, from `.condarc` files and from `CONDA_*` and `GPUENV_*` variables.
//!
//! A new setting needs an entry in `keys.rs` and a field in `configuration.rs`.

pub(crate) mod channel_priority;
mod conda_keys;
pub(crate) mod condarc;
pub mod defaults;
pub(crate) mod description;
pub(crate) mod edit;
mod flags;
mod keys;
mod lines;
pub(crate) mod link_mode;
pub(crate) mod load;
mod merge;
mod normalize;
pub(crate) mod search_path;
