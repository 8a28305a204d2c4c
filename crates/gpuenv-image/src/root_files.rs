//! The files that an image's layers add up to.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Component, Path},
};

use gpuenv_store::error::Context;
use tar::EntryType;

use crate::{
    blobs::BlobStore,
    entry::{Content, Entry, Kind},
    error::{ImageError, Result},
    image::Image,
};

/// A layer deletes `NAME` of the lower ones by holding `.wh.NAME`, and a folder's content by this.
const WHITEOUT: &str = ".wh.";
const OPAQUE_FOLDER: &str = ".wh..opq";

/// Nothing is unpacked, since only root could keep the owners. Each file is a part of a tar file.
#[derive(Default)]
pub(crate) struct RootFiles(pub BTreeMap<String, Entry>);

impl RootFiles {
    pub(crate) fn of(image: &Image, store: &BlobStore) -> Result<Self> {
        let mut files = Self::default();
        for layer in &image.layers {
            let what = format!("its layer {}", layer.digest.as_str());
            let path = store.scratch().join(layer.digest.digits());
            if !path.exists() {
                let mut output = File::create(&path).during("write", &path)?;
                match io::copy(&mut store.decompress(layer)?, &mut output) {
                    Err(error) if error.raw_os_error().is_none() => {
                        return Err(ImageError::damaged(&what, error));
                    }
                    outcome => outcome.during("write", &path)?,
                };
            }
            files
                .apply(&path)
                .map_err(|error| ImageError::damaged(&what, error))?;
        }
        Ok(files)
    }

    fn apply(&mut self, layer: &Path) -> io::Result<()> {
        // A whiteout concerns only the lower layers, wherever it stands in its own.
        let mut arriving: Vec<(Entry, Option<String>)> = Vec::new();
        for member in tar::Archive::new(File::open(layer)?).entries_with_seek()? {
            let member = member?;
            let path = normal_path(&member.path()?);
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            match name.strip_prefix(WHITEOUT) {
                Some(OPAQUE_FOLDER) => self.remove_below(folder),
                Some(name) => self.remove(&format!("{folder}{name}")),
                None if path.is_empty() => {}
                None => arriving.extend(read_member(&member, path, layer)?),
            }
        }
        for (mut entry, original) in arriving {
            if let Some(original) = original {
                let original = self
                    .0
                    .get(&original)
                    .ok_or_else(|| io::Error::other("a hard link leads nowhere"))?;
                entry = Entry {
                    path: entry.path,
                    ..original.clone()
                };
            }
            self.insert(entry);
        }
        Ok(())
    }

    /// Adds the folders above it too.
    pub(crate) fn insert(&mut self, entry: Entry) {
        if let Some((parent, _)) = entry.path.rsplit_once('/')
            && !self
                .0
                .get(parent)
                .is_some_and(|found| matches!(found.kind, Kind::Folder))
        {
            self.insert(Entry::new(parent, Kind::Folder));
        }
        if !matches!(entry.kind, Kind::Folder) {
            self.remove(&entry.path);
        }
        self.0.insert(entry.path.clone(), entry);
    }

    fn remove(&mut self, path: &str) {
        if self.0.remove(path).is_some() {
            self.remove_below(&format!("{path}/"));
        }
    }

    /// `folder` ends with `/`.
    fn remove_below(&mut self, folder: &str) {
        for path in Vec::from_iter(self.below(folder).map(|entry| entry.path.clone())) {
            self.0.remove(&path);
        }
    }

    /// `folder` ends with `/`.
    pub(crate) fn below<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.0
            .range(folder.to_owned()..)
            .map(|(_, entry)| entry)
            .take_while(move |entry| entry.path.starts_with(folder))
    }
}

/// The entry, and for a hard link the path of its original. Runtimes make their own devices.
fn read_member(
    member: &tar::Entry<'_, File>,
    path: String,
    layer: &Path,
) -> io::Result<Option<(Entry, Option<String>)>> {
    const MAX_PATH_LENGTH: usize = 4096;
    if path.len() > MAX_PATH_LENGTH {
        return Err(io::Error::other("a path is too long for Linux"));
    }
    let header = member.header();
    let target = member.link_name()?.unwrap_or_default();
    let (kind, original) = match header.entry_type() {
        EntryType::Directory => (Kind::Folder, None),
        EntryType::Symlink => (Kind::Link(target.to_string_lossy().into_owned()), None),
        EntryType::Link => (Kind::Folder, Some(normal_path(&target))),
        EntryType::Regular => (
            Kind::File(Content::OnDisk {
                path: layer.to_owned(),
                offset: member.raw_file_position(),
                size: member.size(),
            }),
            None,
        ),
        _ => return Ok(None),
    };
    let number = |field: io::Result<u64>| {
        field
            .ok()
            .and_then(|number| number.try_into().ok())
            .unwrap_or(0)
    };
    let entry = Entry {
        path,
        kind,
        mode: header.mode()? & 0o7777,
        modified: number(header.mtime()),
        owner: (number(header.uid()), number(header.gid())),
    };
    Ok(Some((entry, original)))
}

fn normal_path(path: &Path) -> String {
    let names = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    Vec::from_iter(names.map(|name| name.as_os_str().to_string_lossy())).join("/")
}
