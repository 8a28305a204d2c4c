//! One run of uv in the activated environment.

use std::{
    env,
    ffi::OsString,
    fs, io,
    num::NonZero,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use gpuenv_channel::redact;
use gpuenv_model::facts::FACTS;
use gpuenv_prefix::{
    activation::{asks_for_nvcc, command_in},
    watch_step,
};
use gpuenv_solve::graph::name_of;
use gpuenv_store::DiskError;
use pep440_rs::Version;
use tempfile::TempDir;
use toml::Table;

use super::{
    failure::{BuildError, last_line},
    site::BuildSite,
};
use crate::{
    event::Event,
    resolver::{Stub, Stubs, UvSetup, find_links_line, limit_build_tools, warnings_in},
};

#[derive(Clone, Copy, Default)]
pub(super) struct Run<'a> {
    pub requirements: &'a [String],
    pub constraints: &'a [String],
    pub config_settings: &'a [String],
    pub with_dependencies: bool,
    /// Without it, the build runs in the environment itself.
    pub isolation: Option<&'a Window>,
    /// The name of a cache other than the general one.
    pub cache: Option<&'a str>,
    /// Do not take a wheel that was built earlier.
    pub is_afresh: bool,
}

pub(super) struct Installer<'a> {
    pub site: &'a BuildSite<'a>,
    pub python: PathBuf,
    pub setup: UvSetup<'a>,
}

