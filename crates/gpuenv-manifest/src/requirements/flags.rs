//! Splits a line of a requirements file into its requirement and its options.

use super::lines::{OWN_LINE_START, quoted};
use crate::error::nearest;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flag {
    Requirement,
    Constraint,
    IndexUrl,
    ExtraIndexUrl,
    FindLinks,
    TrustedHost,
    NoBinary,
    OnlyBinary,
    Hash,
    ConfigSettings,
    BuildConstraint,
    IndexStrategy,
    KeyringProvider,
    UploadedPriorTo,
    AllReleases,
    OnlyFinal,
    Constrain,
    ProjectIndex,
    IndexName,
    UvSetting,
    LeaveOut,
    SetupOption,
    IgnoredWithValue,
    RequireHashes,
    PreferBinary,
    NoIndex,
    Pre,
    NoBuildIsolation,
    NoDeps,
    Ignored,
}

/// The options that pip takes in a file, other than `-e`.
const FILE_OPTIONS: &[(&str, Flag)] = &[
    ("-r", Flag::Requirement),
    ("--requirement", Flag::Requirement),
    ("-c", Flag::Constraint),
    ("--constraint", Flag::Constraint),
    ("-i", Flag::IndexUrl),
    ("--index-url", Flag::IndexUrl),
    ("--pypi-url", Flag::IndexUrl),
    ("--extra-index-url", Flag::ExtraIndexUrl),
    ("-f", Flag::FindLinks),
    ("--find-links", Flag::FindLinks),
    ("--trusted-host", Flag::TrustedHost),
    ("--no-binary", Flag::NoBinary),
    ("--only-binary", Flag::OnlyBinary),
    ("--hash", Flag::Hash),
    ("-C", Flag::ConfigSettings),
    ("--config-settings", Flag::ConfigSettings),
    ("--no-index", Flag::NoIndex),
    ("--pre", Flag::Pre),
    ("--prefer-binary", Flag::PreferBinary),
    ("--require-hashes", Flag::RequireHashes),
    ("--all-releases", Flag::AllReleases),
    ("--only-final", Flag::OnlyFinal),
    ("--use-feature", Flag::IgnoredWithValue),
    ("--global-option", Flag::SetupOption),
    ("--install-option", Flag::SetupOption),
];

/// The options that pip takes only on its command line, and that users write into files even so.
const COMMAND_LINE_OPTIONS: &[(&str, Flag)] = &[
    ("--build-constraint", Flag::BuildConstraint),
    ("--index-strategy", Flag::IndexStrategy),
    ("--keyring-provider", Flag::KeyringProvider),
    ("--uploaded-prior-to", Flag::UploadedPriorTo),
    ("--no-build-isolation", Flag::NoBuildIsolation),
    ("--no-deps", Flag::NoDeps),
    ("--no-dependencies", Flag::NoDeps),
    ("-U", Flag::Ignored),
    ("--upgrade", Flag::Ignored),
    ("-I", Flag::Ignored),
    ("--ignore-installed", Flag::Ignored),
    ("-q", Flag::Ignored),
    ("--quiet", Flag::Ignored),
    ("-v", Flag::Ignored),
    ("--verbose", Flag::Ignored),
    ("--force-reinstall", Flag::Ignored),
    ("--no-cache-dir", Flag::Ignored),
    ("--no-compile", Flag::Ignored),
    ("--no-input", Flag::Ignored),
    ("--no-warn-script-location", Flag::Ignored),
    ("--disable-pip-version-check", Flag::Ignored),
    ("--use-pep517", Flag::Ignored),
    ("--no-use-pep517", Flag::Ignored),
    ("--use-deprecated", Flag::IgnoredWithValue),
    ("--upgrade-strategy", Flag::IgnoredWithValue),
    ("--exists-action", Flag::IgnoredWithValue),
    ("--progress-bar", Flag::IgnoredWithValue),
    ("--timeout", Flag::IgnoredWithValue),
    ("--default-timeout", Flag::IgnoredWithValue),
    ("--retries", Flag::IgnoredWithValue),
    ("--src", Flag::IgnoredWithValue),
];

