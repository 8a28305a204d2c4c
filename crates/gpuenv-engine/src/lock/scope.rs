//! Works out what a lock covers: its platforms, its targets, and what is asked for on each.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use gpuenv_channel::redact;
use gpuenv_manifest::{
    Address, EnvironmentFile, Input, absolute_path,
    lock::{Header, Lock},
    pip::Section,
    requirements::{OWN_LINE_START, Requirements},
    secrets::with_references,
};
use gpuenv_model::{Target, facts::FACTS};
use gpuenv_prefix::{
    Environment, ReadGuard,
    activation::{COMPAT_VARIABLE, NVCC_VARIABLE, asks_for_compat, asks_for_nvcc},
};
use gpuenv_pypi::InstalledWheels;
use gpuenv_solve::{graph, targeting::Flag};
use rattler_conda_types::Subdir;

use crate::{
    channels::{ChannelOptions, DEFAULT_CHANNEL},
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
    machine::{Machine, parse_gpu_flag},
    records::{implied_target, native_platform, platform_of, platform_or_default},
};

#[derive(Default)]
pub struct LockRequest {
    /// Environment files or lists of specs.
    pub files: Vec<PathBuf>,
    /// pip's kinds of file: requirements.txt, pyproject.toml or pylock.toml.
    pub requirements: Vec<PathBuf>,
    /// An environment to lock as it is, in place of files. Further targets keep as near to it as
    /// they can.
    pub environment: Option<Environment>,
    /// With none: those of the existing lock, else this machine.
    pub targets: Vec<Flag>,
    /// With none: those of the files, else those of the existing lock, else this one.
    pub platforms: Vec<Subdir>,
    /// The lock file.
    pub path: PathBuf,
    /// The packages to move to their newest versions. An empty list means all of them.
    pub update: Option<Vec<String>>,
    /// Give each named package, and Python, one version in all entries.
    pub same_versions: bool,
    /// Also lock what compiling for each target takes. An existing lock remembers it.
    pub with_nvcc: bool,
    /// Lock NVIDIA's forward-compatibility library where one serves. An existing lock remembers it.
    pub with_compat: bool,
    /// Fail if a GPU target would get a CPU build.
    pub require_gpu: bool,
    /// Write nothing.
    pub dry_run: bool,
    pub channels: ChannelOptions,
}

pub(super) struct Scope {
    /// The lock that is there now.
    pub previous: Option<Lock>,
    /// The lock file's folder.
    pub folder: PathBuf,
    /// By their names within the lock.
    pub targets: BTreeMap<String, Target>,
    /// In the order of the platforms' names.
    pub inputs: Vec<(Subdir, Inputs)>,
    pub header: Header,
    /// The environment that is locked, if one is.
    pub source: Option<SourceEnvironment>,
}

pub(super) struct SourceEnvironment {
    pub environment: Environment,
    pub installed: InstalledState,
    pub platform: Subdir,
    pub target: Target,
    _read_guard: ReadGuard,
}

/// pixi allows only lower-case letters, digits and hyphens in an environment's name.
pub(crate) fn entry_name(target: &Target) -> String {
    match target {
        Target::None => "cpu".into(),
        Target::Cuda(_) => format!(
            "cuda-{}",
            target
                .to_string()
                .replace('_', "")
                .replace('+', "-compat-")
                .replace(['.', ','], "-")
        ),
        Target::Rocm(_) => format!(
            "rocm-{}",
            target
                .to_string()
                .replace('-', "-off")
                .replace('+', "-on")
                .replace([':', ','], "-")
        ),
    }
}

