//! Where each file of the new packages goes, once links are followed and clashes are settled.

use std::path::Path;

use gpuenv_store::{
    cache::{
        cached_package::CachedPackage,
        contents::{Entry, EntryKind},
    },
    error::DiskError,
    relative_path::{depth, is_within, split},
};
use rattler::install::{PythonInfo, get_windows_launcher, python_entry_point_template};
use rattler_conda_types::{RepoDataRecord, Subdir, package::EntryPoint};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{
    clobber::{self, Claim, Clash, name_of},
    launchers::shebang::python_shebang,
    resolver::LinkResolver,
    share::SharingMethod,
};
use crate::environment::{CONDA_META, HISTORY_FILE, WORKING_FILE_PREFIX};

/// The files that one package brings.
pub(super) struct PackageLayout<'a> {
    pub record: &'a RepoDataRecord,
    pub package: &'a CachedPackage,
    pub files: Vec<PlannedFile<'a>>,
    pub sharing: SharingMethod,
}

/// A file, link or folder that a package brings.
pub(super) struct PlannedFile<'a> {
    /// The path as the package's record will list it.
    pub listed_path: String,
    /// The path with links followed. It is empty until [`resolve_real_paths`] has run.
    pub real_path: String,
    pub content: Content<'a>,
    /// A later package has a file at the same real path, or any has a link in place of this folder.
    pub is_overridden: bool,
    /// An early linker has put it in place.
    pub is_staged: bool,
}

pub(super) enum Content<'a> {
    Cached(&'a Entry),
    /// A script or launcher that is generated for a Python entry point.
    EntryPoint {
        bytes: Vec<u8>,
        /// What the package's record calls this kind of file.
        path_type: &'static str,
    },
}

impl<'a> PackageLayout<'a> {
    /// Lists a package's files and entry points. `python` is the environment's interpreter.
    pub(super) fn new(
        record: &'a RepoDataRecord,
        package: &'a CachedPackage,
        python: Option<&PythonInfo>,
        prefix: &str,
    ) -> Result<Self, DiskError> {
        let contents = &package.contents;
        let is_noarch_python =
            contents.is_noarch_python || record.package_record.noarch.is_python();
        let files = if is_noarch_python {
            let Some(python) = python else {
                let cause = "it is a Python package, and the environment would have no Python";
                return Err(DiskError::bad_package(record, cause));
            };
            noarch_python_files(record, package, python, prefix)?
        } else {
            contents
                .entries
                .iter()
                .map(|entry| PlannedFile::new(entry.path.clone(), Content::Cached(entry)))
                .collect()
        };
        Ok(Self {
            record,
            package,
            files,
            sharing: SharingMethod::best(),
        })
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = Claim<'_>> + Clone {
        let owner = name_of(self.record);
        let placed = self.files.iter().filter(|file| !file.is_overridden);
        placed.map(move |file| Claim {
            path: &file.real_path,
            is_folder: file.is_folder(),
            owner,
        })
    }
}

impl<'a> PlannedFile<'a> {
    fn new(listed_path: String, content: Content<'a>) -> Self {
        Self {
            listed_path,
            real_path: String::new(),
            content,
            is_overridden: false,
            is_staged: false,
        }
    }

    fn entry_point(listed_path: String, bytes: Vec<u8>, path_type: &'static str) -> Self {
        Self::new(listed_path, Content::EntryPoint { bytes, path_type })
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self.content, Content::Cached(entry) if entry.kind == EntryKind::Folder)
    }

    /// Whether the file would take the place of the environment's records or gpuenv's own files.
    fn is_at_reserved_path(&self) -> bool {
        let path = self.real_path.as_str();
        let (folder, name) = split(path);
        let is_record = folder == CONDA_META && (name.ends_with(".json") || name == HISTORY_FILE);
        let belongs_to_gpuenv =
            path.starts_with(WORKING_FILE_PREFIX) || is_within(path, "conda-meta/gpuenv");
        let replaces_meta_folder = path == CONDA_META && !self.is_folder();
        is_record || belongs_to_gpuenv || replaces_meta_folder
    }
}

/// A noarch Python package's files go where the environment's interpreter looks for them.
fn noarch_python_files<'a>(
    record: &RepoDataRecord,
    package: &'a CachedPackage,
    python: &PythonInfo,
    prefix: &str,
) -> Result<Vec<PlannedFile<'a>>, DiskError> {
    let mut files = Vec::with_capacity(package.contents.entries.len());
    for entry in &package.contents.entries {
        let path = python.get_python_noarch_target_path(Path::new(&entry.path));
        let path = with_forward_slashes(&path);
        files.push(PlannedFile::new(path, Content::Cached(entry)));
    }
    for text in &package.contents.entry_points {
        let entry_point: EntryPoint = text.parse().map_err(|error| {
            DiskError::bad_package(record, format!("entry point `{text}`: {error}"))
        })?;
        files.extend(entry_point_files(&entry_point, python, prefix));
    }
    Ok(files)
}

