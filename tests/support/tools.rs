//! The uv and the Python that the tests drive, which gpuenv installs from conda-forge once.

use std::{env, path::PathBuf, process::Command, sync::OnceLock};

const SPECS: [&str; 3] = ["uv=0.12", "python=3.12", "pip"];

/// The path of a program in the tools' environment.
///
/// On a machine without a network, `GPUENV_TEST_TOOLS` can name an environment that has them.
pub(crate) fn tool(name: &str) -> PathBuf {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    let given = || env::var_os("GPUENV_TEST_TOOLS").map(PathBuf::from);
    let prefix = PREFIX.get_or_init(|| given().unwrap_or_else(install));
    prefix.join("bin").join(name)
}

fn install() -> PathBuf {
    let root = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(SPECS.join("-").replace('=', "-"));
    let prefix = root.join("envs/base");
    if prefix.join("conda-meta").exists() {
        return prefix;
    }
    // Unlike `create`, `install` leaves alone what another test process has just made.
    let output = Command::new(env!("CARGO_BIN_EXE_gpuenv"))
        .env("GPUENV_ROOT", &root)
        .args(["install", "-y", "--no-cache", "--gpu", "none", "-n", "base"])
        .args(["--override-channels", "-c", "conda-forge"])
        .args(SPECS)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "the tests need {SPECS:?} from conda-forge, or in the environment that GPUENV_TEST_TOOLS names:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    prefix
}
