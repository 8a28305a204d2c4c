//! The part of cloning and renaming that no package covers: pip's files, and the user's files, edits
//! and variables.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
};

use filetime::FileTime;
use gpuenv_store::{
    cache::contents::hash_file,
    deletion::remove_tree,
    disk::{exists, is_same_inode, read_optional},
    error::{Context, DiskError},
    interrupt,
    relative_path::{BYTECODE_FOLDER, is_within, join, split},
    unsynced::MARK_START,
    wheel_record,
};
use rattler_conda_types::RepoDataRecord;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    editable::is_editable,
    environment::{
        CONDA_META, Environment, HISTORY_FILE, OWN_FOLDER, PINNED_FILE, PREFIX_FILE,
        WORKING_FILE_PREFIX,
    },
    listed_file::ListedFile,
    transaction::{
        launchers::shebang::{refuse_code_in_path, relocate},
        share::{LinkMode, hard_link_or_copy},
        sites::is_content,
    },
    wheels::{Wheel, join_within_prefix},
};

/// Scripts and `.pth` files are small; larger files are copied as they are.
const MAX_REWRITTEN_SIZE: u64 = 1 << 20;

/// Whether the source of a new environment lives on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrying {
    /// It does, so the two may share only what this mode lets environments share.
    Copy(LinkMode),
    /// It is about to be deleted. Its revisions come along, and so does the absence of a file.
    Move,
}

/// The source's variables, with its prefix replaced.
pub fn cloned_variables(
    source: &Environment,
    destination: &Environment,
) -> Result<BTreeMap<String, String>, DiskError> {
    let old_prefix = written_prefix(source);
    let mut variables = source.variables()?;
    for value in variables.values_mut() {
        *value = replace_prefix(value, &old_prefix, &destination.prefix);
    }
    Ok(variables)
}

/// The path that stands in the environment's files.
fn written_prefix(environment: &Environment) -> PathBuf {
    environment
        .moved_from()
        .unwrap_or_else(|| environment.prefix.clone())
}

/// Gives `destination`, which has the same conda packages, all else that `source` holds. The old
/// prefix is replaced in text.
pub fn carry_files(
    source: &Environment,
    destination: &Environment,
    carrying: Carrying,
) -> Result<(), DiskError> {
    let records = source.records()?;
    let mut carrier = Carrier {
        source,
        destination,
        carrying,
        old_prefix: written_prefix(source),
        of_packages: FxHashMap::default(),
        of_wheels: FxHashSet::default(),
        rewritten: FxHashSet::default(),
    };
    for record in &records {
        let files = source.listed_by_package(record)?.into_iter();
        carrier
            .of_packages
            .extend(files.map(|file| (file.path.clone(), file)));
    }
    let mut wheels = source.wheels(&records)?;
    wheels.retain(|wheel| wheel.owner.is_none());
    for wheel in &wheels {
        carrier.of_wheels.extend(source.wheel_files(wheel));
    }
    remove_what_pip_replaced(source, destination, &records, &carrier.of_wheels)?;
    if carrying == Carrying::Move {
        for path in carrier
            .of_packages
            .keys()
            .filter(|path| !exists(&source.prefix.join(path)))
        {
            remove_from_clone(path, source, destination);
        }
    }
    carrier.carry_tree()?;
    wheels
        .iter()
        .try_for_each(|wheel| carrier.update_record(wheel))
}

struct Carrier<'a> {
    source: &'a Environment,
    destination: &'a Environment,
    carrying: Carrying,
    old_prefix: PathBuf,
    of_packages: FxHashMap<String, ListedFile>,
    of_wheels: FxHashSet<String>,
    /// The files in which the prefix has been replaced.
    rewritten: FxHashSet<String>,
}

