//! Activation: by `run`, and in real shells.

use serde_json::json;

use crate::support::{outcome::Outcome, package::package, sandbox::Sandbox};

/// A value that a shell would change or run if it were not quoted.
const ODD: &str = r#"a b $(id) `id` 'c' \ "d""#;

/// Prints a variable from each source and the environment's name, and exits with its argument.
const TOOL: &str = r#"#!/bin/sh
echo "$ODD|$FROM_PACKAGE|$FROM_SCRIPT|$CONDA_DEFAULT_ENV"
exit ${1:-0}
"#;

const BASH_HOOK: &str = r#"eval "$(gpuenv shell hook bash)""#;

/// A sandbox with the environment `work`, which has the command `tool` and sets variables.
fn sandbox() -> Sandbox {
    let variables = r#"{"FROM_PACKAGE": "json"}"#;
    let tool = package("tool-1-0")
        .file("bin/tool", TOOL)
        .file("etc/conda/env_vars.d/tool.json", variables)
        .file("etc/conda/activate.d/tool.sh", "export FROM_SCRIPT=script")
        .file(
            "etc/conda/activate.d/tool.fish",
            "set -gx FROM_SCRIPT script",
        )
        .file("etc/conda/deactivate.d/tool.sh", "unset FROM_SCRIPT")
        .file("etc/conda/deactivate.d/tool.fish", "set -e FROM_SCRIPT");
    let sandbox = Sandbox::with(&[tool]);
    let file = json!({"name": "work", "dependencies": ["tool"], "variables": {"ODD": ODD}});
    sandbox.write("environment.yml", file.to_string());
    sandbox.ok("env create");
    sandbox
}

/// What `tool` prints while the variables of `work` are in force and this environment is on top.
fn tool_output(active: &str) -> String {
    format!("{ODD}|json|script|{active}\n")
}

fn run_script(sandbox: &Sandbox, shell: &str, script: &str) -> Outcome {
    Outcome::of(sandbox.program(shell).args(["-c", script]))
}

/// The standard output of a script in bash with the hook, which stops at its first failure.
fn output_in_bash(sandbox: &Sandbox, script: &str) -> String {
    run_script(sandbox, "bash", &format!("set -e; {BASH_HOOK}; {script}")).stdout
}

#[test]
fn run_activates_and_passes_the_status_on() {
    let outcome = sandbox().exits(7, "run -n work tool 7");
    assert_eq!(outcome.stdout, tool_output("work"));
}

#[test]
fn run_passes_arguments_as_they_are() {
    let outcome = sandbox().ok("run -n work echo --json -n '$HOME'");
    assert_eq!(outcome.stdout, "--json -n $HOME\n");
}

#[test]
fn run_ends_by_the_signal_that_ends_its_command() {
    let outcome = sandbox().run("run -n work sh -c 'kill $$'");
    assert_eq!(outcome.status, None);
}

#[test]
fn run_has_status_127_for_a_missing_command() {
    sandbox().exits(127, "run -n work absent");
}

#[test]
fn run_passes_standard_input_on() {
    let sandbox = sandbox();
    let mut piped = assert_cmd::Command::from_std(sandbox.command("run -n work cat"));
    piped
        .write_stdin("hello")
        .assert()
        .success()
        .stdout("hello");
}

fn assert_activation_nests_and_is_undone(shell: &str, hook: &str) {
    let mut sandbox = sandbox();
    sandbox.ok("create -y -p 'it is $odd'");
    sandbox.set("ODD", "before");
    let steps = [
        hook,
        "gpuenv activate work",
        "tool",
        "gpuenv activate './it is $odd'",
        "gpuenv deactivate",
        "tool",
        "gpuenv deactivate",
        r#"sh -c 'echo "$ODD|$FROM_SCRIPT|$CONDA_SHLVL|$PATH"'"#,
    ];
    let outcome = run_script(&sandbox, shell, &steps.join("; "));
    let inside = tool_output("work");
    let outside = format!("before||0|{}\n", sandbox.variables["PATH"]);
    assert_eq!(outcome.text(), format!("{inside}{inside}{outside}"));
}

#[test]
fn activation_nests_and_is_undone_in_bash() {
    assert_activation_nests_and_is_undone("bash", BASH_HOOK);
}

