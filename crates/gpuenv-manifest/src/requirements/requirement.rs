//! One requirement, in any of pip's forms.

use std::path::Path;

use pep440_rs::VersionSpecifiers;

use super::{
    flags::{Flag, Line},
    lines::{Named, logical_lines, normal_name, shown, split_off_extras},
    location, marker,
    options::push_new,
};

const SHA256_DIGITS: usize = 64;
/// An operator comes before those with which it starts.
const OPERATORS: [&str; 8] = ["===", "==", "~=", "!=", "<=", ">=", "<", ">"];

#[derive(Debug, Clone, PartialEq)]
pub struct Requirement {
    /// One line that means the same to uv and to pip, in a requirements file in any folder.
    ///
    /// Local paths are `file://` URLs. The exception is a path that has extras, and neither a name
    /// nor `-e`: that is an absolute path, since pip would take the extras for part of a URL.
    /// `${VAR}` is not expanded. There is no comment, and no option other than `-e`.
    pub line: String,
    /// In normal form. It may come from `#egg=` or from a wheel's file name.
    pub name: Option<String>,
    /// In normal form.
    pub extras: Vec<String>,
    /// Empty for a direct requirement, and where only a lenient parser would take them.
    pub specifiers: VersionSpecifiers,
    /// The text after `;`.
    pub marker: Option<String>,
    /// The URL of a direct requirement.
    pub location: Option<String>,
    /// Only a local folder is editable, since uv refuses `-e` with a repository.
    pub is_editable: bool,
    /// SHA-256 digests from `--hash`, in lower-case hex. Those of other algorithms are dropped.
    pub hashes: Vec<String>,
    /// `KEY=VALUE` from `--config-settings`.
    pub config_settings: Vec<String>,
}

impl Requirement {
    /// Reads one line. A relative path starts from `folder`, and need not exist.
    pub fn parse(line: &str, folder: &Path) -> Result<Self, String> {
        let explain = |cause: String| format!("`{}`: {cause}", shown(line));
        let lines = logical_lines(line);
        let [(_, text)] = lines.as_slice() else {
            return Err(explain("one requirement is expected".to_owned()));
        };
        Line::parse(text)
            .and_then(|parsed| Self::from_line(&parsed, folder))
            .map_err(explain)
    }

    /// The same project, extras and marker, from an index and in these versions. It needs a name.
    pub fn with_specifiers(&self, specifiers: &str) -> Option<Self> {
        let mut line = self.name.clone()?;
        if !self.extras.is_empty() {
            line += &format!("[{}]", self.extras.join(","));
        }
        let mut other = Self::parse_versioned(&(line + specifiers)).ok()?;
        if let Some(marker) = &self.marker {
            other.add_marker(marker);
        }
        Some(other)
    }

    /// The folder that it names, if it names one on this machine. That need not exist.
    pub fn local_folder(&self) -> Option<std::path::PathBuf> {
        let url = url::Url::parse(self.location.as_ref()?)
            .ok()
            .filter(|url| url.scheme() == "file")?;
        let path = url.to_file_path().ok()?;
        (!path.is_file()).then(|| path.components().collect())
    }

    /// The same requirement with other extras.
    pub fn with_extras(&self, extras: &[String]) -> Option<Self> {
        if extras == self.extras {
            return Some(self.clone());
        }
        let extras = format!("[{}]", extras.join(","));
        let line = match (&self.name, &self.location) {
            (_, Some(location)) if self.is_editable => format!("-e {location}{extras}"),
            (Some(name), Some(location)) => format!("{name}{extras} @ {location}"),
            (Some(name), None) => format!("{name}{extras}{}", self.specifiers),
            (None, location) => format!("{}{extras}", location.as_ref()?),
        };
        let mut other = Self::parse(&line, Path::new("")).ok()?;
        if let Some(marker) = &self.marker {
            other.add_marker(marker);
        }
        Some(Self {
            hashes: self.hashes.clone(),
            config_settings: self.config_settings.clone(),
            ..other
        })
    }

    pub(super) fn from_line(line: &Line<'_>, folder: &Path) -> Result<Self, String> {
        let text = line.requirement.ok_or("this is not a requirement")?;
        let (text, marker) = split_off_marker(text);
        let mut requirement = if line.is_editable {
            Self::parse_direct(&unquoted(text), true, folder)?
        } else if is_direct(text) {
            Self::parse_direct(text, false, folder)?
        } else if text.starts_with("${") {
            Self::unnamed(text.to_owned())
        } else {
            Self::parse_versioned(text)?
        };
        if !marker.is_empty() {
            if !marker.contains("${") {
                marker::check(marker)?;
            }
            requirement.add_marker(marker);
        }
        for (flag, value) in &line.options {
            match flag {
                Flag::Hash => requirement.add_hash(value)?,

                Flag::ConfigSettings => requirement.config_settings.push(value.clone()),
                _ => {}
            }
        }
        if requirement.hashes.is_empty() && line.options.iter().any(|(flag, _)| *flag == Flag::Hash)
        {
            return Err("gpuenv checks SHA-256 alone; add `--hash=sha256:DIGEST`".to_owned());
        }
        Ok(requirement)
    }

