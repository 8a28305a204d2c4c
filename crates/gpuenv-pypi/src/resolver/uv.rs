//! Resolves with `uv pip compile`.

use std::{borrow::Cow, collections::BTreeMap, fs, process::Command};

use gpuenv_manifest::{pip::requirement_name, requirements::add_setting};
use gpuenv_store::distribution::normal_name;
use rattler_conda_types::Subdir;
use toml::Table;

use super::{
    graph::Graph,
    job::{Job, JobFiles, Resolution},
    pylock::Pylock,
    session::{Finished, Resolver, Session, warnings_in},
    setup::limit_build_tools,
};
use crate::{
    error::PypiError,
    package::{Package, Source},
};

/// uv reads the versions to prefer from the file that it then writes its answer to.
const ANSWER: &str = "pylock.toml";
const ANNOTATED_ANSWER: &str = "annotated.txt";
/// uv's exit status when it has run and found no answer. Other failures have 2.
const NO_ANSWER: i32 = 1;

/// uv's status does not tell a failed request from a conflict, so its words have to.
const SIGNS_OF_FAILED_REQUEST: [&str; 6] = [
    "HTTP status server error",
    "HTTP status client error",
    "error sending request",
    "Request failed after",
    "Failed to fetch:",
    "lack of valid authentication credentials",
];

/// The resolver that the product uses.
pub struct Uv;

impl Resolver for Uv {
    fn resolve(&self, session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
        resolve(session, job)
    }

    fn graph(
        &self,
        session: &Session<'_>,
        job: &Job,
        resolution: &Resolution,
    ) -> Result<Graph, PypiError> {
        graph(session, job, resolution)
    }
}

fn failure(finished: &Finished) -> PypiError {
    let messages = indented(&finished.messages);
    if messages.contains("failed to lock `") {
        return PypiError::NoFileLocks(messages);
    }
    // A file that is not there is an answer, and so is an empty cache when offline.
    let is_answer = [
        "(404 Not Found)",
        "(410 Gone)",
        "Network connectivity is disabled",
    ]
    .iter()
    .any(|sign| messages.contains(sign));
    if !is_answer
        && SIGNS_OF_FAILED_REQUEST
            .iter()
            .any(|sign| messages.contains(sign))
    {
        PypiError::IndexFailed(messages)
    } else if finished.status == Some(NO_ANSWER) {
        PypiError::Unresolvable(messages)
    } else {
        PypiError::ResolverFailed(messages)
    }
}

fn resolve(session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
    let compilation = Compilation::prepare(session, job)?;
    let folder = compilation.files.folder.path();
    fs::write(folder.join(ANSWER), preferences(job))?;
    let finished = compilation.run(&["--output-file", ANSWER])?;
    if finished.status != Some(0) {
        return Err(failure(&finished));
    }

    let answer: Pylock = toml::from_slice(&fs::read(folder.join(ANSWER))?).map_err(|error| {
        PypiError::ResolverFailed(format!("uv's answer cannot be read: {error}"))
    })?;
    let mut packages = Vec::new();
    let mut upload_times = BTreeMap::new();
    let with_hashes: Vec<_> = job
        .requirements
        .iter()
        .filter(|requirement| !requirement.hashes.is_empty())
        .collect();
    for entry in answer.packages {
        let requirements = with_hashes
            .iter()
            .filter(|requirement| requirement.name.as_ref() == Some(&entry.name));
        let mut hashes: Vec<_> = requirements
            .flat_map(|requirement| requirement.hashes.clone())
            .collect();
        if hashes.is_empty() {
            hashes = job.hashes.get(&entry.name).cloned().unwrap_or_default();
        }
        let (is_from_index, upload_time) = (entry.is_from_index(), entry.upload_time());
        let package = entry.into_package(folder, &hashes)?;
        if is_from_index && !is_damaged_record(&package, job) {
            if !job.no_index && session.setup.sources()?.is_from_elsewhere(&package) {
                return Err(PypiError::Unresolvable(format!(
                    "  {} is tied to an index that has no release which fits",
                    package.name
                )));
            }
            upload_times.insert(package.name.clone(), upload_time);
        }
        packages.push(package);
    }
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Resolution {
        packages,
        warnings: warnings_in(&finished.messages),

        upload_times,
    })
}