impl Installer<'_> {
    /// `what` is a phrase such as "building flash-attn", without credentials.
    pub(super) fn install(&self, what: &str, run: Run<'_>) -> Result<(), BuildError> {
        let sources = self
            .setup
            .sources()
            .map_err(|error| self.io_error(io::Error::other(error)))?;
        let mut lines = sources.lines.clone();
        lines.extend(
            run.isolation
                .map(|window| find_links_line(window.wheel_folder())),
        );
        lines.extend_from_slice(run.requirements);
        let text = lines.join("\n");
        let folder = write_files(&text, run).map_err(|cause| self.io_error(cause))?;

        let mut settings = self.setup.settings();
        if !run.with_dependencies {
            // They have had their say in the plan, and would now replace the very source.
            settings.remove("override-dependencies");
            settings.remove("exclude-dependencies");
        }
        loop {
            let mut command = self.command("install", &self.install_arguments(run))?;
            self.setup
                .configure(&mut command, folder.path(), &settings)
                .map_err(|cause| self.io_error(cause))?;
            self.set_build_variables(&mut command, folder.path(), run)?;
            match self.finish(what, &mut command) {
                Err(BuildError::Failed { output, .. })
                    if run.isolation.is_some() && limit_build_tools(&mut settings, &output) => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) fn uninstall(&self, name: &str) -> Result<(), BuildError> {
        let mut command = self.command("uninstall", &[name.to_owned()])?;
        let configure = |folder: TempDir| {
            self.setup
                .configure(&mut command, folder.path(), &Table::new())
                .map(|()| folder)
        };
        let _folder = TempDir::with_prefix("gpuenv-install-")
            .and_then(configure)
            .map_err(|cause| self.io_error(cause))?;
        self.finish(&format!("removing {name}"), &mut command)
    }

    pub(super) fn io_error(&self, cause: io::Error) -> DiskError {
        DiskError::Io {
            action: "install with pip into",
            path: self.site.environment.prefix.clone(),
            cause,
        }
    }

    fn install_arguments(&self, run: Run<'_>) -> Vec<String> {
        let has_build_constraints = run
            .isolation
            .is_some_and(|window| !window.constraints.is_empty());
        let switches = [
            (true, "--requirement=requirements.txt"),
            (!run.constraints.is_empty(), "--constraint=constraints.txt"),
            (!run.with_dependencies, "--no-deps"),
            (run.isolation.is_none(), "--no-build-isolation"),
            (run.is_afresh, "--reinstall"),
            (
                has_build_constraints,
                "--build-constraints=build-constraints.txt",
            ),
        ];
        let mut arguments: Vec<_> = switches
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, switch)| switch.to_owned())
            .collect();
        for setting in run.config_settings {
            arguments.push(format!("--config-settings={setting}"));
        }
        arguments
    }

    fn command(&self, verb: &str, arguments: &[String]) -> Result<Command, DiskError> {
        let mut words: Vec<OsString> = vec![self.site.uv.into()];
        words.extend(["pip", verb, "--color=never", "--python"].map(Into::into));
        words.push(self.python.clone().into());
        words.extend(arguments.iter().map(Into::into));
        let label = |prefix: &Path| prefix.display().to_string();
        command_in(&self.site.environment.prefix, &label, &words)
    }

    fn set_build_variables(
        &self,
        command: &mut Command,
        folder: &Path,
        run: Run<'_>,
    ) -> Result<(), DiskError> {
        let own = self.site.environment.variables()?;
        let jobs = parallel_jobs().to_string();
        let mut defaults: Vec<(&str, OsString)> = vec![
            ("MAX_JOBS", jobs.clone().into()),
            ("CMAKE_BUILD_PARALLEL_LEVEL", jobs.into()),
            ("DIST_EXTRA_CONFIG", folder.join("setuptools.cfg").into()),
            ("RUST_LOG", "uv_build_frontend=debug".into()),
        ];
        let mut names = self.site.records.iter().map(name_of);
        if asks_for_nvcc(&own) && names.any(|name| name == FACTS.toolchain.nvcc) {
            // Many projects leave out their kernels where they find no GPU, unless this is set.
            defaults.push(("FORCE_CUDA", "1".into()));
        }
        for (name, value) in defaults {
            if env::var_os(name).is_none() && !own.contains_key(name) {
                command.env(name, value);
            }
        }
        if let Some(name) = run.cache {
            command.env("UV_CACHE_DIR", self.named_cache(name));
        }
        Ok(())
    }

    pub(super) fn named_cache(&self, name: &str) -> PathBuf {
        self.cache_folder().join("builds").join(name)
    }

    fn cache_folder(&self) -> PathBuf {
        self.site.network.settings.uv_cache.clone()
    }

    fn finish(&self, what: &str, command: &mut Command) -> Result<(), BuildError> {
        let report = self.site.report;
        let watch = |elapsed, output: &str| {
            let last_line = redact(last_line(output));
            report(Event::StillBuilding(elapsed, &last_line));
        };
        let finished = watch_step(what, self.site.environment, command, &watch)?;
        let output = redact(&finished.output);
        report(Event::ToolOutput(output.trim_end()));
        if !finished.status.success() {
            let log = self.cache_folder().join("failed-build.log");
            let is_written = gpuenv_manifest::replace_file(&log, output.as_bytes()).is_ok();
            return Err(BuildError::Failed {
                what: what.to_owned(),
                status: finished.status.to_string(),
                output,
                log: is_written.then_some(log),
                rebuilt: None,
            });
        }
        for warning in warnings_in(&output) {
            report(Event::ToolWarning(&warning));
        }
        Ok(())
    }
}

fn write_files(requirements: &str, run: Run<'_>) -> io::Result<TempDir> {
    let folder = TempDir::with_prefix("gpuenv-install-")?;
    let for_builds = run.isolation.map_or(&[][..], |window| &window.constraints);
    // setuptools would reuse a project's `build` folder, whatever torch or GPU that was made for.
    let build_folder = folder.path().join("build").display().to_string();
    let setuptools = format!(
        "[build]\nbuild_base = {}\n",
        build_folder.replace('%', "%%")
    );
    for (name, text) in [
        ("requirements.txt", requirements),
        ("constraints.txt", &run.constraints.join("\n")),
        ("build-constraints.txt", &for_builds.join("\n")),
        ("setuptools.cfg", &setuptools),
    ] {
        fs::write(folder.path().join(name), text)?;
    }
    Ok(folder)
}

