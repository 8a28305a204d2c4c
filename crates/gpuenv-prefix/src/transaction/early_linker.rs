//! Links a new environment's plain files while its other packages still download.
//!
//! The early linker guesses that each file will go where its package lists it. It makes no symbolic
//! link, so it cannot be led outside its folder. The transaction keeps its tree if the guess holds,
//! and otherwise starts afresh.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, RwLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use gpuenv_store::{
    cache::cached_package::CachedPackage,
    deletion,
    interrupt::{self, CleanUp, CleanUpKind},
    relative_path::{is_plain_path, parent},
};
use rattler::install::PythonInfo;
use rattler_conda_types::RepoDataRecord;
use rustc_hash::FxHashMap;
use tracing::debug;

use super::{
    fault::step,
    guard::Guard,
    layout::{Content, PackageLayout},
    share::{LinkMode, SharingMethod, is_same_device},
};
use crate::wheels::python_info;

/// The folder, within the work folder, that the files are linked into.
const TREE_FOLDER: &str = "early";

/// Links packages as they arrive. Dropping it removes whatever no transaction has taken over.
pub struct EarlyLinker {
    tree: PathBuf,
    prefix: String,
    link_mode: LinkMode,
    python: Option<PythonInfo>,
    linked: Mutex<LinkedPackages>,
    has_failed: AtomicBool,
    /// The guard's flag, which stays locked for reading while a package is being linked.
    is_active: Arc<RwLock<bool>>,
    _remove_tree: CleanUp,
}

/// Each package is found by its folder in the cache.
type LinkedPackages = FxHashMap<PathBuf, LinkedPackage>;

struct LinkedPackage {
    /// For each file of the package's layout, whether it is in the tree.
    is_linked: Vec<bool>,
    sharing: SharingMethod,
}

impl Guard {
    /// An early linker for a new environment with these packages.
    ///
    /// Returns `None` where the work folder would be inside the prefix, because the prefix is not
    /// touched before every package is verified.
    pub fn early_linker(
        &self,
        records: &[RepoDataRecord],
        link_mode: LinkMode,
    ) -> Option<EarlyLinker> {
        let work_folder = self.folder_swap()?.workspace.folder.clone();
        let prefix = self.environment.prefix.to_str()?.to_owned();
        let tree = work_folder.join(TREE_FOLDER);
        *self.is_linking_early.write().ok()? = true;
        let is_active = Arc::clone(&self.is_linking_early);
        let remove_tree = CleanUp::register(CleanUpKind::EarlyLinks, move || {
            stop_and_remove_tree(&is_active, &work_folder);
        });
        Some(EarlyLinker {
            tree,
            prefix,
            link_mode,
            python: python_info(records),
            linked: Mutex::default(),
            has_failed: AtomicBool::new(false),
            is_active: Arc::clone(&self.is_linking_early),
            _remove_tree: remove_tree,
        })
    }
}

/// Waits for the linking that is under way, so that nothing is added to the tree as it is removed.
fn stop_and_remove_tree(is_active: &RwLock<bool>, work_folder: &Path) {
    if let Ok(mut is_active) = is_active.write()
        && *is_active
    {
        *is_active = false;
        let _ = deletion::remove_tree(&work_folder.join(TREE_FOLDER));
        let _ = fs::remove_dir(work_folder);
    }
}

impl EarlyLinker {
    /// Links a package's plain files. A failure is left for the transaction to meet again and
    /// report.
    pub fn add(&self, record: &RepoDataRecord, package: &CachedPackage) {
        let Ok(is_active) = self.is_active.read() else {
            return;
        };
        if !*is_active || self.has_failed.load(SeqCst) {
            return;
        }
        if self.try_add(record, package).is_none() {
            self.has_failed.store(true, SeqCst);
        }
    }