    fn unnamed(line: String) -> Self {
        Self {
            line,
            name: None,
            extras: Vec::new(),
            specifiers: VersionSpecifiers::empty(),
            marker: None,
            location: None,
            is_editable: false,
            hashes: Vec::new(),
            config_settings: Vec::new(),
        }
    }

    fn parse_versioned(text: &str) -> Result<Self, String> {
        if is_conda_spec(text) {
            return Err("this is conda's kind of spec, and a file of them goes with -f".to_owned());
        }
        let named = Named::parse(text)?;
        Ok(Self {
            specifiers: parse_specifiers(named.rest)?,
            name: Some(named.name),
            extras: named.extras,
            ..Self::unnamed(text.to_owned())
        })
    }

    fn parse_direct(text: &str, is_editable: bool, folder: &Path) -> Result<Self, String> {
        let mut direct = Direct::parse(text, folder)?;
        let line = if is_editable && !location::is_vcs(&direct.url) {
            direct.editable_line(folder)?
        } else {
            direct.is_name_in_front |= is_editable || !direct.extras.is_empty();
            direct.line()
        };
        Ok(Self {
            is_editable: line.starts_with("-e "),
            location: Some(direct.location()),
            name: direct.name,
            extras: direct.extras,
            ..Self::unnamed(line)
        })
    }

    /// Makes it apply only where `marker` holds, as well as the marker that it has.
    pub(super) fn add_marker(&mut self, marker: &str) {
        let mut combined = marker.to_owned();
        if let Some(own) = &self.marker {
            self.line
                .truncate(self.line.len() - " ; ".len() - own.len());
            combined = format!("({own}) and ({marker})");
        }
        self.line = format!("{} ; {combined}", self.line);
        self.marker = Some(combined);
    }

    fn add_hash(&mut self, value: &str) -> Result<(), String> {
        let (algorithm, digest) = value
            .split_once(':')
            .ok_or("`--hash` takes `sha256:DIGEST`")?;
        if algorithm.eq_ignore_ascii_case("sha256") {
            push_new(&mut self.hashes, parse_sha256(digest)?);
        }
        Ok(())
    }
}

pub(super) fn parse_sha256(digest: &str) -> Result<String, String> {
    if digest.len() != SHA256_DIGITS || hex::decode(digest).is_err() {
        return Err(format!("a SHA-256 digest has {SHA256_DIGITS} hex digits"));
    }
    Ok(digest.to_ascii_lowercase())
}

/// The marker is empty if there is none. A `;` within a URL need not start one.
fn split_off_marker(text: &str) -> (&str, &str) {
    let url_start = text.find("://").unwrap_or(text.len());
    for (index, _) in text.match_indices(';') {
        let before = &text[..index];
        let after = &text[index + 1..];
        if index < url_start
            || before.ends_with(char::is_whitespace)
            || after.starts_with(char::is_whitespace)
            || marker::check(after).is_ok()
        {
            return (before.trim(), after.trim());
        }
    }
    (text, "")
}

/// What follows `-e` is an option's value, so it may be quoted as in a shell.
fn unquoted(text: &str) -> String {
    match shlex::split(text) {
        Some(words) => words.join(" "),
        None => text.to_owned(),
    }
}

fn is_direct(text: &str) -> bool {
    let without_extras = text.split('[').next().unwrap_or_default();
    text.contains(['/', '@'])
        || text.starts_with('.')
        || location::is_url(text)
        || location::is_archive(without_extras)
}

/// `channel::name`, or `name=version=build` as conda exports it.
fn is_conda_spec(text: &str) -> bool {
    let parts: Vec<&str> = text.split('=').collect();
    let has_build =
        parts.len() == 3 && !parts.contains(&"") && !text.contains(['<', '>', '!', '~']);
    has_build || text.contains("::")
}

fn parse_specifiers(text: &str) -> Result<VersionSpecifiers, String> {
    let text = text
        .strip_prefix('(')
        .and_then(|inner| inner.strip_suffix(')'))
        .unwrap_or(text)
        .trim();
    if let Ok(specifiers) = text.parse::<VersionSpecifiers>() {
        return Ok(specifiers);
    }
    let mut clauses = text.trim_end_matches(',').split(',');
    if text.is_empty() || text.contains("${") || clauses.all(is_lenient_specifier) {
        return Ok(VersionSpecifiers::empty());
    }
    if text.starts_with('=') && !text.starts_with("==") {
        return Err("`=` is not an operator of pip's; write `==`".to_owned());
    }
    Err("after the name, write versions such as `==1.2` or `>=1.2,<2`, and nothing else".to_owned())
}

