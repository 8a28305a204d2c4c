//! Findings about extensions that were built for another torch than the installed one.
//!
//! torch's C++ interface changes with each release. Such an extension fails on import, for want of
//! a symbol or of a whole library, and its binary names both.

use std::{collections::HashSet, path::Path};

use gpuenv_gpu::symbols::SymbolReader;
use gpuenv_model::facts::FACTS;
use rayon::prelude::*;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::first_and_rest,
    inventory::{InstalledBinary, Package, file_name},
};

/// torch's namespaces as a C++ symbol spells them, each after its length.
const NAMESPACES: [&str; 4] = ["2at", "3c10", "5torch", "6caffe2"];
/// How the names of torch's C functions begin.
const C_PREFIXES: [&str; 2] = ["aoti_torch_", "torch_"];

/// A binary of another package that links with torch.
struct Extension<'a> {
    package: &'a Package<'a>,
    binary: &'a InstalledBinary,
    /// The symbols of torch's that it needs.
    symbols: Vec<String>,
}

pub(crate) fn check(examination: &Examination<'_>, packages: &[Package<'_>]) -> Vec<Finding> {
    let prefix = &examination.environment.prefix;
    let (torch, others): (Vec<_>, Vec<_>) = packages
        .iter()
        .partition(|package| FACTS.packages.is_torch(&package.name));
    // A torch whose files are gone or unknown, as in a development install, proves nothing.
    let Some(shown_torch) = torch.last().filter(|_| is_readable(&torch)) else {
        return Vec::new();
    };
    let extensions: Vec<_> = others
        .par_iter()
        .flat_map_iter(|package| extensions_of(prefix, package))
        .collect();
    let undefined = undefined_symbols(prefix, &torch, &extensions);

    let mut findings = Vec::new();
    for of_package in extensions.chunk_by(|a, b| a.package.name == b.package.name) {
        let package = of_package[0].package;
        let Some((severity, need)) = unmet_need(&torch, of_package, &undefined) else {
            continue;
        };
        findings.push(Finding {
            code: FindingCode::ExtensionMismatch,
            severity,
            package: package.name.clone(),
            message: format!(
                "{} {} was built for another torch: {need}, which {} {} lacks",
                package.name, package.version, shown_torch.name, shown_torch.version
            ),
            hint: hint(examination, package),
        });
    }
    findings
}

/// Whether torch lists some of its libraries, and each of those could be read.
fn is_readable(torch: &[&Package<'_>]) -> bool {
    let files = torch.iter().flat_map(|package| &package.files);
    let listed: HashSet<_> = torch_libraries(files.map(|file| &file.path)).collect();
    let binaries = torch.iter().flat_map(|package| &package.binaries);
    let read: HashSet<_> = torch_libraries(binaries.map(|binary| &binary.path)).collect();
    !listed.is_empty() && listed == read
}

fn torch_libraries<'a>(paths: impl Iterator<Item = &'a String>) -> impl Iterator<Item = &'a str> {
    let names = paths.map(|path| file_name(path));
    names.filter(|name| FACTS.packages.is_torch_library(name))
}

fn extensions_of<'a>(prefix: &Path, package: &'a Package<'a>) -> Vec<Extension<'a>> {
    let links_torch = |binary: &&InstalledBinary| {
        torch_libraries(binary.headers.needed.iter())
            .next()
            .is_some()
    };
    let binaries = package.binaries.iter().filter(links_torch);
    binaries
        .filter(|binary| !names_a_release_of_torch(&binary.path))
        .filter_map(|binary| {
            let reader = SymbolReader::open(&prefix.join(&binary.path))?;
            Some(Extension {
                package,
                binary,
                symbols: reader.needed_symbols(is_torch_symbol),
            })
        })
        .collect()
}

/// Some packages hold a build for each release, such as `ops_torch29.so`, and load the right one.
fn names_a_release_of_torch(path: &str) -> bool {
    path.split("torch").skip(1).any(|rest| {
        let version = rest
            .chars()
            .take_while(|c| c.is_ascii_digit() || "._".contains(*c));
        version.filter(char::is_ascii_digit).count() >= 2
    })
}

fn is_torch_symbol(symbol: &str) -> bool {
    let Some(mangled) = symbol.strip_prefix("_Z") else {
        return C_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix));
    };
    // Capitals come first, which mark a nested name, a constant method, a virtual table and the like.
    let name = mangled.trim_start_matches(|c: char| c.is_ascii_uppercase());
    NAMESPACES
        .iter()
        .any(|namespace| name.starts_with(namespace))
}

/// The symbols that extensions need, and that neither torch nor their own packages define.
fn undefined_symbols<'a>(
    prefix: &Path,
    torch: &[&Package<'_>],
    extensions: &'a [Extension<'a>],
) -> HashSet<&'a str> {
    let symbols = extensions.iter().flat_map(|extension| &extension.symbols);
    let mut undefined: HashSet<&str> = symbols.map(String::as_str).collect();
    strike_out_defined(prefix, torch, &mut undefined);

    // An extension may add to torch's namespaces, for its own use or for another's.
    let mut extenders: Vec<_> = extensions
        .iter()
        .map(|extension| extension.package)
        .collect();
    extenders.dedup_by_key(|package| &package.name);
    strike_out_defined(prefix, &extenders, &mut undefined);
    undefined
}

fn strike_out_defined(prefix: &Path, packages: &[&Package<'_>], symbols: &mut HashSet<&str>) {
    if symbols.is_empty() {
        return;
    }
    let defined: Vec<_> = packages
        .par_iter()
        .flat_map(|package| &package.binaries)
        .filter_map(|binary| SymbolReader::open(&prefix.join(&binary.path)))
        .flat_map_iter(|reader| reader.defined_among(symbols))
        .collect();
    for symbol in defined {
        symbols.remove(symbol);
    }
}

/// One of torch's libraries that the extension needs in vain, as a CUDA build does beside a CPU torch.
fn absent_library<'a>(torch: &[&Package<'_>], extension: &Extension<'a>) -> Option<&'a str> {
    torch_libraries(extension.binary.headers.needed.iter()).find(|library| {
        let mut providers = torch.iter().chain([&extension.package]);
        !providers.any(|package| package.has_file_named(library))
    })
}

/// What the extensions of one package need in vain, as a clause.
fn unmet_need(
    torch: &[&Package<'_>],
    extensions: &[Extension<'_>],
    undefined: &HashSet<&str>,
) -> Option<(Severity, String)> {
    let mut without_library = Vec::new();
    for extension in extensions {
        let path = &extension.binary.path;
        if let Some(library) = absent_library(torch, extension) {
            without_library.push(format!("{path} needs {library}"));
            continue;
        }
        let symbols = extension.symbols.iter();
        let missing: Vec<_> = symbols
            .filter(|symbol| undefined.contains(symbol.as_str()))
            .collect();
        if let Some(shortest) = missing.iter().min_by_key(|symbol| symbol.len()) {
            let symbols = first_and_rest(shortest, missing.len());
            return Some((
                Severity::Error,
                format!("{path} needs the symbol {symbols}"),
            ));
        }
    }
    // If another of the package's binaries loads, the package may fall back on that one.
    let severity = if without_library.len() < extensions.len() {
        Severity::Warning
    } else {
        Severity::Error
    };
    Some((severity, without_library.into_iter().next()?))
}

fn hint(examination: &Examination<'_>, package: &Package<'_>) -> String {
    let name = &package.name;
    if package.is_wheel() {
        format!(
            "install the release of {name} that is made for this torch, or build it again from source"
        )
    } else {
        format!("gpuenv update {} {name}", examination.selector)
    }
}
