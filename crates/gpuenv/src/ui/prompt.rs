//! Questions to the user.

use std::io::{self, IsTerminal, Write};

use gpuenv_engine::{Error, ErrorCode, Result};

/// What an empty answer means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DefaultAnswer {
    Yes,
    No,
}

pub(super) fn require_terminal() -> Result<()> {
    if io::stdin().is_terminal() {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::NeedsConfirmation,
        "there is no terminal to ask for confirmation",
    )
    .hint("pass `-y` to go ahead"))
}

/// Fails unless the answer is yes.
pub(crate) fn confirm(question: &str, default: DefaultAnswer) -> Result<()> {
    require_terminal()?;
    let choices = match default {
        DefaultAnswer::Yes => "[Y/n]",
        DefaultAnswer::No => "[y/N]",
    };
    loop {
        let _ = write!(io::stderr(), "{question} {choices} ");
        let mut answer = String::new();
        let is_end_of_input = io::stdin().read_line(&mut answer)? == 0;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(()),
            "" if default == DefaultAnswer::Yes && !is_end_of_input => return Ok(()),
            "" | "n" | "no" => {
                return Err(Error::new(
                    ErrorCode::Cancelled,
                    "cancelled; nothing was changed",
                ));
            }
            _ => {}
        }
    }
}
