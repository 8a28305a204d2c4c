//! Opens one subdir's index: from the cache if that may be used, and otherwise from the channel.

use std::{fs::File, time::Duration};

use gpuenv_index::{Damaged, IndexFile};
use gpuenv_manifest::defaults::INDEX_LIFETIME;
use memmap2::Mmap;
use tracing::debug;
use url::Url;

use crate::{
    cache::{IndexCache, index_name},
    client::Client,
    contents::{About, Contents, Form},
    credentials::redact,
    error::ChannelError,
    repodata,
};

/// The entry of an index file that describes it. No package has this name.
const ABOUT_ENTRY: &str = "/about";

/// When a cached index may be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheUse {
    /// Without asking the channel until its lifetime is over, and after that if it is unchanged.
    WhileFresh,
    IfUnchanged,
    Never,
}

pub(crate) struct Subdir {
    pub url: Url,
    pub about: About,
    bytes: IndexBytes,
    /// Whether the channel itself was asked in this run.
    pub is_current: bool,
    /// The channel shows no index here, although the cache has one from an earlier run.
    pub has_vanished: bool,
}

impl Subdir {
    pub(crate) fn open(
        client: &Client,
        cache: &IndexCache,
        url: &Url,
        cache_use: CacheUse,
    ) -> Result<Self, ChannelError> {
        let cached = match cache_use {
            CacheUse::WhileFresh | CacheUse::IfUnchanged => CachedIndex::read(cache, url),
            CacheUse::Never => None,
        };
        // Offline, shards that are in the cache serve better than nothing.
        let may_use_shards = client.uses_shards || client.is_offline();
        let cached =
            cached.filter(|cached| may_use_shards || cached.subdir.about.form != Form::Shards);
        let Some(cached) = cached else {
            debug!(url = %redact(url.as_str()), ?cache_use, "no cached index to use");
            let contents = repodata::fetch_if_changed(client, url, None)?;
            return Ok(Self::store(
                cache,
                url,
                contents.unwrap_or_else(Contents::absent),
            ));
        };

        // A local channel is always checked, because that costs next to nothing.
        let is_local = client.is_local(url);
        if !is_local {
            if cache_use == CacheUse::WhileFresh && cached.is_fresh(cache) {
                cached.log("cached index is fresh");
                return Ok(cached.subdir);
            }
            if client.is_offline() {
                cached.log("using the cached index while offline");
                return Ok(cached.subdir);
            }
        }

        cached.log("revalidating the cached index");
        match repodata::fetch_if_changed(client, url, Some(&cached.subdir.about))? {
            // The fault may pass, so the cached index is kept for offline use.
            Some(contents)
                if !is_local
                    && cached.subdir.has_repodata()
                    && !contents.about.form.has_repodata() =>
            {
                cached.log("the channel no longer shows the cached index");
                Ok(Self {
                    url: url.clone(),
                    about: contents.about,
                    bytes: IndexBytes::in_memory(&mut []),
                    is_current: true,
                    has_vanished: true,
                })
            }
            Some(contents) => Ok(Self::store(cache, url, contents)),
            None => {
                cached.log("cached index is unchanged");
                Ok(cached.renew(cache))
            }
        }
    }

    /// The index in one piece, for a subdir whose shards cannot be had.
    pub(crate) fn open_unsharded(client: &Client, cache: &IndexCache, url: &Url) -> Option<Self> {
        let contents = repodata::fetch_unsharded(client, url)?;
        Some(Self::store(cache, url, contents))
    }

    /// Puts what was just fetched into the cache.
    fn store(cache: &IndexCache, url: &Url, contents: Contents) -> Self {
        log_fetched(url, &contents);
        let Contents { about, mut entries } = contents;
        let about_json = serde_json::to_vec(&about).unwrap_or_default();
        entries.push((ABOUT_ENTRY.to_owned(), about_json));

        let mapped = match cache.store(&index_name(url), &mut entries) {
            Ok(file) => IndexBytes::map(&file),
            // A cache that is full or read-only only makes the next run slower.
            Err(error) => {
                debug!(url = %redact(url.as_str()), %error, "could not cache the index");
                None
            }
        };
        Self {
            url: url.clone(),
            about,
            bytes: mapped.unwrap_or_else(|| IndexBytes::in_memory(&mut entries)),
            is_current: true,
            has_vanished: false,
        }
    }

