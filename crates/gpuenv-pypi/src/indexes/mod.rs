//! The pages of wheel indexes.

mod links;
mod pytorch;

pub(crate) use links::{Link, PAGE_CACHE, read_project, render_links, wheels_on_offer};
pub(crate) use pytorch::{CPU_FOLDER, PytorchIndex, PytorchIndexes};
