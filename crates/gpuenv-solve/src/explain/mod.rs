//! The fourth layer: puts what the search found, or could not find, into words.
//!
//! For an `outcome`, `report` makes the solution, with a `reason` for each choice and with its
//! `warnings`, and `why` explains one package. For a request without an answer, `unsolvable` makes
//! the error. Both describe what stands in a package's way as an `obstacle`. They find that with a
//! `trace` of dependencies to a `blocked` build, or as a `clash` between two packages.
//!
//! Nothing is blamed on that evidence alone. A `trial` solves the problem again without some of its
//! `limit`s, and `culprits` narrows those down. That is how `newness` finds what holds a version
//! back, `diagnosis` what a fallback is due to, and `unsolvable` the smallest conflict.

mod clash;
mod culprits;
mod diagnosis;
mod driver_advice;
pub(crate) mod fallback;
mod limit;
mod newness;
pub(crate) mod obstacle;
mod older_version;
pub(crate) mod outcome;
mod reason;
pub(crate) mod report;
pub(crate) mod stale;
mod trace;
pub(crate) mod trial;
pub(crate) mod unsolvable;
mod warnings;
mod what_if;
pub(crate) mod why;