/// What gpuenv writes for those of uv's settings that pip has no option for.
const OWN_OPTIONS: &[(&str, Flag)] = &[
    ("--limit", Flag::Constrain),
    ("--project-index", Flag::ProjectIndex),
    ("--named-index", Flag::IndexName),
    ("--uv-setting", Flag::UvSetting),
    ("--leave-out", Flag::LeaveOut),
];

impl Flag {
    /// The long name.
    pub(super) fn name(self) -> &'static str {
        let mut all = FILE_OPTIONS
            .iter()
            .chain(COMMAND_LINE_OPTIONS)
            .chain(OWN_OPTIONS);
        all.find(|(name, flag)| *flag == self && name.starts_with("--"))
            .map_or("", |(name, _)| name)
    }

    /// A line that gives this option. One that some pip would refuse is a comment to pip.
    pub(super) fn line(self, value: &str) -> String {
        let is_own = matches!(
            self,
            Self::AllReleases
                | Self::OnlyFinal
                | Self::IndexStrategy
                | Self::KeyringProvider
                | Self::UploadedPriorTo
                | Self::ConfigSettings
                | Self::Constrain
                | Self::ProjectIndex
                | Self::IndexName
                | Self::UvSetting
                | Self::LeaveOut
        );
        let start = if is_own { OWN_LINE_START } else { "" };
        match value {
            "" => format!("{start}{}", self.name()),
            _ => format!("{start}{} {}", self.name(), quoted(value)),
        }
    }

    /// Refuses a value that gpuenv cannot obey.
    pub(super) fn check(self, value: &str) -> Result<(), String> {
        let choices: &[&str] = match self {
            Self::SetupOption => {
                return Err(
                    "pip has dropped `--global-option` and `--install-option`; write \
                     `--config-settings=--build-option=OPTION`"
                        .into(),
                );
            }
            Self::ConfigSettings if !value.contains('=') => {
                return Err("`--config-settings` takes `KEY=VALUE`".into());
            }
            Self::IndexStrategy => &["first-index", "unsafe-first-match", "unsafe-best-match"],
            Self::KeyringProvider => &["auto", "disabled", "import", "subprocess"],
            _ => return Ok(()),
        };
        if choices.contains(&value) {
            return Ok(());
        }
        Err(format!(
            "`{}` takes one of {}",
            self.name(),
            choices.join(", ")
        ))
    }

    /// As in pip, the start of a long option is enough if no other option starts so.
    fn named(name: &str) -> Result<Self, String> {
        let all = || FILE_OPTIONS.iter().chain(COMMAND_LINE_OPTIONS).copied();
        if let Some((_, flag)) = all()
            .chain(OWN_OPTIONS.iter().copied())
            .find(|(known, _)| *known == name)
        {
            return Ok(flag);
        }
        let longer: Vec<_> = all().filter(|(known, _)| known.starts_with(name)).collect();
        if let [(_, flag)] = longer[..] {
            return Ok(flag);
        }
        let long_names = all()
            .map(|(known, _)| known)
            .filter(|known| known.starts_with("--"));
        Err(match nearest(name, long_names) {
            Some(meant) => format!("the option `{name}` is unknown; did you mean `{meant}`?"),
            None => format!("the option `{name}` is unknown in a requirements file; remove it"),
        })
    }

    fn takes_value(self) -> bool {
        !matches!(
            self,
            Self::NoIndex
                | Self::Pre
                | Self::NoBuildIsolation
                | Self::NoDeps
                | Self::RequireHashes
                | Self::PreferBinary
                | Self::Ignored
        )
    }
}

pub(super) struct Line<'a> {
    /// The requirement with its marker, and without `-e`.
    pub requirement: Option<&'a str>,
    pub is_editable: bool,
    /// The value of a switch is empty.
    pub options: Vec<(Flag, String)>,
}

impl<'a> Line<'a> {
    /// `line` is trimmed and has no comment.
    pub(super) fn parse(line: &'a str) -> Result<Self, String> {
        let mut options = Vec::new();
        let mut rest = line;
        let mut is_editable = false;
        if let Some((before, after)) = split_at_editable(line) {
            options = parse_options(before)?;
            rest = after;
            is_editable = true;
        }
        let first_option = option_starts(rest).first().copied();
        let (requirement, after) = rest.split_at(first_option.unwrap_or(rest.len()));
        options.extend(parse_options(after)?);
        let requirement = Some(requirement.trim()).filter(|text| !text.is_empty());
        if is_editable && requirement.is_none() {
            return Err("`-e` needs a folder or a repository's URL".to_owned());
        }
        Ok(Self {
            requirement,
            is_editable,
            options,
        })
    }
}

