//! Every error as the user sees it: a code for scripts, what failed, and what to do.

use gpuenv_channel::{ChannelError, ChannelNameError, redact};
use gpuenv_image::ImageError;
use gpuenv_manifest::ManifestError;
use gpuenv_pypi::{CondaLimit, PypiError};
use gpuenv_solve::{SolveError, SpecError};
use gpuenv_store::DiskError;
use serde::Serialize;

/// In bytes. A message may quote any amount of input, or of a program's output.
const MAX_TEXT_LENGTH: usize = 16 << 10;
const MAX_HINTS: usize = 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of failure. `docs/reference/json.md` lists them under the names that they serialize to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    BadFile,
    BadImage,
    BadName,
    BadPackage,
    BadSetting,
    BadSpec,
    BadTarget,
    BrokenDriver,
    Cancelled,
    Channel,
    /// An installed CUDA build would be exchanged for a CPU one, and the command does not say so.
    CpuFallback,
    /// Anything that has no code of its own.
    Failed,
    Forbidden,
    Frozen,
    /// One of a project's imports fails in its environment.
    ImportFailed,
    Interrupted,
    Io,
    /// The environment's folder was copied or moved by another program.
    Moved,
    NeedsConfirmation,
    NoEnvironment,
    NoHook,
    NoKernelImage,
    NoRevision,
    NoSpace,
    NoTargetFits,
    NotAnEnvironment,
    NotFound,
    NotInstalled,
    NotRun,
    Offline,
    Pip,
    Registry,
    ScriptFailed,
    StaleLock,
    Unsolvable,
    Unsuitable,
    Usage,
    WrongHash,
}

/// Its message and hints hold no credentials, and are of bounded length.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub hints: Vec<String>,
    /// The question was never answered, as when a server fails. No other choice may be made for that.
    pub(crate) is_inconclusive: bool,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self {
            code,
            message: presentable(&message.to_string()),
            hints: Vec::new(),
            is_inconclusive: false,
        }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self::new(ErrorCode::Usage, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorCode::Interrupted, "interrupted")
    }

    #[must_use]
    pub fn hint(mut self, hint: impl ToString) -> Self {
        if self.hints.len() < MAX_HINTS {
            self.hints.push(presentable(&hint.to_string()));
        }
        self
    }

    /// Puts a hint before the others.
    #[must_use]
    pub(crate) fn first_hint(mut self, hint: impl ToString) -> Self {
        self.hints.insert(0, presentable(&hint.to_string()));
        self.hints.truncate(MAX_HINTS);
        self
    }

    fn inconclusive(self) -> Self {
        Self {
            is_inconclusive: true,
            ..self
        }
    }

    /// Whether the wheels that were asked for cannot be had as they stand.
    pub(crate) fn is_about_wheels(&self) -> bool {
        self.code == ErrorCode::Pip && !self.is_inconclusive
    }

    fn of_channel(error: &ChannelError) -> Self {
        let code = match error {
            ChannelError::Offline(_) => ErrorCode::Offline,
            _ => ErrorCode::Channel,
        };
        Self {
            is_inconclusive: error.is_fault(),
            ..Self::new(code, error).hint(error.hint())
        }
    }
}

/// The text without credentials. A long one keeps its start and its end, where causes usually are.
fn presentable(text: &str) -> String {
    let text = redact(text);
    if text.len() <= MAX_TEXT_LENGTH {
        return text;
    }
    let start = &text[..text.floor_char_boundary(MAX_TEXT_LENGTH / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - MAX_TEXT_LENGTH / 2)..];
    let omitted = text.len() - start.len() - end.len();
    format!("{start} [{omitted} bytes left out] {end}")
}

impl From<ChannelError> for Error {
    fn from(error: ChannelError) -> Self {
        Self::of_channel(&error)
    }
}

impl From<ChannelNameError> for Error {
    fn from(error: ChannelNameError) -> Self {
        Self::new(ErrorCode::Channel, error)
            .hint("a channel is a name, an http(s), oci or file URL, or a path")
    }
}

impl From<DiskError> for Error {
    fn from(error: DiskError) -> Self {
        let code = match &error {
            DiskError::Interrupted => return Self::interrupted(),
            DiskError::Download(cause) => {
                match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(channel_error) => return Self::of_channel(channel_error),
                    None => ErrorCode::Io,
                }
            }
            DiskError::WrongHash { .. } => ErrorCode::WrongHash,
            DiskError::BadPackage { .. } | DiskError::CacheDamaged => ErrorCode::BadPackage,
            DiskError::NotAnEnvironment(_) => ErrorCode::NotAnEnvironment,
            DiskError::Script { .. } | DiskError::NoNamespace { .. } => ErrorCode::ScriptFailed,
            DiskError::NoSpace { .. } => ErrorCode::NoSpace,
            DiskError::Unreadable { .. } => ErrorCode::BadFile,
            DiskError::Io { .. } | DiskError::Stuck { .. } => ErrorCode::Io,
        };
        match error.hint() {
            Some(hint) => Self::new(code, error).hint(hint),
            None => Self::new(code, error),
        }
    }
}

