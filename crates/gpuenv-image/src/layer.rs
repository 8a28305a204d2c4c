//! Writes a layer, whose bytes depend on nothing but its entries, and reads one.

use std::io::{self, BufReader, BufWriter, Read, Write};

use rattler_digest::{HashingWriter, Sha256};
use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

use crate::{
    Progress,
    blobs::BlobStore,
    entry::{Entry, Kind},
    error::{ImageError, Result},
    oci::{self, Descriptor, Digest},
};

/// On GPU libraries, higher levels take twice the time to save a few percent.
pub(crate) const COMPRESSION_LEVEL: i32 = 1;
const BLOCK_SIZE: usize = 128 << 10;

/// It is a part of each layer's key. Raise it when the same entries would give other bytes.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layer {
    pub blob: Descriptor,
    /// The digest of the tar file before it was compressed.
    pub(crate) diff_id: Digest,
}

impl BlobStore {
    /// The layer that [`Self::layer`] has made under this key, if it is still there.
    pub fn cached_layer(&self, key: &str) -> Option<Layer> {
        self.recall::<Layer>(&versioned(key))
            .filter(|layer| self.has(&layer.blob))
    }

    /// Makes a layer. `key` has to change whenever the entries do.
    pub fn layer(&self, key: &str, entries: &[Entry], progress: Progress<'_>) -> Result<Layer> {
        let mut diff_id = Digest::of_hash([]);
        let blob = self.add(&format!("{}+zstd", oci::LAYER), |output| {
            diff_id = self.blame_cache(compress(entries, output, progress))?;
            Ok(())
        })?;
        let layer = Layer { blob, diff_id };
        self.remember(&versioned(key), &layer);
        Ok(layer)
    }

    /// A layer's tar file.
    pub(crate) fn decompress(&self, layer: &Descriptor) -> Result<Box<dyn Read>> {
        let file = BufReader::new(self.read(layer)?);
        match layer.media_type.strip_prefix(oci::LAYER) {
            Some("") => Ok(Box::new(file)),
            Some("+gzip") => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(file))),
            Some("+zstd") => Ok(Box::new(
                self.blame_cache(zstd::Decoder::with_buffer(file))?,
            )),
            _ => Err(ImageError::Unusable(format!(
                "it has a layer of the unknown type `{}`",
                layer.media_type
            ))),
        }
    }
}

fn versioned(key: &str) -> String {
    format!(
        "layer {FORMAT_VERSION} {} {key}",
        zstd::zstd_safe::version_number()
    )
}

fn compress(
    entries: &[Entry],
    output: &mut dyn Write,
    progress: Progress<'_>,
) -> io::Result<Digest> {
    let hashing = HashingWriter::<_, Sha256>::new(zstd::Encoder::new(output, COMPRESSION_LEVEL)?);
    let mut buffered = BufWriter::with_capacity(BLOCK_SIZE, hashing);
    write_tar(entries, &mut buffered, progress)?;
    let (encoder, hash) = buffered
        .into_inner()
        .map_err(io::IntoInnerError::into_error)?
        .finalize();
    encoder.finish()?;
    Ok(Digest::of_hash(hash))
}

pub(crate) fn write_tar(
    entries: &[Entry],
    output: impl Write,
    progress: Progress<'_>,
) -> io::Result<()> {
    let mut archive = tar::Builder::new(output);
    for entry in entries {
        let mut header = Header::new_gnu();
        header.set_mode(entry.mode);
        header.set_mtime(entry.modified.into());
        header.set_uid(entry.owner.0.into());
        header.set_gid(entry.owner.1.into());
        header.set_size(entry.size());
        match &entry.kind {
            Kind::Folder => {
                header.set_entry_type(EntryType::Directory);
                archive.append_data(&mut header, &entry.path, io::empty())?;
            }
            Kind::Link(target) => {
                header.set_entry_type(EntryType::Symlink);
                archive.append_link(&mut header, &entry.path, target)?;
            }
            Kind::File(content) => {
                header.set_entry_type(EntryType::Regular);
                let capacity = BLOCK_SIZE.min(entry.size() as usize);
                archive.append_data(
                    &mut header,
                    &entry.path,
                    BufReader::with_capacity(capacity, content.reader(progress)),
                )?;
            }
        }
    }
    archive.finish()
}
