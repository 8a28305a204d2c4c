//! Specs that hold only under a condition, as `b[when="python>=3.12"]` does.
//!
//! Such a spec is held back until the machine or an answer meets its condition. It is then in force
//! for good, so the rounds of solving come to an end.

use std::collections::BTreeSet;

use gpuenv_solve::Spec;
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord};

#[derive(Default)]
pub(super) struct Conditions {
    /// The texts of the specs whose conditions were met.
    met: BTreeSet<String>,
    held_back: Vec<Spec>,
    virtual_packages: Vec<GenericVirtualPackage>,
}

impl Conditions {
    /// Takes out the specs whose conditions are not known to be met.
    pub(super) fn hold_back(&mut self, specs: &mut Vec<Spec>) {
        let has_to_wait =
            |spec: &mut Spec| spec.matcher.condition.is_some() && !self.met.contains(&spec.text);
        self.held_back.extend(specs.extract_if(.., has_to_wait));
        for spec in specs {
            spec.matcher.condition = None;
        }
    }

    /// Returns whether the machine alone brings further specs into force.
    pub(super) fn note_machine(&mut self, virtual_packages: &[GenericVirtualPackage]) -> bool {
        self.virtual_packages = virtual_packages.to_vec();
        self.note_packages(&[])
    }

    /// Returns whether these packages bring further specs into force.
    pub(super) fn note_packages(&mut self, records: &[RepoDataRecord]) -> bool {
        let known = self.met.len();
        let is_met = |spec: &mut Spec| spec.is_condition_met(&self.virtual_packages, records);
        let newly_met = self.held_back.extract_if(.., is_met);
        self.met.extend(newly_met.map(|spec| spec.text));
        self.met.len() > known
    }
}
