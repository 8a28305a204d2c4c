//! Findings about binaries that need a newer C library than the system has.

use std::{fs, path::Path};

use gpuenv_gpu::symbols::SymbolReader;
use rayon::prelude::*;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::first_and_rest,
    inventory::Package,
};

const VIRTUAL_PACKAGE: &str = "__glibc";

/// The numbers of a version of glibc, such as `[2, 28]`.
type Glibc = Vec<u32>;

/// The binary of a package that needs the newest glibc.
struct Need<'a> {
    package: &'a Package<'a>,
    binary: &'a str,
    glibc: Glibc,
}

/// An old system affects hundreds of packages, so there is one finding for each severity.
pub(crate) fn check(examination: &Examination<'_>, packages: &[Package<'_>]) -> Vec<Finding> {
    let Some(system) = system_glibc(examination) else {
        return Vec::new();
    };
    let prefix = &examination.environment.prefix;
    // A package that promises to run on this glibc can only need the binary for an optional part.
    let (optional, essential): (Vec<_>, Vec<_>) = packages
        .par_iter()
        .filter_map(|package| newest_need(prefix, package))
        .filter(|need| need.glibc > system && !brings_its_own(need.package))
        .partition(|need| {
            promised_glibc(prefix, need.package).is_some_and(|glibc| glibc <= system)
        });
    [(essential, Severity::Error), (optional, Severity::Warning)]
        .into_iter()
        .filter_map(|(needs, severity)| finding(&system, needs, severity))
        .collect()
}

pub(crate) fn system_glibc(examination: &Examination<'_>) -> Option<Glibc> {
    let mut packages = examination.virtual_packages.iter();
    let package = packages.find(|package| package.name.as_normalized() == VIRTUAL_PACKAGE)?;
    leading_numbers(&package.version.to_string())
}

fn newest_need<'a>(prefix: &Path, package: &'a Package<'a>) -> Option<Need<'a>> {
    let needs = package.binaries.par_iter().filter_map(|binary| {
        Some(Need {
            package,
            binary: &binary.path,
            glibc: SymbolReader::open(&prefix.join(&binary.path))?.needed_glibc()?,
        })
    });
    needs.max_by(|a, b| a.glibc.cmp(&b.glibc))
}

/// A compiler's sysroot holds a whole glibc, which is there to be linked with.
fn brings_its_own(package: &Package<'_>) -> bool {
    package.has_file_named("libc.so.6")
}

/// The oldest glibc that the package's metadata says it runs on. No numbers mean any version.
fn promised_glibc(prefix: &Path, package: &Package<'_>) -> Option<Glibc> {
    if let Some(record) = package.record {
        if record.package_record.subdir == "noarch" {
            return Some(Vec::new());
        }
        let mut depends = record.package_record.depends.iter();
        let versions = depends.find_map(|spec| spec.strip_prefix(VIRTUAL_PACKAGE))?;
        return leading_numbers(versions.trim_start().strip_prefix(">=")?);
    }
    let mut files = package.files.iter();
    let metadata = files.find(|file| file.path.ends_with(".dist-info/WHEEL"))?;
    let metadata = fs::read_to_string(prefix.join(&metadata.path)).ok()?;
    let tags = metadata.lines().filter(|line| line.starts_with("Tag:"));
    let platforms = tags.flat_map(|tag| tag.split(['-', '.']));
    platforms.filter_map(glibc_of_platform).min()
}

/// What a wheel's platform tag stands for (PEP 600).
fn glibc_of_platform(platform: &str) -> Option<Glibc> {
    match platform.trim().split_once('_') {
        None => (platform.trim() == "any").then(Vec::new),
        Some(("manylinux1", _)) => Some(vec![2, 5]),
        Some(("manylinux2010", _)) => Some(vec![2, 12]),
        Some(("manylinux2014", _)) => Some(vec![2, 17]),
        Some(("manylinux", rest)) => leading_numbers(rest),
        Some(_) => None,
    }
}

/// The `[2, 17]` of `2.17,<3.0.a0` and of `2_17_x86_64`.
fn leading_numbers(text: &str) -> Option<Glibc> {
    let parts = text.split(['.', '_', ',', ' ']);
    let numbers: Glibc = parts.map_while(|part| part.parse().ok()).collect();
    (!numbers.is_empty()).then_some(numbers)
}

fn finding(system: &Glibc, mut needs: Vec<Need<'_>>, severity: Severity) -> Option<Finding> {
    needs.sort_by(|a, b| b.glibc.cmp(&a.glibc));
    let (newest, others) = needs.split_first()?;
    let name = &newest.package.name;
    let needed = dotted(&newest.glibc);
    let mut message = format!(
        "{} of {name} needs glibc {needed}, and the system has {}",
        newest.binary,
        dotted(system)
    );
    if let Some(second) = others.first() {
        let others = first_and_rest(&second.package.name, others.len());
        message += &format!("; it is also too old for {others}");
    }
    let hint = match severity {
        Severity::Error => format!(
            "create the environment again on this system, or use a container with glibc {needed}"
        ),
        Severity::Warning => {
            format!("do without that file, or use a container with glibc {needed}")
        }
    };
    Some(Finding {
        code: FindingCode::GlibcTooOld,
        severity,
        package: name.clone(),
        message,
        hint,
    })
}

fn dotted(version: &Glibc) -> String {
    Vec::from_iter(version.iter().map(u32::to_string)).join(".")
}
