//! The change that links and unlinks packages and wheels.

use std::{collections::BTreeMap, fs, io, path::Path};

use gpuenv_store::{
    cache::{cached_package::CachedPackage, contents::Hashing},
    disk::{self, exists, was_never_written},
    error::{Context, DiskError},
    events::{Event, Events},
    record::{dist_name, is_damaged_record},
    unsynced,
};
use rattler_conda_types::{RepoDataRecord, Subdir};
use rustc_hash::FxHashSet;
use tracing::debug;

use super::{
    bookkeeping::{Bookkeeping, Durability, stage_meta_file},
    changes::{Changes, WheelChanges, WheelToLink},
    clobber::{self, Irreplaceable},
    early_linker::EarlyLinker,
    fault::step,
    guard::{FolderSwap, Guard},
    journal::Journal,
    layout::{self, PackageLayout},
    link::Linker,
    moves::{self, Arrivals},
    resolver::LinkResolver,
    scripts::{run_link_script, script_path},
    share::LinkMode,
    snapshot,
    staying::{StayingFiles, edited_files, is_worth_reporting},
    user_files::{Division, EARLIER_FILES},
    wheel_link::{WheelLinker, WheelPaths},
    workspace::{Workspace, timed},
};
use crate::{
    environment::{CONDA_META, Environment},
    history::Request,
    state::Targets,
    wheels::python_info,
};

/// All that it takes to change an environment's packages. [`Self::run`] makes the change.
pub struct Transaction<'a> {
    pub guard: &'a Guard,
    /// The packages that are there now; `None` makes a new environment, in place of any old one.
    pub installed: Option<&'a [RepoDataRecord]>,
    pub changes: &'a Changes,
    /// One for each record of `changes.link`.
    pub packages: &'a [CachedPackage],
    /// The wheels that come and go in the same moves.
    pub wheels: WheelChanges<'a>,
    /// The early linker that has been given the packages, if there is one.
    pub early_linker: Option<&'a EarlyLinker>,
    pub request: &'a Request,
    /// The specs that ask for each package, by name.
    pub requested: &'a BTreeMap<String, Vec<String>>,
    pub targets: &'a Targets,
    /// Variables to set for the environment, beside those that it has.
    pub variables: &'a BTreeMap<String, String>,
    /// Folders that the `finish` step may change at will, and that an undoing restores.
    pub exposed: &'a [String],
    pub platform: Subdir,
    pub link_mode: LinkMode,
    pub events: &'a dyn Events,
}

