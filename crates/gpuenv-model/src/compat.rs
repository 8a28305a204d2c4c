//! NVIDIA's forward-compatibility libraries, with which an old driver runs a newer CUDA.
//!
//! Each release of them works only on some driver *branches*, such as 550, and only on data-centre
//! and professional cards.

use crate::{
    facts::{CompatRelease, FACTS, Names},
    gpu::Gpu,
    target::Target,
    version::CudaVersion,
};

impl CompatRelease {
    /// Whether its library belongs on the loader's path of a host with this driver branch. A newer
    /// host would refuse it, and one of its own branch has no need of it.
    pub fn serves(&self, branch: u32) -> bool {
        self.branches.contains(&branch) && FACTS.cuda_of_driver_branch(branch) < Some(self.cuda)
    }

    pub fn of_version(version: &str) -> Option<&'static Self> {
        let numbers =
            |text: &str| Vec::from_iter(text.split('.').map(|number| number.parse::<u32>().ok()));
        FACTS
            .compat
            .releases
            .iter()
            .find(|release| numbers(&release.version) == numbers(version))
    }

    /// The newest release for the branch that reports this CUDA version.
    pub fn for_driver(driver: CudaVersion) -> Option<&'static Self> {
        let branch = FACTS.branch_of(driver)?;
        FACTS
            .compat
            .releases
            .iter()
            .rfind(|release| release.serves(branch))
    }
}

impl Target {
    /// The same machine with the newest library that serves its driver, if there is one.
    #[must_use]
    pub fn with_compat(self) -> Self {
        match self {
            Self::Cuda(gpu) if gpu.host_driver.is_none() && !gpu.is_jetson() => {
                match CompatRelease::for_driver(gpu.driver) {
                    Some(release) => Self::Cuda(Gpu {
                        host_driver: Some(gpu.driver),
                        driver: release.cuda,
                        ..gpu
                    }),
                    None => Self::Cuda(gpu),
                }
            }
            other => other,
        }
    }

    #[must_use]
    pub fn without_compat(self) -> Self {
        match self {
            Self::Cuda(gpu) => {
                Self::Cuda(Gpu::new(gpu.host_driver.unwrap_or(gpu.driver), gpu.devices))
            }
            other => other,
        }
    }

    /// The library that the target counts on.
    pub fn compat(&self) -> Option<&'static CompatRelease> {
        let gpu = self.gpu().filter(|gpu| gpu.host_driver.is_some())?;
        FACTS
            .compat
            .releases
            .iter()
            .find(|release| release.cuda == gpu.driver)
    }
}

/// Whether this is the name of a GeForce card, on which the libraries refuse to work.
pub fn is_consumer_card(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace([' ', '-', '_'], "");
    let cards: &Names = &FACTS.compat.consumer_cards;
    cards.contains(name.trim_start_matches("nvidia"))
}
