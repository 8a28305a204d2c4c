//! Has a plan's sources built, and judges what comes of that.

use std::path::PathBuf;

use gpuenv_model::{BuildFacts, Target, Warning, WarningCode, fit};
use gpuenv_prefix::activation::asks_for_nvcc;
use gpuenv_pypi::{
    BuildError, BuildSite, BuiltWheel, WheelNetwork, WheelPlan, install_sources, marker_values,
};
use gpuenv_store::PackageCache;

use crate::{
    audit::warn_or_refuse_late,
    engine::Engine,
    error::{Error, ErrorCode, Result},
    plan::Plan,
    request::{Action, Request},
    wheels::Toolbox,
};

/// What a failed build says when CUDA's compiler or its headers are missing. These only choose a hint.
const SIGNS_OF_NO_NVCC: [&str; 5] = [
    "CUDA_HOME",
    "nvcc",
    "CMAKE_CUDA_COMPILER",
    "cuda_runtime",
    "CUDA Toolkit",
];
/// The function in which torch fails when it knows of no GPU to compile for.
const SIGN_OF_NO_ARCHITECTURE: &str = "_get_cuda_arch_flags";
const SIGN_OF_MISSING_MODULE: &str = "No module named";

pub(super) struct Builder<'a> {
    engine: &'a Engine,
    request: &'a Request,
    plan: &'a Plan,
    wheels: &'a WheelPlan,
    network: WheelNetwork,
    uv: PathBuf,
    /// uv works in the cache, so nobody may clean it meanwhile.
    _cache: PackageCache,
}

impl<'a> Builder<'a> {
    /// `None` if the plan has nothing to build.
    pub(super) fn new(
        engine: &'a Engine,
        request: &'a Request,
        plan: &'a Plan,
    ) -> Result<Option<Self>> {
        let Some(wheels) = plan
            .wheels
            .as_ref()
            .filter(|wheels| wheels.needs_installer())
        else {
            return Ok(None);
        };
        let prefix = &plan.environment.prefix;
        let toolbox = Toolbox {
            engine,
            channels: &request.channels,
            more_channels: match &request.action {
                Action::Packages(packages) => &packages.inputs.channels,
                _ => &[],
            },
        };
        Ok(Some(Self {
            engine,
            request,
            plan,
            wheels,
            _cache: engine.package_cache(),
            network: engine
                .wheel_network(Some(prefix), &wheels.options)?
                .for_system(&marker_values(&plan.packages))
                .linking(engine.link_mode(request.options.copy)),
            uv: toolbox.uv(Some(prefix))?,
        }))
    }

    pub(super) fn build(&self) -> Result<()> {
        let target = self.plan.targets.solved_for.as_ref();
        let site = BuildSite {
            environment: &self.plan.environment,
            records: &self.plan.packages,
            target,
            uv: &self.uv,
            prepares_offline_use: self.request.options.download_only,
            network: &self.network,
            report: &|event| self.engine.pass_on_pypi_event(event),
        };
        let built = install_sources(self.wheels, &site).map_err(|error| {
            let (error, platform) = (self.explain(error), self.plan.platform);
            if Some(platform) == rattler_conda_types::Subdir::current() {
                return error;
            }
            error.first_hint(format!(
                "a source is built by the environment's Python, which is for \
                 {platform}; run this on such a machine, or ask for a release that \
                 has a wheel"
            ))
        })?;
        if let Some(target) = target {
            for wheel in &built {
                self.check_kernels(wheel, target)?;
            }
        }
        Ok(())
    }

    fn check_kernels(&self, wheel: &BuiltWheel, target: &Target) -> Result<()> {
        let BuiltWheel {
            name,
            version,
            kernels,
            ..
        } = wheel;
        let facts = BuildFacts {
            kernels: Some(kernels.clone()),
            ..BuildFacts::default()
        };
        let Some(flaw) = fit(name, &facts, target).failure() else {
            return Ok(());
        };
        let message = format!("{name} {version}, as it was built, {flaw}");
        let advice = "its own settings, or your TORCH_CUDA_ARCH_LIST or CUDAARCHS, name other GPUs";
        match &self.request.action {
            Action::Packages(packages) if packages.requires_gpu(self.engine, target) => {
                Err(Error::new(ErrorCode::NoKernelImage, message).hint(advice))
            }
            _ => {
                let message = format!("{message}; {advice}");
                let warning = Warning::new(WarningCode::NoKernelImage, message);
                warn_or_refuse_late(self.engine, vec![warning.refusing(Some(name))])
            }
        }
    }

    fn explain(&self, failure: BuildError) -> Error {
        let mut error = Error::new(ErrorCode::ScriptFailed, &failure);
        let (output, log, rebuilt) = match failure {
            BuildError::Prefix(cause) => return cause.into(),
            BuildError::Failed {
                output,
                log,
                rebuilt,
                ..
            } => (output, log, rebuilt),
        };
        let variables = self.plan.environment.variables().unwrap_or_default();
        let lacks_architecture = output.contains(SIGN_OF_NO_ARCHITECTURE);
        let lacks_nvcc = SIGNS_OF_NO_NVCC.iter().any(|sign| output.contains(sign));
        let names_card = self.plan.target().and_then(Target::gpu_with_devices);
        if (lacks_nvcc || lacks_architecture) && !asks_for_nvcc(&variables) {
            error = error.hint("it compiles CUDA code; `--with-nvcc` adds what that takes");
        }
        if (lacks_nvcc || lacks_architecture) && names_card.is_none() {
            error = error.hint("name the card to compile for, as in `--gpu a100`");
        }
        if output.contains(SIGN_OF_MISSING_MODULE) {
            error =
                error.hint("its build imports a package that it does not ask for; add that one");
        }
        if let Some(name) = rebuilt {
            error = error.hint(format!(
                "{name} was being built again to fit this change; `gpuenv pip uninstall {name}` \
                 lets the change go ahead without it"
            ));
        }
        match log {
            Some(log) => error.hint(format!(
                "the change was undone; the whole output is in {}",
                log.display()
            )),
            None => error.hint("the change was undone; `-v` shows the whole output"),
        }
    }
}
