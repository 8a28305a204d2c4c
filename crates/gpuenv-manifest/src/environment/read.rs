//! Reads an environment file, and refuses one whose meaning is in doubt.

use rattler_conda_types::Subdir;
use serde::Deserialize;
use serde_json::Value;

use super::{file::EnvironmentFile, selectors};
use crate::{
    error::{TextError, nearest},
    mapping::Mapping,
    yaml,
};

const KNOWN_KEYS: [&str; 7] = [
    "name",
    "prefix",
    "channels",
    "dependencies",
    "variables",
    "platforms",
    "category",
];

/// The file as it is written. Any key or item may be left empty.
///
/// Reading a scalar as a `String` keeps its own text, so `3.10` stays `3.10`.
#[derive(Deserialize)]
struct Document {
    name: Option<String>,
    prefix: Option<String>,
    channels: Option<Vec<Option<String>>>,
    dependencies: Option<Vec<Value>>,
    variables: Option<Mapping<Option<String>>>,
    platforms: Option<Vec<String>>,
}

/// What is wrong with an item of `dependencies`.
struct ItemError {
    /// The text that the item starts with, by which its line is found.
    start: String,
    cause: String,
}

impl ItemError {
    fn new(start: &str, cause: String) -> Self {
        Self {
            start: start.to_owned(),
            cause,
        }
    }

    fn located_in(self, text: &str) -> TextError {
        TextError {
            line: yaml::line_starting_with(text, &self.start),
            cause: self.cause,
        }
    }
}

pub(crate) fn parse(text: &str, platform: Subdir) -> Result<EnvironmentFile, TextError> {
    let text = selectors::apply(text, platform)?;
    let unknown_keys = check_keys(&text)?;
    let document: Document = yaml::parse(&text)?;

    let mut file = EnvironmentFile {
        name: document.name,
        prefix: document.prefix,
        platforms: document.platforms.unwrap_or_default(),
        unknown_keys,
        ..Default::default()
    };
    for channel in document.channels.unwrap_or_default().into_iter().flatten() {
        file.channels.push(channel.trim().to_owned());
    }
    if let Some(variables) = document.variables {
        for (name, value) in variables.entries {
            file.variables.insert(name, value.unwrap_or_default());
        }
    }
    for item in document.dependencies.unwrap_or_default() {
        add_dependency(&mut file, &item, platform).map_err(|error| error.located_in(&text))?;
    }
    Ok(file)
}

/// Checks the top-level keys, and returns those that are unknown but harmless.
fn check_keys(text: &str) -> Result<Vec<String>, TextError> {
    let Some(keys) = yaml::parse_keys(text)? else {
        let cause = "it is empty; an environment file lists `dependencies:`";
        return Err(TextError::new(cause));
    };
    let is_given = |wanted: &str| keys.iter().any(|key| key == wanted);

    let mut unknown_keys = Vec::new();
    for key in &keys {
        if KNOWN_KEYS.contains(&key.as_str()) {
            continue;
        }
        if key == "pip" {
            return Err(TextError {
                line: yaml::line_starting_with(text, key),
                cause: "`pip:` belongs among the dependencies, as the item `- pip:`".into(),
            });
        }
        // To ignore a misspelt key would silently drop a part of the environment.
        if let Some(meant) = nearest(key, KNOWN_KEYS)
            && !is_given(meant)
        {
            return Err(TextError {
                line: yaml::line_starting_with(text, key),
                cause: format!("unknown key `{key}`; did you mean `{meant}`?"),
            });
        }
        unknown_keys.push(key.clone());
    }

    if let Some(key) = unknown_keys.first()
        && !is_given("dependencies")
    {
        let cause =
            format!("it has `{key}` but no `dependencies`, so it is not an environment file");
        return Err(TextError::new(cause));
    }
    Ok(unknown_keys)
}

fn add_dependency(
    file: &mut EnvironmentFile,
    item: &Value,
    platform: Subdir,
) -> Result<(), ItemError> {
    match item {
        Value::Null => {}
        Value::String(spec) => add_spec(file, spec)?,
        Value::Array(items) => {
            for item in items {
                add_dependency(file, item, platform)?;
            }
        }
        Value::Object(sections) => {
            for (key, value) in sections {
                add_section(file, key, value, platform)?;
            }
        }
        Value::Bool(_) | Value::Number(_) => {
            let cause = format!("`{item}` is not a package spec");
            return Err(ItemError::new(&item.to_string(), cause));
        }
    }
    Ok(())
}

