//! `create` and `env create`.

use gpuenv_engine::{Action, Error, Intent, Place, Request, Result};

use super::changing;
use crate::{app::App, cli::CreateArgs};

pub(super) fn run(app: &App, args: &CreateArgs) -> Result<()> {
    changing::carry_out(app, &request(app, args)?)
}

/// As in conda, `env create` asks nothing unless it would replace an environment.
pub(super) fn run_from_file(app: &App, mut args: CreateArgs) -> Result<()> {
    if args.clone.is_none() {
        changing::default_to_file(&mut args.change);
    }
    let mut request = request(app, &args)?;
    request.options.assume_yes = true;
    changing::carry_out(app, &request)
}

fn request(
    app: &App,
    CreateArgs {
        change: args,
        clone,
        no_default_packages,
        force,
    }: &CreateArgs,
) -> Result<Request> {
    let mut packages = changing::package_request(app, args, Intent::Create)?;
    if !no_default_packages {
        packages
            .inputs
            .add_default_packages(&app.engine.settings().create_default_packages)?;
    }
    let place = match args.place.to_place().or_else(|| packages.inputs.place()) {
        Some(place) => place,
        None if args.apply.dry_run || args.apply.download_only => Place::Name("unnamed".into()),
        None => {
            return Err(Error::usage("the new environment has no name")
                .hint("give it one with `-n NAME`, or a path with `-p PATH`"));
        }
    };
    let action = match clone {
        Some(source) => Action::Clone(Place::from_word(source)),
        None => Action::Packages(packages),
    };
    let environment = app.engine.environments().locate_new(&place)?;
    let mut request = changing::request(app, args, environment, action);
    request.options.may_replace |= force;
    changing::download_for_earlier_targets(app, args, &request)?;
    Ok(request)
}
