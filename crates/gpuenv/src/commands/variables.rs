//! `env config vars`.

use std::collections::BTreeMap;

use gpuenv_engine::{Error, Result};
use gpuenv_prefix::activation::{is_reserved, is_variable_name};
use serde_json::json;

use crate::{
    app::App,
    cli::{PlaceFlags, VariablesCommand},
    render, ui,
};

pub(super) fn run(app: &App, command: VariablesCommand) -> Result<()> {
    match command {
        VariablesCommand::List(place) => list(app, &place),
        VariablesCommand::Set { assignments, place } => {
            let added: Vec<_> = assignments
                .iter()
                .map(|text| parse_assignment(text))
                .collect::<Result<_>>()?;
            edit(app, &place, |variables| variables.extend(added))
        }
        VariablesCommand::Unset { names, place } => edit(app, &place, |variables| {
            variables.retain(|name, _| !names.contains(name))
        }),
    }
}

fn parse_assignment(text: &str) -> Result<(String, String)> {
    let Some((name, value)) = text
        .split_once('=')
        .filter(|(name, _)| is_variable_name(name))
    else {
        let message = format!("`{}` does not set a variable", text.escape_debug());
        return Err(Error::usage(message)
            .hint("write NAME=VALUE, with letters, digits and `_` in the name"));
    };
    if is_reserved(name) {
        return Err(Error::usage(format!("activation sets `{name}` itself"))
            .hint("a script in the environment's etc/conda/activate.d can add to it"));
    }
    Ok((name.to_owned(), value.to_owned()))
}

fn list(app: &App, place: &PlaceFlags) -> Result<()> {
    let environment = app.engine.open(place.to_place().as_ref())?;
    let read_guard = app.engine.read_guard(&environment)?;
    let variables = environment.variables()?;
    drop(read_guard);
    if app.terminal.json {
        ui::print_json(&variables);
    } else {
        for (name, value) in &variables {
            ui::print(format_args!("{name} = {value}"));
        }
    }
    Ok(())
}

fn edit(
    app: &App,
    place: &PlaceFlags,
    edit: impl FnOnce(&mut BTreeMap<String, String>),
) -> Result<()> {
    let environment = app.engine.open(place.to_place().as_ref())?;
    app.handle_signals();
    let variables = gpuenv_engine::edit_variables(&app.engine, &environment, edit)?;
    let label = app.engine.environments().label(&environment.prefix);
    app.terminal.say(format_args!(
        "{label} now sets {}.",
        render::count(variables.len(), "variable")
    ));
    if app.terminal.json {
        ui::print_json(&json!({"success": true}));
    }
    Ok(())
}
