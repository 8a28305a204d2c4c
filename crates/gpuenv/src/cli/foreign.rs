//! Reads the lines that were written for conda, mamba or micromamba.
//!
//! What they spell otherwise is respelt, what makes no difference here is accepted, and what gpuenv
//! lacks is answered with what to do instead.

use std::{ffi::OsString, path::PathBuf};

use clap::{
    Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser,
    error::{ContextKind, ContextValue, ErrorKind},
    value_parser,
};
use gpuenv_engine::{BASE, Error};

use super::commands::Cli;

const ROOT_FLAG: &str = "root-prefix";

/// These ask for what gpuenv does anyway, or tune something that it does not have.
const IGNORED_SWITCHES: [(&str, Option<char>); 20] = [
    ("allow-downgrade", None),
    ("allow-uninstall", None),
    ("clobber", None),
    ("extra-safety-checks", None),
    ("mkdir", Some('m')),
    ("no-allow-softlinks", None),
    ("no-banner", None),
    ("no-default-packages", None),
    ("no-lock", None),
    ("no-plugins", None),
    ("no-repodata-use-zst", None),
    ("no-shortcuts", None),
    ("no-show-channel-urls", None),
    ("no-stack", None),
    ("prune-deps", None),
    ("repodata-use-zst", None),
    ("retry-clean-cache", None),
    ("show-channel-urls", None),
    ("use-index-cache", Some('C')),
    ("user", None),
];

/// The same, for flags that take a value.
const IGNORED_OPTIONS: [&str; 6] = [
    "experimental",
    "experimental-solver",
    "lock-timeout",
    "log-level",
    "repodata-fn",
    "safety-checks",
];

/// The commands and flags that gpuenv lacks, with what to do instead.
const ADVICE: [(&[&str], &str); 21] = [
    (
        &[
            "build",
            "convert",
            "index",
            "inspect",
            "mambabuild",
            "render",
            "skeleton",
        ],
        "build packages with conda-build or rattler-build, in an environment of their own",
    ),
    (&["develop"], "use `gpuenv pip install -e PATH`"),
    (
        &["pack"],
        "install conda-pack, and run `conda-pack -p PATH`",
    ),
    (
        &["repoquery"],
        "use `gpuenv why PACKAGE` for who needs it, and `gpuenv search --info` for what it needs",
    ),
    (
        &["compare"],
        "use `gpuenv env update --dry-run -f FILE`, which shows what differs",
    ),
    (
        &["auth", "token"],
        "put the credentials into the channel's URL or into ~/.netrc",
    ),
    (
        &["--use-local"],
        "use `-c local`, or name the folder of the built packages with `-c PATH`",
    ),
    (
        &["--update-deps", "--update-dependencies", "--update-specs"],
        "leave it out, and run `gpuenv update PACKAGE` or `gpuenv update --all` afterwards",
    ),
    (
        &["--force"],
        "use `--force-reinstall` to install afresh, or `--no-deps` to leave dependencies out",
    ),
    (
        &["--keep-env"],
        "use `gpuenv create -y -n NAME`, which replaces the environment with an empty one",
    ),
    (&["--rc-file"], "name the file in the variable CONDARC"),
    (
        &["--no-rc", "--no-env"],
        "leave it out; `--override-channels` sets the configured channels aside",
    ),
    (
        &["--channel-priority"],
        "use `--strict-channel-priority` or `--no-channel-priority`",
    ),
    (
        &["--ssl-verify", "--cacert-path"],
        "use `gpuenv config set ssl_verify PATH`, or `-k` to check nothing",
    ),
    (
        &["--always-softlink", "--allow-softlinks"],
        "leave it out; files are hard links, or copies where those cannot be made",
    ),
    (
        &["--system"],
        "link a stand-in's etc/profile.d/conda.sh into /etc/profile.d",
    ),
    (
        &["--canonical"],
        "use `gpuenv list --json`, whose `dist_name` is that form",
    ),
    (
        &["--format"],
        "use `--explicit` or `--json`, or leave it out for an environment file",
    ),
    (
        &["--md5", "--no-md5"],
        "use `gpuenv list --explicit`, with `--md5` or without",
    ),
    (
        &["--describe", "--validate", "--write-default"],
        "use `gpuenv config show`, which checks and lists the settings",
    ),
    (
        &["--stdin"],
        "write the text into the file that `gpuenv config sources` names",
    ),
];