fn add_spec(file: &mut EnvironmentFile, spec: &str) -> Result<(), ItemError> {
    // YAML joins an item that is indented too far to the one before it.
    if let Some((first, _)) = spec.split_once(" - ") {
        let cause = format!(
            "the items after `{first}` are indented further; align them, or end a section's name \
             with `:`"
        );
        return Err(ItemError::new(first, cause));
    }
    let spec = spec.trim();
    if !spec.is_empty() {
        file.specs.push(spec.to_owned());
    }
    Ok(())
}

/// Adds an item of the form `key: value`, where the key is `sel(…)` or `pip`. Others are ignored.
fn add_section(
    file: &mut EnvironmentFile,
    key: &str,
    value: &Value,
    platform: Subdir,
) -> Result<(), ItemError> {
    let at_key = |cause: String| ItemError::new(key, cause);
    if let Some(after_sel) = key.strip_prefix("sel(")
        && let Some(selector) = after_sel.strip_suffix(')')
    {
        if selectors::holds(selector, platform).map_err(at_key)? {
            add_dependency(file, value, platform)?;
        }
        return Ok(());
    }
    if key.eq_ignore_ascii_case("pip") {
        let lines = pip_lines(value).map_err(at_key)?;
        if !lines.is_empty() {
            file.pip.push(lines);
        }
        return Ok(());
    }
    // To ignore `python: 3.10` would silently drop a package.
    if is_like_a_version(value) {
        return Err(at_key(format!(
            "`{key}:` is not a section that gpuenv knows; write a package as `{key}=VERSION`"
        )));
    }
    file.unknown_keys.push(key.to_owned());
    Ok(())
}

fn is_like_a_version(value: &Value) -> bool {
    let starts_a_version = |first: char| first.is_ascii_digit() || "=<>!~*".contains(first);
    value.is_number()
        || value
            .as_str()
            .is_some_and(|text| text.starts_with(starts_a_version))
}

/// The lines of a `pip:` section, which is a list or a single line.
fn pip_lines(section: &Value) -> Result<Vec<String>, String> {
    let items = match section {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let mut lines = Vec::new();
    for item in items {
        match item {
            Value::Null => {}
            Value::String(line) => lines.push(line.trim().to_owned()),
            _ => {
                return Err(format!(
                    "`{item}` is not a pip requirement; put the line in quotes"
                ));
            }
        }
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<EnvironmentFile, TextError> {
        super::parse(text, Subdir::Linux64)
    }

    #[test]
    fn scalars_keep_their_text_through_an_export() {
        let text = "name: 3.10\ndependencies:\n- a\n- sel(win): b\n- sel(linux): c\n\
                    - pip:\n  - -e .\n- pip: [d]\nvariables: {A: 1.50, B: no, C: }\n";
        let file = parse(text).unwrap();
        assert_eq!(
            json!([file.name, file.specs, file.pip]),
            json!(["3.10", ["a", "c"], [["-e ."], ["d"]]])
        );
        assert_eq!(
            json!(file.variables),
            json!({"A": "1.50", "B": "no", "C": ""})
        );
        assert_eq!(parse(&file.to_yaml()).unwrap(), file);
    }

    #[test]
    fn an_ambiguous_file_is_refused_with_its_line() {
        let cases = [
            ("dependencies:\n- a\n\t- b\n", 3, "tab"),
            (
                "dependencies: [a]\nname: x\ndependencies: [b]\n",
                3,
                "twice",
            ),
            ("# one line\n{name: x, name: y}\n", 2, "twice"),
            ("variables: {A: 1, A: 2}\n", 1, "twice"),
            ("name: x\nchanels: [a]\n", 2, "`channels`"),
            (
                "dependencies:\n  - a\n  - pip\n    - b\n",
                3,
                "indented further",
            ),
            ("dependencies:\n  - python: 3.10\n", 2, "python=VERSION"),
        ];
        for (text, line, cause) in cases {
            let error = parse(text).unwrap_err();
            assert!(
                error.line == Some(line) && error.cause.contains(cause),
                "{text}: {error:?}"
            );
        }
    }
}
