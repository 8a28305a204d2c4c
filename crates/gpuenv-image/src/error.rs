//! What can go wrong with an image.

use gpuenv_store::DiskError;

pub(crate) type Result<T, E = ImageError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("`{text}` names no image: {cause}")]
    BadName { text: String, cause: &'static str },
    /// An image is missing, damaged or of no use.
    #[error("{0}")]
    Unusable(String),
    #[error("{registry} refuses access to `{repository}`: {cause}")]
    Denied {
        registry: String,
        repository: String,
        cause: String,
    },
    #[error("{0}")]
    Registry(String),
    #[error("{0} is not in the cache, and gpuenv is offline")]
    Offline(String),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

impl ImageError {
    pub(crate) fn damaged(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::Unusable(format!("{what} is damaged: {cause}"))
    }
}
