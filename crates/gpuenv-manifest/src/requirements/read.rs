//! Reads the lines of a section, and of the files that it includes.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{
    flags::{Flag, Line},
    kind::{Kind, first_conda_line},
    lines::{logical_lines, quoted, shown},
    location,
    options::push_new,
    pylock,
    requirement::Requirement,
    set::{MAX_REQUIREMENTS, Requirements},
    uv_project,
    uv_settings::handed_on_line,
};
use crate::{
    error::{ManifestError, TextError},
    pip, text,
    variables::{absolute_path, expand_variables},
};

/// How deep `-r` and `-c` are followed.
const MAX_NESTING: usize = 8;

impl Requirements {
    /// Reads a section with all the local files that it includes, which may be `pylock.toml`s.
    ///
    /// The paths of requirements start from the section's folder at every depth. Those of `-r`,
    /// `-c` and `-f` start from the file that holds them. An error in one of the section's own
    /// lines has the folder as its path.
    pub fn from_section(section: &pip::Section) -> Result<Self, ManifestError> {
        // The dot makes an empty path valid.
        let folder = absolute_path(&Path::new(".").join(&section.folder))
            .map_err(|error| TextError::new(error).in_file(&section.folder))?;
        let mut reader = Reader {
            folder: &folder,
            found: Self::default(),
            open_files: Vec::new(),
            finished_files: HashSet::new(),
            projects: Vec::new(),
            finished_projects: HashSet::new(),
        };
        let source = Source {
            path: &section.folder,
            folder: &folder,
            is_file: false,
            role: Role::Requirements,
        };
        reader.read_lines(&section.lines.join("\n"), &source)?;
        while let Some((folder, extras)) = reader.projects.pop() {
            let lines = uv_project::lines_for_folder(&folder, &extras)?;
            let source = Source {
                path: &folder.join("pyproject.toml"),
                folder: &folder,
                ..source
            };
            reader.read_lines(&lines.join("\n"), &source)?;
        }
        Ok(reader.found)
    }

    /// Reads lines that gpuenv stored earlier.
    ///
    /// It follows no include, does not look at the disk, and passes over what it cannot read.
    pub fn from_lines(lines: &[String]) -> Self {
        let mut found = Self::default();
        for (_, text) in lines.iter().flat_map(|line| logical_lines(line)) {
            let Ok(line) = Line::parse(&text) else {
                continue;
            };
            if line.requirement.is_some() {
                let requirement = Requirement::from_line(&line, Path::new("/"));
                found.requirements.extend(requirement.ok());
            }
            for (flag, value) in shared_options(&line) {
                found.take_option(flag, value);
            }
        }
        found
    }

    /// Takes an option that needs no folder, and passes over a local include.
    fn take_option(&mut self, flag: Flag, value: &str) {
        let name = match flag {
            Flag::Requirement => "-r",
            Flag::Constraint => "-c",
            Flag::Constrain => {
                self.constraints
                    .extend(Requirement::parse(value, Path::new("/")).ok());
                return;
            }
            _ => {
                self.options.apply(flag, value);
                return;
            }
        };
        if is_remote_include(value) {
            push_new(
                &mut self.remote_includes,
                format!("{name} {}", quoted(value)),
            );
        }
    }
}

fn is_remote_include(value: &str) -> bool {
    location::is_remote(&expand_variables(value))
}

/// The options that apply to the whole file.
///
/// On a requirement's line, pip passes over those that say where to look.
fn shared_options<'a>(line: &'a Line<'_>) -> Vec<(Flag, &'a str)> {
    let mut shared = Vec::new();
    for (flag, value) in &line.options {
        let is_about_building = matches!(
            flag,
            Flag::NoBinary | Flag::OnlyBinary | Flag::NoBuildIsolation
        );
        if line.requirement.is_none() || is_about_building {
            shared.push((*flag, value.as_str()));
        }
    }
    shared
}

