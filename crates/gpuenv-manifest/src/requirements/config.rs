//! Reads pip's own settings, the `pip.conf` files and the `PIP_*` variables, on top of uv's.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use configparser::ini::Ini;

use super::{
    flags::Flag,
    location,
    options::{ALL, PipOptions},
    requirement::Requirement,
    set::Requirements,
};
use crate::{
    error::{ManifestError, TextError},
    pip::Section,
    text,
};

/// The other sections of a file inherit from this one.
const DEFAULT_SECTION: &str = "DEFAULT";
const NULL_DEVICE: &str = "/dev/null";

/// These change what pip installs or where to, and gpuenv has no way to obey them.
const REFUSED: [&str; 16] = [
    "abi",
    "dry-run",
    "editable",
    "global-option",
    "group",
    "ignore-requires-python",
    "implementation",
    "only-deps",
    "platform",
    "prefix",
    "python-version",
    "requirement",
    "requirements-from-script",
    "root",
    "target",
    "user",
];

pub(super) type Variables = BTreeMap<String, String>;

#[derive(Debug, Clone, Default)]
pub struct PipConfig {
    pub options: PipOptions,
    /// URLs and absolute paths.
    pub constraint_files: Vec<String>,
    pub constraints: Vec<Requirement>,
    pub cert: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub proxy: Option<String>,
}

/// A later scope wins over an earlier one, whichever files the two are in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Global,
    Install,
    Variable,
}

pub(super) struct Setting {
    scope: Scope,
    key: String,
    value: String,
    /// The file, or the name of the variable.
    origin: PathBuf,
}

impl PipConfig {
    /// What `pip install` would use in the environment at `prefix`.
    ///
    /// For a bad value in a variable, the error's path is the variable's name.
    pub fn load(prefix: Option<&Path>) -> Result<Self, ManifestError> {
        let variables: Variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let home = dirs::home_dir();
        let mut config = Self::from_sources(
            &config_files(prefix, home.as_deref(), &variables),
            &variables,
        )?;
        let mut of_uv = Self::of_uv(home.as_deref(), &variables)?;
        of_uv.options.merge(config.options);
        config.options = of_uv.options;
        config.constraints = of_uv.constraints;
        config.proxy = config.proxy.or(of_uv.proxy);
        Ok(config)
    }

