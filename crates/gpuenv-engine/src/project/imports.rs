//! Tries a project's third-party imports in its environment. `imports.py` does the work.

use std::{ffi::OsString, fs, path::Path, time::Duration};

use gpuenv_model::{Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::{Environment, activation::command_in, output_within};
use serde::Deserialize;
use tempfile::TempDir;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    frontend::Activity,
};

const SCRIPT: &str = include_str!("imports.py");
/// The first import of a large framework compiles thousands of files, perhaps on a network disk.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_SHOWN: usize = 5;

#[derive(Deserialize)]
struct Line {
    gpuenv_import: Import,
}

#[derive(Deserialize)]
struct Import {
    file: String,
    line: usize,
    statement: String,
    error: Option<String>,
    /// The module that was not found, which another module may have asked for.
    missing: Option<String>,
    /// The statement's own module is not installed at all.
    #[serde(default)]
    is_undeclared: bool,
}

#[derive(Default)]
pub(super) struct ImportCheck {
    /// How many different statements were run.
    pub count: usize,
    failures: Vec<Import>,
}

impl ImportCheck {
    pub(super) fn run(engine: &Engine, environment: &Environment, project: &Path) -> Result<Self> {
        if gpuenv_prefix::wheels::python_info(&environment.records()?).is_none() {
            return Ok(Self::default());
        }
        // Whatever an import writes into its working folder is thrown away.
        let scratch = TempDir::with_prefix("gpuenv-imports-")?;
        let script = scratch.path().join("gpuenv_imports.py");
        fs::write(&script, SCRIPT)?;
        let words: [OsString; 3] = ["python".into(), script.into(), project.into()];
        let mut command = command_in(
            &environment.prefix,
            &|prefix| engine.environments().label(prefix),
            &words,
        )?;
        command
            .current_dir(scratch.path())
            .env("PYTHONNOUSERSITE", "1")
            .env_remove("PYTHONPATH");
        let output = engine.during(Activity::Examining, || {
            output_within(&mut command, TIME_LIMIT)
        })?;

        let text = String::from_utf8_lossy(&output.stdout);
        let imports = text
            .lines()
            .filter_map(|line| serde_json::from_str::<Line>(line).ok())
            .map(|line| line.gpuenv_import);
        let (mut failures, mut started): (Vec<_>, Vec<_>) =
            imports.partition(|import| import.error.is_some());
        let count = started.len();
        if !output.status.is_some_and(|status| status.success()) {
            let said = String::from_utf8_lossy(&output.stderr);
            let cause = match output.status {
                Some(status) => format!(
                    "Python ended ({status}): {}",
                    said.lines().last().unwrap_or_default()
                ),
                None => format!("it did not end within {} s", TIME_LIMIT.as_secs()),
            };
            let last = started.pop().ok_or_else(|| {
                Error::new(
                    ErrorCode::ImportFailed,
                    format!("the imports could not be checked: {cause}"),
                )
            })?;
            failures.push(Import {
                error: Some(cause),
                ..last
            });
        }
        Ok(Self { count, failures })
    }

    /// Requirements for the missing modules whose projects the facts know.
    pub(super) fn known_projects(&self) -> Vec<String> {
        let modules = self
            .failures
            .iter()
            .filter_map(|import| import.missing.as_ref());
        let projects: std::collections::BTreeSet<_> = modules
            .filter_map(|module| FACTS.packages.module_projects.get(module))
            .cloned()
            .collect();
        projects.into_iter().collect()
    }

    /// Warns of the modules that nothing declares, and fails if one that is installed does not import.
    pub(super) fn conclude(self, engine: &Engine) -> Result<usize> {
        let passed = self.count.saturating_sub(self.failures.len());
        let (mut undeclared, broken): (Vec<_>, Vec<_>) = self
            .failures
            .into_iter()
            .partition(|import| import.is_undeclared);
        undeclared.sort_by(|a, b| a.missing.cmp(&b.missing));
        undeclared.dedup_by(|a, b| a.missing == b.missing);
        for Import {
            file,
            line,
            missing,
            ..
        } in undeclared
        {
            let message = format!(
                "{file}, line {line}, imports `{}`, which nothing declares; `gpuenv add NAME` adds its package",
                missing.unwrap_or_default()
            );
            engine.warn(Warning::new(WarningCode::UndeclaredImport, message));
        }
        if broken.is_empty() {
            return Ok(passed);
        }
        let describe = |Import {
                            file,
                            line,
                            statement,
                            error,
                            ..
                        }: &Import| {
            format!(
                "{file}, line {line}: `{statement}` fails with {}",
                error
                    .as_deref()
                    .and_then(|text| text.lines().next())
                    .unwrap_or_default()
            )
        };
        let mut lines: Vec<_> = broken.iter().take(MAX_SHOWN).map(describe).collect();
        lines.extend(
            (broken.len() > MAX_SHOWN).then(|| format!("and {} more", broken.len() - MAX_SHOWN)),
        );
        Err(Error::new(
            ErrorCode::ImportFailed,
            format!(
                "the environment is installed, but not all of the project's imports work:\n  {}",
                lines.join("\n  ")
            ),
        )
        .hint("`gpuenv add 'NAME==VERSION'` takes another version of a package")
        .hint("`gpuenv sync --no-check` accepts the environment as it is, and writes the lock"))
    }
}
