//! A project's folder: which of its files say what it needs, and what they say.
//!
//! [`candidates`] lists the files to try, best first, and [`read`] turns one choice of them into
//! conda's specs and pip's lines. Nothing here runs any of the project's code.

mod commands;
mod edit;
mod find;
mod folders;
mod other_locks;
mod poetry;
mod read;
mod script;

pub use edit::{Side, name_in, with_added, with_removed};
pub use find::{candidates, imported_modules};
pub use other_locks::locked_versions;
pub use read::{Needs, read};
pub use script::script_needs;

pub use crate::project_choice::Choice;
