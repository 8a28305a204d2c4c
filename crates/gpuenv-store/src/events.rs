//! What long operations have to tell the user, and the trait that receives it.

use std::{fmt, io, path::PathBuf, sync::Arc};

use gpuenv_model::WarningCode;
use rattler_conda_types::Subdir;

use crate::error::DiskError;

/// Receives events, from any thread.
pub trait Events: Sync {
    fn event(&self, event: Event);
}

/// A status line or a warning. `Display` gives its text.
#[derive(Debug, Clone)]
pub enum Event {
    /// Another process is changing the environment.
    WaitingForEnvironment {
        prefix: PathBuf,
        /// That process as its lock file describes it, such as "process 12 on node3".
        holder: Option<String>,
    },
    /// Other processes are reading the environment, which is about to be changed.
    WaitingForReaders { prefix: PathBuf },
    /// Another process is downloading a package that this one needs.
    WaitingForDownload {
        file_name: String,
        holder: Option<String>,
    },
    /// The cache cannot be used until another process has cleaned it.
    WaitingForCacheCleaning,
    /// The cache cannot be cleaned until other processes have finished with it.
    WaitingForCacheUsers,
    /// A package's link script left a message for the user.
    ScriptMessage { package: String, text: String },
    /// A link script was not run, because the environment is for another platform.
    ScriptSkipped {
        package: String,
        /// `pre-link`, `post-link`, `pre-unlink` or `post-unlink`.
        action: &'static str,
        platform: Subdir,
    },
    /// The folder's file system has no locks.
    NoLocks {
        folder: PathBuf,
        cause: Arc<io::Error>,
    },
    /// A cached package has been changed, so it is fetched again.
    CacheDamaged { file_name: String },
    /// A change that a crash had cut short was undone.
    Recovered {
        prefix: PathBuf,
        /// The folder that keeps the files written into the change's new folders since the crash.
        rescued: Option<PathBuf>,
    },
    /// A work folder could not be removed.
    Leftovers { cause: Arc<DiskError> },
    /// Two packages hold files at the same paths.
    PackagesClash {
        first_path: String,
        file_count: usize,
        loser: String,
        /// `None` if the loser is already installed, and one of the new packages wins.
        winner: Option<String>,
    },
    /// An environment was deleted or replaced, and these files and folders in it were the user's.
    UserFilesKept { prefix: PathBuf, paths: Vec<String> },
    /// Files that had been edited have left with their package.
    EditsKept {
        first_path: String,
        file_count: usize,
        kept_in: String,
    },
    /// Packages replaced files that no package owned.
    UnownedFilesReplaced {
        first_path: String,
        file_count: usize,
        /// The folder that keeps the replaced files, relative to the prefix.
        kept_in: String,
    },
}

impl Event {
    /// `None` for a status line.
    pub fn warning_code(&self) -> Option<WarningCode> {
        match self {
            Self::WaitingForEnvironment { .. }
            | Self::WaitingForReaders { .. }
            | Self::WaitingForDownload { .. }
            | Self::WaitingForCacheCleaning
            | Self::WaitingForCacheUsers
            | Self::ScriptMessage { .. } => None,
            Self::ScriptSkipped { .. } => Some(WarningCode::ScriptSkipped),
            Self::NoLocks { .. } => Some(WarningCode::NoLocks),
            Self::CacheDamaged { .. } => Some(WarningCode::CacheDamaged),
            Self::Recovered { .. } => Some(WarningCode::Recovered),
            Self::Leftovers { .. } => Some(WarningCode::Leftovers),
            Self::UserFilesKept { .. } | Self::EditsKept { .. } => Some(WarningCode::FilesKept),
            Self::PackagesClash { .. } | Self::UnownedFilesReplaced { .. } => {
                Some(WarningCode::Clobber)
            }
        }
    }
}

const MAX_PATHS_NAMED: usize = 10;
const UNKNOWN_HOLDER: &str = "another gpuenv";

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WaitingForEnvironment { prefix, holder } => {
                let holder = holder.as_deref().unwrap_or(UNKNOWN_HOLDER);
                let prefix = prefix.display();
                write!(f, "Waiting for {holder}, which is changing {prefix}")
            }
            Self::WaitingForReaders { prefix } => {
                let prefix = prefix.display();
                write!(f, "Waiting for {UNKNOWN_HOLDER}, which is reading {prefix}")
            }
            Self::WaitingForDownload { file_name, holder } => {
                let holder = holder.as_deref().unwrap_or(UNKNOWN_HOLDER);
                write!(f, "Waiting for {holder}, which is downloading {file_name}")
            }
            Self::WaitingForCacheCleaning => {
                f.write_str("Waiting for `gpuenv clean`, which is cleaning the cache")
            }
            Self::WaitingForCacheUsers => {
                f.write_str("Waiting for another gpuenv, which is installing from the cache")
            }
            Self::ScriptMessage { text, .. } => f.write_str(text),
            Self::ScriptSkipped {
                package,
                action,
                platform,
            } => write!(
                f,
                "the {action} script of {package} is for {platform}, and was not run"
            ),
            Self::NoLocks { folder, cause } => write!(
                f,
                "{} does not support file locks ({cause}), so gpuenv takes its turn by making files",
                folder.display()
            ),
            Self::CacheDamaged { file_name } => write!(
                f,
                "the cached copy of {file_name} was changed, so it is fetched again"
            ),
            Self::Recovered { prefix, rescued } => {
                let prefix = prefix.display();
                write!(f, "an interrupted change to {prefix} was undone")?;
                if let Some(rescued) = rescued {
                    write!(
                        f,
                        "; files written into its new folders since are in {}",
                        rescued.display()
                    )?;
                }
                Ok(())
            }
            Self::UserFilesKept { prefix, paths } => {
                let (named, others) = paths.split_at(paths.len().min(MAX_PATHS_NAMED));
                write!(
                    f,
                    "no package owns these files, so they stay in {}: {}",
                    prefix.display(),
                    named.join(", ")
                )?;
                if !others.is_empty() {
                    write!(f, " and {} more", others.len())?;
                }
                Ok(())
            }
            Self::EditsKept {
                first_path,
                file_count,
                kept_in,
            } => {
                let files_are = subject_and_verb(first_path, *file_count);
                write!(
                    f,
                    "{files_are} edited, and will now be replaced or removed; the edits \
                     are kept in {kept_in} in the environment"
                )
            }
            Self::Leftovers { cause } => write!(
                f,
                "{cause}; the next command on this environment tries again"
            ),
            Self::PackagesClash {
                first_path,
                file_count,
                loser,
                winner,
            } => {
                let files_are = subject_and_verb(first_path, *file_count);
                let winner = winner.as_deref().unwrap_or("a new package");
                write!(f, "{files_are} both in {loser} and in {winner}, which wins")
            }
            Self::UnownedFilesReplaced {
                first_path,
                file_count,
                kept_in,
            } => {
                let files_are = subject_and_verb(first_path, *file_count);
                write!(
                    f,
                    "{files_are} replaced, which no package owned; \
                     see {kept_in} in the environment"
                )
            }
        }
    }
}

/// Starts a sentence about some files: "a.txt is", or "a.txt and 2 more files are".
fn subject_and_verb(first_path: &str, file_count: usize) -> String {
    if file_count <= 1 {
        format!("{first_path} is")
    } else {
        format!("{first_path} and {} more files are", file_count - 1)
    }
}