    fn from_sources(files: &[PathBuf], variables: &Variables) -> Result<Self, ManifestError> {
        let mut given = Vec::new();
        for path in files {
            // pip passes over a file that it cannot open.
            if path.is_file() && File::open(path).is_ok() {
                let text = text::read_text(path)?;
                given.extend(parse(&text, path).map_err(|error| error.in_file(path))?);
            }
        }
        for (name, value) in variables {
            if let Some(key) = name.strip_prefix("PIP_") {
                given.push(Setting::new(Scope::Variable, key, value, Path::new(name)));
            }
        }

        let mut latest = BTreeMap::new();
        for setting in given {
            latest.insert((setting.scope, setting.key.clone()), setting);
        }
        // An empty value hides that of an earlier file, but not that of an earlier scope.
        let mut settings: Vec<Setting> = latest
            .into_values()
            .filter(|setting| !setting.value.is_empty())
            .collect();
        // `:all:` goes first in its scope, since it would wipe out its exceptions.
        settings.sort_by_key(|setting| (setting.scope, !setting.value.contains(ALL)));

        // A stronger scope may switch off what gpuenv would refuse.
        let strongest: BTreeMap<String, Scope> = settings
            .iter()
            .map(|setting| (setting.key.clone(), setting.scope))
            .collect();
        settings.retain(|setting| {
            !REFUSED.contains(&setting.key.as_str()) || strongest[&setting.key] == setting.scope
        });
        let mut config = Self::default();
        for setting in settings {
            config
                .set(&setting.key, &setting.value)
                .map_err(|cause| TextError::new(cause).in_file(&setting.origin))?;
        }
        Ok(config)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let here = Path::new(".");
        let options = &mut self.options;
        match key {
            "index-url" | "pypi-url" => {
                options.index_url = Some(location::to_url_or_path(value, here)?);
            }
            "extra-index-url" => options.extra_index_urls = urls_or_paths(value)?,
            "find-links" => {
                options.find_links = urls_or_paths(value)?;
                options
                    .find_links
                    .retain(|links| location::path_on_disk(links).is_none_or(|path| path.exists()));
            }
            "trusted-host" => {
                options.trusted_hosts = value.split_whitespace().map(str::to_owned).collect();
            }
            "no-index" => options.no_index = parse_switch(key, value)?,
            "pre" => options.pre = parse_switch(key, value)?,
            "no-deps" | "no-dependencies" => options.no_deps = parse_switch(key, value)?,
            // pip stores the value as "build isolation", so it is `false` that turns isolation off.
            "no-build-isolation" => options.no_build_isolation = !parse_switch(key, value)?,
            // Unlike the other lists, these two add up over the scopes.
            "no-binary" => options.apply(Flag::NoBinary, &value.replace('\n', ",")),
            "only-binary" => options.apply(Flag::OnlyBinary, &value.replace('\n', ",")),
            "constraint" => self.constraint_files = urls_or_paths(value)?,
            "build-constraint" => {
                let lines = value
                    .split_whitespace()
                    .map(|file| Flag::BuildConstraint.line(file))
                    .collect();
                let read = Requirements::from_section(&Section {
                    lines,
                    folder: here.to_owned(),
                });
                options.uv_settings = read.map_err(|error| error.cause)?.options.uv_settings;
            }
            "require-hashes" => options.require_hashes = parse_switch(key, value)?,
            "prefer-binary" => options.prefer_binary = parse_switch(key, value)?,
            "all-releases" => options.apply(Flag::AllReleases, &value.replace('\n', ",")),
            "only-final" => options.apply(Flag::OnlyFinal, &value.replace('\n', ",")),
            "uploaded-prior-to" => options.apply(Flag::UploadedPriorTo, value),
            "keyring-provider" => {
                Flag::KeyringProvider.check(value)?;
                options.apply(Flag::KeyringProvider, value);
            }
            "config-settings" => {
                options.config_settings = value.split_whitespace().map(str::to_owned).collect()
            }
            _ if REFUSED.contains(&key) && parse_switch(key, value) != Ok(false) => {
                let variable = key.to_uppercase().replace('-', "_");
                return Err(format!(
                    "gpuenv cannot obey pip's setting `{key}`; take it out, or set PIP_{variable}=0 for gpuenv"
                ));
            }
            "cert" => self.cert = Some(location::to_path(value, here)?),
            "client-cert" => self.client_cert = Some(location::to_path(value, here)?),
            "proxy" => self.proxy = Some(value.to_owned()),
            _ => {}
        }
        Ok(())
    }
}

impl Setting {
    fn new(scope: Scope, key: &str, value: &str, origin: &Path) -> Self {
        let key = key.to_lowercase().replace('_', "-");
        Self {
            scope,
            key: key.trim_start_matches("--").to_owned(),
            value: value.trim().to_owned(),
            origin: origin.to_owned(),
        }
    }
}

/// The files that pip reads. A later one wins.
fn config_files(prefix: Option<&Path>, home: Option<&Path>, variables: &Variables) -> Vec<PathBuf> {
    let variable = |name: &str| {
        let value = variables.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty())
    };
    if variable("PIP_CONFIG_FILE") == Some(NULL_DEVICE) {
        return Vec::new();
    }
    let named_file = variable("PIP_CONFIG_FILE").map(PathBuf::from);

    let system_folders = variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg");
    let mut files: Vec<PathBuf> = std::env::split_paths(system_folders)
        .map(|folder| folder.join("pip/pip.conf"))
        .collect();
    files.push(PathBuf::from("/etc/pip.conf"));
    // A named file takes the place of the user's.
    if !named_file.as_deref().is_some_and(Path::exists) {
        files.extend(home.map(|home| home.join(".pip/pip.conf")));
        let user_folder = variable("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| home.map(|home| home.join(".config")));
        files.extend(user_folder.map(|folder| folder.join("pip/pip.conf")));
    }
    files.extend(prefix.map(|prefix| prefix.join("pip.conf")));
    files.extend(named_file);
    files
}

