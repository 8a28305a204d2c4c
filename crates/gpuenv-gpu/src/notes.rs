//! Remembers what the binaries of conda packages and wheels say, so that none is downloaded twice to
//! learn it.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use gpuenv_model::{facts::FACTS, kernels::Kernels};
use gpuenv_store::write_cache_file;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::elf::{self, Binary};

/// The name holds the format's version.
const FOLDER: &str = "binaries-2";
/// An offline cache may have only these notes, by which its builds were chosen.
const OLDER_FOLDERS: [&str; 3] = ["binaries-1", "wheel-binaries-1", "kernels-1"];

/// What all the binaries of one package or wheel hold and need.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Note {
    pub kernels: Arc<Kernels>,
    /// The CUDA libraries, such as `libcudart.so.12`, that it needs and does not hold itself.
    pub needed_libraries: BTreeSet<String>,
    /// It is from an older format, and is made again when the files are at hand.
    #[serde(skip)]
    is_outdated: bool,
}

impl Note {
    /// Reads the binaries among the files of the package `name`.
    pub fn read(name: &str, files: impl Iterator<Item = PathBuf>) -> Self {
        let paths: Vec<_> = files
            .filter(|path| elf::may_be_binary(&path.to_string_lossy()))
            .collect();
        let binaries: Vec<_> = paths
            .par_iter()
            .filter_map(|path| Some((path.to_string_lossy(), elf::read_file(path)?)))
            .collect();
        let is_held = |library: &str| paths.iter().any(|path| path.ends_with(library));
        Self::of(
            name,
            binaries
                .iter()
                .map(|(path, binary)| (path.as_ref(), binary)),
            is_held,
        )
    }

    /// The same for binaries that have been read, each with its path.
    pub fn of<'a>(
        name: &str,
        binaries: impl Iterator<Item = (&'a str, &'a Binary)>,
        is_held: impl Fn(&str) -> bool,
    ) -> Self {
        let own: Vec<_> = binaries
            .filter(|(path, _)| !FACTS.packages.has_borrowed_kernels(name, path))
            .collect();
        let needed = own.iter().flat_map(|(_, binary)| &binary.needed);
        let is_wanted = |library: &&String| {
            FACTS.packages.cuda_libraries.contains(library) && !is_held(library)
        };
        Self {
            needed_libraries: needed.filter(is_wanted).cloned().collect(),
            kernels: Kernels::of_libraries(
                name,
                own.iter()
                    .map(|(path, binary)| (path, binary.kernels.clone())),
            )
            .into(),
            is_outdated: false,
        }
    }

    /// The one CUDA major that it needs, and a library that shows it.
    ///
    /// A package with binaries for several majors picks among them at run time, and so needs none.
    pub fn needed_major(&self) -> Option<(u8, &str)> {
        let with_major = |library: &'_ String| FACTS.packages.cuda_major_of_library(library);
        let mut telling = self
            .needed_libraries
            .iter()
            .filter_map(|library| Some((with_major(library)?, library.as_str())));
        let first = telling.next()?;
        telling.all(|(major, _)| major == first.0).then_some(first)
    }

    fn parse(bytes: &[u8], is_outdated: bool) -> Option<Self> {
        let of_kernels_alone = |_| {
            serde_json::from_slice(bytes).map(|kernels| Self {
                kernels,
                ..Self::default()
            })
        };
        let note: Self = serde_json::from_slice(bytes)
            .or_else(of_kernels_alone)
            .ok()?;
        Some(Self {
            is_outdated,
            ..note
        })
    }
}

/// Each note is a file that is named by its archive's SHA-256.
#[derive(Default)]
pub struct BinaryNotes {
    /// The first is written to.
    caches: Vec<PathBuf>,
    /// What this run has read or looked for, by URL. A cache may be read-only, and an index may give
    /// no hash.
    known: Mutex<HashMap<String, Option<Arc<Note>>>>,
}

impl BinaryNotes {
    pub fn new<'a>(caches: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self {
            caches: caches.cloned().collect(),
            known: Mutex::default(),
        }
    }

    /// The note on the archive at `url`, if it has ever been read. `sha256` is in hexadecimal.
    pub fn recall(&self, url: &str, sha256: Option<&str>) -> Option<Arc<Note>> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(url) {
            known.insert(
                url.to_owned(),
                sha256.and_then(|sha256| self.load(sha256)).map(Arc::new),
            );
        }
        known[url].clone()
    }

    /// Makes the note, unless there is one. Without a hash it lasts only for this run, which suits
    /// installed files, since those may have been edited.
    pub fn learn(&self, url: &str, sha256: Option<&str>, read: impl FnOnce() -> Note) {
        if self
            .recall(url, sha256)
            .is_some_and(|note| !note.is_outdated)
        {
            return;
        }
        let note = sha256
            .and_then(|sha256| self.load(sha256))
            .filter(|note| !note.is_outdated)
            .unwrap_or_else(|| {
                let note = read();
                if let (Some(cache), Some(sha256), Ok(bytes)) =
                    (self.caches.first(), sha256, serde_json::to_vec(&note))
                {
                    // A note that is missing or cut short is made again.
                    let _ = write_cache_file(&cache.join(FOLDER), sha256, &bytes);
                }
                note
            });
        self.known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(url.to_owned(), Some(note.into()));
    }

    fn load(&self, sha256: &str) -> Option<Note> {
        // The hash comes from an index, and must not be taken for a path.
        let name = hex::encode(hex::decode(sha256).ok()?);
        [FOLDER].iter().chain(&OLDER_FOLDERS).find_map(|folder| {
            self.caches.iter().find_map(|cache| {
                Note::parse(
                    &fs::read(cache.join(folder).join(&name)).ok()?,
                    *folder != FOLDER,
                )
            })
        })
    }
}
