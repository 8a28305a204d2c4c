//! Reads a file of a `file://` channel, and answers as a server would.

use std::{
    fs::File,
    io::{
        Seek, SeekFrom, {self},
    },
    time::UNIX_EPOCH,
};

use url::Url;

use crate::{
    error::ChannelError,
    fetched::{Fetched, Validity},
};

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
