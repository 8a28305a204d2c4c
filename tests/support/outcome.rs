//! What a finished command printed and returned.

use std::process::Command;

use serde_json::Value;

pub(crate) struct Outcome {
    /// `None` if a signal ended the command.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs the command to its end. A panic in it fails the test.
    #[track_caller]
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let outcome = Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        };
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }

    /// Standard output, followed by standard error.
    pub(crate) fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Standard output, which must be exactly one JSON document.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(document) => document,
            Err(error) => panic!("{error}: {}", self.text()),
        }
    }

    /// The codes of the warnings in a JSON report.
    #[track_caller]
    pub(crate) fn warnings(&self) -> Vec<String> {
        column(&self.json()["warnings"], "code")
    }

    /// The codes of the findings in `doctor`'s JSON report.
    #[track_caller]
    pub(crate) fn findings(&self) -> Vec<String> {
        column(&self.json()["findings"], "code")
    }

    /// The `name-version-build` of each package that a JSON report links.
    #[track_caller]
    pub(crate) fn linked(&self) -> Vec<String> {
        column(&self.json()["actions"]["LINK"], "dist_name")
    }

    /// The `name-version` of each wheel in one of a JSON report's lists, sorted.
    #[track_caller]
    pub(crate) fn wheels_under(&self, key: &str) -> Vec<String> {
        let report = self.json();
        let names = column(&report[key], "name");
        let versions = column(&report[key], "version");
        let mut wheels: Vec<String> = names
            .iter()
            .zip(&versions)
            .map(|(name, version)| format!("{name}-{version}"))
            .collect();
        wheels.sort();
        wheels
    }

    /// Asserts that the JSON report lacks this warning, whatever others it has.
    #[track_caller]
    pub(crate) fn does_not_warn_of(&self, code: &str) -> &Self {
        let is_given = self.warnings().iter().any(|warning| warning == code);
        assert!(!is_given, "{code:?} is in:\n{}", self.text());
        self
    }

    /// Asserts that the JSON report has this warning, perhaps among others.
    #[track_caller]
    pub(crate) fn warns_of(&self, code: &str) -> &Self {
        let warnings = self.warnings();
        assert!(
            warnings.iter().any(|warning| warning == code),
            "{code:?} is not among {warnings:?}"
        );
        self
    }

    /// Asserts that the JSON report is of a failure with this code.
    #[track_caller]
    pub(crate) fn has_error(&self, code: &str) -> &Self {
        assert_eq!(self.json()["error"], code, "{}", self.text());
        self
    }

    /// Asserts that standard output or standard error holds these words.
    #[track_caller]
    pub(crate) fn mentions(&self, words: &str) -> &Self {
        let text = self.text();
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
        self
    }
}

/// One key's text from each object of a JSON list.
pub(crate) fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap().to_owned())
        .collect()
}
