//! Lock files, in rattler's format.
//!
//! gpuenv's own locks have one environment per target. What the format has no place for goes into
//! a header of comments, which other tools pass over.

pub(crate) mod conda_lock;
pub(crate) mod model;
pub(crate) mod read;
mod write;

pub use model::{Header, Lock, Locked, LockedProject, LockedWheel};
