//! The contents of `facts.toml`, and the questions that they answer.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    toolchain::Toolchain,
    version::{Capability, CudaVersion},
};

/// The facts that are built into the program.
pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../facts.toml")).expect("the built-in facts file is valid")
});

/// What gpuenv knows about CUDA and about particular packages.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    /// Oldest first.
    capabilities: Vec<ToolkitSupport>,
    /// Oldest first.
    releases: Vec<Release>,
    pub device_floors: Vec<DeviceFloor>,
    pub known_breaks: Vec<KnownBreak>,
    pub wheel_breaks: Vec<WheelBreak>,
    pub movable_frameworks: Vec<MovableFramework>,
    /// By the day before which each holds.
    pub editable_setuptools: (String, String),
    pub dated_specs: BTreeMap<String, String>,
    /// The same for preferred versions, by project.
    pub dated_wheels: BTreeMap<String, BTreeMap<String, String>>,
    pub undeclared_libraries: Vec<UndeclaredLibraries>,
    pub(crate) wheel_indexes: Vec<WheelIndex>,
    /// Only the script that writes `wheel_rows` reads this.
    #[serde(rename = "wheel_sources")]
    _wheel_sources: IgnoredAny,
    pub(crate) wheel_rows: Vec<WheelRow>,
    /// The names of the cards that have each capability.
    cards: BTreeMap<Capability, Vec<String>>,
    pub(crate) card_words: CardWords,
    pub compat: Compat,
    pub jetson: Jetson,
    pub toolchain: Toolchain,
    pub packages: Packages,
}

/// Builds that fail with newer versions of a dependency than their metadata admits.
#[derive(Debug, Deserialize)]
pub struct KnownBreak {
    /// The last part of the channel's URL.
    pub channel: String,
    pub package: String,
    /// The dependency as the builds should have stated it.
    pub needs: String,
    /// A clause that follows the package's name.
    pub reason: String,
}

/// A framework that may be moved to another release, so that an old project runs on a new card.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MovableFramework {
    pub wheel: String,
    pub conda: Vec<String>,
    pub companions: Vec<String>,
    #[serde(default)]
    pub followers: Vec<String>,
    pub rescued_from: Option<String>,
    pub(crate) extra: Option<String>,
    #[serde(default)]
    pub(crate) releases: Vec<FrameworkRelease>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrameworkRelease {
    pub version: String,
    pub below: Option<Capability>,
    pub newest_until: Option<String>,
}

/// Releases of a project on PyPI that need more of another than their metadata says.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WheelBreak {
    pub project: String,
    pub versions: String,
    pub needs: String,
    #[serde(default)]
    pub fatal: bool,
    /// A clause that follows the wheel's name.
    pub reason: String,
}

/// Releases of a project on PyPI that load CUDA's libraries without asking for their wheels.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UndeclaredLibraries {
    pub project: String,
    pub versions: String,
    /// File names, which may hold `*`.
    pub libraries: Vec<String>,
}

