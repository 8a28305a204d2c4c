//! Findings about the CUDA libraries that binaries load.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use gpuenv_model::facts::FACTS;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::create_command,
    inventory::{InstalledBinary, Package},
    loader::Loader,
};

/// Wheels keep the binaries that they take from the toolkit below a folder of this name.
const TOOLKIT_FOLDER: &str = "/nvidia/";

/// A library that one binary of one package needs.
struct Need<'a> {
    package: &'a Package<'a>,
    binary: &'a InstalledBinary,
    library: &'a str,
}

/// What a finding is about. Many binaries need the same library, so each subject is reported once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject<'a> {
    /// A shadowed library is one problem for the whole environment.
    Shadowed { library: &'a str },
    /// A missing library is a problem of each package that needs it.
    Missing { package: &'a str, library: &'a str },
}

pub(crate) fn check(
    examination: &Examination<'_>,
    loader: &Loader,
    packages: &[Package<'_>],
) -> Vec<Finding> {
    let prefix = &examination.environment.prefix;
    let provided = provided_libraries(prefix, packages);
    let mut findings: BTreeMap<Subject<'_>, Finding> = BTreeMap::new();
    for need in cuda_needs(packages, &provided) {
        let library = need.library;
        if let Some(loaded) = find_as_the_loader_would(examination, &need) {
            if let Some(finding) = check_shadowed(examination, &provided, &need, &loaded) {
                let subject = Subject::Shadowed { library };
                findings.entry(subject).or_insert(finding);
            }
        } else if let Some(finding) = check_missing(examination, loader, &provided, &need) {
            let package = need.package.name.as_str();
            let subject = Subject::Missing { package, library };
            findings.entry(subject).or_insert(finding);
        }
    }
    // Most programs open the driver at run time, so it is checked even if no binary lists it.
    if let Some(finding) = check_hidden_driver(examination) {
        let library = FACTS.packages.driver_library.as_str();
        let subject = Subject::Shadowed { library };
        findings.entry(subject).or_insert(finding);
    }
    findings.into_values().collect()
}

/// The file names of the CUDA libraries in the environment.
///
/// Python packages load libraries ahead of the binaries that need them, so a copy in any folder
/// counts. A link stub does not.
fn provided_libraries<'a>(prefix: &Path, packages: &'a [Package<'_>]) -> BTreeSet<&'a str> {
    let mut provided = BTreeSet::new();
    for file in packages.iter().flat_map(|package| &package.files) {
        let path = file.path.as_str();
        if !path.contains(".so") || path.contains("/stubs/") {
            continue;
        }
        let name = path.rsplit('/').next().unwrap_or(path);
        if FACTS.packages.cuda_libraries.contains(name) && prefix.join(path).exists() {
            provided.insert(name);
        }
    }
    provided
}

/// Every need for a library of the toolkit or of the driver.
fn cuda_needs<'a>(packages: &'a [Package<'a>], provided: &BTreeSet<&str>) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for package in packages {
        for binary in binaries_in_use(package, provided) {
            for library in &binary.headers.needed {
                if FACTS.packages.cuda_libraries.contains(library) || is_driver(library) {
                    needs.push(Need {
                        package,
                        binary,
                        library,
                    });
                }
            }
        }
    }
    needs
}

/// A package with binaries for several CUDA majors loads those for the one that it finds.
fn binaries_in_use<'a>(
    package: &'a Package<'a>,
    provided: &BTreeSet<&str>,
) -> Vec<&'a InstalledBinary> {
    let major_of = |library: &str| FACTS.packages.cuda_major_of_library(library);
    let needed_major = |binary: &InstalledBinary| {
        binary
            .headers
            .needed
            .iter()
            .find_map(|library| major_of(library))
    };
    let needed: BTreeSet<_> = package.binaries.iter().filter_map(needed_major).collect();
    let present: BTreeSet<_> = provided
        .iter()
        .filter_map(|library| major_of(library))
        .collect();
    let picks_one = needed.len() > 1 && (present.is_empty() || !needed.is_disjoint(&present));
    let is_in_use = |binary: &&InstalledBinary| {
        !picks_one || needed_major(binary).is_none_or(|major| present.contains(&major))
    };
    package.binaries.iter().filter(is_in_use).collect()
}

