//! Builds the new wheels' files in the staging folder, on top of the conda packages' files.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use gpuenv_store::{
    cache::contents::hash_file,
    disk::check_space,
    error::{Context, DiskError},
    events::Events,
    interrupt,
    relative_path::parent,
};
use rattler::install::PythonInfo;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    changes::WheelToLink,
    clobber::{self, Clash},
    fault::step,
    layout::PackageLayout,
    link::{MIN_FILES_PER_TASK, create_file_step, make_folders, write_executable},
    resolver::LinkResolver,
    share::{LinkMode, SharingMethod, is_same_device},
    staged_packages::StagedPackages,
    wheel_layout::{PlannedWheelFile, Scheme, WheelContent, WheelLayout, bad_wheel},
};
use crate::{environment::is_bookkeeping_path, precedence::wheel_precedence};

/// The name of the wheel that brings each real path.
pub(super) type WheelPaths<'a> = FxHashMap<String, &'a str>;

pub(super) struct WheelLinker<'a> {
    pub staging: &'a Path,
    /// Where the files will finally be, which is where their scripts find Python.
    pub prefix: &'a str,
    pub python: Option<&'a PythonInfo>,
    pub link_mode: LinkMode,
    pub events: &'a dyn Events,
}

impl WheelLinker<'_> {
    /// `packages` are the conda packages that have been staged.
    pub(super) fn link<'w>(
        &self,
        wheels: &[WheelToLink<'w>],
        packages: &[PackageLayout<'_>],
        mut resolver: LinkResolver<'_>,
    ) -> Result<WheelPaths<'w>, DiskError> {
        let Some(first) = wheels.first() else {
            return Ok(WheelPaths::default());
        };
        let Some(python) = self.python else {
            let cause = "it is a wheel, and the environment would have no Python";
            return Err(bad_wheel(first.wheel, cause));
        };
        let scheme = Scheme::new(python, self.prefix);
        let mut layouts = wheels
            .par_iter()
            .map(|wheel| WheelLayout::new(wheel, &scheme))
            .collect::<Result<Vec<_>, DiskError>>()?;

        layouts.sort_by_cached_key(|layout| wheel_precedence(&layout.wheel.name));
        let site_packages = Path::new(&scheme.site_packages);
        let staged = StagedPackages::make_way_for(wheels, packages, self.staging, site_packages)?;
        staged.add_links_to(&mut resolver);
        resolve_real_paths(&mut layouts, resolver)?;
        let wheel_claims = layouts.iter().flat_map(WheelLayout::claims);
        clobber::refuse_files_at_folders(staged.claims().chain(wheel_claims))?;
        clobber::warn_of_clashes(&settle_clashes(&mut layouts), self.events);
        self.remove_package_files_in_the_way(&layouts, &staged)?;

        check_space(self.staging, self.bytes_to_copy(&layouts))?;
        let files = layouts.iter().flat_map(|layout| &layout.files);
        make_folders(self.staging, files.map(|file| parent(&file.real_path)))?;
        // Wheels differ widely in size, so each is a task of its own.
        layouts
            .par_iter()
            .with_max_len(1)
            .try_for_each(|layout| self.link_wheel(layout))?;
        Ok(into_wheel_paths(layouts))
    }

    fn remove_package_files_in_the_way(
        &self,
        layouts: &[WheelLayout<'_>],
        staged: &StagedPackages<'_>,
    ) -> Result<(), DiskError> {
        let mut clashes = Vec::new();
        for layout in layouts {
            for file in layout.files.iter().filter(|file| !file.is_overridden) {
                let Some(package) = staged.owner_of(&file.real_path) else {
                    continue;
                };
                let path = self.staging.join(&file.real_path);
                if !staged.is_replaced(package) && hash_file(&path) != file.content.sha256() {
                    clashes.push(Clash {
                        path: file.real_path.clone(),
                        loser: package,
                        winner: Some(layout.wheel.name.as_str()),
                    });
                }
                step(|| fs::remove_file(&path)).during("replace", &self.final_path(file))?;
            }
        }
        clobber::warn_of_clashes(&clashes, self.events);
        Ok(())
    }

    fn must_copy(&self, layout: &WheelLayout<'_>) -> bool {
        self.link_mode == LinkMode::Copy || !is_same_device(&layout.wheel.folder, self.staging)
    }

    fn bytes_to_copy(&self, layouts: &[WheelLayout<'_>]) -> u64 {
        layouts
            .iter()
            .filter(|layout| self.must_copy(layout))
            .flat_map(|layout| &layout.files)
            .map(|file| file.content.size())
            .sum()
    }

    fn link_wheel(&self, layout: &WheelLayout<'_>) -> Result<(), DiskError> {
        let sharing = if self.must_copy(layout) {
            SharingMethod::copying()
        } else {
            SharingMethod::best()
        };
        layout
            .files
            .par_iter()
            .with_min_len(MIN_FILES_PER_TASK)
            .filter(|file| !file.is_overridden)
            .try_for_each(|file| self.link_file(file, &layout.wheel.folder, &sharing))
    }

    fn link_file(
        &self,
        file: &PlannedWheelFile<'_>,
        wheel_folder: &Path,
        sharing: &SharingMethod,
    ) -> Result<(), DiskError> {
        interrupt::check()?;
        let destination = self.staging.join(&file.real_path);
        let create = || match &file.content {
            WheelContent::Cached { member, entry } => sharing.share(
                self.link_mode,
                entry,
                &wheel_folder.join(member),
                &destination,
            ),
            WheelContent::Script(bytes) => write_executable(&destination, bytes),
            WheelContent::Metadata(bytes) => {
                File::create_new(&destination).and_then(|mut output| output.write_all(bytes))
            }
        };
        create_file_step(create).map_err(|cause| DiskError::Io {
            action: "install",
            path: self.final_path(file),
            cause,
        })
    }

    fn final_path(&self, file: &PlannedWheelFile<'_>) -> PathBuf {
        Path::new(self.prefix).join(&file.listed_path)
    }
}

/// Sets every file's real path, and refuses a wheel whose file would land where it must not.
fn resolve_real_paths(
    layouts: &mut [WheelLayout<'_>],
    mut resolver: LinkResolver<'_>,
) -> Result<(), DiskError> {
    for layout in layouts {
        for file in &mut layout.files {
            let path = &file.listed_path;
            let Some(real_path) = resolver.resolve(path) else {
                let cause =
                    format!("`{path}` would be written outside the environment, through a link");
                return Err(bad_wheel(layout.wheel, cause));
            };
            if is_bookkeeping_path(&real_path) {
                let cause = format!("`{path}` would replace the environment's own records");
                return Err(bad_wheel(layout.wheel, cause));
            }
            file.real_path = real_path;
        }
    }
    Ok(())
}

/// The file that gets a path.
struct Winner<'a, 'w> {
    wheel_name: &'w str,
    content: &'a WheelContent<'w>,
}

/// Gives each real path to the last file that wants it, and marks the others as overridden. Returns
/// the clashes in which the files differ.
fn settle_clashes<'w>(layouts: &mut [WheelLayout<'w>]) -> Vec<Clash<'w>> {
    let file_count = layouts.iter().map(|layout| layout.files.len()).sum();
    let mut winners: FxHashMap<&str, Winner<'_, 'w>> =
        FxHashMap::with_capacity_and_hasher(file_count, FxBuildHasher);
    let mut clashes = Vec::new();
    for layout in layouts.iter_mut().rev() {
        let wheel = layout.wheel;
        let wheel_name = wheel.name.as_str();
        for file in layout.files.iter_mut().rev() {
            let real_path = file.real_path.as_str();
            let content = &file.content;
            let Some(winner) = winners.get(real_path) else {
                let winner = Winner {
                    wheel_name,
                    content,
                };
                winners.insert(real_path, winner);
                continue;
            };
            file.is_overridden = true;
            if winner.wheel_name != wheel_name && winner.content.sha256() != content.sha256() {
                clashes.push(Clash {
                    path: real_path.to_owned(),
                    loser: wheel_name,
                    winner: Some(winner.wheel_name),
                });
            }
        }
    }
    clashes
}

fn into_wheel_paths(layouts: Vec<WheelLayout<'_>>) -> WheelPaths<'_> {
    let mut paths = WheelPaths::default();
    for WheelLayout { wheel, files } in layouts {
        for file in files {
            paths.insert(file.real_path, wheel.name.as_str());
        }
    }
    paths
}
