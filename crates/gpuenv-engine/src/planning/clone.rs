//! A copy of another environment.

use gpuenv_prefix::cloned_variables;
use gpuenv_pypi::WheelPlan;

use super::assemble::Desired;
use crate::{
    channels::learn_credentials,
    engine::Engine,
    environments::{InstalledState, Place, resolve_links},
    error::{Error, Result},
    plan::PackageSource,
    platform::platform_of,
    request::Request,
};

pub(super) fn desired(engine: &Engine, request: &Request, source: &Place) -> Result<Desired> {
    // The command's hold keeps the source as it is, until its files have been copied.
    let source = engine.environments().locate(Some(source))?;
    engine.environments().require(&source)?;
    let new_prefix = resolve_links(&request.environment.prefix);
    let old_prefix = resolve_links(&source.prefix);
    if new_prefix.starts_with(&old_prefix) || old_prefix.starts_with(&new_prefix) {
        return Err(Error::usage(
            "an environment cannot be cloned into or over itself",
        ));
    }
    learn_credentials(engine, &request.channels)?;
    let original = InstalledState::read(&source)?;
    let platform = platform_of(&original.records, None)?;
    Ok(Desired {
        variables: cloned_variables(&source, &request.environment)?,
        wheels: source.state()?.current_wheels().map(WheelPlan::of_clone),
        source: PackageSource::Clone(source),
        ..Desired::unchanged(&original, platform)
    })
}
