//! Writes a root file system as one squashfs file, which Apptainer and Enroot run as it is.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter},
    path::Path,
};

use backhand::{
    BackhandError, FilesystemCompressor, FilesystemWriter, NodeHeader,
    compression::{CompressionOptions, Compressor, Zstd},
};
use gpuenv_store::error::Context;

use crate::{
    Progress,
    blobs::BlobStore,
    entry::{Content, Entry, FIXED_TIME, Kind},
    error::Result,
    image::Image,
    layer::COMPRESSION_LEVEL,
    layout::write_whole,
    root_files::RootFiles,
};

/// A runtime cannot make these in a file system that is read-only.
const MOUNT_POINTS: [&str; 9] = [
    "dev",
    "proc",
    "sys",
    "tmp",
    "var/tmp",
    "home",
    "root",
    "run",
    ".singularity.d/libs",
];
const MOUNTED_FILES: [&str; 4] = ["etc/hosts", "etc/resolv.conf", "etc/passwd", "etc/group"];

/// Apptainer's `--nv` and `--rocm` mount the driver's libraries here.
const APPTAINERS_LIBRARY_PATH: &str =
    "export LD_LIBRARY_PATH=\"${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/.singularity.d/libs\"\n";

pub fn write_squashfs(
    base: &Image,
    store: &BlobStore,
    entries: Vec<Entry>,
    variables: &BTreeMap<String, String>,
    path: &Path,
    progress: Progress<'_>,
) -> Result<()> {
    let mut files = RootFiles::of(base, store)?;
    let folders = MOUNT_POINTS.map(|path| Entry {
        mode: if path.ends_with("tmp") { 0o1777 } else { 0o755 },
        ..Entry::new(path, Kind::Folder)
    });
    for entry in folders
        .into_iter()
        .chain(MOUNTED_FILES.map(|path| text_file(path, String::new())))
    {
        if !files.0.contains_key(&entry.path) {
            files.insert(entry);
        }
    }
    for entry in entries.into_iter().chain(runtime_files(variables)) {
        files.insert(entry);
    }
    write_whole(path, |draft| {
        Ok(write(&files, draft, progress)
            .map_err(io::Error::from)
            .during("write", path)?)
    })
}

/// A bare file system has no configuration, so each runtime reads the variables from a file of its own.
fn runtime_files(variables: &BTreeMap<String, String>) -> [Entry; 4] {
    let (mut for_apptainer, mut for_enroot) = (String::new(), String::new());
    let is_plain_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for (name, value) in variables.iter().filter(|(name, _)| is_plain_name(name)) {
        for_apptainer += &format!(
            "export {name}={}\n",
            shlex::try_quote(value).unwrap_or_default()
        );
        // Enroot's file has no way to quote a line's end.
        if !value.contains('\n') {
            for_enroot += &format!("{name}={value}\n");
        }
    }
    // Enroot mounts the driver only for an image that asks for devices.
    if variables.contains_key("NVIDIA_DRIVER_CAPABILITIES")
        && !variables.contains_key("NVIDIA_VISIBLE_DEVICES")
    {
        for_enroot += "NVIDIA_VISIBLE_DEVICES=all\n";
    }
    let script = |path, text| Entry {
        mode: 0o755,
        ..text_file(path, text)
    };
    [
        script(".singularity.d/env/10-docker2singularity.sh", for_apptainer),
        script(
            ".singularity.d/env/99-base.sh",
            APPTAINERS_LIBRARY_PATH.into(),
        ),
        script(
            ".singularity.d/runscript",
            "#!/bin/sh\nexec \"$@\"\n".into(),
        ),
        text_file("etc/environment", for_enroot),
    ]
}

fn text_file(path: &str, text: String) -> Entry {
    Entry::new(path, Kind::File(Content::Bytes(text.into())))
}

fn write(files: &RootFiles, path: &Path, progress: Progress<'_>) -> Result<(), BackhandError> {
    let mut writer = FilesystemWriter::default();
    let level = CompressionOptions::Zstd(Zstd {
        compression_level: COMPRESSION_LEVEL as u32,
    });
    writer.set_compressor(FilesystemCompressor::new(Compressor::Zstd, Some(level))?);
    writer.set_time(FIXED_TIME);
    writer.set_root_mode(0o755);

    // The writer keeps a sorted list, to whose end it is quickest to add.
    let mut entries = Vec::from_iter(files.0.values());
    entries.sort_by_key(|entry| Path::new(&entry.path));
    for entry in entries {
        let header = NodeHeader::new(
            entry.mode as u16,
            entry.owner.0,
            entry.owner.1,
            entry.modified,
        );
        match &entry.kind {
            Kind::Folder => writer.push_dir(&entry.path, header)?,
            Kind::Link(target) => writer.push_symlink(target, &entry.path, header)?,
            Kind::File(content) => {
                writer.push_file(content.reader(progress), &entry.path, header)?
            }
        }
    }
    let mut output = BufWriter::with_capacity(1 << 20, File::create(path)?);
    writer.write(&mut output)?;
    Ok(output.into_inner().map_err(io::Error::from)?.sync_data()?)
}