/// The settings of one file that concern `pip install`. A later one wins.
pub(super) fn parse(text: &str, path: &Path) -> Result<Vec<Setting>, TextError> {
    let mut ini = Ini::new_cs();
    ini.set_default_section(DEFAULT_SECTION);
    ini.set_multiline(true);
    // Only whole lines are comments, since a URL may have `#` or `;`.
    ini.set_inline_comment_symbols(Some(&[]));
    let sections = ini.read(text.to_owned()).map_err(TextError::new)?;

    let mut settings = Vec::new();
    for (name, scope) in [("global", Scope::Global), ("install", Scope::Install)] {
        let Some(section) = sections.get(name) else {
            continue;
        };
        let inherited = sections.get(DEFAULT_SECTION).into_iter().flatten();
        for (key, value) in inherited.chain(section) {
            let value = value.as_deref().unwrap_or_default();
            settings.push(Setting::new(scope, key, value, path));
        }
    }
    Ok(settings)
}

fn urls_or_paths(value: &str) -> Result<Vec<String>, String> {
    value
        .split_whitespace()
        .map(|word| location::to_url_or_path(word, Path::new(".")))
        .collect()
}

pub(super) fn parse_switch(key: &str, value: &str) -> Result<bool, String> {
    match value.to_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Ok(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Ok(false),
        _ => Err(format!("`{key}` must be true or false, not `{value}`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        let owned = |pair: &(&str, &str)| (pair.0.to_owned(), pair.1.to_owned());
        pairs.iter().map(owned).collect()
    }

    #[test]
    fn later_sources_replace_keys() {
        let folder = tempfile::tempdir().unwrap();
        let files = [folder.path().join("first"), folder.path().join("second")];
        let first = "[global]\ntrusted-host = a\nproxy = http://p.test\npre = yes\n\
                     [install]\nindex_url = https://i.test/#a;b\n";
        let second = "[global]\nindex-url = https://g.test\nproxy =\n\
                      trusted-host =\n  b\n  c\nfind-links = /no/such/folder https://f.test\n\
                      only-binary = :all:\nno-binary = My_Tool\n[list]\nno-index = 1\n";
        std::fs::write(&files[0], first).unwrap();
        std::fs::write(&files[1], second).unwrap();
        let set = variables(&[("PIP_PRE", "0"), ("PIP_NO_BUILD_ISOLATION", "false")]);

        let config = PipConfig::from_sources(&files, &set).unwrap();
        let expected = PipOptions {
            index_url: Some("https://i.test/#a;b".to_owned()),
            find_links: vec!["https://f.test".to_owned()],
            trusted_hosts: vec!["b".to_owned(), "c".to_owned()],
            no_binary: vec!["my-tool".to_owned()],
            only_binary: vec![ALL.to_owned()],
            no_build_isolation: true,
            ..Default::default()
        };
        assert_eq!(config.options, expected);
        assert_eq!(config.proxy, None);
    }

    #[test]
    fn a_bad_switch_names_its_variable() {
        let error = PipConfig::from_sources(&[], &variables(&[("PIP_PRE", "maybe")])).unwrap_err();
        assert_eq!(error.path, Path::new("PIP_PRE"));
    }

    #[test]
    fn a_named_file_replaces_the_users() {
        let files = |named: &str| {
            let set = variables(&[("PIP_CONFIG_FILE", named)]);
            config_files(Some(Path::new("/env")), Some(Path::new("/me")), &set)
        };
        let usual = [
            "/etc/xdg/pip/pip.conf",
            "/etc/pip.conf",
            "/me/.pip/pip.conf",
            "/me/.config/pip/pip.conf",
            "/env/pip.conf",
        ];
        assert_eq!(files(""), usual.map(PathBuf::from));
        assert!(files(NULL_DEVICE).is_empty());

        let file = tempfile::NamedTempFile::new().unwrap();
        let named = file.path().to_str().unwrap();
        let expected = [usual[0], usual[1], usual[4], named];
        assert_eq!(files(named), expected.map(PathBuf::from));
    }
}
