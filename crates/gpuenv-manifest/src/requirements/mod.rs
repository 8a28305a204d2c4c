//! What users ask of pip: requirements files, `pyproject.toml`, `pylock.toml` and `pip.conf`.
//!
//! [`Requirements::from_section`] turns a [`pip::Section`](crate::pip::Section), with all that it
//! includes, into plain data that no longer depends on a folder. [`RequirementsFile::read`] makes
//! such a section of a file, and [`PipConfig::load`] reads pip's and uv's own settings.

mod config;
mod file;
mod flags;
pub(crate) mod fuzz;
pub(crate) mod kind;
mod lines;
mod location;
mod marker;
mod options;
mod pylock;
mod pyproject;
mod read;
mod requirement;
mod set;
#[cfg(test)]
mod tests;
mod uv_config;
pub(crate) mod uv_project;
mod uv_settings;

pub use config::PipConfig;
pub use file::RequirementsFile;
pub(crate) use file::to_conda_spec;
pub(crate) use lines::normal_name;
pub use lines::{OWN_LINE_START, quoted};
pub use marker::MarkerValues;
pub use options::{ALL, Ground, PipOptions, ProjectIndex};
pub use requirement::Requirement;
pub use set::{ListedFile, Requirements};
pub use uv_settings::{add_setting, handed_on_settings, is_day};
