//! The lines of a requirements file, as pip joins and cuts them.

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