    fn try_add(&self, record: &RepoDataRecord, package: &CachedPackage) -> Option<()> {
        let layout =
            PackageLayout::new(record, package, self.python.as_ref(), &self.prefix).ok()?;
        step(|| fs::create_dir_all(&self.tree)).ok()?;
        if !is_same_device(&package.folder, &self.tree) {
            return None;
        }
        let linked_package = LinkedPackage {
            is_linked: self.link_plain_files(&layout)?,
            sharing: layout.sharing,
        };
        let mut linked = self.linked.lock().ok()?;
        linked.insert(package.folder.clone(), linked_package);
        Some(())
    }

    /// Returns whether each file was linked, or `None` after a failure or an interruption.
    fn link_plain_files(&self, layout: &PackageLayout<'_>) -> Option<Vec<bool>> {
        let mut is_linked = vec![false; layout.files.len()];
        let mut last_folder = "";
        for (index, file) in layout.files.iter().enumerate() {
            let Content::Cached(entry) = file.content else {
                continue;
            };
            if !entry.is_shareable() || !is_plain_path(&file.listed_path) {
                continue;
            }
            interrupt::check().ok()?;
            let folder = parent(&file.listed_path);
            if folder != last_folder {
                step(|| fs::create_dir_all(self.tree.join(folder))).ok()?;
                last_folder = folder;
            }
            let source = layout.package.folder.join(&entry.path);
            let destination = self.tree.join(&file.listed_path);
            match step(|| {
                layout
                    .sharing
                    .share(self.link_mode, entry, &source, &destination)
            }) {
                Ok(()) => is_linked[index] = true,
                // Another package has the same path. The transaction settles which one gets it.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(_) => return None,
            }
        }
        Some(is_linked)
    }

    /// If the guess held, this moves the tree to the empty folder `staging` and marks the files in
    /// it as staged. Otherwise it leaves all the linking to the transaction.
    pub(super) fn hand_over(
        &self,
        layouts: &mut [PackageLayout<'_>],
        python: Option<&PythonInfo>,
        staging: &Path,
    ) {
        let Ok(mut linked) = self.linked.lock() else {
            return;
        };
        if self.has_failed.load(SeqCst) || !self.has_guessed_right(layouts, python) {
            debug!("early linking failed or guessed wrong, so linking starts afresh");
            return;
        }
        let move_tree = || -> io::Result<()> {
            self.remove_overridden_files(layouts, &linked)?;
            fs::rename(&self.tree, staging)
        };
        if let Err(error) = step(move_tree) {
            debug!("the early links cannot be moved ({error}), so linking starts afresh");
            return;
        }
        debug!("took over the early links of {} packages", linked.len());
        for layout in layouts {
            let Some(package) = linked.remove(&layout.package.folder) else {
                continue;
            };
            for (file, is_linked) in layout.files.iter_mut().zip(package.is_linked) {
                file.is_staged = is_linked;
            }
            layout.sharing = package.sharing;
        }
    }

    fn has_guessed_right(
        &self,
        layouts: &[PackageLayout<'_>],
        python: Option<&PythonInfo>,
    ) -> bool {
        let is_same_python = match (&self.python, python) {
            (Some(guessed), Some(actual)) => {
                guessed.site_packages_path == actual.site_packages_path
                    && guessed.bin_dir == actual.bin_dir
            }
            (None, None) => true,
            _ => false,
        };
        let mut files = layouts.iter().flat_map(|layout| &layout.files);
        is_same_python && files.all(|file| file.real_path == file.listed_path)
    }

    /// A package that arrived first may have taken a path that another package is to get.
    fn remove_overridden_files(
        &self,
        layouts: &[PackageLayout<'_>],
        linked: &LinkedPackages,
    ) -> io::Result<()> {
        for layout in layouts {
            let Some(package) = linked.get(&layout.package.folder) else {
                continue;
            };
            for (file, &is_linked) in layout.files.iter().zip(&package.is_linked) {
                if is_linked && file.is_overridden {
                    fs::remove_file(self.tree.join(&file.real_path))?;
                }
            }
        }
        Ok(())
    }
}
