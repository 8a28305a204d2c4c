//! Which builds are CUDA builds, judged by their own fields and by what their dependencies force.

use gpuenv_index::Block;
use gpuenv_model::facts::FACTS;
use gpuenv_model::{Accelerator, Variant, rocm::ROCM};

use crate::candidates::{
    class::Class,
    dependency::{CudaOnly, DRIVER, Dependency, MAX_DEPTH},
    evidence::{CudaDependency, Evidence, RecordFields, is_cuda_flag, is_cuda_part, says_cuda},
    ids::{BuildId, NameId},
    pool::CandidatePool,
};

impl CandidatePool<'_> {
    pub(crate) fn class(&self, id: BuildId) -> Class {
        if let Some(class) = self.build(id).class.get() {
            return *class;
        }
        let (depth, assumptions) = {
            let mut state = self.classifying.borrow_mut();
            if let Some(&assumed) = state
                .provisional
                .get(&id)
                .or((state.depth > MAX_DEPTH).then_some(&Class::NEUTRAL))
            {
                state.assumptions += 1;
                return assumed;
            }
            state.provisional.insert(id, Class::NEUTRAL);
            state.depth += 1;
            (state.depth, state.assumptions)
        };
        let class = self.classify(id);
        if self.classifying.borrow().assumptions == assumptions {
            self.classifying.borrow_mut().provisional.remove(&id);
            self.build(id).class.get_or_init(|| class);
        } else {
            self.classifying.borrow_mut().provisional.insert(id, class);
            if depth == 1 {
                self.settle_cycle();
            }
        }
        self.classifying.borrow_mut().depth -= 1;
        self.build(id).class.get().copied().unwrap_or(class)
    }

    /// Classifies the builds of a dependency cycle again until none changes, so that it does not
    /// matter which of them was asked about first.
    fn settle_cycle(&self) {
        for _ in 0..MAX_DEPTH {
            let before = self.classifying.borrow().provisional.clone();
            for &id in before.keys() {
                let class = self.classify(id);
                self.classifying.borrow_mut().provisional.insert(id, class);
            }
            if self.classifying.borrow().provisional == before {
                break;
            }
        }
        for (id, class) in std::mem::take(&mut self.classifying.borrow_mut().provisional) {
            self.build(id).class.get_or_init(|| class);
        }
    }

    pub(crate) fn is_cuda(&self, id: BuildId) -> bool {
        self.class(id).is_cuda()
    }

    /// Whether the build is for the kind of GPU that the pool is asked about.
    pub(crate) fn is_for_gpu(&self, id: BuildId) -> bool {
        self.class(id).evidence.variant() == self.gpu_variant
    }

    /// Whether the package has a choice to make. CUDA builds count on any target, since they have to be avoided.
    pub(crate) fn has_gpu_builds(&self, name: NameId) -> bool {
        self.may_be_cuda(name)
            && self
                .builds(name)
                .any(|id| self.is_cuda(id) || self.is_for_gpu(id))
    }

    /// Whether some CUDA build satisfies the dependency.
    pub(crate) fn admits_cuda(&self, dependency: &Dependency) -> bool {
        self.may_admit_cuda(dependency)
            && self.matching(dependency).iter().any(|id| self.is_cuda(*id))
    }

    /// False for the many names that cannot have a CUDA build, which spares reading their specs.
    pub(crate) fn may_be_cuda(&self, name: NameId) -> bool {
        // No such shortcut is kept for ROCm's builds.
        if self.gpu_variant != Variant::CUDA {
            return true;
        }
        let reaches_cuda = self
            .reaches_cuda
            .get_or_init(|| self.find_names_that_reach_cuda());
        reaches_cuda[name.0]
    }

    /// False for a dependency on a name that cannot have a CUDA build.
    pub(super) fn may_admit_cuda(&self, dependency: &Dependency) -> bool {
        dependency.name.is_some_and(|name| self.may_be_cuda(name))
    }

    /// For each name, whether it or anything that it depends on shows a sign of CUDA.
    fn find_names_that_reach_cuda(&self) -> Vec<bool> {
        let mut dependents: Vec<Vec<NameId>> = vec![Vec::new(); self.names().len()];
        let mut pending = Vec::new();
        for name in self.names() {
            let mut shows_cuda = is_cuda_part(self.name(name));
            for block in self.encoded_blocks(name) {
                for dependency in Block::dependency_names(block.bytes).unwrap_or_default() {
                    if dependency == DRIVER {
                        shows_cuda = true;
                    } else if let Some(needed) = self.find(dependency) {
                        dependents[needed.0].push(name);
                    } else {
                        shows_cuda |= is_cuda_part(dependency);
                    }
                }
                shows_cuda = shows_cuda || any_listing_says_cuda(block.bytes);
            }
            if shows_cuda {
                pending.push(name);
            }
        }

        let mut reaches_cuda = vec![false; dependents.len()];
        while let Some(name) = pending.pop() {
            if !reaches_cuda[name.0] {
                reaches_cuda[name.0] = true;
                pending.append(&mut dependents[name.0]);
            }
        }
        reaches_cuda
    }

    fn classify(&self, id: BuildId) -> Class {
        let may_be_cuda = self.may_be_cuda(id.name);
        let mut fields = self.fields_without_depends(id);
        if may_be_cuda {
            fields.cuda_depends = self.cuda_depends(id);
        }
        let mut class = Class {
            evidence: fields.evidence(may_be_cuda && is_cuda_part(fields.name)),
            needs_runtime: fields.needs_runtime(),
            mentions_cuda: !fields.cuda_depends.is_empty(),
            ..Class::NEUTRAL
        };
        if self.gpu_variant == Variant::ROCM
            && class.evidence == Evidence::Nothing
            && self
                .depends(id)
                .any(|dependency| ROCM.runtime.contains(dependency.name_text()))
        {
            class.evidence = Evidence::Says(Accelerator::Rocm);
        }
        if !may_be_cuda || class.evidence == Evidence::SaysCpu {
            return class;
        }

        let own_range = if class.is_cuda() {
            fields.range()
        } else {
            None
        };
        if class.evidence.is_weak() || own_range.is_none() {
            self.add_what_dependencies_force(id, &mut class);
        }
        if let Some(range) = own_range {
            class.range = range;
            class.toolkit = fields.toolkit(range);
        }
        class
    }

    fn fields_without_depends(&self, id: BuildId) -> RecordFields<'_> {
        let listing = &self.build(id).listing;
        RecordFields {
            name: self.name(id.name),
            version: self.version(id),
            build: listing.build,
            features: listing.features,
            has_cuda_flag: listing.flag_list().any(is_cuda_flag),
            cuda_depends: Vec::new(),
        }
    }

    /// The build's unconditional dependencies on the driver and on CUDA's own packages.
    fn cuda_depends(&self, id: BuildId) -> Vec<CudaDependency<'_>> {
        let mut found = Vec::new();
        for dependency in self.depends(id) {
            let on_driver = dependency.is_virtual() && dependency.name_text() == DRIVER;
            if (dependency.on_cuda_part || on_driver) && !dependency.is_conditional() {
                found.push(CudaDependency {
                    name: dependency.name_text(),
                    version: dependency.version_spec(),
                });
            }
        }
        found
    }

    /// Takes evidence, range and toolkit from the dependencies that only CUDA builds satisfy.
    fn add_what_dependencies_force(&self, id: BuildId, class: &mut Class) {
        let marker = FACTS.packages.version_marker.as_str();
        for dependency in self.depends(id) {
            if dependency.is_conditional() || dependency.name_text() == marker {
                continue;
            }
            let Some(forced) = self.cuda_only(dependency) else {
                continue;
            };
            if class.evidence.is_weak() {
                class.evidence = Evidence::Through(dependency.id);
            }
            class.range = class.range.intersect(forced.range).unwrap_or(class.range);
            class.toolkit = class.toolkit.max(forced.toolkit);
        }
    }

    /// `None` unless builds satisfy the dependency and all of them are CUDA builds.
    fn cuda_only(&self, dependency: &Dependency) -> Option<CudaOnly> {
        if let Some(known) = dependency.cuda_only.get() {
            return *known;
        }
        // A cycle can lead back to this cell, so the work is done outside `get_or_init`.
        let assumptions = self.classifying.borrow().assumptions;
        let found = self.find_cuda_only(dependency);
        if self.classifying.borrow().assumptions != assumptions {
            return found;
        }
        *dependency.cuda_only.get_or_init(|| found)
    }

    fn find_cuda_only(&self, dependency: &Dependency) -> Option<CudaOnly> {
        if !self.may_admit_cuda(dependency) {
            return None;
        }
        let mut common: Option<CudaOnly> = None;
        for id in self.matching(dependency) {
            let class = self.class(*id);
            if !class.is_cuda() {
                return None;
            }
            let so_far = common.get_or_insert(CudaOnly {
                range: class.range,
                toolkit: class.toolkit,
            });
            so_far.range = so_far.range.hull(class.range);
            if so_far.toolkit != class.toolkit {
                so_far.toolkit = None;
            }
        }
        common
    }
}

fn any_listing_says_cuda(bytes: &[u8]) -> bool {
    let Ok(block) = Block::decode(bytes) else {
        return false;
    };
    block.listings.iter().any(|listing| {
        says_cuda(listing.build) || says_cuda(listing.features) || says_cuda(listing.flags)
    })
}
