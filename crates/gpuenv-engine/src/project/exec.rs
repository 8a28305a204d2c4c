//! `exec`: a cached environment for one tool, or for what one script says that it needs.

use std::{path::PathBuf, sync::Arc};

use gpuenv_manifest::{
    absolute_path,
    pip::Section,
    project::{Needs, script_needs},
};
use gpuenv_prefix::Environment;
use gpuenv_solve::targeting::Flag;

use super::reading::Reading;
use crate::{
    change::change,
    channels::ChannelOptions,
    engine::Engine,
    environments::project_record::digest_of,
    error::Result,
    frontend::WithoutPlans,
    records::native_platform,
    request::{Action, ApplyOptions, Intent, PackageRequest, Request},
};

/// The folder of the root that holds these environments.
const FOLDER: &str = "exec";

pub struct ExecRequest {
    pub script: Option<PathBuf>,
    /// pip's requirements.
    pub wheels: Vec<String>,
    /// conda's specs.
    pub specs: Vec<String>,
    pub gpu: Option<Flag>,
    /// Make the environment anew, with the newest versions.
    pub refresh: bool,
    pub channels: ChannelOptions,
    pub command_line: String,
}

/// The same request, for the same target, gets the same environment again.
pub fn exec_environment(engine: &Engine, request: &ExecRequest) -> Result<Environment> {
    let engine = &engine.with_frontend(|shown| Arc::new(WithoutPlans(shown)));
    let (folder, platform) = (std::env::current_dir()?, native_platform()?);
    let mut needs = match &request.script {
        Some(script) => script_needs(&absolute_path(script)?)?,
        None => Needs::default(),
    };
    needs.specs.clone_from(&request.specs);
    if !request.wheels.is_empty() {
        needs.pip.push(Section {
            lines: request.wheels.clone(),
            folder: folder.clone(),
        });
    }
    let needs_python = request.script.is_some() || !needs.pip.is_empty();
    let mut reading = Reading::of(engine, needs, &folder, platform)?;
    let target = engine
        .machine(platform)?
        .target_to_read_for(request.gpu.as_ref(), None);
    let lines = Vec::from_iter(
        reading
            .inputs
            .wheel_requirements()?
            .requirements
            .into_iter()
            .map(|requirement| requirement.line),
    );
    let key = digest_of(format!(
        "{:?}",
        (
            &reading.digest,
            lines,
            needs_python,
            target.to_string(),
            &request.channels,
            &engine.settings().exclude_newer
        )
    ));
    let environment = Environment::at(engine.environments().root().join(FOLDER).join(&key[..16]));
    if environment.exists() && !request.refresh {
        return Ok(environment);
    }
    if needs_python {
        reading.choose_python(engine.cutoff()?.map(|cutoff| cutoff.time), None)?;
    }
    // Of two commands that start at once, the second finds the work done.
    let intent = if request.refresh {
        Intent::Create
    } else {
        Intent::MatchFile { prune: false }
    };
    let packages = PackageRequest {
        gpu: request.gpu.clone(),
        ..PackageRequest::new(intent, reading.inputs)
    };
    change(
        engine,
        &Request {
            environment: environment.clone(),
            action: Action::Packages(Box::new(packages)),
            channels: request.channels.clone(),
            options: ApplyOptions {
                assume_yes: true,
                may_replace: true,
                ..ApplyOptions::default()
            },
            command_line: request.command_line.clone(),
        },
    )?;
    Ok(environment)
}
