//! The packages of the catalog and of the environment, decoded only when something asks for them.

use std::cell::{OnceCell, RefCell};

use elsa::FrozenVec;
use gpuenv_index::{Catalog, name_of_spec};
use gpuenv_model::{Target, Variant};
use rattler_conda_types::{RepoDataRecord, Version};
use rustc_hash::FxHashMap;

use crate::candidates::{
    class::Classifying,
    dependency::Dependency,
    ids::{BuildId, DependencyId, NameId},
    package::{Build, DecodedBlock, EncodedBlock, InstalledRecords, Package},
};

/// Every build that a solve could choose.
pub(crate) struct CandidatePool<'a> {
    catalog: &'a Catalog<'a>,
    installed_records: &'a InstalledRecords<'a>,
    /// Sorted, and indexed by `NameId`.
    names: Vec<&'a str>,
    /// Indexed by `NameId`.
    packages: Vec<OnceCell<Package<'a>>>,
    /// Indexed by `DependencyId`. It can grow while its items are borrowed.
    dependencies: FrozenVec<Box<Dependency>>,
    dependency_ids: RefCell<FxHashMap<String, DependencyId>>,
    /// The cache of `may_be_cuda`, indexed by `NameId`.
    pub(super) reaches_cuda: OnceCell<Vec<bool>>,
    pub(super) classifying: RefCell<Classifying>,
    /// The kind of build that counts as a GPU build. It is CUDA unless the target has another vendor's GPU.
    pub gpu_variant: Variant,
}

impl<'a> CandidatePool<'a> {
    pub(crate) fn new(
        catalog: &'a Catalog<'a>,
        installed_records: &'a InstalledRecords<'a>,
    ) -> Self {
        let mut names: Vec<_> = catalog.names().chain(installed_records.names()).collect();
        names.sort_unstable();
        names.dedup();
        Self {
            catalog,
            installed_records,
            packages: names.iter().map(|_| OnceCell::new()).collect(),
            names,
            dependencies: FrozenVec::new(),
            dependency_ids: RefCell::default(),
            reaches_cuda: OnceCell::new(),
            classifying: RefCell::default(),
            gpu_variant: Variant::CUDA,
        }
    }

    pub(crate) fn for_target(self, target: &Target) -> Self {
        Self {
            gpu_variant: target.gpu_variant().unwrap_or(Variant::CUDA),
            ..self
        }
    }

    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = NameId> + use<> {
        (0..self.names.len()).map(NameId)
    }

    pub(crate) fn find(&self, name: &str) -> Option<NameId> {
        self.names.binary_search(&name).ok().map(NameId)
    }