/// What the lines of a file are. As in pip, only the option that names the file decides that.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Requirements,
    Constraints,
    BuildConstraints,
}

/// Where lines come from.
struct Source<'a> {
    path: &'a Path,
    folder: &'a Path,
    /// The lines of a section have no numbers that the user could find.
    is_file: bool,
    role: Role,
}

struct Reader<'a> {
    /// The section's folder, in which pip would run.
    folder: &'a Path,
    found: Requirements,
    /// The files that include the one being read, which it must not include in turn.
    open_files: Vec<PathBuf>,
    /// A file that is included twice is read once.
    finished_files: HashSet<(PathBuf, Role)>,
    /// The local projects that are asked for, with their extras, whose settings are still to be read.
    projects: Vec<(PathBuf, Vec<String>)>,
    finished_projects: HashSet<(PathBuf, Vec<String>)>,
}

impl Reader<'_> {
    fn read_lines(&mut self, text: &str, source: &Source<'_>) -> Result<(), ManifestError> {
        for (number, line) in logical_lines(text) {
            let at_line = |cause: String| ManifestError {
                path: source.path.to_owned(),
                line: source.is_file.then_some(number),
                cause: format!("`{}`: {cause}", shown(&line)),
            };
            for (path, role) in self.read_line(&line, source).map_err(at_line)? {
                let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
                if self.finished_files.contains(&(identity.clone(), role)) {
                    continue;
                }
                let included = self.open(&path, &identity).map_err(at_line)?;
                self.open_files.push(identity.clone());
                self.read_file(&included, &path, role)?;
                self.open_files.pop();
                self.finished_files.insert((identity, role));
            }
        }
        Ok(())
    }

    /// Takes what a line says, and returns the local files that it includes.
    fn read_line(
        &mut self,
        text: &str,
        source: &Source<'_>,
    ) -> Result<Vec<(PathBuf, Role)>, String> {
        let line = Line::parse(text)?;
        if line.requirement.is_some() {
            if line.options.iter().any(|(flag, _)| *flag == Flag::NoDeps) {
                let cause = "`--no-deps` applies to all requirements; put it on a line of its own";
                return Err(cause.to_owned());
            }
            self.add(Requirement::from_line(&line, self.folder)?, source.role)?;
        }
        let mut includes = Vec::new();
        for (flag, value) in shared_options(&line) {
            match flag {
                Flag::Requirement if !is_remote_include(value) => {
                    includes.push((included_path(value, source)?, Role::Requirements));
                }
                Flag::Constraint if !is_remote_include(value) => {
                    includes.push((included_path(value, source)?, Role::Constraints));
                }
                Flag::BuildConstraint => {
                    includes.push((included_path(value, source)?, Role::BuildConstraints))
                }
                Flag::Constrain => {
                    self.add(Requirement::parse(value, source.folder)?, Role::Constraints)?
                }
                Flag::FindLinks => {
                    let links = self.find_links(value, source)?;
                    self.found.take_option(flag, &links);
                }
                Flag::IndexUrl | Flag::ExtraIndexUrl => {
                    let index = location::to_url_or_path(value, self.folder)?;
                    self.found.take_option(flag, &index);
                }
                _ => self.found.take_option(flag, value),
            }
        }
        Ok(includes)
    }

    fn add(&mut self, mut requirement: Requirement, role: Role) -> Result<(), String> {
        if self.found.requirements.len() + self.found.constraints.len() >= MAX_REQUIREMENTS {
            return Err(format!("there are over {MAX_REQUIREMENTS} requirements"));
        }
        if role == Role::Constraints {
            self.found.constraints.push(requirement);
            return Ok(());
        }
        if role == Role::BuildConstraints {
            let limit = handed_on_line(
                "build-constraint-dependencies",
                vec![requirement.line].into(),
            );
            self.found
                .options
                .merge(Requirements::from_lines(&[limit]).options);
            return Ok(());
        }
        if let Some(path) = requirement
            .location
            .as_deref()
            .and_then(location::path_on_disk)
        {
            let project = (path, requirement.extras.clone());
            if !project.0.exists() && is_conda_build_folder(&project.0) {
                requirement = requirement.with_specifiers("").unwrap_or(requirement);
            } else if project.0.is_dir() && self.finished_projects.insert(project.clone()) {
                self.projects.push(project);
            }
        }
        // With a marker, the path may be meant for another machine.
        if let Some(url) = &requirement.location
            && requirement.marker.is_none()
        {
            check_exists(url)?;
        }
        self.found.requirements.push(requirement);
        Ok(())
    }

    /// pip looks beside the file first, and then in its working folder.
    fn find_links(&self, value: &str, source: &Source<'_>) -> Result<String, String> {
        let beside_file = location::to_url_or_path(value, source.folder)?;
        let Err(cause) = check_exists(&beside_file) else {
            return Ok(beside_file);
        };
        let beside_section = location::to_url_or_path(value, self.folder)?;
        check_exists(&beside_section).map_err(|_| cause)?;
        Ok(beside_section)
    }

    /// `identity` is the path without links.
    fn open(&self, path: &Path, identity: &Path) -> Result<String, String> {
        if self.open_files.iter().any(|open| open == identity) {
            return Err(format!("{} includes itself in a circle", path.display()));
        }
        if self.open_files.len() >= MAX_NESTING {
            return Err(format!("includes are nested over {MAX_NESTING} deep"));
        }
        text::read(path).map_err(|error| format!("cannot read {}: {}", path.display(), error.cause))
    }

    fn read_file(&mut self, text: &str, path: &Path, role: Role) -> Result<(), ManifestError> {
        let folder = path.parent().unwrap_or(self.folder);
        match Kind::of(path, text) {
            Kind::Pylock => self
                .read_pylock(text, folder, role)
                .map_err(|error| error.in_file(path)),
            Kind::Pyproject => {
                let cause = "a pyproject.toml cannot be included; give it to --requirements";
                Err(TextError::new(cause).in_file(path))
            }
            Kind::Requirements => {
                if let Some(number) = first_conda_line(text) {
                    let cause = "this is conda's kind of file, which goes with -f";
                    return Err(TextError::at_line(number, cause).in_file(path));
                }
                let source = Source {
                    path,
                    folder,
                    is_file: true,
                    role,
                };
                self.read_lines(text, &source)
            }
        }
    }

    fn read_pylock(&mut self, text: &str, folder: &Path, role: Role) -> Result<(), TextError> {
        let lock = pylock::parse(text, folder)?;
        for requirement in lock.requirements {
            self.add(requirement, role).map_err(TextError::new)?;
        }
        self.found.listed_files.extend(lock.listed_files);
        self.found.options.no_deps |= role == Role::Requirements;
        Ok(())
    }
}

fn included_path(value: &str, source: &Source<'_>) -> Result<PathBuf, String> {
    let expanded = expand_variables(value);
    if location::is_file_url(&expanded) {
        return location::to_path(&expanded, source.folder);
    }
    absolute_path(&source.folder.join(expanded)).map_err(|error| error.to_string())
}

/// Under conda, `pip freeze` writes a package as `name @ file:///…/name_1700000000000/work`, which is
/// where the channel once built it. The number is the time of that build.
fn is_conda_build_folder(path: &Path) -> bool {
    let ends_in_time = |name: &str| {
        name.rsplit_once('_').is_some_and(|(_, time)| {
            time.len() >= 10 && time.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    let mut work_folders = path.ancestors().filter(|folder| folder.ends_with("work"));
    work_folders.any(|work| {
        work.parent()
            .and_then(Path::to_str)
            .is_some_and(ends_in_time)
    })
}

fn check_exists(url_or_path: &str) -> Result<(), String> {
    match location::path_on_disk(url_or_path) {
        Some(path) if !path.exists() => Err(format!("{} does not exist", path.display())),
        _ => Ok(()),
    }
}
