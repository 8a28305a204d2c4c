//! Base images to pack on, and a reader of the images that come out.

use std::collections::BTreeMap;

use rattler_digest::{Sha256, compute_bytes_digest};
use serde_json::{Value, json};

use super::sandbox::Sandbox;

pub(crate) fn architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    }
}

/// Writes the layout `oci:FOLDER:base`. Its lowest layer has a C library of this glibc.
pub(crate) fn write_base(
    sandbox: &Sandbox,
    folder: &str,
    architecture: &str,
    glibc: &str,
    upper_layers: &[&[(&str, &str)]],
) {
    let add = |media_type: &str, bytes: Vec<u8>| {
        let digits = digest_of(&bytes);
        sandbox.write(&format!("{folder}/blobs/sha256/{digits}"), &bytes);
        json!({"mediaType": format!("application/vnd.oci.image.{media_type}"), "digest": format!("sha256:{digits}"), "size": bytes.len()})
    };
    let banner = format!("GNU C Library stable release version {glibc}.");
    let lowest: &[(&str, &str)] = &[("lib64/libc.so.6", &banner)];
    let layers = Vec::from_iter(
        [lowest]
            .iter()
            .chain(upper_layers)
            .map(|files| add("layer.v1.tar", tar_of(files))),
    );
    let config = json!({
        "os": "linux",
        "architecture": architecture,
        "config": {"Env": ["PATH=/usr/bin:/bin", "FROM_BASE=1"], "Cmd": ["sh"]},
        "rootfs": {"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(|layer| &layer["digest"]))},
    });
    let manifest = json!({"schemaVersion": 2, "config": add("config.v1+json", config.to_string().into()), "layers": layers});
    let mut manifest = add("manifest.v1+json", manifest.to_string().into());
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": "base"});
    sandbox.write(
        &format!("{folder}/index.json"),
        json!({"schemaVersion": 2, "manifests": [manifest]}).to_string(),
    );
    sandbox.write(
        &format!("{folder}/oci-layout"),
        r#"{"imageLayoutVersion": "1.0.0"}"#,
    );
}

fn digest_of(bytes: &[u8]) -> String {
    compute_bytes_digest::<Sha256>(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn tar_of(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive
            .append_data(&mut header, path, text.as_bytes())
            .unwrap();
    }
    archive.into_inner().unwrap()
}

pub(crate) struct Image {
    /// Each layer's digest, with its compressed size.
    pub layers: Vec<(String, u64)>,
    pub variables: BTreeMap<String, String>,
    /// The regular files of all layers.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Image {
    /// Reads a tag of a layout, and asserts that every digest in it is right.
    pub(crate) fn read(sandbox: &Sandbox, folder: &str, tag: &str) -> Self {
        let blob = |descriptor: &Value| {
            let digits = &descriptor["digest"].as_str().unwrap()["sha256:".len()..];
            let bytes = sandbox.read_bytes(&format!("{folder}/blobs/sha256/{digits}"));
            assert_eq!(digest_of(&bytes), digits);
            bytes
        };
        let document =
            |descriptor: &Value| serde_json::from_slice::<Value>(&blob(descriptor)).unwrap();
        let index: Value =
            serde_json::from_str(&sandbox.read(&format!("{folder}/index.json"))).unwrap();
        let is_tagged =
            |image: &&Value| image["annotations"]["org.opencontainers.image.ref.name"] == tag;
        let manifest = document(
            index["manifests"]
                .as_array()
                .unwrap()
                .iter()
                .find(is_tagged)
                .unwrap(),
        );
        let config = document(&manifest["config"]);

        let lines = config["config"]["Env"]
            .as_array()
            .unwrap()
            .iter()
            .map(|line| line.as_str().unwrap().split_once('=').unwrap());
        let mut image = Self {
            layers: Vec::new(),
            variables: lines
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            files: BTreeMap::new(),
        };
        for (position, layer) in manifest["layers"].as_array().unwrap().iter().enumerate() {
            let mut bytes = blob(layer);
            image
                .layers
                .push((layer["digest"].to_string(), bytes.len() as u64));
            if layer["mediaType"].as_str().unwrap().ends_with("+zstd") {
                bytes = zstd::decode_all(&bytes[..]).unwrap();
            } else if layer["mediaType"].as_str().unwrap().ends_with("+gzip") {
                // Only a base that a registry has served is compressed like this.
                continue;
            }
            assert_eq!(
                config["rootfs"]["diff_ids"][position],
                format!("sha256:{}", digest_of(&bytes))
            );
            for member in tar::Archive::new(&bytes[..]).entries().unwrap() {
                let member = member.unwrap();
                if member.header().entry_type().is_file() {
                    let content =
                        &bytes[member.raw_file_position() as usize..][..member.size() as usize];
                    image.files.insert(
                        member.path().unwrap().display().to_string(),
                        content.to_vec(),
                    );
                }
            }
        }
        image
    }

    #[track_caller]
    pub(crate) fn text(&self, path: &str) -> &str {
        str::from_utf8(&self.files[path]).unwrap()
    }

    /// The paths of the files that hold this text.
    pub(crate) fn files_with(&self, text: &str) -> Vec<&str> {
        let holding = self
            .files
            .iter()
            .filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text));
        holding.map(|(path, _)| path.as_str()).collect()
    }
}
