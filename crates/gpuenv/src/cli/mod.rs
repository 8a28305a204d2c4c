//! The command line. Where conda and micromamba spell a flag differently, both spellings work.

mod changing;
mod commands;
mod config;
mod flags;
mod foreign;
pub(crate) mod pack;
mod pip;
mod project;
mod reading;
mod shell;
mod stand_in;

pub(crate) use changing::*;
pub(crate) use commands::*;
pub(crate) use config::*;
pub(crate) use flags::*;
pub(crate) use foreign::*;
pub(crate) use pip::*;
pub(crate) use project::*;
pub(crate) use reading::*;
pub(crate) use shell::*;
pub(crate) use stand_in::*;
