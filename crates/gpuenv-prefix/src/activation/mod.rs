//! Enters and leaves environments in conda's conventions, so that either tool can undo the other's
//! activation.
//!
//! An [`Activator`] works out a list of [`Step`]s. A [`Shell`] renders them as code, and
//! [`command_in`] applies them to a single command.

mod activator;
mod batch;
mod command;
mod compat;
mod image;
mod nvcc;
pub(crate) mod search_path;
mod shell;
mod step;

pub use activator::Activator;
pub use command::command_in;
pub use compat::{COMPAT_VARIABLE, asks_for_compat};
pub use image::image_variables;
pub use nvcc::{NVCC_VARIABLE, asks_for_nvcc};
pub use search_path::path_with;
pub use shell::Shell;
pub use step::{Step, is_reserved, is_variable_name};
