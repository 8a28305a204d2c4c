//! What can go wrong while wheels are chosen.

use gpuenv_channel::ChannelError;
use gpuenv_manifest::ManifestError;
use gpuenv_store::DiskError;
use rattler_conda_types::Subdir;

use crate::package::Package;

#[derive(Debug, thiserror::Error)]
pub enum PypiError {
    #[error("wheels cannot be chosen for {0}")]
    UnsupportedPlatform(Subdir),
    /// No set of wheels meets the requirements. It holds the resolver's explanation.
    #[error("the pip requirements cannot be met:\n{0}")]
    Unresolvable(String),
    /// An index or a file's host could not be asked. It says nothing of whether there is an answer.
    #[error("the pip requirements could not be resolved, since a server failed:\n{0}")]
    IndexFailed(String),
    /// The resolver did not get as far as an answer, as when it cannot read a requirement.
    #[error("the pip requirements could not be resolved:\n{0}")]
    ResolverFailed(String),
    /// uv locks its cache, and has no setting to do without.
    #[error("uv, which resolves wheels, needs a folder with file locks:\n{0}")]
    NoFileLocks(String),
    /// The requirements could be met, or met by newer wheels, if conda's packages kept to `limits`.
    #[error("the pip requirements cannot be met:\n{explanation}")]
    CondaInTheWay {
        explanation: String,
        limits: Vec<CondaLimit>,
        /// The named wheels that would then be taken, where older ones may fit as things are.
        wanted: Vec<Package>,
    },
    /// The wheels that meet the requirements do not suit the target.
    #[error("{message}")]
    Unsuitable { message: String, hint: String },
    #[error("no file of {name} {version} has a hash that its requirement lists")]
    WrongHash { name: String, version: String },
    #[error("`--require-hashes` is in force, and no hash is listed for {}", .0.join(", "))]
    MissingHashes(Vec<String>),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error(transparent)]
    Prefix(#[from] DiskError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Tells an attempt that has no answer from one that could not be made.
pub(crate) trait IfAny<T> {
    /// `None` if there is no answer. A server's failure stays an error, since another choice must not
    /// be made for the sake of a passing fault.
    fn if_any(self) -> Result<Option<T>, PypiError>;
}

impl<T> IfAny<T> for Result<T, PypiError> {
    fn if_any(self) -> Result<Option<T>, PypiError> {
        match self {
            Ok(answer) => Ok(Some(answer)),
            Err(
                PypiError::Unresolvable(_)
                | PypiError::ResolverFailed(_)
                | PypiError::WrongHash { .. },
            ) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// A conda package whose version keeps a wheel out.
#[derive(Debug, Clone)]
pub struct CondaLimit {
    /// Its name and version as pip knows it, as in `torch 2.0`.
    pub distribution: String,
    pub package: String,
    /// The conda spec that would let the wheel in.
    pub spec: String,
}