fn entry_point_files<'a>(
    entry_point: &EntryPoint,
    python: &PythonInfo,
    prefix: &str,
) -> Vec<PlannedFile<'a>> {
    let is_windows = matches!(
        python.platform,
        Subdir::Win32 | Subdir::Win64 | Subdir::WinArm64
    );
    // rattler's shebang would let a shell expand the prefix. Its form for Windows has none.
    let code = python_entry_point_template(prefix, true, entry_point, python);
    let path = with_forward_slashes(&python.bin_dir.join(&entry_point.command));
    if !is_windows {
        let interpreter = with_forward_slashes(&Path::new(prefix).join(&python.path));
        let script = python_shebang(&interpreter) + &code;
        let file = PlannedFile::entry_point(path, script.into(), "unix_python_entry_point");
        return vec![file];
    }
    vec![
        PlannedFile::entry_point(
            format!("{path}-script.py"),
            code.into(),
            "windows_python_entry_point_script",
        ),
        PlannedFile::entry_point(
            format!("{path}.exe"),
            get_windows_launcher(&python.platform).to_vec(),
            "windows_python_entry_point_exe",
        ),
    ]
}

pub(super) fn with_forward_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) {
        text.replace('\\', "/")
    } else {
        text.into_owned()
    }
}

/// Sets every file's real path, and refuses a package whose file would land where it must not.
pub(super) fn resolve_real_paths(
    layouts: &mut [PackageLayout<'_>],
    mut resolver: LinkResolver<'_>,
) -> Result<(), DiskError> {
    // A file may lie behind a link of any package, so all the links have to be known first.
    let link_paths = add_links(layouts, &mut resolver);
    for layout in layouts.iter_mut() {
        for file in &mut layout.files {
            let Some(real_path) = resolver.resolve(&file.listed_path) else {
                let cause = format!(
                    "`{}` would be written outside the environment, through a link",
                    file.listed_path
                );
                return Err(DiskError::bad_package(layout.record, cause));
            };
            file.real_path = real_path;
            if file.is_at_reserved_path() {
                let cause = format!(
                    "`{}` would replace the environment's own records",
                    file.listed_path
                );
                return Err(DiskError::bad_package(layout.record, cause));
            }
            // A link stands in for an empty folder, as it does if it is installed first.
            file.is_overridden = file.is_folder() && link_paths.contains(&file.real_path);
        }
    }
    clobber::refuse_files_at_folders(layouts.iter().flat_map(PackageLayout::claims))
}

/// Tells the resolver of the packages' symbolic links, and returns their real paths.
fn add_links(layouts: &[PackageLayout<'_>], resolver: &mut LinkResolver<'_>) -> FxHashSet<String> {
    let mut links = Vec::new();
    for file in layouts.iter().flat_map(|layout| &layout.files) {
        if let Content::Cached(entry) = file.content
            && let EntryKind::Link(target) = &entry.kind
        {
            links.push((file.listed_path.as_str(), target));
        }
    }
    // A link may itself lie behind another, which is then nearer to the top.
    links.sort_by_cached_key(|(path, _)| depth(path));
    let mut real_paths = FxHashSet::default();
    for (path, target) in links {
        if let Some(real_path) = resolver.resolve(path) {
            resolver.add_link(real_path.clone(), target);
            real_paths.insert(real_path);
        }
    }
    real_paths
}

/// Gives each real path to the last file that wants it, and marks the others as overridden. Returns
/// the clashes between different packages.
pub(super) fn settle_clashes<'a>(layouts: &mut [PackageLayout<'a>]) -> Vec<Clash<'a>> {
    let file_count = layouts.iter().map(|layout| layout.files.len()).sum();
    let mut winners: FxHashMap<&str, &'a RepoDataRecord> =
        FxHashMap::with_capacity_and_hasher(file_count, FxBuildHasher);
    let mut clashes = Vec::new();
    for layout in layouts.iter_mut().rev() {
        let record = layout.record;
        for file in layout.files.iter_mut().rev() {
            if file.is_folder() {
                continue;
            }
            let real_path = file.real_path.as_str();
            let Some(&winner) = winners.get(real_path) else {
                winners.insert(real_path, record);
                continue;
            };
            file.is_overridden = true;
            if !std::ptr::eq(winner, record) {
                clashes.push(Clash {
                    path: real_path.to_owned(),
                    loser: name_of(record),
                    winner: Some(name_of(winner)),
                });
            }
        }
    }
    clashes
}