    pub(crate) fn name(&self, id: NameId) -> &'a str {
        self.names[id.0]
    }

    /// The blocks of a name, with the installed record last.
    pub(super) fn encoded_blocks(
        &self,
        name: NameId,
    ) -> impl Iterator<Item = EncodedBlock<'a>> + use<'a> {
        let name = self.name(name);
        let from_channels = self
            .catalog
            .blocks(name)
            .map(|(source, bytes)| EncodedBlock {
                source: Some(source),
                bytes,
            });
        let installed = self
            .installed_records
            .get(name)
            .map(|installed| EncodedBlock {
                source: None,
                bytes: installed.block.as_slice(),
            });
        from_channels.chain(installed)
    }

    fn installed_record(&self, name: NameId) -> Option<&'a RepoDataRecord> {
        let installed = self.installed_records.get(self.name(name))?;
        Some(installed.record)
    }

    fn installed_channel(&self, name: NameId) -> Option<&'a str> {
        self.installed_record(name)?.channel.as_deref()
    }

    pub(crate) fn package(&self, name: NameId) -> &Package<'a> {
        self.packages[name.0].get_or_init(|| {
            let blocks = self.encoded_blocks(name);
            Package::load(
                name,
                blocks,
                &self.catalog.sources,
                self.installed_channel(name),
            )
        })
    }

    /// The builds of a name, newest first.
    pub(crate) fn builds(&self, name: NameId) -> impl Iterator<Item = BuildId> + use<> {
        (0..self.package(name).builds.len()).map(move |index| BuildId { name, index })
    }

    pub(crate) fn build(&self, id: BuildId) -> &Build<'a> {
        &self.package(id.name).builds[id.index]
    }

    pub(crate) fn installed(&self, name: NameId) -> Option<BuildId> {
        // Looking for the record first spares decoding a package that is not installed.
        self.installed_record(name)?;
        let index = self.package(name).installed?;
        Some(BuildId { name, index })
    }

    /// How many versions of the package are newer than this build.
    pub(crate) fn age(&self, id: BuildId) -> usize {
        self.build(id).age
    }

    /// The place of the build's channel in the order of priority, where zero is the highest.
    pub(crate) fn priority(&self, id: BuildId) -> u16 {
        self.build(id).priority
    }

    pub(crate) fn version(&self, id: BuildId) -> &Version {
        &self.package(id.name).versions[self.age(id)]
    }

    fn block_of(&self, id: BuildId) -> &DecodedBlock<'a> {
        &self.package(id.name).blocks[self.build(id).block_index]
    }

    pub(crate) fn version_text(&self, id: BuildId) -> &'a str {
        self.block_of(id).contents.versions[self.build(id).listing.version as usize]
    }

    /// The name and version, as in "pytorch 2.10.0".
    pub(crate) fn label(&self, id: BuildId) -> String {
        format!("{} {}", self.name(id.name), self.version_text(id))
    }

    pub(crate) fn channel(&self, id: BuildId) -> &'a str {
        match self.block_of(id).source {
            Some(source) => &self.catalog.sources[source].channel,
            None => self.installed_channel(id.name).unwrap_or_default(),
        }
    }

    /// The build's whole record. `None` when its file name is not one that conda allows.
    pub(crate) fn record(&self, id: BuildId) -> Option<RepoDataRecord> {
        let block = self.block_of(id);
        match block.source {
            Some(source) if self.installed(id.name) != Some(id) => {
                let listing = &self.build(id).listing;
                let source = &self.catalog.sources[source];
                block.contents.record(self.name(id.name), listing, source)
            }
            _ => self.installed_record(id.name).cloned(),
        }
    }

    /// The one `Dependency` with this text, so that all builds share what is known about it.
    pub(crate) fn intern(&self, text: &str) -> &Dependency {
        if let Some(id) = self.dependency_ids.borrow().get(text) {
            return self.dependency(*id);
        }
        let id = DependencyId(self.dependencies.len());
        let name = self.find(name_of_spec(text));
        self.dependency_ids.borrow_mut().insert(text.to_owned(), id);
        self.dependencies
            .push_get(Box::new(Dependency::new(id, text, name)))
    }

    pub(crate) fn dependency(&self, id: DependencyId) -> &Dependency {
        &self.dependencies[id.0]
    }

    /// The dependency at a position in a block's specs.
    fn dependency_in(&self, block: &DecodedBlock<'_>, position: usize) -> &Dependency {
        let known_id = &block.dependency_ids[position];
        if let Some(id) = known_id.get() {
            return self.dependency(id);
        }
        let dependency = self.intern(block.contents.specs[position]);
        known_id.set(Some(dependency.id));
        dependency
    }

    pub(crate) fn depends(&self, id: BuildId) -> impl Iterator<Item = &Dependency> {
        let block = self.block_of(id);
        let positions = self.build(id).listing.depends();
        positions.map(move |position| self.dependency_in(block, position))
    }

    pub(crate) fn constrains(&self, id: BuildId) -> impl Iterator<Item = &Dependency> {
        let block = self.block_of(id);
        let positions = self.build(id).listing.constrains();
        positions.map(move |position| self.dependency_in(block, position))
    }
}
