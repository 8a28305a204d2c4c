//! What was asked of pip, in a form that holds on any platform and for any GPU.

use gpuenv_manifest::requirements::Requirement;

use super::installed::{InstalledWheel, InstalledWheels, by_name};
use crate::indexes::is_for_one_variant;

impl InstalledWheels {
    /// As [`Self::requested_lines`], at the installed releases, and without a choice of variant.
    pub fn portable_lines(&self) -> Vec<String> {
        let remembered = self.remembered();
        let mut options = remembered.options;
        options.index_url.take_if(|url| is_for_one_variant(url));
        options
            .extra_index_urls
            .retain(|url| !is_for_one_variant(url));
        options.first_indexes.retain(|url| !is_for_one_variant(url));

        options
            .project_indexes
            .retain(|tie| !is_for_one_variant(&tie.url));
        let mut lines = options.to_lines();
        for requirement in &remembered.requirements {
            lines.push(self.at_installed_release(requirement));
        }
        for wheel in self.installed_by_hand() {
            lines.push(match &wheel.origin {
                Some(origin) => origin.line.clone(),
                None => pinned(wheel, &[]),
            });
        }
        lines
    }

    fn at_installed_release(&self, requirement: &Requirement) -> String {
        let (None, Some(wheel)) = (&requirement.location, self.meeting(requirement)) else {
            return requirement.line.clone();
        };
        let line = pinned(wheel, &requirement.extras);
        match &requirement.marker {
            Some(marker) => format!("{line} ; {marker}"),
            None => line,
        }
    }
}

/// A local part such as `+cu126` names one variant, and so is left out.
fn pinned(wheel: &InstalledWheel, extras: &[String]) -> String {
    let specifier = match wheel.version.clone() {
        Some(version) => format!("=={}", version.without_local()),
        None => String::new(),
    };
    by_name(wheel.name(), extras, &specifier)
        .map_or_else(|| wheel.name().to_owned(), |requirement| requirement.line)
}
