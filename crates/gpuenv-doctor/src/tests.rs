//! Runs the checks on made-up packages.

use std::fs;

use gpuenv_gpu::elf::Binary;
use gpuenv_model::Target;
use gpuenv_prefix::{Environment, InstalledFile};
use rattler_conda_types::RepoDataRecord;
use tempfile::TempDir;

use crate::{
    driver,
    examination::Examination,
    files,
    finding::{Finding, FindingCode},
    hardware,
    inventory::{InstalledBinary, Package},
    libraries,
    loader::Loader,
    mixed_cuda,
};

const SITE: &str = "lib/python3.12/site-packages";

struct Fixture {
    environment: Environment,
    target: Target,
    requested_wheels: std::collections::HashSet<&'static str>,
    _root: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self {
            environment: Environment::at(root.path()),
            target: "12.4".parse().unwrap(),
            requested_wheels: Default::default(),
            _root: root,
        }
    }

    fn examination(&self) -> Examination<'_> {
        Examination {
            environment: &self.environment,
            records: &[],
            specs: &[],
            requested_wheels: &self.requested_wheels,
            platform: rattler_conda_types::Subdir::Linux64,
            probed_driver: None,
            base_image: None,
            target: &self.target,
            virtual_packages: &[],
            library_path: &[],
            verify: false,
            selector: "-n e",
        }
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.environment.prefix.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Gives the environment a record, so that it is conda's.
    fn conda_record(&self) -> RepoDataRecord {
        let json = r#"{"name": "any", "version": "1", "build": "0", "subdir": "linux-64"}"#;
        self.write("conda-meta/any-1-0.json", json);
        self.environment.record("any-1-0").unwrap()
    }
}

/// A wheel, unless it is given a record. Each file in `site-packages` is said to be empty.
fn package(name: &str, version: &str, paths: &[&str]) -> Package<'static> {
    let files = paths.iter().map(|path| InstalledFile {
        path: format!("{SITE}/{path}"),
        size_in_bytes: Some(0),
        ..InstalledFile::default()
    });
    Package {
        name: name.into(),
        version: version.into(),
        record: None,
        is_repairable: true,
        files: files.collect(),
        binaries: Vec::new(),
        note: Default::default(),
    }
}

fn from_conda<'a>(record: &'a RepoDataRecord, package: Package<'a>) -> Package<'a> {
    Package {
        record: Some(record),
        ..package
    }
}

fn wheel_needing(name: &str, path: &str, library: &str) -> Package<'static> {
    let mut wheel = package(name, "1", &[path]);
    wheel.binaries.push(InstalledBinary {
        path: format!("{SITE}/{path}"),
        headers: Binary {
            needed: vec![library.into()],
            ..Binary::default()
        },
    });
    wheel
}

/// The loader of a system that has no libraries.
fn no_libraries() -> Loader {
    Loader::new(&[], &[])
}

fn codes(findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| finding.code.to_string())
        .collect()
}

#[test]
fn the_wheels_of_a_virtual_environment_are_examined() {
    let fixture = Fixture::new();
    let record = format!("{SITE}/nvidia_cuda_runtime-13.0.96.dist-info/RECORD");
    fixture.write(&record, "a.py,,\n");
    fixture.write(&format!("{SITE}/a.py"), "");
    let findings = fixture.examination().run().unwrap().findings;
    assert_eq!(codes(&findings), ["driver-too-old"]);
    assert_eq!(
        findings[0].hint,
        "gpuenv create -n NAME python=3.12 --requirements requirements.txt --gpu 12.4"
    );
}

#[test]
fn an_old_driver_is_reported_once_for_a_package() {
    let fixture = Fixture::new();
    let examination = fixture.examination();

    let packages = [
        package("nvidia-cuda-runtime", "13.0.1", &[]),
        package("nvidia-cuda-nvrtc", "13.0.1", &[]),
    ];
    let first = hardware::check(&examination, &packages);
    assert_eq!(first.len(), 1);
    assert!(first[0].code == FindingCode::DriverTooOld);
    assert!(
        first[0]
            .message
            .ends_with("(the same goes for nvidia-cuda-nvrtc)")
    );
    assert_eq!(first[0].hint, "gpuenv install -n e --gpu 12.4");
}

