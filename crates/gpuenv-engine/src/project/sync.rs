//! `sync`: makes a project's environment from its lock if that is fresh, and else from its files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use gpuenv_doctor::Severity;
use gpuenv_manifest::{
    absolute_path,
    lock::Lock,
    project::{Choice, locked_versions},
};
use gpuenv_model::{Target, Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::{Environment, wheels::python_info};
use gpuenv_solve::{graph::name_of, targeting::Flag};
use rattler_conda_types::Subdir;

use super::{
    dating::{git, last_commit},
    imports::ImportCheck,
    reading::{Reading, candidates},
};
use crate::{
    LockRequest,
    change::change,
    channels::ChannelOptions,
    check_lock,
    cutoff::ProjectDate,
    engine::Engine,
    environments::{PROJECT_ENVIRONMENT, project_record::digest_of},
    error::{Error, ErrorCode, Result},
    frontend::Event,
    inputs::Inputs,
    launching::{LaunchRequest, launch},
    lock::{entry_name, read_previous},
    plan::Outcome,
    queries::{DoctorRequest, doctor},
    records::native_platform,
    request::{Action, ApplyOptions, Intent, PackageRequest, Request},
};

pub(super) const LOCK_FILE: &str = "gpuenv.lock";
/// Modules are added at most this many times, since each may import others that are undeclared.
const MAX_ADDITIONS: usize = 3;
const LAUNCH_TIME_LIMIT: Duration = Duration::from_secs(120);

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

    fn tell(&self, heading: &str, text: &str) {
        self.engine.emit(Event::Project { heading, text });
    }

    pub(super) fn lock_digest(&self) -> String {
        fs::read(self.folder.join(LOCK_FILE))
            .map(digest_of)
            .unwrap_or_default()
    }

    /// The choices to try. The command's own comes first, and then the one that the lock remembers.
    pub(super) fn choices(&self) -> Result<Vec<Choice>> {
        let given = &self.request.choice;
        let locked = self
            .lock
            .as_ref()
            .and_then(|lock| lock.header.as_ref()?.project.clone())
            .map(|project| project.choice);
        let mut choices = match locked.filter(|locked| {
            locked
                .files
                .iter()
                .all(|file| self.folder.join(file).exists())
        }) {
            Some(locked) if given.files.is_empty() || given.files == locked.files => vec![locked],
            _ if given.files.is_empty() => candidates(&self.folder, self.platform)?,
            _ => vec![given.clone()],
        };
        if self.request.no_relax && self.lock.is_none() {
            choices.truncate(1);
            choices.iter_mut().for_each(|choice| choice.added.clear());
        }
        if !given.extras.is_empty() || !given.groups.is_empty() {
            choices.sort_by_key(|choice| !choice.files.iter().any(|file| file.ends_with(".toml")));
            choices.truncate(1);
            for choice in &mut choices {
                (choice.extras, choice.groups) = (given.extras.clone(), given.groups.clone());
            }
        }
        Ok(choices)
    }

    /// The lock's choice of files if the lock matches them, and else why it does not.
    pub(super) fn fresh_choice(&self) -> Result<Result<Choice, &'static str>> {
        let Some(locked) = self
            .lock
            .as_ref()
            .and_then(|lock| lock.header.as_ref()?.project.as_ref())
        else {
            return self.choice_of_plain_lock();
        };
        if self.request.update.is_some() || self.choices()?.first() != Some(&locked.choice) {
            return Ok(Err("it is for other files, extras or groups"));
        }
        let reading =
            Reading::of_project(self.engine, &self.folder, &locked.choice, self.platform)?;
        Ok(if reading.digest == locked.digest {
            Ok(locked.choice.clone())
        } else {
            Err("the project's files have changed since it was written")
        })
    }

    /// The same for a lock that `gpuenv lock` has made from one file, which names no choice.
    fn choice_of_plain_lock(&self) -> Result<Result<Choice, &'static str>> {
        if self.lock.is_none() {
            return Ok(Err("it does not exist"));
        }
        let mut choices = self.choices()?;
        choices.retain(|choice| choice.extras.is_empty() && choice.groups.is_empty());
        let is_locked = |choice: &Choice| {
            let paths = choice.files.iter().map(|file| self.folder.join(file));
            let (files, requirements) = paths.partition(|path| {
                path.extension()
                    .is_some_and(|ending| ending == "yml" || ending == "yaml")
            });
            let request = LockRequest {
                files,
                requirements,
                path: self.folder.join(LOCK_FILE),
                channels: self.request.channels.clone(),
                ..LockRequest::default()
            };
            self.request.update.is_none() && check_lock(self.engine, &request).is_ok()
        };
        Ok(choices
            .into_iter()
            .find(is_locked)
            .ok_or("it does not match the project's files"))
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

    /// Tries the imports, and installs the known projects that they lack. Returns the last check.
    fn add_undeclared(&self, choice: &mut Choice, outcome: &mut Outcome) -> Result<ImportCheck> {
        let options = ApplyOptions {
            assume_yes: true,
            ..self.request.options
        };
        let mut tried = choice.added.clone();
        let mut check = ImportCheck::run(self.engine, &self.environment, &self.folder)?;
        for _ in 0..MAX_ADDITIONS {
            let mut missing = check.known_projects();
            missing.retain(|line| !tried.contains(line) && !self.request.no_relax);
            if missing.is_empty() {
                break;
            }
            tried.extend_from_slice(&missing);
            // One that cannot be installed does not keep the others out. Its import is reported.
            let mut groups = vec![missing];
            while let Some(group) = groups.pop() {
                let more = Choice {
                    added: [&choice.added[..], &group].concat(),
                    ..choice.clone()
                };
                match self.install(&more, options, true) {
                    Ok(changed) => (*choice, *outcome) = (more, changed),
                    Err(error) if error.is_inconclusive || error.code == ErrorCode::Interrupted => {
                        return Err(error);
                    }
                    Err(_) if group.len() > 1 => {
                        groups.extend(group.into_iter().map(|line| vec![line]))
                    }
                    Err(error) => {
                        let message = format!(
                            "the code imports {}, which cannot be added: {}",
                            group.concat(),
                            error.message.lines().next().unwrap_or_default()
                        );
                        self.engine
                            .warn(Warning::new(WarningCode::UndeclaredImport, message));
                    }
                }
            }
            check = ImportCheck::run(self.engine, &self.environment, &self.folder)?;
        }
        Ok(check)
    }

    /// Goes on to the next choice of files when one has no answer. If none has, the first one's failure stands.
    pub(super) fn first_that_works<T>(
        &self,
        work: impl Fn(&Choice) -> Result<T>,
    ) -> Result<(Choice, T)> {
        let mut first_failure: Option<(Error, Choice)> = None;
        for choice in self.choices()? {
            // What lacks the framework, or is prose, would give an environment that the project does not mean.
            let frameworks_of = |choice: &Choice| {
                let needs = gpuenv_manifest::project::read(&self.folder, choice, self.platform)
                    .unwrap_or_default();
                FACTS
                    .movable_frameworks
                    .iter()
                    .filter(|framework| {
                        needs.mentions(&framework.wheel) || needs.mentions(&framework.conda[0])
                    })
                    .count()
            };
            let has_fewer = first_failure
                .as_ref()
                .is_some_and(|(_, first)| frameworks_of(&choice) < frameworks_of(first));
            let is_poor = has_fewer
                || !choice.added.is_empty()
                || choice
                    .files
                    .iter()
                    .any(|file| file.to_lowercase().contains("readme"));
            if first_failure.is_some() && is_poor {
                continue;
            }
            match work(&choice) {
                Ok(outcome) => {
                    if let Some((error, failed)) = first_failure {
                        let cause =
                            Vec::from_iter(error.message.lines().take(2).map(str::trim)).join(" ");
                        self.engine.warn(Warning::new(
                            WarningCode::Relaxed,
                            format!("{} is passed over: {cause}", failed.files.join(", ")),
                        ));
                    }
                    return Ok((choice, outcome));
                }
                Err(error)
                    if !error.is_inconclusive
                        && matches!(
                            error.code,
                            ErrorCode::NotFound | ErrorCode::Unsolvable | ErrorCode::Pip
                        ) =>
                {
                    first_failure.get_or_insert((error, choice));
                }
                Err(error) => return Err(first_failure.map_or(error, |(first, _)| first)),
            }
        }
        Err(first_failure.map_or_else(|| Error::usage("no file is named"), |(error, _)| error))
    }

    /// `is_addition` if the environment has just been made from the same files.
    fn install(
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

    /// The request for a new environment, and the engine that knows its date.
    pub(super) fn request_for(
        &self,
        choice: &Choice,
        target: &Target,
        platform: Subdir,
        is_told: bool,
    ) -> Result<(Engine, PackageRequest)> {
        let mut reading = Reading::of_project(self.engine, &self.folder, choice, platform)?;
        let update = self.request.update.as_ref();
        let is_overruled = self.engine.settings().exclude_newer.is_some();
        let date =
            last_commit(&self.folder, &choice.files).filter(|_| update.is_none() && !is_overruled);
        let mut entries = Vec::from_iter(
            self.lock
                .iter()
                .flat_map(|lock| &lock.entries)
                .filter(|_| update.is_none_or(|names| !names.is_empty())),
        );
        entries.sort_by_key(|entry| {
            (
                entry.platform != platform,
                entry.environment != entry_name(target),
            )
        });
        let python = entries.first().and_then(|entry| {
            entry
                .records
                .iter()
                .find(|record| name_of(record) == FACTS.packages.interpreter)
        });
        let locked_minor = python.and_then(|record| {
            record
                .package_record
                .version
                .as_major_minor()?
                .1
                .try_into()
                .ok()
        });
        let given_date = self.engine.cutoff()?.map(|cutoff| cutoff.time);
        let why_python = reading.choose_python(date.or(given_date), locked_minor)?;
        if is_told {
            let parts = choice
                .extras
                .iter()
                .map(|extra| format!("the extra `{extra}`"))
                .chain(
                    choice
                        .groups
                        .iter()
                        .map(|group| format!("the group `{group}`")),
                );
            self.tell(
                "Read",
                &Vec::from_iter(choice.files.iter().cloned().chain(parts)).join(", "),
            );
            self.tell(
                "Date",
                &match (date, given_date) {
                    (Some(date), _) => format!(
                        "{}, the file's last commit; newer packages are ignored",
                        date.strftime("%F")
                    ),
                    (_, Some(date)) => {
                        format!("{}, as `--exclude-newer` says", date.strftime("%F"))
                    }
                    _ => "none, so the newest versions are taken".to_owned(),
                },
            );
            self.tell("Python", &why_python);
        }
        if !choice.added.is_empty() {
            let message = format!(
                "added these packages, which the code imports and no file lists: {}",
                choice.added.join(", ")
            );
            self.engine
                .warn(Warning::new(WarningCode::Relaxed, message));
        }

        let compiles = reading.compiles_cuda && target.gpu().is_some();
        let mut engine = self.engine.clone();
        if let Some(time) = date {
            let libraries = FACTS
                .packages
                .library_wheels
                .values()
                .map(String::as_str)
                .chain(["nvidia-cuda-nvcc", "nvidia-cuda-cupti"]);
            let free_wheels = libraries
                .flat_map(|stem| {
                    ["", "-cu11", "-cu12", "-cu13"].map(|suffix| format!("{stem}{suffix}"))
                })
                .collect();
            engine.project_date = Some(ProjectDate {
                time,
                binds_conda: reading.has_conda_packages() && !compiles,
                free_wheels,
            });
            reading.add_dated_specs(time)?;
        }
        let mut inputs = reading.inputs;
        if target.compat().is_some() {
            inputs.add_compat()?;
        }
        if compiles {
            inputs.add_nvcc()?;
            // Newer compilers no longer bring this header along with others.
            inputs
                .variables
                .entry("NVCC_APPEND_FLAGS".into())
                .or_insert("-include cstdint".into());
        }
        let upgraded = BTreeSet::from_iter(
            update
                .into_iter()
                .flatten()
                .map(|name| gpuenv_store::distribution::normal_name(name)),
        );
        let mut preferred_wheels = if update.is_none() {
            locked_versions(&self.folder, platform)
        } else {
            Default::default()
        };
        let is_later =
            |day: &String| date.is_some_and(|date| date.strftime("%F").to_string() < *day);
        for (name, version) in FACTS
            .dated_wheels
            .iter()
            .filter(|(day, _)| is_later(day))
            .flat_map(|(_, versions)| versions)
        {
            preferred_wheels
                .entry(name.clone())
                .or_insert_with(|| version.clone());
        }
        let locked = entries
            .first()
            .into_iter()
            .flat_map(|entry| &entry.wheels)
            .filter(|wheel| !upgraded.contains(&wheel.name));
        preferred_wheels
            .extend(locked.filter_map(|wheel| Some((wheel.name.clone(), wheel.version.clone()?))));
        let packages = PackageRequest {
            gpu: Some(Flag::Target(target.clone())),
            platform: Some(platform).filter(|platform| *platform != self.platform),
            relax: !self.request.no_relax,
            require_gpu: self.request.require_gpu && target.has_gpu(),
            allow_cpu_fallback: self.request.allow_cpu_fallback,
            needs_gpu_framework: !self.request.allow_cpu_fallback,
            preferred_wheels,
            upgraded_wheels: Some(upgraded),
            ..PackageRequest::new(Intent::Create, inputs)
        };
        Ok((engine, packages))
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

    /// Returns how many imports work. With the target's device at hand, it launches too.
    fn check(&self, imports: ImportCheck) -> Result<usize> {
        let request = DoctorRequest {
            environment: self.environment.clone(),
            gpu: Some(Flag::Target(self.target.clone())),
            verify: false,
            fix: false,
            command_line: String::new(),
        };
        let findings = doctor(self.engine, &request)?.report.findings;
        let errors: Vec<_> = findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .collect();
        for finding in &errors {
            self.engine.warn(Warning::new(
                WarningCode::Unsuitable,
                format!("{}; fix: {}", finding.message, finding.hint),
            ));
        }
        let passed = imports.conclude(self.engine)?;
        let machine = self.engine.machine(self.platform)?;
        let has_device = !matches!(self.gpu, Some(Flag::Target(_)))
            && self.target.has_gpu()
            && (!machine.probe().amd_devices.is_empty() || machine.driver_library().is_some());
        if has_device
            && !launch(
                self.engine,
                &LaunchRequest {
                    environment: self.environment.clone(),
                    time_limit: LAUNCH_TIME_LIMIT,
                },
            )?
            .passed()
        {
            return Err(Error::new(
                ErrorCode::Unsuitable,
                "the environment is installed, but its code does not launch on the GPU",
            )
            .hint("`gpuenv doctor --launch` shows why"));
        }
        Ok(passed)
    }
}
