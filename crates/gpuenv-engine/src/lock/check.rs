//! Tells whether a lock still matches the files that it was made from.

use gpuenv_manifest::lock::{Header, Locked};
use gpuenv_solve::{Spec, markers::Marker};

use super::{
    same_versions::Disagreement,
    scope::{LockRequest, Scope},
};
use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
};

/// Fails if [`crate::lock`] would have something to do. It reads no channel and writes nothing.
pub fn check_lock(engine: &Engine, request: &LockRequest) -> Result<()> {
    let scope = Scope::of(engine, request)?;
    let disagreement = match &scope.previous {
        Some(lock) if request.same_versions => Disagreement::first(&scope, &lock.entries)?,
        _ => None,
    };
    let on_cpu = || {
        scope
            .previous
            .as_ref()
            .filter(|_| request.require_gpu)
            .and_then(cpu_framework)
    };
    let Some(reason) = staleness(&scope)
        .or_else(on_cpu)
        .or_else(|| unlocked_dependency(&scope))
        .or(disagreement.map(|found| found.in_words))
    else {
        return Ok(());
    };
    let message = format!("{} is stale: {reason}", request.path.display());
    Err(Error::new(ErrorCode::StaleLock, message).hint("run the same command without `--check`"))
}

fn staleness(scope: &Scope) -> Option<String> {
    let wanted = &scope.header;
    let Some(lock) = &scope.previous else {
        return Some("it does not exist".into());
    };
    let header = lock.header.clone().unwrap_or_default();
    if header.targets != wanted.targets {
        return Some("it is for other targets".into());
    }
    if !header.inputs.keys().eq(wanted.inputs.keys()) {
        return Some("it is for other platforms".into());
    }
    for entry in &lock.entries {
        if let Some(spec) = first_unmet_spec(entry, wanted) {
            return Some(format!(
                "`{}` on {} has nothing for `{spec}`",
                entry.environment, entry.platform
            ));
        }
    }
    if header != *wanted {
        return Some("the file has changed since it was locked".into());
    }
    None
}

/// The first entry for a GPU that has the CPU build of a framework.
pub(crate) fn cpu_framework(lock: &gpuenv_manifest::lock::Lock) -> Option<String> {
    let facts = &gpuenv_model::facts::FACTS.packages;
    lock.entries.iter().find_map(|entry| {
        lock.header
            .as_ref()?
            .targets
            .get(&entry.environment)?
            .parse::<gpuenv_model::Target>()
            .ok()?
            .gpu_variant()
            .filter(|_| !entry.platform.is_osx())?;
        let kinds = gpuenv_solve::Kinds::of(&entry.records);
        let of_conda = kinds.variants().find(|(name, variant)| {
            *variant == gpuenv_model::Variant::Cpu
                && facts.frameworks.iter().any(|framework| framework == name)
        });
        let of_pip = entry.wheels.iter().find(|wheel| {
            wheel
                .version
                .as_ref()
                .is_some_and(|version| version.ends_with("+cpu"))
        });
        let name = of_conda
            .map(|(name, _)| name)
            .or(of_pip.map(|wheel| wheel.name.as_str()))?;
        Some(format!(
            "`{}` on {} has a CPU build of {name}",
            entry.environment, entry.platform
        ))
    })
}

/// The first dependency in the `pyproject.toml` of a folder that is asked for which an entry does not meet.
fn unlocked_dependency(scope: &Scope) -> Option<String> {
    let entries = &scope.previous.as_ref()?.entries;
    let asked = scope
        .inputs
        .iter()
        .flat_map(|(_, inputs)| inputs.wheel_requirements().unwrap_or_default().requirements);
    let folders = asked.filter_map(|requirement| requirement.local_folder());
    let files = folders.filter_map(|folder| {
        gpuenv_manifest::requirements::RequirementsFile::read(&folder.join("pyproject.toml")).ok()
    });
    let mut needed = files.flat_map(|file| {
        gpuenv_manifest::requirements::Requirements::from_section(&file.section)
            .unwrap_or_default()
            .requirements
    });
    let is_met_by = |entry: &Locked, requirement: &gpuenv_manifest::requirements::Requirement| {
        let wheel = entry
            .wheels
            .iter()
            .find(|wheel| Some(&wheel.name) == requirement.name.as_ref());
        match wheel {
            Some(wheel) => wheel
                .version
                .as_ref()
                .and_then(|text| text.parse().ok())
                .is_none_or(|version| requirement.specifiers.contains(&version)),
            None => entry
                .records
                .iter()
                .filter_map(gpuenv_pypi::CondaDistribution::guess)
                .any(|held| Some(&held.name) == requirement.name.as_ref()),
        }
    };
    let unmet = needed.find(|requirement| {
        requirement.marker.is_none() && !entries.iter().all(|entry| is_met_by(entry, requirement))
    })?;
    Some(format!(
        "it has nothing for `{}`, which a pyproject.toml asks for",
        unmet.line
    ))
}

fn first_unmet_spec(entry: &Locked, wanted: &Header) -> Option<Spec> {
    let texts = &wanted.inputs.get(entry.platform.as_str())?.specs;
    texts
        .iter()
        .filter_map(|text| text.parse::<Spec>().ok())
        .find(|spec| {
            let needs_a_package = Marker::of(spec).is_none() && !spec.name.starts_with("__");
            needs_a_package
                && spec.is_condition_met(&[], &entry.records)
                && !spec.matches_any(&entry.records)
        })
}
