//! What a choice of wheels answers.

use std::collections::BTreeMap;

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{Warning, WarningCode};

use crate::{evidence::CudaUse, package::Package};

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// By name, with those that are installed already and those that conda supplies.
    pub packages: Vec<Package>,
    /// Sources that can only be resolved once the other packages are in place.
    pub unresolved: Vec<Requirement>,
    /// What the resolver said when it failed on those.
    pub unresolved_failure: String,
    /// What each package is for, where that is anything in particular.
    pub uses: BTreeMap<String, CudaUse>,
    /// Why each package that the user should hear of is this build.
    pub reasons: BTreeMap<String, String>,
    /// For the named packages that are not the newest: what keeps the newest out.
    pub held_back: BTreeMap<String, String>,
    /// The wheels' CUDA major, if they agree on one and it is not that of conda's packages.
    pub differing_major: Option<u8>,
    pub warnings: Vec<Warning>,
    /// The constraints that keep the dependencies of unresolved sources on the same CUDA.
    pub(crate) constraints: Vec<String>,
}

impl Selection {
    /// Warns of each wheel that is older than `wanted`, since conda's `packages` could not move.
    pub fn note_held_back_by_conda(&mut self, wanted: &[Package], packages: &[String]) {
        for newer in wanted {
            let is_older =
                |taken: &&Package| taken.name == newer.name && taken.release() < newer.release();
            let (Some(taken), Some(version)) =
                (self.packages.iter().find(is_older), &newer.version)
            else {
                continue;
            };
            let reason = format!(
                "{version} needs another version of conda's {}",
                packages.join(", ")
            );
            let message = format!("{} is taken, since {reason}", taken.label());
            self.warnings
                .push(Warning::new(WarningCode::OlderVersion, message));
            self.reasons.insert(newer.name.clone(), reason.clone());
            self.held_back.insert(newer.name.clone(), reason);
        }
    }
}
