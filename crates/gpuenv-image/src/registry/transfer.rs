//! Moves blobs and manifests between the store and a registry.

use std::{
    cmp::Reverse,
    io::Read,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use gpuenv_channel::{Body, Reply, in_parallel};
use http::{HeaderMap, HeaderValue, Method, header};

use super::session::Registry;
use crate::{
    Progress,
    blobs::BlobStore,
    error::{ImageError, Result},
    image::Image,
    oci::{self, Descriptor},
};

const MANIFEST_TYPES: [&str; 4] = [
    oci::INDEX,
    oci::MANIFEST,
    oci::DOCKERS_INDEX,
    oci::DOCKERS_MANIFEST,
];

/// As many as Docker sends at once.
const PARALLEL_UPLOADS: usize = 5;

/// How often a blob is begun. A broken upload cannot be repeated at its old address.
const ATTEMPTS: usize = 3;

impl Registry<'_> {
    /// Stores the manifest or index that the tag stands for now. Offline, it is the last that was seen.
    pub(crate) fn resolve(&self, store: &BlobStore) -> Result<Descriptor> {
        let key = format!("tag {:?}", self.reference);
        let wanted = &self.reference.tag_or_digest;
        if (self.network.client.is_offline() || self.reference.is_by_digest())
            && let Some(known) = store
                .recall::<Descriptor>(&key)
                .filter(|known| store.has(known))
        {
            return Ok(known);
        }
        let found = repeating(|| {
            store.add_stream(
                "its manifest",
                self.get_manifest(wanted)?.take(oci::MAX_DOCUMENT_SIZE),
                &|_| {},
            )
        })?;
        if self.reference.is_by_digest() && found.digest.as_str() != wanted {
            return Err(ImageError::damaged("its manifest", "it has another digest"));
        }
        store.remember(&key, &found);
        Ok(found)
    }

    fn get_manifest(&self, tag_or_digest: &str) -> Result<Reply<'_>> {
        let headers = HeaderMap::from_iter(
            MANIFEST_TYPES.map(|name| (header::ACCEPT, HeaderValue::from_static(name))),
        );
        self.successful(self.send(
            Method::GET,
            &self.url(&format!("manifests/{tag_or_digest}"))?,
            headers,
            Body::Empty,
        )?)
    }

    pub(crate) fn pull(
        &self,
        blob: &Descriptor,
        store: &BlobStore,
        progress: Progress<'_>,
    ) -> Result<()> {
        repeating(|| {
            let reply = if MANIFEST_TYPES.contains(&blob.media_type.as_str()) {
                self.get_manifest(blob.digest.as_str())?
            } else {
                self.successful(self.ask_for(Method::GET, blob)?)?
            };
            store.import(blob, reply, progress)
        })
    }

    fn ask_for(&self, method: Method, blob: &Descriptor) -> Result<Reply<'_>> {
        self.send(
            method,
            &self.url(&format!("blobs/{}", blob.digest.as_str()))?,
            HeaderMap::new(),
            Body::Empty,
        )
    }

    /// The image's blobs that the repository lacks, largest first.
    pub fn missing<'i>(&self, image: &'i Image) -> Result<Vec<&'i Descriptor>> {
        let answers = in_parallel(&image.blobs(), PARALLEL_UPLOADS, |blob, _| {
            Ok::<_, ImageError>(
                (!self.ask_for(Method::HEAD, blob)?.status().is_success()).then_some(*blob),
            )
        })?;
        let mut missing = Vec::from_iter(answers.into_iter().flatten());
        missing.sort_by_key(|blob| Reverse(blob.size));
        Ok(missing)
    }

    /// Sends the `missing` blobs and then the manifest, which is what moves the tag.
    pub fn push(
        &self,
        image: &Image,
        missing: &[&Descriptor],
        store: &BlobStore,
        progress: Progress<'_>,
    ) -> Result<()> {
        in_parallel(missing, PARALLEL_UPLOADS, |blob, _| {
            // Bytes that are sent again are not counted again.
            let counted = AtomicU64::new(0);
            let report = |bytes: u64| {
                progress(bytes.min(blob.size.saturating_sub(counted.fetch_add(bytes, Relaxed))))
            };
            repeating(|| {
                let mut url = self.start_upload()?;
                url.query_pairs_mut()
                    .append_pair("digest", blob.digest.as_str());
                self.put(
                    &url,
                    "application/octet-stream",
                    Body::File(&store.path(&blob.digest), &report),
                )
            })
        })?;
        gpuenv_store::interrupt::check()?;
        let url = self.url(&format!("manifests/{}", self.reference.tag_or_digest))?;
        self.put(
            &url,
            oci::MANIFEST,
            Body::File(&store.path(&image.manifest.digest), &|_| {}),
        )
    }

    fn put(&self, url: &url::Url, media_type: &'static str, body: Body<'_>) -> Result<()> {
        let headers =
            HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
        self.successful(self.send(Method::PUT, url, headers, body)?)
            .map(drop)
    }
}

fn repeating<T>(transfer: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match transfer() {
            Err(ImageError::Registry(_)) => {}
            outcome => return outcome,
        }
    }
    transfer()
}