    pub(crate) fn remove_from(&self, cache: &IndexCache) {
        cache.remove(&index_name(&self.url));
    }

    pub(crate) fn has_repodata(&self) -> bool {
        self.about.form.has_repodata()
    }

    pub(crate) fn index(&self) -> Result<IndexFile<'_>, Damaged> {
        self.bytes.index()
    }

    /// The names of its packages. A damaged index has none.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.index()
            .into_iter()
            .flat_map(IndexFile::names)
            .filter(|name| *name != ABOUT_ENTRY)
    }
}

fn log_fetched(url: &Url, contents: &Contents) {
    let outcome = match contents.about.form {
        Form::Shards => "fetched the table of shards",
        Form::Compressed | Form::Plain => "fetched the whole index",
        Form::Absent => "index is absent",
        Form::Refused => "index was refused, and counts as absent",
    };
    debug!(url = %redact(url.as_str()), names = contents.entries.len(), "{}", outcome);
}

/// An index as an earlier run left it.
struct CachedIndex {
    subdir: Subdir,
    /// Its modification time says when the channel was last asked.
    file: File,
    age: Duration,
}

impl CachedIndex {
    /// A file that cannot be read counts as missing, so that it is fetched again.
    fn read(cache: &IndexCache, url: &Url) -> Option<Self> {
        let file = cache.find(&index_name(url))?;
        let bytes = IndexBytes::map(&file)?;
        let about_json = bytes.index().ok()?.get(ABOUT_ENTRY).ok().flatten()?;
        let about: About = serde_json::from_slice(about_json).ok()?;
        let modified = file.metadata().ok()?.modified().ok()?;
        // A file with a time in the future is never fresh.
        let age = modified.elapsed().unwrap_or(Duration::MAX);
        let subdir = Subdir {
            url: url.clone(),
            about,
            bytes,
            is_current: false,
            has_vanished: false,
        };
        Some(Self { subdir, file, age })
    }

    /// That an index is missing is never taken on trust, because it may have been for a moment.
    fn is_fresh(&self, cache: &IndexCache) -> bool {
        let from_server = self.subdir.about.validity.max_age.map(Duration::from_secs);
        let lifetime = cache.lifetime.or(from_server).unwrap_or(INDEX_LIFETIME);
        self.subdir.has_repodata() && self.age < lifetime
    }

    /// Starts its lifetime again, after the channel has confirmed it.
    fn renew(mut self, cache: &IndexCache) -> Subdir {
        let _ = cache.renew(&index_name(&self.subdir.url), &self.file);
        self.subdir.is_current = true;
        self.subdir
    }

    fn log(&self, decision: &str) {
        debug!(
            url = %redact(self.subdir.url.as_str()),
            form = ?self.subdir.about.form,
            age_s = self.age.as_secs(),
            "{}",
            decision
        );
    }
}

enum IndexBytes {
    Mapped(Mmap),
    InMemory(Vec<u8>),
}

impl IndexBytes {
    fn map(file: &File) -> Option<Self> {
        // SAFETY: cache files are replaced by a rename and never written in place.
        let mapping = unsafe { Mmap::map(file) };
        mapping.ok().map(Self::Mapped)
    }

    fn in_memory(entries: &mut [(String, Vec<u8>)]) -> Self {
        let mut bytes = Vec::new();
        let _ = IndexFile::write(entries, &mut bytes);
        Self::InMemory(bytes)
    }

    fn index(&self) -> Result<IndexFile<'_>, Damaged> {
        match self {
            Self::Mapped(mapping) => IndexFile::open(mapping),
            Self::InMemory(bytes) => IndexFile::open(bytes),
        }
    }
}
