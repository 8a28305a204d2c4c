//! Tables, sizes and counts.

use console::{Alignment, measure_text_width, pad_str};
use gpuenv_engine::Cleanup;

/// Rows with their columns aligned. A row's last cell may be of any length.
pub(crate) fn table(rows: &[Vec<String>]) -> String {
    let column_count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; column_count];
    for (_, padded_cells) in rows.iter().filter_map(|row| row.split_last()) {
        for (width, cell) in widths.iter_mut().zip(padded_cells) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect();
        lines.push(cells.join("  ").trim_end().to_owned());
    }
    lines.join("\n")
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        1_000_000..1_000_000_000 => format!("{:.0} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// "1 package", "2 packages", "2 dependencies".
pub(crate) fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}s"),
    }
}

/// "3 MB from /cache (2 unused packages)".
pub(crate) fn cleanup(cleanup: &Cleanup) -> String {
    let packages = count(cleanup.unused_packages, "unused package");
    format!(
        "{} from {} ({packages})",
        size(cleanup.bytes),
        cleanup.cache.display()
    )
}
