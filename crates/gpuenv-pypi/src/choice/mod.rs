//! Chooses wheels for a target.
//!
//! A resolver knows nothing of GPUs, so it is asked more than once. Its answer without limits is
//! the *baseline*. `candidates` then tries PyTorch's indexes and the CUDA majors that run on the target,
//! each as an *attempt* that leaves out what does not suit. `explain` judges the best answer, and
//! says how it differs from the baseline. Before that, `mend` makes up for what metadata leaves out.
//! `spelling` and `python` repeat the whole choice, with a framework's GPU extra and for other Pythons.

mod attempt;
mod candidates;
mod choose;
mod device_wheels;
mod explain;
mod limits;
mod local_versions;
mod mend;
mod obstacles;
mod python;
mod request;
mod search;
mod spelling;
#[cfg(test)]
mod tests;
mod verdict;

pub use choose::{choose, find_files};
pub use device_wheels::missing_device;
pub(crate) use request::KeptWheel;
pub use request::{ChoiceRequest, FixedPackages, Preferences, Selection};
