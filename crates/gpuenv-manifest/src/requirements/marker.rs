//! Checks environment markers, and decides the parts of them whose variables are known.
//!
//! pep508_rs knows neither `extras` nor `dependency_groups`, and panics on some markers.

use pep440_rs::{Version, VersionSpecifier};
use rattler_conda_types::Subdir;

use super::lines::normal_name;

/// How deep parentheses may nest.
const MAX_DEPTH: usize = 32;
const OPERATORS: [&str; 10] = [
    "===", "==", "!=", "~=", "<=", ">=", "<", ">", "in", "not in",
];
const VARIABLES: [&str; 13] = [
    "extra",
    "implementation_name",
    "implementation_version",
    "os_name",
    "platform_machine",
    "platform_python_implementation",
    "platform_release",
    "platform_system",
    "platform_version",
    "python_full_version",
    "python_implementation",
    "python_version",
    "sys_platform",
];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Always,
    Never,
    /// It depends on the environment, as this marker says.
    When(String),
}

pub(super) fn check(marker: &str) -> Result<(), String> {
    Parser::run(marker, None, &MarkerValues::default()).map(drop)
}

/// What is left of a marker when these groups, in normal form, and no extras are chosen.
pub(super) fn with_groups(marker: &str, groups: &[String]) -> Result<Condition, String> {
    Parser::run(marker, Some(groups), &MarkerValues::default())
}

/// What is known of the system that markers are about.
#[derive(Debug, Clone, Default)]
pub struct MarkerValues {
    pub platform: Option<Subdir>,
    /// Such as `3.12.4`.
    pub python: Option<String>,
}

impl MarkerValues {
    /// Whether the marker is false here, whatever its other variables are.
    pub fn rules_out(&self, marker: &str) -> bool {
        Parser::run(marker, None, self) == Ok(Condition::Never)
    }

    /// The value of a quoted text or of a variable.
    fn value_of(&self, token: &str) -> Option<String> {
        if let Some(text) = unquoted(token) {
            return Some(text.to_owned());
        }
        let by_system = |windows, macos, linux| {
            let platform = self.platform?;
            let known = [
                (platform.is_windows(), windows),
                (platform.is_osx(), macos),
                (platform.is_linux(), linux),
            ];
            known
                .into_iter()
                .find_map(|(is_it, value)| is_it.then_some(value))
        };
        let value = match token.replace('.', "_").as_str() {
            "sys_platform" => by_system("win32", "darwin", "linux")?,
            "platform_system" => by_system("Windows", "Darwin", "Linux")?,
            "os_name" => by_system("nt", "posix", "posix")?,
            "platform_machine" => match self.platform? {
                Subdir::Linux64 | Subdir::Osx64 => "x86_64",
                Subdir::LinuxAarch64 => "aarch64",
                Subdir::OsxArm64 => "arm64",
                Subdir::Win64 => "AMD64",
                _ => return None,
            },
            "python_full_version" => self.python.as_deref()?,
            "python_version" => {
                return Some(Vec::from_iter(self.python.as_ref()?.split('.').take(2)).join("."));
            }
            _ => return None,
        };
        Some(value.to_owned())
    }