fn is_damaged_record(package: &Package, job: &Job) -> bool {
    let (Source::Wheel { file, .. }, Some(stubs)) = (&package.source, &job.stubs) else {
        return false;
    };
    stubs.join(&file.file_name).exists()
}

/// A pylock has no dependencies in it, so uv resolves once more, from its cache and with
/// annotations.
fn graph(session: &Session<'_>, job: &Job, resolution: &Resolution) -> Result<Graph, PypiError> {
    if job.is_empty() {
        return Ok(Graph::default());
    }
    let packages = &resolution.packages;
    let compilation = Compilation::prepare(session, job)?;
    let answer = compilation.files.folder.path().join(ANNOTATED_ANSWER);
    let pins = packages
        .iter()
        .filter_map(|package| Some(format!("{}=={}\n", package.name, package.version.as_ref()?)));
    fs::write(&answer, pins.collect::<String>())?;
    let arguments = [
        "--offline",
        "--quiet",
        "--annotation-style",
        "line",
        "--output-file",
        ANNOTATED_ANSWER,
    ];
    let mut finished = compilation.run(&arguments)?;
    if finished.status != Some(0) {
        // An index may forbid caching its pages.
        finished = compilation.run(&arguments[1..])?;
    }
    if finished.status != Some(0) {
        return Err(failure(&finished));
    }

    let mut graph = Graph::default();
    for line in fs::read_to_string(answer)?.lines() {
        let Some((requirement, dependents)) = line.split_once("# via ") else {
            continue;
        };
        let Some(name) = requirement_name(requirement.trim()) else {
            continue;
        };
        // Files of requirements and constraints are listed too, as `-r FILE`.
        for dependent in dependents
            .split(", ")
            .filter(|dependent| !dependent.starts_with('-'))
        {
            graph.add(dependent.trim(), &normal_name(name));
        }
    }
    Ok(graph)
}

/// A job that is ready for uv.
struct Compilation<'a> {
    session: &'a Session<'a>,
    job: Cow<'a, Job>,
    files: JobFiles,
}

impl<'a> Compilation<'a> {
    fn prepare(session: &'a Session<'a>, job: &'a Job) -> Result<Self, PypiError> {
        let mut job = Cow::Borrowed(job);
        let lines = if job.no_index {
            vec!["--no-index".to_owned()]
        } else {
            let sources = session.setup.sources()?;
            if session
                .network
                .options
                .index_strategy
                .as_deref()
                .is_some_and(|strategy| strategy != "first-index")
            {
                job.to_mut().constraints.extend(sources.ceilings());
            }
            sources.lines.clone()
        };
        let files = JobFiles::write(session.network, &job, lines)?;
        Ok(Self {
            session,
            job,
            files,
        })
    }

    fn run(&self, arguments: &[&str]) -> Result<Finished, PypiError> {
        let mut settings = self.settings()?;
        loop {
            let mut command = compile_command(self.session, &self.job)?;
            self.session
                .setup
                .configure(&mut command, self.files.folder.path(), &settings)?;
            let finished = self.session.run(command.args(arguments))?;
            if finished.status == Some(0) || !limit_build_tools(&mut settings, &finished.messages) {
                return Ok(finished);
            }
        }
    }

    fn settings(&self) -> Result<Table, PypiError> {
        let job = &self.job;
        let mut settings = self.session.setup.settings();
        // gpuenv has settled where these come from, whatever a source's `[tool.uv.sources]` says.
        let given = job
            .requirements
            .iter()
            .filter(|requirement| requirement.location.is_some());
        let mut settled: Vec<String> = given
            .filter_map(|requirement| requirement.name.clone())
            .collect();
        settled.extend(job.offered.iter().cloned());
        if !job.no_index {
            settled.extend(self.session.setup.sources()?.tied_projects().cloned());
        }
        add_setting(&mut settings, "no-sources-package", settled.into());
        let left_out = &self.session.network.options.left_out;
        if !left_out.is_empty() {
            add_setting(
                &mut settings,
                "exclude-dependencies",
                left_out.clone().into(),
            );
        }
        if job.skip_metadata {
            settings.insert("dependency-metadata".into(), empty_metadata(job).into());
        }
        Ok(settings)
    }
}

