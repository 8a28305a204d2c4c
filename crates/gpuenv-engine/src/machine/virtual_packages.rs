//! The packages, such as `__glibc` and `__cuda`, that describe a machine to the solver.

use std::env;

use gpuenv_model::{CudaVersion, Gpu, Target};
use rattler_conda_types::{GenericVirtualPackage, PackageName, Subdir, package::BuildString};
use rattler_virtual_packages::{Override, VirtualPackageOverrides, VirtualPackages};

use crate::error::{Error, ErrorCode, Result};

/// Those that describe the target's GPU.
pub fn gpu_packages(target: &Target) -> Vec<GenericVirtualPackage> {
    match target {
        Target::None => Vec::new(),
        Target::Cuda(gpu) => cuda_packages(Some(gpu.driver), Some(gpu)),
        Target::Rocm(devices) => {
            let version = devices.iter().filter_map(|device| device.version()).max();
            let architecture = version.and_then(|[major, minor, stepping]| {
                virtual_package("__amdgpu_arch", format!("{major}.{minor}.{stepping}"))
            });
            virtual_package("__amdgpu", "0".into())
                .into_iter()
                .chain(architecture)
                .collect()
        }
    }
}

/// `__cuda` for a driver, and `__cuda_arch` for a GPU's weakest device.
pub fn cuda_packages(driver: Option<CudaVersion>, gpu: Option<&Gpu>) -> Vec<GenericVirtualPackage> {
    let cuda = driver.and_then(|version| virtual_package("__cuda", version.into()));
    let arch = gpu
        .and_then(Gpu::weakest)
        .and_then(|device| virtual_package("__cuda_arch", device.into()));
    cuda.into_iter().chain(arch).collect()
}

/// All but the GPU's.
pub(super) fn system_packages(platform: Subdir) -> Result<Vec<GenericVirtualPackage>> {
    let mut overrides = VirtualPackageOverrides::from_env();
    // Without these, rattler would question the driver in this process, with no deadline.
    overrides.cuda = Some(Override::String(String::new()));
    overrides.cuda_arch = Some(Override::String(String::new()));
    overrides.amdgpu = Some(Override::String(String::new()));
    overrides.amdgpu_arch = Some(Override::String(String::new()));
    let detected =
        VirtualPackages::detect_for_platform(platform, &overrides, None).map_err(|error| {
            let message = format!("a CONDA_OVERRIDE_* variable is not valid: {error}");
            Error::new(ErrorCode::BadSetting, message)
        })?;
    Ok(detected.into_generic_virtual_packages().collect())
}

/// The virtual packages for a lock, which must come out the same wherever it is made.
///
/// They are those of an old system that is still in use, unless a variable overrides them.
pub(crate) fn portable_virtual_packages(
    platform: Subdir,
    target: &Target,
) -> Result<Vec<GenericVirtualPackage>> {
    let baseline = VirtualPackages::baseline_for_platform(platform).into_generic_virtual_packages();
    let mut packages: Vec<_> = baseline.filter(|package| !is_overridden(package)).collect();
    packages.extend(system_packages(platform)?.into_iter().filter(is_overridden));
    packages.extend(gpu_packages(target));
    Ok(packages)
}

/// Those of a lock, with the glibc of a base image.
pub(super) fn image_packages(
    platform: Subdir,
    glibc_minor: u32,
) -> Result<Vec<GenericVirtualPackage>> {
    let mut packages = portable_virtual_packages(platform, &Target::None)?;
    packages.retain(|package| package.name.as_normalized() != "__glibc");
    packages.extend(virtual_package("__glibc", format!("2.{glibc_minor}")));
    Ok(packages)
}

fn virtual_package(name: &str, version: String) -> Option<GenericVirtualPackage> {
    Some(GenericVirtualPackage {
        name: PackageName::new_unchecked(name),
        version: version.parse().ok()?,
        build_string: BuildString::new_unchecked("0"),
    })
}

fn is_overridden(package: &GenericVirtualPackage) -> bool {
    let name = package
        .name
        .as_normalized()
        .trim_start_matches('_')
        .to_uppercase();
    env::var_os(format!("CONDA_OVERRIDE_{name}")).is_some()
}
