//! The entries of a lock that are not solved for it, but taken from an environment or a plan.

use std::{collections::BTreeSet, path::Path};

use gpuenv_manifest::{EnvironmentFile, lock::Locked, requirements::Requirement};
use gpuenv_model::Target;
use gpuenv_prefix::Environment;
use gpuenv_pypi::Package;
use gpuenv_solve::Spec;
use rattler_conda_types::{RepoDataRecord, Subdir};

use super::{scope::entry_name, wheels::WheelLocker};
use crate::{
    channels::ChannelOptions, engine::Engine, error::Result, plan::Plan, records::platform_of,
    wheels::Toolbox,
};

/// `folder` is the lock's.
pub(crate) fn entry_of_environment(
    engine: &Engine,
    environment: &Environment,
    target: &Target,
    channels: &ChannelOptions,
    folder: &Path,
) -> Result<Locked> {
    let records = environment.records()?;
    let platform = platform_of(&records, None)?;
    let locker = WheelLocker {
        toolbox: Toolbox {
            engine,
            channels,
            more_channels: &[],
        },
        platform,
        target,
        require_gpu: false,
        leaves_python_open: false,
        add_toolchain: &|records, _| Ok(records.to_vec()),
    };
    let wheels = locker.as_installed(environment, &records)?;
    Ok(entry(target, platform, records, &wheels, folder))
}

/// The plan is for a new environment. Its unresolved sources, and what they need, are not in it.
pub(crate) fn entry_of_plan(plan: &Plan, target: &Target, folder: &Path) -> Locked {
    let wheels = plan
        .wheels
        .as_ref()
        .map_or(&[][..], |wheels| &wheels.packages);
    entry(target, plan.platform, plan.packages.clone(), wheels, folder)
}

fn entry(
    target: &Target,
    platform: Subdir,
    records: Vec<RepoDataRecord>,
    wheels: &[Package],
    folder: &Path,
) -> Locked {
    let channels: BTreeSet<_> = records
        .iter()
        .filter_map(|record| record.channel.clone())
        .collect();
    Locked {
        environment: entry_name(target),
        platform,
        channels: channels.into_iter().collect(),
        records,
        wheels: wheels
            .iter()
            .filter_map(|wheel| wheel.to_locked(folder))
            .collect(),
    }
}

/// What an environment that is installed from a project's lock remembers as asked for. The files'
/// versions are left out, since each target may have departed from them in its own way.
pub(crate) fn names_only(mut file: EnvironmentFile) -> EnvironmentFile {
    file.name = None;
    file.specs = file
        .specs
        .iter()
        .filter_map(|text| Some(text.parse::<Spec>().ok()?.name))
        .collect();
    for line in file.pip.iter_mut().flatten() {
        let requirement = Requirement::parse(line, Path::new("/"))
            .ok()
            .filter(|requirement| requirement.location.is_none());
        if let Some(bare) = requirement.and_then(|requirement| requirement.with_specifiers("")) {
            *line = bare.line;
        }
    }
    file
}

/// Whether `sync` has written the lock at this path.
pub fn is_projects_lock(path: &Path) -> bool {
    super::read_previous(path)
        .is_ok_and(|lock| lock.and_then(|lock| lock.header?.project).is_some())
}
