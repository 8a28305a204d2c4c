//! AMD's GPUs: finding this machine's, and reading which ones a binary has code for.

pub mod bundle;
mod probe;

pub use probe::{AmdDevice, probe};