/// The words that may stand around a card's model.
#[derive(Debug, Deserialize)]
pub(crate) struct CardWords {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

/// NVIDIA's forward-compatibility libraries. `facts.toml` explains each field.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compat {
    pub package: String,
    pub folder: String,
    pub(crate) consumer_cards: Names,
    pub data_centre_devices: Vec<Capability>,
    pub releases: Vec<CompatRelease>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompatRelease {
    pub version: String,
    pub cuda: CudaVersion,
    /// The branches of the host's driver that it works with.
    pub branches: Vec<u32>,
}

/// What sets NVIDIA's Jetson boards apart from Arm servers.
#[derive(Debug, Deserialize)]
pub struct Jetson {
    /// The capabilities that only Jetsons have.
    pub devices: Vec<Capability>,
    /// The major version of CUDA that has builds of its own for them.
    pub cuda_major: u8,
    /// The package that chooses between those builds and the others.
    pub package: String,
    /// That package's build string for a Jetson.
    pub build: String,
    /// The first driver with which a Jetson runs the machine code of its generation's other devices.
    desktop_code_from: BTreeMap<Capability, CudaVersion>,
}

impl Jetson {
    /// Whether the device runs machine code for the desktop cards of its generation.
    pub(crate) fn runs_desktop_code(&self, driver: CudaVersion, device: Capability) -> bool {
        let first_driver = self.desktop_code_from.get(&device);
        !self.devices.contains(&device) || first_driver.is_some_and(|first| driver >= *first)
    }
}

/// The toolkits that can build for a range of devices.
#[derive(Debug, Deserialize)]
struct ToolkitSupport {
    /// The range starts at this capability, and ends before that of the next row.
    from: Capability,
    first: CudaVersion,
    /// `None` while the newest toolkit still builds for these devices.
    last_major: Option<u8>,
}

/// One release of CUDA.
#[derive(Debug, Deserialize)]
struct Release {
    cuda: CudaVersion,
    /// The first driver branch that reports this release, such as 550.
    driver: u32,
    /// The newest PTX ISA version that this driver reads.
    ptx: CudaVersion,
}

/// Libraries that drop old devices sooner than the toolkit does.
#[derive(Debug, Deserialize)]
pub struct DeviceFloor {
    pub packages: Names,
    /// The first version of these packages that needs `capability`.
    pub from: String,
    pub capability: Capability,
}

/// One of PyTorch's wheel indexes.
#[derive(Debug, Deserialize)]
pub struct WheelIndex {
    /// The last part of its URL, such as `cu126`.
    pub folder: String,
    pub cuda: CudaVersion,
    /// The oldest device that its newest wheels have code for.
    pub capability: Capability,
    /// A frozen index gets no new versions.
    #[serde(default)]
    pub(crate) frozen: bool,
    /// An experimental index has only releases that a stable one has too.
    #[serde(default)]
    pub(crate) experimental: bool,
    /// It is announced, and may not exist.
    #[serde(default)]
    pub(crate) unconfirmed: bool,
}

/// What a run of one project's releases has in common, on PyPI and for x86_64 Linux.
///
/// It says nothing of releases with a local version.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WheelRow {
    pub project: String,
    /// The first release of the run, which ends before the project's next row.
    pub from: String,
    /// `None` for releases without CUDA. The minor number is 0 where only the major one is known.
    pub cuda: Option<CudaVersion>,
    /// Capabilities without their dot, such as 86. `None` where they are not known.
    pub(crate) machine_code: Option<Vec<u32>>,
    /// In the same form as `machine_code`.
    pub ptx: Option<Vec<u32>>,
}

/// The packages that get special treatment. `facts.toml` explains each field.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packages {
    pub version_marker: String,
    pub old_version_marker: String,
    pub cpu_marker: String,
    pub channel_marker: String,
    numbered_marker_prefix: String,
    pub toolkit_versioned: Names,
    pub major_versioned: Names,
    runtime: Names,
    numbered_parts: Names,
    other_parts: Names,
    not_parts: Names,
    pub frameworks: Vec<String>,
    pub optional_extras: Names,
    pub hands_ptx_to_driver: Names,
    pub hides_kernels: Names,
    for_newer_devices: BTreeMap<String, Capability>,
    borrowed_kernels: BTreeMap<String, String>,
    pub interpreter: String,
    pub installer: String,
    pub interpreter_abi: String,
    pub wheel_resolver: String,
    pub frozen_channels: BTreeMap<String, String>,
    pub indexed_wheels: Names,
    pub index_libraries: Names,
    pub index_projects: Names,
    pub removed_build_modules: BTreeMap<String, String>,
    pub wheel_frameworks: Vec<String>,
    pub gpu_spellings: BTreeMap<String, String>,
    pub index_companions: Names,
    pub undated: Names,
    pub cuda_sources: Names,
    pub module_projects: BTreeMap<String, String>,
    pub first_arm_cuda_torch: String,
    pub pure_wheels_from: BTreeMap<String, String>,
    pub build_tools: Vec<String>,
    pub needs_c_compiler: Names,
    pub separately_versioned_wheels: Names,
    pub library_wheels: BTreeMap<String, String>,
    pub system_libraries: BTreeMap<String, String>,
    pub wheel_names: BTreeMap<String, String>,
    pub import_names: BTreeMap<String, String>,
    pub cuda_wheels: Names,
    pub side_by_side_wheels: Names,
    pub toolkit_wheels: Names,
    pub major_versioned_wheels: Vec<String>,
    pub suffixed_wheels: Vec<String>,
    pub cuda_libraries: Names,
    pub major_versioned_libraries: Vec<String>,
    pub driver_library: String,
    pub channel_plumbing: Names,
    of_one_system: BTreeMap<String, Names>,
    compilers: Names,
    torch_packages: Names,
    torch_libraries: Names,
}

