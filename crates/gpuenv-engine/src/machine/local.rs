//! The machine that gpuenv runs on, as one operation sees it.

use std::{cell::OnceCell, env, path::PathBuf};

use gpuenv_gpu::probe::{Probe, State};
use gpuenv_manifest::Settings;
use gpuenv_model::{Target, Warning, WarningCode, parse_driver};
use gpuenv_solve::{NAME_A_GPU, targeting::Flag};
use rattler_conda_types::{GenericVirtualPackage, Subdir};

use super::{
    gpu_flag::{NamedTarget, assumed_driver_warning, parse_gpu_flag},
    overrides::Overrides,
    probe::DriverProbe,
    virtual_packages::{cuda_packages, gpu_packages, image_packages, system_packages},
};
use crate::error::{Error, ErrorCode, Result};

pub struct Machine<'a> {
    pub platform: Subdir,
    /// The target by `GPUENV_GPU` or the `gpu` setting.
    configured: Option<Target>,
    /// The warning for such a target, if it names no driver.
    pub(crate) assumed_driver: Option<Warning>,
    overrides: Overrides,
    driver: &'a DriverProbe,
    asks_afresh: bool,
    pub(crate) wants_compat: bool,
    /// The numbers after the `2.` of the glibc of an image, which may run on any machine.
    base_glibc: Option<u32>,
    /// Empty until the target has come to depend on the probe.
    probe: OnceCell<Probe>,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(
        settings: &Settings,
        driver: &'a DriverProbe,
        platform: Subdir,
    ) -> Result<Self> {
        let source = if env::var_os("GPUENV_GPU").is_some() {
            "GPUENV_GPU"
        } else {
            "the `gpu` setting"
        };
        let flag = settings
            .gpu
            .as_deref()
            .map(|text| parse_gpu_flag(source, text))
            .transpose()?;
        let configured = match flag {
            Some(Flag::Target(target)) => Some(target),
            Some(Flag::Auto) | None => None,
        };
        Ok(Self {
            platform,
            configured,
            assumed_driver: settings.gpu.as_deref().and_then(assumed_driver_warning),
            overrides: Overrides::read()?,
            driver,
            asks_afresh: false,
            wants_compat: false,
            base_glibc: None,
            probe: OnceCell::new(),
        })
    }

    /// Asks the driver itself, even if a `ready` answer of an earlier command is remembered.
    #[must_use]
    pub fn asking_afresh(self) -> Self {
        Self {
            asks_afresh: true,
            ..self
        }
    }

    pub(crate) fn in_image(self, base_glibc: Option<u32>) -> Self {
        Self { base_glibc, ..self }
    }

    fn system_packages(&self) -> Result<Vec<GenericVirtualPackage>> {
        match self.base_glibc {
            Some(minor) => image_packages(self.platform, minor),
            None => system_packages(self.platform),
        }
    }

    fn needs_driver(&self) -> bool {
        Subdir::current() == Some(self.platform) && self.overrides.leave_something_to_probe()
    }

    /// Starts the probe in the background, if the target may come to depend on it.
    pub(crate) fn start_probe(&self) {
        if self.configured.is_none() && self.needs_driver() {
            self.driver.start();
        }
    }

    /// The probe's result, with the override variables applied.
    pub fn probe(&self) -> &Probe {
        self.probe.get_or_init(|| {
            let found = if !self.needs_driver() {
                Probe::default()
            } else if self.asks_afresh {
                self.driver.ask().clone()
            } else {
                self.driver.wait().clone()
            };
            let found = self.overrides.apply(found);
            if self.needs_driver() && !self.overrides.hide_amd() {
                found.or_amd()
            } else {
                found
            }
        })
    }

    /// The target by the `gpu` setting, or by the probe if that is ready.
    pub fn target(&self) -> Option<Target> {
        let Some(configured) = self.configured.clone() else {
            let target = self.probe().target()?;
            return Some(if self.consumer_card().is_some() {
                target
            } else {
                self.lifted(target)
            });
        };
        Some(self.lifted(configured))
    }

    /// The target with a forward-compatibility library, if one is asked for.
    pub(crate) fn lifted(&self, target: Target) -> Target {
        if self.wants_compat {
            target.with_compat()
        } else {
            target
        }
    }

    /// The name of a GeForce card of this machine's.
    pub(crate) fn consumer_card(&self) -> Option<&str> {
        self.probe()
            .devices
            .iter()
            .map(|device| device.name.as_str())
            .find(|name| gpuenv_model::is_consumer_card(name))
    }

    /// For a command that only reads: the flag, else this machine, else what was remembered.
    pub(crate) fn target_to_read_for(
        &self,
        flag: Option<&Flag>,
        remembered: Option<Target>,
    ) -> Target {
        match flag {
            Some(Flag::Target(target)) => self.lifted(target.clone()),
            Some(Flag::Auto) | None => self.target().or(remembered).unwrap_or(Target::None),
        }
    }

    /// The file of the driver, if it has been probed and found ready.
    pub(crate) fn driver_library(&self) -> Option<PathBuf> {
        let probe = self
            .probe
            .get()
            .filter(|probe| probe.state == State::Ready)?;
        probe.library.as_ref().map(PathBuf::from)
    }

    /// What is wrong with the driver, if it has been probed and found broken.
    pub(crate) fn driver_fault(&self) -> Option<String> {
        let probe = self
            .probe
            .get()
            .filter(|probe| probe.state == State::Broken)?;
        let problem = probe.problem.as_deref().unwrap_or_default();
        Some(format!("the NVIDIA driver does not work: {problem}"))
    }

    /// Fails if no GPU was found because the driver is broken. Guessing would then be wrong.
    pub(crate) fn refuse_broken_driver(&self) -> Result<()> {
        let Some(fault) = self.driver_fault() else {
            return Ok(());
        };
        let version = self.probe.get().and_then(|probe| probe.cuda);
        let version = version.map_or("VERSION".into(), |version| version.to_string());
        Err(Error::new(ErrorCode::BrokenDriver, fault).hint(format!(
            "mend it, or say what to install for: `--gpu {version}` for CUDA builds, \
             `--gpu none` for CPU ones"
        )))
    }

    /// Judges having found no GPU, for a request that has a choice between CPU and CUDA builds.
    pub(crate) fn judge_missing_gpu(&self) -> Result<Option<Warning>> {
        self.refuse_broken_driver()?;
        if self.overrides.states_driver() || self.platform.is_osx() {
            return Ok(None);
        }
        let probe = self.probe.get().cloned().unwrap_or_default();
        let image_version = env::var("CUDA_VERSION")
            .ok()
            .and_then(|version| parse_driver(&version).ok());
        let is_in_cuda_image =
            image_version.is_some() || env::var_os("NVIDIA_VISIBLE_DEVICES").is_some();
        let (code, finding) = match probe.state {
            _ if is_in_cuda_image => (
                WarningCode::NoGpuInCudaImage,
                "this is a CUDA image, but no GPU is visible, as during `docker build`",
            ),
            State::NoDevice => (
                WarningCode::NoDevice,
                probe
                    .problem
                    .as_deref()
                    .unwrap_or("there is an NVIDIA driver but no device"),
            ),
            State::Stub => (
                WarningCode::StubDriver,
                probe.problem.as_deref().unwrap_or_default(),
            ),
            State::Ready | State::NoDriver | State::Broken => return Ok(None),
        };
        let way_out = match image_version.or(probe.cuda) {
            Some(version) => format!("pass `--gpu {version}`"),
            None => NAME_A_GPU.to_owned(),
        };
        let message = format!("{finding}, so CPU builds are taken. For CUDA builds, {way_out}");
        Ok(Some(Warning::new(code, message)))
    }

    pub(crate) fn virtual_packages(&self, target: &Target) -> Result<Vec<GenericVirtualPackage>> {
        let mut packages = self.system_packages()?;
        packages.extend(gpu_packages(target));
        Ok(packages)
    }

    /// For when nothing gave a target. A driver without a device still gives `__cuda` (CEP 30).
    pub(crate) fn virtual_packages_without_target(&self) -> Result<Vec<GenericVirtualPackage>> {
        let mut packages = self.system_packages()?;
        if let Some(probe) = self.probe.get()
            && probe.state == State::NoDevice
        {
            packages.extend(cuda_packages(probe.cuda, None));
        }
        Ok(packages)
    }

    pub(crate) fn name_devices(&self, target: &Target) -> NamedTarget {
        let devices = match self.probe.get() {
            Some(probe) if probe.target() == Some(target.clone().without_compat()) => {
                probe.devices.clone()
            }
            _ => Vec::new(),
        };
        NamedTarget {
            target: target.clone(),
            devices,
        }
    }
}