/// Where the words start that start with a dash, outside quotes.
fn option_starts(line: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut open_quote = None;
    let mut previous = ' ';
    for (index, character) in line.char_indices() {
        if open_quote == Some(character) {
            open_quote = None;
        } else if open_quote.is_none() && "'\"".contains(character) && previous != '\\' {
            open_quote = Some(character);
        } else if open_quote.is_none() && character == '-' && previous.is_whitespace() {
            starts.push(index);
        }
        previous = character;
    }
    starts
}

/// What is before and after `-e`. Its value is not split into words, since it may have a marker.
fn split_at_editable(line: &str) -> Option<(&str, &str)> {
    if !line.starts_with('-') {
        return None;
    }
    option_starts(line).into_iter().find_map(|start| {
        let (before, option) = line.split_at(start);
        let after = option
            .strip_prefix("--editable")
            .or_else(|| option.strip_prefix("-e"))?;
        Some((before, after.trim_start_matches('=')))
    })
}

fn parse_options(text: &str) -> Result<Vec<(Flag, String)>, String> {
    let mut words = shlex::split(text)
        .ok_or("a quote is not closed")?
        .into_iter();
    let mut options = Vec::new();
    let mut has_stray_word = false;
    let mut is_refused_by_pip = false;
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            has_stray_word = true;
            continue;
        }
        let (name, attached) = split_off_value(&word);
        let flag = Flag::named(name)?;
        is_refused_by_pip |= !FILE_OPTIONS
            .iter()
            .any(|(known, _)| known.starts_with(name));
        let value = match attached {
            Some(value) if flag.takes_value() => value.to_owned(),
            Some(_) => return Err(format!("`{name}` takes no value")),
            None if flag.takes_value() => words.next().unwrap_or_default(),
            None => String::new(),
        };
        if flag.takes_value() && value.is_empty() {
            return Err(format!("`{name}` needs a value"));
        }
        flag.check(&value)?;
        options.push((flag, value));
    }
    // pip passes over a word after its options, and files that work with it must work here. In
    // `-U name`, which pip refuses, to pass over the name would be a surprise.
    if has_stray_word && is_refused_by_pip {
        return Err("put the requirement on a line of its own, apart from the options".to_owned());
    }
    Ok(options)
}

/// Splits `--name=value` and `-xvalue`.
fn split_off_value(word: &str) -> (&str, Option<&str>) {
    let parts = if word.starts_with("--") {
        word.split_once('=')
    } else {
        word.split_at_checked("-x".len())
            .filter(|(_, value)| !value.is_empty())
    };
    match parts {
        Some((name, value)) => (name, Some(value)),
        None => (word, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_share_a_line_in_every_spelling() {
        let line = Line::parse("-ra.txt --extra-index=u --pre -e './a -b' -f \"c d\"").unwrap();
        let expected = [
            (Flag::Requirement, "a.txt"),
            (Flag::ExtraIndexUrl, "u"),
            (Flag::Pre, ""),
            (Flag::FindLinks, "c d"),
        ];
        let expected = expected.map(|(flag, value)| (flag, value.to_owned()));
        assert_eq!(line.options, expected);
        assert_eq!(line.requirement, Some("'./a -b'"));
        assert!(line.is_editable);
    }

    #[test]
    fn bad_options_are_explained() {
        let cases = [
            ("--index_url u", "did you mean `--index-url`"),
            ("--no", "is unknown"),
            ("-r", "needs a value"),
            ("-e", "needs a folder"),
            ("--pre=1", "takes no value"),
            ("-f 'a", "not closed"),
            ("-U tool", "a line of its own"),
        ];
        for (line, expected) in cases {
            let cause = Line::parse(line).err().unwrap();
            assert!(cause.contains(expected), "{line}: {cause}");
        }
    }
}
