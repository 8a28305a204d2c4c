//! The environment variables that are not settings, and tests that tie the list to the source.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

use super::markdown::{code_list, table};

/// Each row has some names, with spaces between them, and what they do.
const DOCUMENTED: &[(&str, &str)] = &[
    (
        "GPUENV_ROOT",
        "Names the [root](#folders), which holds the environments and the cache.",
    ),
    (
        "MAMBA_ROOT_PREFIX",
        "Names the root when gpuenv [stands in](../concepts/stand-in.md) for mamba or micromamba.",
    ),
    ("XDG_DATA_HOME", "Moves the default root on Linux."),
    (
        "CONDARC",
        "Names the strongest [file of settings](#files), which is also the one that `config` changes.",
    ),
    (
        "CONDA_ROOT XDG_CONFIG_HOME",
        "Name further folders in which to look for [files of settings](#files).",
    ),
    (
        "CONDA_PREFIX CONDA_SHLVL",
        "Say which environment is active, and how many activations are nested. Activation sets them.",
    ),
    ("CONDA_SUBDIR", "Gives the default for `--platform`."),
    (
        "CONDA_OVERRIDE_CUDA",
        "Replaces the CUDA version that the driver reports. An empty value means that there is no GPU.",
    ),
    (
        "CONDA_OVERRIDE_CUDA_ARCH",
        "Replaces the devices that the driver reports.",
    ),
    (
        "CONDA_OVERRIDE_*",
        "Replaces another virtual package, as `CONDA_OVERRIDE_GLIBC=2.28` does.",
    ),
    (
        "CUDA_VISIBLE_DEVICES",
        "Does not limit the choice of builds, which is made for all of the machine's devices.",
    ),
    (
        "CUDA_VERSION NVIDIA_VISIBLE_DEVICES",
        "Tell gpuenv that it is in a CUDA image, so that it speaks up if no GPU is visible.",
    ),
    ("CC", "Tells `doctor` that Triton has a C compiler."),
    (
        "LD_LIBRARY_PATH",
        "Is searched for the driver's library. `doctor` also looks there for libraries.",
    ),
    (
        "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE",
        "Name certificates to trust.",
    ),
    (
        "http_proxy https_proxy all_proxy",
        "Name proxies for the requests that `proxy_servers` does not cover. The names may be in capitals.",
    ),
    (
        "no_proxy",
        "Lists the hosts, domains, addresses and ranges, such as `10.0.0.0/8`, that are reached \
         directly. It applies to `proxy_servers` too, and the name may be in capitals.",
    ),
    (
        "PIP_CONFIG_FILE XDG_CONFIG_DIRS PIP_*",
        "Locate and override [pip's settings](#pips-settings).",
    ),
    (
        "UV_CONFIG_FILE UV_CREDENTIALS_DIR UV_*",
        "Locate and override uv's settings, which count as [pip's do](#pips-settings).",
    ),
    (
        "MAMBARC MAMBA_*",
        "Locate and override settings when gpuenv stands in for mamba or micromamba.",
    ),
    (
        "PYTHONNOUSERSITE",
        "Is set to 1 by activation and `run`, unless you or the environment have set it.",
    ),
    (
        "UV_CACHE_DIR",
        "Moves uv's part of the cache, but for wheels that were built against an environment.",
    ),
    (
        "GPUENV_WITH_NVCC GPUENV_WITH_COMPAT",
        "Are how an environment or a file remembers `--with-nvcc` and `--with-compat`. They have no effect in a shell.",
    ),
    (
        "CONDA_OVERRIDE_AMDGPU",
        "If it is empty, no AMD GPU is looked for.",
    ),
    (
        "HSA_OVERRIDE_GFX_VERSION",
        "Makes the probe take an AMD GPU for that processor, as ROCm does.",
    ),
    (
        "DOCKER_CONFIG REGISTRY_AUTH_FILE",
        "Say where `pack` finds the logins for registries.",
    ),
    (
        "CUDA_HOME TORCH_CUDA_ARCH_LIST CUDAARCHS FORCE_CUDA MAX_JOBS CMAKE_BUILD_PARALLEL_LEVEL",
        "Replace the values that gpuenv gives to [a build](../concepts/source-builds.md).",
    ),
    (
        "RAYON_NUM_THREADS",
        "Sets the number of threads that do the work. The default is one for each core.",
    ),
    (
        "SHELL ZDOTDIR",
        "Tell `gpuenv shell` which shell you use, and where zsh keeps its start-up file.",
    ),
    ("NO_COLOR", "Turns colours off."),
    ("TERM", "Turns progress bars off if it is `dumb`."),
];

/// These are documented, but a library reads them or their names are put together.
const NOT_SPELT_OUT: &str =
    "DOCKER_CONFIG REGISTRY_AUTH_FILE NO_COLOR SSL_CERT_DIR http_proxy https_proxy all_proxy";

/// These are read, but users have no reason to set them for gpuenv.
const UNDOCUMENTED: &str = "\
    PATH COMSPEC CONDA_PKGS_DIRS GPUENV_FAULT GPUENV_TRANSACTION GPUENV_TRANSACTION_ID";

pub(super) fn markdown() -> String {
    let rows = DOCUMENTED
        .iter()
        .map(|&(names, effect)| [code_list(names.split(' ')), effect.to_owned()]);
    table(["Variable", "Effect"], rows)
}

fn documented_names() -> impl Iterator<Item = &'static str> {
    DOCUMENTED.iter().flat_map(|(names, _)| names.split(' '))
}

/// The code of all crates, without their tests.
fn product_source() -> String {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let entries_of = |folder: &Path| {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let mut pending: Vec<_> = entries_of(&crates).map(|each| each.join("src")).collect();
    let test_module = Regex::new(r"#\[cfg\(.*test.*\)\]\s*mod tests \{").unwrap();
    let mut source = String::new();
    while let Some(path) = pending.pop() {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && name != "reference" {
            pending.extend(entries_of(&path));
        } else if name.ends_with(".rs") && !name.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            source.extend(test_module.split(&text).next());
        }
    }
    source
}

#[test]
fn every_variable_that_is_read_is_documented() {
    // A name is passed to a function that reads it, or is kept in a constant.
    let reading = r#"(?:\bvar|var_os|variable|folder_in)\(\s*"([A-Za-z]\w*)"|VARIABLE: &str =\s*"([A-Z]\w*)""#;
    let source = product_source();
    let reading = Regex::new(reading).unwrap();
    let mut unlisted: BTreeSet<String> = reading
        .captures_iter(&source)
        .map(|found| found.extract::<1>().1[0].to_owned())
        .collect();
    for name in documented_names().chain(UNDOCUMENTED.split(' ')) {
        unlisted.remove(name);
    }
    for setting in gpuenv_manifest::describe_settings() {
        unlisted.remove(&format!("GPUENV_{}", setting.name.to_uppercase()));
    }
    assert!(unlisted.is_empty(), "add {unlisted:?} to {}", file!());
}

#[test]
fn every_documented_variable_is_in_the_source() {
    let source = product_source();
    for name in documented_names() {
        let literal = match name.strip_suffix('*') {
            Some(start) => format!("\"{start}"),
            None => format!("\"{name}\""),
        };
        let is_exempt = NOT_SPELT_OUT.split(' ').any(|exempt| exempt == name);
        assert!(
            is_exempt || source.contains(&literal),
            "nothing reads {name}"
        );
    }
}
