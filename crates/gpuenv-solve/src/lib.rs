//! Chooses the packages of an environment, and among their builds those that suit its GPU.
//!
//! A plain solver takes the newest version that fits, whether or not that build can use the
//! machine's GPU. This crate takes CUDA builds that the driver and the devices can run, takes CPU
//! builds where there is no GPU, and says why whenever it cannot. It does no I/O: [`solve`] is a
//! function of a catalog and a [`Problem`], and returns a [`Solution`].
//!
//! # The layers
//!
//! Each folder is a layer, and imports only those before it.
//!
//! 1. `candidates` knows which builds exist and of what kind each is (`CandidatePool`).
//! 2. `policy` knows which builds are out whatever else is chosen (`HardConstraints`), which
//!    variant each package should get (`VariantPolicy`), and in which order builds are tried
//!    (`Ranking`).
//! 3. `search` finds the answer. `Selection` solves once, then takes the preferences in order, and
//!    solves again only for one that is not yet met. `ViableCandidates` are the builds that remain
//!    under its decisions so far, and `Resolver` solves under them with all that it has learnt.
//! 4. `explain` puts the outcome into words: reasons, warnings, conflicts and obstacles.
//!
//! `pipeline` stands above the layers and runs them, so it is the place to start reading. `fit`
//! uses the first two to judge builds without a solve. The other files hold the plain data that the
//! layers share, and the parts that need no catalog: [`targeting`], [`markers`] and [`graph`].

#[cfg(test)]
mod brute_force;
mod candidates;
mod cuda_range;
mod error;
mod explain;
mod fit;
pub mod graph;
mod kinds;
pub mod markers;
mod pipeline;
mod policy;
mod problem;
mod remedy;
mod search;
mod solution;
mod spec;
pub mod targeting;

pub use candidates::evidence::variant_of;
pub use error::{NAME_A_GPU, SolveError, SolveFailure};
pub use explain::{stale::describe_stale_specs, why::Why};
pub use fit::{Listed, System, audited, search};
pub use kinds::{Kind, Kinds};
pub use pipeline::{rehearse, solve, why};
pub use problem::{Mode, Problem, Rejection, SolverName};
pub use remedy::Remedy;
pub use solution::{Choice, CpuFallback, KernelCheckedBuild, Solution};
pub use spec::{Spec, SpecError};
