//! The entry points that solve: they build the layers, run the search and have it explained.

use std::{collections::BTreeMap, time::Instant};

use gpuenv_index::Catalog;

use crate::{
    candidates::{ids::NameId, package::InstalledRecords, pool::CandidatePool},
    error::{SolveError, SolveFailure},
    explain::{
        fallback::explain_fallback,
        outcome::Outcome,
        report::{records, report},
        trial::{Effort, Trials},
        unsolvable::{explain_unsolvable, refuse_cuda_variant_without_gpu},
        why::{Why, describe_package, fallback_reason, keeps_cpu_build, reason_once_named},
    },
    policy::{constraints::HardConstraints, ranking::Ranking, variant_policy::VariantPolicy},
    problem::Problem,
    search::{resolver::Resolver, rules::Answer, selection::Selection, viable::ViableCandidates},
    solution::Solution,
};

/// Chooses the packages for a problem.
///
/// It tells `progress` what it is looking for, as in "a newer version of numpy".
pub fn solve(
    catalog: &Catalog<'_>,
    problem: &Problem,
    progress: &dyn Fn(&str),
) -> Result<Solution, SolveFailure> {
    with_outcome(catalog, problem, Effort::Brief, progress, report)
}

/// Finds out what a problem would give, and spends no solve on the reasons.
pub fn rehearse(catalog: &Catalog<'_>, problem: &Problem) -> Option<Solution> {
    with_outcome(catalog, problem, Effort::None, &|_| {}, report).ok()
}

/// Solves the problem and explains one package of the answer. `None` if the answer lacks it.
pub fn why(
    catalog: &Catalog<'_>,
    problem: &Problem,
    package: &str,
) -> Result<Option<Why>, SolveError> {
    let explained = with_outcome(catalog, problem, Effort::Thorough, &|_| {}, |outcome| {
        explain_package(catalog, outcome, package)
    });
    explained.map_err(|failure| failure.error)
}

/// Builds the layers, searches, and lets `read` look at the outcome. Each layer borrows the one
/// before, so the outcome cannot be returned.
fn with_outcome<T>(
    catalog: &Catalog<'_>,
    problem: &Problem,
    effort: Effort,
    progress: &dyn Fn(&str),
    read: impl FnOnce(&Outcome<'_>) -> Result<T, SolveFailure>,
) -> Result<T, SolveFailure> {
    let started = Instant::now();
    progress("a first answer");
    let resolver = Resolver::default();
    let installed = InstalledRecords::new(&problem.installed);
    let pool = CandidatePool::new(catalog, &installed).for_target(&problem.target);
    let constraints = HardConstraints::new(&pool, problem)?;
    let policy = VariantPolicy::new(&constraints);
    let ranking = Ranking::new(&policy);
    let trials = Trials::new(&pool, problem, effort, best_answer);

    let searched = run_selection(&ranking, &resolver, &trials, progress);
    tracing::debug!(
        attempts = resolver.attempts(),
        solved = searched.is_ok(),
        ms = started.elapsed().as_millis(),
        "selection"
    );
    resolver
        .verdict(problem.solver)
        .map_err(|error| SolveFailure::new(error, &[], problem))?;
    let outcome = searched?;
    progress("the reasons for the choices");
    read(&outcome)
}

/// Finds a first answer, and then applies the preferences one by one.
fn run_selection<'a>(
    ranking: &'a Ranking<'a>,
    resolver: &'a Resolver,
    trials: &'a Trials<'a>,
    progress: &dyn Fn(&str),
) -> Result<Outcome<'a>, SolveFailure> {
    let candidates = ViableCandidates::without_rules(ranking);
    refuse_cuda_variant_without_gpu(&candidates)?;
    let mut selection = match Selection::start(&candidates, resolver) {
        Ok(selection) => selection,
        Err(conflict) => {
            let problem = candidates.constraints.problem;
            resolver
                .verdict(problem.solver)
                .map_err(|error| SolveFailure::new(error, &[], problem))?;
            progress("the cause of a conflict");
            return Err(explain_unsolvable(&candidates, trials, conflict));
        }
    };

    let mut fallbacks = BTreeMap::new();
    while let Some(step) = selection.next_step() {
        progress(&step.describe(candidates.pool));
        if let Some(fallback) = selection.apply(step) {
            fallbacks.insert(fallback.name, explain_fallback(ranking, &fallback));
        }
    }
    Ok(Outcome::new(
        ranking,
        selection.into_answer(),
        fallbacks,
        trials,
    ))
}

