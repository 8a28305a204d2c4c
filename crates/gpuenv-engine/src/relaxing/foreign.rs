//! Tells that a file is old or from another system, for an error that offers `--relax`.

use gpuenv_manifest::pip::requirement_name;
use gpuenv_model::facts::FACTS;
use gpuenv_store::distribution::normal_name;
use rattler_conda_types::Subdir;

use super::concession::{minor_version, pins_build};
use crate::{
    error::{Error, ErrorCode},
    inputs::Inputs,
};

const MAX_NAMES_SHOWN: usize = 3;

/// The other system that alone has a use for the package, if there is one.
pub(super) fn foreign_system(name: &str, platform: Subdir) -> Option<&'static str> {
    let own = if platform.is_windows() {
        "Windows"
    } else if platform.is_osx() {
        "macOS"
    } else {
        "Linux"
    };
    FACTS
        .packages
        .system_of(name)
        .filter(|system| *system != own)
}

/// The wheel that a line of a pip section asks for whatever the system, in the normal form.
pub(super) fn unconditional_wheel(line: &str) -> Option<String> {
    if line.contains(';') {
        return None;
    }
    requirement_name(line).map(normal_name)
}

/// Adds what is wrong with the files to the error of their solve, where `--relax` may help.
pub(crate) fn offer(error: Error, inputs: &Inputs, platform: Subdir) -> Error {
    let findings = match error.code {
        ErrorCode::NotFound | ErrorCode::Unsolvable => {
            findings_in_specs(inputs, platform, error.code)
        }
        ErrorCode::Pip => {
            let lines = inputs.pip.iter().flat_map(|section| &section.lines);
            let names: Vec<_> = lines.filter_map(|line| unconditional_wheel(line)).collect();
            Vec::from_iter(origin(names.iter().map(String::as_str), platform))
        }
        _ => Vec::new(),
    };
    if findings.is_empty() {
        return error;
    }
    error.hint(format!(
        "the file {}; `--relax` loosens only the specs that do not solve here, and lists them",
        findings.join(" and ")
    ))
}

/// Each is a clause that follows "the file".
fn findings_in_specs(inputs: &Inputs, platform: Subdir, code: ErrorCode) -> Vec<String> {
    let specs = &inputs.from_files;
    let names = specs.iter().map(|spec| spec.name.as_str());
    let mut findings = Vec::from_iter(origin(names, platform));
    if specs.iter().any(pins_build) {
        findings.push("pins build strings, which hold for one system and channel".into());
    }
    if !findings.is_empty() {
        return findings;
    }
    if code == ErrorCode::NotFound && specs.iter().any(|spec| spec.matcher.channel.is_some()) {
        findings.push("ties packages to channels".into());
    }
    if code == ErrorCode::Unsolvable && specs.iter().any(|spec| minor_version(spec).is_some()) {
        findings.push("pins patch versions".into());
    }
    findings
}

fn origin<'a>(names: impl Iterator<Item = &'a str>, platform: Subdir) -> Option<String> {
    let foreign: Vec<_> = names
        .filter_map(|name| Some((name, foreign_system(name, platform)?)))
        .collect();
    let (_, system) = foreign.first()?;
    let shown: Vec<_> = foreign
        .iter()
        .filter(|(_, other)| other == system)
        .take(MAX_NAMES_SHOWN)
        .map(|(name, _)| format!("`{name}`"))
        .collect();
    Some(format!(
        "seems to come from {system} (it lists {})",
        shown.join(", ")
    ))
}