/// A list of name patterns. A trailing `*` matches any ending.
#[derive(Debug, Deserialize)]
pub struct Names(Vec<String>);

impl Names {
    /// The patterns as they are written.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let Self(patterns) = self;
        patterns.iter().map(String::as_str)
    }

    pub fn contains(&self, name: &str) -> bool {
        let Self(patterns) = self;
        patterns
            .iter()
            .any(|pattern| matches_pattern(name, pattern))
    }
}

fn matches_pattern(name: &str, pattern: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    }
}

impl Packages {
    /// The name that a conda package has as a wheel.
    pub fn wheel_name<'a>(&'a self, package: &'a str) -> &'a str {
        self.wheel_names
            .get(package)
            .map_or(package, String::as_str)
    }

    /// The name of the one operating system that has a use for the package, if only one has.
    pub fn system_of(&self, name: &str) -> Option<&str> {
        let mut systems = self.of_one_system.iter();
        let (system, _) = systems.find(|(_, names)| names.contains(name))?;
        Some(system)
    }

    /// Whether the package is a part of CUDA itself, the version marker included.
    pub fn is_cuda_part(&self, name: &str) -> bool {
        self.toolkit_versioned.contains(name)
            || self.major_versioned.contains(name)
            || self.runtime.contains(name)
            || self.other_parts.contains(name)
            || self.is_numbered_part(name)
    }

    /// Whether the package is a part of the toolkit whose versions start with the toolkit's.
    pub fn is_numbered_part(&self, name: &str) -> bool {
        self.numbered_parts.contains(name) && !self.not_parts.contains(name)
    }

    /// Whether the library's users do without it on this device, so that it needs no code for it.
    pub fn is_unused_on(&self, name: &str, device: Capability) -> bool {
        let mut libraries = self.for_newer_devices.iter();
        libraries.any(|(pattern, first)| matches_pattern(name, pattern) && device < *first)
    }

    /// Whether the GPU code in one of a package's files says nothing of the package's own devices.
    pub fn has_borrowed_kernels(&self, name: &str, path: &str) -> bool {
        let file_name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let mut files = self.borrowed_kernels.iter();
        files.any(|(pattern, package)| package == name && matches_pattern(file_name, pattern))
    }

    /// The CUDA major in a library's name, for the libraries that are numbered after it.
    pub fn cuda_major_of_library(&self, library: &str) -> Option<u8> {
        let (stem, number) = library.split_once(".so.")?;
        let mut numbered = self.major_versioned_libraries.iter();
        numbered.find(|known| *known == stem)?;
        number.split('.').next()?.parse().ok()
    }

    /// Whether the package may hold nvcc, and then has nvcc's version.
    pub fn is_compiler(&self, name: &str) -> bool {
        self.compilers.contains(name)
    }

    /// Whether the conda package or wheel is torch, or a part of it.
    pub fn is_torch(&self, name: &str) -> bool {
        self.torch_packages.contains(name)
    }

    /// Whether this is the file name of a library that torch's extensions link with.
    pub fn is_torch_library(&self, file_name: &str) -> bool {
        self.torch_libraries.contains(file_name)
    }

    /// The version in a marker such as `cuda100`.
    pub fn numbered_marker(&self, name: &str) -> Option<CudaVersion> {
        let digits = name.strip_prefix(&self.numbered_marker_prefix)?;
        if !(2..=3).contains(&digits.len()) {
            return None;
        }
        CudaVersion::from_digits(digits.parse().ok()?)
    }

    /// Whether the package is one that states an environment's CUDA version.
    pub fn is_version_marker(&self, name: &str) -> bool {
        name == self.version_marker || name == self.old_version_marker
    }
}

impl Facts {
    /// Whether one of PyTorch's wheel indexes has this folder, such as `cu126`.
    pub fn is_wheel_index(&self, folder: &str) -> bool {
        self.wheel_indexes
            .iter()
            .any(|index| index.folder == folder)
    }

