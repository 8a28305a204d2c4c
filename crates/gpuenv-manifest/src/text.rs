//! Reads text as editors save it: as UTF-8 or with a byte order mark, and with any line ends.

use std::{fs::File, io::Read, path::Path};

use encoding_rs::UTF_8;

use crate::error::{ManifestError, TextError};

/// In bytes.
pub const MAX_FILE_SIZE: u64 = 64 << 20;

const BYTE_ORDER_MARK: char = '\u{feff}';
const ZERO_WIDTH_SPACE: char = '\u{200b}';
const NO_BREAK_SPACE: char = '\u{a0}';
const DOS_END_OF_FILE: char = '\u{1a}';

pub fn read_text(path: &Path) -> Result<String, ManifestError> {
    read(path).map_err(|error| error.in_file(path))
}

pub(crate) fn read(path: &Path) -> Result<String, TextError> {
    let file = File::open(path).map_err(TextError::new)?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_SIZE + 1)
        .read_to_end(&mut bytes)
        .map_err(TextError::new)?;
    from_bytes(&bytes)
}

/// Turns a file's bytes into text with `\n` line ends.
pub(crate) fn from_bytes(bytes: &[u8]) -> Result<String, TextError> {
    if bytes.len() as u64 > MAX_FILE_SIZE {
        let cause = format!("it is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20);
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