fn compile_command(session: &Session<'_>, job: &Job) -> Result<Command, PypiError> {
    let options = &session.network.options;
    let mut command = Command::new(&session.tools.uv);
    command.args([
        "pip",
        "compile",
        "--no-header",
        "--color",
        "never",
        JobFiles::REQUIREMENTS,
    ]);
    let own_settings = job
        .requirements
        .iter()
        .filter_map(|requirement| Some((requirement.name.as_ref()?, &requirement.config_settings)));
    for (name, settings) in own_settings {
        command.args(
            settings
                .iter()
                .map(|setting| format!("--config-settings-package={name}:{setting}")),
        );
    }
    command.args(
        options
            .config_settings
            .iter()
            .map(|setting| format!("--config-setting={setting}")),
    );
    // uv warns of an empty file.
    if !job.constraints.is_empty() {
        command.args(["--constraints", JobFiles::CONSTRAINTS]);
    }
    if !job.build_constraints.is_empty() {
        command.args(["--build-constraints", JobFiles::BUILD_CONSTRAINTS]);
    }
    let tools = session.tools;
    if let Some(python) = &tools.python {
        command.arg("--python").arg(python);
    }
    if tools.python.is_none() || tools.is_other_python {
        let (major, minor) = tools.python_version;
        command.arg(format!("--python-version={major}.{minor}"));
    }
    if let Some(platform) = job.platform {
        command.args(["--python-platform", platform_name(platform)?]);
    }

    if options.no_build_isolation {
        command.arg("--no-build-isolation");
    }
    command.args(
        job.refreshed
            .iter()
            .map(|name| format!("--refresh-package={name}")),
    );
    if job.no_deps {
        command.arg("--no-deps");
    }
    if let Some(time) = job.exclude_newer {
        command.arg(format!("--exclude-newer={time}"));
        // Where a build tool is a dependency too, `dated` holds it to the date.
        let exempt: std::collections::BTreeSet<_> = job
            .exempt
            .iter()
            .chain(&gpuenv_model::facts::FACTS.packages.build_tools)
            .collect();
        for name in exempt {
            command.arg(format!("--exclude-newer-package={name}=false"));
        }
    }
    Ok(command)
}

fn preferences(job: &Job) -> String {
    let mut text = String::from("lock-version = \"1.0\"\ncreated-by = \"gpuenv\"\n");
    if job.preferred.is_empty() {
        text += "packages = []\n";
    }
    for (name, version) in &job.preferred {
        text += &format!("[[packages]]\nname = \"{name}\"\nversion = \"{version}\"\n");
    }
    text
}

fn empty_metadata(job: &Job) -> Vec<Table> {
    let mut entries = Vec::new();
    for requirement in &job.requirements {
        let Some(name) = &requirement.name else {
            continue;
        };
        let mut entry = Table::from_iter([("name".to_owned(), name.as_str().into())]);
        // No index tells the version of a source that is given by its address.
        if requirement.location.is_some() {
            entry.insert("version".into(), "0".into());
        }
        entries.push(entry);
    }
    entries
}

/// The oldest systems that are still in wide use.
fn platform_name(platform: Subdir) -> Result<&'static str, PypiError> {
    match platform {
        Subdir::Linux64 => Ok("x86_64-manylinux_2_28"),
        Subdir::LinuxAarch64 => Ok("aarch64-manylinux_2_28"),
        Subdir::Osx64 => Ok("x86_64-apple-darwin"),
        Subdir::OsxArm64 => Ok("aarch64-apple-darwin"),
        Subdir::Win64 => Ok("x86_64-pc-windows-msvc"),
        other => Err(PypiError::UnsupportedPlatform(other)),
    }
}

/// uv's complaint, set off from gpuenv's own first line.
fn indented(messages: &str) -> String {
    let lines: Vec<_> = messages
        .lines()
        .map(|line| format!("  {}", line.trim_start_matches("error: ")))
        .collect();
    lines.join("\n")
}
