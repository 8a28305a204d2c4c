//! Gives up the pins that hold a package at a build which cannot run on the target.

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::facts::FACTS;
use gpuenv_pypi::is_pytorchs_index;

use super::concession::{Concession, Concessions, pins_build};
use crate::{engine::Engine, error::Result, inputs::Inputs};

/// Loosens the files' pins of `package` and of what moves with it: first their builds, and at a
/// later call their versions. Returns false if nothing is left to give up.
pub(crate) fn loosen_pins(
    engine: &Engine,
    inputs: &mut Inputs,
    package: &str,
    concessions: &mut Concessions,
) -> Result<bool> {
    for concession in [Concession::Build, Concession::Pin] {
        let of_conda = loosen_specs(inputs, package, concession, concessions);
        if loosen_wheels(engine, inputs, package, concession, concessions)? || of_conda {
            return Ok(true);
        }
    }
    Ok(false)
}

fn loosen_specs(
    inputs: &mut Inputs,
    package: &str,
    concession: Concession,
    concessions: &mut Concessions,
) -> bool {
    let facts = &FACTS.packages;
    let mut has_loosened = false;
    for spec in &mut inputs.from_files {
        let name = &spec.name;
        let is_involved = name == package
            || facts.frameworks.contains(name)
            || facts.indexed_wheels.contains(name)
            || facts.is_version_marker(name);
        let is_pinned = match concession {
            Concession::Build => pins_build(spec),
            _ => spec.matcher.version.is_some(),
        };
        if is_involved
            && is_pinned
            && let Some(loosened) = concession.apply(spec)
        {
            concessions.note(concession, &spec.text);
            *spec = loosened;
            has_loosened = true;
        }
    }
    has_loosened
}

fn loosen_wheels(
    engine: &Engine,
    inputs: &mut Inputs,
    package: &str,
    concession: Concession,
    concessions: &mut Concessions,
) -> Result<bool> {
    let before = inputs.wheel_requirements()?;
    let mut wheels = before.clone();
    let with_pytorch = FACTS.packages.indexed_wheels.contains(package);
    for requirement in wheels
        .requirements
        .iter_mut()
        .chain(&mut wheels.constraints)
    {
        let name = requirement.name.as_deref().unwrap_or_default();
        let is_its_part = |name| {
            FACTS.packages.indexed_wheels.contains(name)
                || FACTS.packages.index_libraries.contains(name)
        };
        let is_involved = name == package || (with_pytorch && is_its_part(name));
        if is_involved && let Some(loosened) = loosened(requirement, concession) {
            concessions.note(concession, &requirement.line);
            *requirement = loosened;
        }
    }
    if with_pytorch {
        // Each of these holds the builds for one CUDA, and gpuenv chooses among them itself.
        let options = &mut wheels.options;
        let is_pytorchs =
            |url: &str| is_pytorchs_index(url, engine.settings().pytorch_wheel_url.as_deref());
        let mut dropped = Vec::from_iter(options.index_url.take_if(|url| is_pytorchs(url)));
        dropped.extend(
            options
                .extra_index_urls
                .extract_if(.., |url| is_pytorchs(url)),
        );
        dropped.extend(
            options
                .project_indexes
                .extract_if(.., |tie| is_pytorchs(&tie.url))
                .map(|tie| tie.url),
        );
        dropped
            .iter()
            .for_each(|url| concessions.note(Concession::Index, url));
    }
    let has_loosened = wheels != before;
    if has_loosened {
        inputs.loosened_wheels = Some(wheels);
    }
    Ok(has_loosened)
}

/// `None` if the requirement has no such pin.
fn loosened(requirement: &Requirement, concession: Concession) -> Option<Requirement> {
    let written = requirement.specifiers.to_string();
    let kept = match concession {
        Concession::Build => written.split_once('+')?.0,
        _ if written.is_empty() => return None,
        _ => "",
    };
    requirement.with_specifiers(kept)
}
