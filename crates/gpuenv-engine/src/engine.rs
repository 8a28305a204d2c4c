//! Holds together what every operation starts from.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use gpuenv_channel::{ChannelNames, Client};
use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_manifest::{
    LinkSetting, Settings, absolute_path,
    requirements::{PipConfig, PipOptions},
};
use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::{Environment, LinkMode};
use gpuenv_pypi::{PypiSettings, WheelNetwork};
use gpuenv_store::PackageCache;
use jiff::Timestamp;
use rattler_conda_types::Subdir;

use crate::{
    cache::CacheFolders,
    cutoff::Cutoff,
    environments::{Environments, Place},
    error::{Error, ErrorCode, Result},
    frontend::{Activity, Event, Frontend, Unattended},
    machine::{DriverProbe, Machine},
    network,
    root::default_root,
};

/// What overrides the user's `.condarc` files and variables, which are read as for the binary.
#[derive(Default)]
pub struct EngineOptions {
    /// The folder for environments and the cache. The default is `GPUENV_ROOT`, else one in the
    /// user's home.
    pub root: Option<PathBuf>,
    /// Use only the cache.
    pub offline: bool,
    /// Do not check servers' certificates.
    pub insecure: bool,
    /// Use a temporary cache, and leave nothing behind but the environment.
    pub no_cache: bool,
    /// Go ahead with builds that are known not to run on the target.
    pub allow_unsuitable: bool,
    /// Read `.mambarc` and the `MAMBA_*` variables too.
    pub reads_mambas_settings: bool,
    /// Take nothing that was published after this date, or within this duration.
    pub exclude_newer: Option<String>,
    /// The back end for conda's packages: `gpuenv` or `rattler`.
    pub solver: Option<String>,
    /// The program that questions the driver, in a process of its own so that a sick driver cannot
    /// hang or crash this one: `gpuenv`, or any that calls [`gpuenv_gpu::probe::run_child`] as it
    /// does. Without one, a request that depends on the GPU has to state its target.
    pub probe_program: Option<PathBuf>,
    /// Without one, nothing is shown and every question fails.
    pub frontend: Option<Arc<dyn Frontend>>,
}

/// It questions the driver at most once, and opens the network only when that is needed.
#[derive(Clone)]
pub struct Engine {
    settings: Arc<Settings>,
    overrides: Overrides,
    cache: Arc<CacheFolders>,
    binaries: Arc<BinaryNotes>,
    environments: Arc<Environments>,
    probe: Arc<DriverProbe>,
    client: Arc<OnceLock<Client>>,
    pytorch_failure: Arc<OnceLock<String>>,
    frontend: Arc<dyn Frontend>,
    pub(crate) builds_around_files: bool,
    pub(crate) allows_unsuitable: bool,
    /// Targets get NVIDIA's forward-compatibility library where one serves them.
    pub(crate) wants_compat: bool,
    /// `--gpu` has named a GeForce card. A target keeps only the capability, which others share.
    pub(crate) names_consumer_card: Arc<AtomicBool>,
    /// The numbers after the `2.` of a base image's glibc, which counts in place of this machine's.
    pub(crate) base_glibc: Option<u32>,
    /// It holds unless `exclude_newer` is set.
    pub(crate) project_date: Option<crate::cutoff::ProjectDate>,
}

/// The options that change a setting.
#[derive(Clone)]
struct Overrides {
    offline: bool,
    insecure: bool,
    exclude_newer: Option<String>,
    solver: Option<String>,
}

impl Overrides {
    fn apply(&self, settings: &mut Settings, frontend: &dyn Frontend) {
        if self.offline && !settings.offline && may_override(settings, "offline", frontend) {
            settings.offline = true;
        }
        if self.exclude_newer.is_some() && may_override(settings, "exclude_newer", frontend) {
            settings.exclude_newer.clone_from(&self.exclude_newer);
        }
        if self.solver.is_some() && may_override(settings, "solver", frontend) {
            settings.solver.clone_from(&self.solver);
        }
        let is_verifying = settings.ssl_verify.as_deref() != Some("false");
        if self.insecure && is_verifying && may_override(settings, "ssl_verify", frontend) {
            settings.ssl_verify = Some("false".into());
        }
    }
}

/// Whether the command may depart from a setting. If that is final, the user is warned.
fn may_override(settings: &Settings, name: &str, frontend: &dyn Frontend) -> bool {
    let Some(file) = settings.final_in(name) else {
        return true;
    };
    let message = format!("`{name}` is `#!final` in {file}, so this command cannot change it");
    let warning = Warning::new(WarningCode::FinalSetting, message);
    frontend.event(Event::Warning(warning));
    false
}

