//! The day on which a project's file was written, and the Python that people used then.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use jiff::{Timestamp, tz::TimeZone};

/// Python 3.N has come out in October of this year plus N, since 3.8.
const PYTHON_EPOCH: i16 = 2011;
const OCTOBER: i8 = 10;
/// The oldest that wheels can be resolved for.
const OLDEST_MINOR: i16 = 8;

/// What Git prints, if it is there and the folder is in a repository.
pub(super) fn git(folder: &Path, arguments: &[&str], files: &[String]) -> Option<String> {
    let mut command = Command::new("git");
    // A repository's own settings could name a program for this.
    command.args([
        "--no-optional-locks",
        "--literal-pathspecs",
        "-c",
        "core.fsmonitor=false",
        "-c",
        "log.showSignature=false",
    ]);
    let output = command
        .args(arguments)
        .arg("--")
        .args(files)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The time of the last commit to any of the files. There is none if one has uncommitted changes.
pub(super) fn last_commit(folder: &Path, files: &[String]) -> Option<Timestamp> {
    if !git(folder, &["status", "--porcelain"], files)?.is_empty() {
        return None;
    }
    git(folder, &["log", "-1", "--format=%cI"], files)?
        .parse()
        .ok()
}

/// The minor version of the newest Python that was a year old at that time.
pub(super) fn settled_python(time: Timestamp) -> i16 {
    let day = time.to_zoned(TimeZone::UTC);
    (day.year() - 1 - PYTHON_EPOCH - i16::from(day.month() <= OCTOBER)).max(OLDEST_MINOR)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_python_counts_from_a_year_after_its_release() {
        for (day, minor) in [
            ("2016-01-01", 8),
            ("2023-06-01", 10),
            ("2023-11-01", 11),
            ("2027-01-02", 14),
        ] {
            assert_eq!(
                super::settled_python(format!("{day}T00:00:00Z").parse().unwrap()),
                minor,
                "{day}"
            );
        }
    }
}
