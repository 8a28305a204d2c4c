//! Everything that writes to an environment or to the package cache. Start at `pipeline`.

mod apply;
mod base;
mod build;
mod clean;
mod delete;
mod entry;
mod fetch;
mod hold;
mod offline;
mod pipeline;
mod power_cut;
mod rename;
mod review;
mod variables;
mod verify;

pub use base::provide_base;
pub use clean::{CleanupRequest, clean};
pub use delete::delete;
pub use entry::change;
pub(crate) use hold::Hold;
pub(crate) use pipeline::change_held;
pub(crate) use power_cut::heal;
pub use rename::{RenameRequest, rename};
pub use variables::edit_variables;
