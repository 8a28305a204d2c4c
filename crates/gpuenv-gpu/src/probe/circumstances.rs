//! Everything that the probe's answer depends on and that can be learnt without waking the driver.

use std::{
    env,
    ffi::{CString, OsStr, OsString},
    fs::{self, DirEntry},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use super::child::HIDDEN_VARIABLE;
use super::search::candidates;

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const HOST_NAME: &str = "/proc/sys/kernel/hostname";
const KERNEL_MODULE_VERSION: &str = "/proc/driver/nvidia/version";
/// It tells the loader which file a bare library name means.
const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// Folders, and how the names of GPU devices in them begin: cards, MIG instances, WSL and Tegra.
const DEVICE_NODES: &[(&str, &[&str])] = &[
    ("/dev", &["nvidia", "dxg", "nvgpu", "nvhost", "nvmap"]),
    ("/dev/nvidia-caps", &["nvidia-cap"]),
];
/// How the variables of the loader, the driver and NVIDIA's container runtime begin.
const VARIABLES: &[&str] = &["LD_", "CUDA_", "NVIDIA_"];

/// A text that stays the same for as long as a probe would find the same driver and devices.
///
/// It holds the values of variables, so store only a hash of it. There is none on a system that
/// does not tell one boot from the next.
pub fn circumstances() -> Option<String> {
    let boot = fs::read_to_string(BOOT_ID).ok()?;
    let host = fs::read_to_string(HOST_NAME).ok();
    let kernel_module = fs::read_to_string(KERNEL_MODULE_VERSION).ok();
    let loader_cache = file_identity(Path::new(LOADER_CACHE));
    let candidates = candidates();
    let libraries: Vec<_> = candidates.iter().map(|path| file_identity(path)).collect();
    let (devices, variables) = (device_nodes(), variables());
    Some(format!(
        "{boot:?} {host:?} {kernel_module:?} {loader_cache:?} {libraries:?} {devices:?} {variables:?}"
    ))
}

/// A text that changes when the file is replaced or written to, even if its time is set back.
pub fn file_identity(path: &Path) -> Option<String> {
    let file = fs::metadata(path).ok()?;
    let place = (file.dev(), file.ino());
    let changed = (file.ctime(), file.ctime_nsec());
    Some(format!("{place:?} {changed:?} {}", file.len()))
}

fn device_nodes() -> Vec<String> {
    let mut nodes = Vec::new();
    for (folder, beginnings) in DEVICE_NODES {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let gpus = entries.filter(|entry| begins_with_any(&entry.file_name(), beginnings));
        nodes.extend(gpus.map(|entry| describe_node(&entry)));
    }
    nodes.sort();
    nodes
}

/// A container may show any card as `nvidia0`, so the device's number counts too.
fn describe_node(node: &DirEntry) -> String {
    let number = node.metadata().ok().map(|metadata| metadata.rdev());
    let path = node.path();
    format!("{path:?} {number:?} {}", may_open(&path))
}

/// A scheduler leaves every node in sight, and has a control group refuse those of other jobs.
/// `access` asks that group too, whereas really opening a node would wake its card.
fn may_open(path: &Path) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: the path is a live C string.
        unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) == 0 }
    })
}

fn variables() -> Vec<(OsString, OsString)> {
    let mut variables: Vec<_> = env::vars_os()
        .filter(|(name, _)| begins_with_any(name, VARIABLES) && name != HIDDEN_VARIABLE)
        .collect();
    variables.sort();
    variables
}

fn begins_with_any(name: &OsStr, beginnings: &[&str]) -> bool {
    let name = name.to_string_lossy();
    beginnings.iter().any(|start| name.starts_with(start))
}
