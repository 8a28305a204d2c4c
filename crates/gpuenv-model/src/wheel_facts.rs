//! What the metadata of wheels hides, and which of PyTorch's indexes suits a GPU.

use std::cmp::Reverse;

// What the metadata of some wheels hides: the CUDA that they need and the devices that they serve.
//
// `scripts/wheel_facts` reads these rows from real wheels, so that no download is needed to know.
use crate::facts::FACTS;
pub use crate::facts::WheelRow;
use crate::{
    facts::{Facts, WheelIndex},
    gpu::Gpu,
    kernels::Architecture,
    version::{Capability, CudaVersion},
};
use crate::{rocm::ROCM, target::Target};

impl Facts {
    /// Grouped by project, oldest first.
    pub fn wheel_rows(&self) -> &[WheelRow] {
        &self.wheel_rows
    }
}

impl WheelRow {
    /// The first device for which these releases are known to have neither machine code nor PTX
    /// that the driver reads.
    pub fn unserved_device(&self, gpu: &Gpu) -> Option<Capability> {
        let machine_code = self.machine_code.as_deref()?;
        let ptx = self.ptx.as_deref()?;
        let driver_reads_ptx = self
            .cuda
            .is_none_or(|toolkit| gpu.driver >= FACTS.driver_for_ptx_of(toolkit));
        let serves = |device: Capability| {
            let is_native = architectures(machine_code)
                .any(|code| code.runs_as_machine_code(gpu.driver, device));
            let has_ptx = architectures(ptx).any(|code| code.compiles_for(device));
            is_native || (has_ptx && driver_reads_ptx)
        };
        gpu.devices.iter().copied().find(|device| !serves(*device))
    }
}

impl crate::facts::MovableFramework {
    /// Whether this conda package or wheel is the framework, or moves with it.
    pub fn includes(&self, name: &str) -> bool {
        self.is_named(name) || self.companions.iter().any(|companion| companion == name)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.wheel == name || self.conda.iter().any(|package| package == name)
    }

    /// pip's requirement for the GPU build of one of [`Self::releases_for`].
    pub fn requirement(&self, release: &str) -> String {
        let extra = self.extra.as_ref().map(|extra| format!("[{extra}]"));
        format!("{}{}=={release}.*", self.wheel, extra.unwrap_or_default())
    }

    /// The starts of the versions that have machine code for the target's GPU, oldest first.
    pub fn releases_for(&self, target: &Target) -> Vec<String> {
        match target {
            Target::Cuda(gpu) => self.releases_for_nvidia(gpu),
            Target::Rocm(devices) if FACTS.packages.is_torch(&self.wheel) => {
                let indexes = ROCM
                    .indexes
                    .iter()
                    .rev()
                    .filter(|index| index.may_serve(devices));
                let mut releases = Vec::new();
                for release in indexes.flat_map(|index| &index.releases) {
                    if !releases.contains(release) {
                        releases.push(release.clone());
                    }
                }
                releases
            }
            Target::Rocm(_) | Target::None => Vec::new(),
        }
    }

    /// The last day on which this release was the newest, as `2024-05-06`.
    pub fn newest_until(&self, release: &str) -> Option<&str> {
        let known = self
            .releases
            .iter()
            .find(|known| known.version == release)?;
        known.newest_until.as_deref()
    }

    fn releases_for_nvidia(&self, gpu: &Gpu) -> Vec<String> {
        let serves = |below: Option<Capability>| {
            below.is_none_or(|below| gpu.devices.iter().all(|device| *device < below))
        };
        let listed = self.releases.iter().filter(|release| serves(release.below));
        let runs = |row: &&WheelRow| {
            let suits_toolkit = row.cuda.is_some_and(|toolkit| {
                toolkit <= gpu.newest_toolkit() && gpu.knows_generation(toolkit)
            });
            row.project == self.wheel && suits_toolkit && row.unserved_device(gpu).is_none()
        };
        // A row starts with a minor version, whose last patch release is the one to take.
        let of_rows = FACTS
            .wheel_rows()
            .iter()
            .filter(runs)
            .map(|row| row.from.strip_suffix(".0").unwrap_or(&row.from));
        listed
            .map(|release| release.version.as_str())
            .chain(of_rows)
            .map(str::to_owned)
            .collect()
    }

    /// The oldest release that knows the GPU, where the wheels' own facts cannot tell.
    pub fn floor_for(&self, gpu: &Gpu) -> Option<String> {
        let is_new_card = self
            .releases
            .iter()
            .filter_map(|release| release.below)
            .any(|below| gpu.devices.iter().any(|device| *device >= below));
        self.releases_for_nvidia(gpu)
            .into_iter()
            .next()
            .filter(|_| is_new_card)
    }
}

fn architectures(digits: &[u32]) -> impl Iterator<Item = Architecture> {
    digits
        .iter()
        .copied()
        .filter_map(Capability::from_digits)
        .map(Architecture::plain)
}

impl Facts {
    /// The PyTorch wheel index for a GPU, by the rules that choose a toolkit.
    pub fn wheel_index(&self, gpu: &Gpu) -> Option<&WheelIndex> {
        self.wheel_indexes_for(gpu).first().copied()
    }

    /// Every PyTorch wheel index that runs on a GPU, best first.
    ///
    /// Those whose toolkit is too old to hold machine code for one of the devices come last.
    pub fn wheel_indexes_for(&self, gpu: &Gpu) -> Vec<&WheelIndex> {
        let mut indexes: Vec<&WheelIndex> = self
            .wheel_indexes
            .iter()
            .filter(|index| runs_on(index, gpu))
            .collect();
        indexes.sort_by_key(|index| rank(index, gpu));
        indexes
    }

