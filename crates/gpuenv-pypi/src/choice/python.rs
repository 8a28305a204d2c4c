//! Where the request leaves Python open, finds the newest that the wheels exist for.
//!
//! The resolver is asked about other versions without installing them. A better one is reported as
//! a limit on conda's `python`, and the caller solves again.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{WarningCode, facts::FACTS};

use super::{
    attempt::Attempts,
    request::{ChoiceRequest, Selection},
};
use crate::{
    error::{CondaLimit, IfAny, PypiError},
    package::{Package, Source},
    resolver::{Job, Session, Tools},
};

/// The oldest Python 3 that uv works with.
const OLDEST_MINOR: u64 = 8;

type Choose<'a> = &'a dyn Fn(&Session<'_>) -> Result<Selection, PypiError>;

pub(super) fn with_best_python(
    session: &Session<'_>,
    request: ChoiceRequest<'_>,
    choose: Choose<'_>,
) -> Result<Selection, PypiError> {
    if !request.leaves_python_open || request.fixed_conda.contains(&FACTS.packages.interpreter) {
        return choose(session);
    }
    let pythons = Pythons {
        session,
        request,
        current: session.tools.python_version.1,
    };
    // This comes first, since a build for the wrong Python may take minutes to fail.
    let named = request.named().map(|(_, requirement)| requirement.clone());
    let named: Vec<_> = named
        .filter(|requirement| requirement.location.is_none())
        .collect();
    if let Some(minor) = pythons.with_fewer_builds(&named)? {
        return Err(pythons.limit_to(minor));
    }

    let outcome = choose(session);
    let candidates = match &outcome {
        Ok(selection) if runs(selection) => {
            let unnamed = selection
                .packages
                .iter()
                .filter(|package| !request.names(&package.name));
            let sources = unnamed.filter_map(|package| as_source(package, selection));
            Vec::from_iter(pythons.with_fewer_builds(&Vec::from_iter(sources))?)
        }
        _ if may_be_pythons_fault(&outcome, session, &request) => {
            let count_on = |minor| {
                Ok::<_, PypiError>(
                    pythons
                        .builds(minor, &named)?
                        .map_or(usize::MAX, |builds| builds.len()),
                )
            };
            let here = count_on(pythons.current)?;
            let mut candidates = Vec::new();
            for minor in pythons.older() {
                if count_on(minor)? <= here {
                    candidates.push(minor);
                }
            }
            candidates
        }
        _ => Vec::new(),
    };
    for minor in candidates {
        match pythons.on(minor, choose) {
            Ok(selection) if runs(&selection) => return Err(pythons.limit_to(minor)),
            Err(PypiError::CondaInTheWay { .. }) => return Err(pythons.limit_to(minor)),
            Err(fault @ PypiError::IndexFailed(_)) => return Err(fault),
            _ => {}
        }
    }
    outcome
}

/// Each further Python costs a whole choice, so none is tried for a plain conflict or a misspelt name.
fn may_be_pythons_fault(
    outcome: &Result<Selection, PypiError>,
    session: &Session<'_>,
    request: &ChoiceRequest<'_>,
) -> bool {
    // A release that suits the target may be too old for this Python, unless a pin or a date has chosen it.
    let may_go_back = session.network.settings.exclude_newer.is_none();
    match outcome {
        Ok(selection) => {
            let mut refused = selection
                .warnings
                .iter()
                .filter_map(|warning| Some((warning.code, warning.unable_to_run.as_ref()?)));
            may_go_back
                && refused
                    .all(|(code, name)| code != WarningCode::KnownBreak && !request.pins(name))
        }
        Err(PypiError::Unsuitable { .. }) => may_go_back,
        Err(PypiError::Unresolvable(explanation)) => ["Python", "Failed to build"]
            .iter()
            .any(|sign| explanation.contains(sign)),
        Err(_) => false,
    }
}

fn runs(selection: &Selection) -> bool {
    !selection.has_refusal()
        && selection
            .warnings
            .iter()
            .all(|warning| warning.code != WarningCode::CpuFallback)
}

/// A requirement for this very release, if an index's source of it would be built.
fn as_source(package: &Package, selection: &Selection) -> Option<Requirement> {
    let Source::Build { location, .. } = &package.source else {
        return None;
    };
    let is_from_index = location.starts_with("http") && selection.unresolved.is_empty();
    Requirement::parse(
        &format!("{}=={}", package.name, package.version.as_ref()?),
        Path::new(""),
    )
    .ok()
    .filter(|_| is_from_index)
}

struct Pythons<'a> {
    session: &'a Session<'a>,
    request: ChoiceRequest<'a>,
    /// The minor version of conda's answer.
    current: u64,
}

impl Pythons<'_> {
    fn older(&self) -> impl Iterator<Item = u64> + use<> {
        (OLDEST_MINOR..self.current).rev()
    }

    fn on<T>(&self, minor: u64, work: impl FnOnce(&Session<'_>) -> T) -> T {
        let tools = Tools {
            python_version: (3, minor),
            is_other_python: minor != self.current,
            ..self.session.tools.clone()
        };
        work(&Session {
            tools: &tools,
            ..*self.session
        })
    }

    /// Those of the requirements that would have to be built. `None` if one does not exist at all.
    fn builds(
        &self,
        minor: u64,
        requirements: &[Requirement],
    ) -> Result<Option<Vec<Requirement>>, PypiError> {
        self.on(minor, |session| {
            let attempts = Attempts::new(session, self.request)?;
            let job = Job {
                requirements: requirements.to_vec(),
                other_lines: Vec::new(),
                no_deps: true,
                skip_metadata: true,
                ..attempts.base.clone()
            };
            let Some(answer) = attempts.run(job, None).if_any()? else {
                return Ok(None);
            };
            let is_source = |requirement: &&Requirement| {
                let package = requirement
                    .name
                    .as_ref()
                    .and_then(|name| answer.resolution.get(name));
                package.is_some_and(|package| matches!(package.source, Source::Build { .. }))
            };
            Ok(Some(
                requirements.iter().filter(is_source).cloned().collect(),
            ))
        })
    }

    /// The newest of the Pythons with the fewest builds, unless that is the current one.
    fn with_fewer_builds(&self, requirements: &[Requirement]) -> Result<Option<u64>, PypiError> {
        let here = self.builds(self.current, requirements)?;
        let mut fewest = here.as_ref().map_or(usize::MAX, Vec::len);
        let mut best = None;
        for minor in self.older() {
            if fewest == 0 {
                break;
            }
            // Many sources have no wheel for any Python, and asking about those alone is much quicker.
            if let Some(sources) = &here
                && self
                    .builds(minor, sources)?
                    .is_none_or(|builds| builds.len() == sources.len())
            {
                continue;
            }
            if let Some(builds) = self
                .builds(minor, requirements)?
                .filter(|builds| builds.len() < fewest)
            {
                (fewest, best) = (builds.len(), Some(minor));
            }
        }
        Ok(best)
    }

    fn limit_to(&self, minor: u64) -> PypiError {
        let python = &FACTS.packages.interpreter;
        PypiError::CondaInTheWay {
            explanation: format!(
                "  they have wheels for Python 3.{minor}, and not for 3.{}",
                self.current
            ),
            limits: vec![CondaLimit {
                distribution: format!("{python} 3.{}", self.current),
                package: python.clone(),
                spec: format!("{python} 3.{minor}.*"),
            }],
            wanted: Vec::new(),
        }
    }
}
