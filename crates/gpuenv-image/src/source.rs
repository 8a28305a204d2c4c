//! Brings an image from a layout, an archive or a registry into the store.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use crate::{
    Progress,
    blobs::BlobStore,
    error::{ImageError, Result},
    image::{Configuration, Image},
    location::Location,
    oci::{self, Descriptor, Index, Manifest},
    registry::{Network, Registry},
};

/// An index may list another, as `docker save` has it, but not without end.
const MAX_INDEX_DEPTH: usize = 4;

enum Source<'a> {
    Layout(&'a Path),
    Archive(&'a Path),
    Registry(Box<Registry<'a>>),
}

impl Image {
    /// `architecture` is in the specification's words, such as `amd64`.
    pub fn fetch(
        location: &Location,
        architecture: &str,
        store: &BlobStore,
        network: Network<'_>,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let (source, tag) = match location {
            Location::Layout(folder, tag) => (Source::Layout(folder), tag.as_deref()),
            Location::Archive(file, name) => (Source::Archive(file), name.as_deref()),
            Location::Registry(reference) => (
                Source::Registry(Box::new(Registry::new(reference, network))),
                None,
            ),
            Location::Squashfs(_) => {
                return Err(ImageError::Unusable(
                    "a squashfs file cannot be built upon".into(),
                ));
            }
        };
        let mut manifest = match &source {
            Source::Registry(registry) => registry.resolve(store)?,
            _ => tagged(
                oci::parse("its index.json", source.open("index.json")?)?,
                tag,
            )?,
        };

        for _ in 0..MAX_INDEX_DEPTH {
            source.bring(&manifest, store, progress)?;
            match oci::parse::<Index>("", store.read(&manifest)?) {
                Ok(index) => manifest = for_architecture(index, architecture)?,
                Err(_) => break,
            }
        }
        let Manifest { config, layers, .. } = oci::parse("its manifest", store.read(&manifest)?)?;
        source.bring(&config, store, progress)?;
        let configuration: Configuration = oci::parse("its configuration", store.read(&config)?)?;
        if configuration.os != "linux" || configuration.architecture != architecture {
            return Err(other_platforms(
                &[format!(
                    "{}/{}",
                    configuration.os, configuration.architecture
                )],
                architecture,
            ));
        }

        for layer in &layers {
            source.bring(layer, store, progress)?;
        }
        Ok(Self {
            manifest,
            config,
            layers: layers.into_iter().map(in_oci_words).collect(),
            configuration,
        })
    }
}

/// Docker has its own names for the same kinds of layer, and a manifest may not mix the two.
fn in_oci_words(layer: Descriptor) -> Descriptor {
    let media_type = match layer
        .media_type
        .strip_prefix("application/vnd.docker.image.rootfs.diff.tar")
    {
        Some(compression) => format!("{}{}", oci::LAYER, compression.replace('.', "+")),
        None => layer.media_type,
    };
    Descriptor::new(&media_type, layer.digest, layer.size)
}

fn tagged(index: Index, tag: Option<&str>) -> Result<Descriptor> {
    let tag_of = |image: &Descriptor| image.annotations.get(oci::TAG_ANNOTATION).cloned();
    let found = match (tag, &index.manifests[..]) {
        (None, [only]) => Some(only),
        (_, all) => all
            .iter()
            .find(|image| tag.is_some() && tag_of(image).as_deref() == tag),
    };
    found.cloned().ok_or_else(|| {
        let tags = Vec::from_iter(index.manifests.iter().filter_map(tag_of));
        ImageError::Unusable(format!(
            "it needs one of the tags that are there: {}",
            if tags.is_empty() {
                "none".into()
            } else {
                tags.join(", ")
            }
        ))
    })
}

fn for_architecture(index: Index, architecture: &str) -> Result<Descriptor> {
    let fits = |image: &&Descriptor| {
        image
            .platform
            .as_ref()
            .is_none_or(|platform| platform.os == "linux" && platform.architecture == architecture)
    };
    index.manifests.iter().find(fits).cloned().ok_or_else(|| {
        // Signatures and attestations are listed as being for an unknown system.
        let platforms = index
            .manifests
            .iter()
            .flat_map(|image| &image.platform)
            .filter(|platform| platform.os != "unknown");
        other_platforms(
            &Vec::from_iter(
                platforms.map(|platform| format!("{}/{}", platform.os, platform.architecture)),
            ),
            architecture,
        )
    })
}

fn other_platforms(found: &[String], architecture: &str) -> ImageError {
    ImageError::Unusable(format!(
        "it is for {}, and the packages are for linux/{architecture}",
        found.join(", ")
    ))
}

impl Source<'_> {
    fn bring(&self, blob: &Descriptor, store: &BlobStore, progress: Progress<'_>) -> Result<()> {
        match self {
            _ if store.has(blob) => Ok(()),
            Self::Registry(registry) => registry.pull(blob, store, progress),
            _ => store.import(blob, self.open(&blob.digest.path_in_layout())?, progress),
        }
    }

    /// A file of a layout, be that a folder or an archive.
    fn open(&self, name: &str) -> Result<impl Read + use<>> {
        let opened = match self {
            Self::Layout(folder) => File::open(folder.join(name)).map(|file| file.take(u64::MAX)),
            Self::Archive(path) => member_of(path, name),
            Self::Registry(_) => Err(io::ErrorKind::Unsupported.into()),
        };
        opened.map_err(|error| ImageError::Unusable(format!("its {name} cannot be read: {error}")))
    }
}

fn member_of(archive: &Path, name: &str) -> io::Result<io::Take<File>> {
    for member in tar::Archive::new(File::open(archive)?).entries_with_seek()? {
        let member = member.map_err(|_| io::Error::other("this is not a tar file"))?;
        if member
            .path_bytes()
            .strip_prefix(b"./")
            .unwrap_or(&member.path_bytes())
            == name.as_bytes()
        {
            let mut file = File::open(archive)?;
            file.seek(SeekFrom::Start(member.raw_file_position()))?;
            return Ok(file.take(member.size()));
        }
    }
    Err(io::Error::other("the archive has no such file"))
}
