//! Explains one package of an answer.

use gpuenv_model::{Accelerator, CudaVersion, Variant, facts::FACTS};
use rattler_conda_types::RepoDataRecord;
use serde::Serialize;

use crate::{
    candidates::{
        dependency::DRIVER,
        evidence::Evidence,
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    explain::{
        diagnosis::diagnose_fallback,
        newness::{describe_hold, newness},
        outcome::{Newness, Outcome},
        reason::variant_reason,
        trace::Tracer,
    },
    graph::shortest_chain,
    policy::intent::Intent,
    search::viable::ViableCandidates,
};

#[derive(Debug, Serialize)]
pub struct Why {
    pub name: String,
    pub version: String,
    pub build: String,
    pub variant: Variant,
    pub toolkit: Option<CudaVersion>,
    /// The specs that ask for it directly.
    pub requested: Vec<String>,
    /// For each requested package that needs it, the shortest chain of names from there.
    pub needed_by: Vec<Vec<String>>,
    /// Why it counts as this variant.
    pub evidence: Option<String>,
    /// Why this variant was taken, and so what kept a GPU build out.
    pub reason: Option<String>,
    /// What kept a newer version out, if there is one.
    pub newer: Option<String>,
}

/// `records` are those of the answer. `why_not_cuda` takes the place of the usual reason.
pub(crate) fn describe_package(
    outcome: &Outcome<'_>,
    id: BuildId,
    records: &[RepoDataRecord],
    why_not_cuda: Option<String>,
) -> Why {
    let pool = outcome.pool;
    let mut evidence = None;
    let mut reason = None;
    if let Some(mut intent) = variant_intent(outcome, id) {
        evidence = Some(describe_evidence(pool, id));
        // That a variant is the installed one does not tell why it was chosen.
        intent.keeps_installed = false;
        reason = Some(why_not_cuda.unwrap_or_else(|| variant_reason(outcome, id, &intent, None)));
    }
    let specs = outcome.constraints.specs_of(id.name);
    Why {
        name: pool.name(id.name).to_owned(),
        version: pool.version_text(id).to_owned(),
        build: pool.build(id).listing.build.to_owned(),
        variant: outcome.policy.variant(id),
        toolkit: pool.class(id).toolkit,
        requested: specs.iter().map(|spec| spec.text.clone()).collect(),
        needed_by: chains_from_roots(outcome, id.name, records),
        evidence,
        reason,
        newer: why_not_newer(outcome, id),
    }
}

/// The package's intent, unless the build has no variant to explain.
fn variant_intent(outcome: &Outcome<'_>, id: BuildId) -> Option<Intent> {
    let intent = outcome.policy.intent(id.name)?;
    if outcome.policy.variant(id) == Variant::Neutral {
        return None;
    }
    Some(intent)
}

/// Whether the target has a GPU, and the package does without it only to keep its variant.
pub(crate) fn keeps_cpu_build(outcome: &Outcome<'_>, id: BuildId) -> bool {
    let keeps_installed = variant_intent(outcome, id).is_some_and(|intent| intent.keeps_installed);
    keeps_installed && !outcome.got_cuda_build(id.name) && outcome.constraints.has_gpu()
}

/// What kept the package from its CUDA build, if it fell back.
pub(crate) fn fallback_reason(outcome: &Outcome<'_>, name: NameId) -> Option<String> {
    let obstacle = outcome.fallbacks.get(&name)?;
    if outcome.got_cuda_build(name) {
        return None;
    }
    Some(diagnose_fallback(outcome, name, obstacle).in_one_line())
}

/// Why a kept CPU build is not a CUDA build, given the outcome of a request that names the package.
pub(crate) fn reason_once_named(outcome: &Outcome<'_>, name: NameId) -> Option<String> {
    if !outcome.got_cuda_build(name) {
        return fallback_reason(outcome, name);
    }
    Some("it keeps its installed variant; an install that names it switches it".into())
}

fn chains_from_roots(
    outcome: &Outcome<'_>,
    name: NameId,
    records: &[RepoDataRecord],
) -> Vec<Vec<String>> {
    let pool = outcome.pool;
    let roots = outcome.constraints.roots.keys();
    roots
        .filter(|root| **root != name)
        .filter_map(|root| shortest_chain(records, pool.name(*root), pool.name(name)))
        .collect()
}

/// Why a build is classed as it is, as a clause about it.
fn describe_evidence(pool: &CandidatePool<'_>, id: BuildId) -> String {
    let marker = FACTS.packages.version_marker.as_str();
    match pool.class(id).evidence {
        Evidence::PartOfCuda => "it is a part of CUDA".into(),
        Evidence::NeedsDriver => format!("it depends on `{DRIVER}`"),
        Evidence::Says(Accelerator::Rocm) if !pool.build(id).listing.build.contains("rocm") => {
            "it depends on ROCm".into()
        }
        Evidence::SaysCpu | Evidence::SaysCuda | Evidence::Says(_) => {
            let build = pool.build(id).listing.build;
            format!("its build, `{build}`, is marked as one")
        }
        Evidence::NeedsRuntime => {
            let library = pool
                .depends(id)
                .find(|dependency| dependency.on_cuda_part && dependency.name_text() != marker);
            let spec = library.map_or("", |dependency| dependency.text.as_str());
            format!("it depends on `{spec}`")
        }
        Evidence::Through(dependency) => {
            let spec = &pool.dependency(dependency).text;
            format!("it needs `{spec}`, which only CUDA builds satisfy")
        }
        Evidence::NeedsMarker => format!("it depends on `{marker}`"),
        Evidence::Nothing => "nothing ties it to CUDA".into(),
    }
}

/// What kept newer versions out. `None` if the chosen one is the newest.
fn why_not_newer(outcome: &Outcome<'_>, chosen: BuildId) -> Option<String> {
    let about_newest = why_not_newest(outcome, chosen)?;
    Some(match newness(outcome, chosen) {
        Newness::HeldBack { holders, newer } => {
            format!(
                "{about_newest}; {}",
                describe_hold(outcome, &holders, newer)
            )
        }
        _ => about_newest,
    })
}

fn why_not_newest(outcome: &Outcome<'_>, chosen: BuildId) -> Option<String> {
    let pool = outcome.pool;
    let policy = outcome.policy;
    if pool.age(chosen) == 0 {
        return None;
    }
    let mut newest: Vec<_> = pool
        .builds(chosen.name)
        .take_while(|id| pool.age(*id) == 0)
        .collect();
    let label = pool.label(*newest.first()?);
    let answer: Vec<_> = outcome.answer.values().copied().collect();
    if let Some(known_break) = outcome.constraints.known_break_against(newest[0], &answer) {
        return Some(format!("{label} is out, since {known_break}"));
    }
    let variant = policy.variant(chosen);
    newest.retain(|id| [variant, Variant::Neutral].contains(&policy.variant(*id)));
    if newest.is_empty() {
        return Some(format!("{label} has no {variant} build"));
    }

    let candidates = ViableCandidates::without_rules(outcome.ranking);
    let viable = candidates.viable_among(&newest);
    let traces = Tracer::new(&candidates).trace_all(&newest);
    if viable.is_empty()
        && let Some(trace) = traces.most_telling()
    {
        return Some(trace.in_one_line(pool));
    }
    let clause = why_passed_over(outcome, chosen, &viable);
    Some(format!("{label} {clause}"))
}

/// Why none of the viable builds of a newer version was taken, as a clause about that version.
fn why_passed_over(outcome: &Outcome<'_>, chosen: BuildId, viable: &[BuildId]) -> String {
    let pool = outcome.pool;
    let ranking = outcome.ranking;
    if let Some(demand) = outcome.demand_against(chosen.name, viable) {
        let dependent = pool.label(demand.dependent);
        format!(
            "is out, since {dependent} needs `{}`",
            demand.dependency.text
        )
    } else if viable
        .iter()
        .all(|id| ranking.rank(*id) > ranking.rank(chosen))
    {
        "ranks lower, by its channel, its `track_features` or its toolkit".into()
    } else {
        match newness(outcome, chosen) {
            Newness::Kept => "exists, and the installed version stays until it is updated",
            Newness::Newest => "cannot be installed on this target, even alone",
            Newness::Outranked => "suits this target less, or cannot be installed on it",
            Newness::HeldBack { .. } | Newness::Untested => "exists",
        }
        .into()
    }
}
