//! The ways in which a request can fail.

use std::collections::BTreeSet;

use crate::{problem::Problem, remedy::Remedy};

/// The hint for a request that needs a GPU on a target without one.
pub const NAME_A_GPU: &str =
    "name the machine that this is for with `--gpu`, as in `--gpu 12.4` or `--gpu 12.4,a100`";

#[derive(Debug, thiserror::Error)]
pub enum SolveError {
    #[error("no channel has a package named `{0}`")]
    NotFound(String),
    #[error("{message}")]
    Unsolvable { message: String, hint: String },
    /// It is not known whether there is an answer.
    #[error("{message}")]
    GaveUp { message: String, hint: String },
    /// The request and the target do not go together.
    #[error("{message}")]
    Target { message: String, hint: String },
}

impl SolveError {
    pub(crate) fn target(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Target {
            message: message.into(),
            hint: hint.into(),
        }
    }

    pub fn needs_gpu(what: &str) -> Self {
        Self::target(format!("{what}, and the target has no GPU"), NAME_A_GPU)
    }
}

/// An error of a solve, with the specs that it blames.
#[derive(Debug)]
pub struct SolveFailure {
    pub error: SolveError,
    /// The text of each of the problem's specs and pins that the error's message quotes in
    /// backticks. Each is listed once, in the problem's order.
    pub blamed: Vec<String>,
    /// Changes that may give an answer, the smallest first.
    pub remedies: Vec<Remedy>,
}

impl SolveFailure {
    /// `quoted` holds the names and specs that the message has in backticks. Some of those are
    /// packages' own dependencies, so only the ones that the problem states are blamed.
    pub(crate) fn new(error: SolveError, quoted: &[String], problem: &Problem) -> Self {
        let mut unlisted: BTreeSet<&String> = quoted.iter().collect();
        let mut blamed = Vec::new();
        for spec in problem.specs.iter().chain(&problem.pins) {
            if unlisted.remove(&spec.text) {
                blamed.push(spec.text.clone());
            }
        }
        Self {
            error,
            blamed,
            remedies: Vec::new(),
        }
    }
}
