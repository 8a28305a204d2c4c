//! The requirements of installed wheels that the environment does not meet.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;
use pep440_rs::Version;
use rattler_conda_types::RepoDataRecord;

use super::installed::{InstalledWheels, marker_values};
use crate::package::CondaDistribution;

pub struct UnmetRequirement {
    /// The wheel that has the requirement.
    pub wheel: String,
    /// A name and its specifiers.
    pub requirement: String,
    pub installed: Option<Version>,
}

impl InstalledWheels {
    /// Those of extras, and those that were left out on purpose, do not count.
    pub fn unmet_requirements(&self, records: &[RepoDataRecord]) -> Vec<UnmetRequirement> {
        let here = marker_values(records);
        let left_out = self.remembered().options.left_out;
        let mut unmet = Vec::new();
        for wheel in &self.wheels {
            let headers = wheel.metadata.lines().take_while(|line| !line.is_empty());
            let lines = headers.filter_map(|line| line.strip_prefix("Requires-Dist:"));
            // Without conda's Python, the values that a marker asks about are not known.
            let applies = |line: &&str| {
                line.split_once(';').is_none_or(|(_, marker)| {
                    !records.is_empty() && !marker.contains("extra") && !here.rules_out(marker)
                })
            };
            for requirement in lines
                .filter(applies)
                .filter_map(|line| Requirement::parse(line.trim(), Path::new("")).ok())
            {
                let Some(name) = requirement
                    .name
                    .as_ref()
                    .filter(|name| !left_out.contains(name))
                else {
                    continue;
                };
                let held = self
                    .get(name)
                    .or_else(|| self.of_conda.iter().find(|held| held.name() == name));
                let is_met = match held {
                    Some(held) => held
                        .version
                        .as_ref()
                        .is_none_or(|version| requirement.specifiers.contains(version)),
                    // Not every conda package has the metadata of the wheel that it stands for.
                    None => records
                        .iter()
                        .filter_map(CondaDistribution::guess)
                        .any(|guessed| guessed.name == *name),
                };
                if !is_met {
                    unmet.push(UnmetRequirement {
                        wheel: wheel.name().to_owned(),
                        requirement: format!("{name}{}", requirement.specifiers),
                        installed: held.and_then(|held| held.version.clone()),
                    });
                }
            }
        }
        unmet
    }
}
