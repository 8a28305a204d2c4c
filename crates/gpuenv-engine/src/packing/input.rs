//! Turns what is to be packed into a request for a new environment.

use std::path::Path;

use gpuenv_manifest::{
    lock::{Header, Lock},
    reference_to,
    secrets::is_secret,
};
use gpuenv_model::{Target, Warning, WarningCode};
use gpuenv_prefix::Environment;
use gpuenv_solve::targeting::Flag;
use rattler_conda_types::Subdir;

use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::installed_records,
    error::Result,
    inputs::{Inputs, LockFile},
    lock::entry_of_environment,
    project::{SyncRequest, request_to_pack},
    records::{implied_target, platform_of},
    request::{Intent, PackageRequest},
};

pub enum PackInput {
    /// Its lock if that is fresh, and else its files, as `sync` would read them.
    Project(Box<SyncRequest>),
    Files(Box<Inputs>),
    /// The packages and wheels that it lists.
    Environment(Environment),
}

impl PackInput {
    /// The request, and the engine that knows a project's date.
    pub(super) fn to_request(
        &self,
        engine: &Engine,
        gpu: Option<&Flag>,
        platform: Option<Subdir>,
        channels: &ChannelOptions,
    ) -> Result<(Engine, PackageRequest)> {
        let (engine, mut packages) = match self {
            Self::Project(request) => request_to_pack(engine, request, platform)?,
            Self::Files(inputs) => (
                engine.clone(),
                PackageRequest {
                    platform,
                    ..PackageRequest::new(Intent::Create, (**inputs).clone())
                },
            ),
            Self::Environment(environment) => (
                engine.clone(),
                of_environment(engine, environment, channels)?,
            ),
        };
        let only_target = packages.inputs.lock.as_ref().and_then(only_target);
        packages.gpu = gpu.cloned().or(packages.gpu).or(only_target
            .filter(|_| engine.settings().gpu.is_none())
            .map(Flag::Target));

        let secrets = packages.inputs.variables.extract_if(.., |name, value| {
            is_secret(name, value) || *value == reference_to(name)
        });
        for (name, _) in secrets {
            let message = format!(
                "`{name}` is left out of the image, which anybody who has it can read; set it when the container starts"
            );
            engine.warn(Warning::new(WarningCode::UnsetVariable, message));
        }
        Ok((engine, packages))
    }
}

/// An image is seldom for the machine that packs it, so a lock with one target says which it is.
fn only_target(file: &LockFile) -> Option<Target> {
    match Vec::from_iter(file.lock.header.as_ref()?.targets.values())[..] {
        [only] => only.parse().ok(),
        _ => None,
    }
}

fn of_environment(
    engine: &Engine,
    environment: &Environment,
    channels: &ChannelOptions,
) -> Result<PackageRequest> {
    let _read_guard = engine.read_guard(environment)?;
    let records = installed_records(environment)?;
    let targets = environment.state()?.current().cloned().unwrap_or_default();
    let target = targets
        .solved_for
        .or_else(|| implied_target(&records))
        .unwrap_or(Target::None);
    let entry = entry_of_environment(engine, environment, &target, channels, Path::new("/"))?;
    warn_of_unlisted(engine, environment, &records)?;

    let header = Header {
        targets: [(entry.environment.clone(), target.to_string())].into(),
        ..Header::default()
    };
    let lock_environment = Some(entry.environment.clone());
    let mut inputs = Inputs::default();
    inputs.variables = environment.variables()?;
    inputs.from_files = crate::environments::InstalledState::read(environment)?.specs;
    inputs.lock = Some(LockFile {
        path: "/environment".into(),
        lock: Lock {
            header: Some(header),
            entries: vec![entry],
        },
        is_partial: false,
    });
    Ok(PackageRequest {
        platform: Some(platform_of(&records, None)?),
        lock_environment,
        ..PackageRequest::new(Intent::Create, inputs)
    })
}

/// Scripts that the user has put into `etc/conda` are the unlisted files that change how it runs.
fn warn_of_unlisted(
    engine: &Engine,
    environment: &Environment,
    records: &[rattler_conda_types::RepoDataRecord],
) -> Result<()> {
    const FOLDER: &str = "etc/conda/activate.d";
    let mut scripts = Vec::from_iter(
        gpuenv_store::disk::entry_names(&environment.prefix.join(FOLDER))
            .iter()
            .map(|name| format!("{FOLDER}/{name}")),
    );
    for record in records {
        if !scripts.is_empty() {
            let files = environment.files(record)?;
            scripts.retain(|script| files.iter().all(|file| file.path != *script));
        }
    }
    if !scripts.is_empty() {
        let message = format!(
            "no package lists {}, so it is left out of the image; `gpuenv env config vars set` sets variables that go in",
            scripts.join(", ")
        );
        engine.warn(Warning::new(WarningCode::NotPortable, message));
    }
    Ok(())
}