/// The same selection with nothing explained, for a trial.
fn best_answer<'a>(ranking: &'a Ranking<'a>, resolver: &'a Resolver) -> Option<Answer> {
    let candidates = ViableCandidates::without_rules(ranking);
    let mut selection = Selection::start(&candidates, resolver).ok()?;
    while let Some(step) = selection.next_step() {
        selection.apply(step);
    }
    Some(selection.into_answer())
}

fn explain_package(
    catalog: &Catalog<'_>,
    outcome: &Outcome<'_>,
    package: &str,
) -> Result<Option<Why>, SolveFailure> {
    let name = outcome.pool.find(package);
    let Some(id) = name.and_then(|name| outcome.chosen(name)) else {
        return Ok(None);
    };
    let records = records(outcome)?;
    let why_not_cuda = if keeps_cpu_build(outcome, id) {
        try_naming(catalog, outcome, id.name)
    } else {
        fallback_reason(outcome, id.name)
    };
    Ok(Some(describe_package(outcome, id, &records, why_not_cuda)))
}

/// An installed CPU build is kept without trying a CUDA one. A second solve that names the package
/// shows what would stand in a CUDA build's way.
fn try_naming(catalog: &Catalog<'_>, outcome: &Outcome<'_>, name: NameId) -> Option<String> {
    let mut problem = outcome.constraints.problem.clone();
    problem.named = [outcome.pool.name(name).to_owned()].into();
    // The catalog and the installed records are the same, so `name` is valid in both solves.
    let reason = with_outcome(catalog, &problem, Effort::Thorough, &|_| {}, |named| {
        Ok(reason_once_named(named, name))
    });
    reason.ok().flatten()
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use gpuenv_index::{BlockWriter, Damaged, Source};
    use gpuenv_model::Target;
    use serde_json::json;

    use super::*;

    /// Each package has versions 1 and 2, and `app` needs `lib >=2`.
    fn block_of(name: &str) -> Vec<u8> {
        let depends = if name == "app" {
            vec!["lib >=2"]
        } else {
            Vec::new()
        };
        let mut block = BlockWriter::default();
        for version in ["1", "2"] {
            let record = json!({
                "name": name,
                "version": version,
                "build": "0",
                "depends": depends,
            });
            let text = record.to_string();
            let file = format!("{name}-{version}-0.conda");
            block.push(&file, &serde_json::from_str(&text).unwrap());
        }
        block.finish()
    }

    fn catalog() -> Catalog<'static> {
        let source = Source {
            channel: "file:///c/".into(),
            priority: 0,
            subdir: "noarch".into(),
            packages: "file:///c/noarch/".parse().unwrap(),
        };
        let roots = ["app", "lib", "other"].map(String::from);
        let catalog = Catalog::gather(vec![source], roots, |names| {
            let blocks = names
                .iter()
                .map(|name| (name.clone(), 0, Cow::Owned(block_of(name))));
            Ok::<_, Damaged>(blocks.collect())
        });
        catalog.unwrap()
    }

    /// The blamed specs of a request that fails. They must be exactly those in its message.
    fn blamed(specs: &[&str], pins: &[&str]) -> Vec<String> {
        let parsed = specs.iter().map(|text| text.parse().unwrap()).collect();
        let mut problem = Problem::new(parsed, Target::None, Vec::new());
        problem.pins = pins.iter().map(|text| text.parse().unwrap()).collect();
        let failure = solve(&catalog(), &problem, &|_| {}).unwrap_err();

        let message = failure.error.to_string();
        for spec in problem.specs.iter().chain(&problem.pins) {
            let is_quoted = message.contains(&format!("`{spec}`"));
            assert_eq!(failure.blamed.contains(&spec.text), is_quoted, "{message}");
        }
        failure.blamed
    }

    #[test]
    fn a_spec_that_nothing_matches_is_blamed() {
        assert_eq!(blamed(&["lib=3", "other=1"], &[]), ["lib=3"]);
    }

    #[test]
    fn both_specs_of_a_conflict_are_blamed() {
        assert_eq!(
            blamed(&["app=2", "lib=1", "other=1"], &[]),
            ["app=2", "lib=1"]
        );
    }

    #[test]
    fn a_pin_and_a_bare_name_are_blamed() {
        assert_eq!(blamed(&["app", "other"], &["lib=1"]), ["app", "lib=1"]);
    }

    #[test]
    fn an_unknown_name_is_blamed() {
        assert_eq!(blamed(&["absent", "other"], &[]), ["absent"]);
    }
}
