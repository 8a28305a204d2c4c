//! The commands and their options, from the definitions that also give `--help`.

use clap::{Arg, Command, CommandFactory, builder::StyledStr};

use super::markdown::{code_list, table};
use crate::cli::Cli;

/// An option that this many commands have, with the same meaning, is described only once.
const SHARED_BY: usize = 4;

/// A command, with the words that lead to it, such as `env config vars set`.
struct Entry {
    words: String,
    command: Command,
}

pub(super) fn markdown() -> String {
    let root = built_root();
    let entries = entries_below(&root, "");
    let everywhere: Vec<Row> = visible_arguments(&root).map(Row::of).collect();
    let shared = shared_options(&entries, &everywhere);

    let mut text = overview(&entries);
    text += "## Options of every command\n\n";
    text += &options_table(&everywhere);
    text += "## Shared options\n\nEach command below says which of these it takes.\n\n";
    text += &options_table(&shared);
    for entry in &entries {
        text += &section(entry, &everywhere, &shared);
    }
    text
}

/// Only a built command knows how many values each of its arguments takes.
fn built_root() -> Command {
    let mut root = Cli::command();
    root.build();
    root
}

fn entries_below(parent: &Command, parent_words: &str) -> Vec<Entry> {
    let mut entries = Vec::new();
    for command in parent.get_subcommands() {
        if command.is_hide_set() || command.get_name() == "help" {
            continue;
        }
        let words = format!("{parent_words} {}", command.get_name());
        entries.push(Entry {
            words: words.trim().to_owned(),
            command: command.clone(),
        });
        entries.extend(entries_below(command, &words));
    }
    entries
}

fn visible_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| {
        !argument.is_hide_set() && !["help", "version"].contains(&argument.get_id().as_str())
    })
}

/// An option or an argument as a table shows it.
#[derive(Clone, PartialEq)]
struct Row {
    /// `None` for an argument that is not an option.
    long: Option<String>,
    spelling: String,
    meaning: String,
}

impl Row {
    fn of(argument: &Arg) -> Self {
        let short = argument.get_short().map(|letter| format!("-{letter}"));
        let mut meaning = sentences(argument.get_long_help().or(argument.get_help()));
        if argument.get_action().takes_values()
            && let [default] = argument.get_default_values()
        {
            meaning += &format!(" The default is `{}`.", default.display());
        }
        let choices = argument.get_possible_values();
        if !choices.is_empty() {
            let names = code_list(choices.iter().map(|choice| choice.get_name()));
            meaning += &format!(" It is one of {names}.");
        }
        Self {
            long: argument.get_long().map(|name| format!("--{name}")),
            spelling: code_list(short.into_iter().chain([spelling_of(argument)])),
            meaning,
        }
    }
}

/// clap marks a counted switch, such as `--verbose`, as it marks an option with many values.
fn spelling_of(argument: &Arg) -> String {
    match argument.get_long() {
        Some(name) if !argument.get_action().takes_values() => format!("--{name}"),
        _ => argument.to_string(),
    }
}

/// A help text on one line. clap drops the full stop of a text that has only one paragraph.
fn sentences(help: Option<&StyledStr>) -> String {
    let text = help.map(ToString::to_string).unwrap_or_default();
    format!("{}.", text.replace("\n\n", " ").trim_end_matches('.'))
}

fn shared_options(entries: &[Entry], everywhere: &[Row]) -> Vec<Row> {
    let all: Vec<Row> = entries
        .iter()
        .flat_map(|entry| visible_arguments(&entry.command).filter(|each| !each.is_global_set()))
        .map(Row::of)
        .collect();
    let mut shared = Vec::new();
    for row in &all {
        let is_common = all.iter().filter(|other| *other == row).count() >= SHARED_BY;
        let is_listed = shared.contains(row) || everywhere.contains(row);
        if is_common && row.long.is_some() && !is_listed {
            shared.push(row.clone());
        }
    }
    shared
}

fn overview(entries: &[Entry]) -> String {
    let top_level = entries.iter().filter(|entry| !entry.words.contains(' '));
    let rows = top_level.map(|Entry { words, command }| {
        let link = format!("[`{words}`](#gpuenv-{words})");
        [link, sentences(command.get_about())]
    });
    table(["Command", "Purpose"], rows)
}

fn options_table(rows: &[Row]) -> String {
    let cells = |row: &Row| [row.spelling.clone(), row.meaning.clone()];
    table(["Argument", "Meaning"], rows.iter().map(cells))
}

fn section(Entry { words, command }: &Entry, everywhere: &[Row], shared: &[Row]) -> String {
    let level = if words.contains(' ') { "###" } else { "##" };
    let about = sentences(command.get_long_about().or(command.get_about()));
    let mut text = format!("{level} gpuenv {words}\n\n{about}\n\n");

    let mut arguments: Vec<&Arg> = visible_arguments(command).collect();
    // A subcommand's global options are described under the command that defines them.
    arguments.retain(|argument| !(argument.is_global_set() && words.contains(' ')));
    arguments.sort_by_key(|argument| !argument.is_positional());
    let (common, own): (Vec<Row>, Vec<Row>) = arguments
        .into_iter()
        .map(Row::of)
        .filter(|row| !everywhere.contains(row))
        .partition(|row| shared.contains(row));
    if !own.is_empty() {
        text += &options_table(&own);
    }
    if !common.is_empty() {
        let names = code_list(common.into_iter().filter_map(|row| row.long));
        text += &format!("It takes these [shared options](#shared-options): {names}.\n\n");
    }
    text
}

#[test]
fn every_command_and_argument_has_a_help_text() {
    let mut lacking = Vec::new();
    for Entry { words, command } in entries_below(&built_root(), "") {
        let is_sentence = |help| sentences(help).starts_with(char::is_uppercase);
        if !is_sentence(command.get_about()) {
            lacking.push(words.clone());
        }
        for argument in visible_arguments(&command) {
            if !is_sentence(argument.get_help()) {
                lacking.push(format!("{words} {argument}"));
            }
        }
    }
    assert_eq!(lacking, [""; 0]);
}
