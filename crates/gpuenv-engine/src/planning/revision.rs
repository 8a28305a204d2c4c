//! Bringing back what an environment had at an earlier revision.

use std::slice;

use gpuenv_model::Target;
use gpuenv_prefix::history::History;
use gpuenv_pypi::{Package, requirements_in};
use gpuenv_solve::Spec;
use gpuenv_store::dist_name;
use rattler_conda_types::{RepoDataRecord, Subdir};

use super::{assemble::Desired, feedback::Feedback, wheels::WheelPlanner};
use crate::{
    channels::{ChannelList, learn_credentials},
    engine::Engine,
    environments::{InstalledState, requested_specs},
    error::{Error, ErrorCode, Result},
    records::platform_of,
    request::Request,
};

pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    revision: usize,
    installed: &InstalledState,
    feedback: &Feedback,
) -> Result<Desired> {
    let environment = &request.environment;
    let history = environment.history()?;
    if revision >= history.revisions.len() {
        return Err(Error::new(
            ErrorCode::NoRevision,
            format!("there is no revision {revision}"),
        )
        .hint("`gpuenv list --revisions` shows those there are"));
    }
    learn_credentials(engine, &request.channels)?;
    let platform = platform_of(&installed.records, None)?;

    let mut packages = Vec::new();
    for dist in history.packages(revision + 1) {
        let still_installed = installed
            .records
            .iter()
            .find(|record| dist_name(record) == dist);
        match still_installed
            .cloned()
            .or_else(|| environment.retired_record(dist))
        {
            Some(record) => packages.push(record),
            None => packages.push(find_in_channel(engine, request, &history, dist, platform)?),
        }
    }
    let state = environment.state()?;
    let then = state.wheels_at(revision).unwrap_or_default();
    let requirements = requirements_in(&then);
    let wheels: Vec<_> = then.installed.iter().map(Package::from_stored).collect();
    let planner = WheelPlanner::new(
        engine,
        request,
        Some(&installed.records),
        platform,
        feedback,
    )?;
    let planned = planner.list(&packages, &wheels, &requirements)?;
    Ok(Desired {
        wheels: planned.plan,
        guessed: planned.guessed,
        packages,
        specs: requested_specs(environment, revision + 1)?,
        targets: state.at(revision).cloned().unwrap_or_default(),
        ..Desired::unchanged(installed, platform)
    })
}

/// Another tool keeps no record of a package that it removes, but the history names its channel.
fn find_in_channel(
    engine: &Engine,
    request: &Request,
    history: &History,
    dist: &str,
    platform: Subdir,
) -> Result<RepoDataRecord> {
    let home = history.channel_of(dist).map(str::to_owned);
    let channels = ChannelList::gather(engine, &request.channels, home.as_slice())?;
    find_build(engine, &channels, dist, platform)
}

/// The record of the build with this `name-version-build`.
pub(super) fn find_build(
    engine: &Engine,
    channels: &ChannelList,
    dist: &str,
    platform: Subdir,
) -> Result<RepoDataRecord> {
    let name: Spec = dist.rsplitn(3, '-').last().unwrap_or(dist).parse()?;
    channels.look_up(engine, platform, |indexes| {
        let catalog = indexes.catalog([name.name.clone()])?;
        let builds = gpuenv_solve::search(&catalog, slice::from_ref(&name), &Target::None, &[]);
        let found = builds
            .into_iter()
            .map(|build| build.record)
            .rfind(|record| dist_name(record) == dist);
        found.ok_or_else(|| {
            let message = format!("the environment had {dist}, which no channel has now");
            Error::new(ErrorCode::NotFound, message)
                .hint("add its channel with `-c`")
                .into()
        })
    })
}
