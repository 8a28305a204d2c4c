//! The lines of a requirements file, and the names in them.

use pep508_rs::PackageName;

use crate::{spec_list::without_comment, text::numbered_lines};

/// An error shows no more of a line than this many characters.
const MAX_SHOWN_LENGTH: usize = 200;

/// Starts a line that only gpuenv understands. To pip it is a comment, so an export suits both.
pub const OWN_LINE_START: &str = "# gpuenv: ";

/// Each line that says something, joined with its continuations and without its comment.
///
/// It has the number of its first part.
pub(super) fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut joined: Vec<(usize, String)> = Vec::new();
    let mut is_continuation = false;
    for (number, line) in numbered_lines(text) {
        let line = line.strip_prefix(OWN_LINE_START).unwrap_or(line);
        let is_comment = line.trim_start().starts_with('#');
        let line = if is_comment { "" } else { line.trim_end() };
        let part = line.trim_end_matches('\\');
        match joined.last_mut() {
            Some((_, start)) if is_continuation => start.push_str(part),
            _ if line.is_empty() => {}
            _ => joined.push((number, part.to_owned())),
        }
        is_continuation = line.ends_with('\\');
    }
    joined
        .into_iter()
        .map(|(number, line)| (number, without_comment(&line).trim().to_owned()))
        .filter(|(_, line)| !line.is_empty())
        .collect()
}

/// An option's value, in quotes if it needs them.
///
/// shlex would also quote `${VAR}` and most URLs, and would leave a ` #` to be cut as a comment.
pub fn quoted(value: &str) -> String {
    let is_special = |character: char| character.is_whitespace() || "'\"\\".contains(character);
    if !value.is_empty() && !value.starts_with(['#', '-']) && !value.contains(is_special) {
        return value.to_owned();
    }
    format!("'{}'", value.replace('\'', "'\\''").replace('#', "''#"))
}

/// A line for an error message: short, and without the credentials of its URLs.
pub(super) fn shown(line: &str) -> String {
    let mut parts = line.split("://");
    let mut safe = parts.next().unwrap_or_default().to_owned();
    for after_scheme in parts {
        let authority = after_scheme.split('/').next().unwrap_or_default();
        let host_start = authority.rfind('@').map_or(0, |at| at + 1);
        safe.push_str("://");
        safe.push_str(&after_scheme[host_start..]);
    }
    safe.chars().take(MAX_SHOWN_LENGTH).collect()
}

/// The normal form of PEP 503, if it is a name at all. Extras follow the same rules.
pub(crate) fn normal_name(name: &str) -> Option<String> {
    if name.is_empty() {
        return None;
    }
    let name = name.parse::<PackageName>().ok()?;
    Some(name.to_string())
}

/// Reads `a, b`, as it stands between brackets.
pub(super) fn parse_extras(list: &str) -> Result<Vec<String>, String> {
    list.split(',')
        .map(str::trim)
        .filter(|extra| !extra.is_empty())
        .map(|extra| normal_name(extra).ok_or_else(|| format!("`{extra}` cannot name an extra")))
        .collect()
}

/// Splits `path[a,b]` into the path and the extras.
pub(super) fn split_off_extras(text: &str) -> Result<(&str, Vec<String>), String> {
    match pep508_rs::split_extras(text) {
        Some((before, list)) => Ok((before, parse_extras(list.trim_matches(['[', ']']))?)),
        None => Ok((text, Vec::new())),
    }
}

/// A text that starts as `name[a,b]` does.
///
/// pep508_rs's parser of whole requirements refuses what pip adds to PEP 508, and panics on some
/// names, so it is given only the names.
pub(super) struct Named<'a> {
    pub name: String,
    pub extras: Vec<String>,
    pub rest: &'a str,
}

impl<'a> Named<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, String> {
        let is_in_name =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let after_name = text.trim_start_matches(is_in_name);
        let name = normal_name(&text[..text.len() - after_name.len()])
            .ok_or("a name must start and end with a letter or a digit")?;
        let mut rest = after_name.trim_start();
        let mut extras = Vec::new();
        if let Some(after_bracket) = rest.strip_prefix('[') {
            let (list, after_list) = after_bracket.split_once(']').ok_or("`]` is missing")?;
            extras = parse_extras(list)?;
            rest = after_list.trim_start();
        }
        Ok(Self { name, extras, rest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_and_cut() {
        let text = "# a \\\na==1 \\\n  --pre \\\n  # via b\n\nb#c  # d\ne\\";
        let expected = [(2, "a==1   --pre"), (6, "b#c"), (7, "e")];
        let expected = expected.map(|(number, line)| (number, line.to_owned()));
        assert_eq!(logical_lines(text), expected);
    }

    #[test]
    fn credentials_are_not_shown() {
        let line = "a @ git+https://me:secret@h.test/a@v1";
        assert_eq!(shown(line), "a @ git+https://h.test/a@v1");
    }
}
