//! Findings about wheels that are whole and suit the card, and still fail to import or to start.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    env,
};

use gpuenv_model::facts::FACTS;
use gpuenv_pypi::{Source, breaks_among, known_libraries, wheels_holding};

use crate::{
    c_library::system_glibc,
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::{first_and_rest, switch_hint},
    inventory::{InstalledBinary, Package, file_name},
    loader::Loader,
};

/// From this glibc on, a library that asks for an executable stack is not loaded.
const FIRST_STRICT_GLIBC: [u32; 2] = [2, 41];

pub(crate) fn check(
    examination: &Examination<'_>,
    loader: &Loader,
    packages: &[Package<'_>],
) -> Vec<Finding> {
    let libraries = Libraries::of(examination, loader, packages);
    let mut findings = known_breaks(examination, packages);
    for wheel in packages.iter().filter(|package| package.is_wheel()) {
        findings.extend(libraries.check_modules(wheel));
        if examination.target.gpu().is_some() {
            findings.extend(libraries.check_undeclared(wheel));
        }
        if examination.target.has_gpu() {
            findings.extend(c_compiler(examination, wheel));
        }
    }
    findings
}

fn known_breaks(examination: &Examination<'_>, packages: &[Package<'_>]) -> Vec<Finding> {
    let as_wheel = |package: &Package<'_>| gpuenv_pypi::Package {
        name: FACTS.packages.wheel_name(&package.name).to_owned(),
        version: package.version.parse().ok(),
        source: if package.is_wheel() {
            Source::Installed
        } else {
            Source::Conda
        },
    };
    // A wheel lies over a conda package of its project, and so comes first.
    let wheels: Vec<_> = packages.iter().rev().map(as_wheel).collect();
    let breaks = breaks_among(&wheels, examination.target).into_iter();
    breaks
        .filter(|found| found.wheel.source != Source::Conda)
        .map(|found| Finding {
            code: FindingCode::KnownBreak,
            severity: if found.is_fatal {
                Severity::Error
            } else {
                Severity::Warning
            },
            package: found.wheel.name.clone(),
            message: found.message(),
            hint: format!(
                "gpuenv pip install {} '{}'",
                examination.selector, found.needs
            ),
        })
        .collect()
}

fn c_compiler(examination: &Examination<'_>, wheel: &Package<'_>) -> Option<Finding> {
    if !FACTS.packages.needs_c_compiler.contains(&wheel.name) {
        return None;
    }
    let has_compiler =
        |folder: std::path::PathBuf| folder.join("gcc").exists() || folder.join("clang").exists();
    let is_on_system = match examination.base_image {
        Some(image) => image.has_c_compiler,
        None => {
            env::var_os("CC").is_some_and(|name| !name.is_empty())
                || env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(has_compiler)
        }
    };
    if is_on_system || has_compiler(examination.environment.prefix.join("bin")) {
        return None;
    }
    Some(Finding {
        code: FindingCode::NoCompiler,
        severity: Severity::Warning,
        package: wheel.name.clone(),
        message: format!(
            "{} compiles C when it first uses the GPU, as under torch.compile, and there is no C compiler",
            wheel.name
        ),
        hint: format!("gpuenv install {} gcc", examination.selector),
    })
}

/// The shared libraries that the environment and the system have.
struct Libraries<'a> {
    examination: &'a Examination<'a>,
    loader: &'a Loader,
    /// By file name. A link has no headers of its own.
    held: HashMap<&'a str, Option<&'a InstalledBinary>>,
}

