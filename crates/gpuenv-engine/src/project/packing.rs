//! What `pack` installs for a project. Unlike `sync`, it makes no environment and no lock there.

use gpuenv_solve::targeting::Flag;
use rattler_conda_types::Subdir;

use super::sync::{LOCK_FILE, Project, SyncRequest};
use crate::{
    engine::Engine,
    error::Result,
    inputs::Inputs,
    lock::entry_name,
    planning::{Feedback, plan},
    request::{Intent, PackageRequest},
};

/// The request for a new environment, and the engine that knows its date.
pub(crate) fn request_to_pack(
    engine: &Engine,
    request: &SyncRequest,
    platform: Option<Subdir>,
) -> Result<(Engine, PackageRequest)> {
    let project = Project::open(engine, request)?;
    let wanted = platform.unwrap_or(project.platform);
    let is_stated = matches!(project.gpu, Some(Flag::Target(_)));
    let mut entries = project.lock.iter().flat_map(|lock| &lock.entries);
    let has_entry = entries.any(|entry| {
        entry.platform == wanted && (!is_stated || entry.environment == entry_name(&project.target))
    });

    match project.fresh_choice()? {
        Ok(_) if has_entry => {
            let inputs = Inputs::read(engine, &[], &[project.folder.join(LOCK_FILE)], platform)?;
            Ok((
                engine.clone(),
                PackageRequest {
                    gpu: project.gpu,
                    platform,
                    ..PackageRequest::new(Intent::Create, inputs)
                },
            ))
        }
        Ok(_) if request.locked => Err(project.stale(&format!(
            "it has nothing for `{}` on {wanted}",
            project.target
        ))),
        Err(reason) if request.locked => Err(project.stale(reason)),
        _ => {
            let has_alternatives = project.choices()?.len() > 1;
            let (_, found) = project.first_that_works(|choice| {
                let (engine, packages) =
                    project.request_for(choice, &project.target, wanted, true)?;
                if has_alternatives {
                    plan(
                        &engine,
                        &project.as_request(packages.clone(), request.options),
                        &mut Feedback::new(&engine),
                    )?;
                }
                Ok((
                    engine,
                    PackageRequest {
                        gpu: project.gpu.clone(),
                        ..packages
                    },
                ))
            })?;
            Ok(found)
        }
    }
}