impl Engine {
    pub fn new(options: EngineOptions) -> Result<Self> {
        let root = absolute_path(&options.root.map_or_else(default_root, Ok)?)?;
        let frontend = options.frontend.unwrap_or_else(|| Arc::new(Unattended));
        let overrides = Overrides {
            offline: options.offline,
            insecure: options.insecure,
            exclude_newer: options.exclude_newer,
            solver: options.solver,
        };
        let mut settings = Settings::load(&root, options.reads_mambas_settings)?;
        overrides.apply(&mut settings, frontend.as_ref());
        let cache = CacheFolders::new(&root, &settings, options.no_cache)?;
        Ok(Self {
            environments: Arc::new(Environments::new(root, &settings)),
            probe: Arc::new(DriverProbe::new(options.probe_program, &settings, &cache)),
            binaries: Arc::new(BinaryNotes::new(cache.all())),
            cache: Arc::new(cache),
            client: Arc::default(),
            pytorch_failure: Arc::default(),
            settings: Arc::new(settings),
            overrides,
            frontend,
            builds_around_files: false,
            project_date: None,
            wants_compat: false,
            names_consumer_card: Arc::default(),
            base_glibc: None,
            allows_unsuitable: options.allow_unsuitable,
        })
    }

    /// The engine for work on this environment, whose own `.condarc` counts in place of the active
    /// environment's.
    pub fn for_environment(&self, environment: &Environment) -> Result<Self> {
        let mut engine = self.clone();
        engine.wants_compat |= gpuenv_prefix::activation::asks_for_compat(
            &environment.variables().unwrap_or_default(),
        );
        let Some(mut settings) = self.settings.for_environment(&environment.prefix)? else {
            return Ok(engine);
        };
        self.overrides.apply(&mut settings, self.frontend());
        if !self.cache.is_temporary() {
            let root = self.environments.root();
            engine.cache = Arc::new(CacheFolders::new(root, &settings, false)?);
            engine.binaries = Arc::new(BinaryNotes::new(engine.cache.all()));
        }
        engine.client = Arc::default();
        engine.settings = Arc::new(settings);
        Ok(engine)
    }

    pub(crate) fn with_frontend(
        &self,
        frontend: impl FnOnce(Arc<dyn Frontend>) -> Arc<dyn Frontend>,
    ) -> Self {
        Self {
            frontend: frontend(Arc::clone(&self.frontend)),
            ..self.clone()
        }
    }

    pub(crate) fn link_mode(&self, must_copy: bool) -> LinkMode {
        match self.settings.link_mode {
            _ if must_copy || self.settings.always_copy => LinkMode::Copy,
            LinkSetting::Auto => LinkMode::Auto,
            LinkSetting::Hardlink => LinkMode::HardLink,
            LinkSetting::Copy => LinkMode::Copy,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether the command may depart from a setting. If that is final, the user is warned.
    pub(crate) fn may_override(&self, setting: &str) -> bool {
        may_override(&self.settings, setting, self.frontend())
    }

    /// To pass over such a setting would install something else than its owner expects.
    pub(crate) fn refuse_unsupported_settings(&self) -> Result<()> {
        let Some(name) = self.settings.unsupported() else {
            return Ok(());
        };
        let message =
            format!("the setting `{name}` changes what conda installs, and gpuenv cannot obey it");
        Err(Error::new(ErrorCode::BadSetting, message)
.hint(format!("`gpuenv config sources` shows where it is set, and `gpuenv config remove-key {name}` takes it out")))
    }

    /// Lets a new environment go into a folder that holds a few files, which stay, as with conda.
    pub fn build_around_files(&mut self) {
        self.builds_around_files = true;
    }

    pub fn cache(&self) -> &CacheFolders {
        &self.cache
    }

    /// What the binaries of packages and wheels have said, in this run or an earlier one.
    pub(crate) fn binaries(&self) -> &Arc<BinaryNotes> {
        &self.binaries
    }

    pub fn environments(&self) -> &Environments {
        &self.environments
    }

    pub fn channel_names(&self) -> Result<ChannelNames<'_>> {
        Ok(ChannelNames::new(&self.settings)?.with_build_folders(self.settings.build_folders()))
    }

    /// This machine, as a place for packages of that platform.
    pub fn machine(&self, platform: Subdir) -> Result<Machine<'_>> {
        let mut machine =
            Machine::new(&self.settings, &self.probe, platform)?.in_image(self.base_glibc);
        machine.wants_compat = self.wants_compat && !self.names_consumer_card.load(Relaxed);
        Ok(machine)
    }

    pub(crate) fn driver_probe(&self) -> &DriverProbe {
        &self.probe
    }

    pub(crate) fn probe_program(&self) -> Option<&Path> {
        self.probe.program.as_deref()
    }

    /// An environment that exists. Whatever a killed command left is first undone.
    pub fn open(&self, place: Option<&Place>) -> Result<Environment> {
        let environment = self.environments.locate(place)?;
        drop(self.read_guard(&environment)?);
        Ok(environment)
    }

