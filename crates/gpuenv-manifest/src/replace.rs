//! Writes a file that belongs to the user.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Seek, Write},
    path::{Path, PathBuf},
};

/// Paths below these name a file that the caller has open, and would not find again if replaced.
const OPEN_FILES: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
const MAX_LINKS_FOLLOWED: usize = 40;

/// Writes a user's file whole or not at all, keeping its permissions and any link to it.
///
/// A device or a pipe is simply written to.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = follow_links(path)?;
    let old = fs::metadata(&target).ok();
    if is_open_file(&target) || old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(&target, bytes);
    }
    match rename_draft_over(&target, old.as_ref(), bytes) {
        Err(error) if old.is_some() && forbids_renaming(&error) => overwrite(&target, bytes),
        outcome => outcome,
    }
}

fn is_open_file(path: &Path) -> bool {
    OPEN_FILES.iter().any(|start| path.starts_with(start))
}

/// Unlike [`Path::canonicalize`], this follows a link whose target is yet to be written.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS_FOLLOWED {
        if is_open_file(&path) || !path.is_symlink() {
            return Ok(path);
        }
        path = path.with_file_name(fs::read_link(&path)?);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn rename_draft_over(target: &Path, old: Option<&Metadata>, bytes: &[u8]) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;

    // By default a temporary file is private. This one gets the permissions of any new file.
    let mut draft = tempfile::Builder::new()
        .prefix("gpuenv-draft-")
        .make_in(folder, |draft_path| File::create_new(draft_path))?;
    let file = draft.as_file_mut();
    if let Some(old) = old {
        #[cfg(unix)]
        keep_owner(file, old);
        file.set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_all()?;
    draft.persist(target)?;
    Ok(())
}

/// Only root may give a file away, while any member may give it to a group.
#[cfg(unix)]
fn keep_owner(draft: &File, old: &Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(draft, None, Some(old.gid()));
    let _ = fchown(draft, Some(old.uid()), None);
}

/// A file may be writable though its folder is not, or be mounted by itself into a container.
fn forbids_renaming(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy
    )
}

/// Writes what lies beyond the old end first, so that a full disk is met before any byte is lost.
fn overwrite(target: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(target)?;
    let old_size = file.seek(io::SeekFrom::End(0))?;
    let (start, beyond) = bytes.split_at(bytes.len().min(old_size as usize));
    if let Err(error) = file.write_all(beyond).and_then(|()| file.sync_all()) {
        file.set_len(old_size)?;
        return Err(error);
    }
    file.rewind()?;
    file.write_all(start)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_new_file_gets_the_usual_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let usual = folder.path().join("usual");
        fs::write(&usual, "").unwrap();

        let new = folder.path().join("below/new");
        replace_file(&new, b"text").unwrap();
        assert_eq!(mode(&new), mode(&usual));
    }

    #[test]
    fn a_link_to_a_missing_file_stays_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        symlink("target", &link).unwrap();

        replace_file(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(folder.path().join("target")).unwrap(), b"new");
    }

    #[test]
    fn overwriting_makes_a_file_longer_or_shorter() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["first", "the second", "3", ""] {
            overwrite(file.path(), text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(file.path()).unwrap(), text);
        }
    }

    #[test]
    fn an_old_file_keeps_its_permissions_and_its_link() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("target");
        let link = folder.path().join("link");
        fs::write(&target, "old").unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(0o660)).unwrap();
        symlink(&target, &link).unwrap();

        replace_file(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&target).unwrap(), "new");
        assert_eq!(mode(&target), 0o660);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
