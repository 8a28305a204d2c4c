//! Resolves with `uv pip compile`.

use std::{collections::BTreeMap, fs, process::Command};

use gpuenv_manifest::pip::requirement_name;
use gpuenv_prefix::wheels::normal_name;
use rattler_conda_types::Subdir;

use super::{
    graph::Graph,
    job::{Job, JobFiles, Resolution},
    pylock::Pylock,
    session::{Session, warnings_in},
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

pub(super) fn resolve(session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
    let files = JobFiles::write(job, &session.network.options)?;
    let folder = files.folder.path();
    fs::write(folder.join(ANSWER), preferences(job))?;
    if job.skip_metadata {
        fs::write(folder.join("uv.toml"), empty_metadata(job))?;
    }
    let mut command = compile_command(session, job, &files)?;
    let finished = session.run(command.args(["--output-file", ANSWER]), &files.text)?;
    match finished.status {
        Some(0) => {}
        Some(NO_ANSWER) => return Err(PypiError::Unresolvable(indented(&finished.messages))),
        _ => return Err(PypiError::ResolverFailed(indented(&finished.messages))),
    }

    let answer: Pylock = toml::from_slice(&fs::read(folder.join(ANSWER))?).map_err(|error| {
        PypiError::ResolverFailed(format!("uv's answer cannot be read: {error}"))
    })?;
    let mut packages = Vec::new();
    let mut upload_times = BTreeMap::new();
    for entry in answer.packages {
        let requirements = job
            .requirements
            .iter()
            .filter(|requirement| requirement.name.as_ref() == Some(&entry.name));
        let hashes: Vec<_> = requirements
            .flat_map(|requirement| requirement.hashes.clone())
            .collect();
        let (is_from_index, upload_time) = (entry.is_from_index(), entry.upload_time());
        let package = entry.into_package(folder, &hashes)?;
        if is_from_index && !is_stand_in(&package, job) {
            upload_times.insert(package.name.clone(), upload_time);
        }
        packages.push(package);
    }
    Ok(Resolution {
        packages,
        warnings: warnings_in(&finished.messages),

        upload_times,
    })
}

fn is_stand_in(package: &Package, job: &Job) -> bool {
    let (Source::Wheel { file, .. }, Some(stand_ins)) = (&package.source, &job.stand_ins) else {
        return false;
    };
    stand_ins.join(&file.file_name).exists()
}

/// A pylock has no dependencies in it, so uv resolves once more, from its cache and with
/// annotations.
pub(crate) fn graph(
    session: &Session<'_>,
    job: &Job,
    resolution: &Resolution,
) -> Result<Graph, PypiError> {
    if job.is_empty() {
        return Ok(Graph::default());
    }
    let packages = &resolution.packages;
    let files = JobFiles::write(job, &session.network.options)?;
    let answer = files.folder.path().join(ANNOTATED_ANSWER);
    let pins = packages
        .iter()
        .filter_map(|package| Some(format!("{}=={}\n", package.name, package.version.as_ref()?)));
    fs::write(&answer, pins.collect::<String>())?;
    let mut command = compile_command(session, job, &files)?;
    command.args([
        "--quiet",
        "--annotation-style",
        "line",
        "--output-file",
        ANNOTATED_ANSWER,
    ]);
    let mut finished = session.run(command.env("UV_OFFLINE", "1"), &files.text)?;
    if finished.status != Some(0) {
        // An index may forbid caching its pages.
        finished = session.run(command.env_remove("UV_OFFLINE"), &files.text)?;
    }
    if finished.status != Some(0) {
        return Err(PypiError::ResolverFailed(indented(&finished.messages)));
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

fn compile_command(
    session: &Session<'_>,

    job: &Job,
    files: &JobFiles,
) -> Result<Command, PypiError> {
    let options = &session.network.options;
    let mut command = Command::new(&session.tools.uv);
    // In a folder of its own, uv finds no project's settings.
    command.current_dir(files.folder.path());
    command.args([
        "pip",
        "compile",
        "--no-header",
        "--no-sources",
        "--color",
        "never",
    ]);
    command.arg(JobFiles::REQUIREMENTS);
    // uv warns of an empty file.
    if !job.constraints.is_empty() {
        command.args(["--constraints", JobFiles::CONSTRAINTS]);
    }
    if !job.build_constraints.is_empty() {
        command.args(["--build-constraints", JobFiles::BUILD_CONSTRAINTS]);
    }
    match &session.tools.python {
        Some(python) => command.arg("--python").arg(python),
        None => {
            let (major, minor) = session.tools.python_version;
            command.arg(format!("--python-version={major}.{minor}"))
        }
    };
    if let Some(platform) = job.platform {
        command.args(["--python-platform", platform_name(platform)?]);
    }
    // pip takes the best version of all its indexes, where uv would stop at the first that has any.
    if !options.extra_index_urls.is_empty() {
        command.args(["--index-strategy", "unsafe-best-match"]);
    }
    if options.pre {
        command.args(["--prerelease", "allow"]);
    }
    if options.no_build_isolation {
        command.arg("--no-build-isolation");
    }
    if job.no_deps {
        command.arg("--no-deps");
    }
    if let Some(time) = job.exclude_newer {
        command.arg(format!("--exclude-newer={time}"));
        for name in &job.exempt {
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

fn empty_metadata(job: &Job) -> String {
    let mut text = String::new();
    for requirement in &job.requirements {
        let Some(name) = &requirement.name else {
            continue;
        };
        text += &format!("[[dependency-metadata]]\nname = \"{name}\"\n");
        // No index tells the version of a source that is given by its address.
        if requirement.location.is_some() {
            text += "version = \"0\"\n";
        }
    }
    text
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
