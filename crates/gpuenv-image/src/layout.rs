//! Writes an image into an OCI layout: a folder of blobs with an index, or a tar file of the same.

use std::{
    fs::{self, File},
    io::{self, BufWriter},
    path::Path,
};

use gpuenv_store::{
    Scratch, disk,
    error::Context,
    interrupt,
    lock::{Access, lock_folder},
};
use serde_json::{Value, json};

use crate::{
    Progress,
    blobs::BlobStore,
    entry::{Content, Entry, Kind},
    error::{ImageError, Result},
    image::Image,
    layer::write_tar,
    location::DEFAULT_TAG,
    oci::{self, Descriptor},
};

const MARKER_FILE: &str = "oci-layout";
const MARKER: &str = r#"{"imageLayoutVersion":"1.0.0"}"#;
const INDEX_FILE: &str = "index.json";

/// Fails if the folder holds something other than a layout.
pub fn check_layout(folder: &Path) -> Result<()> {
    if folder.join(MARKER_FILE).exists()
        || (!folder.is_file() && disk::entries(folder).next().is_none())
    {
        return Ok(());
    }
    Err(ImageError::Unusable(format!(
        "{} exists, and is not an OCI layout",
        folder.display()
    )))
}

/// Adds the image to a layout, whose other tags stay. The tag moves last.
pub fn write_layout(
    image: &Image,
    store: &BlobStore,
    folder: &Path,
    tag: Option<&str>,
    progress: Progress<'_>,
) -> Result<()> {
    check_layout(folder)?;
    if folder.is_dir() {
        return add_to_layout(image, store, folder, tag, progress);
    }
    write_whole(folder, |draft| {
        add_to_layout(image, store, draft, tag, progress)
    })
}

fn add_to_layout(
    image: &Image,
    store: &BlobStore,
    folder: &Path,
    tag: Option<&str>,
    progress: Progress<'_>,
) -> Result<()> {
    fs::create_dir_all(folder).during("create", folder)?;
    fs::write(folder.join(MARKER_FILE), MARKER).during("write to", folder)?;
    fs::create_dir_all(folder.join("blobs/sha256")).during("write to", folder)?;

    // A full disk should leave no blobs behind, so all are copied before any moves in.
    let scratch = Scratch::within(folder)?;
    let mut missing = image.blobs();
    missing.push(&image.manifest);
    missing.retain(|blob| {
        !fs::metadata(folder.join(blob.digest.path_in_layout()))
            .is_ok_and(|file| file.len() == blob.size)
    });
    for blob in &missing {
        let draft = scratch.join(blob.digest.digits());
        fs::copy(store.path(&blob.digest), &draft)
            .and_then(|_| File::open(&draft)?.sync_data())
            .during("write to", folder)?;
        progress(blob.size);
    }
    for blob in missing {
        fs::rename(
            scratch.join(blob.digest.digits()),
            folder.join(blob.digest.path_in_layout()),
        )
        .during("write to", folder)?;
    }

    // Two commands may be adding different tags.
    let _lock = lock_folder(folder, Access::Exclusive, || {});
    let path = folder.join(INDEX_FILE);
    let tag = tag.unwrap_or(DEFAULT_TAG);
    let mut index = match disk::read_optional(&path)? {
        Some(bytes) => {
            oci::parse::<serde_json::Map<String, Value>>(&path.display().to_string(), &bytes[..])?
                .into()
        }
        None => empty_index(),
    };
    let mut images = index["manifests"].as_array().cloned().unwrap_or_default();
    images.retain(|other| other["annotations"][oci::TAG_ANNOTATION] != tag);
    images.push(json!(named(image, tag)));
    index["manifests"] = images.into();

    interrupt::check()?;
    let draft = scratch.join(INDEX_FILE);
    fs::write(&draft, oci::render(&index))
        .and_then(|()| File::open(&draft)?.sync_data())
        .and_then(|()| fs::rename(&draft, &path))
        .during("write", &path)?;
    Ok(())
}

/// Writes a layout of one image as a tar file, with the further list that `docker load` reads.
pub fn write_archive(
    image: &Image,
    store: &BlobStore,
    path: &Path,
    name: Option<&str>,
    progress: Progress<'_>,
) -> Result<()> {
    let name = name.unwrap_or(DEFAULT_TAG);
    let mut manifest = named(image, name);
    let dockers_name = dockers_name(path, name);
    manifest
        .annotations
        .insert("io.containerd.image.name".into(), dockers_name.clone());
    let mut index = empty_index();
    index["manifests"] = json!([manifest]);
    let for_docker = json!([{
        "Config": image.config.digest.path_in_layout(),
        "RepoTags": [dockers_name],
        "Layers": Vec::from_iter(image.layers.iter().map(|layer| layer.digest.path_in_layout())),
    }]);

    let mut entries = vec![
        Entry::new("blobs", Kind::Folder),
        Entry::new("blobs/sha256", Kind::Folder),
    ];
    for (file, bytes) in [
        (MARKER_FILE, MARKER.into()),
        (INDEX_FILE, oci::render(&index)),
        ("manifest.json", oci::render(&for_docker)),
    ] {
        entries.push(Entry::new(file, Kind::File(Content::Bytes(bytes))));
    }
    for blob in image.blobs().into_iter().chain([&image.manifest]) {
        let content = Content::OnDisk {
            path: store.path(&blob.digest),
            offset: 0,
            size: blob.size,
        };
        entries.push(Entry::new(
            blob.digest.path_in_layout(),
            Kind::File(content),
        ));
    }
    write_whole(path, |draft| {
        let write = || -> io::Result<()> {
            let mut output = BufWriter::with_capacity(1 << 20, File::create(draft)?);
            write_tar(&entries, &mut output, progress)?;
            output.into_inner()?.sync_data()
        };
        Ok(write().during("write", path)?)
    })
}

/// Docker wants a repository as well as a tag. Where none is named, the file's name serves.
fn dockers_name(archive: &Path, name: &str) -> String {
    let registry = crate::location::DEFAULT_REGISTRY;
    let name = if name.contains([':', '/']) {
        name.to_owned()
    } else {
        let stem = archive
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let words = Vec::from_iter(
            stem.split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty()),
        );
        format!("{}:{name}", words.join("-"))
    };
    match format!("docker://{name}").parse::<crate::location::Location>() {
        Ok(whole) => whole.to_string().replacen("docker://", "", 1),
        Err(_) => format!("{registry}/library/gpuenv:{DEFAULT_TAG}"),
    }
}

fn empty_index() -> Value {
    json!({"schemaVersion": 2, "mediaType": oci::INDEX, "manifests": []})
}

fn named(image: &Image, tag: &str) -> Descriptor {
    let mut manifest = image.manifest.clone();
    manifest
        .annotations
        .insert(oci::TAG_ANNOTATION.into(), tag.to_owned());
    manifest
}

/// Has a file or a folder written under another name, and renames it once it is whole.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let path = fs::canonicalize(path)
        .or_else(|_| std::path::absolute(path))
        .during("write", path)?;
    let parent = path.parent().unwrap_or(&path);
    fs::create_dir_all(parent).during("create", parent)?;
    let scratch = Scratch::within(parent)?;
    let draft = scratch.join("image");
    write(&draft)?;
    interrupt::check()?;
    Ok(fs::rename(&draft, &path).during("write", &path)?)
}
