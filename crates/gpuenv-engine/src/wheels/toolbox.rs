//! Provides uv, and a Python for it to ask, in small environments within the cache.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use gpuenv_index::name_of_spec;
use gpuenv_manifest::requirements::PipOptions;
use gpuenv_model::{Target, facts::FACTS};
use gpuenv_prefix::{
    Changes, Environment, Guard, LinkMode, Transaction, WheelChanges, WheelToLink,
    activation::path_with, history, state::Targets, wheels::python_info,
};
use gpuenv_pypi::{Tools, find_resolver_wheel, is_suitable_uv};
use gpuenv_solve::{Mode, graph::name_of, targeting::Flag};
use gpuenv_store::CachedWheel;
use rattler_conda_types::{RepoDataRecord, Subdir};
use rattler_digest::{Sha256, compute_bytes_digest};

use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    fetching::{get_or_download, get_or_download_wheels},
    inputs::Inputs,
    kernels::KernelCheck,
    records::native_platform,
    restrictions::Restrictions,
    solving::{Purpose, SolveRequest, Solver},
};

/// The folder of the cache that holds them, each under a hash of what it is for.
pub(crate) const TOOLS_FOLDER: &str = "tools";

#[derive(Clone, Copy)]
pub(crate) struct Toolbox<'a> {
    pub engine: &'a Engine,
    pub channels: &'a ChannelOptions,
    /// Those of the request's files.
    pub more_channels: &'a [String],
}

impl Toolbox<'_> {
    /// The tools for wheels that are to go with the conda packages `records`.
    ///
    /// `environment` holds the same Python already, if it is given.
    pub(crate) fn tools(
        &self,
        records: &[RepoDataRecord],
        platform: Subdir,
        environment: Option<&Environment>,
    ) -> Result<Option<Tools>> {
        let Some(info) = python_info(records) else {
            return Ok(None);
        };
        let python = match environment {
            _ if Some(platform) != Subdir::current() => self.native_python_like(records),
            Some(environment) => Some(environment.prefix.join(&info.path)),
            None => Some(self.python_of(records)?),
        };
        let prefix = environment.map(|environment| environment.prefix.as_path());
        let tools = Tools {
            is_other_python: false,
            uv: self.uv(prefix)?,
            python,
            python_version: info.short_version,
        };
        tracing::debug!(uv = ?tools.uv, python = ?tools.python, "the tools for wheels");
        Ok(Some(tools))
    }

    /// The same Python in the cache, if that takes no download. uv has to start a Python that is
    /// new to it, which takes longer than a resolution, and it remembers this one.
    pub(crate) fn familiar_python(&self, records: &[RepoDataRecord]) -> Option<PathBuf> {
        let cache = self.engine.package_cache();
        if python_with_pip(records)
            .iter()
            .all(|record| cache.has(record))
        {
            self.python_of(records).ok()
        } else {
            None
        }
    }

    /// The environment's uv, else that on `PATH`, else one from the channels or the default index.
    pub(crate) fn uv(&self, prefix: Option<&Path>) -> Result<PathBuf> {
        let found = self
            .uv_at_hand(prefix)
            .or_else(|| self.uv_from_channels())
            .or_else(|| self.uv_from_index());
        found.ok_or_else(|| {
let message = "wheels are resolved by uv 0.12 or newer, which is not on PATH and cannot be fetched";
Error::new(ErrorCode::Pip, message)
.hint("put uv on PATH, add a channel that has it with `-c conda-forge`, or let pip's default index serve it")
.hint("a lock file whose wheels need no build installs without uv")
})
    }

    fn uv_at_hand(&self, prefix: Option<&Path>) -> Option<PathBuf> {
        let search_path = prefix.map(path_with).or_else(|| env::var_os("PATH"));
        let on_path = which::which_in(uv_name(), search_path, ".").ok();
        on_path
            .filter(|uv| is_suitable_uv(uv))
            .or_else(|| self.fetched_uv())
    }

    fn fetched_uv(&self) -> Option<PathBuf> {
        let folders = [
            self.folder_for("uv from a channel"),
            self.folder_for("uv from an index"),
        ];
        let is_checked = |folder: &&PathBuf| has_survived(&Environment::at(folder));
        folders.iter().filter(is_checked).find_map(|folder| {
            let programs =
                env::join_paths(["bin", "Library/bin"].map(|inner| folder.join(inner))).ok();
            which::which_in(uv_name(), programs, ".")
                .ok()
                .filter(|uv| is_suitable_uv(uv))
        })
    }

    fn uv_from_channels(&self) -> Option<PathBuf> {
        let records = self.solve(uv_name()).inspect_err(log_missing_uv).ok()?;
        self.install(&self.folder_for("uv from a channel"), &records, &[])
            .inspect_err(log_missing_uv)
            .ok()?;
        self.fetched_uv()
    }

    fn uv_from_index(&self) -> Option<PathBuf> {
        let network = self
            .engine
            .wheel_network(None, &PipOptions::default())
            .ok()?;
        let file = find_resolver_wheel(&network)?;
        let wheels = get_or_download_wheels(
            self.engine,
            &self.engine.package_cache(),
            &network,
            &[&file],
        )
        .inspect_err(log_missing_uv)
        .ok()?;
        let is_uv = |path: &PathBuf| {
            path.file_stem().is_some_and(|stem| stem == uv_name()) && is_suitable_uv(path)
        };
        let program = wheels.first()?.regular_files().find(is_uv)?;
        let folder = self.folder_for("uv from an index").join("bin");
        fs::create_dir_all(&folder).ok()?;
        // Another gpuenv may just have done the same.
        let _ = fs::hard_link(&program, folder.join(program.file_name()?));
        Some(self.fetched_uv().unwrap_or(program))
    }

    /// uv resolves for another platform with a Python of the same kind that runs here.
    fn native_python_like(&self, records: &[RepoDataRecord]) -> Option<PathBuf> {
        let info = python_info(records)?;
        let (major, minor) = info.short_version;
        let is_free_threaded = info
            .site_packages_path
            .to_string_lossy()
            .contains(&format!("{major}.{minor}t"));
        let build = if is_free_threaded { "*t" } else { "*" };
        let native = self
            .solve(&format!(
                "{} {major}.{minor}.* {build}",
                FACTS.packages.interpreter
            ))
            .ok()?;
        self.python_of(&native)
            .ok()
            .filter(|python| python.is_file())
    }

    /// The Python among the records, installed with its pip and nothing else.
    fn python_of(&self, records: &[RepoDataRecord]) -> Result<PathBuf> {
        let needed = python_with_pip(records);
        let identities: Vec<_> = needed
            .iter()
            .map(|record| format!("{} {:?}", record.url, record.package_record.sha256))
            .collect();
        let prefix = self.folder_for(&identities.join("\n"));
        self.install(&prefix, &needed, &[])?;
        Ok(prefix.join(
            python_info(&needed)
                .map(|python| python.path)
                .unwrap_or_default(),
        ))
    }

    fn folder_for(&self, purpose: &str) -> PathBuf {
        let hash = hex::encode(&compute_bytes_digest::<Sha256>(purpose)[..16]);
        self.engine.cache().personal().join(TOOLS_FOLDER).join(hash)
    }

    fn solve(&self, spec: &str) -> Result<Vec<RepoDataRecord>> {
        let mut inputs = Inputs::default();
        inputs.command_line.push(spec.parse()?);
        inputs.channels = self.more_channels.to_vec();
        let request = SolveRequest {
            purpose: Purpose::Change {
                mode: Mode::Install,
                prune: true,
            },
            machine: &self.engine.machine(native_platform()?)?,
            inputs,
            gpu: Some(Flag::Target(Target::None)),
            installed: InstalledState::default(),
            environment: None,
            require_gpu: false,
            no_deps: false,
            ignore_pins: true,
            extra_pins: Vec::new(),
        };
        let mut solver = Solver::new(self.engine, request, self.channels)?;
        // The tools are no part of the environment, and old ones would not do.
        solver.cutoff = None;
        Ok(solver
            .solve(&KernelCheck::new(self.engine))?
            .solution
            .records)
    }

    /// Makes an environment that nobody is asked about, unless it is there already.
    pub(crate) fn install(
        &self,
        prefix: &Path,
        records: &[RepoDataRecord],
        wheels: &[CachedWheel],
    ) -> Result<()> {
        let environment = Environment::at(prefix);
        let events = self.engine.prefix_events();
        let guard = Guard::acquire(&environment, &events)?;
        if is_whole(&environment, records) {
            return Ok(());
        }
        Restrictions::of(self.engine)?.check_packages(records)?;
        let changes = Changes::between(&[], records, |_| false);
        let cache = self.engine.package_cache();
        let link: Vec<_> = wheels
            .iter()
            .map(|wheel| WheelToLink {
                wheel,
                is_requested: false,
                direct_url: None,
                added_files: gpuenv_pypi::loader_files(wheel),
            })
            .collect();
        let transaction = Transaction {
            wheels: WheelChanges {
                link: &link,
                ..WheelChanges::default()
            },
            guard: &guard,
            installed: None,
            changes: &changes,
            packages: &get_or_download(self.engine, &cache, &changes.link, None)?,
            early_linker: None,
            request: &history::Request::default(),
            requested: &BTreeMap::new(),
            targets: &Targets::default(),
            variables: &BTreeMap::new(),
            exposed: &[],
            platform: native_platform()?,
            // Nobody edits the tools.
            link_mode: LinkMode::HardLink,
            events: &events,
        };
        Ok(transaction.run(|| Ok(()))?)
    }
}