impl From<ImageError> for Error {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Disk(error) => error.into(),
            ImageError::BadName { .. } => Self::usage(error).hint(
                "write `docker://HOST/NAME:TAG`, `oci:FOLDER:TAG`, \
                 `oci-archive:FILE` or `FILE.sqsh`",
            ),
            ImageError::Unusable(_) => Self::new(ErrorCode::BadImage, error),
            ImageError::Offline(_) => Self::new(ErrorCode::Offline, error)
                .hint("run it once with a network, or name a local image"),
            ImageError::Denied { ref registry, .. } => {
                Self::new(ErrorCode::Registry, &error).hint(format!(
                    "check the name, and log in with `docker login {registry}` or \
                     `podman login {registry}`"
                ))
            }
            ImageError::Registry(_) => Self::new(ErrorCode::Registry, error)
                .hint("try again: what has been transferred is not transferred twice"),
        }
    }
}

impl From<PypiError> for Error {
    fn from(error: PypiError) -> Self {
        match error {
            PypiError::Channel(error) => error.into(),
            PypiError::Prefix(error) => error.into(),
            PypiError::Manifest(error) => error.into(),
            PypiError::Io(error) => error.into(),
            PypiError::Unsuitable { message, hint } => {
                Self::new(ErrorCode::Unsuitable, message).hint(hint)
            }
            PypiError::WrongHash { .. } => Self::new(ErrorCode::WrongHash, error)
                .hint("if you trust the index, make the file's hashes again for this platform"),
            PypiError::MissingHashes(_) => Self::new(ErrorCode::Pip, error).hint(
                "list each with its version and `--hash`, as `uv pip compile \
                 --generate-hashes` does",
            ),
            PypiError::Unresolvable(_) => Self::new(ErrorCode::Pip, error).hint(
                "check the names, the versions and the indexes' credentials; \
                 `--extra-index-url` adds an index",
            ),
            PypiError::IndexFailed(_) => Self::new(ErrorCode::Pip, error)
                .hint(
                    "try again; if it lasts, check the indexes' addresses and \
                     credentials, in pip.conf and PIP_* variables too",
                )
                .inconclusive(),
            PypiError::ResolverFailed(_) => Self::new(ErrorCode::Pip, error).hint(
                "check the indexes' addresses, in pip.conf and PIP_* variables too, \
                 and the network",
            ),
            PypiError::NoFileLocks(_) => Self::new(ErrorCode::Pip, error)
                .hint("set TMPDIR to a folder on a local disk or in memory, such as /dev/shm")
                .inconclusive(),
            PypiError::CondaInTheWay { ref limits, .. } => {
                let mut converted = Self::new(ErrorCode::Pip, &error);
                for CondaLimit {
                    distribution,
                    package,
                    spec,
                } in limits
                {
                    converted = converted.hint(format!(
                        "{distribution} is conda's `{package}`, and conda cannot give `{spec}` here. \
                         Loosen what holds it, or ask pip for the version that you want"
                    ));
                }
                converted
            }
            PypiError::UnsupportedPlatform(_) => Self::new(ErrorCode::Pip, error),
        }
    }
}

impl From<SolveError> for Error {
    fn from(error: SolveError) -> Self {
        match &error {
            SolveError::NotFound(_) => Self::new(ErrorCode::NotFound, &error),
            SolveError::Unsolvable { hint, .. } => {
                Self::new(ErrorCode::Unsolvable, &error).hint(hint)
            }
            SolveError::GaveUp { hint, .. } => Self::new(ErrorCode::Unsolvable, &error)
                .hint(hint)
                .inconclusive(),
            SolveError::Target { hint, .. } => Self::new(ErrorCode::BadTarget, &error).hint(hint),
        }
    }
}

impl From<SpecError> for Error {
    fn from(error: SpecError) -> Self {
        Self::new(ErrorCode::BadSpec, error)
            .hint("specs look like `numpy`, `numpy=2.1`, `'numpy>=2,<3'` or `conda-forge::numpy`")
    }
}

impl From<ManifestError> for Error {
    fn from(error: ManifestError) -> Self {
        Self::new(ErrorCode::BadFile, error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorCode::Failed, error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(ErrorCode::Failed, error)
    }
}