    /// The same, but a virtual environment or any other Python installation will do too.
    pub fn open_any_python(&self, place: Option<&Place>) -> Result<Environment> {
        let environment = self.environments.locate(place)?;
        if environment.is_plain_python() {
            return Ok(environment);
        }
        self.open(place)
    }

    pub(crate) fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let settings = network::client_settings(&self.settings)?;
        let uses_shards = self.settings.repodata_use_shards;
        Ok(self
            .client
            .get_or_init(|| Client::new(settings).with_shards(uses_shards)))
    }

    /// `--exclude-newer` as the command gave it.
    pub(crate) fn given_cutoff(&self) -> Option<&str> {
        self.overrides.exclude_newer.as_deref()
    }

    /// An empty `exclude_newer` lifts the cutoff.
    pub(crate) fn cutoff(&self) -> Result<Option<Cutoff>> {
        match self.settings.exclude_newer.as_deref() {
            None => Ok(self
                .project_date
                .as_ref()
                .filter(|date| date.binds_conda)
                .map(|date| Cutoff {
                    time: date.time,
                    spares_system: true,
                })),
            Some("") => Ok(None),
            Some(text) => Cutoff::parse(text, Timestamp::now()).map(Some),
        }
    }

    /// `options` are a request's own, which count for more than pip's settings.
    pub(crate) fn wheel_network(
        &self,
        prefix: Option<&Path>,
        options: &PipOptions,
    ) -> Result<WheelNetwork> {
        let pip = PipConfig::load(prefix)?;
        let of_pip = options
            .uploaded_prior_to
            .as_ref()
            .or(pip.options.uploaded_prior_to.as_ref());
        let of_pip = of_pip
            .map(|text| Cutoff::of_pip(text, Timestamp::now()))
            .transpose()?;
        let project_date = self
            .project_date
            .as_ref()
            .filter(|_| self.settings.exclude_newer.is_none() && of_pip.is_none());
        let settings = PypiSettings {
            undated_projects: project_date
                .map(|date| date.free_wheels.clone())
                .unwrap_or_default(),
            network: network::client_settings(&self.settings)?,
            pip,
            cache: self.cache.personal(),
            uv_cache: self.cache.for_uv()?,
            link_mode: LinkMode::Auto,
            pytorch_wheel_url: self.settings.pytorch_wheel_url.clone(),
            pytorch_failure: self.pytorch_failure.clone(),
            exclude_newer: self
                .cutoff()?
                .into_iter()
                .chain(of_pip)
                .filter(|cutoff| !cutoff.spares_system)
                .map(|cutoff| cutoff.time)
                .chain(project_date.map(|date| date.time))
                .min(),
        };
        Ok(WheelNetwork::new(settings, options))
    }

    /// Nothing can clean the cache while the returned value lives.
    pub(crate) fn package_cache(&self) -> PackageCache {
        PackageCache::open(&self.cache.own, &self.cache.shared, &self.prefix_events())
    }

    pub(crate) fn frontend(&self) -> &dyn Frontend {
        self.frontend.as_ref()
    }

    pub(crate) fn emit(&self, event: Event<'_>) {
        self.frontend.event(event);
    }

    pub(crate) fn warn(&self, warning: Warning) {
        self.emit(Event::Warning(warning));
    }

    /// Does work that may take a while, and tells the frontend when it starts and ends.
    pub(crate) fn during<T>(&self, activity: Activity, work: impl FnOnce() -> T) -> T {
        self.emit(Event::Started(activity));
        let outcome = work();
        self.emit(Event::Finished);
        outcome
    }

    pub(crate) fn prefix_events(&self) -> PrefixEvents<'_> {
        PrefixEvents(self.frontend())
    }

    pub(crate) fn pass_on_pypi_event(&self, event: gpuenv_pypi::Event<'_>) {
        match event {
            gpuenv_pypi::Event::Building(requirements) => self.emit(Event::Building(requirements)),
            gpuenv_pypi::Event::BuildingUnisolated(source) => {
                self.emit(Event::BuildingUnisolated(source));
            }
            gpuenv_pypi::Event::StillBuilding(elapsed, last_line) => {
                self.emit(Event::StillBuilding { elapsed, last_line });
            }
            gpuenv_pypi::Event::ToolOutput(output) => self.emit(Event::ToolOutput(output)),
            gpuenv_pypi::Event::ToolWarning(message) => {
                self.warn(Warning::new(WarningCode::Installer, message))
            }
        }
    }
}

/// Passes the events of `gpuenv-prefix` on to the frontend.
pub(crate) struct PrefixEvents<'a>(&'a dyn Frontend);

impl gpuenv_store::Events for PrefixEvents<'_> {
    fn event(&self, event: gpuenv_store::Event) {
        self.0.event(match event.warning_code() {
            Some(code) => Event::Warning(Warning::new(code, event)),
            None => Event::Status(event),
        });
    }
}
