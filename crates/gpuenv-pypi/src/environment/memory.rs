//! Requirements as an environment's state keeps them.

use std::path::Path;

use gpuenv_manifest::{
    Address,
    requirements::{PipOptions, Requirement, Requirements, quoted},
};
use gpuenv_prefix::state::{StoredWheel, WheelState};

use crate::indexes::is_pytorchs_index;

/// What one revision asked for.
pub fn requirements_in(state: &WheelState) -> Requirements {
    let mut requirements =
        Requirements::from_lines(&[state.options.as_slice(), &state.requirements].concat());
    requirements.constraints = Requirements::from_lines(&state.constraints).requirements;
    let options = &mut requirements.options;
    options.first_indexes.clone_from(&state.first_indexes);
    // A folder of wheels is often deleted once they are installed.
    let is_gone = |place: &String| Path::new(place).is_absolute() && !Path::new(place).exists();
    options.find_links.retain(|place| !is_gone(place));
    requirements
}

pub(super) fn to_state(requirements: &Requirements, installed: Vec<StoredWheel>) -> WheelState {
    let lines = |requirements: &[Requirement]| requirements.iter().map(stored_line).collect();
    let redacted = |lines: Vec<String>| {
        lines
            .iter()
            .map(|line| Address::public_line(line))
            .collect()
    };
    let mut options = requirements.options.clone();
    let first_indexes = std::mem::take(&mut options.first_indexes);
    WheelState {
        requirements: lines(&requirements.requirements),
        constraints: lines(&requirements.constraints),
        options: redacted(options.to_lines()),
        first_indexes: redacted(first_indexes),
        installed,
    }
}

/// The options that serve an earlier command's requirements and a later one's alike.
pub(super) fn for_both(earlier: PipOptions, later: PipOptions) -> PipOptions {
    let mut options = earlier.widened_by(later);
    // gpuenv finds it by itself, or the one that suits a later target.
    options
        .first_indexes
        .retain(|index| !is_pytorchs_index(index, None));
    options
}

fn stored_line(requirement: &Requirement) -> String {
    let mut line = Address::public_line(&requirement.line);
    for setting in &requirement.config_settings {
        line += &format!(" --config-settings {}", quoted(setting));
    }
    for hash in &requirement.hashes {
        line += &format!(" --hash=sha256:{hash}");
    }
    line
}
