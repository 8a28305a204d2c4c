//! `rename`.

use gpuenv_engine::{ApplyOptions, Error, Outcome, Place, RenameRequest, Result};

use super::changing;
use crate::{app::App, cli::RenameArgs, render::ChangeReport};

pub(super) fn run(app: &App, args: &RenameArgs) -> Result<()> {
    let Some(place) = args.place.to_place() else {
        return Err(
            Error::usage("which environment is to be renamed?").hint("name it with `-n` or `-p`")
        );
    };
    let dry_run = args.dry_run || app.engine.settings().dry_run;
    let environments = app.engine.environments();
    let request = RenameRequest {
        source: environments.locate(Some(&place))?,
        destination: environments.locate_new(&Place::from_word(&args.destination))?,
        // As in conda, it asks nothing unless it would replace an environment.
        options: ApplyOptions {
            dry_run,
            override_frozen: args.override_frozen,
            assume_yes: true,
            may_replace: app.yes || args.force,
            ..ApplyOptions::default()
        },
        command_line: app.command_line.clone(),
    };
    app.handle_signals();
    let outcome = gpuenv_engine::rename(&app.engine, &request)?;

    if app.terminal.json {
        let report = match &outcome {
            Outcome::Planned { proposal, .. } => ChangeReport::of(proposal),
            Outcome::AlreadySatisfied { .. } => ChangeReport::default(),
        };
        return changing::print_report(app, &report, &request.destination, dry_run);
    }
    app.terminal.say(changing::closing_sentence(app, &outcome));
    Ok(())
}
