//! What the target machine rules out: by its driver, its devices and its virtual packages.

use gpuenv_model::{BuildFacts, Capability, CudaRange, CudaVersion, Flaw, Gpu, facts::FACTS, fit};
use rattler_conda_types::{GenericVirtualPackage, Version};

use crate::{
    candidates::{
        dependency::{DEVICE, DRIVER, Dependency},
        evidence::Evidence,
        ids::BuildId,
        pool::CandidatePool,
    },
    cuda_range::{major_minor, range_of_spec},
    policy::cause::Cause,
    problem::Problem,
};

/// The machine that a problem is for, as a judge of the pool's builds.
pub(crate) struct Machine<'a> {
    pub pool: &'a CandidatePool<'a>,
    problem: &'a Problem,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(pool: &'a CandidatePool<'a>, problem: &'a Problem) -> Self {
        Self { pool, problem }
    }

    pub(crate) fn gpu(&self) -> Option<&'a Gpu> {
        self.problem.target.gpu()
    }

    /// The toolkits with which a build runs on the target.
    pub(crate) fn usable_range(&self, id: BuildId) -> CudaRange {
        let mut range = self.pool.class(id).range;
        if let Some(gpu) = self.gpu()
            && range != CudaRange::ANY
        {
            range.high = range.high.min(gpu.newest_toolkit());
            if self.hands_ptx_to_driver(id) {
                range.high = range.high.min(gpu.driver);
            }
        }
        range
    }

    /// A driver cannot read the PTX of a newer toolkit, even within its own major version.
    fn hands_ptx_to_driver(&self, id: BuildId) -> bool {
        let name = self.pool.name(id.name);
        FACTS.packages.hands_ptx_to_driver.contains(name)
    }

    /// What keeps the build itself from running on the target's driver and devices.
    pub(crate) fn hardware_obstacle(&self, id: BuildId) -> Option<Cause> {
        self.problem.target.gpu_variant()?;
        if let Some(flaw) = fit(
            self.pool.name(id.name),
            &self.facts(id),
            &self.problem.target,
        )
        .failure()
        {
            return Some(Cause::of_flaw(flaw));
        }
        let class = self.pool.class(id);
        self.pool
            .is_for_gpu(id)
            .then(|| self.kernel_check_obstacle(id, class.toolkit))?
    }

    /// What the build's record says of the machines that it runs on.
    pub(crate) fn facts(&self, id: BuildId) -> BuildFacts {
        let class = self.pool.class(id);
        let mut facts = BuildFacts {
            variant: class.evidence.variant(),
            unmet_demand: self.gpu().and_then(|gpu| self.board_obstacle(id, gpu)),
            ..BuildFacts::default()
        };
        if class.is_cuda() {
            facts.toolkit = class.toolkit;
            facts.oldest_toolkit =
                Some(self.oldest_toolkit(id)).filter(|toolkit| *toolkit != CudaVersion::MIN);
            facts.hands_ptx_to_driver = self.hands_ptx_to_driver(id);
            facts.is_library = class.evidence == Evidence::PartOfCuda;
            facts.device_floor = self.device_floor(id);
        }
        facts
    }

    /// A part of the toolkit that states no range still belongs to the CUDA in its own version.
    fn oldest_toolkit(&self, id: BuildId) -> CudaVersion {
        let class = self.pool.class(id);
        if class.evidence == Evidence::PartOfCuda && class.range == CudaRange::ANY {
            let own = major_minor(self.pool.version(id));
            if FACTS.packages.is_numbered_part(self.pool.name(id.name)) && FACTS.is_release(own) {
                return own;
            }
        }
        class.range.low
    }

    /// The cause, if the build is for Arm servers and the target is a Jetson, or the reverse.
    fn board_obstacle(&self, id: BuildId, gpu: &Gpu) -> Option<Flaw> {
        let jetson = &FACTS.jetson;
        let is_mutex = self.pool.name(id.name) == jetson.package;
        let is_jetson = gpu.is_jetson();
        let is_for_jetson = is_mutex && self.pool.build(id).listing.build.contains(&jetson.build);
        let clause = if is_jetson && gpu.driver.major == jetson.cuda_major {
            let is_for_servers = if is_mutex {
                !is_for_jetson
            } else {
                self.rules_out_jetson(id)
            };
            if !is_for_servers {
                return None;
            }
            "is for Arm servers, and the target is a Jetson"
        } else if is_for_jetson && !is_jetson && !gpu.devices.is_empty() {
            "is for a Jetson, and the target is none"
        } else {
            return None;
        };
        // A spec that names the build knows better.
        let mut specs = self.problem.specs.iter();
        if specs.any(|spec| spec.name == jetson.package && spec.matcher.build.is_some()) {
            return None;
        }
        Some(Flaw::Device(clause.into()))
    }

    /// A `constrains` entry would bind nothing here, since no one asks for the package it is about.
    fn rules_out_jetson(&self, id: BuildId) -> bool {
        let jetson = &FACTS.jetson;
        self.pool
            .constrains(id)
            .filter(|entry| entry.name_text() == jetson.package)
            .filter_map(|entry| entry.matcher()?.build.as_ref())
            .any(|build| !build.matches(&jetson.build))
    }

    /// Some libraries drop old devices sooner than the toolkit does.
    fn device_floor(&self, id: BuildId) -> Option<Capability> {
        let floors = FACTS.device_floors.iter().filter(|floor| {
            floor.packages.contains(self.pool.name(id.name))
                && floor
                    .from
                    .parse::<Version>()
                    .is_ok_and(|first| *self.pool.version(id) >= first)
        });
        floors.map(|floor| floor.capability).max()
    }

    /// The cause, if an earlier kernel check rejected the build or gave up on its package.
    fn kernel_check_obstacle(&self, id: BuildId, toolkit: Option<CudaVersion>) -> Option<Cause> {
        let name = self.pool.name(id.name);
        let version = self.pool.version_text(id);
        for rejection in &self.problem.rejections {
            if rejection.covers(name, version, toolkit) {
                return Some(Cause::device(rejection.reason.clone()));
            }
        }
        if self.problem.given_up.contains(name) {
            return Some(Cause::Untried);
        }
        None
    }

    /// Checks a `depends` entry on a virtual package, which fails if the package is absent.
    pub(crate) fn unmet_dependency(&self, dependency: &Dependency) -> Option<Cause> {
        match self.virtual_package(dependency) {
            Some(package) if admits(dependency, package) => None,
            present => Some(self.cause_of_mismatch(dependency, present)),
        }
    }

    /// Checks a `constrains` entry on a virtual package, which holds if the package is absent.
    pub(crate) fn unmet_constraint(&self, entry: &Dependency) -> Option<Cause> {
        let package = self.virtual_package(entry)?;
        if admits(entry, package) {
            return None;
        }
        Some(self.cause_of_mismatch(entry, Some(package)))
    }

    fn virtual_package(&self, dependency: &Dependency) -> Option<&'a GenericVirtualPackage> {
        let name = dependency.name_text();
        self.problem
            .virtual_packages
            .iter()
            .find(|package| package.name.as_normalized() == name)
    }

    fn cause_of_mismatch(
        &self,
        dependency: &Dependency,
        present: Option<&GenericVirtualPackage>,
    ) -> Cause {
        let spec = dependency.text.clone();
        let needed = match dependency.version_spec() {
            Some(version) => range_of_spec(version).low,
            None => CudaVersion::MIN,
        };
        match (dependency.name_text(), self.gpu()) {
            (DRIVER, None) => Cause::NoGpu,
            (DRIVER, Some(gpu)) if needed > gpu.driver => Cause::Driver(needed),
            (DEVICE, Some(gpu)) if gpu.devices.is_empty() => Cause::Device {
                clause: format!(
                    "needs a device with `{spec}`, and the target names none, \
                     as `--gpu {},a100` would",
                    gpu.driver
                ),
                spec: Some(spec),
            },
            (DEVICE, _) => Cause::Device {
                clause: format!("needs a device with `{spec}`"),
                spec: Some(spec),
            },
            _ => Cause::Virtual {
                spec,
                present: present.map(describe_present),
            },
        }
    }
}

/// `__archspec` always has version 1, and names the processor in its build string.
fn describe_present(package: &GenericVirtualPackage) -> String {
    match package.build_string.as_str() {
        "" | "0" => package.version.to_string(),
        processor => processor.to_owned(),
    }
}

fn admits(dependency: &Dependency, package: &GenericVirtualPackage) -> bool {
    let Some(matcher) = dependency.matcher() else {
        return true;
    };
    let version = matcher.version.as_ref();
    let build = matcher.build.as_ref();
    version.is_none_or(|wanted| wanted.matches(&package.version))
        && build.is_none_or(|wanted| wanted.matches(package.build_string.as_str()))
}
