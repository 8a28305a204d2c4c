//! Reads what `-f` names, from this machine or from a web address.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use gpuenv_channel::ChannelError;
use gpuenv_manifest::{InputReader, MAX_FILE_SIZE, Reading, absolute_path};
use url::Url;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
};

/// Where a file is.
pub(crate) struct InputFile {
    /// What messages call it. An address has no credentials here.
    pub label: PathBuf,
    /// An absolute path. A file from the web counts as lying in the working folder.
    pub path: PathBuf,
    url: Option<Url>,
}

impl InputFile {
    pub(crate) fn locate(engine: &Engine, given: &Path) -> Result<Self> {
        let url = given.to_str().and_then(|text| Url::parse(text).ok());
        let path = match url {
            Some(url) if matches!(url.scheme(), "http" | "https") => {
                let url = engine.client()?.adopt(&url);
                let file_name = Path::new(url.path()).file_name();
                return Ok(Self {
                    label: url.as_str().into(),
                    path: absolute_path(Path::new(file_name.unwrap_or("index".as_ref())))?,
                    url: Some(url),
                });
            }
            Some(url) if url.scheme() == "file" => {
                url.to_file_path().unwrap_or_else(|()| given.to_owned())
            }
            _ => given.to_owned(),
        };
        Ok(Self {
            path: absolute_path(&path)?,
            label: path,
            url: None,
        })
    }

    /// The folder from which the file's relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn read(&self, engine: &Engine, reader: &InputReader<'_>) -> Result<Reading> {
        let Some(url) = &self.url else {
            return Ok(reader.read(&self.label)?);
        };
        let bytes = download(engine, url)?;
        Ok(reader.read_bytes(&bytes, &self.label, self.folder())?)
    }
}

fn download(engine: &Engine, url: &Url) -> Result<Vec<u8>> {
    let refuse = |message: String| {
        Error::new(ErrorCode::BadFile, message)
            .hint("check the address, or download the file and name the copy")
    };
    let stream = match engine.client()?.download(url, None) {
        Ok(stream) => stream,
        Err(ChannelError::Offline(_)) => {
            let message = format!("{url} cannot be read offline");
            return Err(Error::new(ErrorCode::Offline, message).hint("name a copy of the file"));
        }
        Err(error) => return Err(refuse(error.to_string())),
    };
    let mut bytes = Vec::new();
    // The reader refuses a file that has the one byte more.
    let Err(error) = stream.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes) else {
        return Ok(bytes);
    };
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    if let Some(ChannelError::Html(_)) = cause {
        let message = format!("{url} is a web page, and not the file itself");
        return Err(Error::new(ErrorCode::BadFile, message)
            .hint("use the address of the raw file, and check whether it needs a login"));
    }
    Err(refuse(format!("{url} cannot be read: {error}")))
}
