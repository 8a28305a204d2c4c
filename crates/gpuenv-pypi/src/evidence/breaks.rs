//! Finds the pairs of wheels that their metadata allows, and that are known not to work together.

use gpuenv_manifest::pip::requirement_name;
use gpuenv_model::{Target, facts::FACTS};

use super::libraries::is_among;
use crate::package::Package;

/// A wheel beside a version of another that it does not work with.
pub struct Break<'a> {
    pub wheel: &'a Package,
    pub other: &'a Package,
    /// The requirement that the wheel should have had, such as `numpy<2`.
    pub needs: String,
    /// Nothing of the wheel runs.
    pub is_fatal: bool,
    reason: &'static str,
}

impl Break<'_> {
    pub fn message(&self) -> String {
        format!(
            "{} {}: it needs `{}`, and there is {}",
            self.wheel.label(),
            self.reason,
            self.needs,
            self.other.label()
        )
    }
}

pub fn breaks_among<'a>(packages: &'a [Package], target: &Target) -> Vec<Break<'a>> {
    let devices = target.gpu().into_iter().flat_map(|gpu| &gpu.devices);
    let card_toolkit = devices
        .map(|device| FACTS.first_toolkit_of_generation(*device))
        .max();
    let card_toolkit = card_toolkit.map_or("0".to_owned(), |toolkit| toolkit.to_string());
    let named = |name: &str| packages.iter().find(|package| package.name == name);
    let mut breaks = Vec::new();
    for row in &FACTS.wheel_breaks {
        let find = || {
            let wheel = named(&row.project)?;
            let release = wheel
                .release()
                .filter(|release| is_among(release, &row.versions))?;
            let needs = row
                .needs
                .replace("{version}", &release.to_string())
                .replace("{card_toolkit}", &card_toolkit);
            let other = named(requirement_name(&needs)?)?;
            let is_met = is_among(&other.release()?, needs.strip_prefix(&other.name)?);
            (!is_met).then_some(Break {
                wheel,
                other,
                needs,
                is_fatal: row.fatal,
                reason: &row.reason,
            })
        };
        breaks.extend(find());
    }
    breaks
}
