//! Gets everything that a plan installs into the cache.

use std::collections::HashMap;

use gpuenv_model::Target;
use gpuenv_prefix::{EarlyLinker, LinkMode};
use gpuenv_store::{CachedPackage, CachedWheel, PackageCache, WheelFile};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;
use url::Url;

use super::hold::Hold;
use crate::{
    engine::Engine,
    error::Result,
    fetching::{get_or_download, get_or_download_wheels},
    plan::{Plan, Proposal},
    request::ApplyOptions,
};

/// What a plan installs, ready to be linked.
#[derive(Default)]
pub(super) struct Fetched {
    /// One for each record that the plan links, in their order.
    pub packages: Vec<CachedPackage>,
    /// Where each of them came from.
    urls: Vec<Url>,
    pub early_linker: Option<EarlyLinker>,
    /// One for each wheel that the plan links, in their order.
    pub wheels: Vec<CachedWheel>,
}

impl Fetched {
    /// The same packages in the order of `records`, or `None` if those are other files.
    fn reordered_for(self, records: &[RepoDataRecord]) -> Option<Self> {
        if self.urls.len() != records.len() {
            return None;
        }
        let mut by_url: HashMap<_, _> = self.urls.into_iter().zip(self.packages).collect();
        let packages = records
            .iter()
            .map(|record| by_url.remove(&record.url))
            .collect::<Option<_>>()?;
        Some(Self {
            packages,
            urls: urls_of(records),
            ..self
        })
    }
}

fn urls_of(records: &[RepoDataRecord]) -> Vec<Url> {
    records.iter().map(|record| record.url.clone()).collect()
}

/// It lasts from one plan to the next, so that no file is fetched or checked twice.
pub(super) struct Fetcher<'a> {
    engine: &'a Engine,
    hold: &'a Hold,
    options: ApplyOptions,
    fetched: Option<Fetched>,
    /// Opened when a plan first links something. Nothing can clean the cache from then on.
    cache: Option<PackageCache>,
    must_check_cache_first: bool,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(engine: &'a Engine, hold: &'a Hold, options: ApplyOptions) -> Self {
        Self {
            engine,
            hold,
            options,
            fetched: None,
            cache: None,
            must_check_cache_first: false,
        }
    }

    /// The packages and the wheels that the plan links and that no cache has.
    pub(super) fn uncached(&mut self, plan: &Plan) -> (Vec<RepoDataRecord>, Vec<WheelFile>) {
        let files = wheel_files(plan);
        if plan.changes.link.is_empty() && files.is_empty() {
            return (Vec::new(), Vec::new());
        }
        let cache = self
            .cache
            .get_or_insert_with(|| self.engine.package_cache());
        // What is put in afresh may be what has been found damaged.
        let wheels = plan.wheels.iter().flat_map(|wheels| &wheels.install);
        let replacing = wheels
            .filter(|wheel| wheel.earlier_use.is_some())
            .map(|wheel| &wheel.package.name);
        cache.suspects = plan.reinstall.iter().chain(replacing).cloned().collect();
        let packages = plan.changes.link.iter().filter(|record| !cache.has(record));
        let wheels = files.into_iter().filter(|file| !cache.has_wheel(file));
        (packages.cloned().collect(), wheels.cloned().collect())
    }

    /// From now on, every cached package is checked before it is handed out.
    pub(super) fn check_cache_first(&mut self) {
        self.must_check_cache_first = true;
        self.fetched = None;
    }

    pub(super) fn fetch(&mut self, proposal: &Proposal) -> Result<&Fetched> {
        let earlier = self
            .fetched
            .take()
            .and_then(|fetched| fetched.reordered_for(&proposal.plan.changes.link));
        let mut fetched = match earlier {
            Some(fetched) => fetched,
            None => self.fetch_packages(proposal)?,
        };
        fetched.wheels = self.fetch_wheels(&proposal.plan)?;
        fetched.packages.iter().for_each(CachedPackage::note_use);
        fetched.wheels.iter().for_each(CachedWheel::note_use);
        Ok(self.fetched.insert(fetched))
    }

    /// A cache that is filled for later use is often read-only by then, and could not note a check.
    pub(super) fn sync(&self) {
        if let (Some(cache), Some(fetched)) = (&self.cache, &self.fetched) {
            cache.sync(&fetched.packages, &fetched.wheels);
        }
    }

    fn fetch_packages(&self, proposal: &Proposal) -> Result<Fetched> {
        let records = &proposal.plan.changes.link;
        let Some(cache) = &self.cache else {
            return Ok(Fetched::default());
        };
        let urls = urls_of(records);
        if self.may_check_cache_later(proposal)
            && let Some(packages) = records
                .par_iter()
                .map(|record| cache.get_unchecked(record))
                .collect()
        {
            return Ok(Fetched {
                packages,
                urls,
                ..Fetched::default()
            });
        }
        let early_linker = self.early_linker(proposal);
        let packages = get_or_download(self.engine, cache, records, early_linker.as_ref())?;
        Ok(Fetched {
            packages,
            urls,
            early_linker,
            ..Fetched::default()
        })
    }

    /// A new environment's transaction can check the cache on a core that linking leaves idle.
    fn may_check_cache_later(&self, proposal: &Proposal) -> bool {
        // The kernel check would remember what it read in a damaged package.
        let reads_kernels = proposal.plan.target().is_some_and(Target::knows_devices);
        let makes_environment = self.hold.guard().is_some() && proposal.plan.installed.is_none();
        makes_environment
            && proposal.downloads.is_empty()
            && !reads_kernels
            && !self.must_check_cache_first
    }

    /// A new environment's files can be linked while its other packages still download.
    fn early_linker(&self, proposal: &Proposal) -> Option<EarlyLinker> {
        let link_mode = self.engine.link_mode(self.options.copy);
        if link_mode == LinkMode::Copy
            || proposal.plan.installed.is_some()
            || proposal.downloads.is_empty()
        {
            return None;
        }
        self.hold
            .guard()?
            .early_linker(&proposal.plan.changes.link, link_mode)
    }

    fn fetch_wheels(&self, plan: &Plan) -> Result<Vec<CachedWheel>> {
        let (Some(cache), Some(wheels)) = (&self.cache, &plan.wheels) else {
            return Ok(Vec::new());
        };
        let network = self
            .engine
            .wheel_network(Some(&plan.environment.prefix), &wheels.options)?;
        get_or_download_wheels(self.engine, cache, &network, &wheel_files(plan))
    }
}

fn wheel_files(plan: &Plan) -> Vec<&WheelFile> {
    plan.wheels
        .iter()
        .flat_map(|wheels| wheels.linked_files())
        .collect()
}
