//! Brings a setting's value, however it is written, into the one form that its shape has.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    channel_priority::ChannelPriority,
    keys::{Key, Shape},
    link_mode::LinkSetting,
};
use crate::variables::expand_variables;

const MAX_SECONDS: f64 = 1e9;

/// Returns the value in its setting's shape, or says what the setting must be.
pub(super) fn normalize(key: Key, value: &Value) -> Result<Value, String> {
    let normalized = match key.name {
        "channel_priority" => as_one_of::<ChannelPriority>(value),
        "link_mode" => as_one_of::<LinkSetting>(value),
        "ssl_verify" => as_switch_or_path(value),
        _ => as_shape(key.shape, value),
    };
    normalized.ok_or_else(|| format!("`{}` must be {}", key.name, expectation(key)))
}

fn expectation(key: Key) -> &'static str {
    match key.shape {
        Shape::Text if key.name == "channel_priority" => "strict, flexible or disabled",
        Shape::Text if key.name == "link_mode" => "auto, hardlink or copy",
        Shape::Text | Shape::Scalar => "one value",
        Shape::Switch => "true or false",
        Shape::Seconds => "a number of seconds",
        Shape::List(_) => "a list",
        Shape::Table | Shape::ListTable => "indented lines of the form `name: value`",
    }
}

fn as_shape(shape: Shape, value: &Value) -> Option<Value> {
    match shape {
        Shape::Text => scalar_text(value).map(Value::from),
        Shape::Switch => parse_switch(&scalar_text(value)?).map(Value::from),
        Shape::Seconds => parse_seconds(&scalar_text(value)?).map(Value::from),
        Shape::Scalar => scalar_text(value).map(as_it_looks),
        Shape::List(separator) => as_list(value, separator),
        Shape::Table => as_table(value, Shape::Text),
        Shape::ListTable => as_table(value, Shape::List(',')),
    }
}

fn as_one_of<T: for<'de> Deserialize<'de>>(value: &Value) -> Option<Value> {
    let word = Value::from(scalar_text(value)?.to_lowercase());
    T::deserialize(&word).ok()?;
    Some(word)
}

/// Every spelling of a switch becomes the text `true` or `false`.
fn as_switch_or_path(value: &Value) -> Option<Value> {
    let text = scalar_text(value)?;
    match parse_switch(&text) {
        Some(is_on) => Some(Value::String(is_on.to_string())),
        None => Some(Value::String(text)),
    }
}

/// Only a whole number becomes one, because a version such as 3.10 must keep its zero.
fn as_it_looks(text: String) -> Value {
    if let Ok(number) = text.parse::<u64>() {
        return Value::from(number);
    }
    parse_switch(&text).map_or(Value::String(text), Value::Bool)
}

/// A list is written as one, or as a text with separators.
fn as_list(value: &Value, separator: char) -> Option<Value> {
    if let Value::Array(items) = value {
        return items
            .iter()
            .filter(|item| !item.is_null())
            .map(scalar_text)
            .collect();
    }
    let text = scalar_text(value)?;
    let list: Value = text
        .split(separator)
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .collect();
    Some(list)
}

fn as_table(value: &Value, entry_shape: Shape) -> Option<Value> {
    let mut table = Map::new();
    for (name, entry) in value.as_object()? {
        if !entry.is_null() {
            table.insert(name.clone(), as_shape(entry_shape, entry)?);
        }
    }
    Some(Value::Object(table))
}

/// The text of a single value, with its variables expanded.
fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(expand_variables(text.trim())),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn parse_switch(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// conda also takes a switch for `local_repodata_ttl`, where it stands for 1 or 0.
fn parse_seconds(text: &str) -> Option<f64> {
    let seconds = match text.parse::<f64>() {
        Ok(number) => number,
        Err(_) => f64::from(parse_switch(text)?),
    };
    if !(0.0..MAX_SECONDS).contains(&seconds) {
        return None;
    }
    Some(seconds)
}