/// What nvcc takes for one file that includes a framework's templates.
const BYTES_PER_JOB: u64 = 4 << 30;

/// One for each core, as far as the memory goes.
pub(super) fn parallel_jobs() -> u64 {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    jobs_for(cores as u64, usable_memory(Path::new("/")))
}

fn jobs_for(cores: u64, memory: Option<u64>) -> u64 {
    memory.map_or(cores, |bytes| (bytes / BYTES_PER_JOB).clamp(1, cores))
}

/// The machine's free memory, or the limit of a container or a Slurm job if that is less.
fn usable_memory(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let mut limits = Vec::new();
    for line in read(Path::new("proc/meminfo")).lines() {
        if let ["MemAvailable:", kilobytes, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            limits.extend(kilobytes.parse::<u64>().map(|count| count << 10));
        }
    }
    for line in read(Path::new("proc/self/cgroup")).lines() {
        let (hierarchy, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        // A group is also bound by the limits of those above it.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = read(&Path::new(hierarchy).join(group).join(file));
            limits.extend(text.trim().parse::<u64>());
        }
    }
    limits.into_iter().min()
}

// Lets an isolated build see the environment, if its build requirements name a framework.
//
// Left alone, the installer would download another torch to build against. So the requirement is
// met by a tiny wheel, whose `.pth` file puts the environment's packages on the build's path. The
// build still gets its other requirements in isolation, and none of them enters the environment.

pub(super) struct Window {
    stubs: Stubs,
    /// They make the installer take the stubs.
    pub constraints: Vec<String>,
    /// A build that looks through the window makes this file.
    trace: PathBuf,
    _trace_folder: TempDir,
}

impl Window {
    pub(super) fn onto(site_packages: &Path, frameworks: &[(String, Version)]) -> io::Result<Self> {
        let trace_folder = TempDir::with_prefix("gpuenv-window-")?;
        let trace = trace_folder.path().join("used");
        // In hexadecimal, a path stays text whatever characters it has.
        let literal = |path: &Path| {
            let digits = hex::encode(path.as_os_str().as_encoded_bytes());
            format!("os.fsdecode(bytes.fromhex('{digits}'))")
        };
        let startup_line = format!(
            "import os, site; site.addsitedir({}); open({}, 'w').close()\n",
            literal(site_packages),
            literal(&trace)
        );
        let stubs: Vec<_> = frameworks
            .iter()
            .map(|(name, version)| Stub::for_build(name, version, &startup_line))
            .collect();
        let constraints = frameworks.iter().zip(&stubs);
        Ok(Self {
            constraints: constraints
                .map(|((name, _), stub)| format!("{name}=={}", stub.version))
                .collect(),
            stubs: Stubs::write(&stubs)?,
            trace,
            _trace_folder: trace_folder,
        })
    }

    pub(super) fn wheel_folder(&self) -> &Path {
        self.stubs.folder()
    }

    /// Whether a build has seen the environment since this was last asked.
    pub(super) fn was_used(&self) -> bool {
        fs::remove_file(&self.trace).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_limits_the_jobs_but_leaves_one() {
        assert_eq!(jobs_for(64, Some(16 << 30)), 4);
        assert_eq!(jobs_for(2, Some(512 << 30)), 2);
        assert_eq!(jobs_for(8, Some(1 << 30)), 1);
        assert_eq!(jobs_for(8, None), 8);
    }

    #[test]
    fn the_tightest_of_the_machine_and_its_groups_holds() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   50 kB\n");
        assert_eq!(usable_memory(root.path()), Some(50 << 10));
        write("proc/self/cgroup", "0::/job/step\n4:memory:/old\n");
        write("sys/fs/cgroup/job/step/memory.max", "max\n");
        write("sys/fs/cgroup/job/memory.max", "4096\n");
        assert_eq!(usable_memory(root.path()), Some(4096));
        write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1024\n");
        assert_eq!(usable_memory(root.path()), Some(1024));
    }
}