#[test]
fn wheels_mix_cuda_only_across_major_versions() {
    let fixture = Fixture::new();
    let examination = fixture.examination();
    let record = fixture.conda_record();
    let mut packages = vec![
        from_conda(&record, package("cuda-version", "12.4", &[])),
        package("nvidia-cuda-runtime-cu12", "12.8.90", &[]),
        package("nvidia-cuda-nvrtc-cu12", "12.9.86", &[]),
    ];
    assert!(mixed_cuda::check(&examination, &packages).is_none());
    packages.push(package("nvidia-cuda-cupti", "13.0.85", &[]));
    let finding = mixed_cuda::check(&examination, &packages).unwrap();
    assert_eq!(finding.package, "nvidia-cuda-cupti");
}

#[test]
fn the_plug_ins_of_the_toolkit_may_lack_a_library_but_not_have_the_wrong_one() {
    let fixture = Fixture::new();
    let examination = fixture.examination();
    let library = "libcudart.so.99";
    let mut packages = vec![
        wheel_needing("nvidia-tool", "tool.so", library),
        wheel_needing("compiler", "compiler/nvidia/tool.so", library),
        wheel_needing("user", "user.so", library),
    ];
    let findings = libraries::check(&examination, &no_libraries(), &packages);
    assert_eq!(codes(&findings), ["missing-library"]);
    assert_eq!(findings[0].package, "user");

    fixture.write(&format!("{SITE}/libcudart.so.98"), "");
    packages.push(package("runtime", "1", &["libcudart.so.98"]));
    assert_eq!(
        libraries::check(&examination, &no_libraries(), &packages).len(),
        3
    );
}

#[test]
fn a_constraint_makes_only_its_own_library_optional() {
    let fixture = Fixture::new();
    for (constraint, library, is_optional) in [
        ("cudnn >=9", "libcudnn_ops.so.99", true),
        ("cudnn>=9", "libcudnn.so.99", true),
        ("libcublas", "libcublasLt.so.99", true),
        ("libblas 3.*", "libcublas.so.99", false),
        ("cuda", "libcudart.so.99", false),
        ("r", "libcudart.so.99", false),
    ] {
        let mut record = fixture.conda_record();
        record.package_record.constrains = vec![constraint.into()];
        let user = from_conda(&record, wheel_needing("user", "user.so", library));
        let findings = libraries::check(&fixture.examination(), &no_libraries(), &[user]);
        assert_eq!(findings.is_empty(), is_optional, "{constraint}");
    }
}

#[test]
fn a_wheel_explains_only_the_damage_that_installing_it_does() {
    let fixture = Fixture::new();
    let examination = fixture.examination();
    let record = fixture.conda_record();
    fixture.write(&format!("{SITE}/both.py"), "from the wheel");
    let codes_with = |conda_files: &[&str]| {
        let packages = [
            from_conda(&record, package("py-arrays", "1", conda_files)),
            Package {
                files: vec![InstalledFile {
                    path: format!("{SITE}/both.py"),
                    ..InstalledFile::default()
                }],
                ..package("arrays", "2", &[])
            },
        ];
        codes(&files::check(&examination, &packages))
    };
    assert_eq!(
        codes_with(&["both.py", "gone.py"]),
        ["pip-overwrote", "missing-file"]
    );
    // Here the wheel has replaced the distribution, whose other files went with it.
    let distribution = ["both.py", "gone.py", "arrays-1.dist-info/RECORD"];
    assert_eq!(codes_with(&distribution), ["pip-overwrote"]);
}

#[test]
fn a_driver_where_the_loader_does_not_look_is_an_error() {
    let fixture = Fixture::new();
    fixture.write("mounted/libcuda.so.1", "");
    let folder = fixture.environment.prefix.join("mounted");
    let probed = folder.join("libcuda.so.1");
    let finding = driver::check(&fixture.examination(), &no_libraries(), &probed).unwrap();
    assert!(finding.code == FindingCode::DriverNotLoadable);
    assert!(finding.message.contains("the loader does not look there"));
    assert!(finding.hint.ends_with("mounted"), "{}", finding.hint);
}
