//! A sandbox with a Python in its channel, and a server for its indexes of wheels.

use std::{
    fs,
    ops::{Deref, DerefMut},
    os::unix::fs::symlink,
};

use serde_json::json;

use super::{
    files::tree,
    outcome::{Outcome, column},
    package::{Package, package},
    python::HostPython,
    sandbox::Sandbox,
    server::{Reply, Request, Server},
    tools::tool,
    wheel::Wheel,
    wheel_index::{PYTORCH_FOLDER, add_to_index, add_to_pytorch_index, answer_as_pytorch},
};

/// Makes a test of each listed function, which gets a [`PythonSandbox`] that `prepare` has filled.
macro_rules! wheel_scenarios {
    (prepare: $prepare:ident, scenarios: [$($scenario:ident),* $(,)?],) => {
        mod scenario {
            $(
                #[test]
                fn $scenario() {
                    let sandbox = $crate::support::python_sandbox::PythonSandbox::new();
                    super::$prepare(&sandbox);
                    super::$scenario(sandbox);
                }
            )*
        }
    };
}

pub(crate) use wheel_scenarios;

/// Makes `env` from what [`PythonSandbox::write_environment`] wrote.
pub(crate) const CREATE: &str = "create -y --json -p env -f environment.yml";

/// Its folder `index` stands for PyPI, and the folders in `wheels` for PyTorch's own indexes.
pub(crate) struct PythonSandbox {
    pub base: Sandbox,
    pub python: HostPython,
    pub server: Server,
}

impl Deref for PythonSandbox {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.base
    }
}

impl DerefMut for PythonSandbox {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.base
    }
}

