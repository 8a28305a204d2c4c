//! Reads the files that users write: environment files, spec lists, lock files and `.condarc`.
//!
//! Nothing here uses the network or solves anything. A file becomes plain data, or a
//! [`ManifestError`] that names the file and, where it can, the line.
//!
//! - [`Input::read`] reads what `-f` names, and tells by the content which kind of file it is: an
//!   [`EnvironmentFile`] or a list of specs, an explicit list of [`PackageUrl`]s, or a
//!   [`lock::Lock`]. An [`InputReader`] also takes a download, and conda-lock's categories.
//! - [`lock`] also writes lock files, and [`pip`] looks into an environment file's `pip:` sections.
//! - [`requirements`] reads those sections in full, what `--requirements` names, and `pip.conf`.
//! - [`Settings::load`] merges the `.condarc` files and the environment variables, and
//!   [`edit_condarc`] changes one setting in a file. [`describe_settings`] lists them all.
//! - [`read_text`] and [`replace_file`] read and write any other file that belongs to the user.

mod address;
mod environment;
mod error;
mod fuzz;
mod input;
pub mod lock;
mod mapping;
mod package_url;
pub mod pip;
pub mod project;
mod project_choice;
mod replace;
mod requirement;
pub mod requirements;
mod secret_names;
pub mod secrets;
mod settings;
mod spec_list;
mod text;
mod variables;
mod yaml;

pub use address::Address;
pub use environment::file::EnvironmentFile;
pub use error::ManifestError;
#[doc(hidden)]
pub use fuzz::fuzz_readers;
pub use input::{Input, InputReader, MAX_SPECS, Reading};
pub use package_url::PackageUrl;
pub use replace::replace_file;
pub use settings::{
    channel_priority::ChannelPriority,
    defaults,
    description::{SettingDescription, describe_settings},
    edit::{Edit, edit_condarc},
    link_mode::LinkSetting,
    load::Settings,
    search_path::user_condarc,
};
pub use text::{MAX_FILE_SIZE, read_lock_text, read_text};
pub use variables::{absolute_path, expand_variables, expand_with, reference_to};
