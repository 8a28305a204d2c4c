//! `sync`: makes a project's environment from its lock if that is fresh, and else from its files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use gpuenv_manifest::{absolute_path, lock::Lock, project::Choice};
use gpuenv_model::Target;
use gpuenv_prefix::{Environment, wheels::python_info};
use gpuenv_solve::targeting::Flag;
use rattler_conda_types::Subdir;

use super::{dating::git, imports::ImportCheck};
use crate::{
    change::change,
    channels::ChannelOptions,
    engine::Engine,
    environments::{PROJECT_ENVIRONMENT, project_record::digest_of},
    error::{Error, ErrorCode, Result},
    frontend::Event,
    inputs::Inputs,
    lock::{entry_name, read_previous},
    plan::Outcome,
    records::native_platform,
    request::{Action, ApplyOptions, Intent, PackageRequest, Request},
};

pub(super) const LOCK_FILE: &str = "gpuenv.lock";

#[derive(Clone, Default)]
pub struct SyncRequest {
    pub folder: PathBuf,
    /// The files, extras and groups that overrule what `sync` would choose, or has chosen.
    pub choice: Choice,
    /// The default is what the environment was last told, and else this machine.
    pub gpu: Option<Flag>,
    /// Fail if the lock would change.
    pub locked: bool,
    /// Depart from the files in nothing.
    pub no_relax: bool,
    /// The packages that this command has put into the file, by their names in normal form.
    pub just_added: BTreeSet<String>,
    /// Do not examine the environment or try the imports.
    pub no_check: bool,
    pub allow_cpu_fallback: bool,
    /// Add NVIDIA's forward-compatibility library. The lock remembers it.
    pub with_compat: bool,
    /// Fail if any package, and not only a framework, would be a CPU build for a GPU.
    pub require_gpu: bool,
    /// The packages to move to their newest versions. An empty list means all of them.
    pub update: Option<Vec<String>>,
    pub channels: ChannelOptions,
    pub options: ApplyOptions,
    pub command_line: String,
}

pub struct Synced {
    pub environment: Environment,
    /// That of the last change.
    pub outcome: Outcome,
    pub choice: Choice,
    /// How many import statements work, if they were tried.
    pub imports: Option<usize>,
    /// How the lock has changed, if it was written.
    pub lock_changes: Option<Vec<String>>,
}

/// One command's work on a project.
pub(super) struct Project<'a> {
    pub engine: &'a Engine,
    pub request: &'a SyncRequest,
    pub folder: PathBuf,
    pub environment: Environment,
    pub platform: Subdir,
    pub gpu: Option<Flag>,
    pub target: Target,
    pub lock: Option<Lock>,
}

pub fn sync(engine: &Engine, request: &SyncRequest) -> Result<Synced> {
    let project = Project::open(engine, request)?;
    let has_entry = project
        .lock
        .iter()
        .flat_map(|lock| &lock.entries)
        .any(|entry| {
            entry.environment == entry_name(&project.target) && entry.platform == project.platform
        });
    match project.fresh_choice()? {
        Ok(choice) if has_entry => project.install_lock(choice),
        Ok(_) if request.locked => Err(project.stale(&format!(
            "it has nothing for `{}` on {}",
            project.target, project.platform
        ))),
        Err(reason) if request.locked => Err(project.stale(reason)),
        _ => project.install_files(),
    }
}

impl<'a> Project<'a> {
    pub(super) fn open(engine: &'a Engine, request: &'a SyncRequest) -> Result<Self> {
        let folder: PathBuf = absolute_path(&request.folder)?.components().collect();
        if !folder.is_dir() {
            return Err(Error::new(
                ErrorCode::BadFile,
                format!("{} is not a folder", folder.display()),
            )
            .hint("name the project's folder, or go there"));
        }
        let environment = Environment::at(folder.join(PROJECT_ENVIRONMENT));
        let is_ours = engine
            .environments()
            .synced_lock(&environment.prefix)
            .is_some();
        let is_tracked = || {
            git(&folder, &["ls-files"], &[PROJECT_ENVIRONMENT.into()])
                .is_some_and(|files| !files.is_empty())
        };
        if !is_ours && environment.prefix.symlink_metadata().is_ok() && is_tracked() {
            let message = format!(
                "{} came with the repository, and is not trusted",
                environment.prefix.display()
            );
            return Err(Error::new(ErrorCode::NotAnEnvironment, message)
                .hint("delete it, and run `gpuenv sync` again"));
        }
        let targets = if is_ours {
            environment.state()?.current().cloned().unwrap_or_default()
        } else {
            Default::default()
        };
        let gpu = request.gpu.clone().or(targets.stated.map(Flag::Target));
        let platform = native_platform()?;
        let machine = engine.machine(platform)?;
        if !matches!(gpu, Some(Flag::Target(_))) {
            machine.refuse_broken_driver()?;
        }
        let target =
            machine.target_to_read_for(gpu.as_ref(), targets.solved_for.filter(|_| gpu.is_none()));
        let lock = read_previous(&folder.join(LOCK_FILE))?;
        let mut locked = lock
            .iter()
            .flat_map(|lock| &lock.header)
            .flat_map(|header| header.targets.values());
        let wants_compat = request.with_compat
            || locked.any(|text| {
                text.parse::<Target>()
                    .is_ok_and(|target| target.compat().is_some())
            });
        let is_served = match gpu {
            Some(Flag::Target(_)) => !engine
                .names_consumer_card
                .load(std::sync::atomic::Ordering::Relaxed),
            _ => machine.consumer_card().is_none(),
        };
        let target = if wants_compat && is_served {
            target.with_compat()
        } else {
            target
        };
        Ok(Self {
            engine,
            request,
            folder,
            environment,
            platform,
            gpu,
            target,
            lock,
        })
    }