    fn support(&self, device: Capability) -> Option<&ToolkitSupport> {
        self.capabilities.iter().rfind(|row| row.from <= device)
    }

    /// The newest toolkit that still builds for the device.
    pub fn last_toolkit(&self, device: Capability) -> CudaVersion {
        // A device that is older than the table is treated as the table's oldest.
        let support = self.support(device).or(self.capabilities.first());
        match support.and_then(|row| row.last_major) {
            Some(major) => CudaVersion::new(major, 0).end_of_major(),
            None => CudaVersion::MAX,
        }
    }

    /// The first toolkit that builds for this very device.
    pub(crate) fn first_toolkit(&self, device: Capability) -> CudaVersion {
        self.support(device)
            .map_or(CudaVersion::MIN, |row| row.first)
    }

    /// The oldest toolkit whose machine code runs on the device.
    ///
    /// Machine code also runs on the later devices of its generation, so this is the first toolkit
    /// that knew the generation.
    pub fn first_toolkit_of_generation(&self, device: Capability) -> CudaVersion {
        match self.support(Capability::new(device.major, 0)) {
            Some(row) => row.first,
            None => CudaVersion::MIN,
        }
    }

    /// The CUDA version that a driver branch, such as 550, reports.
    pub fn cuda_of_driver_branch(&self, branch: u32) -> Option<CudaVersion> {
        self.releases
            .iter()
            .rfind(|release| release.driver <= branch)
            .map(|release| release.cuda)
    }

    /// The first driver branch that reports this CUDA version.
    pub fn branch_of(&self, cuda: CudaVersion) -> Option<u32> {
        self.releases
            .iter()
            .find(|release| release.cuda == cuda)
            .map(|release| release.driver)
    }

    /// Describes the driver that a CUDA version needs, as in "CUDA 12.0 (driver 525 or newer)".
    pub fn describe_driver(&self, cuda: CudaVersion) -> String {
        match self.releases.iter().find(|release| release.cuda >= cuda) {
            Some(release) => format!("CUDA {cuda} (driver {} or newer)", release.driver),
            None => format!("CUDA {cuda}"),
        }
    }

    pub fn is_release(&self, cuda: CudaVersion) -> bool {
        self.releases.iter().any(|release| release.cuda == cuda)
    }

    /// The newest known release that is not above the limit.
    pub fn newest_release_up_to(&self, limit: CudaVersion) -> Option<CudaVersion> {
        self.releases
            .iter()
            .map(|release| release.cuda)
            .rfind(|cuda| *cuda <= limit)
    }

    /// The oldest driver that reads PTX of this ISA version.
    pub fn driver_for_ptx(&self, isa: CudaVersion) -> CudaVersion {
        if let Some(release) = self.releases.iter().find(|release| release.ptx >= isa) {
            return release.cuda;
        }
        // An ISA that is newer than the table needs a driver that is newer than the table.
        match self.releases.last() {
            Some(last) => CudaVersion::new(last.cuda.major, last.cuda.minor + 1),
            None => CudaVersion::MIN,
        }
    }

    /// The oldest driver that reads the PTX that a toolkit writes.
    pub(crate) fn driver_for_ptx_of(&self, toolkit: CudaVersion) -> CudaVersion {
        match self.releases.iter().find(|release| release.cuda == toolkit) {
            Some(release) => self.driver_for_ptx(release.ptx),
            None => toolkit,
        }
    }

    /// The capability of a card, whose name is given without spaces, hyphens or capitals.
    pub fn card(&self, name: &str) -> Option<Capability> {
        let endings = self.card_words.after.iter();
        let model = endings.fold(name, |name, word| {
            name.strip_suffix(word.as_str()).unwrap_or(name)
        });
        for (capability, cards) in &self.cards {
            if cards.iter().any(|card| card == model) {
                return Some(*capability);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_in_order() {
        assert!(FACTS.capabilities.is_sorted_by_key(|row| row.from));
        assert!(FACTS.releases.is_sorted_by_key(|release| release.cuda));
        assert!(FACTS.releases.is_sorted_by_key(|release| release.driver));
        assert!(FACTS.releases.is_sorted_by_key(|release| release.ptx));
    }
}
