//! conda's list of environments, through which conda, mamba and gpuenv see each other's.
//!
//! The list is a convenience, so failing to read or write it is no error.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

fn file() -> Option<PathBuf> {
    let home = dirs::home_dir().filter(|home| home.is_dir())?;
    Some(home.join(".conda/environments.txt"))
}

pub(crate) fn prefixes() -> Vec<PathBuf> {
    let text = file()
        .and_then(|path| fs::read_to_string(path).ok())
        .unwrap_or_default();
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(PathBuf::from)
        .collect()
}

pub(crate) fn add(prefix: &Path) {
    let is_listed = prefixes().iter().any(|known| known == prefix);
    if !is_listed && let Some(path) = file() {
        let _ = append_line(&path, prefix);
    }
}

fn append_line(path: &Path, prefix: &Path) -> io::Result<()> {
    let lacks_line_end = fs::read(path).is_ok_and(|old| !old.is_empty() && !old.ends_with(b"\n"));
    let separator = if lacks_line_end { "\n" } else { "" };
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    // One write, so that two commands cannot mix their lines.
    file.write_all(format!("{separator}{}\n", prefix.display()).as_bytes())
}

pub(crate) fn remove(prefix: &Path) {
    let Some(path) = file() else { return };
    let Ok(text) = fs::read_to_string(&path) else {
        return;
    };
    let others: String = text
        .lines()
        .filter(|line| Path::new(line.trim()) != prefix)
        .flat_map(|line| [line, "\n"])
        .collect();
    let _ = gpuenv_manifest::replace_file(&path, others.as_bytes());
}
