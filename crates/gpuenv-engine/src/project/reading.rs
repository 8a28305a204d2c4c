//! Turns a choice of a project's files into the inputs of a request.

use std::{fs, path::Path};

use gpuenv_manifest::{
    project::{self, Choice, Needs},
    read_text,
    requirements::Requirement,
};
use gpuenv_model::facts::FACTS;
use gpuenv_solve::Spec;
use jiff::Timestamp;
use rattler_conda_types::{Subdir, Version};

use super::dating::settled_python;
use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::project_record::digest_of,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
    lock::summary,
};

/// The files in which a folder says what it needs.
const METADATA_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
/// What a build's files say if it compiles CUDA code whenever it runs.
const SIGN_OF_CUDA_BUILD: &str = "CUDAExtension";

pub(super) struct Reading {
    pub inputs: Inputs,
    /// It changes when anything does that the files ask for.
    pub digest: String,
    /// One of its sources has CUDA code.
    pub compiles_cuda: bool,
    requires_python: Option<String>,
    /// What `.python-version` says.
    python_version: Option<String>,
}

/// The choices to try, best first. Each has the frameworks that the code imports.
pub(super) fn candidates(folder: &Path, platform: Subdir) -> Result<Vec<Choice>> {
    let imported = project::imported_modules(folder);
    let frameworks: Vec<_> = FACTS
        .movable_frameworks
        .iter()
        .filter(|framework| imported.contains(&framework.wheel))
        .collect();
    let names: Vec<_> = frameworks
        .iter()
        .flat_map(|framework| framework.conda.iter().chain([&framework.wheel]))
        .map(String::as_str)
        .collect();
    let mut choices = project::candidates(folder, platform, &names);
    for choice in &mut choices {
        let needs = project::read(folder, choice, platform).unwrap_or_default();
        // A project that imports several often needs only one, so none is guessed at then.
        if let [only] = frameworks[..]
            && !names.iter().any(|name| needs.mentions(name))
        {
            choice.added.push(only.wheel.clone());
        }
    }
    if choices.is_empty() {
        let message = format!("{} has no file that says what it needs", folder.display());
        return Err(Error::new(ErrorCode::BadFile, message)
            .hint(
                "`sync` reads environment.yml, pyproject.toml, requirements.txt, \
                 setup.py, and the install commands of a Dockerfile or README",
            )
            .hint("name another file with `-f` or `--requirements`, or write a requirements.txt"));
    }
    Ok(choices)
}

impl Reading {
    pub(super) fn of_project(
        engine: &Engine,
        folder: &Path,
        choice: &Choice,
        platform: Subdir,
    ) -> Result<Self> {
        let mut reading = Self::of(
            engine,
            project::read(folder, choice, platform)?,
            folder,
            platform,
        )?;
        let text = read_text(&folder.join(".python-version")).unwrap_or_default();
        let version = text
            .lines()
            .map(|line| line.trim().trim_start_matches("cpython-"))
            .find(|line| line.starts_with("3."));
        reading.python_version =
            version.map(|version| Vec::from_iter(version.split(['.', '-']).take(2)).join("."));
        reading.digest = digest_of(format!("{}{:?}", reading.digest, reading.python_version));
        Ok(reading)
    }

    pub(super) fn of(
        engine: &Engine,
        needs: Needs,
        folder: &Path,
        platform: Subdir,
    ) -> Result<Self> {
        let mut inputs = Inputs::read(engine, &[], &needs.environment_files, Some(platform))?;
        for spec in &needs.specs {
            inputs.from_files.push(spec.parse()?);
        }
        // An environment file's own pip section outranks what was added for the code's imports.
        inputs.pip.splice(..0, needs.pip);
        let wheels = inputs.wheel_requirements()?;
        let mut compiles_cuda = wheels
            .names()
            .iter()
            .any(|name| FACTS.packages.cuda_sources.contains(name));
        let mut described = serde_json::to_string(&(
            summary(&inputs, &ChannelOptions::default(), folder),
            &needs.requires_python,
        ))?;
        for source in wheels
            .requirements
            .iter()
            .filter_map(Requirement::local_folder)
        {
            refuse_empty_submodule(&source, folder)?;
            for text in METADATA_FILES
                .iter()
                .filter_map(|name| read_text(&source.join(name)).ok())
            {
                compiles_cuda |= text.contains(SIGN_OF_CUDA_BUILD);
                described += &text;
            }
        }
        // The same project has the same digest in any folder.
        let as_url = url::Url::from_file_path(folder)
            .map(String::from)
            .unwrap_or_default();
        let described = described
            .replace(&as_url, "")
            .replace(&*folder.to_string_lossy(), "");
        Ok(Self {
            inputs,
            digest: digest_of(described),
            compiles_cuda,
            requires_python: needs.requires_python,
            python_version: None,
        })
    }

