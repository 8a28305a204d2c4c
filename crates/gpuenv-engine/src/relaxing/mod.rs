//! `--relax`: gives up as little of a file as it takes to have an answer.
//!
//! Each of the file's specs has a `Ladder` of ever looser forms. `search` finds how far down each
//! has to go, and `edits` rewrites the inputs accordingly.

mod concession;
mod edits;
mod foreign;
mod ladder;
mod search;

pub(crate) use concession::Concessions;
pub(crate) use edits::{drop_closed_channels, drop_foreign_wheels, loosen_pins, loosen_specs};
pub(crate) use foreign::offer;
