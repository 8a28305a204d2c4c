//! Turns uv's settings into the lines of a requirements file, so that one reader serves both tools.
//!
//! A key that changes what is installed, from where or to where becomes an option, is handed on to
//! uv, or is refused. The others, such as `python-preference`, have no bearing here.

use std::path::Path;

use toml::{Table, Value};

use super::{flags::Flag, location, options::ALL};

/// uv obeys these itself, and they do not upset what gpuenv relies on.
const HANDED_ON: [&str; 18] = [
    "build-constraint-dependencies",
    "cache-keys",
    "concurrent-builds",
    "concurrent-downloads",
    "config-settings",
    "config-settings-package",
    "dependency-metadata",
    "exclude-dependencies",
    "exclude-newer-package",
    "extra-build-dependencies",
    "extra-build-variables",
    "fork-strategy",
    "no-build-isolation-package",
    "no-sources",
    "override-dependencies",
    "prerelease",
    "prerelease-package",
    "resolution",
];

const REFUSED: [&str; 15] = [
    "all-extras",
    "extra",
    "group",
    "no-emit-package",
    "prefix",
    "python-platform",
    "python-version",
    "reinstall",
    "reinstall-package",
    "target",
    "torch-backend",
    "universal",
    "upgrade",
    "upgrade-package",
    "minimum-libc-version",
];

/// One of `[[index]]`.
pub(super) struct Index {
    pub name: Option<String>,
    pub url: String,
    pub is_flat: bool,
    is_default: bool,
    /// Only the projects that are tied to it come from it.
    is_explicit: bool,
}

pub(super) fn indexes_in(settings: &Table, folder: &Path) -> Result<Vec<Index>, String> {
    let mut indexes = Vec::new();
    for entry in settings
        .get("index")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
    {
        let text = |key| entry.get(key).and_then(Value::as_str);
        let is_on = |key| entry.get(key).and_then(Value::as_bool) == Some(true);
        indexes.push(Index {
            name: text("name").map(str::to_owned),
            url: location::to_url(text("url").ok_or("an `index` has no `url`")?, folder)?,
            is_flat: text("format") == Some("flat"),
            is_default: is_on("default"),
            is_explicit: is_on("explicit"),
        });
    }
    Ok(indexes)
}

/// `settings` is a `uv.toml` or a `[tool.uv]`, whose relative paths start from `folder`.
pub(super) fn lines_of(settings: &Table, folder: &Path) -> Result<Vec<String>, String> {
    let mut lines = Vec::new();
    for index in indexes_in(settings, folder)? {
        lines.extend(
            index
                .name
                .map(|name| Flag::IndexName.line(&format!("{name}={}", index.url))),
        );
        let flag = match (index.is_flat, index.is_default) {
            (false, true) => Flag::IndexUrl,
            _ if index.is_explicit => continue,
            (true, _) => Flag::FindLinks,
            (false, false) => Flag::ExtraIndexUrl,
        };
        lines.push(flag.line(&index.url));
    }
    let for_pip = settings
        .get("pip")
        .and_then(Value::as_table)
        .into_iter()
        .flatten();
    for (key, value) in settings.iter().chain(for_pip) {
        add_lines(key, value, folder, &mut lines)?;
    }
    Ok(lines)
}

fn add_lines(
    key: &str,
    value: &Value,
    folder: &Path,
    lines: &mut Vec<String>,
) -> Result<(), String> {
    let texts: Vec<&str> = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    };
    let is_on = value.as_bool() == Some(true);
    let flag = match key {
        "index-url" => Flag::IndexUrl,
        "extra-index-url" => Flag::ExtraIndexUrl,
        "find-links" => Flag::FindLinks,
        "no-index" => Flag::NoIndex,
        "index-strategy" => Flag::IndexStrategy,
        "keyring-provider" => Flag::KeyringProvider,
        "allow-insecure-host" => Flag::TrustedHost,
        "no-build" | "no-build-package" | "only-binary" => Flag::OnlyBinary,
        "no-binary" | "no-binary-package" => Flag::NoBinary,
        "no-build-isolation" => Flag::NoBuildIsolation,
        "no-deps" => Flag::NoDeps,
        "require-hashes" => Flag::RequireHashes,
        "constraint-dependencies" => Flag::Constrain,
        "exclude-newer" => {
            let text = value
                .as_datetime()
                .map(ToString::to_string)
                .or(texts.first().map(|text| (*text).to_owned()));
            // uv counts a day to its end, and pip up to its start.
            let to_end_of_day = |text: String| {
                if is_day(&text) {
                    text + "T23:59:59Z"
                } else {
                    text
                }
            };
            lines.extend(text.map(|text| Flag::UploadedPriorTo.line(&to_end_of_day(text))));
            return Ok(());
        }
        _ if HANDED_ON.contains(&key) => {
            lines.push(handed_on_line(key, value.clone()));
            return Ok(());
        }
        // gpuenv does what `torch-backend = "auto"` asks for.
        _ if REFUSED.contains(&key) && (is_on || texts.iter().any(|text| *text != "auto")) => {
            let way_out = if key == "torch-backend" {
                "name the machine with `--gpu`, and take it out"
            } else {
                "take it out"
            };
            return Err(format!(
                "gpuenv cannot obey uv's setting `{key}`; {way_out}"
            ));
        }
        _ => return Ok(()),
    };
    if is_on {
        lines.push(
            flag.line(if matches!(flag, Flag::OnlyBinary | Flag::NoBinary) {
                ALL
            } else {
                ""
            }),
        );
    }
    for text in texts {
        lines.push(match flag {
            Flag::IndexUrl | Flag::ExtraIndexUrl | Flag::FindLinks => {
                flag.line(&location::to_url_or_path(text, folder)?)
            }
            _ => flag.line(text),
        });
    }
    Ok(())
}

/// Whether the text has the form `2024-06-30`.
pub fn is_day(text: &str) -> bool {
    text.len() == "2024-06-30".len() && text.matches('-').count() == 2
}

pub(super) fn handed_on_line(key: &str, value: Value) -> String {
    Flag::UvSetting.line(&format!("{key} = {value}"))
}

/// Joins the lines of [`PipOptions::uv_settings`](super::PipOptions::uv_settings) into one table.
pub fn handed_on_settings(lines: &[String]) -> Table {
    let mut all = Table::new();
    for (key, value) in lines
        .iter()
        .filter_map(|line| line.parse::<Table>().ok())
        .flatten()
    {
        if HANDED_ON.contains(&key.as_str()) {
            add_setting(&mut all, &key, value);
        }
    }
    all
}

/// As in uv, lists and tables add up, and any other value replaces the earlier one.
pub fn add_setting(settings: &mut Table, key: &str, value: Value) {
    match (settings.get_mut(key), value) {
        (Some(Value::Array(earlier)), Value::Array(items)) => earlier.extend(items),
        (Some(Value::Table(earlier)), Value::Table(entries)) => earlier.extend(entries),
        (_, value) => drop(settings.insert(key.to_owned(), value)),
    }
}
