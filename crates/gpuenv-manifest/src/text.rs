//! Reads text as editors save it: as UTF-8 or with a byte order mark, and with any line ends.

use std::{fs::File, io::Read, path::Path};

use encoding_rs::UTF_8;

use crate::error::{ManifestError, TextError};

/// In bytes, for a file that may be a lock.
pub const MAX_FILE_SIZE: u64 = 64 << 20;
/// In bytes, for any other file. Parsing TOML can take a hundred times its size in memory.
const MAX_TEXT_SIZE: u64 = 8 << 20;

const BYTE_ORDER_MARK: char = '\u{feff}';
const ZERO_WIDTH_SPACE: char = '\u{200b}';
const NO_BREAK_SPACE: char = '\u{a0}';
const DOS_END_OF_FILE: char = '\u{1a}';

pub fn read_text(path: &Path) -> Result<String, ManifestError> {
    read(path).map_err(|error| error.in_file(path))
}

/// As [`read_text`], with the higher limit that a lock needs.
pub fn read_lock_text(path: &Path) -> Result<String, ManifestError> {
    read_within(path, MAX_FILE_SIZE).map_err(|error| error.in_file(path))
}

pub(crate) fn read(path: &Path) -> Result<String, TextError> {
    read_within(path, MAX_TEXT_SIZE)
}

fn read_within(path: &Path, limit: u64) -> Result<String, TextError> {
    let file = File::open(path).map_err(TextError::new)?;
    let mut bytes = Vec::new();
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(TextError::new)?;
    from_bytes(&bytes, limit)
}

/// Turns a file's bytes into text with `\n` line ends. More than `limit` bytes are refused.
pub(crate) fn from_bytes(bytes: &[u8], limit: u64) -> Result<String, TextError> {
    if bytes.len() as u64 > limit {
        let cause = format!("it is larger than the limit of {} MiB", limit >> 20);
        return Err(TextError::new(cause));
    }
    // Pasting from a web page and joining files leave invisible characters behind.
    let (text, _, has_bad_bytes) = UTF_8.decode(bytes);
    let text = text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace([BYTE_ORDER_MARK, ZERO_WIDTH_SPACE], "")
        .replace(NO_BREAK_SPACE, " ")
        .trim_end_matches(DOS_END_OF_FILE)
        .to_owned();
    // A name in a comment is often in another encoding, and does no harm there.
    let is_garbled = |line: &str| {
        let before_comment = match line.split_once(" #") {
            _ if line.trim_start().starts_with('#') => "",
            Some((before, _)) => before,
            None => line,
        };
        line.contains('\0')
            || (has_bad_bytes && before_comment.contains(char::REPLACEMENT_CHARACTER))
    };
    if let Some(line) = first_line_where(&text, is_garbled) {
        let cause = "this is not UTF-8 text; save the file as UTF-8";
        return Err(TextError::at_line(line, cause));
    }
    Ok(text)
}

/// Each line with its number, counting from 1.
pub(crate) fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines())
}

/// The number of the first line that passes a test.
pub(crate) fn first_line_where(text: &str, test: impl Fn(&str) -> bool) -> Option<usize> {
    text.lines().position(test).map(|index| index + 1)
}

/// The number of the second line that passes a test, which is where a key is repeated.
pub(crate) fn second_line_where(text: &str, test: impl Fn(&str) -> bool) -> Option<usize> {
    let mut passing = numbered_lines(text).filter(|(_, line)| test(line));
    passing.nth(1).map(|(number, _)| number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lock_may_be_larger_than_eight_mebibytes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a\n".repeat((4 << 20) + 1)).unwrap();
        let error = read_text(file.path()).unwrap_err();
        assert_eq!(error.cause, "it is larger than the limit of 8 MiB");
        assert_eq!(read_lock_text(file.path()).unwrap().len(), (8 << 20) + 2);
    }
}
