//! Runs uv, and reads its machine output.

mod dated;
mod graph;
mod job;

mod pylock;
mod run;
mod session;
mod setup;
mod stand_ins;
mod uv;
mod uv_cache;
mod uv_wheel;

pub(crate) use dated::undated;
pub(crate) use graph::{Graph, dependency_names};
pub(crate) use job::{Job, Resolution, find_links_line};

pub(crate) use run::resolve;
pub(crate) use session::warnings_in;
pub use session::{Session, Tools, is_suitable_uv};
pub use setup::UvSetup;
pub(crate) use setup::limit_build_tools;
pub(crate) use stand_ins::{CONDA_MARK, StandIn, StandIns};
pub(crate) use uv::graph as dependency_graph;
pub use uv_wheel::find_resolver_wheel;
