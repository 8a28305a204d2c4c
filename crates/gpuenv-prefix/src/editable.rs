//! Tells the files that people edit from those that environments can share.
//!
//! A hard link is one file under two names, so an edit through one name shows under the other. Each
//! environment therefore gets its own sources, headers, scripts and settings. Binaries, data and
//! type stubs hold nearly all the bytes, and stay shared.

use std::{fs::File, io::Read, path::Path};

use gpuenv_store::relative_path::split;

const SOURCES: [&str; 22] = [
    "py", "pyx", "pxd", "pxi", "c", "cc", "cpp", "cxx", "cu", "f", "f90", "r", "jl", "lua", "pl",
    "pm", "rb", "tcl", "cmake", "mk", "jinja", "j2",
];
const HEADERS: [&str; 7] = ["h", "hh", "hpp", "hxx", "cuh", "inl", "inc"];
const SCRIPTS: [&str; 7] = ["sh", "bash", "zsh", "csh", "fish", "bat", "ps1"];
const SETTINGS: [&str; 13] = [
    "yaml",
    "yml",
    "toml",
    "ini",
    "cfg",
    "conf",
    "cnf",
    "properties",
    "pth",
    "pc",
    "pem",
    "crt",
    "mplstyle",
];

/// These formats hold settings when they are small, and data when they are large.
const SETTINGS_OR_DATA: [&str; 6] = ["json", "txt", "xml", "js", "css", "html"];
const LARGEST_SETTINGS: u64 = 64 << 10;

/// `path` is relative to a prefix or a package, and `on_disk` is where its start can be read.
pub(crate) fn is_editable(path: &str, size: u64, on_disk: &Path) -> bool {
    let (folder, name) = split(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_among = |kinds: &[&str]| {
        kinds
            .iter()
            .any(|kind| kind.eq_ignore_ascii_case(extension))
    };
    if is_among(&SOURCES) || is_among(&HEADERS) || is_among(&SCRIPTS) || is_among(&SETTINGS) {
        return true;
    }
    let lies_in = |names: &[&str]| folder.split('/').any(|part| names.contains(&part));
    // C++ headers such as `vector` have no extension, and nor have settings such as `matplotlibrc`.
    let is_unmarked_text = extension.is_empty() && (name.ends_with("rc") || lies_in(&["include"]));
    let may_be_settings = is_among(&SETTINGS_OR_DATA) || is_unmarked_text || lies_in(&["etc"]);
    (may_be_settings && size <= LARGEST_SETTINGS)
        || (lies_in(&["bin", "sbin", "libexec", "scripts"]) && starts_as_script(on_disk))
}

fn starts_as_script(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok()) && start == *b"#!"
}
