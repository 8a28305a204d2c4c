//! Errors for names that no channel has, with the names that were probably meant.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_channel::Indexes;
use gpuenv_index::Catalog;
use gpuenv_model::facts::FACTS;
use gpuenv_solve::{
    Problem, SolveError, Spec, describe_stale_specs, graph::name_of, markers::Marker,
};

use crate::error::{Error, ErrorCode};

/// Further unknown names are only counted.
const MAX_NAMES_SHOWN: usize = 100;
/// With more names than this equally near, none is likely.
const MAX_GUESSES: usize = 2;
/// Almost any shorter word is one letter from some package.
const MIN_LENGTH_TO_CORRECT: usize = 4;

/// Where a name comes from, which decides what may be guessed of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Provenance<'a> {
    Typed,
    /// A file's names are mostly right, for another channel or system.
    File,
    /// This spec names its channel, and the known names are those of all channels.
    Channel(&'a str),
}

/// The solver stops at the first unknown name. This finds the others, and the stale specs too.
/// `typed` are the specs of the command line.
pub(super) fn complete(
    error: SolveError,
    problem: &Problem,
    typed: &[Spec],
    catalog: &Catalog<'_>,
    indexes: &Indexes<'_>,
) -> Error {
    let SolveError::NotFound(first) = &error else {
        return error.into();
    };
    let typed: BTreeSet<_> = typed.iter().map(|spec| &spec.name).collect();
    let mut missing = BTreeMap::from([(first.as_str(), Provenance::File)]);
    for spec in &problem.specs {
        let needs_a_package = !spec.name.starts_with("__") && Marker::of(spec).is_none();
        let is_installed = || {
            problem
                .installed
                .iter()
                .any(|record| name_of(record) == spec.name)
        };
        if !needs_a_package || catalog.blocks(&spec.name).next().is_some() || is_installed() {
            continue;
        }
        let provenance = if spec.matcher.channel.is_some() {
            Provenance::Channel(&spec.text)
        } else if typed.contains(&spec.name) {
            Provenance::Typed
        } else {
            Provenance::File
        };
        missing.insert(&spec.name, provenance);
    }
    let mut message = list_names(&Vec::from_iter(missing.keys().copied()));
    if let Some(stale) = describe_stale_specs(catalog, problem) {
        message = format!("{message}, and {stale}");
    }
    with_hints(Error::new(ErrorCode::NotFound, message), &missing, indexes)
}

/// For names that the user has just typed.
pub(crate) fn not_found(names: &[&str], indexes: &Indexes<'_>) -> Error {
    let missing = names.iter().map(|name| (*name, Provenance::Typed));
    let error = Error::new(ErrorCode::NotFound, list_names(names));
    with_hints(error, &missing.collect(), indexes)
}

fn list_names(missing: &[&str]) -> String {
    let (shown, others) = missing.split_at(missing.len().min(MAX_NAMES_SHOWN));
    let message = format!("no channel has a package named {}", alternatives(shown));
    if others.is_empty() {
        return message;
    }
    format!("{message}, nor {} more of the names", others.len())
}

fn with_hints(
    error: Error,
    missing: &BTreeMap<&str, Provenance<'_>>,
    indexes: &Indexes<'_>,
) -> Error {
    let mut known = indexes.names();
    known.retain(|name| !missing.contains_key(name));
    let mut hints = Vec::new();
    for (name, provenance) in missing.iter().take(MAX_NAMES_SHOWN) {
        if let Provenance::Channel(spec) = provenance {
            hints.push(format!("check the name and the channel in `{spec}`"));
        } else if let Some(guesses) = guesses(name, *provenance, &known) {
            hints.push(format!(
                "for `{name}`, did you mean {}?",
                alternatives(&guesses)
            ));
        }
    }
    if hints.len() < missing.len() {
        let commonest = "a package may be in another channel (`-c` adds one), for another system, \
                         or only for pip";
        hints.insert(0, commonest.into());
    }
    hints.into_iter().fold(error, Error::hint)
}

/// "`a`, `b` or `c`".
fn alternatives(names: &[&str]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    match quoted.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => quoted.concat(),
    }
}

/// The known names that are likely to be meant, by the surest kind of evidence that finds any.
fn guesses<'a>(
    name: &str,
    provenance: Provenance<'_>,
    known: &BTreeSet<&'a str>,
) -> Option<Vec<&'a str>> {
    let is_typed = provenance == Provenance::Typed;
    let kinds: [&dyn Fn(&str) -> bool; 4] = [
        &|other| is_known_as(other, name),
        &|other| without_separators(name).eq(without_separators(other)),
        &|other| is_slip(name, other) && has_same_letters(name, other),
        &|other| is_typed && is_slip(name, other),
    ];
    let mut found = kinds.iter().map(|is_meant| {
        let names = known.iter().copied();
        names.filter(|other| is_meant(other)).collect::<Vec<_>>()
    });
    found
        .find(|names| !names.is_empty())
        .filter(|names| names.len() <= MAX_GUESSES)
}

/// Whether pip or Python knows the conda package by this name.
fn is_known_as(package: &str, name: &str) -> bool {
    let tables = [&FACTS.packages.wheel_names, &FACTS.packages.import_names];
    tables
        .iter()
        .any(|table| table.get(package).is_some_and(|other| other == name))
}

fn without_separators(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"-_.".contains(byte))
}

/// Whether one key's slip turns one into the other. Another digit is another package.
fn is_slip(name: &str, other: &str) -> bool {
    name.len() >= MIN_LENGTH_TO_CORRECT
        && name.len().abs_diff(other.len()) <= 1
        && name
            .matches(char::is_numeric)
            .eq(other.matches(char::is_numeric))
        && strsim::damerau_levenshtein(name, other) == 1
}

fn has_same_letters(name: &str, other: &str) -> bool {
    let sorted = |text: &str| {
        let mut letters = text.as_bytes().to_vec();
        letters.sort_unstable();
        letters
    };
    sorted(name) == sorted(other)
}
