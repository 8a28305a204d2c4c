//! Reads a choice of a project's files.

use std::path::{Path, PathBuf};

use rattler_conda_types::Subdir;
use toml::{Table, Value};

use super::{commands, poetry};
use crate::project_choice::Choice;
use crate::{
    Input,
    error::{ManifestError, TextError},
    pip::{Section, requirement_name},
    read_text,
    requirements::{Requirements, RequirementsFile, kind::from_toml, normal_name, to_conda_spec},
};

/// Groups of dependencies may include one another this deeply.
const MAX_GROUP_DEPTH: usize = 16;

/// What a project asks for.
#[derive(Debug, Default)]
pub struct Needs {
    /// conda's own kind of file, which the caller reads as it does any other.
    pub environment_files: Vec<PathBuf>,
    /// conda's specs from any other file.
    pub specs: Vec<String>,
    pub pip: Vec<Section>,
    /// The Pythons that it admits, as a conda version spec.
    pub requires_python: Option<String>,
    /// The files ask for nothing.
    pub(super) is_empty: bool,
    /// The extras that could be chosen.
    pub(super) extras: Vec<String>,
    /// All that is asked for, to search for a name.
    words: String,
}

impl Needs {
    /// Whether the name is a word of what is asked for.
    pub fn mentions(&self, name: &str) -> bool {
        self.words
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|word| word.eq_ignore_ascii_case(name))
    }

    pub(super) fn add_lines(&mut self, lines: Vec<String>, folder: &Path) {
        if !lines.is_empty() {
            self.add_section(Section {
                lines,
                folder: folder.to_owned(),
            });
        }
    }

    fn add_section(&mut self, section: Section) {
        let lines = section.all_lines();
        self.words.extend(
            lines
                .iter()
                .filter_map(|line| requirement_name(line))
                .flat_map(|name| [name, " "]),
        );
        self.is_empty = false;
        self.pip.push(section);
    }

    fn add_environment_file(&mut self, path: &Path, platform: Subdir) -> Result<(), ManifestError> {
        if let Input::Environment(file) = Input::read(path, platform)? {
            let folder = path.parent().unwrap_or(path);
            let of_pip = file.pip.into_iter().flat_map(|lines| {
                Section {
                    lines,
                    folder: folder.to_owned(),
                }
                .all_lines()
            });
            let all: Vec<_> = file.specs.into_iter().chain(of_pip).collect();
            self.is_empty &= all.is_empty();
            self.words += &(all.join(" ") + " ");
            self.environment_files.push(path.to_owned());
        }
        Ok(())
    }

    fn add_pyproject(&mut self, path: &Path, choice: &Choice) -> Result<(), ManifestError> {
        let folder = path.parent().unwrap_or(path);
        let in_file = |error: TextError| error.in_file(path);
        let document: Table = from_toml(&read_text(path)?).map_err(in_file)?;
        let project = document.get("project");
        let is_dynamic = project
            .and_then(|project| project.get("dynamic")?.as_array())
            .is_some_and(|keys| keys.contains(&"dependencies".into()));
        let of_poetry = at(&document, &["tool", "poetry"])
            .filter(|poetry| poetry.get("dependencies").is_some());
        match (project, of_poetry) {
            (project, Some(table))
                if project.is_none_or(|project| project.get("dependencies").is_none()) =>
            {
                self.extras = keys_of(table.get("extras"));
                let (lines, python) = poetry::dependencies(table, choice).map_err(in_file)?;
                self.requires_python = to_conda_spec(&python).map_err(in_file)?;
                self.add_lines(lines, folder);
            }
            (Some(project), _) if !is_dynamic => {
                self.extras = keys_of(project.get("optional-dependencies"));
                let with_extras = if choice.extras.is_empty() {
                    path.to_owned()
                } else {
                    format!("{}[{}]", path.display(), choice.extras.join(",")).into()
                };
                let file = RequirementsFile::read(&with_extras)?;
                self.requires_python = file.requires_python;
                self.add_lines(file.section.lines, folder);
            }
            // Only its build can tell what it needs.
            (Some(_), _) => self.is_empty = false,
            _ => {}
        }
        let Some(groups) = document.get("dependency-groups") else {
            return match choice.groups.first().filter(|_| of_poetry.is_none()) {
                Some(group) => Err(in_file(TextError::new(format!(
                    "it has no group `{group}`"
                )))),
                None => Ok(()),
            };
        };
        // As with uv, `dev` is taken unless the project names other default groups.
        let mut wanted = match at(&document, &["tool", "uv", "default-groups"]) {
            Some(Value::Array(names)) => names
                .iter()
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect(),
            Some(_) => keys_of(Some(groups)),
            None => Vec::from_iter(groups.get("dev").map(|_| "dev".to_owned())),
        };
        wanted.extend_from_slice(&choice.groups);
        let mut lines = Vec::new();
        for name in &wanted {
            add_group(groups, name, 0, &mut lines).map_err(in_file)?;
        }
        // A later section would replace the project's own requirement of the same name.
        match self.pip.last_mut() {
            Some(section) if section.folder == folder => section.lines.extend(lines),
            _ => self.add_lines(lines, folder),
        }
        Ok(())
    }

    /// The project itself is installed as editable, if it is a package and no file has asked for it.
    fn add_project(&mut self, folder: &Path, choice: &Choice) -> Result<(), ManifestError> {
        let path = folder.join("pyproject.toml");
        let document: Table = match path.is_file() {
            true => from_toml(&read_text(&path)?).map_err(|error| error.in_file(&path))?,
            false => Table::new(),
        };
        let is_off = |keys: &[&str]| at(&document, keys) == Some(&Value::Boolean(false));
        let is_described = document.contains_key("project")
            || at(&document, &["tool", "poetry"]).is_some()
            || folder.join("setup.cfg").is_file();
        let is_package = folder.join("setup.py").is_file()
            || (document.contains_key("build-system") && is_described);
        if is_package
            && !is_off(&["tool", "uv", "package"])
            && !is_off(&["tool", "poetry", "package-mode"])
        {
            let inner = super::folders::inner_dependencies(folder);
            if !inner.is_empty() {
                self.pip.push(Section {
                    lines: inner,
                    folder: folder.to_owned(),
                });
            }
            let extras = if choice.extras.is_empty() {
                String::new()
            } else {
                format!("[{}]", choice.extras.join(","))
            };
            self.pip.push(Section {
                lines: vec![format!("-e .{extras}")],
                folder: folder.to_owned(),
            });
        }
        Ok(())
    }
}

