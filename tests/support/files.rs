//! Whole folders, read into a form that tests can compare.

use std::{collections::BTreeMap, fs, path::Path};

/// The content that [`tree`] gives for a folder.
pub(crate) const FOLDER: &str = "folder";

/// Every path below a folder, with its content or where it leads. A missing folder is empty.
pub(crate) fn tree(folder: &Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let Ok(entries) = fs::read_dir(folder) else {
        return found;
    };
    for entry in entries.flatten() {
        let name = entry.file_name().into_string().unwrap();
        let path = entry.path();
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            for (inner_path, content) in tree(&path) {
                found.insert(format!("{name}/{inner_path}"), content);
            }
            found.insert(name, FOLDER.to_owned());
        } else if kind.is_symlink() {
            let target = fs::read_link(&path).unwrap();
            found.insert(name, format!("-> {}", target.display()));
        } else {
            let bytes = fs::read(&path).unwrap();
            found.insert(name, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    found
}
