//! Takes wheels from their archives, through the cache, into an environment and out again.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fs,
    io::{self, Cursor, Read, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Mutex,
};

use gpuenv_store::{
    CachedWheel, DiskError, Events, PackageCache, WheelDownload, WheelFile, wheel_record,
};
use rattler_conda_types::Subdir;
use rattler_digest::{Sha256, compute_bytes_digest};
use tempfile::TempDir;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{
    Changes, Environment, Guard, Transaction, WheelChanges, WheelToLink,
    history::Request,
    state::{Targets, WheelState},
};

const SITE: &str = "lib/python3.12/site-packages";

/// A wheel and the server that has it.
struct Served {
    file: WheelFile,
    bytes: Vec<u8>,
    downloads: Cell<usize>,
}

impl Served {
    /// The archive is written as a stream, so its sizes come in data descriptors.
    fn new(name_and_version: &str, files: &[(&str, &str)]) -> Self {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        let mut bytes = Vec::new();
        let mut writer = ZipWriter::new_stream(&mut bytes);
        let wheel = format!("{name_and_version}.dist-info/WHEEL");
        let metadata = format!("{name_and_version}.dist-info/METADATA");
        let mut members = BTreeMap::from([
            (wheel.as_str(), "Wheel-Version: 1.0\n"),
            (metadata.as_str(), ""),
        ]);
        members.extend(files.iter().copied());
        for (path, text) in members {
            writer.start_file(path, options).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
        }
        writer.finish().unwrap();
        let file_name = format!("{name_and_version}-py3-none-any.whl");
        Self {
            file: WheelFile {
                url: format!("https://h.test/{file_name}").parse().unwrap(),
                file_name,
                sha256: Some(hex::encode(compute_bytes_digest::<Sha256>(&bytes))),
                size: None,
            },
            bytes,
            downloads: Cell::new(0),
        }
    }
}

impl WheelDownload for Served {
    fn open(&self, _: &WheelFile, partial: Option<&Path>) -> io::Result<Box<dyn Read + '_>> {
        self.downloads.set(self.downloads.get() + 1);
        if let Some(partial) = partial {
            fs::write(partial, &self.bytes)?;
        }
        Ok(Box::new(Cursor::new(&self.bytes)))
    }
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Events for Warnings {
    fn event(&self, event: gpuenv_store::Event) {
        self.0
            .lock()
            .unwrap()
            .extend(event.warning_code().map(|_| event.to_string()));
    }
}

