//! The third layer: finds the best answer that the policy allows.
//!
//! `selection` takes one `step` for each preference, and keeps what it has decided as `rules`.
//! `viable` tells which builds those rules leave. To solve under them, `resolver` asks the one
//! `solver` of the problem. That tries builds in their `order`, and its `encoding` states their
//! dependencies as clauses for `logic`, which remembers every conflict.

mod agenda;
mod backend;
mod encoding;
mod logic;
mod order;
mod rattler;
pub(crate) mod resolver;
pub(crate) mod rules;
pub(crate) mod selection;
mod solver;
pub(crate) mod step;
pub(crate) mod toolkit;
pub(crate) mod viable;