/// An operator with something like a version, as older releases of pip take it.
fn is_lenient_specifier(clause: &str) -> bool {
    let is_in_version =
        |character: char| character.is_ascii_alphanumeric() || ".*+!-_<>".contains(character);
    OPERATORS
        .into_iter()
        .find_map(|operator| clause.trim().strip_prefix(operator))
        .is_some_and(|version| !version.is_empty() && version.trim().chars().all(is_in_version))
}

/// The parts of a requirement that says where its project is.
struct Direct {
    name: Option<String>,
    /// Whether it is written as `name @ url`.
    is_name_in_front: bool,
    extras: Vec<String>,
    url: String,
    /// What follows `#`, such as `egg=name` and `subdirectory=path`.
    fragment: Vec<String>,
}

impl Direct {
    fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        if let Ok(named) = Named::parse(text)
            && let Some(target) = named.rest.strip_prefix('@')
        {
            let mut direct = Self::parse_target(target.trim(), folder)?;
            direct.name = Some(named.name);
            direct.is_name_in_front = true;
            direct.extras.extend(named.extras);
            return Ok(direct);
        }
        Self::parse_target(text, folder)
    }

    fn parse_target(text: &str, folder: &Path) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the URL or path is missing".to_owned());
        }
        let (text, mut extras) = split_off_extras(text)?;
        // In a plain path, `#` is most often part of a folder's name.
        let has_fragment = location::is_url(text)
            || text.starts_with("${")
            || text.contains("#egg=")
            || text.contains("#subdirectory=");
        let (target, fragment) = match text.split_once('#') {
            Some(parts) if has_fragment => parts,
            _ => (text, ""),
        };
        let url = location::to_url(target.trim_end(), folder)?;
        let fragment: Vec<String> = fragment
            .split(['&', '#'])
            .filter(|part| !part.is_empty())
            .map(str::to_owned)
            .collect();

        let mut name = wheel_name(&url);
        if let Some(egg) = fragment.iter().find_map(|part| part.strip_prefix("egg="))
            && let Ok(named) = Named::parse(egg)
        {
            name = name.or(Some(named.name));
            extras.extend(named.extras);
        }
        Ok(Self {
            name,
            is_name_in_front: false,
            extras,
            url,
            fragment,
        })
    }

    fn location(&self) -> String {
        if self.fragment.is_empty() {
            return self.url.clone();
        }
        format!("{}#{}", self.url, self.fragment.join("&"))
    }

    fn extras_in_brackets(&self) -> String {
        if self.extras.is_empty() {
            return String::new();
        }
        format!("[{}]", self.extras.join(","))
    }

    /// The line of one that is not editable. A name in front takes the place of `egg=`.
    fn line(&mut self) -> String {
        let extras = self.extras_in_brackets();
        if let Some(name) = &self.name
            && self.is_name_in_front
        {
            self.fragment.retain(|part| !part.starts_with("egg="));
            return format!("{name}{extras} @ {}", self.location());
        }
        // pip sees extras after a path, but not after a URL.
        if !extras.is_empty()
            && let Some(path) = self.plain_path()
        {
            return format!("{path}{extras}");
        }
        format!("{}{extras}", self.location())
    }

    /// The local path, if a requirements file can hold it as it is.
    fn plain_path(&self) -> Option<String> {
        if !location::is_file_url(&self.url) || !self.fragment.is_empty() {
            return None;
        }
        let path = location::to_path(&self.url, Path::new("/")).ok()?;
        let path = path.to_str()?;
        let is_misread = path.contains([';', '#', '[', '\'', '"', '\\'])
            || path.contains(char::is_control)
            || path.contains(" -");
        if is_misread {
            return None;
        }
        Some(path.to_owned())
    }

    /// The line of an editable folder. A subdirectory becomes part of its URL.
    fn editable_line(&mut self, folder: &Path) -> Result<String, String> {
        if location::is_remote(&self.url) || location::is_archive(&self.url) {
            return Err("`-e` takes a folder or a URL such as `git+https://…`".to_owned());
        }
        for part in std::mem::take(&mut self.fragment) {
            if let Some(subdirectory) = part.strip_prefix("subdirectory=") {
                self.url = location::to_url(&format!("{}/{subdirectory}", self.url), folder)?;
            }
        }
        let extras = self.extras_in_brackets();
        Ok(match &self.name {
            Some(name) => format!("-e {}#egg={name}{extras}", self.url),
            None => format!("-e {}{extras}", self.url),
        })
    }
}

fn wheel_name(url: &str) -> Option<String> {
    let path = url.split('?').next()?;
    let stem = path.rsplit('/').next()?.strip_suffix(".whl")?;
    normal_name(stem.split_once('-')?.0)
}