impl Carrier<'_> {
    fn carry_tree(&mut self) -> Result<(), DiskError> {
        let mut pending_folders = vec![PathBuf::new()];
        while let Some(folder) = pending_folders.pop() {
            interrupt::check()?;
            let source_folder = self.source.prefix.join(&folder);
            let folder_name = folder.to_string_lossy().replace('\\', "/");
            for entry in fs::read_dir(&source_folder).during("read", &source_folder)? {
                let entry = entry.during("read", &source_folder)?;
                let (name, original) = (entry.file_name(), entry.path());
                let path = join(&folder_name, &name.to_string_lossy());
                if self.is_left_out(&path) {
                    continue;
                }
                let metadata = entry.metadata().during("read", &original)?;
                let copy = self.destination.prefix.join(&folder).join(&name);
                let existing = fs::symlink_metadata(&copy).ok();
                let is_taken = |existing: &Metadata| {
                    (metadata.is_dir() && existing.is_dir())
                        || !self.replaces(&path, &metadata, existing)
                };
                match &existing {
                    Some(existing) if !is_taken(existing) => {
                        remove_tree(&copy).during("replace", &copy)?
                    }
                    Some(existing) if !(metadata.is_dir() && existing.is_dir()) => continue,
                    _ => {}
                }
                if metadata.is_dir() {
                    fs::create_dir_all(&copy).during("create", &copy)?;
                    pending_folders.push(folder.join(name));
                } else {
                    self.carry_file(&path, &original, &metadata, &copy)
                        .during("copy", &original)?;
                }
            }
        }
        Ok(())
    }

    /// Notes the new hash and size of each rewritten file in the wheel's `RECORD`, so that the new
    /// prefix is not taken for an edit. A file that the user had edited keeps its old row.
    fn update_record(&self, wheel: &Wheel) -> Result<(), DiskError> {
        let record = self.destination.prefix.join(&wheel.metadata).join("RECORD");
        let Some(bytes) = read_optional(&record)? else {
            return Ok(());
        };
        let site_packages = wheel.metadata.parent().unwrap_or(Path::new(""));
        let mut rows = wheel_record::parse(&String::from_utf8_lossy(&bytes));
        let mut has_changed = false;
        for row in &mut rows {
            if let Some(path) = join_within_prefix(site_packages, &row.path)
                && self.rewritten.contains(&path)
                && row.sha256 == hash_file(&self.source.prefix.join(&path))
            {
                let copy = self.destination.prefix.join(&path);
                row.sha256 = hash_file(&copy);
                row.size = Some(fs::metadata(&copy).during("read", &copy)?.len());
                has_changed = true;
            }
        }
        if !has_changed {
            return Ok(());
        }
        let text = wheel_record::render(&rows).during("write", &record)?;
        // It may be a hard link to the source's, which must stay as it is.
        fs::remove_file(&record).during("replace", &record)?;
        fs::write(&record, text).during("write", &record)
    }

    /// The new environment has its own records, working files and bytecode.
    fn is_left_out(&self, path: &str) -> bool {
        let (folder, name) = split(path);
        if name == BYTECODE_FOLDER || (folder.is_empty() && !is_content(OsStr::new(name))) {
            return true;
        }
        let is_move = self.carrying == Carrying::Move;
        match folder {
            CONDA_META if is_move => {
                ![HISTORY_FILE, OWN_FOLDER, PINNED_FILE, "frozen"].contains(&name)
            }
            CONDA_META => name != PINNED_FILE,
            _ if is_move => path == join(CONDA_META, PREFIX_FILE) || name.starts_with(MARK_START),
            _ => name.starts_with(WORKING_FILE_PREFIX),
        }
    }

    /// Whether the source's file is to take the place of the one that the destination has.
    fn replaces(&self, path: &str, original: &Metadata, existing: &Metadata) -> bool {
        let on_disk = self.source.prefix.join(path);
        let is_move = self.carrying == Carrying::Move;
        let Some(listed) = self.of_packages.get(path) else {
            // A link script has made it afresh, and the prefix in a binary cannot be rewritten.
            return is_move
                && (!original.is_file()
                    || is_within(path, CONDA_META)
                    || is_small_text(&on_disk, original));
        };
        if !original.is_file() || !existing.is_file() {
            return is_move;
        }
        let seems_the_same = is_same_inode(original, existing)
            || (original.len() == existing.len()
                && original.modified().ok() == existing.modified().ok());
        if seems_the_same || !(is_move || is_editable(path, original.len(), &on_disk)) {
            return false;
        }
        match listed.sha256 {
            Some(_) => listed.has_changed(&self.source.prefix),
            None => is_move && (!listed.holds_prefix || is_small_text(&on_disk, original)),
        }
    }

    fn carry_file(
        &mut self,
        path: &str,
        original: &Path,
        metadata: &Metadata,
        copy: &Path,
    ) -> io::Result<()> {
        let (old_prefix, new_prefix) = (&self.old_prefix, &self.destination.prefix);
        #[cfg(unix)]
        if metadata.is_symlink() {
            let mut target = fs::read_link(original)?;
            if let Ok(within_prefix) = target.strip_prefix(old_prefix) {
                target = new_prefix.join(within_prefix);
            }
            return std::os::unix::fs::symlink(target, copy);
        }
        if !metadata.is_file() {
            return Ok(());
        }
        let text = read_if_small_text(original, metadata)?;
        if let Some(text) = text
            .filter(|text| text.contains(&*old_prefix.to_string_lossy()) || text.starts_with("#!"))
        {
            // Records are JSON or lines, in which a path is never run.
            let relocated = if is_within(path, CONDA_META) {
                replace_prefix(&text, old_prefix, new_prefix)
            } else {
                relocated_text(&text, old_prefix, new_prefix)?
            };
            if relocated != text {
                fs::write(copy, relocated)?;
                self.rewritten.insert(path.to_owned());
                return fs::set_permissions(copy, metadata.permissions());
            }
        }
        let may_share = match self.carrying {
            Carrying::Move => true,
            Carrying::Copy(_) if !self.of_wheels.contains(path) => false,
            Carrying::Copy(LinkMode::Auto) => !is_editable(path, metadata.len(), original),
            Carrying::Copy(mode) => mode == LinkMode::HardLink,
        };
        if may_share {
            hard_link_or_copy(original, copy)?;
        } else {
            fs::copy(original, copy)?;
        }
        // Only a file's owner may set its time, and a link has the right one already.
        let _ = filetime::set_file_mtime(copy, FileTime::from_last_modification_time(metadata));
        Ok(())
    }
}

