//! The finding that nvcc is of another CUDA than the framework.
//!
//! Only the major version counts. torch refuses to build an extension across major versions, and
//! accepts any minor one.

use gpuenv_model::{Variant, facts::FACTS};
use gpuenv_solve::Kinds;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::create_command,
    inventory::Package,
};

pub(crate) fn check(examination: &Examination<'_>, packages: &[Package<'_>]) -> Option<Finding> {
    // Conda's packages are listed first, and theirs is the nvcc on `PATH`.
    let compiler = packages.iter().find(|package| {
        FACTS.packages.is_compiler(&package.name) && package.has_file_named("nvcc")
    })?;
    let nvcc = compiler.version_as_cuda()?;
    let (framework, major) = framework_with_cuda(examination, packages)?;
    if nvcc.major == major {
        return None;
    }
    let selector = examination.selector;
    let hint = if examination.environment.is_plain_python() {
        format!("{} --with-nvcc", create_command(examination, compiler))
    } else if compiler.is_wheel() {
        format!("gpuenv install {selector} --with-nvcc")
    } else {
        format!("gpuenv install {selector} cuda-nvcc={major}")
    };
    Some(Finding {
        code: FindingCode::NvccMismatch,
        severity: Severity::Warning,
        package: compiler.name.clone(),
        message: format!(
            "nvcc is of CUDA {nvcc} and {} {} is built for CUDA {major}, so extensions for it \
             will fail to build or to load",
            framework.name, framework.version
        ),
        hint,
    })
}

/// The most important framework that uses CUDA, and its major version of CUDA.
fn framework_with_cuda<'a>(
    examination: &Examination<'_>,
    packages: &'a [Package<'a>],
) -> Option<(&'a Package<'a>, u8)> {
    let facts = &FACTS.packages;
    let kinds = Kinds::of(examination.records);
    let mut frameworks = Vec::new();
    for package in packages {
        let names = if package.is_wheel() {
            &facts.wheel_frameworks
        } else {
            &facts.frameworks
        };
        let Some(rank) = names.iter().position(|name| *name == package.name) else {
            continue;
        };
        let major = if package.is_wheel() {
            major_of_wheel(package, packages)
        } else {
            major_of_conda_package(&kinds, package, packages)
        };
        if let Some(major) = major {
            frameworks.push((rank, package, major));
        }
    }
    let (_, package, major) = frameworks.into_iter().min_by_key(|(rank, ..)| *rank)?;
    Some((package, major))
}

fn major_of_conda_package(
    kinds: &Kinds,
    framework: &Package<'_>,
    packages: &[Package<'_>],
) -> Option<u8> {
    let kind = kinds.get(&framework.name);
    if kind.variant != Variant::CUDA {
        return None;
    }
    let own = kind.toolkit.map(|toolkit| toolkit.major);
    own.or_else(|| major_of_toolkit(packages.iter().filter(|package| !package.is_wheel())))
}

fn major_of_wheel(framework: &Package<'_>, packages: &[Package<'_>]) -> Option<u8> {
    if framework.version.ends_with("+cpu") {
        return None;
    }
    let binaries = framework.binaries.iter();
    let mut needed = binaries.flat_map(|binary| &binary.headers.needed);
    needed
        .find_map(|library| FACTS.packages.cuda_major_of_library(library))
        // jax and TensorFlow open CUDA's libraries at run time, and take them from its wheels.
        .or_else(|| major_of_toolkit(packages.iter().filter(|package| package.is_wheel())))
}

/// The major version of the toolkit's parts among these packages, if they agree.
fn major_of_toolkit<'a>(packages: impl Iterator<Item = &'a Package<'a>>) -> Option<u8> {
    let mut majors = packages.filter_map(|package| Some(package.toolkit_version()?.major));
    let first = majors.next()?;
    majors.all(|major| major == first).then_some(first)
}