    fn compare(&self, left: &str, operator: &str, right: &str) -> Option<bool> {
        let (left, right) = (self.value_of(left)?, self.value_of(right)?);
        if let (Ok(version), Ok(specifier)) = (
            left.parse::<Version>(),
            format!("{operator}{right}").parse::<VersionSpecifier>(),
        ) {
            return Some(specifier.contains(&version));
        }
        match operator {
            "==" => Some(left == right),
            "!=" => Some(left != right),
            "in" => Some(right.contains(&left)),
            "not in" => Some(!right.contains(&left)),
            _ => None,
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    /// `None` outside a `pylock.toml`.
    groups: Option<&'a [String]>,
    values: &'a MarkerValues,
}

impl<'a> Parser<'a> {
    fn run(
        marker: &'a str,
        groups: Option<&'a [String]>,
        values: &'a MarkerValues,
    ) -> Result<Condition, String> {
        let mut parser = Self {
            rest: marker,
            groups,
            values,
        };
        let condition = parser.any_of(0)?;
        match parser.take() {
            "" => Ok(condition),
            token => Err(unexpected(token, "`and` or `or`")),
        }
    }

    /// The next token, which is empty at the end.
    fn take(&mut self) -> &'a str {
        let is_in_word = |character: char| character.is_alphanumeric() || "_.".contains(character);
        let is_in_operator = |character: char| "<>=!~".contains(character);
        let text = self.rest.trim_start();
        self.rest = match text.chars().next() {
            None => "",
            Some(quote @ ('"' | '\'')) => text[1..].split_once(quote).map_or("", |(_, rest)| rest),
            Some(first) if is_in_word(first) => text.trim_start_matches(is_in_word),
            Some(first) if is_in_operator(first) => text.trim_start_matches(is_in_operator),
            Some(first) => &text[first.len_utf8()..],
        };
        &text[..text.len() - self.rest.len()]
    }

    /// Takes the next token if it is this one.
    fn accept(&mut self, token: &str) -> bool {
        let before = self.rest;
        let is_next = self.take() == token;
        if !is_next {
            self.rest = before;
        }
        is_next
    }

    fn any_of(&mut self, depth: usize) -> Result<Condition, String> {
        let mut parts = vec![self.all_of(depth)?];
        while self.accept("or") {
            parts.push(self.all_of(depth)?);
        }
        if parts.contains(&Condition::Always) {
            return Ok(Condition::Always);
        }
        Ok(join_undecided(parts, " or ").unwrap_or(Condition::Never))
    }

    fn all_of(&mut self, depth: usize) -> Result<Condition, String> {
        let mut parts = vec![self.term(depth)?];
        while self.accept("and") {
            parts.push(self.term(depth)?);
        }
        if parts.contains(&Condition::Never) {
            return Ok(Condition::Never);
        }
        Ok(join_undecided(parts, " and ").unwrap_or(Condition::Always))
    }

    fn term(&mut self, depth: usize) -> Result<Condition, String> {
        if !self.accept("(") {
            return self.comparison();
        }
        if depth >= MAX_DEPTH {
            return Err(format!("the marker nests over {MAX_DEPTH} deep"));
        }
        let inner = self.any_of(depth + 1)?;
        if !self.accept(")") {
            return Err(unexpected(self.take(), "`)`"));
        }
        Ok(match inner {
            Condition::When(marker) => Condition::When(format!("({marker})")),
            decided => decided,
        })
    }

    fn comparison(&mut self) -> Result<Condition, String> {
        let left = self.take();
        check_value(left)?;
        let mut operator = self.take();
        if operator == "not" && self.accept("in") {
            operator = "not in";
        }
        if !OPERATORS.contains(&operator) {
            return Err(unexpected(operator, "an operator such as `==`"));
        }
        let right = self.take();
        if let Some(groups) = self.groups
            && matches!(right, "extras" | "dependency_groups")
            && matches!(operator, "in" | "not in")
        {
            let name = unquoted(left).and_then(normal_name).unwrap_or_default();
            let is_chosen = right == "dependency_groups" && groups.contains(&name);
            return Ok(if is_chosen == (operator == "in") {
                Condition::Always
            } else {
                Condition::Never
            });
        }
        check_value(right)?;
        Ok(match self.values.compare(left, operator, right) {
            Some(true) => Condition::Always,
            Some(false) => Condition::Never,
            None => Condition::When(format!("{left} {operator} {right}")),
        })
    }
}

fn join_undecided(parts: Vec<Condition>, word: &str) -> Option<Condition> {
    let mut markers = Vec::new();
    for part in parts {
        if let Condition::When(marker) = part {
            markers.push(marker);
        }
    }
    if markers.is_empty() {
        return None;
    }
    Some(Condition::When(markers.join(word)))
}

fn unquoted(token: &str) -> Option<&str> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| token.strip_prefix(quote)?.strip_suffix(quote))
}

fn check_value(token: &str) -> Result<(), String> {
    // Old files write `sys.platform`.
    if unquoted(token).is_some() || VARIABLES.contains(&token.replace('.', "_").as_str()) {
        return Ok(());
    }
    Err(unexpected(token, "a quoted text or a known variable"))
}

fn unexpected(token: &str, expected: &str) -> String {
    if token.is_empty() {
        format!("the marker ends where it needs {expected}")
    } else {
        format!("the marker has `{token}` where it needs {expected}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_and_extras_are_decided() {
        let decide = |marker: &str| with_groups(marker, &["my-group".to_owned()]).unwrap();
        assert_eq!(decide("'My_Group' in dependency_groups"), Condition::Always);
        assert_eq!(decide("'a' in extras and os_name=='nt'"), Condition::Never);
        assert_eq!(
            decide("('a' in extras or os_name=='nt' or os_name=='é') and 'a' not in extras"),
            Condition::When("(os_name == 'nt' or os_name == 'é')".to_owned())
        );
    }

    #[test]
    fn only_a_marker_that_is_surely_false_is_ruled_out() {
        let here = MarkerValues {
            platform: Some(Subdir::Linux64),
            python: Some("3.12.4".into()),
        };
        for (marker, is_ruled_out) in [
            ("sys_platform == 'win32'", true),
            ("python_version < '3.9' and extra == 'a'", true),
            ("platform_machine in 'arm64 aarch64'", true),
            ("python_version >= '3.9'", false),
            ("os_name == 'nt' or platform_release >= '5'", false),
            ("not a marker", false),
        ] {
            assert_eq!(here.rules_out(marker), is_ruled_out, "{marker}");
        }
    }

    #[test]
    fn bad_markers_are_refused() {
        let deep = "(".repeat(10_000);
        let markers = [
            "python_version < 3.9",
            "os_name = 'nt'",
            "os_name == 'nt",
            "os_name == 'nt' é",
            "(os_name == 'nt'",
            "'a' in extras",
            deep.as_str(),
        ];
        for marker in markers {
            assert!(check(marker).is_err(), "{marker}");
        }
    }
}
