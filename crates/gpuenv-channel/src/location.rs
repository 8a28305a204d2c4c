//! One place from which a file can be fetched: its channel, or a mirror of that.

use std::{
    io::{self, Read},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use url::Url;

use crate::{
    credentials::public_url,
    error::ChannelError,
    fetched,
    fetched::{Fetched, Validity},
    stream::{self, ChangeWatch, IfChanged, PartialFile},
    transport::Transport,
};

#[derive(Clone)]
pub struct Location<'a> {
    transport: &'a Transport,
    /// What errors name. It holds no credentials.
    url: Url,
    /// Where requests go.
    address: Url,
    /// The mirror that it lies in, as the settings give it.
    pub(crate) mirror: Option<&'a Url>,
    has_changed: Arc<AtomicBool>,
}

impl<'a> Location<'a> {
    pub(crate) fn new(transport: &'a Transport, address: Url, mirror: Option<&'a Url>) -> Self {
        Self {
            transport,
            url: public_url(&address),
            address,
            mirror,
            has_changed: Arc::default(),
        }
    }

    /// The URL, without credentials.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn is_mirror(&self) -> bool {
        self.mirror.is_some()
    }

    /// Streams an archive, as [`Client::download`](crate::Client::download) does.
    ///
    /// The caller must verify the bytes. A broken transfer resumes even if the ETag has changed,
    /// because the servers behind one address often give the same file different tags.
    pub fn download(
        &self,
        partial: Option<&Path>,
    ) -> Result<Box<dyn Read + Send + 'a>, ChannelError> {
        self.stream(partial, IfChanged::CarryOn)
    }

    pub(crate) fn stream(
        &self,
        partial: Option<&Path>,
        if_changed: IfChanged,
    ) -> Result<Box<dyn Read + Send + 'a>, ChannelError> {
        if !self.is_local()
            && let Some(path) = partial
            && let Ok(partial_file) = PartialFile::open(path)
        {
            let rest = match self.stream_from(partial_file.length, if_changed) {
                Ok(rest) => rest,
                // The range starts at the end of the file, so nothing is missing.
                Err(ChannelError::Status { status: 416, .. }) => Box::new(io::empty()),
                Err(error) => return Err(error),
            };
            return Ok(Box::new(partial_file.followed_by(rest)));
        }
        self.stream_from(0, if_changed)
    }

    fn stream_from(
        &self,
        offset: u64,
        if_changed: IfChanged,
    ) -> Result<Box<dyn Read + Send + 'a>, ChannelError> {
        match self.open(offset, None, if_changed)? {
            Fetched::Body(body, _) => Ok(body),
            Fetched::Unchanged => Err(ChannelError::status(&self.url, 304)),
        }
    }

    /// Fetches the file, unless it is still as `known`.
    pub(crate) fn fetch(&self, known: Option<&Validity>) -> Result<Fetched<'a>, ChannelError> {
        self.open(0, known, IfChanged::Fail)
    }

    fn open(
        &self,
        offset: u64,
        known: Option<&Validity>,
        if_changed: IfChanged,
    ) -> Result<Fetched<'a>, ChannelError> {
        let Self { url, address, .. } = self;
        if self.is_local() {
            return fetched::open(url, address, offset, known);
        }
        let watch = ChangeWatch {
            if_changed,
            has_changed: Arc::clone(&self.has_changed),
        };
        stream::open(self.transport, url, address, offset, known, watch)
    }

    /// A file in the folder at this location.
    pub(crate) fn join(&self, file_name: &str) -> Result<Self, ChannelError> {
        let invalid = |error: url::ParseError| ChannelError::invalid(&self.url, error);
        Ok(Self {
            url: self.url.join(file_name).map_err(invalid)?,
            address: self.address.join(file_name).map_err(invalid)?,
            ..self.clone()
        })
    }

    pub(crate) fn is_local(&self) -> bool {
        self.address.scheme() == "file"
    }

    /// Whether a file's ETag has changed in mid-transfer since this was last asked.
    pub(crate) fn take_change(&self) -> bool {
        self.has_changed.swap(false, Relaxed)
    }
}
