//! The user's command as data, so that a hint can repeat it with a change.

use gpuenv_channel::redact;
use gpuenv_manifest::ChannelPriority;
use gpuenv_solve::{Spec, targeting::Flag};

use crate::{
    channels::ChannelOptions,
    engine::Engine,
    request::{Intent, PackageRequest, Request},
};

#[derive(Clone)]
pub(crate) struct Invocation {
    pub intent: Intent,
    /// Those of the command line. A hint cannot change a file's.
    pub specs: Vec<Spec>,
    pub ignores_pins: bool,
    pub requires_gpu: bool,
    /// The verb and the environment, ready for a shell.
    start: String,
    /// The flags that no hint changes.
    flags: Vec<String>,
}

impl Invocation {
    /// `None` for a command that takes no conda specs.
    pub(crate) fn of(
        engine: &Engine,
        request: &Request,
        packages: &PackageRequest,
    ) -> Option<Self> {
        let verb = match packages.intent {
            Intent::Create => "create",
            Intent::Install => "install",
            Intent::Update => "update",
            Intent::UpdateAll => "update --all",
            Intent::MatchFile { prune: false } => "env update",
            Intent::MatchFile { prune: true } => "env update --prune",
            Intent::PipInstall { .. } => return None,
        };
        let selector = engine.environments().selector(&request.environment.prefix);

        let mut flags = channel_flags(&request.channels);
        flags.extend_from_slice(&packages.inputs.file_flags);
        match &packages.gpu {
            Some(Flag::Auto) => flags.extend(["--gpu".into(), "auto".into()]),
            Some(Flag::Target(target)) => flags.extend(["--gpu".into(), target.to_string()]),
            None => {}
        }
        if let Some(platform) = packages.platform {
            flags.extend(["--platform".into(), platform.to_string()]);
        }
        if let Some(date) = engine.given_cutoff() {
            flags.extend(["--exclude-newer".into(), date.to_owned()]);
        }
        let switches = [
            (packages.no_deps, "--no-deps"),
            (packages.only_deps, "--only-deps"),
            (packages.relax, "--relax"),
            (request.options.override_frozen, "--override-frozen"),
            (request.options.download_only, "--download-only"),
            (request.options.dry_run, "--dry-run"),
        ];
        let given = switches.iter().filter(|(is_given, _)| *is_given);
        flags.extend(given.map(|(_, flag)| (*flag).to_owned()));

        Some(Self {
            intent: packages.intent,
            specs: packages.inputs.command_line.clone(),
            ignores_pins: packages.ignore_pins,
            requires_gpu: packages.require_gpu,
            start: format!("gpuenv {verb} {selector}"),
            flags,
        })
    }

    /// The line to paste into a shell, without credentials.
    pub(crate) fn line(&self) -> Option<String> {
        let mut words: Vec<_> = self.flags.iter().map(String::as_str).collect();
        if self.ignores_pins {
            words.push("--no-pin");
        }
        if self.requires_gpu {
            words.push("--require-gpu");
        }
        words.extend(self.specs.iter().map(|spec| spec.text.as_str()));
        let words: Vec<_> = words.into_iter().map(redact).collect();
        let arguments = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        Some(format!("{} {arguments}", self.start))
    }
}

fn channel_flags(options: &ChannelOptions) -> Vec<String> {
    let mut flags = Vec::new();
    if options.only_these {
        flags.push("--override-channels".into());
    }
    for name in &options.names {
        flags.extend(["-c".into(), name.clone()]);
    }
    match options.priority {
        Some(ChannelPriority::Strict) => flags.push("--strict-channel-priority".into()),
        Some(ChannelPriority::Disabled) => flags.push("--no-channel-priority".into()),
        _ => {}
    }
    flags
}
