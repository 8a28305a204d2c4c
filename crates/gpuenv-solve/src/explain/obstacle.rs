//! A few lines that name what stands in a package's way, and the way round it.

use gpuenv_model::CudaVersion;

use crate::{
    candidates::ids::NameId,
    error::{SolveError, SolveFailure},
    policy::constraints::HardConstraints,
    problem::Problem,
    remedy::Remedy,
};

/// Some text of a message, with what it has in backticks. A failure's blamed specs come from those.
#[derive(Debug, Clone)]
pub(crate) struct Line {
    pub text: String,
    pub quoted: Vec<String>,
}

impl Line {
    pub(crate) fn plain(text: String) -> Self {
        Self {
            text,
            quoted: Vec::new(),
        }
    }

    /// A line that has one name or spec in backticks.
    pub(crate) fn quoting(text: String, quoted: &str) -> Self {
        Self {
            text,
            quoted: vec![quoted.to_owned()],
        }
    }

    /// Lists the request's specs on these names, as in "`a`, `b` and `c`".
    pub(crate) fn listing_specs(constraints: &HardConstraints<'_>, names: &[NameId]) -> Self {
        let quoted: Vec<_> = names
            .iter()
            .flat_map(|name| constraints.specs_of(*name))
            .map(|spec| spec.text.clone())
            .collect();
        let items: Vec<_> = quoted.iter().map(|spec| format!("`{spec}`")).collect();
        let text = match items.split_last() {
            Some((last, others)) if !others.is_empty() => {
                format!("{} and {last}", others.join(", "))
            }
            _ => items.concat(),
        };
        Self { text, quoted }
    }
}

/// Why a package has no acceptable build.
#[derive(Debug, Clone)]
pub(crate) struct Obstacle {
    pub headline: Line,
    pub details: Vec<Line>,
    pub hint: String,
    /// The cause in one clause, for a warning that has named the package.
    pub brief: String,
    /// Whether the headline blames the driver or a device.
    pub is_hardware: bool,
    /// The oldest driver that would let a further build run. Whether that helps is not yet known.
    pub needed_driver: Option<CudaVersion>,
    pub remedies: Vec<Remedy>,
}

impl Obstacle {
    pub(crate) fn new(headline: Line, details: Vec<Line>, hint: String) -> Self {
        Self {
            brief: headline.text.clone(),
            headline,
            details,
            hint,
            is_hardware: false,
            needed_driver: None,
            remedies: Vec::new(),
        }
    }

    /// The headline, the details and the hint in one line, for `why`.
    pub(crate) fn in_one_line(&self) -> String {
        let mut parts = vec![self.headline.text.trim()];
        for line in &self.details {
            parts.push(line.text.trim());
        }
        format!("{}. To get round it: {}", parts.join("; "), self.hint)
    }

    /// The headline, with the details below it.
    pub(crate) fn message(&self) -> Line {
        let mut message = self.headline.clone();
        for line in &self.details {
            message.text.push_str("\n  ");
            message.text.push_str(&line.text);
            message.quoted.extend_from_slice(&line.quoted);
        }
        message
    }

    pub(crate) fn into_failure(self, problem: &Problem) -> SolveFailure {
        let Line { text, quoted } = self.message();
        let error = SolveError::Unsolvable {
            message: text,
            hint: self.hint,
        };
        let mut failure = SolveFailure::new(error, &quoted, problem);
        failure.remedies = self.remedies;
        failure
    }
}