    pub(super) fn stale(&self, reason: &str) -> Error {
        Error::new(
            ErrorCode::StaleLock,
            format!(
                "{} is stale: {reason}",
                self.folder.join(LOCK_FILE).display()
            ),
        )
        .hint("run `gpuenv sync`, and commit the lock")
    }

    pub(super) fn tell(&self, heading: &str, text: &str) {
        self.engine.emit(Event::Project { heading, text });
    }

    pub(super) fn lock_digest(&self) -> String {
        fs::read(self.folder.join(LOCK_FILE))
            .map(digest_of)
            .unwrap_or_default()
    }

    fn is_ours(&self) -> bool {
        self.engine
            .environments()
            .synced_lock(&self.environment.prefix)
            .is_some()
    }

    fn install_lock(&self, choice: Choice) -> Result<Synced> {
        self.tell(
            "Read",
            &format!("{LOCK_FILE}, which matches {}", choice.files.join(", ")),
        );
        let was_current = self
            .engine
            .environments()
            .synced_lock(&self.environment.prefix)
            == Some(self.lock_digest());
        let inputs = Inputs::read(self.engine, &[], &[self.folder.join(LOCK_FILE)], None)?;
        let intent = if self.is_ours() {
            Intent::Install
        } else {
            Intent::Create
        };
        let outcome = self.change(
            self.engine,
            PackageRequest {
                gpu: self.gpu.clone(),
                ..PackageRequest::new(intent, inputs)
            },
            self.request.options,
        )?;
        let has_changed =
            matches!(&outcome, Outcome::Planned { proposal, .. } if proposal.plan.has_work());
        let mut imports = None;
        if self.changes_environment() && (has_changed || !was_current) {
            self.claim_environment()?;
            if !self.request.no_check {
                imports = Some(self.check(ImportCheck::run(
                    self.engine,
                    &self.environment,
                    &self.folder,
                )?)?);
            }
            self.engine
                .environments()
                .record_sync(&self.environment.prefix, &self.lock_digest())?;
        }
        Ok(Synced {
            environment: self.environment.clone(),
            outcome,
            choice,
            imports,
            lock_changes: None,
        })
    }

    fn changes_environment(&self) -> bool {
        !self.request.options.dry_run && !self.request.options.download_only
    }

    fn install_files(&self) -> Result<Synced> {
        let (mut choice, mut outcome) =
            self.first_that_works(|choice| self.install(choice, self.request.options, false))?;
        let (mut imports, mut lock_changes) = (None, None);
        if self.changes_environment() {
            if !self.request.no_check {
                imports = Some(self.check(self.add_undeclared(&mut choice, &mut outcome)?)?);
            }
            lock_changes = Some(self.write_lock(&choice, true, &[])?);
            self.engine
                .environments()
                .record_sync(&self.environment.prefix, &self.lock_digest())?;
        }
        Ok(Synced {
            environment: self.environment.clone(),
            outcome,
            choice,
            imports,
            lock_changes,
        })
    }

    /// `is_addition` if the environment has just been made from the same files.
    pub(super) fn install(
        &self,
        choice: &Choice,
        options: ApplyOptions,
        is_addition: bool,
    ) -> Result<Outcome> {
        let (engine, mut packages) =
            self.request_for(choice, &self.target, self.platform, !is_addition)?;
        packages.gpu.clone_from(&self.gpu);
        // conda's packages move only in a new environment.
        let is_wheel = |name: &String| {
            self.lock
                .iter()
                .flat_map(|lock| &lock.entries)
                .flat_map(|entry| &entry.wheels)
                .any(|wheel| wheel.name == gpuenv_store::distribution::normal_name(name))
        };
        let starts_afresh = !is_addition
            && self
                .request
                .update
                .as_ref()
                .is_some_and(|names| names.is_empty() || !names.iter().all(is_wheel));
        if self.is_ours() && !starts_afresh {
            packages.intent = Intent::MatchFile { prune: true };
        }
        let outcome = self.change(&engine, packages, options)?;
        if self.changes_environment() {
            self.claim_environment()?;
        }
        Ok(outcome)
    }

    pub(super) fn as_request(&self, packages: PackageRequest, options: ApplyOptions) -> Request {
        Request {
            environment: self.environment.clone(),
            action: Action::Packages(Box::new(packages)),
            channels: self.request.channels.clone(),
            options,
            command_line: self.request.command_line.clone(),
        }
    }

    fn change(
        &self,
        engine: &Engine,
        packages: PackageRequest,
        options: ApplyOptions,
    ) -> Result<Outcome> {
        change(engine, &self.as_request(packages, options)).map_err(|mut error| {
            // Here it is the default, and has no flag of its own.
            for hint in &mut error.hints {
                *hint = hint.replace(
                    "`--relax`",
                    if self.request.no_relax {
                        "without `--no-relax`, `sync`"
                    } else {
                        "`sync`"
                    },
                );
            }
            error
        })
    }

    /// Hides the environment from Git, makes the project's root importable, and records it as ours.
    fn claim_environment(&self) -> Result<()> {
        let prefix = &self.environment.prefix;
        gpuenv_manifest::replace_file(&prefix.join(".gitignore"), b"*\n")?;
        if let Some(python) = python_info(&self.environment.records()?) {
            let up = "../".repeat(Path::new(&python.site_packages_path).components().count() + 1);
            gpuenv_manifest::replace_file(
                &prefix
                    .join(python.site_packages_path)
                    .join("gpuenv-project.pth"),
                format!("{up}\n").as_bytes(),
            )?;
        }
        Ok(self.engine.environments().record_sync(prefix, "")?)
    }
}