impl Scope {
    pub(super) fn of(engine: &Engine, request: &LockRequest) -> Result<Self> {
        engine.refuse_unsupported_settings()?;
        let previous = read_previous(&request.path)?;
        let old_header = previous
            .as_ref()
            .and_then(|lock| lock.header.clone())
            .unwrap_or_default();
        let folder = absolute_path(&request.path)?
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        let machine = engine.machine(platform_or_default(None)?)?;
        let source = request
            .environment
            .as_ref()
            .map(|environment| SourceEnvironment::read(engine, environment))
            .transpose()?;
        let (platforms, targets) = match &source {
            Some(source) => (
                source.platforms_with(&request.platforms),
                source.targets_with(&request.targets, &machine)?,
            ),
            None => (
                platforms(engine, request, &old_header, machine.platform)?,
                targets(request, &old_header, &machine)?,
            ),
        };

        let mut earlier = old_header.inputs.values().map(|file| &file.variables);
        let of_files = match (&source, platforms.first()) {
            (None, Some(platform)) => read_inputs(engine, request, *platform)?.variables,
            _ => Default::default(),
        };
        let with_compat = request.with_compat
            || asks_for_compat(&of_files)
            || (source.is_none()
                && !of_files.contains_key(COMPAT_VARIABLE)
                && earlier.any(asks_for_compat));
        let lifted = targets.into_values().map(|target| {
            if with_compat {
                target.with_compat()
            } else {
                target
            }
        });
        let targets: BTreeMap<_, _> = lifted.map(|target| (entry_name(&target), target)).collect();

        let mut header = Header::default();
        for (name, target) in &targets {
            header.targets.insert(name.clone(), target.to_string());
        }
        let mut inputs = Vec::new();
        for platform in platforms {
            let mut on_platform = match &source {
                Some(source) => source.inputs(engine)?,
                None => read_inputs(engine, request, platform)?,
            };
            let mut earlier = old_header.inputs.values();
            let is_remembered = source.is_none()
                && !on_platform.variables.contains_key(NVCC_VARIABLE)
                && earlier.any(|file| asks_for_nvcc(&file.variables));
            if request.with_nvcc || is_remembered {
                on_platform.add_nvcc()?;
            }
            if with_compat {
                on_platform.add_compat()?;
            }
            header.inputs.insert(
                platform.to_string(),
                summary(&on_platform, &request.channels, &folder),
            );
            inputs.push((platform, on_platform));
        }
        Ok(Self {
            previous,
            folder,
            targets,
            inputs,
            header,
            source,
        })
    }
}

impl SourceEnvironment {
    fn read(engine: &Engine, environment: &Environment) -> Result<Self> {
        let read_guard = engine.read_guard(environment)?;
        let installed = InstalledState::read(environment)?;
        Ok(Self {
            environment: environment.clone(),
            platform: platform_of(&installed.records, None)?,
            target: installed
                .targets
                .solved_for
                .clone()
                .or_else(|| implied_target(&installed.records))
                .unwrap_or(Target::None),
            installed,
            _read_guard: read_guard,
        })
    }

    fn platforms_with(&self, others: &[Subdir]) -> Vec<Subdir> {
        let mut platforms = [&[self.platform], others].concat();
        platforms.sort_by_key(|platform| platform.as_str());
        platforms.dedup();
        platforms
    }

    fn targets_with(
        &self,
        others: &[Flag],
        machine: &Machine<'_>,
    ) -> Result<BTreeMap<String, Target>> {
        let flags = [&[Flag::Target(self.target.clone())], others].concat();
        named_targets(flags, machine)
    }

    /// What the environment has been asked for, of conda and of pip.
    fn inputs(&self, engine: &Engine) -> Result<Inputs> {
        let InstalledState { records, specs, .. } = &self.installed;
        let mut inputs = Inputs::default();
        inputs.name = engine.environments().name_of(&self.environment.prefix);
        inputs.variables = self.environment.variables()?;
        inputs.from_files.clone_from(specs);
        for name in graph::unexplained(records, specs.iter().map(|spec| spec.name.as_str())) {
            if !(asks_for_nvcc(&inputs.variables) && FACTS.toolchain.has_package(name)) {
                inputs.from_files.push(name.parse()?);
            }
        }
        let names = engine.channel_names()?;
        for channel in records
            .iter()
            .filter(|record| record.url.scheme() != "unknown")
            .map(|record| names.name_for(record))
        {
            if !inputs.channels.contains(&channel) {
                inputs.channels.push(channel);
            }
        }
        inputs
            .channels
            .sort_by_key(|channel| channel == DEFAULT_CHANNEL);
        let lines = InstalledWheels::read(&self.environment, records)?.requested_lines();
        if !lines.is_empty() {
            inputs.add_pip_lines(lines)?;
        }
        Ok(inputs)
    }
}

/// Of a lock with a merge conflict, our side is read.
pub(crate) fn read_previous(path: &Path) -> Result<Option<Lock>> {
    if !path.exists() {
        return Ok(None);
    }
    let reader = gpuenv_manifest::InputReader::new(native_platform()?, &[]);
    let input = match reader.read(path) {
        Ok(reading) => reading.input,
        Err(error) => {
            let ours = our_side(&gpuenv_manifest::read_lock_text(path)?).ok_or(error)?;
            match reader.read_bytes(ours.as_bytes(), path, path.parent().unwrap_or(path)) {
                // With its inputs forgotten, it counts as stale.
                Ok(gpuenv_manifest::Reading {
                    input: Input::Lock(mut lock),
                    ..
                }) => {
                    lock.header.iter_mut().for_each(Header::forget_inputs);
                    Input::Lock(lock)
                }
                _ => return Ok(None),
            }
        }
    };
    match input {
        Input::Lock(lock) if lock.header.is_some() => Ok(Some(lock)),
        _ => {
            let message = format!("{} exists and is not a gpuenv lock", path.display());
            Err(Error::new(ErrorCode::BadFile, message).hint("name another file with `-o`"))
        }
    }
}

