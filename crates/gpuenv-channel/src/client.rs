//! Fetches a file by its public URL, from a mirror or from the channel with its credentials.

use std::{
    collections::BTreeSet,
    io::Read,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tracing::debug;
use url::Url;

use crate::{
    credentials::{Secrets, public_url},
    error::{Blame, ChannelError},
    exchange::{Exchange, Reply},
    location::Location,
    page::{self, Page},
    retry,
    settings::NetworkSettings,
    stream::IfChanged,
    transport::Transport,
};

/// Fetches files from channels. It is cheap to make, and is meant to be shared between threads.
pub struct Client {
    transport: Transport,
    secrets: Secrets,
    /// These are tried last from then on.
    failed_mirrors: Mutex<BTreeSet<Url>>,
    doubts_cached_indexes: AtomicBool,
    pub(crate) uses_shards: bool,
}

impl Client {
    pub fn new(settings: NetworkSettings) -> Self {
        Self {
            transport: Transport::new(settings),
            secrets: Secrets::default(),
            failed_mirrors: Mutex::default(),
            doubts_cached_indexes: AtomicBool::new(false),
            uses_shards: true,
        }
    }

    /// Says whether sharded repodata is asked for, which it is by default.
    #[must_use]
    pub fn with_shards(mut self, uses_shards: bool) -> Self {
        self.uses_shards = uses_shards;
        self
    }

    /// Returns the URL without its credentials, which are kept for requests at or below it.
    pub fn adopt(&self, url: &Url) -> Url {
        self.secrets.take_from(url)
    }

    pub fn is_offline(&self) -> bool {
        self.transport.settings.offline
    }

    /// Call this when a package is missing, or is not the file that its index describes. From then
    /// on, no cached index is used without asking its channel.
    pub fn doubt_cached_indexes(&self) {
        self.doubts_cached_indexes.store(true, Relaxed);
    }

    pub fn doubts_cached_indexes(&self) -> bool {
        self.doubts_cached_indexes.load(Relaxed)
    }

    /// Streams a package from the first mirror that answers. To get past one that fails later or
    /// sends wrong bytes, use [`Self::try_locations`].
    ///
    /// With `partial`, the bytes also go to that file, and those already in it are not fetched
    /// again.
    pub fn download(
        &self,
        url: &Url,
        partial: Option<&Path>,
    ) -> Result<Box<dyn Read + Send + '_>, ChannelError> {
        self.try_locations(url, ChannelError::blame, |location| {
            location.stream(partial, IfChanged::Fail)
        })
    }

    /// Reads a web page, such as a wheel index's, whole. A local folder stands for its `index.html`.
    pub fn read_page(&self, url: &Url) -> Result<Page, ChannelError> {
        page::read(&self.transport, url, &self.secrets.restore(url))
    }

    /// Sends a request, and again for as long as it fails in a way that may pass.
    pub fn exchange(&self, exchange: &Exchange<'_>) -> Result<Reply<'_>, ChannelError> {
        exchange.send(&self.transport)
    }

    /// The size of a file, if its server tells it. Next to nothing of the file is downloaded.
    pub fn size_of(&self, url: &Url) -> Option<u64> {
        page::size_of(&self.transport, url, &self.secrets.restore(url))
    }

    /// Calls `attempt` with each mirror of the URL until one succeeds, or else with the URL itself.
    ///
    /// An attempt should read and check the whole file, so that any fault leads to the next mirror.
    pub fn try_locations<'a, T, E>(
        &'a self,
        url: &Url,
        blame: impl Fn(&E) -> Blame,
        mut attempt: impl FnMut(&Location<'a>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut mirrors = self.mirrors_of(url).into_iter();
        let mut location = mirrors.next().unwrap_or_else(|| self.unmirrored(url));
        let mut restarts = 0;
        let mut first_fault = None;
        loop {
            if location.is_mirror() {
                debug!(url = %public_url(url), mirror = %location.url(), "using a mirror");
            }
            let error = match attempt(&location) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let blamed = blame(&error);
            if blamed == Blame::NotTheServer {
                return Err(error);
            }
            if location.take_change() && restarts < retry::MAX_RETRIES {
                debug!(url = %location.url(), "starting again, since the file has changed");
                restarts += 1;
                continue;
            }
            if blamed == Blame::Server {
                self.remember_failure(&location);
            }
            let Some(next) = mirrors.next() else {
                // A mirror that failed may well have the file, so its error outranks "absent".
                return Err(first_fault.unwrap_or(error));
            };
            if blamed == Blame::Server {
                first_fault.get_or_insert(error);
            }
            location = next;
            restarts = 0;
        }
    }

    /// Whether fetching the URL needs no network, once mirrors are taken into account.
    pub(crate) fn is_local(&self, url: &Url) -> bool {
        match &self.mirrors_of(url)[..] {
            [] => url.scheme() == "file",
            mirrors => mirrors.iter().all(Location::is_local),
        }
    }

    fn unmirrored(&self, url: &Url) -> Location<'_> {
        Location::new(&self.transport, self.secrets.restore(url), None)
    }

    /// The file in each of its channel's mirrors, in the order to try.
    fn mirrors_of(&self, url: &Url) -> Vec<Location<'_>> {
        let mut locations = Vec::new();
        for (channel, mirrors) in &self.transport.settings.mirrors {
            let channel = public_url(channel);
            let Some(path_in_channel) = url.as_str().strip_prefix(channel.as_str()) else {
                continue;
            };
            for mirror in mirrors {
                if let Ok(address) = format!("{mirror}{path_in_channel}").parse() {
                    locations.push(Location::new(&self.transport, address, Some(mirror)));
                }
            }
            break;
        }
        if let Ok(failed) = self.failed_mirrors.lock() {
            locations.sort_by_key(|location| {
                location
                    .mirror
                    .is_some_and(|mirror| failed.contains(mirror))
            });
        }
        locations
    }

    fn remember_failure(&self, location: &Location<'_>) {
        if let Some(mirror) = location.mirror
            && let Ok(mut failed) = self.failed_mirrors.lock()
        {
            failed.insert(mirror.clone());
        }
    }
}
