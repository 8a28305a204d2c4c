//! The errors of this crate, with a hint for each.

use std::{
    io,
    path::{Path, PathBuf},
};

use rattler_conda_types::RepoDataRecord;

const BYTES_PER_MB: u64 = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("{what} has to see the environment at {}, and this system allows no mount namespace for that", prefix.display())]
    NoNamespace { what: String, prefix: PathBuf },
    #[error("could not {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    /// The source of a package failed; the cause is that source's own error.
    #[error(transparent)]
    Download(io::Error),
    #[error(
        "{package} is not the file that was asked for: its {algorithm} is {actual}, not {expected}"
    )]
    WrongHash {
        package: String,
        algorithm: &'static str,
        expected: String,
        actual: String,
    },
    #[error("{package} cannot be installed: {cause}")]
    BadPackage { package: String, cause: String },
    #[error("{} holds files but is not an environment", .0.display())]
    NotAnEnvironment(PathBuf),
    #[error("{} cannot be read: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error("{what} failed ({status}){}", indented_lines(output))]
    Script {
        what: String,
        status: String,
        output: String,
    },
    #[error(
        "{} has {} MB free, and at least {} MB are needed",
        path.display(),
        free / BYTES_PER_MB,
        needed.div_ceil(BYTES_PER_MB)
    )]
    NoSpace {
        path: PathBuf,
        free: u64,
        needed: u64,
    },
    #[error("{cause}; undoing the change failed too: {undo}")]
    Stuck { cause: String, undo: Box<DiskError> },
    #[error("a cached package has been changed")]
    CacheDamaged,
    #[error("interrupted")]
    Interrupted,
}

fn indented_lines(text: &str) -> String {
    let mut indented = String::new();
    for line in text.lines() {
        indented.push_str("\n  ");
        indented.push_str(line);
    }
    indented
}

impl DiskError {
    /// What the user can do about the error, if there is something.
    pub fn hint(&self) -> Option<&'static str> {
        const MAKE_ROOM: &str = "make room, for instance with `gpuenv clean --all`, \
                                 or move the cache with GPUENV_CACHE_DIR";
        let hint = match self {
            Self::NoNamespace { .. } => {
                "pack where `unshare -rm true` works, or take a wheel or a package that needs no script"
            }
            Self::Io { cause, .. } => match cause.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => MAKE_ROOM,
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                    "choose a folder that you may write to, with -p, GPUENV_ROOT or \
                     GPUENV_CACHE_DIR"
                }
                // This is how the system refuses another process.
                io::ErrorKind::WouldBlock => "raise the limit on processes (`ulimit -u`)",
                _ => return None,
            },
            Self::NoSpace { .. } => MAKE_ROOM,
            Self::WrongHash { .. } => {
                "try again later; if the file has been replaced for good, lock or list it again"
            }
            Self::BadPackage { .. } => "ask for another build of it, and tell its maintainers",
            Self::NotAnEnvironment(_) => {
                "gpuenv never deletes such a folder; name a new or empty one"
            }
            Self::Unreadable { .. } => "restore the file, or use the newer gpuenv that wrote it",
            Self::Script { .. } => "the change was undone; another build of that package may work",
            Self::Stuck { .. } => {
                "remove the cause; the next gpuenv command on this environment finishes the undoing"
            }
            Self::Download(_) | Self::CacheDamaged | Self::Interrupted => return None,
        };
        Some(hint)
    }

    /// `cause` is a clause about the package, such as "its archive is damaged".
    pub fn bad_package(record: &RepoDataRecord, cause: impl Into<String>) -> Self {
        Self::BadPackage {
            package: record.identifier.to_string(),
            cause: cause.into(),
        }
    }

    pub fn unreadable(path: &Path, cause: impl ToString) -> Self {
        Self::Unreadable {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}

pub trait Context<T> {
    /// Turns an I/O error into "could not `action` `path`".
    fn during(self, action: &'static str, path: &Path) -> Result<T, DiskError>;
}

impl<T> Context<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, DiskError> {
        self.map_err(|cause| DiskError::Io {
            action,
            path: path.to_owned(),
            cause,
        })
    }
}