/// `folder` is the project's, as an absolute path.
pub fn read(folder: &Path, choice: &Choice, platform: Subdir) -> Result<Needs, ManifestError> {
    let mut needs = Needs {
        is_empty: true,
        ..Needs::default()
    };
    // These come first, so that any file's own requirement of the same name outranks them.
    let mut lines = Vec::new();
    for added in &choice.added {
        match added.strip_prefix("conda:") {
            Some(spec) => needs.specs.push(spec.to_owned()),
            None => lines.push(added.clone()),
        }
    }
    if !lines.is_empty() {
        needs.pip.push(Section {
            lines,
            folder: folder.to_owned(),
        });
    }
    for file in &choice.files {
        let path = folder.join(file);
        let name = file.rsplit('/').next().unwrap_or(file).to_lowercase();
        if name.ends_with(".yml") || name.ends_with(".yaml") {
            needs.add_environment_file(&path, platform)?;
        } else if name == "pyproject.toml" {
            needs.add_pyproject(&path, choice)?;
        } else if name == "setup.py" || name == "setup.cfg" {
            let text = read_text(&path)?;
            needs.is_empty &= name == "setup.cfg" && !text.contains("install_requires");
            // A setup.py may import a framework that it does not ask for.
            if text.contains("install_requires") {
                needs.words += &(text + " ");
            }
        } else if commands::is_prose(file) {
            let (specs, lines) = commands::install_commands(&read_text(&path)?);
            needs.is_empty &= specs.iter().all(|spec| spec.starts_with("python="));
            needs.words += &(specs.join(" ") + " ");
            needs.specs.extend(specs);
            needs.add_lines(lines, folder);
        } else {
            needs.add_section(RequirementsFile::read(&path)?.section);
        }
    }
    needs.add_project(folder, choice)?;
    for section in &needs.pip {
        Requirements::from_section(section)?;
    }
    Ok(needs)
}

fn at<'a>(document: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter()
        .try_fold(document.get(*first)?, |value, key| value.get(key))
}

fn keys_of(table: Option<&Value>) -> Vec<String> {
    table
        .and_then(Value::as_table)
        .into_iter()
        .flat_map(Table::keys)
        .cloned()
        .collect()
}

/// Adds the requirements of a group (PEP 735), and of those that it includes.
fn add_group(
    groups: &Value,
    name: &str,
    depth: usize,
    lines: &mut Vec<String>,
) -> Result<(), TextError> {
    let mut all = groups.as_table().into_iter().flatten();
    let Some((_, items)) = all.find(|(key, _)| normal_name(key) == normal_name(name)) else {
        return Err(TextError::new(format!(
            "it has no group `{name}`; choose from {}",
            keys_of(Some(groups)).join(", ")
        )));
    };
    if depth > MAX_GROUP_DEPTH || lines.len() > crate::MAX_SPECS {
        return Err(TextError::new(format!(
            "the group `{name}` includes itself, or too many others"
        )));
    }
    for item in items.as_array().into_iter().flatten() {
        match item.get("include-group").and_then(Value::as_str) {
            Some(other) => add_group(groups, other, depth + 1, lines)?,
            None => lines.extend(item.as_str().map(str::to_owned)),
        }
    }
    Ok(())
}
