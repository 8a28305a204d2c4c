//! What a base image offers to the programs that are put on top of it.

use std::{collections::BTreeSet, io::Read};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::{
    blobs::BlobStore,
    entry::Kind,
    error::{ImageError, Result},
    image::Image,
    root_files::RootFiles,
};

/// glibc takes about 2 MB.
const MAX_C_LIBRARY_SIZE: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct BaseSystem {
    /// The numbers after the `2.` of its glibc.
    pub glibc_minor: u32,
    /// The file names of the libraries that the loader finds by itself.
    pub libraries: BTreeSet<String>,
    pub has_c_compiler: bool,
}

impl BaseSystem {
    /// Fails if the image has no glibc, or has no room at `prefix`, which starts with `/`.
    pub fn of(image: &Image, prefix: &str, store: &BlobStore) -> Result<Self> {
        let key = format!("system 1 {} {prefix}", image.manifest.digest.as_str());
        if let Some(system) = store.recall(&key) {
            return Ok(system);
        }
        let files = RootFiles::of(image, store)?;
        check_room(&files, prefix.trim_start_matches('/'))?;

        let configured: String = files
            .below("etc/ld.so.conf")
            .map(|entry| String::from_utf8_lossy(&read(&entry.kind)).into_owned() + "\n")
            .collect();
        let variables = image.variables();
        let searched = configured.lines().chain(
            variables
                .get("LD_LIBRARY_PATH")
                .into_iter()
                .flat_map(|path| path.split(':')),
        );
        let searched = BTreeSet::from_iter(searched.map(|folder| folder.trim().trim_matches('/')));

        let (mut libraries, mut glibc_minor) = (BTreeSet::new(), None);
        for (path, entry) in &files.0 {
            let (folder, name) = path.rsplit_once('/').unwrap_or_default();
            if name.contains(".so") && (is_built_in(folder) || searched.contains(folder)) {
                libraries.insert(name.to_owned());
                // Up to glibc 2.33, `libc.so.6` is a link to a file such as `libc-2.17.so`.
                if name == "libc.so.6" || name.starts_with("libc-2.") {
                    glibc_minor = glibc_minor.max(newest_symbol_version(&read(&entry.kind)));
                }
            }
        }
        let system = Self {
            glibc_minor: glibc_minor.ok_or_else(|| {
                ImageError::Unusable(
                    "it has no glibc, which conda's packages and manylinux wheels need".into(),
                )
            })?,
            libraries,
            has_c_compiler: ["usr/bin/gcc", "usr/bin/clang"]
                .iter()
                .any(|path| files.0.contains_key(*path)),
        };
        store.remember(&key, &system);
        Ok(system)
    }
}

/// Such as `lib64` and `usr/lib/x86_64-linux-gnu`.
fn is_built_in(folder: &str) -> bool {
    let folder = folder.trim_start_matches("usr/");
    matches!(folder.split_once('/'), Some(("lib", triple)) if triple.ends_with("-linux-gnu") && !triple.contains('/'))
        || ["lib", "lib64"].contains(&folder)
}

fn check_room(files: &RootFiles, prefix: &str) -> Result<()> {
    let mut ancestors = prefix
        .match_indices('/')
        .map(|(end, _)| &prefix[..end])
        .chain([prefix]);
    let is_no_folder = |path: &str| {
        files
            .0
            .get(path)
            .is_some_and(|entry| !matches!(entry.kind, Kind::Folder))
    };
    if ancestors.any(is_no_folder) || files.below(&format!("{prefix}/")).next().is_some() {
        return Err(ImageError::Unusable(format!(
            "it has files or a link at /{prefix}, where the environment is to go"
        )));
    }
    Ok(())
}

fn read(kind: &Kind) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Kind::File(content) = kind {
        let _ = content
            .reader(&|_| {})
            .take(MAX_C_LIBRARY_SIZE)
            .read_to_end(&mut bytes);
    }
    bytes
}

/// glibc states its release in the text that it prints when it is run. Not every release adds a
/// version of symbols, so those only give a lower bound.
fn newest_symbol_version(library: &[u8]) -> Option<u32> {
    let pattern = Regex::new(r"(?-u)(?:GLIBC_|release version )2\.([0-9]+)").ok()?;
    pattern
        .captures_iter(library)
        .filter_map(|found| str::from_utf8(&found[1]).ok()?.parse().ok())
        .max()
}
