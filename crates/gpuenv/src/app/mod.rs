//! What a command is given: the engine, the terminal, and the options that every command takes.

pub(crate) mod threads;

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    sync::Arc,
};

use gpuenv_engine::{ApplyOptions, Engine, EngineOptions, Result};

use crate::{
    cli::{ApplyFlags, Global},
    signals,
    stand_in::{StandIn, Tool},
    ui::Terminal,
};

pub(crate) struct App {
    pub engine: Engine,
    pub terminal: Arc<Terminal>,
    /// Whether the user said `-y`, by flag or by setting.
    pub yes: bool,
    /// For environments' histories.
    pub command_line: String,
    /// `None` under gpuenv's own name.
    pub stand_in: Option<StandIn>,
    /// Whether `-r` named the root.
    pub has_named_root: bool,
}

impl App {
    pub(crate) fn new(
        global: &Global,
        words: &[OsString],
        stand_in: Option<StandIn>,
        terminal: Arc<Terminal>,
    ) -> Result<Self> {
        let mut engine = Engine::new(EngineOptions {
            root: global.root.clone().or_else(|| stand_in.as_ref()?.root()),
            offline: global.offline,
            insecure: global.insecure,
            no_cache: global.no_cache,
            allow_unsuitable: global.allow_unsuitable,
            reads_mambas_settings: stand_in
                .as_ref()
                .is_some_and(|stand_in| stand_in.tool != Tool::Conda),
            exclude_newer: global.exclude_newer.clone(),
            solver: global.solver.clone(),
            probe_program: env::current_exe().ok(),
            frontend: Some(terminal.clone()),
        })?;
        if stand_in.is_some() {
            engine.build_around_files();
        }
        let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
        Ok(Self {
            yes: global.yes || engine.settings().always_yes,
            engine,
            terminal,
            command_line: words.join(" "),
            stand_in,
            has_named_root: global.root.is_some(),
        })
    }

    /// The tool that gpuenv answers as.
    pub(crate) fn tool(&self) -> Option<Tool> {
        self.stand_in.as_ref().map(|stand_in| stand_in.tool)
    }

    /// The options of a change of packages. With no terminal conda goes ahead, and its callers count
    /// on that. Replacing an environment still takes `-y`.
    pub(crate) fn apply_options(&self, flags: &ApplyFlags) -> ApplyOptions {
        let mut options = flags.to_options(self.yes, self.engine.settings());
        options.assume_yes |= self.stand_in.is_some() && !io::stdin().is_terminal();
        options
    }

    /// A command calls this before it changes an environment, so that a signal leaves no trace.
    pub(crate) fn handle_signals(&self) {
        let cache = self.engine.cache();
        let temporary_cache = if cache.is_temporary() {
            Some(cache.own.clone())
        } else {
            None
        };
        signals::watch(self.terminal.json, temporary_cache);
    }
}
