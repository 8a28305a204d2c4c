//! `config`.

use std::{
    path::{Path, PathBuf},
    slice,
};

use gpuenv_channel::redact;
use gpuenv_engine::{DEFAULT_CHANNEL, Error, ErrorCode, Result, parse_gpu_flag};
use gpuenv_manifest::{Edit, Settings, edit_condarc, user_condarc};
use serde_json::{Map, Value, json};

use crate::{
    app::App,
    cli::{ConfigArgs, ConfigCommand},
    ui,
};

pub(super) fn run(app: &App, args: ConfigArgs) -> Result<()> {
    let settings = app.engine.settings();
    let path = file_to_change(app, &args)?;
    if let Some(keys) = &args.get
        && app.stand_in.is_some()
    {
        print_as_conda(app, &select(settings, &[])?, keys, path.as_deref());
        return Ok(());
    }
    let mut editor = Editor {
        path: path.as_deref(),
        default_channel_is_implied: settings.channels.is_empty(),
    };
    for command in subcommands(args) {
        match &command {
            ConfigCommand::Show { keys } => {
                let selected = select(settings, keys)?;
                print(app, &selected, &Settings::render(&selected));
                return Ok(());
            }
            ConfigCommand::Sources => {
                print(app, &json!(settings.sources), &settings.sources.join("\n"));
                return Ok(());
            }
            ConfigCommand::Get { key } => {
                let selected = select(settings, slice::from_ref(key))?;
                print(app, &selected, &only_value(&selected));
                return Ok(());
            }
            ConfigCommand::Set { key, value } => editor.edit(key, Edit::Set(value))?,
            ConfigCommand::Prepend { key, value } => editor.edit(key, Edit::Prepend(value))?,
            ConfigCommand::Append { key, value } => editor.edit(key, Edit::Append(value))?,
            ConfigCommand::Remove { key, value } => editor.edit(key, Edit::RemoveItem(value))?,
            ConfigCommand::RemoveKey { key } => editor.edit(key, Edit::Unset)?,
        }
    }
    if app.terminal.json {
        ui::print_json(&json!({"success": true}));
    }
    Ok(())
}

fn file_to_change(app: &App, args: &ConfigArgs) -> Result<Option<PathBuf>> {
    let environments = app.engine.environments();
    Ok(if args.system {
        Some(environments.root().join(".condarc"))
    } else if args.env {
        Some(app.engine.open(None)?.prefix.join(".condarc"))
    } else {
        args.file.clone().or_else(user_condarc)
    })
}

/// The subcommand, and those that conda's flags stand for.
fn subcommands(args: ConfigArgs) -> Vec<ConfigCommand> {
    let mut commands = Vec::from_iter(args.command);
    commands.extend(pairs(&args.set).map(|[key, value]| ConfigCommand::Set { key, value }));
    commands.extend(pairs(&args.prepend).map(|[key, value]| ConfigCommand::Prepend { key, value }));
    commands.extend(pairs(&args.append).map(|[key, value]| ConfigCommand::Append { key, value }));
    commands.extend(pairs(&args.remove).map(|[key, value]| ConfigCommand::Remove { key, value }));
    commands.extend(
        args.remove_key
            .into_iter()
            .map(|key| ConfigCommand::RemoveKey { key }),
    );
    if !commands.is_empty() {
        commands
    } else if args.show_sources {
        vec![ConfigCommand::Sources]
    } else {
        vec![ConfigCommand::Show {
            keys: args.show.or(args.get).unwrap_or_default(),
        }]
    }
}

fn pairs(words: &[String]) -> impl Iterator<Item = [String; 2]> {
    let (pairs, _) = words.as_chunks();
    pairs.iter().cloned()
}

struct Editor<'a> {
    path: Option<&'a Path>,
    /// No file lists a channel yet.
    default_channel_is_implied: bool,
}

impl Editor<'_> {
    fn edit(&mut self, key: &str, edit: Edit<'_>) -> Result<()> {
        if key == "gpu"
            && let Edit::Set(value) = edit
        {
            parse_gpu_flag("gpu", value)?;
        }
        let Some(path) = self.path else {
            return Err(Error::usage("there is no home folder for .condarc")
                .hint("name a file with `--file`"));
        };
        // Adding a channel must not take the default one away.
        let adds_a_channel =
            key == "channels" && matches!(edit, Edit::Prepend(_) | Edit::Append(_));
        if adds_a_channel && self.default_channel_is_implied {
            edit_condarc(path, key, Edit::Append(DEFAULT_CHANNEL))?;
            self.default_channel_is_implied = false;
        }
        Ok(edit_condarc(path, key, edit)?)
    }
}

fn print(app: &App, as_json: &Value, as_text: &str) {
    if app.terminal.json {
        ui::print_json(as_json);
    } else {
        ui::print(as_text.trim_end());
    }
}

/// The settings of these keys, or all of them, as they are in force.
fn select(settings: &Settings, keys: &[String]) -> Result<Value> {
    let mut settings = settings.clone();
    if settings.channels.is_empty() {
        settings.channels.push(DEFAULT_CHANNEL.into());
    }
    let selected = settings
        .select(keys)
        .map_err(|cause| Error::new(ErrorCode::BadSetting, cause))?;
    Ok(without_credentials(&selected))
}

fn only_value(selected: &Value) -> String {
    match selected
        .as_object()
        .and_then(|settings| settings.values().next())
    {
        Some(Value::String(text)) => text.clone(),
        other => Settings::render(other.unwrap_or(&Value::Null)),
    }
}

fn without_credentials(value: &Value) -> Value {
    match value {
        // A proxy may be written without its scheme, and `redact` looks only behind one.
        Value::String(text) if text.contains(':') && !text.contains("://") => {
            redact(&format!("://{text}"))
                .trim_start_matches("://")
                .into()
        }
        Value::String(text) => redact(text).into(),
        Value::Array(items) => items.iter().map(without_credentials).collect(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| (key.clone(), without_credentials(value)))
            .collect(),
        other => other.clone(),
    }
}

/// `all` are the settings in force. Those that are unset are left out, and so are unknown keys.
fn print_as_conda(app: &App, all: &Value, keys: &[String], file: Option<&Path>) {
    let mut found = Map::new();
    for (key, value) in all.as_object().into_iter().flatten() {
        if is_set(value) && (keys.is_empty() || keys.contains(key)) {
            found.insert(key.clone(), value.clone());
        }
    }
    if app.terminal.json {
        return ui::print_json(&json!({
            "success": true,
            "rc_path": file.map(Path::to_string_lossy),
            "warnings": [],
            "get": found,
        }));
    }
    for (key, value) in &found {
        print_as_flags(key, value);
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        _ => true,
    }
}

/// The flags of `config` that would make this value.
fn print_as_flags(key: &str, value: &Value) {
    match value {
        Value::Object(entries) => {
            for (name, entry) in entries {
                print_as_flags(&format!("{key}.{name}"), entry);
            }
        }
        Value::Array(items) => {
            for item in items.iter().rev().filter_map(Value::as_str) {
                ui::print(format_args!("--add {key} '{item}'"));
            }
        }
        Value::Bool(true) => ui::print(format_args!("--set {key} True")),
        Value::Bool(false) => ui::print(format_args!("--set {key} False")),
        Value::String(text) => ui::print(format_args!("--set {key} {text}")),
        other => ui::print(format_args!("--set {key} {other}")),
    }
}
