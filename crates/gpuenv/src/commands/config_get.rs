//! `config --get` in conda's shape.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::{app::App, ui};

/// `all` are the settings in force. Those that are unset are left out, and so are unknown keys.
pub(super) fn print(app: &App, all: &Value, keys: &[String], file: Option<&Path>) {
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
