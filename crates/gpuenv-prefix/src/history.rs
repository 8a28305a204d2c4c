//! Reads and writes `conda-meta/history`: what was asked for, and what each revision changed.
//!
//! conda and micromamba read and write the same file.

use std::collections::BTreeSet;

use gpuenv_store::{
    disk::read_optional,
    error::DiskError,
    record::{dist_name, read_record},
};
use rattler_conda_types::RepoDataRecord;

use crate::environment::{Environment, HISTORY_FILE};

/// The folder in `conda-meta` that keeps the records of removed packages, so that going back to a
/// revision needs no index.
pub(crate) const RETIRED_FOLDER: &str = "gpuenv/retired";
/// What the history has in place of a channel that is not known.
const UNKNOWN_CHANNEL: &str = "<unknown>";

/// One change to an environment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Revision {
    pub date: String,
    /// Each as `channel/subdir::name-version-build`, or without the channel.
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// The specs that the user asked for.
    pub requested: Vec<String>,
    /// The specs that the user asked to remove.
    pub unrequested: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    pub revisions: Vec<Revision>,
}

/// What a command asked for, for the history.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub command: String,
    pub requested: Vec<String>,
    pub unrequested: Vec<String>,
}

/// The `name-version-build` of a line of a revision.
pub fn dist_of(entry: &str) -> &str {
    entry.rsplit("::").next().unwrap_or(entry)
}

impl History {
    /// The channel from which the package with this `name-version-build` last came, if it is noted.
    pub fn channel_of(&self, dist: &str) -> Option<&str> {
        let mut entries = self.revisions.iter().flat_map(|revision| &revision.added);
        let (channel, _) = entries
            .rfind(|entry| dist_of(entry) == dist)?
            .rsplit_once("::")?;
        (!channel.starts_with(UNKNOWN_CHANNEL)).then_some(channel)
    }

    /// Lines that are not understood are skipped.
    pub fn parse(text: &str) -> Self {
        let mut revisions: Vec<Revision> = Vec::new();
        for line in text.lines().map(str::trim) {
            if let Some(date) = date_in_heading(line) {
                revisions.push(Revision {
                    date: date.to_owned(),
                    ..Revision::default()
                });
            } else if let Some(revision) = revisions.last_mut() {
                revision.read_line(line);
            }
        }
        Self { revisions }
    }

    /// The specs in force after the first `count` revisions. A later spec replaces earlier ones of
    /// the same name.
    pub fn requested<T>(
        &self,
        count: usize,
        parse: impl Fn(&str) -> Option<T>,
        name: impl Fn(&T) -> &str,
    ) -> Vec<T> {
        let parse_all =
            |texts: &[String]| -> Vec<T> { texts.iter().filter_map(|text| parse(text)).collect() };
        let mut specs: Vec<T> = Vec::new();
        for revision in self.revisions.iter().take(count) {
            let requested = parse_all(&revision.requested);
            let unrequested = parse_all(&revision.unrequested);
            for later in requested.iter().chain(&unrequested) {
                specs.retain(|earlier| name(earlier) != name(later));
            }
            specs.extend(requested);
        }
        specs
    }

    /// The `name-version-build` of each package after the first `count` revisions.
    pub fn packages(&self, count: usize) -> BTreeSet<&str> {
        let mut packages = BTreeSet::new();
        for revision in self.revisions.iter().take(count) {
            for entry in &revision.removed {
                packages.remove(dist_of(entry));
            }
            for entry in &revision.added {
                packages.insert(dist_of(entry));
            }
        }
        packages
    }
}

impl Revision {
    fn read_line(&mut self, line: &str) {
        if let Some(entry) = line.strip_prefix('+') {
            self.added.push(entry.to_owned());
        } else if let Some(entry) = line.strip_prefix('-') {
            self.removed.push(entry.to_owned());
        } else if let Some(comment) = line.strip_prefix('#')
            && let Some((action, specs)) = comment.trim().split_once(" specs:")
        {
            match action {
                "update" | "install" | "create" | "neutered" => {
                    self.requested.extend(quoted_strings(specs));
                }
                "remove" | "uninstall" => self.unrequested.extend(quoted_strings(specs)),
                _ => {}
            }
        }
    }
}