/// Puts conda's own spellings of commands into gpuenv's.
pub(crate) fn respell(words: &mut Vec<OsString>, is_damaged_record: bool) {
    let command = words.get(1).and_then(|word| word.to_str());
    let command = command.unwrap_or_default().to_owned();
    if let Some(shell) = command.strip_prefix("shell.") {
        words[1] = "shell".into();
        words.extend(["--shell".into(), shell.into()]);
    } else if command == "export" {
        words.insert(1, "env".into());
    }
    // `root` is conda's old name for `base`. The words of `run` may be another program's.
    if is_damaged_record && command != "run" {
        let announces_a_name =
            |word: &OsString| ["-n", "--name", "activate"].iter().any(|flag| word == flag);
        let mut pairs = words.windows(2);
        if let Some(index) = pairs.position(|pair| announces_a_name(&pair[0]) && pair[1] == "root")
        {
            words[index + 1] = BASE.into();
        }
    }
}

/// The other tools' flags are added only for a line that needs them, so that they cost no time
/// and stay out of the help and the completions.
pub(crate) fn parse(words: &[OsString]) -> Result<Cli, clap::Error> {
    match Cli::try_parse_from(words) {
        Err(error) if error.kind() == ErrorKind::UnknownArgument => {
            let matches = with_foreign_flags(Cli::command()).try_get_matches_from(words)?;
            let mut cli = Cli::from_arg_matches(&matches)?;
            cli.global.root = root_in(&matches);
            Ok(cli)
        }
        outcome => outcome,
    }
}

fn with_foreign_flags(mut command: clap::Command) -> clap::Command {
    // These are pip's spellings.
    if command.get_name() == "pip" {
        return command;
    }
    let mut root = flag(&command, ROOT_FLAG, Some('r')).value_parser(value_parser!(PathBuf));
    // micromamba's older spelling.
    if ["hook", "init", "deinit"].contains(&command.get_name()) {
        root = root.alias("prefix").short_alias('p');
    }
    let switches = IGNORED_SWITCHES
        .map(|(long, short)| flag(&command, long, short).action(ArgAction::SetTrue));
    let options = IGNORED_OPTIONS.map(|long| flag(&command, long, None));
    for foreign in switches.into_iter().chain(options).chain([root]) {
        if !has_flag(&command, foreign.get_id().as_str()) {
            command = command.arg(foreign);
        }
    }
    command.mut_subcommands(with_foreign_flags)
}

fn has_flag(command: &clap::Command, long: &str) -> bool {
    command.get_arguments().any(|own| {
        own.get_long() == Some(long) || own.get_all_aliases().unwrap_or_default().contains(&long)
    })
}

/// A hidden flag. It goes without its letter where the command has another use for that.
fn flag(command: &clap::Command, long: &'static str, short: Option<char>) -> Arg {
    let flag = Arg::new(long).long(long).hide(true);
    if command.get_arguments().any(|own| own.get_short() == short) {
        flag
    } else {
        flag.short(short)
    }
}

fn root_in(matches: &ArgMatches) -> Option<PathBuf> {
    let inner = matches.subcommand().and_then(|(_, inner)| root_in(inner));
    inner.or_else(|| matches.try_get_one(ROOT_FLAG).ok()?.cloned())
}

/// The command or flag that the error did not know.
pub(crate) fn unknown_word(error: &clap::Error) -> Option<&str> {
    let context = match error.kind() {
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        _ => return None,
    };
    match error.get(context)? {
        ContextValue::String(word) => Some(word),
        _ => None,
    }
}

/// A better error for something that conda or mamba has.
pub(crate) fn with_advice(error: &clap::Error) -> Option<Error> {
    let word = unknown_word(error)?;
    let (_, advice) = ADVICE.iter().find(|(words, _)| words.contains(&word))?;
    Some(Error::usage(format!("gpuenv has no `{word}` here")).hint(advice))
}