/// Removes from the clone the conda packages' files that pip replaced or deleted in the source.
/// Otherwise the clone would hold a mixture of two versions.
fn remove_what_pip_replaced(
    source: &Environment,
    destination: &Environment,
    records: &[RepoDataRecord],
    written_by_pip: &FxHashSet<String>,
) -> Result<(), DiskError> {
    if written_by_pip.is_empty() {
        return Ok(());
    }
    for record in records {
        let files = destination.files(record)?;
        let is_touched_by_pip = files.iter().any(|file| written_by_pip.contains(&file.path));
        if !is_touched_by_pip {
            continue;
        }
        for file in &files {
            if written_by_pip.contains(&file.path) || !exists(&source.prefix.join(&file.path)) {
                remove_from_clone(&file.path, source, destination);
            }
        }
    }
    Ok(())
}

/// Removes a file, and those of its folders that are then empty and that the source lacks. pip
/// takes even an empty metadata folder for an installed package.
fn remove_from_clone(path: &str, source: &Environment, destination: &Environment) {
    let _ = fs::remove_file(destination.prefix.join(path));
    for folder in Path::new(path).ancestors() {
        if source.prefix.join(folder).exists() {
            break;
        }
        let _ = fs::remove_dir(destination.prefix.join(folder));
    }
}

fn relocated_text(text: &str, old_prefix: &Path, new_prefix: &Path) -> io::Result<String> {
    if !cfg!(unix) {
        return Ok(replace_prefix(text, old_prefix, new_prefix));
    }
    let (old, new) = (old_prefix.to_string_lossy(), new_prefix.to_string_lossy());
    let (shebang, body) = relocate(text.as_bytes(), &old, &new);
    refuse_code_in_path(body, &old, &new)?;
    let body = String::from_utf8_lossy(body);
    Ok(shebang + &replace_prefix(&body, old_prefix, new_prefix))
}

fn is_small_text(path: &Path, metadata: &Metadata) -> bool {
    matches!(read_if_small_text(path, metadata), Ok(Some(_)))
}

fn read_if_small_text(path: &Path, metadata: &Metadata) -> io::Result<Option<String>> {
    if metadata.len() > MAX_REWRITTEN_SIZE {
        return Ok(None);
    }
    let text = String::from_utf8(fs::read(path)?).ok();
    Ok(text.filter(|text| !text.contains('\0')))
}

/// Replaces a folder's path, except where it is the start of a longer name.
fn replace_prefix(text: &str, old_prefix: &Path, new_prefix: &Path) -> String {
    let old_prefix = old_prefix.to_string_lossy();
    let new_prefix = new_prefix.to_string_lossy();
    let mut parts = text.split(&*old_prefix);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name_continues = part.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
        if name_continues {
            replaced.push_str(&old_prefix);
        } else {
            replaced.push_str(&new_prefix);
        }
        replaced.push_str(part);
    }
    replaced
}
