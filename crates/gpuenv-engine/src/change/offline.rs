//! `--download-only` for sources. Only building one shows what its build downloads, so it is built
//! once, in an environment that is then thrown away.

use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::Environment;
use gpuenv_store::Scratch;
use rattler_conda_types::Subdir;

use super::{apply::apply, fetch::Fetcher, hold::Hold, review::propose};
use crate::{
    engine::Engine,
    error::Result,
    plan::Plan,
    planning::{self, Feedback},
    request::{Action, ApplyOptions, Request},
};

pub(super) fn build_for_offline_use(engine: &Engine, request: &Request, plan: &Plan) -> Result<()> {
    let (Action::Packages(packages), true) =
        (&request.action, Some(plan.platform) == Subdir::current())
    else {
        engine.warn(Warning::new(
            WarningCode::NotPortable,
            "what the sources need to be built is not fetched; that takes \
             `create --download-only` on a machine of their platform",
        ));
        return Ok(());
    };
    let scratch = Scratch::within(&engine.cache().own)?;
    let mut packages = packages.clone();
    // Beside an environment that exists, the request names only what it adds.
    if !packages.inputs.lists_packages() {
        packages
            .inputs
            .from_files
            .splice(..0, plan.specs.iter().cloned());
    }
    let request = Request {
        environment: Environment::at(scratch.join("environment")),
        action: Action::Packages(packages),
        channels: request.channels.clone(),
        options: ApplyOptions {
            compile_pyc: false,
            ..request.options
        },
        command_line: String::new(),
    };
    let hold = Hold::take(engine, &request.environment, &ApplyOptions::default())?;
    let mut fetcher = Fetcher::new(engine, &hold, request.options);
    fetcher.check_cache_first();
    let proposal = propose(
        planning::plan(engine, &request, &mut Feedback::new(engine))?,
        &hold,
        &mut fetcher,
    );
    if let Some(guard) = hold.guard() {
        apply(
            engine,
            guard,
            &request,
            &proposal.plan,
            fetcher.fetch(&proposal)?,
        )?;
    }
    Ok(())
}
