//! Findings about wheels whose requirements are not met, as `pip check` has them.

use gpuenv_pypi::InstalledWheels;
use gpuenv_store::DiskError;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
};

/// They are warnings, since people leave requirements out on purpose, and the program may not need them.
pub(crate) fn check(examination: &Examination<'_>) -> Result<Vec<Finding>, DiskError> {
    let installed = InstalledWheels::read(examination.environment, examination.records)?;
    let findings = installed
        .unmet_requirements(examination.records)
        .into_iter()
        .map(|unmet| {
            let present = unmet
                .installed
                .map_or("it is not installed".to_owned(), |version| {
                    format!("there is {version}")
                });
            let command = if examination.environment.is_plain_python() {
                "pip install".to_owned()
            } else {
                format!("gpuenv pip install {}", examination.selector)
            };
            Finding {
                code: FindingCode::UnmetRequirement,
                severity: Severity::Warning,
                message: format!(
                    "{} needs `{}`, and {present}",
                    unmet.wheel, unmet.requirement
                ),
                hint: format!("{command} '{}'", unmet.requirement),
                package: unmet.wheel,
            }
        });
    Ok(findings.collect())
}
