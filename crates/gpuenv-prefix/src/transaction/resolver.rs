//! Follows symbolic links among an environment's folders, as they will be after a change.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use gpuenv_store::relative_path::{enclosing_folders, is_plain_path, join, parent, split};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_LINKS_FOLLOWED: usize = 40;

/// Finds real paths. A real path is relative to the prefix, and has no link among its folders.
#[derive(Clone)]
pub(super) struct LinkResolver<'a> {
    /// `None` when nothing that is on disk stays.
    prefix: Option<&'a Path>,
    /// The paths on disk that the change removes.
    leaving: &'a FxHashSet<String>,
    /// The target of each link that the change brings, by the link's real path.
    new_links: FxHashMap<String, String>,
    /// The real path of each folder asked about so far, or `None` if it is outside the prefix.
    resolved_folders: FxHashMap<String, Option<String>>,
    /// The real paths that those answers have led through.
    entered: FxHashSet<String>,
}

impl<'a> LinkResolver<'a> {
    pub(super) fn new(prefix: Option<&'a Path>, leaving: &'a FxHashSet<String>) -> Self {
        Self {
            prefix,
            leaving,
            new_links: FxHashMap::default(),
            resolved_folders: FxHashMap::default(),
            entered: FxHashSet::default(),
        }
    }

    /// The real path, or `None` if that is outside the prefix. The last part is not followed.
    pub(super) fn resolve(&mut self, path: &str) -> Option<String> {
        let (folder, name) = split(path);
        if !self.resolved_folders.contains_key(folder) {
            let mut links_followed = 0;
            let real_folder = self.follow(String::new(), Path::new(folder), &mut links_followed);
            self.resolved_folders.insert(folder.to_owned(), real_folder);
        }
        if !is_plain_path(path) {
            return None;
        }
        let real_folder = self.resolved_folders[folder].as_deref()?;
        Some(join(real_folder, name))
    }

    pub(super) fn add_link(&mut self, real_path: String, target: &str) {
        let changes_earlier_answers = self.entered.contains(&real_path);
        if changes_earlier_answers {
            self.resolved_folders = FxHashMap::default();
            self.entered = FxHashSet::default();
        }
        self.new_links.insert(real_path, target.to_owned());
    }

    /// Walks along `path` from the real folder `start`, and returns where that ends.
    fn follow(&mut self, start: String, path: &Path, links_followed: &mut usize) -> Option<String> {
        let mut current = start;
        for component in path.components() {
            current = match component {
                Component::CurDir => current,
                Component::ParentDir if !current.is_empty() => parent(&current).to_owned(),
                Component::Normal(name) => self.enter(current, name.to_str()?, links_followed)?,
                // An absolute path, or `..` in the prefix itself, leads outside.
                _ => return None,
            };
        }
        Some(current)
    }

    /// Goes into an entry of a real folder, and follows the entry if it is a link.
    fn enter(&mut self, folder: String, name: &str, links_followed: &mut usize) -> Option<String> {
        let entry = join(&folder, name);
        self.entered.insert(entry.clone());
        let Some(target) = self.link_target(&entry) else {
            return Some(entry);
        };
        *links_followed += 1;
        if *links_followed > MAX_LINKS_FOLLOWED {
            return None;
        }
        if let Some(prefix) = self.prefix
            && let Ok(within_prefix) = target.strip_prefix(prefix)
        {
            return self.follow(String::new(), within_prefix, links_followed);
        }
        self.follow(folder, &target, links_followed)
    }

    /// Returns `None` if no link will be at the path.
    fn link_target(&self, real_path: &str) -> Option<PathBuf> {
        if let Some(target) = self.new_links.get(real_path) {
            return Some(PathBuf::from(target));
        }
        let prefix = self.prefix?;
        if self.is_leaving(real_path) {
            return None;
        }
        fs::read_link(prefix.join(real_path)).ok()
    }

    fn is_leaving(&self, path: &str) -> bool {
        self.leaving.contains(path)
            || enclosing_folders(path).any(|folder| self.leaving.contains(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_elsewhere_keeps_the_earlier_answers() {
        let nothing_leaves = FxHashSet::default();
        let mut resolver = LinkResolver::new(None, &nothing_leaves);
        resolver.resolve("a/b/file");
        resolver.add_link("a/b/link".into(), "file");
        assert!(resolver.resolved_folders.contains_key("a/b"));
    }

    #[test]
    fn a_link_on_the_way_changes_an_earlier_answer() {
        let nothing_leaves = FxHashSet::default();
        let mut resolver = LinkResolver::new(None, &nothing_leaves);
        resolver.add_link("door".into(), "a/../b");
        assert_eq!(resolver.resolve("door/file").unwrap(), "b/file");
        resolver.add_link("a".into(), "x/y");
        assert_eq!(resolver.resolve("door/file").unwrap(), "x/b/file");
    }
}
