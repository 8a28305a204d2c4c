//! Tells by its content which kind of file `-f` names.

use std::{collections::BTreeSet, path::Path};

use rattler_conda_types::{MatchSpec, ParseMatchSpecOptions, Subdir};

use crate::{
    environment::{self, file::EnvironmentFile},
    error::{ManifestError, TextError},
    lock::{self, conda_lock, model::Lock},
    package_url::PackageUrl,
    requirements::kind::describe_pip_file,
    spec_list,
    text::{self, first_line_where},
};

/// The most specs, or package files, that one request may name.
pub const MAX_SPECS: usize = 10_000;
/// An error shows no more of an invalid spec than this many characters.
const MAX_SHOWN_LENGTH: usize = 100;

#[derive(Debug)]
pub enum Input {
    /// An environment file, or a list of specs read as one.
    Environment(EnvironmentFile),
    Explicit(Vec<PackageUrl>),
    Lock(Lock),
}

impl Input {
    /// Reads a file. Selectors in it are decided for `platform`.
    pub fn read(path: &Path, platform: Subdir) -> Result<Self, ManifestError> {
        Ok(InputReader::new(platform, &[]).read(path)?.input)
    }
}

/// What a file holds, and what else its reader has found.
#[derive(Debug)]
pub struct Reading {
    pub input: Input,
    /// Whether it is conda-lock's file, the one kind that has categories.
    pub has_categories: bool,
    /// The variables that such a file's URLs name, and that have no value.
    pub unset_variables: BTreeSet<String>,
}

impl From<Input> for Reading {
    fn from(input: Input) -> Self {
        Self {
            input,
            has_categories: false,
            unset_variables: BTreeSet::new(),
        }
    }
}

pub struct InputReader<'a> {
    platform: Subdir,
    categories: &'a [String],
}

impl<'a> InputReader<'a> {
    /// Selectors are decided for `platform`. Of conda-lock's file it takes the packages of these
    /// `categories`, or with none those of `main`.
    pub fn new(platform: Subdir, categories: &'a [String]) -> Self {
        Self {
            platform,
            categories,
        }
    }

    pub fn read(&self, path: &Path) -> Result<Reading, ManifestError> {
        let text = text::read_lock_text(path)?;
        let folder = path.parent().unwrap_or(Path::new("."));
        self.parse(&text, path, folder)
            .map_err(|error| error.in_file(path))
    }

    /// Reads a file that goes by `name`, and whose relative paths start from `folder`.
    pub fn read_bytes(
        &self,
        bytes: &[u8],
        name: &Path,
        folder: &Path,
    ) -> Result<Reading, ManifestError> {
        text::from_bytes(bytes, text::MAX_FILE_SIZE)
            .and_then(|text| self.parse(&text, name, folder))
            .map_err(|error| error.in_file(name))
    }

    pub(crate) fn parse(
        &self,
        text: &str,
        name: &Path,
        folder: &Path,
    ) -> Result<Reading, TextError> {
        let is_lock_with = |key| has_key(text, "version") && has_key(text, key);
        if is_lock_with("environments") {
            return Ok(Input::Lock(lock::read::parse(text, folder)?).into());
        }
        if is_lock_with("package") {
            let narrowed = conda_lock::narrow(text, self.categories, self.platform)?;
            return Ok(Reading {
                input: Input::Lock(lock::read::parse(&narrowed.text, folder)?),
                has_categories: true,
                unset_variables: narrowed.unset_variables,
            });
        }
        if spec_list::is_explicit(text) {
            // The marker is an entry too.
            check_count(spec_list::entries(text).count() - 1)?;
            return Ok(Input::Explicit(spec_list::parse_explicit(text, folder)?).into());
        }
        Ok(Input::Environment(parse_specs(text, name, self.platform)?).into())
    }
}

/// Reads an environment file, or a list of specs.
fn parse_specs(text: &str, name: &Path, platform: Subdir) -> Result<EnvironmentFile, TextError> {
    let is_yaml = has_yaml_extension(name) || has_key(text, "dependencies");
    let mut file = if is_yaml {
        environment::read::parse(text, platform)?
    } else {
        let entries = spec_list::entries(text).take(MAX_SPECS + 1);
        EnvironmentFile {
            specs: entries.map(str::to_owned).collect(),
            ..Default::default()
        }
    };
    check_count(file.specs.len())?;
    move_wheels_to_pip(&mut file);
    for spec in &file.specs {
        let Err(mut error) = check_spec(spec, text) else {
            continue;
        };
        if !is_yaml && let Some(kind) = describe_pip_file(name, text) {
            error.cause = format!(
                "{}; this looks like {kind}, which goes with --requirements and not with -f",
                error.cause
            );
        }
        return Err(error);
    }
    Ok(file)
}

/// `conda list --export` writes a wheel as `name=version=pypi_0`, which no channel has.
fn move_wheels_to_pip(file: &mut EnvironmentFile) {
    let mut lines = Vec::new();
    for spec in std::mem::take(&mut file.specs) {
        let wheel = spec.strip_suffix("=pypi_0");
        match wheel.and_then(|wheel| wheel.split_once('=')) {
            Some((name, version)) => {
                lines.push(format!("{name}=={}", version.trim_start_matches('=')));
            }
            None => file.specs.push(spec),
        }
    }
    if !lines.is_empty() {
        file.pip.push(lines);
    }
}

fn check_count(count: usize) -> Result<(), TextError> {
    if count > MAX_SPECS {
        let cause = format!("it names more packages than the limit of {MAX_SPECS}");
        return Err(TextError::new(cause));
    }
    Ok(())
}

fn has_key(text: &str, key: &str) -> bool {
    text.lines()
        .filter_map(|line| line.strip_prefix(key))
        .any(|rest| rest.starts_with(':'))
}

fn has_yaml_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yml") || extension.eq_ignore_ascii_case("yaml")
}

/// Specs are checked here, while the text is at hand to give an error its line.
fn check_spec(spec: &str, text: &str) -> Result<(), TextError> {
    let options = ParseMatchSpecOptions::lenient()
        .with_extras(true)
        .with_flags(true)
        .with_conditionals(true);
    let Err(error) = MatchSpec::from_str(spec, options) else {
        return Ok(());
    };
    let shown: String = spec.chars().take(MAX_SHOWN_LENGTH).collect();
    Err(TextError {
        line: first_line_where(text, |line| line.contains(spec)),
        cause: format!("`{shown}` is not a valid package spec: {error}"),
    })
}
