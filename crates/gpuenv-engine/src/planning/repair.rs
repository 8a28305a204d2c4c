//! An environment as it is, for a clone, or with some packages put in afresh.

use gpuenv_prefix::{cloned_variables, history::History};
use gpuenv_pypi::{InstalledWheels, WheelPlan};
use gpuenv_store::{dist_name, is_damaged_record};
use rattler_conda_types::{RepoDataRecord, Subdir};

use super::{assemble::Desired, feedback::Feedback, revision::find_build};
use crate::{
    channels::{ChannelList, ChannelOptions, learn_credentials},
    engine::Engine,
    environments::{InstalledState, Place, describe_damage, record_path, resolve_links},
    error::{Error, ErrorCode, Result},
    plan::PackageSource,
    records::platform_of,
    request::Request,
};

/// Packages whose records are damaged are put in afresh whether or not they are named.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    names: &[String],
    installed: &InstalledState,
    _feedback: &Feedback,
) -> Result<Desired> {
    learn_credentials(engine, &request.channels)?;
    let platform = platform_of(&installed.records, None)?;
    let history = request.environment.history()?;
    let mut desired = Desired::unchanged(installed, platform);
    desired.reinstall = names.to_vec();
    let wheels = InstalledWheels::read(&request.environment, &installed.records)?;
    desired.wheels = Some(WheelPlan::of_repair(
        names,
        &wheels,
        gpuenv_pypi::Judge {
            platform,
            notes: engine.binaries(),
        },
    ))
    .filter(|plan| !plan.is_empty());
    for record in &mut desired.packages {
        if is_damaged_record(record) {
            *record = lost_record(engine, request, &history, record, platform)?;
            let name = record.package_record.name.as_normalized();
            desired.reinstall.push(name.to_owned());
        }
    }
    Ok(desired)
}

/// Looks in the channel that the package came from, then in those of the request and the settings.
fn lost_record(
    engine: &Engine,
    request: &Request,
    history: &History,
    placeholder: &RepoDataRecord,
    platform: Subdir,
) -> Result<RepoDataRecord> {
    let environment = &request.environment;
    let dist = dist_name(placeholder);
    let find_in = |options: &ChannelOptions| {
        let channels = ChannelList::gather(engine, options, &[])?;
        find_build(engine, &channels, &dist, platform)
    };
    if let Some(home) = history.channel_of(&dist)
        && let Ok(record) = find_in(&ChannelOptions {
            names: vec![home.to_owned()],
            only_these: true,
            priority: None,
        })
    {
        return Ok(record);
    }
    if let Some(record) = environment.retired_record(&dist) {
        return Ok(record);
    }
    find_in(&request.channels).map_err(|error| {
        let damage = describe_damage(environment, placeholder);
        let message = format!("{damage}, and cannot be made again: {error}");
        Error::new(ErrorCode::BadFile, message)
            .hint("name the package's channel in GPUENV_CHANNELS")
            .hint(format!(
                "or delete {}, which forgets the package and leaves its files",
                record_path(environment, placeholder).display()
            ))
    })
}

pub(super) fn desired_clone(engine: &Engine, request: &Request, source: &Place) -> Result<Desired> {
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
