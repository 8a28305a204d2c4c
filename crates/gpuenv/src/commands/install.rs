//! `install`.

use gpuenv_engine::{Action, Error, Intent, Result};
use gpuenv_prefix::Environment;

use super::changing;
use crate::{
    app::App,
    cli::{ChangeArgs, InstallArgs},
    stand_in::Tool,
};

pub(super) fn run(
    app: &App,
    InstallArgs {
        change: args,
        revision,
        force_reinstall,
        update_all,
    }: &InstallArgs,
) -> Result<()> {
    let mut environment = app
        .engine
        .environments()
        .locate(args.place.to_place().as_ref())?;
    let action = if let Some(revision) = revision {
        Action::Revert(*revision)
    } else if args.names_nothing()
        && args.machine.gpu().is_none()
        && !args.with_nvcc
        && !args.with_compat
        && !update_all
    {
        return Err(Error::usage("nothing to install")
            .hint("name packages, a file with `-f`, or a target with `--gpu`"));
    } else {
        let intent = if *update_all && environment.exists() {
            Intent::UpdateAll
        } else if !force_reinstall && means_update(app, args, &environment) {
            Intent::Update
        } else {
            Intent::Install
        };
        let mut packages = changing::package_request(app, args, intent)?;
        packages.reinstall = *force_reinstall;
        environment = changing::environment_for(app, args, &mut packages, false)?;
        Action::Packages(packages)
    };
    let request = changing::request(app, args, environment, action);
    changing::download_for_earlier_targets(app, args, &request)?;
    changing::carry_out(app, &request)
}

/// conda's `install` moves installed packages to their newest versions, and that is how
/// `conda-lock --update` asks for it.
fn means_update(app: &App, args: &ChangeArgs, environment: &Environment) -> bool {
    let names_only_specs =
        !args.specs.is_empty() && args.files.is_empty() && args.requirements.is_empty();
    app.tool() == Some(Tool::Conda)
        && !args.freeze_installed
        && names_only_specs
        && args
            .specs
            .iter()
            .all(|word| changing::is_installed(word, environment))
}