impl PythonSandbox {
    /// A machine with uv on its `PATH`.
    pub(crate) fn new() -> Self {
        let python = HostPython::find();
        let base = Sandbox::with(&[]);
        let server = Server::tampering(&base, answer_as_pytorch);
        let mut sandbox = Self {
            base,
            python,
            server,
        };
        sandbox.publish_conda(Vec::new());
        sandbox.point_at_server();

        // gpuenv prefers any uv that it finds, so the sandbox gets a `PATH` of its own.
        fs::create_dir(sandbox.path("bin")).unwrap();
        symlink(&sandbox.python.executable, sandbox.path("bin/python3")).unwrap();
        for program in ["sh", "cp", "mkdir", "rm"] {
            sandbox.add_to_path(program);
        }
        symlink(tool("uv"), sandbox.path("bin/uv")).unwrap();
        sandbox
            .set("PATH", "{root}/bin")
            .set("PIP_CONFIG_FILE", "/dev/null")
            .set("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .set("PIP_RETRIES", "0")
            .set("UV_HTTP_RETRIES", "0")
            .set("UV_PYTHON_DOWNLOADS", "never");
        sandbox
    }

    /// Lends it one of this machine's programs.
    pub(crate) fn add_to_path(&self, program: &str) {
        let found = which::which(program).unwrap_or_else(|_| panic!("this test needs {program}"));
        symlink(found, self.path("bin").join(program)).unwrap();
    }

    /// Moves the indexes to a new server, which passes each reply through `tamper`.
    pub(crate) fn tamper(
        &mut self,
        tamper: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static,
    ) {
        self.server = Server::tampering(&self.base, move |request, reply| {
            tamper(request, answer_as_pytorch(request, reply))
        });
        self.point_at_server();
    }

    fn point_at_server(&mut self) {
        let url = &self.server.url;
        self.base
            .set("PIP_INDEX_URL", &format!("{url}/index"))
            .set(
                "GPUENV_PYTORCH_WHEEL_URL",
                &format!("{url}/{PYTORCH_FOLDER}"),
            )
            // A request for any other host ends at the server too, and fails there.
            .set("HTTP_PROXY", url)
            .set("HTTPS_PROXY", url)
            .set("NO_PROXY", "127.0.0.1");
    }

    /// The address of one of the sandbox's files or folders on the server.
    pub(crate) fn url(&self, relative: &str) -> String {
        format!("{}/{relative}", self.server.url)
    }

    /// Makes the channel hold Python, pip and these packages.
    pub(crate) fn publish_conda(&self, mut packages: Vec<Package>) {
        let interpreter = format!("python{}", self.python.version);
        let python = self.python.python_package();
        packages.push(python.link("bin/python", &interpreter));
        packages.push(self.python.pip_package());
        self.publish("channel", &packages);
    }

    /// A conda package `name-version-build` that holds the wheel's files.
    pub(crate) fn conda_package(&self, dist: &str, wheel: &Wheel) -> Package {
        let site = self.python.site_packages();
        let mut holder = package(dist).needs(&["python"]);
        for (path, content) in wheel.members() {
            holder = holder.file(&format!("{site}/{path}"), content);
        }
        holder
    }

    /// Adds wheels to the default index.
    pub(crate) fn publish_wheels(&self, wheels: &[Wheel]) {
        add_to_index(self, "index", wheels);
    }

    /// Adds wheels to one of PyTorch's indexes, such as `cu126`.
    pub(crate) fn publish_for_pytorch(&self, variant: &str, wheels: &[Wheel]) {
        add_to_pytorch_index(self, variant, wheels);
    }

    /// Writes `environment.yml`, with Python, these conda specs and a pip section of these lines.
    pub(crate) fn write_environment(&self, specs: &[&str], lines: &[&str]) {
        let mut dependencies = vec![json!("python")];
        dependencies.extend(specs.iter().map(|spec| json!(spec)));
        dependencies.push(json!({"pip": lines}));
        let file = json!({"dependencies": dependencies});
        self.write("environment.yml", file.to_string());
    }

    /// Makes `env` for a target from a pip section, and returns the JSON report.
    #[track_caller]
    pub(crate) fn create(&self, target: &str, lines: &[&str]) -> Outcome {
        self.write_environment(&[], lines);
        self.ok(&format!("{CREATE} --gpu {target}"))
    }

    /// Asserts that the same fails. Further options may follow the target.
    #[track_caller]
    pub(crate) fn fails_to_create(&self, target: &str, lines: &[&str]) -> Outcome {
        self.write_environment(&[], lines);
        let outcome = self.fails(&format!("{CREATE} --gpu {target}"));
        assert!(!self.exists("env"));
        outcome
    }

    /// Asserts that a command fails, and leaves `env` as it was.
    #[track_caller]
    pub(crate) fn fails_cleanly(&self, line: &str) -> Outcome {
        let before = tree(&self.path("env"));
        let outcome = self.fails(line);
        assert_eq!(tree(&self.path("env")), before);
        outcome
    }

    /// The `name-version` of each package in `env` that came from a wheel, sorted.
    #[track_caller]
    pub(crate) fn wheels(&self) -> Vec<String> {
        self.wheels_in("env")
    }

    #[track_caller]
    pub(crate) fn wheels_in(&self, prefix: &str) -> Vec<String> {
        let listed = self.ok(&format!("list --json -p {prefix}")).json();
        let mut wheels: Vec<String> = column(&listed, "dist_name")
            .iter()
            .filter_map(|dist| dist.strip_suffix("-pypi_0"))
            .map(str::to_owned)
            .collect();
        wheels.sort();
        wheels
    }

    /// Asserts that `env` has the wheel `name-version`, perhaps among others.
    #[track_caller]
    pub(crate) fn has_wheel(&self, wanted: &str) {
        let wheels = self.wheels();
        let is_there = wheels.iter().any(|wheel| wheel == wanted);
        assert!(is_there, "{wanted} is not among {wheels:?}");
    }

    /// The path within the sandbox of a file in the site-packages of `env`.
    pub(crate) fn in_site(&self, relative: &str) -> String {
        format!("env/{}/{relative}", self.python.site_packages())
    }

    /// The `version` of a module, as the Python of `env` imports it.
    #[track_caller]
    pub(crate) fn imported_version(&self, module: &str) -> String {
        let line = format!("run -p env python -B -c 'import {module}; print({module}.version)'");
        self.ok(&line).stdout.trim().to_owned()
    }

    /// Runs the environment's own pip, as someone who goes around gpuenv would.
    #[track_caller]
    pub(crate) fn run_pip(&self, arguments: &str) -> Outcome {
        self.ok(&format!("run -p env python -m pip {arguments}"))
    }

    /// How many times a wheel, or a part of one, has been downloaded from the server.
    pub(crate) fn wheel_downloads(&self) -> usize {
        let requests = self.server.all_requests();
        requests.into_iter().filter(Request::is_for_wheel).count()
    }
}