#[test]
#[ignore = "needs zsh"]
fn activation_nests_and_is_undone_in_zsh() {
    assert_activation_nests_and_is_undone("zsh", r#"eval "$(gpuenv shell hook zsh)""#);
}

#[test]
#[ignore = "needs fish"]
fn activation_nests_and_is_undone_in_fish() {
    assert_activation_nests_and_is_undone("fish", "gpuenv shell hook fish | source");
}

#[test]
fn a_stacked_environment_leaves_the_one_below_in_force() {
    let sandbox = sandbox();
    sandbox.ok("create -y -n top");
    let script = r#"
        gpuenv activate work
        below=$(env | sort)
        gpuenv activate --stack top
        tool
        gpuenv deactivate
        test "$below" = "$(env | sort)"
        gpuenv activate top
        command -v tool || echo gone
    "#;
    let stacked = tool_output("top");
    assert_eq!(output_in_bash(&sandbox, script), format!("{stacked}gone\n"));
}

#[test]
fn variables_are_set_and_unset_in_the_active_environment() {
    let mut sandbox = sandbox();
    sandbox.set("MINE", "own");
    let script = r#"
        show() { echo "$MINE|${ODD:+odd}"; }
        gpuenv activate work
        gpuenv env config vars set MINE=a=b; show
        gpuenv env config vars unset ODD; show
        gpuenv deactivate; show
    "#;
    assert_eq!(output_in_bash(&sandbox, script), "a=b|odd\na=b|\nown|\n");
    let variables = sandbox.ok("env config vars list -n work --json").json();
    assert_eq!(variables, json!({"MINE": "a=b"}));
    let revisions = sandbox.ok("list -n work --revisions --json").json();
    assert_eq!(revisions.as_array().unwrap().len(), 1);
}

#[test]
fn a_variable_needs_a_valid_name() {
    sandbox()
        .exits(2, "env config vars set -n work 'A B=1'")
        .mentions("NAME=VALUE");
}

#[test]
fn a_variable_needs_an_environment() {
    sandbox().fails("env config vars set -n absent A=1");
}

#[test]
fn path_is_left_to_activation() {
    let sandbox = sandbox();
    sandbox
        .exits(2, "env config vars set -n work PATH=/opt")
        .mentions("activation sets `PATH`");
    sandbox.write(
        "path.yml",
        "{dependencies: [tool], variables: {PATH: /opt}}",
    );
    let outcome = sandbox.ok("env update --json -n work -f path.yml");
    assert_eq!(outcome.warnings(), ["unknown-key"]);
}

#[test]
fn the_prompt_names_the_environment_harmlessly() {
    let sandbox = sandbox();
    sandbox.ok("create -y -p '$(id)'");
    let script = r#"
        PS1='> '
        eval "$(gpuenv shell hook bash)"
        gpuenv activate './$(id)'; echo "$PS1"
        gpuenv activate work; echo "$PS1"
    "#;
    let prompts = run_script(&sandbox, "bash", script).stdout;
    assert!(prompts.ends_with("/??id?) > \n(work) > \n"), "{prompts}");
}

#[test]
fn activate_without_the_hook_says_how_to_get_it() {
    Sandbox::new()
        .fails("activate work")
        .mentions("gpuenv shell init");
}

#[test]
fn init_is_idempotent_and_reversible() {
    let sandbox = Sandbox::new();
    let not_utf8 = b"# caf\xe9\n";
    sandbox.write("home/.bashrc", not_utf8);
    for _ in 0..2 {
        sandbox.ok("shell init bash");
    }
    let bashrc = sandbox.read("home/.bashrc");
    assert_eq!(bashrc.matches("shell hook bash").count(), 1);
    sandbox.ok("shell init bash --reverse");
    assert_eq!(sandbox.read_bytes("home/.bashrc"), not_utf8);
}

#[test]
fn completions_know_the_flags() {
    Sandbox::new()
        .ok("completions zsh")
        .mentions("--require-gpu");
}

#[test]
fn bash_completes_the_names_of_environments() {
    let script = r#"eval "$(gpuenv completions bash)"
        _gpuenv_with_names gpuenv wo -n; echo "${COMPREPLY[@]}"
        _gpuenv_with_names gpuenv "" activate; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        run_script(&sandbox(), "bash", script).stdout,
        "work\nwork\n"
    );
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_the_names_of_environments() {
    let script = "gpuenv completions fish | source; complete -C 'gpuenv install -n wo'";
    let offered = run_script(&sandbox(), "fish", script).stdout;
    assert!(offered.starts_with("work"), "{offered}");
}

#[test]
fn zsh_is_told_where_to_ask_for_the_names_of_environments() {
    Sandbox::new()
        .ok("completions zsh")
        .mentions(":NAME:{compadd -- $(gpuenv env list --names 2>/dev/null)}'");
}

#[test]
fn the_prompt_stays_as_it_is_without_changeps1() {
    let sandbox = sandbox();
    sandbox.write("home/.condarc", "changeps1: false\n");
    let script = r#"PS1='$ '; gpuenv activate work; echo "$PS1|$CONDA_PROMPT_MODIFIER""#;
    assert_eq!(output_in_bash(&sandbox, script), "$ |\n");
}
