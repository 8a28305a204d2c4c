//! Reads the user's own settings of uv: the `uv.toml` files and the `UV_*` variables.
//!
//! A `uv.toml` that merely lies in or above the working folder is not among them.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{
    config::{PipConfig, Variables, parse_switch},
    flags::Flag,
    kind::from_toml,
    set::Requirements,
    uv_settings::lines_of,
};
use crate::{
    error::{ManifestError, TextError},
    pip::Section,
    text,
};

/// Each variable holds words for the setting beside it. A later one wins.
const WORD_VARIABLES: [(&str, &str); 9] = [
    ("UV_INDEX_URL", "index-url"),
    ("UV_EXTRA_INDEX_URL", "extra-index-url"),
    ("UV_FIND_LINKS", "find-links"),
    ("UV_INSECURE_HOST", "allow-insecure-host"),
    ("UV_NO_BINARY_PACKAGE", "no-binary-package"),
    ("UV_NO_BUILD_PACKAGE", "no-build-package"),
    ("UV_INDEX_STRATEGY", "index-strategy"),
    ("UV_KEYRING_PROVIDER", "keyring-provider"),
    ("UV_TORCH_BACKEND", "torch-backend"),
];
const TEXT_VARIABLES: [(&str, &str); 4] = [
    ("UV_EXCLUDE_NEWER", "exclude-newer"),
    ("UV_FORK_STRATEGY", "fork-strategy"),
    ("UV_PRERELEASE", "prerelease"),
    ("UV_RESOLUTION", "resolution"),
];
const SWITCH_VARIABLES: [(&str, &str); 5] = [
    ("UV_NO_BINARY", "no-binary"),
    ("UV_NO_BUILD", "no-build"),
    ("UV_NO_BUILD_ISOLATION", "no-build-isolation"),
    ("UV_NO_SOURCES", "no-sources"),
    ("UV_REQUIRE_HASHES", "require-hashes"),
];
/// Each names files of requirements.
const FILE_VARIABLES: [(&str, &str); 4] = [
    ("UV_CONSTRAINT", "constraint-dependencies"),
    ("UV_BUILD_CONSTRAINT", "build-constraint-dependencies"),
    ("UV_EXCLUDE", "exclude-dependencies"),
    ("UV_OVERRIDE", "override-dependencies"),
];

impl PipConfig {
    /// The configuration that uv's settings alone amount to.
    pub(super) fn of_uv(home: Option<&Path>, variables: &Variables) -> Result<Self, ManifestError> {
        let mut config = Self::default();
        for path in config_files(home, variables) {
            let settings: Table =
                from_toml(&text::read_text(&path)?).map_err(|error| error.in_file(&path))?;
            let proxy = settings.get("https-proxy").and_then(Value::as_str);
            config.proxy = proxy.map(str::to_owned).or(config.proxy);
            config.add_uv_settings(&settings, path.parent().unwrap_or(&path), &path)?;
        }
        // The index of `UV_DEFAULT_INDEX` outranks that of `UV_INDEX_URL`.
        let mut named: Vec<_> = variables
            .iter()
            .filter(|(name, value)| name.starts_with("UV_") && !value.is_empty())
            .collect();
        named.sort_by_key(|(name, _)| ["UV_DEFAULT_INDEX", "UV_INDEX"].contains(&name.as_str()));
        for (name, value) in named {
            if let Some((key, value)) = setting_in_variable(name, value)? {
                config.add_uv_settings(
                    &Table::from_iter([(key.to_owned(), value)]),
                    Path::new("."),
                    Path::new(name),
                )?;
            }
        }
        Ok(config)
    }

    fn add_uv_settings(
        &mut self,
        settings: &Table,
        folder: &Path,
        origin: &Path,
    ) -> Result<(), ManifestError> {
        let lines =
            lines_of(settings, folder).map_err(|cause| TextError::new(cause).in_file(origin))?;
        let mut read = Requirements::from_lines(&lines);
        // The stronger source's indexes are asked first.
        read.options
            .extra_index_urls
            .append(&mut self.options.extra_index_urls);
        self.options.merge(read.options);
        self.constraints.extend(read.constraints);
        Ok(())
    }
}

/// Those that exist, weakest first.
fn config_files(home: Option<&Path>, variables: &Variables) -> Vec<PathBuf> {
    let variable = |name: &str| variables.get(name).filter(|value| !value.is_empty());
    let is_on = |name| variable(name).is_some_and(|value| parse_switch(name, value) == Ok(true));
    if let Some(file) = variable("UV_CONFIG_FILE") {
        return vec![file.into()];
    }
    if is_on("UV_NO_CONFIG") {
        return Vec::new();
    }
    let system_folders =
        std::env::split_paths(variable("XDG_CONFIG_DIRS").map_or("/etc/xdg", String::as_str));
    let mut of_system = system_folders
        .chain(["/etc".into()])
        .map(|folder| folder.join("uv/uv.toml"));
    let of_system = of_system.find(|file| file.is_file() && !is_on("UV_NO_SYSTEM_CONFIG"));
    let user_folder = variable("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or(home.map(|home| home.join(".config")));
    let of_user = user_folder
        .map(|folder| folder.join("uv/uv.toml"))
        .filter(|file| file.is_file());
    of_system.into_iter().chain(of_user).collect()
}

/// The variable as the key and the value that a `uv.toml` would have.
fn setting_in_variable(
    name: &str,
    value: &str,
) -> Result<Option<(&'static str, Value)>, ManifestError> {
    let key_in = |table: &[(&str, &'static str)]| {
        table
            .iter()
            .find(|(variable, _)| *variable == name)
            .map(|(_, key)| *key)
    };
    let words = || {
        value
            .split(|c: char| c.is_whitespace() || (c == ',' && name == "UV_FIND_LINKS"))
            .filter(|word| !word.is_empty())
    };
    Ok(if let Some(key) = key_in(&FILE_VARIABLES) {
        let lines = words().map(|file| Flag::Requirement.line(file)).collect();
        let listed = Requirements::from_section(&Section {
            lines,
            folder: ".".into(),
        })?
        .requirements;
        Some((
            key,
            Vec::from_iter(listed.into_iter().map(|requirement| requirement.line)).into(),
        ))
    } else if let Some(key) = key_in(&WORD_VARIABLES) {
        Some((key, Vec::from_iter(words()).into()))
    } else if let Some(key) = key_in(&TEXT_VARIABLES) {
        Some((key, value.into()))
    } else if let Some(key) = key_in(&SWITCH_VARIABLES) {
        let is_on = parse_switch(key, value)
            .map_err(|cause| TextError::new(cause).in_file(Path::new(name)))?;
        Some((key, is_on.into()))
    } else if name == "UV_INDEX" || name == "UV_DEFAULT_INDEX" {
        Some((
            "index",
            Vec::from_iter(words().map(|word| index_entry(word, name == "UV_DEFAULT_INDEX")))
                .into(),
        ))
    } else {
        None
    })
}

/// `word` is `URL` or `NAME=URL`.
fn index_entry(word: &str, is_default: bool) -> Table {
    let named = word
        .split_once('=')
        .filter(|(name, _)| !name.contains([':', '/']));
    let mut entry = Table::new();
    entry.extend(named.map(|(name, _)| ("name".to_owned(), name.into())));
    entry.insert("url".into(), named.map_or(word, |(_, url)| url).into());
    entry.insert("default".into(), is_default.into());
    entry
}
