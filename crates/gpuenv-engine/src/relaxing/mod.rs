//! `--relax`: gives up as little of a file as it takes to have an answer.
//!
//! Each of the file's specs has a `Ladder` of ever looser forms. `search` finds how far down each
//! has to go, and `edits` rewrites the inputs accordingly. `framework` moves a framework to a release that runs on the
//! target, and `relaxed` holds a request with all that has been done to it.

mod concession;
mod edits;
mod foreign;
mod framework;
mod ladder;
mod relaxed;
mod search;

pub(crate) use concession::Concessions;
pub(crate) use edits::{drop_closed_channels, drop_foreign_wheels, loosen_pins, loosen_specs};
pub(crate) use foreign::offer;
pub(crate) use framework::{Placement, framework_in_trouble};
pub(crate) use relaxed::Relaxed;
pub(crate) use relaxed::is_before;
