//! Refuses what is known not to run on the target, unless `--allow-unsuitable` is given.
//!
//! Each judge reports such a build as a warning that names it in [`Warning::unable_to_run`]. With the
//! flag, that warning is all that the user gets.

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    warning::{Warning, WarningCode},
};

pub(crate) fn refuse_unsuitable<'a>(
    engine: &Engine,
    warnings: impl IntoIterator<Item = &'a Warning>,
) -> Result<()> {
    let refused: Vec<_> = warnings
        .into_iter()
        .filter(|warning| warning.unable_to_run.is_some())
        .collect();
    let Some(first) = refused.first().filter(|_| !engine.allows_unsuitable) else {
        return Ok(());
    };
    let messages: Vec<_> = refused
        .iter()
        .map(|warning| warning.message.as_str())
        .collect();
    let code = match first.code {
        WarningCode::NoKernelImage => ErrorCode::NoKernelImage,
        _ => ErrorCode::Unsuitable,
    };
    let mut error = Error::new(code, messages.join("\n  "));
    if matches!(
        first.code,
        WarningCode::NoKernelImage | WarningCode::Unsuitable
    ) {
        error =
            error.hint("ask for another version or build, or name the right machine with `--gpu`");
    }
    Err(error.hint("`--allow-unsuitable` goes ahead all the same"))
}

/// For a check that comes after the plan has been shown.
pub(crate) fn warn_or_refuse_late(engine: &Engine, warning: Warning) -> Result<()> {
    refuse_unsuitable(engine, [&warning])?;
    engine.warn(warning);
    Ok(())
}