/// A purge of old files, as on a cluster's scratch disk, may have taken the interpreter away.
fn is_whole(environment: &Environment, records: &[RepoDataRecord]) -> bool {
    environment.exists()
        && python_info(records).is_none_or(|python| environment.prefix.join(python.path).exists())
        && has_survived(environment)
}

/// Whether no power cut has damaged it.
fn has_survived(environment: &Environment) -> bool {
    let Some(writes) = environment.unchecked_writes() else {
        return true;
    };
    let is_whole = environment
        .damaged_by_power_cut(&writes)
        .is_ok_and(|damaged| damaged.is_empty());
    if is_whole {
        writes.settle();
    }
    is_whole
}

/// There is another way to try, and the error after the last one names them all.
fn log_missing_uv(error: &Error) {
    tracing::debug!("uv cannot be had this way: {error}");
}

fn uv_name() -> &'static str {
    &FACTS.packages.wheel_resolver
}

fn python_with_pip(records: &[RepoDataRecord]) -> Vec<RepoDataRecord> {
    let facts = &FACTS.packages;
    with_dependencies(records, &[&facts.interpreter, &facts.installer])
}

fn with_dependencies(records: &[RepoDataRecord], roots: &[&str]) -> Vec<RepoDataRecord> {
    let mut needed: Vec<RepoDataRecord> = Vec::new();
    let mut pending = roots.to_vec();
    while let Some(name) = pending.pop() {
        let is_new = needed.iter().all(|record| name_of(record) != name);
        if is_new && let Some(record) = records.iter().find(|record| name_of(record) == name) {
            pending.extend(
                record
                    .package_record
                    .depends
                    .iter()
                    .map(|spec| name_of_spec(spec)),
            );
            needed.push(record.clone());
        }
    }
    needed
}
