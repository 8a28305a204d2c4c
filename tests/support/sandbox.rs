//! A temporary folder with its own home, gpuenv root and variables, in which commands run.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use regex::Regex;
use serde_json::json;
use tempfile::TempDir;

use super::{
    outcome::Outcome,
    package::{Package, subdir},
};

const EXECUTABLE: &str = env!("CARGO_BIN_EXE_gpuenv");

pub(crate) struct Sandbox {
    /// The folder is deleted when this is dropped.
    _folder: TempDir,
    pub root: PathBuf,
    /// The only variables that commands get.
    pub variables: BTreeMap<String, String>,
}

impl Sandbox {
    /// A machine without a GPU, whatever the one that runs the tests has.
    pub(crate) fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("gpuenv-test-")
            .tempdir()
            .unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("home")).unwrap();
        let mut sandbox = Self {
            _folder: folder,
            root,
            variables: BTreeMap::new(),
        };
        let executable_folder = Path::new(EXECUTABLE).parent().unwrap().display();
        let search_path = format!("{executable_folder}:{}", env::var("PATH").unwrap());
        sandbox
            .set("PATH", &search_path)
            .set("HOME", "{root}/home")
            .set("GPUENV_ROOT", "{root}/root")
            .set("CONDA_OVERRIDE_CUDA", "")
            // Without this, a test that sets only a driver would get this machine's devices.
            .set("CONDA_OVERRIDE_CUDA_ARCH", "")
            .set("TZ", "UTC");
        sandbox
    }

    /// A sandbox whose only configured channel, in the folder `channel`, has these packages.
    pub(crate) fn with(packages: &[Package]) -> Self {
        let mut sandbox = Self::new();
        sandbox.publish("channel", packages);
        sandbox.set("GPUENV_CHANNELS", "file://{root}/channel");
        sandbox
    }

    /// Sets a variable. `{root}` in the value stands for the sandbox's folder.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> &mut Self {
        let value = self.expand(value);
        self.variables.insert(name.to_owned(), value);
        self
    }

    pub(crate) fn unset(&mut self, name: &str) -> &mut Self {
        self.variables.remove(name);
        self
    }

    /// Makes gpuenv probe for a driver, by taking away the variables that stand in for one.
    pub(crate) fn enable_probe(&mut self) -> &mut Self {
        self.unset("CONDA_OVERRIDE_CUDA")
            .unset("CONDA_OVERRIDE_CUDA_ARCH")
    }

    /// The text with the sandbox's folder in place of each `{root}`.
    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace("{root}", self.root.to_str().unwrap())
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub(crate) fn exists(&self, relative: &str) -> bool {
        self.path(relative).exists()
    }

    /// Writes a file and the folders above it. A script is made executable.
    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        let bytes = content.as_ref();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        if bytes.starts_with(b"#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    /// Overwrites a file and restores its time. If the size stays too, only its hash tells.
    pub(crate) fn edit_keeping_time(&self, relative: &str, content: &str) {
        let path = self.path(relative);
        let time = fs::metadata(&path).unwrap().modified().unwrap();
        fs::write(&path, content).unwrap();
        fs::File::open(&path).unwrap().set_modified(time).unwrap();
    }

    #[track_caller]
    pub(crate) fn read_bytes(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    #[track_caller]
    pub(crate) fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&self.read_bytes(relative)).into_owned()
    }

    /// Writes a channel into the folder of that name, with packages for this machine's platform.
    pub(crate) fn publish(&self, channel: &str, packages: &[Package]) {
        self.publish_for(subdir(), channel, packages);
    }

    /// Writes one platform's part of a channel. What that part listed before is dropped.
    pub(crate) fn publish_for(&self, platform: &str, channel: &str, packages: &[Package]) {
        let mut repodata = json!({"packages": {}, "packages.conda": {}});
        for package in packages {
            let built = package.build();
            let file_name = built.file_name.as_str();
            self.write(&format!("{channel}/{platform}/{file_name}"), &built.archive);
            let table = if file_name.ends_with(".conda") {
                "packages.conda"
            } else {
                "packages"
            };
            repodata[table][file_name] = built.record;
        }
        self.write(
            &format!("{channel}/{platform}/repodata.json"),
            repodata.to_string(),
        );
        self.write(&format!("{channel}/noarch/repodata.json"), "{}");
    }

    /// A command for any program, with the sandbox's folder and variables.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.variables)
            .current_dir(&self.root)
            .stdin(Stdio::null());
        command
    }

    /// A command for gpuenv. The line is split into arguments as a shell would split it.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(EXECUTABLE);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Runs gpuenv, whatever its status turns out to be.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// Runs gpuenv, and asserts its status.
    #[track_caller]
    pub(crate) fn exits(&self, status: i32, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert_eq!(
            outcome.status,
            Some(status),
            "gpuenv {line}\n{}",
            outcome.text()
        );
        outcome
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> Outcome {
        self.exits(0, line)
    }

    #[track_caller]
    pub(crate) fn fails(&self, line: &str) -> Outcome {
        self.exits(1, line)
    }

    /// The `name-version-build` of each package in the environment at this folder, sorted.
    pub(crate) fn installed(&self, prefix: &str) -> Vec<String> {
        let mut dists = gpuenv_prefix::Environment::at(self.path(prefix))
            .dist_names()
            .unwrap_or_default();
        dists.sort();
        dists
    }

    /// A command's output without what differs from run to run: the folder, platform and times.
    pub(crate) fn snapshot_text(&self, outcome: &Outcome) -> String {
        let text = outcome
            .text()
            .replace(self.root.to_str().unwrap(), "…")
            .replace(subdir(), "SUBDIR");
        let duration = Regex::new(r"\d+\.\d s").unwrap();
        duration.replace_all(&text, "N s").into_owned()
    }
}
