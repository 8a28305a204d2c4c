//! conda's builds as the model sees them, without a solve: those of a channel, and those of a list.

use gpuenv_index::{Catalog, name_of_spec};
use gpuenv_model::{BuildFacts, CudaVersion, Flaw, Package, Target, Variant, facts::FACTS, fit};
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord, Subdir};

use crate::{
    candidates::{
        evidence::{Evidence, says_cpu},
        ids::BuildId,
        package::InstalledRecords,
        pool::CandidatePool,
    },
    graph::{name_of, shortest_chain},
    kinds::Kinds,
    policy::{constraints::picks_variant, machine::Machine},
    problem::Problem,
    solution::{Choice, Solution},
    spec::Spec,
};

/// A build that [`search()`] found.
#[derive(Debug)]
pub struct Listed {
    pub record: RepoDataRecord,
    pub variant: Variant,
    pub toolkit: Option<CudaVersion>,
    /// Why it cannot be used on the target.
    pub flaw: Option<Flaw>,
}

/// The builds that match the specs, oldest first.
pub fn search(
    catalog: &Catalog<'_>,
    specs: &[Spec],
    target: &Target,
    virtual_packages: &[GenericVirtualPackage],
) -> Vec<Listed> {
    let installed = InstalledRecords::new(&[]);
    let problem = Problem::new(Vec::new(), target.clone(), virtual_packages.to_vec());
    let pool = CandidatePool::new(catalog, &installed).for_target(target);
    let machine = Machine::new(&pool, &problem);

    let mut found = Vec::new();
    for spec in specs {
        let Some(name) = pool.find(&spec.name) else {
            continue;
        };
        let variants = pool.variants(name);
        for id in pool.matching_spec(name, &spec.matcher).into_iter().rev() {
            let fit = fit(&spec.name, &facts_with_demands(&machine, id), target);
            let lacks_gpu = fit
                .flaw()
                .filter(|flaw| matches!(flaw, Flaw::NoGpu | Flaw::OtherVendor(_)))
                .cloned();
            found.extend(pool.record(id).map(|record| Listed {
                record,
                variant: variants[id.index],
                toolkit: pool.class(id).toolkit,
                flaw: fit.failure().or(lacks_gpu),
            }));
        }
    }
    found
}

/// The machine that a list of records is to run on.
pub struct System<'a> {
    pub platform: Subdir,
    pub target: &'a Target,
    pub virtual_packages: &'a [GenericVirtualPackage],
}

/// One package for each record, in their order. `specs` are what was asked for.
pub fn audited(records: &[RepoDataRecord], specs: &[Spec], system: &System<'_>) -> Vec<Package> {
    let catalog = Catalog::default();
    let installed = InstalledRecords::new(records);
    let problem = Problem::new(
        specs.to_vec(),
        system.target.clone(),
        system.virtual_packages.to_vec(),
    );
    let pool = CandidatePool::new(&catalog, &installed);
    let machine = Machine::new(&pool, &problem);
    let kinds = Kinds::of(records);
    let main: Vec<_> = records
        .iter()
        .filter(|record| {
            is_framework(name_of(record)) || specs.iter().any(|spec| spec.name == name_of(record))
        })
        .collect();

    let describe = |record: &RepoDataRecord| {
        let name = name_of(record);
        let id = pool.find(name).and_then(|name| pool.installed(name));
        let mut facts = id
            .map(|id| facts_with_demands(&machine, id))
            .unwrap_or_default();
        // A build that is CUDA only through a dependency has no limits of its own.
        if id.is_some_and(|id| matches!(pool.class(id).evidence, Evidence::Through(_))) {
            facts.oldest_toolkit = None;
        }
        facts.variant = kinds.get(name).variant;
        facts.unmet_demand = other_platform(record, system.platform).or(facts.unmet_demand);
        let is_asked_for_plainly = specs
            .iter()
            .any(|spec| spec.name == name && !picks_variant(spec));
        Package {
            name: name.to_owned(),
            label: format!("{name} {}", record.package_record.version),
            facts,
            is_essential: main
                .iter()
                .any(|main| *main == record || is_own_library(record, main)),
            should_use_gpu: (is_framework(name) || is_asked_for_plainly)
                && !FACTS.packages.optional_extras.contains(name),
        }
    };
    records.iter().map(describe).collect()
}

/// A framework's library, such as `libxgboost`, counts as the framework.
fn is_framework(name: &str) -> bool {
    let name = name.trim_start_matches("lib");
    FACTS
        .packages
        .frameworks
        .iter()
        .any(|framework| framework == name)
}

/// Whether the package is released together with one that needs it, as libtorch is with pytorch.
fn is_own_library(library: &RepoDataRecord, user: &RepoDataRecord) -> bool {
    user.package_record.version == library.package_record.version
        && user
            .package_record
            .depends
            .iter()
            .any(|spec| name_of_spec(spec) == name_of(library))
}

fn other_platform(record: &RepoDataRecord, platform: Subdir) -> Option<Flaw> {
    let subdir = record.package_record.subdir.as_str();
    let fits = [platform.as_str(), Subdir::NoArch.as_str(), ""].contains(&subdir);
    (!fits).then(|| Flaw::System(format!("is for {subdir}, not {platform}")))
}

/// The solver meets dependencies on virtual packages as it goes. Without a solve they are facts.
fn facts_with_demands(machine: &Machine<'_>, id: BuildId) -> BuildFacts {
    let mut facts = machine.facts(id);
    if facts.unmet_demand.is_none() {
        let mut demands = machine
            .pool
            .depends(id)
            .filter(|dependency| dependency.is_virtual() && !dependency.is_conditional());
        facts.unmet_demand = demands
            .find_map(|dependency| machine.unmet_dependency(dependency))
            .map(|cause| cause.to_flaw());
    }
    facts
}

impl Solution {
    /// Whether one of the `stated` specs asks for a build without CUDA, of this package or of one that
    /// depends on it.
    pub fn is_variant_stated(&self, package: &str, stated: &[Spec]) -> bool {
        // A build string says nothing of the variant unless its package has several.
        let names_other_variant = |spec: &Spec| {
            let is_other_variant = |choice: &Choice| {
                choice.name == spec.name
                    && choice.variant != Variant::CUDA
                    && choice.variant != Variant::ROCM
            };
            picks_variant(spec)
                && (says_cpu(&spec.name) || self.choices.iter().any(is_other_variant))
        };
        stated.iter().any(|spec| {
            names_other_variant(spec)
                && shortest_chain(&self.records, &spec.name, package).is_some()
        })
    }
}
