//! A request as far as it has been loosened, and the steps that give up what an error names.

use gpuenv_manifest::requirements::Requirements;
use std::collections::BTreeMap;

use gpuenv_manifest::pip::requirement_name;
use gpuenv_model::facts::FACTS;
use gpuenv_solve::Spec;
use gpuenv_solve::graph::name_of;
use gpuenv_store::distribution::normal_name;
use pep440_rs::Version;
use rattler_conda_types::RepoDataRecord;

use super::concession::{Concession, Concessions};
use crate::{
    cutoff::ProjectDate,
    engine::Engine,
    error::{Error, Result},
    request::PackageRequest,
};

/// How the line of uv's settings starts that overrules every requirement for a project.
const OVERRIDE: &str = "override-dependencies = ";

#[derive(Clone)]
pub(crate) struct Relaxed {
    pub packages: PackageRequest,
    pub date: Option<ProjectDate>,
    pub concessions: Concessions,
    /// What each framework has moved to, in words.
    pub moves: Vec<String>,
    /// The requirements that would overrule other packages' pins of what has moved.
    pub(super) overrides: Vec<String>,
    /// The newest version of each CUDA library that a moved framework brings when it is alone.
    pub(super) cuda_libraries: BTreeMap<String, Version>,
    /// The project itself is installed, and its metadata most likely has the pins that its file has lost.
    pub(super) repeats_pins: bool,
}

impl Relaxed {
    pub(crate) fn new(engine: &Engine, packages: &PackageRequest) -> Self {
        Self {
            packages: packages.clone(),
            date: engine.project_date.clone(),
            concessions: Concessions::default(),
            moves: Vec::new(),
            overrides: Vec::new(),
            cuda_libraries: BTreeMap::new(),
            repeats_pins: false,
        }
    }

    pub(crate) fn engine(&self, original: &Engine) -> Engine {
        let mut engine = original.clone();
        engine.project_date.clone_from(&self.date);
        engine
    }

    /// Returns false if conda's packages have no date to give up.
    pub(crate) fn drop_conda_date(&mut self) -> bool {
        let Some(date) = self.date.as_mut().filter(|date| date.binds_conda) else {
            return false;
        };
        date.binds_conda = false;
        self.concessions
            .note(Concession::Date, &date.time.strftime("%F").to_string());
        true
    }

    /// Frees the files' conda specs that the error names. Python goes last, and a framework never.
    pub(crate) fn free_named_specs(&mut self, error: &Error) -> bool {
        let is_python = |spec: &Spec| spec.name == FACTS.packages.interpreter;
        for of_python in [false, true] {
            let before = self.concessions.count();
            for spec in &mut self.packages.inputs.from_files {
                let is_framework = FACTS
                    .movable_frameworks
                    .iter()
                    .any(|framework| framework.is_named(&spec.name));
                if is_python(spec) == of_python
                    && !is_framework
                    && !self
                        .packages
                        .inputs
                        .just_added
                        .contains(&normal_name(&spec.name))
                    && spec.matcher.version.is_some()
                    && names(error, &spec.name)
                    && let Some(free) = Concession::Obstacle.apply(spec)
                {
                    self.concessions.note(Concession::Obstacle, &spec.text);
                    *spec = free;
                }
            }
            if self.concessions.count() > before {
                return true;
            }
        }
        false
    }

