//! Judges an environment as the content of an image, and says what it needs of the machine.

use std::collections::BTreeMap;

use gpuenv_doctor::{BaseImage, Examination, Finding, FindingCode, Severity};
use gpuenv_image::BaseSystem;
use gpuenv_model::{CudaVersion, Gpu, Target, Variant, Warning, WarningCode, audit, facts::FACTS};
use gpuenv_pypi::requirements_in;

use crate::{
    audit::{Contents, warn_or_refuse_late},
    engine::Engine,
    error::{Error, ErrorCode, Result},
    frontend::Activity,
    plan::Plan,
    request::PackageRequest,
};

/// Stands for the environment in doctor's hints, until they are put into other words.
const SELECTOR: &str = "IMAGE";

/// Refuses a framework's CPU build, unless the user has said that the image is for no GPU.
pub(super) fn refuse_cpu_framework(
    engine: &Engine,
    packages: &PackageRequest,
    plan: &Plan,
) -> Result<()> {
    let target = plan.target().unwrap_or(&Target::None);
    let is_stated =
        packages.gpu.is_some() || engine.settings().gpu.is_some() || plan.targets.stated.is_some();
    if packages.allow_cpu_fallback || (*target == Target::None && is_stated) {
        return Ok(());
    }
    let is_framework = |name: &str| {
        FACTS
            .movable_frameworks
            .iter()
            .any(|framework| framework.is_named(name))
    };
    let of_wheels = plan
        .wheels
        .iter()
        .flat_map(|wheels| &wheels.install)
        .map(|wheel| (&wheel.package.name, wheel.cuda_use.variant));
    let mut builds = plan
        .choices()
        .iter()
        .map(|choice| (&choice.name, choice.variant))
        .chain(of_wheels);
    let Some((name, _)) = builds.find(|(name, variant)| {
        (*variant == Variant::Cpu
            || (target.has_gpu()
                && variant.is_for_gpu()
                && Some(*variant) != target.gpu_variant()
                && FACTS.packages.is_torch(name)))
            && (is_framework(name) || plan.specs.iter().any(|spec| spec.name == **name))
    }) else {
        return Ok(());
    };
    if *target == Target::None {
        let message =
            format!("the image would get the CPU build of {name}, because this machine has no GPU");
        return Err(Error::new(ErrorCode::CpuFallback, message).hint(
            "name the machine that will run it, as in `--gpu 12.4,a100`, or say `--gpu none`",
        ));
    }
    let of_wheels = plan.wheels.iter().flat_map(|wheels| &wheels.warnings);
    let causes = plan.warnings.iter().chain(of_wheels).filter(|warning| {
        matches!(
            warning.code,
            WarningCode::CpuFallback | WarningCode::NoKernelImage
        )
    });
    let lines = [format!(
        "the image for `{target}` would get the CPU build of {name}"
    )]
    .into_iter()
    .chain(causes.map(|warning| warning.message.clone()));
    Err(
        Error::new(ErrorCode::CpuFallback, Vec::from_iter(lines).join("\n  "))
            .hint("`--allow-cpu-fallback` takes the CPU build"),
    )
}

/// Runs doctor's checks, with the base image in this machine's place.
pub(super) fn examine(engine: &Engine, plan: &Plan, base: &BaseSystem) -> Result<()> {
    let target = plan.target().unwrap_or(&Target::None);
    let requirements = plan
        .wheels
        .as_ref()
        .map(|wheels| requirements_in(&wheels.state))
        .unwrap_or_default();
    let examination = Examination {
        environment: &plan.environment,
        records: &plan.packages,
        specs: &plan.specs,
        requested_wheels: &requirements.names(),
        platform: plan.platform,
        probed_driver: None,
        base_image: Some(BaseImage {
            libraries: &base.libraries,
            has_c_compiler: base.has_c_compiler,
        }),
        target,
        virtual_packages: &engine.machine(plan.platform)?.virtual_packages(target)?,
        library_path: &[],
        verify: false,
        selector: SELECTOR,
    };
    let report = engine.during(Activity::Examining, || examination.run())?;
    warn_or_refuse_late(
        engine,
        report.findings.iter().filter_map(to_warning).collect(),
    )
}

/// The install has judged the hardware and the versions. What is left is whether the files load.
fn to_warning(finding: &Finding) -> Option<Warning> {
    let advice = match finding.code {
        FindingCode::GlibcTooOld => "name a newer image with `--base`".to_owned(),
        FindingCode::ExecutableStack => {
            "take a newer release, or name an older image with `--base`".to_owned()
        }
        FindingCode::MissingLibrary | FindingCode::NoCompiler | FindingCode::ExtensionMismatch => {
            match finding.hint.split_once(&format!("install {SELECTOR} ")) {
                Some((command, names)) if command.contains("pip") => {
                    format!("ask pip for {names} too")
                }
                Some((_, names)) => format!(
                    "ask conda for `{names}` too, or name an image that has it with `--base`"
                ),
                None => "take another build, or name an image that has it with `--base`".to_owned(),
            }
        }
        _ => return None,
    };
    let warning = Warning::new(
        WarningCode::MissingLibrary,
        format!("in the image, {}; {advice}", finding.message),
    );
    Some(warning.refusing((finding.severity == Severity::Error).then_some(&finding.package)))
}

/// The variables by which NVIDIA's container runtime mounts the driver, and refuses one that is too old.
pub(super) fn driver_variables(engine: &Engine, plan: &Plan) -> Result<BTreeMap<String, String>> {
    let Some(gpu) = plan.target().and_then(Target::gpu) else {
        return Ok(BTreeMap::new());
    };
    let mut variables = BTreeMap::from([(
        "NVIDIA_DRIVER_CAPABILITIES".into(),
        "compute,utility".into(),
    )]);
    if let Some(toolkit) = plan.toolkit() {
        variables.insert(
            "NVIDIA_REQUIRE_CUDA".into(),
            format!("cuda>={}", oldest_driver(engine, plan, gpu, toolkit)?),
        );
    }
    Ok(variables)
}

/// The oldest driver with which the audit finds no more than with the target's own.
fn oldest_driver(
    engine: &Engine,
    plan: &Plan,
    gpu: &Gpu,
    toolkit: CudaVersion,
) -> Result<CudaVersion> {
    const LAST_MINOR: u8 = 9;
    let machine = engine.machine(plan.platform)?;
    let wheels = plan
        .wheels
        .as_ref()
        .map_or(&[][..], |wheels| &wheels.packages);
    let contents = Contents {
        records: &plan.packages,
        specs: &plan.specs,
        wheels,
        requirements: &Default::default(),
    };
    let flaws_with = |driver| -> Result<Vec<_>> {
        let target = Target::Cuda(Gpu {
            driver,
            ..gpu.clone()
        });
        Ok(
            audit(&contents.audited(engine, &machine, &target)?, &target)
                .into_iter()
                .map(|concern| concern.flaw)
                .collect(),
        )
    };
    let accepted = flaws_with(gpu.driver)?;
    let versions = (toolkit.major..=gpu.driver.major)
        .flat_map(|major| (0..=LAST_MINOR).map(move |minor| CudaVersion::new(major, minor)));
    for driver in versions.take_while(|driver| *driver < gpu.driver) {
        if flaws_with(driver)?
            .iter()
            .all(|flaw| accepted.contains(flaw))
        {
            return Ok(driver);
        }
    }
    Ok(gpu.driver)
}
