//! AMD's GPUs: their names, and which code runs on them.
//!
//! AMD has nothing like PTX. A device runs only the code that was compiled for its own processor, or
//! for that processor's generic family. No driver version limits it.

mod code;
mod facts;
mod target_id;

pub use code::AmdCode;
pub use facts::{ROCM, RocmIndex};
pub use target_id::TargetId;
