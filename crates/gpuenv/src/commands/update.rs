//! `update` and `env update`.

use gpuenv_engine::{Action, Error, Intent, Result};

use super::{boilerplate, changing};
use crate::{
    app::App,
    cli::{EnvUpdateArgs, UpdateArgs},
    stand_in::Tool,
};

pub(super) fn run(
    app: &App,
    UpdateArgs {
        change: mut args,
        all,
    }: UpdateArgs,
) -> Result<()> {
    if args.names_nothing() && !all {
        return Err(Error::usage("nothing to update").hint("name packages, or pass `--all`"));
    }
    if let Some(folder) = super::project::implied(app, &args.place)
        .filter(|_| args.files.is_empty() && args.requirements.is_empty())
    {
        return super::project::update(app, folder, &args);
    }
    let environment = app
        .engine
        .environments()
        .locate(args.place.to_place().as_ref())?;
    // Scripts begin with `update conda`, by which they mean the tool that they are calling.
    let is_a_tool = |word: &str| Tool::ALL.iter().any(|tool| tool.name() == word);
    args.specs
        .retain(|word| !is_a_tool(word) || changing::is_installed(word, &environment));
    if args.names_nothing() && !all {
        boilerplate::update_tool(app);
        return Ok(());
    }
    let intent = if all {
        Intent::UpdateAll
    } else {
        Intent::Update
    };
    let mut packages = changing::package_request(app, &args, intent)?;
    let environment = changing::environment_for(app, &args, &mut packages, false)?;
    changing::carry_out(
        app,
        &changing::request(app, &args, environment, Action::Packages(packages)),
    )
}

/// As in conda, `env update` asks nothing.
pub(super) fn run_from_file(
    app: &App,
    EnvUpdateArgs {
        change: mut args,
        prune,
    }: EnvUpdateArgs,
) -> Result<()> {
    changing::default_to_file(&mut args);
    let mut packages = changing::package_request(app, &args, Intent::MatchFile { prune })?;
    let environment = changing::environment_for(app, &args, &mut packages, true)?;
    let mut request = changing::request(app, &args, environment, Action::Packages(packages));
    request.options.assume_yes = true;
    changing::carry_out(app, &request)
}
