//! Chooses the PyTorch wheel index for a GPU.

use std::cmp::Reverse;

use crate::{
    facts::{Facts, WheelIndex},
    gpu::Gpu,
    version::{Capability, CudaVersion},
};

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
    use crate::{facts::FACTS, target::Target, version::Capability};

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
