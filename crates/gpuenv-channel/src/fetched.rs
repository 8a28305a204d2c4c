//! What fetching a file gives: its body and its validity, or word that it has not changed.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    time::UNIX_EPOCH,
};

use reqwest::header::{self, HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::ChannelError;

pub(crate) enum Fetched<'a> {
    Unchanged,
    Body(Box<dyn Read + Send + 'a>, Validity),
}

/// What tells one state of a file from another, and for how long a copy of it may be used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Validity {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// In seconds.
    pub max_age: Option<u64>,
}

impl Validity {
    pub(crate) fn from_headers(headers: &HeaderMap) -> Self {
        Self {
            etag: header_text(headers, header::ETAG).map(str::to_owned),
            last_modified: header_text(headers, header::LAST_MODIFIED).map(str::to_owned),
            max_age: header_text(headers, header::CACHE_CONTROL).and_then(max_age),
        }
    }

    /// Whether both have an ETag, and the two differ by more than the mark of a weak tag.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        match (&self.etag, &other.etag) {
            (Some(own), Some(other)) => {
                own.trim_start_matches("W/") != other.trim_start_matches("W/")
            }
            _ => false,
        }
    }
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn max_age(cache_control: &str) -> Option<u64> {
    for directive in cache_control.split(',').map(str::trim) {
        if directive == "no-cache" || directive == "no-store" {
            return Some(0);
        }
        if let Some(value) = directive.strip_prefix("max-age=")
            && let Ok(seconds) = value.parse()
        {
            return Some(seconds);
        }
    }
    None
}

/// Opens `location` at `offset`, unless the file is still as `known`. Errors name `url`.
pub(crate) fn open(
    url: &Url,
    location: &Url,
    offset: u64,
    known: Option<&Validity>,
) -> Result<Fetched<'static>, ChannelError> {
    open_file(location, offset, known).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ChannelError::status(url, 404),
        _ => ChannelError::unreachable(url, error),
    })
}

fn open_file(
    location: &Url,
    offset: u64,
    known: Option<&Validity>,
) -> io::Result<Fetched<'static>> {
    let Ok(path) = location.to_file_path() else {
        return Err(io::ErrorKind::NotFound.into());
    };
    let mut file = File::open(path)?;
    let validity = validity_of(&file)?;
    file.seek(SeekFrom::Start(offset))?;
    if known == Some(&validity) {
        return Ok(Fetched::Unchanged);
    }
    Ok(Fetched::Body(Box::new(file), validity))
}

/// The time and size stand in for an ETag. Checking them is cheap, so a copy is never fresh.
fn validity_of(file: &File) -> io::Result<Validity> {
    let metadata = file.metadata()?;
    let modified = metadata
        .modified()?
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    Ok(Validity {
        etag: Some(format!("{}-{}", modified.as_nanos(), metadata.len())),
        last_modified: None,
        max_age: Some(0),
    })
}
