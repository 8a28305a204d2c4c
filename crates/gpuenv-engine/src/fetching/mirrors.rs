//! Fetches a file from one mirror after another, until it is whole and has the right hash.

use gpuenv_channel::{Blame, ChannelError, Client, Location};
use gpuenv_store::DiskError;
use url::Url;

/// A file to download.
pub(super) struct Wanted<'a> {
    pub url: &'a Url,
    pub has_hash: bool,
}

impl Wanted<'_> {
    /// If the file is missing or different wherever it is served, its index may be out of date, and
    /// the client is told so.
    pub(super) fn fetch_with<T>(
        &self,
        client: &Client,
        fetch: impl Fn(&Location<'_>) -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        let mut contradicts_index = false;
        let outcome = client.try_locations(
            self.url,
            |error| self.blame(error),
            |location| {
                fetch(location).map_err(|error| {
                    contradicts_index |= self.blame(&error) == Blame::Absence
                        || matches!(error, DiskError::WrongHash { .. });
                    naming_mirror(error, location)
                })
            },
        );
        if outcome.is_err() && contradicts_index {
            client.doubt_cached_indexes();
        }
        outcome
    }

    fn blame(&self, error: &DiskError) -> Blame {
        match error {
            DiskError::Download(cause) => cause
                .get_ref()
                .and_then(|cause| cause.downcast_ref::<ChannelError>())
                .map_or(Blame::NotTheServer, ChannelError::blame),
            DiskError::WrongHash { .. } => Blame::Server,
            // With a hash that has matched, every mirror has the same bad package.
            DiskError::BadPackage { .. } if !self.has_hash => Blame::Server,
            _ => Blame::NotTheServer,
        }
    }
}

/// The cache knows a package only by its file's name.
fn naming_mirror(mut error: DiskError, location: &Location<'_>) -> DiskError {
    if location.is_mirror()
        && let DiskError::WrongHash { package, .. } | DiskError::BadPackage { package, .. } =
            &mut error
    {
        *package = location.url().to_string();
    }
    error
}