    /// The oldest device for which the newest wheels of the index with this folder have code.
    pub fn oldest_device_of_index(&self, folder: &str) -> Option<Capability> {
        self.wheel_indexes
            .iter()
            .find(|index| index.folder == folder)
            .map(|index| index.capability)
    }
}

fn runs_on(index: &WheelIndex, gpu: &Gpu) -> bool {
    let suits_toolkit = index.cuda <= gpu.newest_toolkit();
    let suits_devices = gpu
        .weakest()
        .is_none_or(|device| device >= index.capability);
    let is_worth_asking = !index.unconfirmed || index.cuda <= gpu.driver;
    suits_toolkit && suits_devices && is_worth_asking
}

/// The lowest rank is the best. The fields are compared from the top down.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    lacks_machine_code: bool,
    is_experimental: bool,
    /// An index that still gets new versions has newer wheels than a frozen one.
    is_frozen: bool,
    /// Of two frozen indexes, the one with the later toolkit has the newer wheels.
    frozen_toolkit: Reverse<Option<CudaVersion>>,
    toolkit_rank: (bool, i32),
}

fn rank(index: &WheelIndex, gpu: &Gpu) -> Rank {
    let frozen_toolkit = if index.frozen { Some(index.cuda) } else { None };
    Rank {
        lacks_machine_code: !gpu.knows_generation(index.cuda),
        is_experimental: index.experimental,
        is_frozen: index.frozen,
        frozen_toolkit: Reverse(frozen_toolkit),
        toolkit_rank: gpu.toolkit_rank(index.cuda),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{facts::FACTS, target::Target, version::Capability};

    fn unserved(fields: &str, target: &str) -> Option<u32> {
        let row: WheelRow =
            toml::from_str(&format!("project = 'a'\nfrom = '1'\n{fields}")).unwrap();
        let target: Target = target.parse().unwrap();
        row.unserved_device(target.gpu().unwrap())
            .map(Capability::digits)
    }

    /// The numbers in a version, so that `0.4.0.post1` sorts between `0.4.0` and `0.4.1`.
    fn numbers(version: &str) -> Vec<u32> {
        version
            .split('.')
            .map(|part| part.trim_start_matches("post").parse().unwrap())
            .collect()
    }

    #[test]
    fn machine_code_serves_the_rest_of_its_generation() {
        let fields = "cuda = '12.8'\nmachine_code = [70, 86]\nptx = []";
        let cases = [
            ("12.4,sm_75,sm_89", None),
            ("12.4", None),
            ("12.4,sm_61", Some(61)),
            ("12.4,sm_70,sm_80,sm_90", Some(80)),
            ("13.0,sm_90", Some(90)),
        ];
        for (target, expected) in cases {
            assert_eq!(unserved(fields, target), expected, "{target}");
        }
    }

    #[test]
    fn ptx_serves_later_devices_if_the_driver_reads_it() {
        let fields = "cuda = '12.6'\nmachine_code = [80]\nptx = [80]";
        let cases = [
            ("12.6,sm_90", None),
            // CUDA 12.5 and 12.6 share one version of PTX.
            ("12.5,sm_90", None),
            ("12.4,sm_90", Some(90)),
            ("12.6,sm_75", Some(75)),
        ];
        for (target, expected) in cases {
            assert_eq!(unserved(fields, target), expected, "{target}");
        }
    }

    #[test]
    fn code_that_was_not_read_rules_out_nothing() {
        assert_eq!(unserved("cuda = '12.8'", "12.8,sm_50"), None);
        assert_eq!(unserved("machine_code = [80]", "12.8,sm_50"), None);
    }

    #[test]
    fn rows_are_grouped_by_project_and_oldest_first() {
        let mut projects = BTreeSet::new();
        for rows in FACTS.wheel_rows().chunk_by(|a, b| a.project == b.project) {
            let project = &rows[0].project;
            assert!(projects.insert(project), "{project}");
            assert!(rows.is_sorted_by_key(|row| numbers(&row.from)), "{project}");
        }
        assert!(!projects.is_empty());
    }

    #[test]
    fn wheel_indexes_follow_driver_and_device() {
        let cases = [
            ("13.0,h100", "cu130"),
            ("13.0,v100", "cu126"),
            ("12.4,rtx5090", "cu128"),
            ("11.4", "cu118"),
        ];
        for (target, folder) in cases {
            let target: Target = target.parse().unwrap();
            assert_eq!(
                FACTS.wheel_index(target.gpu().unwrap()).unwrap().folder,
                folder,
                "{target}"
            );
        }
    }

    #[test]
    fn all_indexes_that_run_are_listed_best_first() {
        let cases = [
            ("11.4,t4", "cu118 cu117 cu116 cu113 cu111 cu102"),
            ("13.0,k80", "cu118 cu117 cu116 cu113 cu111 cu102"),
            (
                "12.4,a100",
                "cu126 cu128 cu124 cu121 cu118 cu117 cu116 cu113 cu111 cu129 cu102",
            ),
            (
                "12.9,rtx5090",
                "cu128 cu129 cu126 cu124 cu121 cu118 cu117 cu116 cu113 cu111 cu102",
            ),
            ("10.1", ""),
        ];
        for (target, expected) in cases {
            let target: Target = target.parse().unwrap();
            let indexes = FACTS.wheel_indexes_for(target.gpu().unwrap());
            let folders: Vec<&str> = indexes.iter().map(|index| index.folder.as_str()).collect();
            assert_eq!(folders.join(" "), expected, "{target}");
        }
    }

    #[test]
    fn only_a_listed_index_has_an_oldest_device() {
        let oldest = FACTS.oldest_device_of_index("cu130");
        assert_eq!(oldest, Some(Capability::new(7, 5)));
        assert_eq!(FACTS.oldest_device_of_index("cpu"), None);
    }
}
