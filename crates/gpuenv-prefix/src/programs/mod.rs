//! Keeps the programs that gpuenv starts from outliving it.
//!
//! A `watchdog` kills a program's process group as soon as gpuenv dies. That cannot reach a process
//! which has left the group, and may come late. So whoever undoes a change first stops all that its
//! `process_list` leads to in the `process_table`, and waits until they are gone.

pub(crate) mod deadline;
pub(crate) mod namespace;
pub(crate) mod process_list;
pub(crate) mod watchdog;