/// A cache, and an environment with Python.
struct Fixture {
    root: TempDir,
    cache: PackageCache,
    environment: Environment,
    warnings: Warnings,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let warnings = Warnings::default();
        let fixture = Self {
            cache: PackageCache::open(&root.path().join("cache"), &[], &warnings),
            environment: Environment::at(root.path().join("env")),
            root,
            warnings,
        };
        fixture.add_conda_package("python", &[("README", "")]);
        fixture
    }

    fn in_site(&self, path: &str) -> PathBuf {
        self.environment.prefix.join(SITE).join(path)
    }

    fn add_conda_package(&self, name: &str, files_in_site: &[(&str, &str)]) {
        let mut paths = Vec::new();
        for (path, text) in files_in_site {
            write(&self.in_site(path), text);
            paths.push(format!("{SITE}/{path}"));
        }
        let record = serde_json::json!({
            "name": name, "version": "3.12.0", "build": "0", "subdir": "linux-64",
            "depends": [], "files": paths,
        });
        let path = self.environment.meta_path(&format!("{name}-3.12.0-0.json"));
        write(&path, record.to_string());
    }

    fn fetch(&self, served: &Served) -> Result<CachedWheel, DiskError> {
        self.cache.fetch_wheel(&served.file, served, &self.warnings)
    }

    fn change(&self, unlink: &[&str], link: &[&Served]) -> Result<(), DiskError> {
        let cached: Vec<_> = link.iter().map(|one| self.fetch(one).unwrap()).collect();
        let link: Vec<_> = cached
            .iter()
            .map(|wheel| WheelToLink {
                wheel,
                is_requested: true,
                direct_url: None,
                added_files: Vec::new(),
            })
            .collect();
        let records = self.environment.records()?;
        let mut leaving = self.environment.wheels(&records)?;
        leaving.retain(|wheel| unlink.contains(&wheel.name.as_str()));
        let guard = Guard::acquire(&self.environment, &self.warnings)?;
        let transaction = Transaction {
            guard: &guard,
            installed: Some(&records),
            changes: &Changes::default(),
            packages: &[],
            early_linker: None,
            request: &Request::default(),
            requested: &BTreeMap::new(),
            targets: &Targets::default(),
            variables: &BTreeMap::new(),
            exposed: &[],
            platform: Subdir::Linux64,
            link_mode: crate::LinkMode::Auto,
            wheels: WheelChanges {
                unlink: &leaving,
                link: &link,
                state: Some(&WheelState::default()),
            },
            events: &self.warnings,
        };
        transaction.run(|| Ok(()))
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.0.lock().unwrap().clone()
    }
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_wheel_is_fetched_once_and_again_after_an_edit() {
    let fixture = Fixture::new();
    let served = Served::new("tool-1", &[("tool.py", "one")]);
    assert!(!fixture.cache.has_wheel(&served.file));
    let wheel = fixture.fetch(&served).unwrap();
    fixture.fetch(&served).unwrap();
    assert_eq!(served.downloads.get(), 1);
    assert!(fixture.cache.leftovers().is_empty());
    assert_eq!(fixture.cache.unused_packages(&[]).len(), 1);

    write(&wheel.folder.join("tool.py"), "two");
    assert!(fixture.cache.get_wheel(&served.file).is_none());
    fixture.change(&[], &[&served]).unwrap();
    assert_eq!(fs::read(fixture.in_site("tool.py")).unwrap(), b"one");
}

#[test]
fn a_packed_wheel_in_an_older_cache_needs_no_download() {
    let fixture = Fixture::new();
    let served = Served::new("tool-1", &[]);
    let sha256 = served.file.sha256.as_ref().unwrap();
    let path = format!("cache/wheels/{sha256}/{}", served.file.file_name);
    write(&fixture.root.path().join(path), &served.bytes);
    assert!(fixture.cache.has_wheel(&served.file));
    fixture.fetch(&served).unwrap();
    assert_eq!(served.downloads.get(), 0);
}

#[test]
fn a_wrong_or_malformed_wheel_does_not_enter_the_cache() {
    let fixture = Fixture::new();
    let mut wrong = Served::new("tool-1", &[]);
    wrong.bytes.push(0);
    let outcome = fixture.fetch(&wrong);
    assert!(matches!(outcome, Err(DiskError::WrongHash { .. })));
    for member in [
        ("../outside", ""),
        ("/absolute", ""),
        ("./tool-1.dist-info/WHEEL", ""),
        ("tool-1.dist-info/WHEEL/below", ""),
        ("other-1.dist-info/METADATA", ""),
        ("tool-1.dist-info/WHEEL", "Wheel-Version: 2.0"),
    ] {
        let outcome = fixture.fetch(&Served::new("tool-1", &[member]));
        let is_refused = matches!(outcome, Err(DiskError::BadPackage { .. }));
        assert!(is_refused, "{member:?}");
    }
    assert!(fixture.cache.unused_packages(&[]).is_empty());
    assert!(fixture.cache.leftovers().is_empty());
}