    /// Adds a spec for Python unless a file pins it, and says which it is and why. `locked` is the
    /// minor version that the project has had so far.
    pub(super) fn choose_python(
        &mut self,
        date: Option<Timestamp>,
        locked: Option<i16>,
    ) -> Result<String> {
        let python = &FACTS.packages.interpreter;
        let specs = &mut self.inputs.from_files;
        if let Some(pin) = specs.iter().find(|spec| {
            spec.name == *python
                && spec.matcher.version.is_some()
                && !spec.text.contains(['<', '>'])
        }) {
            return Ok(format!("`{}`, as the project says", pin.text));
        }
        let mut ranges = Vec::from_iter(
            specs
                .extract_if(.., |spec| spec.name == *python)
                .filter_map(|spec| Some(spec.matcher.version?.to_string())),
        );
        if let Some(version) = &self.python_version {
            specs.push(format!("{python} {version}.*").parse()?);
            return Ok(format!("{version}, as .python-version says"));
        }
        ranges.extend(self.requires_python.clone());
        let range: Spec = format!("{python} {}", ranges.join(",")).trim().parse()?;
        let admits = |minor: &i16| {
            let is_within = |patch| {
                format!("3.{minor}.{patch}")
                    .parse::<Version>()
                    .is_ok_and(|version| {
                        range
                            .matcher
                            .version
                            .as_ref()
                            .is_none_or(|range| range.matches(&version))
                    })
            };
            is_within(0) || is_within(99)
        };
        let (settled, reason) = match (locked.filter(admits), date) {
            (Some(minor), _) => (minor, "as the lock has it"),
            (None, Some(date)) => (
                settled_python(date),
                "the newest released at least a year before that date",
            ),
            (None, None) => (
                settled_python(Timestamp::now()),
                "the newest that is a year old",
            ),
        };
        let newest_today = settled_python(Timestamp::now()) + 2;
        let (minor, reason) = match (settled..=newest_today).find(admits) {
            Some(minor) if minor > settled => (minor, "the oldest that the project admits"),
            _ => (settled, reason),
        };
        ranges.push(format!("<3.{}", minor + 1));
        specs.push(format!("{python} {}", ranges.join(",")).parse()?);
        Ok(format!(
            "3.{minor}, {reason}, unless the project or its wheels need an older one"
        ))
    }

    /// Whether it asks conda for more than what wheels need.
    pub(super) fn has_conda_packages(&self) -> bool {
        self.inputs
            .specs()
            .any(|spec| !FACTS.packages.undated.contains(&spec.name))
    }

    /// Adds the limits that keep conda's tools as the code of that day knew them.
    pub(super) fn add_dated_specs(&mut self, date: Timestamp) -> Result<()> {
        let day = date.strftime("%F").to_string();
        if let Some((_, text)) = FACTS.dated_specs.iter().find(|(before, _)| day < **before) {
            let spec: Spec = text.parse()?;
            if !self
                .inputs
                .wheel_requirements()?
                .names()
                .contains(spec.name.as_str())
                && self.inputs.specs().all(|own| own.name != spec.name)
            {
                self.inputs.from_files.push(spec);
            }
        }
        Ok(())
    }
}

fn refuse_empty_submodule(source: &Path, project: &Path) -> Result<()> {
    let is_empty = fs::read_dir(source).map_or(true, |mut entries| entries.next().is_none());
    let inner = source
        .strip_prefix(project)
        .unwrap_or(source)
        .display()
        .to_string();
    let submodules = read_text(&project.join(".gitmodules")).unwrap_or_default();
    let mut paths = submodules
        .lines()
        .filter_map(|line| line.trim().strip_prefix("path")?.split_once('='))
        .map(|(_, path)| path.trim());
    if is_empty && paths.any(|path| Path::new(&inner).starts_with(path)) {
        let message =
            format!("the project installs {inner}, which is a submodule that is not checked out");
        return Err(Error::new(ErrorCode::BadFile, message)
            .hint("run `git submodule update --init --recursive`"));
    }
    Ok(())
}