/// The date in the line that starts a revision: `==> DATE <==`.
fn date_in_heading(line: &str) -> Option<&str> {
    Some(line.strip_prefix("==>")?.strip_suffix("<==")?.trim())
}

/// The strings of a Python or JSON list.
fn quoted_strings(list: &str) -> Vec<String> {
    let mut strings = Vec::new();
    let mut characters = list.chars();
    while let Some(quote) = characters.find(|c| matches!(c, '"' | '\'')) {
        let mut string = String::new();
        while let Some(character) = characters.next() {
            if character == quote {
                break;
            }
            if character != '\\' {
                string.push(character);
            } else if let Some(escaped) = characters.next() {
                string.push(escaped);
            }
        }
        strings.push(string);
    }
    strings
}

/// The text of a new revision.
pub(crate) fn render_revision(
    date: jiff::civil::DateTime,
    request: &Request,
    removed: &[RepoDataRecord],
    added: &[RepoDataRecord],
) -> String {
    let date = date.strftime("%Y-%m-%d %H:%M:%S");
    let command = request.command.replace(char::is_control, " ");
    let version = env!("CARGO_PKG_VERSION");
    let mut text = format!("==> {date} <==\n# cmd: {command}\n# gpuenv version: {version}\n");
    for record in removed {
        text += &package_line('-', record);
    }
    for record in added {
        text += &package_line('+', record);
    }
    if !request.unrequested.is_empty() {
        text += &specs_line("remove", &request.unrequested);
    }
    if !request.requested.is_empty() {
        text += &specs_line("update", &request.requested);
    }
    text
}

fn package_line(sign: char, record: &RepoDataRecord) -> String {
    let channel = record.channel.as_deref().unwrap_or(UNKNOWN_CHANNEL);
    let channel = channel.trim_end_matches('/');
    let subdir = &record.package_record.subdir;
    format!("{sign}{channel}/{subdir}::{}\n", dist_name(record))
}

fn specs_line(action: &str, specs: &[String]) -> String {
    let quoted: Vec<_> = specs
        .iter()
        .map(|spec| serde_json::Value::from(spec.as_str()).to_string())
        .collect();
    format!("# {action} specs: [{}]\n", quoted.join(", "))
}

impl Environment {
    pub fn history(&self) -> Result<History, DiskError> {
        let bytes = read_optional(&self.meta_path(HISTORY_FILE))?.unwrap_or_default();
        Ok(History::parse(&String::from_utf8_lossy(&bytes)))
    }

    /// The record of a package that gpuenv once removed from this environment.
    pub fn retired_record(&self, dist: &str) -> Option<RepoDataRecord> {
        read_record(&self.meta_path(RETIRED_FOLDER).join(dist), dist).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn other_tools_histories_are_read() {
        let history = History::parse(
            "==> 2024-01-01 10:00:00 <==\n\
             +conda-forge/linux-64::a-1-0\n\
             +b-1-0\n\
             # update specs: ['a=1', \"b[version='>=1']\"]\n\
             ==> 2024-01-02 10:00:00 <==\r\n\
             -https://h.test/c::a-1-0\r\n\
             # remove specs: [\"a\"]\r\n",
        );
        assert_eq!(history.packages(1), BTreeSet::from(["a-1-0", "b-1-0"]));
        assert_eq!(history.packages(2), BTreeSet::from(["b-1-0"]));
        assert_eq!(
            history.requested(2, |text| Some(text.to_owned()), |text| &text[..1]),
            ["b[version='>=1']"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_request_stays_text(
            command in "(?s).{0,40}",
            specs in prop::collection::vec("[ -~é]{0,20}", 0..4)
        ) {
            let request = Request { command, requested: specs.clone(), unrequested: Vec::new() };
            let revisions = History::parse(&render_revision(Default::default(), &request, &[], &[])).revisions;
            prop_assert_eq!(revisions.len(), 1);
            prop_assert_eq!(&revisions[0].requested, &specs);
            prop_assert!(revisions[0].added.is_empty() && revisions[0].unrequested.is_empty());
        }
    }
}
