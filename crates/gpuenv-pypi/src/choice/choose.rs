//! The whole of a choice: the baseline, the search, and the judgement.

use gpuenv_manifest::requirements::{Requirement, Requirements};
use gpuenv_model::{Warning, WarningCode, facts::FACTS};

use super::{
    attempt::Attempts,
    explain::explain,
    local_versions,
    mend::{Mended, mend},
    obstacles, python,
    request::{ChoiceRequest, Selection},
    search::Search,
    spelling,
};
use crate::{
    error::PypiError,
    package::Package,
    resolver::{Resolution, Session, undated},
};

/// Resolves the requirements as pip would, whatever the target.
pub fn find_files(
    session: &Session<'_>,
    request: ChoiceRequest<'_>,
) -> Result<Vec<Package>, PypiError> {
    let baseline = Search::new(Attempts::new(session, request)?).baseline()?;
    Ok(baseline.resolution.packages)
}

/// Resolves the requirements to the wheels that suit the target best.
pub fn choose(session: &Session<'_>, request: ChoiceRequest<'_>) -> Result<Selection, PypiError> {
    crate::resolver::refresh_changed_folders(session, &request.requirements.requirements)?;
    python::with_best_python(session, request, &|session| {
        spelling::follow_target(request, &|request| choose_as_spelled(session, request))
    })
}

fn choose_as_spelled(
    session: &Session<'_>,
    request: ChoiceRequest<'_>,
) -> Result<Selection, PypiError> {
    // To learn what a source needs, the resolver would download a framework that its build asks
    // for. If the environment gets that framework, the source waits for it instead.
    let awaited = FACTS.toolchain.frameworks.values().filter(|name| {
        let mut conda = request.conda.iter();
        let mut kept = request.preferences.kept.iter();
        request.names(name)
            || conda.any(|distribution| distribution.name == **name)
            || kept.any(|wheel| wheel.name == **name)
    });
    let bans: Vec<_> = awaited.map(|name| format!("{name}<0")).collect();
    let selection = match choose_under(session, request, &bans) {
        // Only a source that was asked for can wait, and not one that another depends on.
        Err(PypiError::Unresolvable(explanation))
            if bans.iter().any(|ban| explanation.contains(ban)) =>
        {
            choose_under(session, request, &[])
        }
        outcome => outcome,
    }?;
    if session.network.options.require_hashes {
        require_hashes(request.requirements, &selection)?;
    }
    Ok(selection)
}

/// As pip's `--require-hashes`: whatever is fetched must be a file whose hash the user has listed.
fn require_hashes(requirements: &Requirements, selection: &Selection) -> Result<(), PypiError> {
    let has_hash = |requirement: &Requirement| {
        !requirement.hashes.is_empty()
            || requirement
                .location
                .as_ref()
                .is_some_and(|address| address.contains("sha256="))
    };
    let is_listed = |package: &Package| {
        let mut all = requirements
            .requirements
            .iter()
            .chain(&requirements.constraints);
        package.source.sha256().is_some()
            && all.any(|requirement| {
                requirement.name.as_ref() == Some(&package.name) && has_hash(requirement)
            })
    };
    let unlisted = selection
        .packages
        .iter()
        .filter(|package| package.is_new() && !is_listed(package));
    let mut names: Vec<_> = unlisted.map(Package::label).collect();
    names.extend(
        selection
            .unresolved
            .iter()
            .filter(|source| !has_hash(source))
            .map(|source| source.line.clone()),
    );
    if names.is_empty() {
        Ok(())
    } else {
        Err(PypiError::MissingHashes(names))
    }
}

fn choose_under(
    session: &Session<'_>,
    request: ChoiceRequest<'_>,
    build_constraints: &[String],
) -> Result<Selection, PypiError> {
    let mut attempts = Attempts::new(session, request)?;
    attempts.base.build_constraints = build_constraints.to_vec();
    let mut search = Search::new(attempts);
    let explanation = match search.baseline() {
        Ok(baseline) => {
            let best = search.best(&baseline)?;
            let best = local_versions::refine(&search.attempts, best)?;
            let best = super::device_wheels::add(&search, best)?;
            let Mended {
                answer: best,
                reasons,
                warnings,
            } = mend(&search.attempts, best)?;
            let limits = obstacles::limits_for(&search.attempts, &best);
            if limits.is_empty() {
                let mut selection = explain(&search, &baseline, &best, &reasons)?;
                selection.reasons.extend(reasons);
                selection.warnings.extend(warnings);
                if session.network.settings.exclude_newer.is_some() {
                    selection.warnings.extend(undated_warning(&best.resolution));
                }
                return Ok(selection);
            }
            let mut wanted = best.resolution.packages;
            wanted.retain(|package| package.is_new() && request.names(&package.name));
            return Err(PypiError::CondaInTheWay {
                explanation: "  they need other versions of conda's packages".into(),
                limits,
                wanted,
            });
        }
        Err(PypiError::Unresolvable(explanation)) => explanation,
        Err(error) => return Err(error),
    };

    let limits = obstacles::conda_limits(&search.attempts)?;
    if !limits.is_empty() {
        return Err(PypiError::CondaInTheWay {
            explanation,
            limits,
            wanted: Vec::new(),
        });
    }
    // Leaving a source for later would only put a conflict off until it has been built.
    let unresolved = if explanation.trim_start().starts_with("No solution found") {
        Vec::new()
    } else {
        obstacles::sources_needing_environment(&search.attempts)?
    };
    if unresolved.is_empty() {
        return Err(PypiError::Unresolvable(match search.indexes.skipped() {
            Some(skipped) => format!("{explanation}\n  {skipped}"),
            None => explanation,
        }));
    }
    let mut others: Requirements = request.requirements.clone();
    others.requirements.retain(|requirement| {
        unresolved
            .iter()
            .all(|source| source.line != requirement.line)
    });
    let mut selection = choose_as_spelled(
        session,
        ChoiceRequest {
            requirements: &others,
            ..request
        },
    )?;
    selection.unresolved.extend(unresolved);
    selection.unresolved_failure = explanation;
    Ok(selection)
}

fn undated_warning(resolution: &Resolution) -> Option<Warning> {
    let new = undated(resolution).filter(|package| package.is_new());
    let labels: Vec<_> = new.map(Package::label).collect();
    if labels.is_empty() {
        return None;
    }
    let message = format!(
        "`--exclude-newer` keeps these wheels, for which no index gives a date: {}",
        labels.join(", ")
    );
    Some(Warning::new(WarningCode::Undated, message))
}
