//! The conda packages in the staging folder, as the wheels that follow them meet them.

use std::path::Path;

use gpuenv_store::{
    cache::contents::EntryKind,
    deletion::remove_tree,
    distribution::distribution_name,
    error::{Context, DiskError},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    changes::{WheelToLink, brings},
    clobber::{Claim, name_of},
    fault::step,
    layout::{Content, PackageLayout},
    moves,
    resolver::LinkResolver,
};
use crate::{environment::Environment, wheels::metadata_folder_in};

pub(super) struct StagedPackages<'a> {
    layouts: &'a [PackageLayout<'a>],
    /// The name of the package that owns each real path.
    owners: FxHashMap<&'a str, &'a str>,
    /// The packages that hold a distribution which a wheel replaces.
    replaced: FxHashSet<&'a str>,
    /// The paths that have been taken out of the staging folder again.
    dropped: FxHashSet<String>,
}

impl<'a> StagedPackages<'a> {
    /// Uninstalls from the staging folder each distribution that one of the wheels replaces, as
    /// pip would have if it had come later.
    pub(super) fn make_way_for(
        wheels: &[WheelToLink<'_>],
        layouts: &'a [PackageLayout<'a>],
        staging: &Path,
        site_packages: &Path,
    ) -> Result<Self, DiskError> {
        let mut owners: FxHashMap<&str, &str> = FxHashMap::default();
        let mut replaced: FxHashSet<&str> = FxHashSet::default();
        let mut replaced_metadata = FxHashSet::default();
        for layout in layouts {
            let name = name_of(layout.record);
            for file in &layout.files {
                if let Some(folder) = metadata_folder_in(&file.real_path, site_packages)
                    && distribution_name(folder).is_some_and(|found| brings(wheels, &found))
                {
                    replaced.insert(name);
                    replaced_metadata.insert(site_packages.join(folder));
                }
            }
            for file in &layout.files {
                // A file that is shared with a package which stays whole belongs to that one.
                let owner = owners.entry(file.real_path.as_str()).or_insert(name);
                if !replaced.contains(name) {
                    *owner = name;
                }
            }
        }

        let is_kept = |path: &str| {
            let owner = owners.get(path);
            owner.is_some_and(|owner| !replaced.contains(owner))
        };
        let staged = Environment::at(staging);
        let mut listed: Vec<String> = Vec::new();
        for metadata in &replaced_metadata {
            listed.extend(staged.files_to_uninstall(metadata));
        }
        listed.retain(|path| owners.contains_key(path.as_str()) && !is_kept(path));
        let dropped = moves::with_bytecode_and_emptied_folders(staging, listed, &is_kept);
        for path in moves::outermost(&dropped) {
            remove(&staging.join(path))?;
        }
        Ok(Self {
            layouts,
            owners,
            replaced,
            dropped,
        })
    }

    /// Tells the resolver of the symbolic links that are staged.
    pub(super) fn add_links_to(&self, resolver: &mut LinkResolver<'_>) {
        for file in self.layouts.iter().flat_map(|layout| &layout.files) {
            if let Content::Cached(entry) = file.content
                && let EntryKind::Link(target) = &entry.kind
                && !file.is_overridden
                && !self.dropped.contains(&file.real_path)
            {
                resolver.add_link(file.real_path.clone(), target);
            }
        }
    }

    /// What is still staged.
    pub(super) fn claims(&self) -> impl Iterator<Item = Claim<'_>> + Clone {
        let claims = self.layouts.iter().flat_map(PackageLayout::claims);
        claims.filter(|claim| !self.dropped.contains(claim.path))
    }

    /// The package whose file is staged at this real path.
    pub(super) fn owner_of(&self, path: &str) -> Option<&'a str> {
        if self.dropped.contains(path) {
            return None;
        }
        self.owners.get(path).copied()
    }

    pub(super) fn is_replaced(&self, package: &str) -> bool {
        self.replaced.contains(package)
    }
}

fn remove(path: &Path) -> Result<(), DiskError> {
    step(|| remove_tree(path)).during("remove", path)
}