/// Searches the binary's own folders and `LD_LIBRARY_PATH`, but not the system's folders.
fn find_as_the_loader_would(examination: &Examination<'_>, need: &Need<'_>) -> Option<PathBuf> {
    let prefix = examination.environment.prefix.as_path();
    let binary_path = prefix.join(&need.binary.path);
    let origin = binary_path.parent().unwrap_or(prefix).to_string_lossy();
    let headers = &need.binary.headers;

    let mut folders = Vec::new();
    // The loader ignores `DT_RPATH` in a binary that has `DT_RUNPATH`.
    if headers.runpath.is_empty() {
        for folder in &headers.rpath {
            folders.push(expand_origin(folder, &origin));
        }
    }
    folders.extend_from_slice(examination.library_path);
    for folder in &headers.runpath {
        folders.push(expand_origin(folder, &origin));
    }
    find_in(&folders, need.library)
}

/// `$ORIGIN` stands for the folder that the binary is in.
fn expand_origin(folder: &str, origin: &str) -> PathBuf {
    let expanded = folder
        .replace("${ORIGIN}", origin)
        .replace("$ORIGIN", origin);
    PathBuf::from(expanded)
}

/// Judges `loaded`, the file that the loader would take for a need.
fn check_shadowed(
    examination: &Examination<'_>,
    provided: &BTreeSet<&str>,
    need: &Need<'_>,
    loaded: &Path,
) -> Option<Finding> {
    if is_stub(loaded) {
        return Some(Finding {
            code: FindingCode::ShadowedLibrary,
            severity: Severity::Error,
            package: need.package.name.clone(),
            message: format!(
                "{} is NVIDIA's link stub, and {} would load it in place of {}",
                loaded.display(),
                need.binary.path,
                need.library
            ),
            hint: format!("{}, or remove that link", library_path_hint(loaded)),
        });
    }

    let is_outside_environment = !loaded.starts_with(&examination.environment.prefix);
    let is_from_library_path = examination
        .library_path
        .iter()
        .any(|folder| loaded.starts_with(folder));
    let hides_own_copy =
        provided.contains(need.library) && is_outside_environment && is_from_library_path;
    if !hides_own_copy {
        return None;
    }
    Some(Finding {
        code: FindingCode::ShadowedLibrary,
        severity: Severity::Warning,
        package: need.package.name.clone(),
        message: format!(
            "{} would load {} in place of the environment's own",
            need.binary.path,
            loaded.display()
        ),
        hint: library_path_hint(loaded),
    })
}

/// Judges a need that neither the binary's own folders nor `LD_LIBRARY_PATH` meet.
fn check_missing(
    examination: &Examination<'_>,
    loader: &Loader,
    provided: &BTreeSet<&str>,
    need: &Need<'_>,
) -> Option<Finding> {
    let package = need.package;
    let library = need.library;
    // The driver belongs to the target, which may be another machine.
    if provided.contains(library) || is_driver(library) {
        return None;
    }
    if loader.find(&[], library).is_some() {
        return None;
    }
    let other_version = provided.iter().find(|name| is_version_of(name, library));
    if other_version.is_none() && is_optional(package, library) {
        return None;
    }

    // A wheel does not say which of its binaries are plug-ins, which may never be loaded.
    let may_be_plug_in = package.is_wheel() && other_version.is_none();
    let severity = if may_be_plug_in {
        Severity::Warning
    } else {
        Severity::Error
    };
    let mut message = format!(
        "{} needs {library}, which nothing provides",
        need.binary.path
    );
    if let Some(name) = other_version {
        message.push_str("; there is only ");
        message.push_str(name);
    }
    Some(Finding {
        code: FindingCode::MissingLibrary,
        severity,
        package: package.name.clone(),
        message,
        hint: missing_library_hint(examination, need),
    })
}

