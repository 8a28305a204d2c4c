//! Finds the `.condarc` files, in the places where conda looks.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

const SYSTEM_FOLDERS: &[&str] = if cfg!(windows) {
    &["C:/ProgramData/conda"]
} else {
    &["/etc/conda", "/var/lib/conda"]
};

/// The file that `config set` changes.
pub fn user_condarc() -> Option<PathBuf> {
    path_from_variable("CONDARC").or_else(|| in_home(".condarc"))
}

/// The files that exist on conda's search path, weakest first. `root` is gpuenv's own folder.
///
/// `target` is the environment that a command works on, if it has one.
pub(super) fn existing_files(
    root: &Path,
    target: Option<&Path>,
    with_mambas: bool,
) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in SYSTEM_FOLDERS {
        files.extend(candidates_in(Path::new(folder)));
    }
    let user_folders = [
        path_from_variable("CONDA_ROOT"),
        Some(root.to_owned()),
        path_from_variable("XDG_CONFIG_HOME").map(|config| config.join("conda")),
        in_home(".config/conda"),
        in_home(".conda"),
    ];
    for folder in user_folders.into_iter().flatten() {
        files.extend(candidates_in(&folder));
    }
    if let Some(file) = in_home(".condarc") {
        files.push(file);
    }
    if with_mambas {
        files.push(root.join(".mambarc"));
        files.extend(
            [".config/mamba/.mambarc", ".mamba/.mambarc", ".mambarc"]
                .into_iter()
                .filter_map(in_home),
        );
    }
    if let Some(active) = path_from_variable("CONDA_PREFIX")
        && target.is_none_or(|target| target != active && is_a_base(&active, root))
    {
        files.extend(candidates_in(&active));
    }
    if let Some(target) = target {
        files.extend(candidates_in(target));
    }
    if let Some(file) = path_from_variable("CONDARC") {
        files.push(file);
    }
    files.extend(path_from_variable("MAMBARC").filter(|_| with_mambas));
    files.retain(|file| file.is_file());
    files
}

/// In conda, the base environment's settings hold for work on any other environment too.
fn is_a_base(prefix: &Path, root: &Path) -> bool {
    prefix == root.join("envs/base") || prefix.join("condabin").is_dir()
}

/// The files that a folder may have, weakest first.
fn candidates_in(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut files = vec![folder.join(".condarc"), folder.join("condarc")];
    files.extend(yaml_files_in(&folder.join("condarc.d")));
    files
}

fn yaml_files_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if extension == "yml" || extension == "yaml" {
            files.push(path);
        }
    }
    files.sort();
    files
}

fn path_from_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn in_home(name: &str) -> Option<PathBuf> {
    dirs::home_dir().map(|home| home.join(name))
}
