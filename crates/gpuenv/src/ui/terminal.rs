//! Messages and warnings, as `-q`, `-v` and `--json` allow them.

use std::{
    env,
    fmt::Display,
    io::{self, IsTerminal},
    sync::{Mutex, MutexGuard, PoisonError},
};

use console::style;
use gpuenv_model::{Warning, WarningCode};

use super::{output::print_message, progress::Progress};
use crate::cli::Global;

pub(crate) struct Terminal {
    pub json: bool,
    pub(super) quiet: bool,
    pub verbose: bool,
    pub(super) draws_bars: bool,
    pub(super) progress: Progress,
    warnings: Mutex<Vec<Warning>>,
}

impl Terminal {
    pub(crate) fn new(global: &Global) -> Self {
        let can_draw =
            io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb");
        // The lines of a log would tear a bar apart.
        let is_logging = global.verbose > 1;
        Self {
            json: global.json,
            quiet: global.quiet,
            verbose: global.verbose > 0,
            draws_bars: can_draw && !global.quiet && !global.json && !is_logging,
            progress: Progress::default(),
            warnings: Mutex::default(),
        }
    }

    /// A message that `-q` and `--json` leave out.
    pub(crate) fn say(&self, text: impl Display) {
        if !self.quiet && !self.json {
            self.say_always(text);
        }
    }

    pub(super) fn say_always(&self, text: impl Display) {
        match self.progress.bar() {
            Some(bar) => bar.suspend(|| print_message(text)),
            None => print_message(text),
        }
    }

    /// Shows a warning once, and keeps it for the JSON report.
    pub(super) fn warn(&self, warning: Warning) {
        let mut warnings = self.lock_warnings();
        // A run takes locks in several folders, and one warning says enough about them all.
        let is_about_locks = |warning: &Warning| warning.code == WarningCode::NoLocks;
        if warnings.contains(&warning)
            || (is_about_locks(&warning) && warnings.iter().any(is_about_locks))
        {
            return;
        }
        if !self.json {
            let label = style(format!("warning[{}]:", warning.code))
                .yellow()
                .bold()
                .for_stderr();
            self.say_always(format_args!("{label} {}", warning.message));
        }
        warnings.push(warning);
    }

    /// Drops the warnings about a plan that another will replace.
    pub(super) fn forget(&self, withdrawn: &[Warning]) {
        self.lock_warnings()
            .retain(|warning| !withdrawn.contains(warning));
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.lock_warnings().clone()
    }

    fn lock_warnings(&self) -> MutexGuard<'_, Vec<Warning>> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
