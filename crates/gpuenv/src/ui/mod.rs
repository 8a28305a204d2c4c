//! The terminal: data goes to standard output, and everything else to standard error.

mod frontend;
mod output;
mod progress;
mod prompt;
mod terminal;

pub(crate) use output::{check_output, judge_output_failure, print, print_json, report_error};
pub(crate) use prompt::{DefaultAnswer, confirm};
pub(crate) use terminal::Terminal;
