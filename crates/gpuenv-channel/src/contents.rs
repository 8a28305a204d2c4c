//! What the cached index of a subdir holds: an entry for each package name, and a description.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::{error::ChannelError, fetched::Validity};

pub(crate) struct Contents {
    pub about: About,
    /// Each package name with its block of records. A sharded index has the shard's hash instead.
    pub entries: Vec<(String, Vec<u8>)>,
}

/// Describes an index. It is stored in the index file as JSON, so its names are part of the format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct About {
    pub form: Form,
    pub validity: Validity,
    /// Where the packages are, relative to the subdir.
    pub packages: String,
    /// Where the shards are, relative to the subdir.
    pub shards: String,
}

/// The form in which a channel serves a subdir's repodata.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    Shards,
    Compressed,
    Plain,
    Absent,
    /// The server refused to show it. That counts as absent, as in conda.
    Refused,
}

impl Form {
    pub(crate) fn has_repodata(self) -> bool {
        !matches!(self, Self::Absent | Self::Refused)
    }
}

impl Contents {
    pub(crate) fn absent() -> Self {
        Self {
            about: About {
                form: Form::Absent,
                validity: Validity::default(),
                packages: String::new(),
                shards: String::new(),
            },
            entries: Vec::new(),
        }
    }

    pub(crate) fn refused() -> Self {
        let mut contents = Self::absent();
        contents.about.form = Form::Refused;
        contents.about.validity.max_age = Some(0);
        contents
    }
}

/// The URL of a folder, with its final slash. A remote channel may not point at local files.
pub(crate) fn folder_url(base: &Url, relative: &str) -> Result<Url, ChannelError> {
    let relative = if relative.is_empty() {
        ".".to_owned()
    } else {
        format!("{}/", relative.trim_end_matches('/'))
    };
    let url = base
        .join(&relative)
        .map_err(|error| ChannelError::invalid(base, error))?;
    if url.scheme() == "file" && base.scheme() != "file" {
        let cause = "it points at files on this machine";
        return Err(ChannelError::invalid(base, cause));
    }
    Ok(url)
}
