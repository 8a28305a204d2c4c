//! Rewrites what the files ask for, and notes each concession.

use std::{collections::BTreeSet, mem};

use gpuenv_channel::{ChannelError, redact};
use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::facts::FACTS;
use gpuenv_pypi::is_pytorchs_index;
use gpuenv_solve::Spec;
use gpuenv_store::distribution::normal_name;
use rattler_conda_types::Subdir;

use super::{
    concession::{Concession, Concessions, pins_build},
    foreign::{foreign_system, unconditional_wheel},
    ladder::ladders,
    search::least_concessions,
};
use crate::{
    channels::{ChannelList, ChannelOptions},
    engine::Engine,
    error::Result,
    inputs::Inputs,
    kernels::KernelCheck,
    solving::Solver,
};

/// Takes from each spec the channel that `--override-channels` leaves out.
pub(crate) fn drop_closed_channels(
    engine: &Engine,
    options: &ChannelOptions,
    inputs: &mut Inputs,
    concessions: &mut Concessions,
) -> Result<()> {
    let mut channels = ChannelList::gather(engine, options, &inputs.channels)?;
    for spec in &mut inputs.from_files {
        let shut_out = channels.admit_where_allowed(engine, &mut [spec.clone()])?;
        if !shut_out.is_empty()
            && let Some(from_anywhere) = Concession::Channel.apply(spec)
        {
            concessions.note(Concession::Channel, &spec.text);
            *spec = from_anywhere;
        }
    }
    Ok(())
}

/// `solver` is for these inputs as they are now. The specs of the command line stay as they are.
pub(crate) fn loosen_specs(
    solver: &Solver<'_>,
    kernels: &KernelCheck,
    inputs: &mut Inputs,
    concessions: &mut Concessions,
) -> Result<()> {
    // In a problem, a spec's text has no credentials.
    let key_of = |spec: &Spec| redact(&spec.text);
    let may_change = |spec: &&Spec| !inputs.just_added.contains(&normal_name(&spec.name));
    let from_files: BTreeSet<_> = inputs
        .from_files
        .iter()
        .filter(may_change)
        .map(key_of)
        .collect();
    let platform = solver.request.machine.platform;
    let needed = solver.examine(kernels, |catalog, problem| {
        let is_from_file = |spec: &Spec| from_files.contains(&key_of(spec));
        let ladders =
            ladders(catalog, problem, is_from_file, platform).map_err(ChannelError::from)?;
        Ok(least_concessions(catalog, problem, &ladders))
    })?;

    for spec in mem::take(&mut inputs.from_files) {
        match needed.get(&key_of(&spec)) {
            Some(concession) => {
                concessions.note(*concession, &spec.text);
                inputs.from_files.extend(concession.apply(&spec));
            }
            None => inputs.from_files.push(spec),
        }
    }
    Ok(())
}

/// Takes another system's wheels out of the pip sections, and tells whether there were any.
pub(crate) fn drop_foreign_wheels(
    inputs: &mut Inputs,
    platform: Subdir,
    concessions: &mut Concessions,
) -> bool {
    let is_foreign = |line: &mut String| {
        unconditional_wheel(line).is_some_and(|name| foreign_system(&name, platform).is_some())
    };
    let mut has_dropped = false;
    for section in &mut inputs.pip {
        for line in section.lines.extract_if(.., is_foreign) {
            concessions.note(Concession::Package, &line);
            has_dropped = true;
        }
    }
    has_dropped
}

/// Loosens the files' pins of `package` and of what moves with it: first their builds, and at a
/// later call their versions. Returns false if nothing is left to give up.
pub(crate) fn loosen_pins(
    engine: &Engine,
    inputs: &mut Inputs,
    package: &str,
    concessions: &mut Concessions,
) -> Result<bool> {
    for concession in [Concession::Build, Concession::Pin] {
        let of_conda = loosen_specs_of(inputs, package, concession, concessions);
        if loosen_wheels(engine, inputs, package, concession, concessions)? || of_conda {
            return Ok(true);
        }
    }
    Ok(false)
}

fn loosen_specs_of(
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
        drop_pytorchs_indexes(engine, &mut wheels.options, concessions);
    }
    let has_loosened = wheels != before;
    if has_loosened {
        inputs.loosened_wheels = Some(wheels);
    }
    Ok(has_loosened)
}

/// Each of these holds the builds for one CUDA, and gpuenv chooses among them itself.
pub(super) fn drop_pytorchs_indexes(
    engine: &Engine,
    options: &mut gpuenv_manifest::requirements::PipOptions,
    concessions: &mut Concessions,
) {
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
    dropped.extend(options.find_links.extract_if(.., |url| {
        url.contains("torch_stable") || url.contains("jax_cuda_releases")
    }));
    for url in &dropped {
        concessions.note(Concession::Index, url);
    }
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
