//! The tests' own Python and pip, wrapped as conda packages.

use std::{path::Path, process::Command};

use super::{
    package::{Package, package},
    tools::tool,
};

const DESCRIBE_PYTHON: &str = "\
import os, pip, sys
print(os.path.realpath(sys.executable))
print('%d.%d' % sys.version_info[:2])
print(pip.__path__[0])
";

pub(crate) struct HostPython {
    pub executable: String,
    /// Such as `3.12`.
    pub version: String,
    pip_folder: String,
}

impl HostPython {
    pub(crate) fn find() -> Self {
        let output = Command::new(tool("python3"))
            .args(["-c", DESCRIBE_PYTHON])
            .output()
            .unwrap();
        let answer = String::from_utf8(output.stdout).unwrap();
        let mut lines = answer.lines().map(str::to_owned);
        Self {
            executable: lines.next().unwrap(),
            version: lines.next().unwrap(),
            pip_folder: lines.next().unwrap(),
        }
    }

    /// The folder of an environment that holds this Python's packages.
    pub(crate) fn site_packages(&self) -> String {
        format!("lib/python{}/site-packages", self.version)
    }

    /// A `python` package. Its `pyvenv.cfg` makes the environment a virtual one of this Python.
    pub(crate) fn python_package(&self) -> Package {
        let version = &self.version;
        let home = Path::new(&self.executable).parent().unwrap().display();
        package(&format!("python-{version}.0-0"))
            .link(&format!("bin/python{version}"), &self.executable)
            .file("pyvenv.cfg", format!("home = {home}\n"))
            // uv would make this file in a virtual environment, though not in a real conda one.
            .file(".lock", "")
    }

    pub(crate) fn pip_package(&self) -> Package {
        let path = format!("{}/pip", self.site_packages());
        package("pip-1-0")
            .needs(&["python"])
            .link(&path, &self.pip_folder)
    }
}