#[test]
fn a_wheel_is_linked_with_a_true_record_and_unlinked_without_a_trace() {
    let fixture = Fixture::new();
    let prefix = &fixture.environment.prefix;
    let served = Served::new(
        "tool-1",
        &[
            ("tool/a,b.py", "a"),
            ("tool-1.data/scripts/old", "#!python\nbody\n"),
            ("tool-1.data/headers/t.h", "h"),
            ("tool-1.data/data/share/t", "d"),
            (
                "tool-1.dist-info/entry_points.txt",
                "[console_scripts]\nnew = tool:main",
            ),
        ],
    );
    fixture.change(&[], &[&served]).unwrap();
    let script = fs::read_to_string(prefix.join("bin/old")).unwrap();
    assert!(script.contains("/env/bin/python3.12") && script.ends_with("\nbody\n"));
    let command = fs::metadata(prefix.join("bin/new")).unwrap();
    assert_ne!(command.permissions().mode() & 0o100, 0);
    assert!(prefix.join("include/python3.12/tool/t.h").exists());
    let record = fs::read_to_string(fixture.in_site("tool-1.dist-info/RECORD")).unwrap();
    let rows = wheel_record::parse(&record);
    assert_eq!(rows.len(), 11);
    for row in rows.iter().filter(|row| !row.path.ends_with("RECORD")) {
        let bytes = fs::read(fixture.in_site(&row.path)).unwrap();
        let sha256: [u8; 32] = compute_bytes_digest::<Sha256>(bytes).into();
        assert_eq!(row.sha256, Some(sha256));
    }
    let state = fixture.environment.state().unwrap();
    assert_eq!(state.current_wheels(), Some(WheelState::default()));

    write(&fixture.in_site("tool/__pycache__/a,b.cpython-312.pyc"), "");
    fixture.change(&["tool"], &[]).unwrap();
    assert_eq!(fs::read_dir(fixture.in_site("")).unwrap().count(), 1);
    for folder in ["bin", "include", "share"] {
        assert!(!prefix.join(folder).exists(), "{folder}");
    }
}

#[test]
fn a_shared_file_stays_and_is_reported_only_if_it_differs() {
    let fixture = Fixture::new();
    let a = Served::new("a-1", &[("space/__init__.py", "same")]);
    let b = Served::new("b-1", &[("space/__init__.py", "same")]);
    fixture.change(&[], &[&a]).unwrap();
    fixture.change(&[], &[&b]).unwrap();
    fixture.change(&["a"], &[]).unwrap();
    assert!(fixture.in_site("space/__init__.py").exists());
    assert!(fixture.warnings().is_empty());

    let c = Served::new("c-1", &[("space/__init__.py", "other")]);
    fixture.change(&[], &[&c]).unwrap();
    let warning = format!("{SITE}/space/__init__.py is both in b and in c, which wins");
    assert_eq!(fixture.warnings(), [warning]);
}

#[test]
fn a_wheel_replaces_the_distribution_of_a_conda_package() {
    let fixture = Fixture::new();
    let record = "tool.py,,\nold.py,,\nREADME,,\n../../../conda-meta/python-3.12.0-0.json,,\n";
    fixture.add_conda_package(
        "py-tool",
        &[
            ("tool.py", "conda"),
            ("old.py", ""),
            ("README", ""),
            ("tool-1.dist-info/RECORD", record),
        ],
    );
    let served = Served::new("tool-2", &[("tool.py", "wheel")]);
    fixture.change(&["tool"], &[&served]).unwrap();
    assert_eq!(fs::read(fixture.in_site("tool.py")).unwrap(), b"wheel");
    assert!(!fixture.in_site("old.py").exists());
    assert!(!fixture.in_site("tool-1.dist-info").exists());
    assert!(fixture.in_site("README").exists());
    assert_eq!(fixture.environment.records().unwrap().len(), 2);
    assert!(fixture.warnings().is_empty());
}

#[test]
fn a_wheel_writes_neither_through_a_link_nor_on_the_records() {
    let fixture = Fixture::new();
    symlink(fixture.root.path(), fixture.in_site("out")).unwrap();
    for path in ["out/file", "tool-1.data/data/conda-meta/pinned"] {
        let outcome = fixture.change(&[], &[&Served::new("tool-1", &[(path, "")])]);
        let is_refused = matches!(outcome, Err(DiskError::BadPackage { .. }));
        assert!(is_refused, "{path}");
    }
    assert!(!fixture.root.path().join("file").exists());
    assert!(!fixture.in_site("tool-1.dist-info").exists());
}
