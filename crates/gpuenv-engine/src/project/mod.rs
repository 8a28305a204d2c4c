//! Projects: from a folder of code to an environment in which it runs, and a lock of that.
//!
//! `choosing` picks the project's files, `reading` reads them, and `dating` tells the day and the
//! Python that they were written for. `requesting` makes a request of all that, and `sync` carries
//! it out through the usual pipeline. `checking` examines the result, with `imports` trying the
//! code's imports, and `locking` records it. `living` has the daily commands, and `exec` the
//! environments of single scripts and tools.

mod checking;
mod choosing;
mod dating;
mod exec;
mod imports;
mod living;
mod locking;
mod packing;
mod reading;
mod requesting;
mod sync;

pub use exec::{ExecRequest, exec_environment};
pub use living::{ProjectEdit, edit_project, lock_project, refresh_project};
pub(crate) use packing::request_to_pack;
pub use sync::{SyncRequest, Synced, sync};