/// Why a module cannot be loaded.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle<'a> {
    Absent(&'a str),
    ExecutableStack(&'a str),
}

impl<'a> Libraries<'a> {
    fn of(
        examination: &'a Examination<'a>,
        loader: &'a Loader,
        packages: &'a [Package<'a>],
    ) -> Self {
        let paths = packages
            .iter()
            .flat_map(|package| &package.files)
            .map(|file| file.path.as_str());
        let libraries = paths.filter(|path| path.contains(".so") && !path.contains("/sysroot/"));
        let mut held: HashMap<_, _> = libraries.map(|path| (file_name(path), None)).collect();
        let binaries = packages
            .iter()
            .flat_map(|package| &package.binaries)
            .filter(|binary| !binary.path.contains("/sysroot/"));
        held.extend(binaries.map(|binary| (file_name(&binary.path), Some(binary))));
        Self {
            examination,
            loader,
            held,
        }
    }

    /// Follows the loader from one module through all that it needs. CUDA's libraries have a check
    /// of their own.
    fn obstacles(&self, module: &'a InstalledBinary) -> BTreeSet<Obstacle<'a>> {
        let is_strict =
            system_glibc(self.examination).is_some_and(|glibc| glibc[..] >= FIRST_STRICT_GLIBC[..]);
        let facts = &FACTS.packages;
        let (mut obstacles, mut seen, mut pending) =
            (BTreeSet::new(), BTreeSet::new(), vec![module]);
        while let Some(binary) = pending.pop() {
            if is_strict && binary.headers.needs_executable_stack {
                obstacles.insert(Obstacle::ExecutableStack(file_name(&binary.path)));
            }
            for library in binary
                .headers
                .needed
                .iter()
                .filter(|library| seen.insert(*library))
            {
                let is_cuda = facts.cuda_libraries.contains(library)
                    || *library == facts.driver_library
                    || facts.is_torch_library(library);
                match self.held.get(library.as_str()) {
                    _ if is_cuda => {}
                    Some(held) => pending.extend(held),
                    None if self
                        .loader
                        .find(self.examination.library_path, library)
                        .is_some() => {}
                    None => drop(obstacles.insert(Obstacle::Absent(library))),
                }
            }
        }
        obstacles
    }

    /// A wheel may have modules for optional features, so it is reported only if none of them loads.
    fn check_modules(&self, wheel: &'a Package<'a>) -> Option<Finding> {
        if self.examination.base_image.is_none()
            && Some(self.examination.platform) != rattler_conda_types::Subdir::current()
        {
            return None;
        }
        let is_module = |binary: &&InstalledBinary| {
            binary.path.ends_with(".abi3.so") || file_name(&binary.path).contains(".cpython-")
        };
        let mut all = BTreeSet::new();
        for module in wheel.binaries.iter().filter(is_module) {
            let obstacles = self.obstacles(module);
            if obstacles.is_empty() {
                return None;
            }
            all.extend(obstacles);
        }
        let (name, selector) = (&wheel.name, self.examination.selector);
        let (code, cause, hint) = match all.first()? {
            Obstacle::ExecutableStack(library) => (
                FindingCode::ExecutableStack,
                format!("{library} asks for an executable stack, which this glibc refuses"),
                format!(
                    "gpuenv pip install {selector} '{name}>{}', or set GLIBC_TUNABLES=glibc.rtld.execstack=2",
                    wheel.version
                ),
            ),
            Obstacle::Absent(first) => {
                let known = FACTS.packages.system_libraries.iter();
                let is_needed = |start: &str| {
                    all.iter().any(|obstacle| matches!(obstacle, Obstacle::Absent(library) if library.starts_with(start)))
                };
                let providers: BTreeSet<_> = known
                    .filter(|(start, _)| is_needed(start))
                    .map(|(_, package)| package.as_str())
                    .collect();
                let hint = if providers.is_empty() || self.examination.environment.is_plain_python()
                {
                    format!("install the system's package that has {first}")
                } else {
                    format!(
                        "gpuenv install {selector} {}",
                        Vec::from_iter(providers).join(" ")
                    )
                };
                (
                    FindingCode::MissingLibrary,
                    format!(
                        "it needs {}, which nothing provides",
                        first_and_rest(first, all.len())
                    ),
                    hint,
                )
            }
        };
        Some(Finding {
            code,
            severity: Severity::Error,
            package: name.clone(),
            message: format!("{name} cannot be imported: {cause}"),
            hint,
        })
    }

    /// The libraries that a wheel opens by name do not show in its headers.
    fn check_undeclared(&self, wheel: &Package<'_>) -> Option<Finding> {
        let libraries = known_libraries(&wheel.name, &wheel.version.parse().ok()?);
        let is_there = |pattern: &String| {
            let (start, end) = pattern.split_once('*').unwrap_or((pattern, ""));
            let on_system = self
                .loader
                .find(self.examination.library_path, &pattern.replace('*', ""));
            on_system.is_some()
                || self.held.keys().any(|name| {
                    name.starts_with(start)
                        && name.ends_with(end)
                        && !name[start.len()..].starts_with('-')
                })
        };
        let is_linked = |pattern: &String| {
            pattern.ends_with('*')
                || wheel
                    .binaries
                    .iter()
                    .any(|binary| binary.headers.needed.contains(&pattern.replace('*', "")))
        };
        let missing = libraries
            .iter()
            .find(|pattern| !is_linked(pattern) && !is_there(pattern))?;
        let holders: BTreeMap<_, _> = wheels_holding(&libraries)
            .into_iter()
            .map(|wheel| (wheel.name, wheel.specifiers))
            .collect();
        (!holders.is_empty() && !wheel.note.kernels.is_empty()).then(|| Finding {
            code: FindingCode::MissingLibrary,
            severity: Severity::Error,
            package: wheel.name.clone(),
            message: format!(
                "{} opens {missing} when it uses the GPU, and nothing provides that",
                wheel.name
            ),
            hint: switch_hint(self.examination, wheel),
        })
    }
}