fn missing_library_hint(examination: &Examination<'_>, need: &Need<'_>) -> String {
    if examination.environment.is_plain_python() {
        return create_command(examination, need.package);
    }
    let update = format!(
        "gpuenv update {} {}",
        examination.selector, need.package.name
    );
    if need.package.is_wheel() {
        let needed = &need.binary.headers.needed;
        let holders = gpuenv_pypi::wheels_holding(needed).into_iter();
        let words: Vec<_> = holders
            .map(|wheel| format!("'{}{}'", wheel.name, wheel.specifiers))
            .collect();
        if words.is_empty() {
            return format!("install the package that has {}", need.library);
        }
        format!(
            "gpuenv pip install {} {}",
            examination.selector,
            words.join(" ")
        )
    } else {
        format!("{update}, or install the package with {}", need.library)
    }
}

/// Looks for a link stub in `LD_LIBRARY_PATH` that has the driver's name.
fn check_hidden_driver(examination: &Examination<'_>) -> Option<Finding> {
    let driver_library = &FACTS.packages.driver_library;
    let loaded = find_in(examination.library_path, driver_library)?;
    if !is_stub(&loaded) {
        return None;
    }
    let severity = if examination.target.gpu().is_some() {
        Severity::Error
    } else {
        Severity::Warning
    };
    Some(Finding {
        code: FindingCode::ShadowedLibrary,
        severity,
        package: driver_library.clone(),
        message: format!(
            "{} is NVIDIA's link stub, and hides the driver",
            loaded.display()
        ),
        hint: library_path_hint(&loaded),
    })
}

fn library_path_hint(unwanted_library: &Path) -> String {
    let folder = unwanted_library.parent().unwrap_or(unwanted_library);
    format!("take {} out of LD_LIBRARY_PATH", folder.display())
}

fn find_in(folders: &[impl AsRef<Path>], library: &str) -> Option<PathBuf> {
    folders
        .iter()
        .map(|folder| folder.as_ref().join(library))
        .find(|path| path.exists())
}

fn is_driver(library: &str) -> bool {
    library == FACTS.packages.driver_library
}

/// Whether the path is, or links to, a file in a toolkit's `stubs` folder.
pub(crate) fn is_stub(path: &Path) -> bool {
    let Ok(real_path) = path.canonicalize() else {
        return false;
    };
    real_path
        .parent()
        .is_some_and(|folder| folder.ends_with("stubs"))
}

/// Whether `name` is the same library with some version, as `libcudart.so.11` is for `.so.12`.
fn is_version_of(name: &str, library: &str) -> bool {
    let has_version = !name.ends_with(".so");
    has_version && stem(name) == stem(library)
}

fn stem(library: &str) -> &str {
    library.split(".so").next().unwrap_or(library)
}

/// Whether the wheel is a part of the toolkit, or carries a copy of some of its tools.
fn holds_toolkit_parts(wheel: &Package<'_>) -> bool {
    let mut paths = wheel.binaries.iter().map(|binary| &binary.path);
    FACTS.packages.cuda_wheels.contains(&wheel.name)
        || paths.any(|path| path.contains(TOOLKIT_FOLDER))
}

/// Whether the binary that needs the library is taken for a plug-in, which may never be loaded.
///
/// A conda package says so by naming the library in a constraint. Wheels cannot, but the toolkit
/// is known to come with plug-ins and tools that its wheels do not provide for.
fn is_optional(package: &Package<'_>, library: &str) -> bool {
    let Some(record) = package.record else {
        return holds_toolkit_parts(package);
    };
    record.package_record.constrains.iter().any(|spec| {
        let name = spec.split([' ', '<', '>', '=', '!', '~', '[']).next();
        is_named_after(library, name.unwrap_or(spec))
    })
}

/// Whether the library has the package's name, as `libcudnn_ops.so.9` has that of `cudnn`.
fn is_named_after(library: &str, package: &str) -> bool {
    let library = stem(library).to_lowercase();
    let package_stem = package.trim_start_matches("lib");
    let Some(ending) = library.trim_start_matches("lib").strip_prefix(package_stem) else {
        return false;
    };
    // NVIDIA's libraries take endings with no separator, as in `libcublasLt` and `libnppig`.
    let is_toolkit_library = package.starts_with("lib") && FACTS.packages.is_cuda_part(package);
    ending.is_empty() || ending.starts_with(['_', '-']) || is_toolkit_library
}
