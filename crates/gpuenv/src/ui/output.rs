//! Writes to the two streams.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::OnceLock,
};

use console::style;
use gpuenv_engine::{Error, ErrorCode, Result};
use serde::Serialize;

use crate::render::error_json;

/// The first failure to write to standard output.
static OUTPUT_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Writes a line of data. A failure is kept for [`check_output`].
pub(crate) fn print(text: impl Display) {
    let mut output = io::stdout().lock();
    // Later lines might fit again, and would hide the gap.
    if OUTPUT_FAILURE.get().is_some() {
        return;
    }
    if let Err(failure) = writeln!(output, "{text}").and_then(|()| output.flush()) {
        let _ = OUTPUT_FAILURE.set(failure);
    }
}

/// Fails if any of the data was lost.
pub(crate) fn check_output() -> Result<()> {
    OUTPUT_FAILURE.get().map_or(Ok(()), judge_output_failure)
}

/// A reader that has gone away, as `head` does, is no error.
pub(crate) fn judge_output_failure(failure: &io::Error) -> Result<()> {
    if failure.kind() == io::ErrorKind::BrokenPipe {
        return Ok(());
    }
    let message = format!("could not write to standard output: {failure}");
    Err(Error::new(ErrorCode::Io, message)
        .hint("make room, or send it elsewhere; only the output is lost, and no change is undone"))
}

pub(crate) fn print_json(value: &impl Serialize) {
    print(serde_json::to_string_pretty(value).unwrap_or_default());
}

/// In one write, so that the lines of two threads cannot mix.
pub(super) fn print_message(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Shows an error, and returns the exit status that goes with it.
pub(crate) fn report_error(error: &Error, json: bool) -> u8 {
    if json {
        print_json(&error_json(error));
    }
    let error_label = style("error:").red().bold().for_stderr();
    let hint_label = style("hint:").cyan().bold().for_stderr();
    print_message(format_args!("{error_label} {}", error.message));
    for hint in &error.hints {
        print_message(format_args!("{hint_label} {hint}"));
    }
    match error.code {
        ErrorCode::Usage => 2,
        ErrorCode::Interrupted => 130,
        _ => 1,
    }
}