impl Transaction<'_> {
    /// Makes the change wholly or not at all.
    ///
    /// `finish` runs on the changed environment before the commit, so its failure undoes the
    /// change too.
    pub fn run(&self, finish: impl FnOnce() -> Result<(), DiskError>) -> Result<(), DiskError> {
        let wheels = self.wheels;
        self.guard.refuse_foreign_folder()?;
        let division = match self.installed {
            None => self.guard.divide(),
            Some(_) => Division::default(),
        };
        let kept = division.kept();
        let replaces_environment = self.guard.environment.exists();
        let swap = if self.installed.is_none() && kept.is_empty() {
            self.guard.folder_swap()
        } else {
            None
        };
        let workspace = match &swap {
            Some(swap) => swap.workspace,
            None => self.guard.inside_workspace(),
        };
        debug!(
            "unlinking {} and linking {} packages, by way of {}",
            self.changes.unlink.len(),
            self.changes.link.len(),
            workspace.folder.display()
        );
        let _readers_lock = self.guard.exclude_readers(self.events);
        workspace.atomically(self.events, || {
            let journal = timed("staging", || {
                self.stage(workspace, swap.as_ref(), &division, wheels)
            })?;
            self.run_scripts(&self.changes.unlink, "pre-unlink")?;
            let with_post_unlink = self.with_lasting_script(&journal, "post-unlink");
            if swap.is_some() {
                self.guard.free_folder_to_move();
            }
            timed("moving files into place", || workspace.apply(&journal))?;
            self.run_post_unlink_scripts(&with_post_unlink)?;
            self.run_link_scripts()?;
            // Undoing a new environment removes all of it, so it needs no snapshot.
            if self.installed.is_some() && !self.exposed.is_empty() {
                timed("the snapshot", || snapshot::take(workspace, self.exposed))?;
            }
            timed("finishing", finish)?;
            // The mark's time has to cover what the scripts and the builds wrote.
            mark_unsynced(&self.guard.environment)
        })?;
        if replaces_environment && !kept.is_empty() {
            let prefix = self.prefix().to_owned();
            self.events.event(Event::UserFilesKept {
                prefix,
                paths: kept,
            });
        }
        Ok(())
    }

    fn prefix(&self) -> &Path {
        &self.guard.environment.prefix
    }

    fn has_script(&self, record: &RepoDataRecord, action: &str) -> bool {
        let script = script_path(self.platform, record, action);
        self.prefix().join(script).is_file()
    }

    /// The departing packages whose script stays behind. conda looks for a post-unlink script once
    /// the package's files are gone, so it runs only one that was written later, as by post-link.
    fn with_lasting_script(&self, journal: &Journal, action: &str) -> Vec<&RepoDataRecord> {
        let stays = |record: &&RepoDataRecord| {
            let script = script_path(self.platform, record, action);
            let takes_it_along = |outgoing: &String| Path::new(&script).starts_with(outgoing);
            self.has_script(record, action) && !journal.outgoing.iter().any(takes_it_along)
        };
        self.changes.unlink.iter().filter(stays).collect()
    }

    /// As in conda, a failure is only reported. The package could otherwise never be removed.
    fn run_post_unlink_scripts(&self, records: &[&RepoDataRecord]) -> Result<(), DiskError> {
        for &record in records {
            match self.run_scripts([record], "post-unlink") {
                Err(failure @ DiskError::Script { .. }) => {
                    self.events.event(Event::ScriptMessage {
                        package: clobber::name_of(record).to_owned(),
                        text: failure.to_string(),
                    });
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn run_link_scripts(&self) -> Result<(), DiskError> {
        const ACTIONS: [&str; 2] = ["pre-link", "post-link"];
        let has_any =
            |record: &RepoDataRecord| ACTIONS.iter().any(|action| self.has_script(record, action));
        if !self.changes.link.iter().any(has_any) {
            return Ok(());
        }
        let records = self
            .changes
            .link_after_dependencies(self.installed.unwrap_or_default());
        for action in ACTIONS {
            self.run_scripts(records.iter().copied(), action)?;
        }
        Ok(())
    }

    fn run_scripts<'r>(
        &self,
        records: impl IntoIterator<Item = &'r RepoDataRecord>,
        action: &'static str,
    ) -> Result<(), DiskError> {
        for record in records {
            run_link_script(
                &self.guard.environment,
                self.platform,
                record,
                action,
                self.events,
            )?;
        }
        Ok(())
    }

    /// Builds everything new in the staging folder, and returns the renames that put it in place.
    fn stage(
        &self,
        workspace: &Workspace,
        swap: Option<&FolderSwap<'_>>,
        division: &Division,
        wheels: WheelChanges<'_>,
    ) -> Result<Journal, DiskError> {
        let staging = workspace.staging();
        if let Some(installed) = self.installed {
            self.stage_update(installed, &staging, wheels)
        } else if let Some(swap) = swap {
            self.stage_new_folder(workspace, &swap.folder_name, wheels)
        } else {
            self.stage_new_entries(workspace, division, wheels)
        }
    }

    /// Stages a new environment whose whole folder moves in.
    fn stage_new_folder(
        &self,
        workspace: &Workspace,
        folder_name: &str,
        wheels: WheelChanges<'_>,
    ) -> Result<Journal, DiskError> {
        let staged_prefix = workspace.staging().join(folder_name);
        step(|| fs::create_dir(&staged_prefix)).during("create", &staged_prefix)?;
        self.stage_new_environment(workspace, &staged_prefix, wheels)?;
        let mut outgoing = Vec::new();
        if exists(self.prefix()) {
            outgoing.push(folder_name.to_owned());
        }
        Ok(Journal::new(outgoing, vec![folder_name.to_owned()]))
    }

    /// Stages a new environment that replaces the entries of a folder which has to stay.
    fn stage_new_entries(
        &self,
        workspace: &Workspace,
        division: &Division,
        wheels: WheelChanges<'_>,
    ) -> Result<Journal, DiskError> {
        let staging = &workspace.staging();
        self.stage_new_environment(workspace, staging, wheels)?;
        division.stage_rescue(&self.guard.environment, staging)?;
        if !division.staying.is_empty() {
            let list = serde_json::to_vec(&division.staying).unwrap_or_default();
            stage_meta_file(staging, EARLIER_FILES, &list, Durability::Synced)?;
        }
        let outgoing = division.leaving.clone();
        let leaving: FxHashSet<String> = outgoing.iter().cloned().collect();
        let arrivals = Arrivals::find(staging, self.prefix(), &leaving)?;
        if let Some(path) = arrivals.displaced.first() {
            let cause = io::Error::other("a file is in the way; move it elsewhere");
            return Err(cause).during("install", &self.prefix().join(path));
        }
        Ok(Journal::new(outgoing, arrivals.incoming))
    }

    fn stage_new_environment(
        &self,
        workspace: &Workspace,
        staging: &Path,
        wheels: WheelChanges<'_>,
    ) -> Result<(), DiskError> {
        // These files are synced, which is quick only before thousands of others have been made.
        // Their folder stands in for an environment with no history, state or variables.
        let early = Environment::at(workspace.early_records());
        self.bookkeeping(wheels).stage(&early.prefix, &early)?;

        let nothing_leaves = FxHashSet::default();
        let resolver = LinkResolver::new(None, &nothing_leaves);
        self.stage_packages(staging, &self.changes.link, wheels.link, resolver)?;
        for entry in disk::entries(&early.meta_folder()) {
            let path = staging.join(CONDA_META).join(entry.file_name());
            step(|| fs::rename(entry.path(), &path)).during("write", &path)?;
        }
        mark_unsynced(&Environment::at(staging))
    }

    fn stage_update(
        &self,
        installed: &[RepoDataRecord],
        staging: &Path,
        wheels: WheelChanges<'_>,
    ) -> Result<Journal, DiskError> {
        let environment = &self.guard.environment;
        let prefix = self.prefix();
        // Reading every list of files is slow, and needless if wheels only arrive at free paths.
        let read_staying = || StayingFiles::read(environment, installed, self.changes, wheels);
        let at_most_adds_wheels = self.changes.is_empty() && wheels.unlink.is_empty();
        let mut staying = if at_most_adds_wheels {
            StayingFiles::default()
        } else {
            read_staying()?
        };
        let mut leaving = staying.leaving_paths(environment, self.changes, wheels)?;

        let records_after: Vec<RepoDataRecord> = installed
            .iter()
            .filter(|record| !self.changes.unlink.contains(record))
            .chain(&self.changes.link)
            .cloned()
            .collect();
        let resolver = LinkResolver::new(Some(prefix), &leaving);
        let wheel_paths = self.stage_packages(staging, &records_after, wheels.link, resolver)?;
        let revision = self.bookkeeping(wheels).stage(staging, environment)?;
        mark_unsynced(&Environment::at(staging))?;

        let mut arrivals = Arrivals::find(staging, prefix, &leaving)?;
        if at_most_adds_wheels
            && arrivals
                .displaced
                .iter()
                .any(|path| is_worth_reporting(path))
        {
            staying = read_staying()?;
        }
        let (lost, has_unstaged) = staying.unstage_weaker(
            &arrivals.displaced,
            &wheel_paths,
            &self.changes.link,
            &records_after,
            environment,
            staging,
        )?;
        clobber::warn_of_clashes(&lost, self.events);
        if has_unstaged {
            arrivals = Arrivals::find(staging, prefix, &leaving)?;
        }
        let displaced = &arrivals.displaced;
        let mut replaced = staying.replaced_among(displaced, &wheel_paths, prefix, staging);
        let mended = self.files_of_mended_packages(staging)?;
        // A wheel whose list of files was lost seems to own none, but those are as new or are empty.
        let is_worthless = |path: &str| {
            !wheels.unlink.is_empty()
                && (clobber::have_same_contents(&prefix.join(path), &staging.join(path))
                    || fs::read(prefix.join(path)).is_ok_and(|bytes| was_never_written(&bytes)))
        };
        replaced
            .unowned
            .retain(|path| !mended.contains(*path) && !is_worthless(path));
        clobber::warn_of_clashes(&replaced.clashes, self.events);
        let edited = edited_files(environment, self.changes, wheels)?;
        // A path that two packages list holds the other one's file, and no edit.
        let edited = Vec::from_iter(
            edited
                .iter()
                .map(String::as_str)
                .filter(|path| !staying.is_listed(path) && !replaced.unowned.contains(path)),
        );
        if !replaced.unowned.is_empty() || !edited.is_empty() {
            for (paths, kind) in [
                (&replaced.unowned, Irreplaceable::Unowned),
                (&edited, Irreplaceable::Edited),
            ] {
                clobber::keep_files(paths, kind, prefix, staging, revision, self.events)?;
            }
            // The copies have been staged too, and have to move in with the rest.
            arrivals = Arrivals::find(staging, prefix, &leaving)?;
        }
        leaving.extend(arrivals.displaced);
        Ok(Journal::new(moves::outermost(&leaving), arrivals.incoming))
    }

    /// A package whose record was damaged seems to own nothing. Its staged record tells better.
    fn files_of_mended_packages(&self, staging: &Path) -> Result<FxHashSet<String>, DiskError> {
        let mut paths = FxHashSet::default();
        for old in self
            .changes
            .unlink
            .iter()
            .filter(|old| is_damaged_record(old))
        {
            let mut linked = self.changes.link.iter();
            if let Some(new) = linked.find(|new| dist_name(new) == dist_name(old)) {
                let files = Environment::at(staging).files(new)?;
                paths.extend(files.into_iter().map(|file| file.path));
            }
        }
        Ok(paths)
    }

    fn bookkeeping<'b>(&'b self, wheels: WheelChanges<'b>) -> Bookkeeping<'b> {
        Bookkeeping {
            installed: self.installed,
            changes: self.changes,
            request: self.request,
            targets: self.targets,
            wheels: wheels.state,
            variables: self.variables,
            environment: &self.guard.environment,
        }
    }

    /// Links the new packages and checks the cache at the same time, because parts of the linking
    /// use only one core. `records_after` are all the packages that the environment will hold.
    fn stage_packages<'w>(
        &self,
        staging: &Path,
        records_after: &[RepoDataRecord],
        wheels: &[WheelToLink<'w>],
        resolver: LinkResolver<'_>,
    ) -> Result<WheelPaths<'w>, DiskError> {
        let (linked, is_cache_intact) = rayon::join(
            || self.link_packages(staging, records_after, wheels, resolver),
            || self.is_cache_intact(),
        );
        // A damaged cache comes first, because it may be why the linking failed.
        if !is_cache_intact {
            return Err(DiskError::CacheDamaged);
        }
        linked
    }

    fn is_cache_intact(&self) -> bool {
        self.packages
            .iter()
            .all(|package| package.is_intact(Hashing::IfTimeChanged))
    }

    fn link_packages<'w>(
        &self,
        staging: &Path,
        records_after: &[RepoDataRecord],
        wheels: &[WheelToLink<'w>],
        resolver: LinkResolver<'_>,
    ) -> Result<WheelPaths<'w>, DiskError> {
        let Some(prefix) = self.guard.environment.final_prefix().to_str() else {
            let cause = io::Error::other("its path is not valid UTF-8");
            return Err(cause).during("install into", self.prefix());
        };
        let python = python_info(records_after);
        let python = python.as_ref();
        let mut layouts = Vec::with_capacity(self.packages.len());
        for (record, package) in self.changes.link.iter().zip(self.packages) {
            layouts.push(PackageLayout::new(record, package, python, prefix)?);
        }
        layout::resolve_real_paths(&mut layouts, resolver.clone())?;
        let clashes = layout::settle_clashes(&mut layouts);
        clobber::warn_of_clashes(&clashes, self.events);

        if let Some(early_linker) = self.early_linker {
            early_linker.hand_over(&mut layouts, python, staging);
        }
        let linker = Linker {
            staging,
            prefix,
            platform: self.platform,
            link_mode: self.link_mode,
            requested: self.requested,
            is_for_image: self.guard.environment.image_prefix.is_some(),
        };
        linker.link(&layouts)?;

        let wheel_linker = WheelLinker {
            staging,
            prefix,
            python,
            link_mode: self.link_mode,
            events: self.events,
        };
        wheel_linker.link(wheels, &layouts, resolver)
    }
}

fn mark_unsynced(environment: &Environment) -> Result<(), DiskError> {
    let folder = environment.own_folder();
    step(|| unsynced::mark(&folder)).during("write to", &folder)
}
