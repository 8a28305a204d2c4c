//! Replaces the markers that no channel has by what they mean, so that they work on every channel.

use gpuenv_model::facts::FACTS;

use crate::{candidates::pool::CandidatePool, markers::Marker, spec::Spec};

/// The translated specs. They are sorted, so that no answer depends on the request's order.
pub(super) fn translate_markers(specs: &[Spec], pool: &CandidatePool<'_>) -> Vec<Spec> {
    let mut translated: Vec<_> = specs
        .iter()
        .filter_map(|spec| translate(spec, pool))
        .collect();
    translated.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| a.text.cmp(&b.text)));
    translated
}

/// `None` for a `cpuonly` that no channel has, which only sets the target.
fn translate(spec: &Spec, pool: &CandidatePool<'_>) -> Option<Spec> {
    let Some(marker) = Marker::of(spec) else {
        return Some(spec.clone());
    };
    if has_matching_build(spec, pool) {
        return Some(spec.clone());
    }
    if marker == Marker::Cpu {
        return None;
    }
    let version = wanted_version(spec, marker);
    let packages = &FACTS.packages;
    for name in [&packages.version_marker, &packages.old_version_marker] {
        if let Ok(mut meaning) = format!("{name} {version}").parse::<Spec>()
            && has_matching_build(&meaning, pool)
        {
            // Messages quote the spec as the user wrote it.
            meaning.text = spec.text.clone();
            return Some(meaning);
        }
    }
    Some(spec.clone())
}

/// The CUDA versions that a marker asks for, as a version spec.
fn wanted_version(spec: &Spec, marker: Marker) -> String {
    // The version of a package such as `cuda100` is its own, and not CUDA's.
    let is_numbered = FACTS.packages.numbered_marker(&spec.name).is_some();
    if !is_numbered && let Some(version) = &spec.matcher.version {
        return version.to_string();
    }
    match marker.version() {
        Some(version) => format!("{version}.*"),
        None => "*".to_owned(),
    }
}

fn has_matching_build(spec: &Spec, pool: &CandidatePool<'_>) -> bool {
    pool.find(&spec.name)
        .is_some_and(|name| !pool.matching_spec(name, &spec.matcher).is_empty())
}
