//! The list of the AMD code in a file or a package, and its verdict for a device.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    facts::{ROCM, RocmIndex},
    target_id::TargetId,
};

// The cache stores this type as JSON, so its fields are part of a stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AmdCode {
    pub targets: BTreeSet<TargetId>,
    /// Some code could not be read, or is kept in other files, so what is listed may not be all.
    pub incomplete: bool,
}

impl AmdCode {
    pub fn is_absent(&self) -> bool {
        self.targets.is_empty() && !self.incomplete
    }

    pub fn merge(&mut self, other: Self) {
        self.targets.extend(other.targets);
        self.incomplete |= other.incomplete;
    }

    pub fn names(&self) -> Vec<String> {
        let mut targets = Vec::from_iter(&self.targets);
        targets.sort_by_key(|target| (target.version().is_none(), target.version()));
        targets.into_iter().map(ToString::to_string).collect()
    }

    /// `None` without any code, or if unread code may serve the device.
    pub fn serves(&self, device: &TargetId) -> Option<bool> {
        if self.targets.iter().any(|code| code.runs_on(device)) {
            return Some(true);
        }
        let is_certain = !self.incomplete
            && !self.targets.is_empty()
            && !self.targets.iter().any(TargetId::is_unknown_family);
        is_certain.then_some(false)
    }

    /// Why one of the devices cannot run it, as a clause that follows a package's name.
    pub fn explain_unserved(&self, devices: &[TargetId]) -> Option<String> {
        let device = devices
            .iter()
            .find(|device| self.serves(device) == Some(false))?;
        let has_substitute = self
            .targets
            .iter()
            .any(|code| code.processor == ROCM.version_override.code);
        let advice = if has_substitute {
            device.override_advice()
        } else {
            String::new()
        };
        Some(format!(
            "has no kernels for {device}, only for {}{advice}",
            self.names().join(" ")
        ))
    }
}

impl RocmIndex {
    /// What its wheels are known to hold.
    pub fn code(&self) -> AmdCode {
        let names = self.processors.iter().flat_map(|text| text.split(' '));
        AmdCode {
            targets: names.filter_map(|name| name.parse().ok()).collect(),
            incomplete: self.processors.is_none(),
        }
    }

    pub fn may_serve(&self, devices: &[TargetId]) -> bool {
        self.code().explain_unserved(devices).is_none()
    }
}
