//! What an environment remembers of pip's requirements, and of the indexes that its wheels came from.

use std::path::Path;

use gpuenv_manifest::{
    Address, expand_variables,
    requirements::{Ground, PipOptions, ProjectIndex, Requirement, Requirements, quoted},
};
use gpuenv_prefix::state::{StoredWheel, WheelState};
use url::Url;

use crate::{
    indexes::{is_for_one_variant, is_pytorchs_index},
    package::is_pytorchs,
};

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

// Keeps each installed wheel tied to the index that it came from.
//
// After `pip install inhouse --index-url PRIVATE`, a later command that names no index must not take
// a newer `inhouse` from PyPI.

/// Where PyPI keeps its files.
const PYPI_FILES: &str = "https://files.pythonhosted.org/";

/// The ties of one wheel that was installed under the `earlier` options, for a command with the
/// options `now`. They are empty where that command would look in the right place first.
pub(super) fn ties_of(
    wheel: &StoredWheel,
    earlier: &PipOptions,
    now: &PipOptions,
    may_stay: bool,
) -> Vec<ProjectIndex> {
    let tie = |index: &String, is_guess| ProjectIndex {
        project: wheel.name.clone(),
        url: index.clone(),
        is_flat: false,
        marker: None,
        ground: Ground::Installed { is_guess, may_stay },
    };
    // PyTorch follows the target from one of its indexes to another.
    let indexes: Vec<_> = earlier
        .indexes()
        .filter(|index| {
            let follows_target = is_pytorchs_index(index, None)
                || (is_for_one_variant(index) && is_pytorchs(&wheel.name));
            !follows_target
        })
        .collect();
    let asked_first = now
        .first_indexes
        .iter()
        .chain(&now.extra_index_urls)
        .chain(&now.index_url)
        .next();
    match indexes.iter().find(|index| serves(index, &wheel.location)) {
        Some(home) if Some(*home) == asked_first && now.index_strategy.is_none() => Vec::new(),
        Some(home) => vec![tie(home, false)],
        None if wheel.location.starts_with(PYPI_FILES) || !wheel.location.starts_with("http") => {
            Vec::new()
        }
        // Some indexes keep their files on another host.
        None => {
            let unasked = indexes
                .into_iter()
                .filter(|index| now.indexes().all(|asked| asked != *index));
            unasked.map(|index| tie(index, true)).collect()
        }
    }
}

/// Whether a file lies below the index, or beside its `simple` folder, as most servers have it.
fn serves(index: &str, file: &str) -> bool {
    let index = expand_variables(index);
    let (Ok(index), Ok(file)) = (
        Url::parse(&index).or_else(|_| Url::from_file_path(&index)),
        Url::parse(file),
    ) else {
        return false;
    };
    let folder = index
        .path()
        .trim_end_matches('/')
        .trim_end_matches("/simple")
        .trim_end_matches("/+simple");
    (index.host(), index.port()) == (file.host(), file.port())
        && file.path().starts_with(&format!("{folder}/"))
}
