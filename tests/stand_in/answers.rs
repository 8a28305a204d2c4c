//! What callers read from conda, and how they activate.

use serde_json::json;

use super::{sandbox, succeeds};
use crate::support::outcome::Outcome;

#[test]
fn the_version_is_the_same_in_both_places() {
    let sandbox = sandbox();
    let info = succeeds(&sandbox, "conda info --json").json();
    let version = info["conda_version"].as_str().unwrap();
    let printed = succeeds(&sandbox, "conda --version").stdout;
    assert_eq!(printed, format!("conda {version}\n"));
    assert!(info["gpuenv_version"].is_string());
}

#[test]
fn micromamba_answers_in_its_own_words() {
    let sandbox = sandbox();
    let info = succeeds(&sandbox, "micromamba info --json").json();
    let printed = succeeds(&sandbox, "micromamba --version").stdout;
    assert_eq!(info["micromamba version"], printed.trim());
    assert_eq!(info["envs directories"], info["envs_dirs"]);
}

#[test]
fn info_leads_to_the_scripts_and_the_environments() {
    let sandbox = sandbox();
    let info = succeeds(&sandbox, "conda info --json").json();
    assert_eq!(info["conda_prefix"], sandbox.expand("{root}/conda"));
    let script = "conda create -q -n work tool; $(conda info --base)/envs/work/bin/tool";
    succeeds(&sandbox, script).mentions("tool ran");
}

#[test]
fn config_get_has_condas_shape() {
    let script =
        "conda config --set channel_priority strict; conda config --get channel_priority --json";
    let report = succeeds(&sandbox(), script).json();
    assert_eq!(report["get"], json!({"channel_priority": "strict"}));
}

#[test]
fn config_system_changes_the_file_in_the_root() {
    let sandbox = sandbox();
    succeeds(&sandbox, "conda config --system --set always_copy true");
    assert!(sandbox.read("root/.condarc").contains("always_copy"));
    assert!(!sandbox.exists("home/.condarc"));
}

#[test]
fn every_way_to_activate_works() {
    let sandbox = sandbox();
    succeeds(&sandbox, "conda create -n work tool");
    for way in [
        "source activate work",
        ". conda/etc/profile.d/conda.sh; conda activate work",
        r#"eval "$(conda shell.bash hook)"; conda activate work"#,
        r#"eval "$(conda shell.posix activate work)""#,
        r#"eval "$(mamba shell hook --shell bash)"; mamba activate work"#,
        r#"eval "$(micromamba shell hook -s posix)"; micromamba activate work"#,
        "conda init -q; . ~/.bashrc; conda activate work",
    ] {
        let outcome = succeeds(&sandbox, &format!("{way}; tool"));
        assert_eq!(outcome.stdout, "tool ran\n", "{way}");
    }
}

/// This is how R's reticulate activates, with the system's `sh`.
#[test]
fn activate_without_a_name_enters_base_and_defines_the_function() {
    let sandbox = sandbox();
    succeeds(&sandbox, "conda create -n work tool");
    let script = ". conda/bin/activate; echo $CONDA_DEFAULT_ENV; conda activate work; tool";
    let outcome = Outcome::of(sandbox.program("sh").args(["-ec", script]));
    assert_eq!(outcome.stdout, "base\ntool ran\n", "{}", outcome.stderr);
}

#[test]
fn the_history_names_the_program_by_its_path() {
    let sandbox = sandbox();
    succeeds(&sandbox, "conda create -n work lib");
    let line = sandbox.expand("# cmd: {root}/conda/bin/conda create -n work lib\n");
    assert!(
        sandbox
            .read("root/envs/work/conda-meta/history")
            .contains(&line)
    );
}

#[test]
fn init_as_a_dry_run_writes_nothing() {
    let sandbox = sandbox();
    succeeds(&sandbox, "conda init --all --dry-run").mentions("would change");
    assert!(!sandbox.exists("home/.bashrc"));
}

#[test]
fn each_name_has_its_own_block_in_the_start_up_file() {
    let sandbox = sandbox();
    succeeds(&sandbox, "gpuenv init -y bash");
    let before = sandbox.read("home/.bashrc");
    succeeds(&sandbox, "conda init bash; conda init --reverse bash");
    assert_eq!(sandbox.read("home/.bashrc"), before);
}

#[test]
fn an_unknown_command_is_looked_for_as_a_program() {
    let sandbox = sandbox();
    sandbox.write("conda/bin/conda-pack", "#!/bin/sh\necho packing \"$@\"\n");
    assert_eq!(
        succeeds(&sandbox, "conda pack -n work").stdout,
        "packing -n work\n"
    );
}
