//! Runs uv, and reads its machine output.

mod dated;
mod folders;
mod graph;
mod job;

mod pylock;
mod session;
mod setup;
mod stubs;
mod uv;
mod uv_wheel;

pub(crate) use dated::{resolve, undated};
pub(crate) use folders::refresh_changed_folders;
pub use graph::Graph;
pub(crate) use graph::{dependency_names, without_dependencies};
pub(crate) use job::{Job, Resolution, find_links_line};
#[cfg(test)]
pub(crate) use session::Resolver;
pub(crate) use session::warnings_in;
pub use session::{Session, Tools, is_suitable_uv};
pub use setup::UvSetup;
pub(crate) use setup::limit_build_tools;
pub(crate) use stubs::{CONDA_MARK, Stub, Stubs};
pub use uv::Uv;
pub use uv_wheel::find_resolver_wheel;
