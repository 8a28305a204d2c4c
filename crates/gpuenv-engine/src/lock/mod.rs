//! One lock file for several kinds of machine.

mod changes;
mod check;
mod draft;
mod project;
mod same_versions;
mod scope;
mod wheels;
mod write;

pub use changes::WrittenLock;
pub(crate) use changes::write_lock;
pub use check::check_lock;
pub(crate) use check::cpu_framework;
pub use project::is_projects_lock;
pub(crate) use project::{entry_of_environment, entry_of_plan, names_only};
pub use scope::LockRequest;
pub(crate) use scope::{entry_name, read_previous, summary};
pub use write::lock;