/// `None` if the text has no conflict markers.
fn our_side(text: &str) -> Option<String> {
    let (mut ours, mut is_theirs) = (String::new(), false);
    for line in text.split_inclusive('\n') {
        match line.get(..7) {
            Some("=======" | "|||||||") => is_theirs = true,
            Some("<<<<<<<" | ">>>>>>>") => is_theirs = false,
            _ if !is_theirs => ours += line,
            _ => {}
        }
    }
    (ours.len() < text.len()).then_some(ours)
}

fn read_inputs(engine: &Engine, request: &LockRequest, platform: Subdir) -> Result<Inputs> {
    let mut inputs = Inputs::read(engine, &[], &request.files, Some(platform))?;
    if inputs.lists_packages() {
        return Err(Error::usage(
            "`lock` reads environment files and lists of specs, not lock files or explicit lists",
        ));
    }
    inputs.add_requirements(&request.requirements)?;
    inputs.add_pip_if_needed()?;
    Ok(inputs)
}

fn platforms(
    engine: &Engine,
    request: &LockRequest,
    old_header: &Header,
    here: Subdir,
) -> Result<Vec<Subdir>> {
    let mut platforms = request.platforms.clone();
    if platforms.is_empty() {
        let mut names = read_inputs(engine, request, here)?.platforms;
        if names.is_empty() {
            names = old_header.inputs.keys().cloned().collect();
        }
        for name in names {
            platforms.push(
                name.parse()
                    .map_err(|error| Error::new(ErrorCode::Failed, error))?,
            );
        }
    }
    if platforms.is_empty() {
        platforms.push(here);
    }
    platforms.sort_by_key(|platform| platform.as_str());
    platforms.dedup();
    Ok(platforms)
}

fn targets(
    request: &LockRequest,
    old_header: &Header,
    machine: &Machine<'_>,
) -> Result<BTreeMap<String, Target>> {
    let mut flags = request.targets.clone();
    if flags.is_empty() {
        flags = old_header
            .targets
            .values()
            .map(|text| parse_gpu_flag("--gpu", text))
            .collect::<Result<_>>()?;
    }
    if flags.is_empty() {
        flags.push(Flag::Auto);
    }
    named_targets(flags, machine)
}

fn named_targets(flags: Vec<Flag>, machine: &Machine<'_>) -> Result<BTreeMap<String, Target>> {
    let mut targets = BTreeMap::new();
    for flag in flags {
        let target = machine.target_to_read_for(Some(&flag), None);
        if flag == Flag::Auto {
            machine.refuse_broken_driver()?;
        }
        targets.insert(entry_name(&target), target);
    }
    Ok(targets)
}

/// What is locked, in a form that does not depend on order, layout, credentials or where the
/// project lies.
pub(crate) fn summary(inputs: &Inputs, options: &ChannelOptions, folder: &Path) -> EnvironmentFile {
    let mut specs: Vec<_> = inputs.specs().map(|spec| redact(&spec.text)).collect();
    specs.sort();
    let mut channels = options.names.clone();
    if !options.only_these {
        channels.extend(inputs.channels.iter().cloned());
    }
    let project = format!("{}/", folder.display());
    let portable = |channel: &String| redact(channel.strip_prefix(&project).unwrap_or(channel));
    let sections = inputs.pip.iter().map(section_summary);
    EnvironmentFile {
        name: inputs.name.clone(),
        channels: channels.iter().map(portable).collect(),
        specs,
        pip: sections.collect(),
        variables: with_references(&inputs.variables),
        ..EnvironmentFile::default()
    }
}

fn section_summary(section: &Section) -> Vec<String> {
    let mut lines = section.all_lines();
    let requirements = Requirements::from_section(section).unwrap_or_default();
    // `all_lines` does not look into the `[tool.uv]` of a folder that is asked for.
    let has_folder = requirements.requirements.iter().any(|requirement| {
        requirement
            .location
            .as_ref()
            .is_some_and(|place| place.starts_with("file:"))
    });
    if has_folder {
        let says_where =
            |line: &String| line.starts_with(OWN_LINE_START) || line.contains("index-url");
        let said = Requirements::from_lines(&lines).options.to_lines();
        lines.extend(
            requirements
                .options
                .to_lines()
                .into_iter()
                .filter(|line| says_where(line) && !said.contains(line) && !line.contains(" /")),
        );
    }
    // Nor does it look into a pylock.toml.
    if !requirements.listed_files.is_empty() {
        lines.retain(|line| line.starts_with('-'));
        lines.extend(
            requirements
                .requirements
                .into_iter()
                .map(|requirement| requirement.line),
        );
    }
    lines
        .iter()
        .map(|line| Address::public_line(line))
        .collect()
}
