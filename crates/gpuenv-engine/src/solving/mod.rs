//! The one place where a request becomes a solver's problem, for changes, locks and `why` alike.

mod advice;
mod invocation;
mod missing;
mod problem;
mod solver;

pub(crate) use invocation::Invocation;
pub(crate) use missing::not_found;
pub(crate) use problem::{Purpose, SolveRequest, read_pins, statements};
pub(crate) use solver::{Resolution, Solver};