    /// Frees the files' pins of the wheels that the error names, or else overrules the pins that
    /// other packages have of what has moved. Returns false if neither is left to do.
    pub(crate) fn free_named_wheels(&mut self, error: &Error) -> Result<bool> {
        let mut wheels = self.packages.inputs.wheel_requirements()?;
        let has_folder = wheels
            .requirements
            .iter()
            .any(|requirement| requirement.is_editable);
        let is_capped =
            |line: &String| requirement_name(line).is_some_and(|name| names(error, name));
        // The project's own metadata repeats the pins that its file has lost.
        let mut has_freed =
            has_folder && self.overrides.iter().any(is_capped) && self.overrule(&mut wheels);
        if !has_freed {
            for requirement in wheels
                .requirements
                .iter_mut()
                .chain(&mut wheels.constraints)
            {
                let Some(name) = requirement.name.clone().filter(|name| names(error, name)) else {
                    continue;
                };
                let is_framework = FACTS
                    .movable_frameworks
                    .iter()
                    .any(|framework| framework.is_named(&name));
                if !is_framework
                    && !self.packages.inputs.just_added.contains(&name)
                    && !requirement.specifiers.is_empty()
                    && let Some(free) = requirement.with_specifiers(&same_major(requirement))
                {
                    self.concessions
                        .note(Concession::Obstacle, &requirement.line);
                    self.overrides
                        .retain(|line| requirement_name(line) != Some(&name));
                    self.overrides.extend(has_folder.then(|| free.line.clone()));
                    *requirement = free;
                    has_freed = true;
                }
            }
        }
        has_freed =
            has_freed || (self.overrides.iter().any(is_capped) && self.overrule(&mut wheels));
        // Two frameworks may pin one CUDA library. Within a major, the newer version serves both.
        if !has_freed {
            let disputed = self
                .cuda_libraries
                .extract_if(.., |name, _| names(error, name));
            for (name, version) in disputed {
                let line = format!("{name}=={version}");
                set_override(&mut wheels, &line);
                self.concessions.note(Concession::Cap, &line);
                has_freed = true;
            }
        }
        if has_freed {
            self.packages.inputs.loosened_wheels = Some(wheels);
        }
        Ok(has_freed)
    }

    pub(super) fn overrule(&mut self, wheels: &mut Requirements) -> bool {
        for line in std::mem::take(&mut self.overrides) {
            set_override(wheels, &line);
            self.concessions.note(Concession::Cap, &line);
        }
        true
    }

    /// A project that builds in the environment is installed as editable by that environment's
    /// setuptools. Returns false unless the files' pin of it was too old for that, and has gone.
    pub(crate) fn allow_editable_build(&mut self, records: &[RepoDataRecord]) -> Result<bool> {
        let (oldest, below) = &FACTS.editable_setuptools;
        let needed: Spec = format!("setuptools >={oldest},<{below}").parse()?;
        let specs = &mut self.packages.inputs.from_files;
        let Some(pin) = specs.iter_mut().find(|spec| spec.name == needed.name) else {
            return Ok(false);
        };
        let planned = records.iter().find(|record| name_of(record) == needed.name);

        if !planned.is_some_and(|record| is_before(&record.package_record.version.as_str(), oldest))
        {
            return Ok(false);
        }
        self.moves.push(format!(
            "`{}` becomes `{}`, since older releases cannot install the project as editable",
            pin.text, needed.text
        ));
        *pin = needed;
        Ok(true)
    }
}

/// Has uv take this requirement in place of every other one for its project.
pub(super) fn set_override(wheels: &mut Requirements, line: &str) {
    let name = requirement_name(line);
    let is_earlier = |setting: &String| {
        setting
            .strip_prefix(OVERRIDE)
            .is_some_and(|rest| requirement_name(rest.trim_matches(['[', ']', '"'])) == name)
    };
    // uv adds up the overrides of one project, so each has a line that a later one can replace.
    let settings = &mut wheels.options.uv_settings;
    settings.retain(|setting| !is_earlier(setting));
    settings.push(format!("{OVERRIDE}{}", serde_json::json!([line])));
}

/// An exact pin first gives way to the later releases of its major, and only then to any.
fn same_major(requirement: &gpuenv_manifest::requirements::Requirement) -> String {
    let written = requirement.specifiers.to_string();
    let exact = written
        .strip_prefix("==")
        .filter(|version| !version.contains(['*', ',', '+']));
    let with_major = exact.and_then(|version| Some((version, version.split('.').next()?)));
    with_major
        .map(|(version, major)| format!(">={version},=={major}.*"))
        .unwrap_or_default()
}

/// Whether the name is a word of the error's message. A failed build names its project first, and
/// what follows is the build's own output.
pub(super) fn names(error: &Error, name: &str) -> bool {
    let of_build = error
        .message
        .split_once("Failed to build")
        .and_then(|(_, rest)| rest.lines().next());
    let mut words = of_build
        .unwrap_or(&error.message)
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    words.any(|word| normal_name(word) == normal_name(name))
}

pub(crate) fn is_before(version: &str, other: &str) -> bool {
    let parse = |text: &str| text.parse::<rattler_conda_types::Version>().ok();
    parse(version)
        .zip(parse(other))
        .is_some_and(|(version, other)| version < other)
}
