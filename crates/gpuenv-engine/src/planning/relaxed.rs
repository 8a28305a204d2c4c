//! A solve whose files are old or from another system: `--relax`, and the hint that offers it.

use super::{assemble::Desired, feedback::Feedback, rescue::unable_to_run, solved};
use crate::{
    audit::refuse_unsuitable,
    engine::Engine,
    environments::InstalledState,
    error::{Error, Result},
    records::platform_of,
    relaxing::{self, Concessions},
    request::{Intent, PackageRequest, Request},
};

/// As [`solved::desired`]. Nothing is given up unless the request fails as it is written.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    feedback: &mut Feedback,
) -> Result<Desired> {
    let has_files = !packages.inputs.from_files.is_empty() || !packages.inputs.pip.is_empty();
    let may_relax = has_files && !matches!(packages.intent, Intent::PipInstall { .. });
    let records = installed.map_or(&[][..], |installed| &installed.records);
    let platform = platform_of(records, packages.platform)?;
    if may_relax && packages.relax {
        return super::rescue::desired(engine, request, packages, installed, platform, feedback);
    }
    match solved::desired(engine, request, packages, installed, feedback) {
        Ok(desired) if may_relax => {
            refuse_unsuitable(
                engine,
                desired.warnings.iter().chain(&desired.wheel_warnings()),
            )
            .map_err(|error| offer_to_loosen(engine, error, &desired, packages))?;
            super::rescue::refuse_cpu_framework(packages, &desired)?;
            Ok(desired)
        }
        Err(error) if may_relax => Err(relaxing::offer(error, &packages.inputs, platform)),
        outcome => outcome,
    }
}

/// `--relax` is offered only where a file has a pin for it to give up.
fn offer_to_loosen(
    engine: &Engine,
    error: Error,
    desired: &Desired,
    packages: &PackageRequest,
) -> Error {
    let has_pin = |package: String| {
        relaxing::loosen_pins(
            engine,
            &mut packages.inputs.clone(),
            &package,
            &mut Concessions::default(),
        )
        .unwrap_or(false)
    };
    if unable_to_run(desired).is_some_and(has_pin) {
        error.first_hint("`--relax` drops the file's pins of this package")
    } else {
        error
    }
}
