//! Why a source could not be installed, cut down to the lines that say so.

use std::path::PathBuf;

use gpuenv_store::DiskError;

const MAX_COMPILER_LINES: usize = 12;
const MAX_LAST_LINES: usize = 24;
/// A compiler's command line can fill the screen.
const MAX_LINE_LENGTH: usize = 300;
/// uv shows a running build's output only as its log, each line behind this word.
const LOG_MARK: &str = "DEBUG ";

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error(transparent)]
    Prefix(#[from] DiskError),
    #[error("{what} failed ({status})\n{}", excerpt(output))]
    Failed {
        what: String,
        status: String,
        /// All of it, without credentials.
        output: String,
        /// The file that holds `output`, if one could be written.
        log: Option<PathBuf>,
        /// The installed wheel that was being built again, if it was one.
        rebuilt: Option<String>,
    },
}

impl BuildError {
    /// Of an isolated build's failure and that of a second try in the environment, the one to show.
    /// The second tells more only if the first stopped at an import that the second got past.
    pub(super) fn or_if_it_got_further(self, second: Self) -> Self {
        let (Self::Failed { output, log, .. }, Self::Failed { output: later, .. }) =
            (&self, &second)
        else {
            return second;
        };
        let failed_import = output
            .lines()
            .find_map(|line| Some(&line[line.find("No module named")?..]));
        if failed_import.is_some_and(|failure| !later.contains(failure)) {
            return second;
        }
        // The second try has written its own output there.
        if let Some(log) = log {
            let _ = gpuenv_manifest::replace_file(log, output.as_bytes());
        }
        self
    }
}

/// The last thing that a running build has said.
pub(super) fn last_line(output: &str) -> &str {
    let lines = output
        .lines()
        .map(|line| line.strip_prefix(LOG_MARK).unwrap_or(line).trim());
    shortened(lines.rev().find(|line| !line.is_empty()).unwrap_or(""))
}

/// A compiler's errors come long before the end, which is a traceback of the tool that ran it.
fn excerpt(output: &str) -> String {
    let lines: Vec<_> = output
        .lines()
        .filter(|line| !line.starts_with(LOG_MARK) && !line.trim().is_empty())
        .collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(MAX_LAST_LINES));
    let mut shown = Vec::new();
    for line in earlier {
        let is_error = line.contains("error:") || line.contains("fatal");
        if is_error && !shown.contains(line) && shown.len() < MAX_COMPILER_LINES {
            shown.push(*line);
        }
    }
    if !earlier.is_empty() {
        shown.push("...");
    }
    let indented = shown
        .iter()
        .chain(last)
        .map(|line| format!("  {}", shortened(line)));
    indented.collect::<Vec<_>>().join("\n")
}

fn shortened(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_LINE_LENGTH)]
}
