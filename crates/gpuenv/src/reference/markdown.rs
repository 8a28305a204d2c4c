//! The bits of Markdown that the pages share.

/// A table of two or more columns, followed by an empty line.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut text = format!("| {} |\n{}|\n", headings.join(" | "), "|---".repeat(N));
    for row in rows {
        let cells = row.map(|cell| cell.replace('|', "\\|"));
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text + "\n"
}

/// The words as code, with commas between them.
pub(super) fn code_list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<_> = words
        .into_iter()
        .map(|word| format!("`{}`", word.as_ref()))
        .collect();
    quoted.join(", ")
}
