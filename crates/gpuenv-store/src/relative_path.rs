//! Paths within a package or an environment, as text with `/` between the parts.
//!
//! The empty path is the package's or environment's own folder.

use std::path::{Component, Path};

/// The folder in which Python keeps the bytecode of the source files beside it.
pub const BYTECODE_FOLDER: &str = "__pycache__";

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        [folder, "/", name].concat()
    }
}

/// The path's folder and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn parent(path: &str) -> &str {
    let (folder, _) = split(path);
    folder
}

/// The folders that hold the path, outermost first: `a` and `a/b` for `a/b/c`.
pub fn enclosing_folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/')
        .map(move |(index, _)| &path[..index])
}

/// Whether the path is the folder or lies below it. `a/b` is within `a`, and `ab` is not.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn depth(path: &str) -> usize {
    path.matches('/').count()
}

pub fn is_bytecode(path: &str) -> bool {
    let (_, folder_name) = split(parent(path));
    folder_name == BYTECODE_FOLDER
}

/// Whether a path stays below the folder that it is joined to.
pub fn is_plain_path(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(is_plain_name)
}

fn is_plain_name(part: &str) -> bool {
    if cfg!(unix) {
        return !matches!(part, "" | "." | "..");
    }
    // On Windows, a part can also hold a backslash or a drive.
    let components: Vec<_> = Path::new(part).components().collect();
    matches!(components[..], [Component::Normal(_)])
}
