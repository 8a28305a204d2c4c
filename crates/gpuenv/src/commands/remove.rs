//! `remove` and `env remove`.

use gpuenv_engine::{Action, ChannelOptions, Error, Place, Removal, Request, Result, toolkit_of};

use super::changing;
use crate::{
    app::App,
    cli::{ApplyFlags, PlaceFlags, RemoveArgs},
    render::ChangeReport,
};

pub(super) fn run(app: &App, args: &RemoveArgs) -> Result<()> {
    if args.all {
        return delete_environment(app, &args.place, &args.apply);
    }
    if let Some(folder) =
        super::project::implied(app, &args.place).filter(|_| args.files.is_empty() && !args.force)
    {
        return super::project::remove(app, folder, &args.specs, &args.apply);
    }
    let removal = Removal::read(&app.engine, &args.specs, &args.files, args.force)?;
    let request = Request {
        environment: app
            .engine
            .environments()
            .locate(args.place.to_place().as_ref())?,
        action: Action::Remove(Box::new(removal)),
        channels: ChannelOptions::default(),
        options: app.apply_options(&args.apply),
        command_line: app.command_line.clone(),
    };
    changing::carry_out(app, &request)
}

/// A whole environment is deleted only by its name or path, never for being the active one.
pub(super) fn delete_environment(app: &App, place: &PlaceFlags, flags: &ApplyFlags) -> Result<()> {
    let Some(place) = place.to_place() else {
        return Err(
            Error::usage("which environment is to be deleted?").hint("name it with `-n` or `-p`")
        );
    };
    let environments = app.engine.environments();
    let environment = environments.locate(Some(&place))?;
    // Many projects have a folder `env`, and the name finds any one of them.
    if matches!(place, Place::Name(_)) && environments.name_of(&environment.prefix).is_none() {
        return Err(
            Error::usage("no environment has that name, though a folder has").hint(format!(
                "`gpuenv env remove {}` deletes that one",
                environments.selector(&environment.prefix)
            )),
        );
    }
    app.handle_signals();
    let options = flags.to_options(app.yes, app.engine.settings());
    let deleted = gpuenv_engine::delete(&app.engine, &environment, &options)?;

    if app.terminal.json {
        let report = ChangeReport {
            unlink: &deleted.records,
            target: deleted.targets.solved_for.as_ref(),
            toolkit: toolkit_of(&deleted.records),
            ..ChangeReport::default()
        };
        return changing::print_report(app, &report, &environment, options.dry_run);
    }
    let verb = if options.dry_run || options.download_only {
        "This would remove"
    } else {
        "Removed"
    };
    app.terminal
        .say(format_args!("{verb} {}.", environment.prefix.display()));
    Ok(())
}
