//! Projects: from a folder of code to an environment in which it runs, and a lock of that.
//!
//! `reading` turns the project's files into a request, and `dating` tells the day and the Python
//! that they were written for. `sync` carries the request out through the usual pipeline, `imports`
//! checks the result, and `locking` records it. `living` has the daily commands, and `exec` the
//! environments of single scripts and tools.

mod dating;
mod exec;
mod imports;
mod living;
mod locking;
mod packing;
mod reading;
mod sync;

pub use exec::{ExecRequest, exec_environment};
pub use living::{ProjectEdit, edit_project, lock_project, refresh_project};
pub(crate) use packing::request_to_pack;
pub use sync::{SyncRequest, Synced, sync};
