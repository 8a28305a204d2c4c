//! An environment's path stays text wherever it is written, whatever characters it holds.

use serde_json::json;

use crate::support::{
    files::tree,
    outcome::Outcome,
    package::{Package, package},
    python_sandbox::PythonSandbox,
    sandbox::Sandbox,
    wheel::wheel,
};

const PLACEHOLDER: &str = "/build/placeholder";
/// A shell that takes any part of it for code makes a file named `ran`.
const ODD: &str = r#"a $(touch ran) `touch ran` '$(touch ran)' "; touch ran; \N"#;
const PRINT_PREFIX: &str = "import sys\nprint(sys.prefix)\n";

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap().into_owned()
}

/// A package whose `bin/tool` names the prefix that it was built in.
fn tool_with(script: &str) -> Package {
    package("tool-1-0")
        .file("bin/tool", script)
        .listed_with("prefix_placeholder", PLACEHOLDER)
        .listed_with("file_mode", "text")
}

/// A sandbox in which a shell would find `touch`.
fn python_sandbox() -> PythonSandbox {
    let sandbox = PythonSandbox::new();
    sandbox.add_to_path("touch");
    sandbox
}

#[track_caller]
fn assert_nothing_ran(sandbox: &Sandbox) {
    let paths = tree(&sandbox.root).into_keys();
    let traces: Vec<_> = paths
        .filter(|path| path.rsplit('/').next() == Some("ran"))
        .collect();
    assert!(traces.is_empty(), "{traces:?}");
}

/// Asserts that the `tool` in this environment runs with the environment's own Python.
#[track_caller]
fn assert_tool_runs_in(sandbox: &Sandbox, prefix: &str) {
    let prefix = sandbox.path(prefix);
    let outcome = Outcome::of(&mut sandbox.program(prefix.join("bin/tool")));
    assert_eq!(outcome.text(), format!("{}\n", prefix.display()));
    assert_nothing_ran(sandbox);
}

fn assert_shebang_is_rewritten(shebang: &str, prefix: &str) {
    let sandbox = python_sandbox();
    sandbox.publish_conda(vec![tool_with(&format!("{shebang}\n{PRINT_PREFIX}"))]);
    sandbox.ok(&format!("create -y -p {} python tool", quoted(prefix)));
    assert_tool_runs_in(&sandbox, prefix);
    sandbox.ok(&format!("doctor --verify -p {}", quoted(prefix)));
}

#[test]
fn a_packages_shebang_keeps_an_odd_path_as_text() {
    assert_shebang_is_rewritten(&format!("#!{PLACEHOLDER}/bin/python -B"), ODD);
}

#[test]
fn a_packages_shebang_keeps_a_long_path_as_text() {
    let prefix = format!("{}$(touch${{IFS}}ran)", "x".repeat(150));
    assert_shebang_is_rewritten(&format!("#!{PLACEHOLDER}/bin/python"), &prefix);
}

#[test]
fn a_shebang_that_pip_wrote_into_a_package_keeps_an_odd_path_as_text() {
    let shebang = format!("#!/bin/sh\n'''exec' {PLACEHOLDER}/bin/python \"$0\" \"$@\"\n' '''");
    assert_shebang_is_rewritten(&shebang, ODD);
}

#[test]
fn a_noarch_entry_point_keeps_an_odd_path_as_text() {
    let sandbox = python_sandbox();
    let source = "import sys\ndef main():\n    print(sys.prefix)\n";
    let tool = package("tool-1-0")
        .needs(&["python"])
        .with("noarch", json!("python"))
        .file("site-packages/tool.py", source)
        .entry_point("tool = tool:main");
    sandbox.publish_conda(vec![tool]);
    sandbox.ok(&format!("create -y -p {} tool", quoted(ODD)));
    assert_tool_runs_in(&sandbox, ODD);
}

/// Its `environment.yml` asks for a wheel with the command `tool`.
fn sandbox_with_wheel() -> PythonSandbox {
    let sandbox = python_sandbox();
    let script = format!("#!python\n{PRINT_PREFIX}");
    sandbox.publish_wheels(&[wheel("kit", "1.0").data_file("scripts/tool", &script)]);
    sandbox.write_environment(&[], &["kit"]);
    sandbox
}

#[test]
fn a_wheels_script_keeps_an_odd_path_as_text() {
    let sandbox = sandbox_with_wheel();
    sandbox.ok(&format!("create -y -p {} -f environment.yml", quoted(ODD)));
    assert_tool_runs_in(&sandbox, ODD);
}

#[test]
fn a_cloned_script_keeps_an_odd_path_as_text() {
    let sandbox = sandbox_with_wheel();
    sandbox.ok("create -y -p 'the first' -f environment.yml");
    sandbox.ok(&format!(
        "create -y -p {} --clone './the first'",
        quoted(ODD)
    ));
    assert_tool_runs_in(&sandbox, ODD);
}

fn sandbox_with_shell_script() -> Sandbox {
    Sandbox::with(&[tool_with(&format!("#!/bin/sh\necho \"{PLACEHOLDER}\"\n"))])
}

#[test]
fn a_path_that_could_run_as_code_is_not_written_into_a_scripts_body() {
    let sandbox = sandbox_with_shell_script();
    for prefix in ["$(id)", "`id`", "a\"b", "a;id"] {
        sandbox
            .fails(&format!("create -y -p {} tool", quoted(prefix)))
            .mentions("bin/tool")
            .mentions("could run as code");
        assert!(!sandbox.exists(prefix));
    }
}

#[test]
fn an_ordinary_folders_name_is_written_into_a_scripts_body() {
    let sandbox = sandbox_with_shell_script();
    let prefix = "Ann's R&D (old)";
    sandbox.ok(&format!("create -y -p {} tool", quoted(prefix)));
    assert_tool_runs_in(&sandbox, prefix);
}

#[test]
fn activation_and_link_scripts_keep_an_odd_path_as_text() {
    let tool = package("tool-1-0")
        .file("bin/tool", "#!/bin/sh\necho \"$SEEN\"\n")
        .file("bin/.tool-post-link.sh", "test -d \"$PREFIX\"")
        .file(
            "etc/conda/activate.d/tool.sh",
            "export SEEN=\"$CONDA_PREFIX\"",
        );
    let sandbox = Sandbox::with(&[tool]);
    let place = format!("-p {}", quoted(ODD));
    sandbox.ok(&format!("create -y {place} tool"));

    let expected = format!("{}\n", sandbox.path(ODD).display());
    assert_eq!(sandbox.ok(&format!("run {place} tool")).stdout, expected);
    let script = format!(
        "eval \"$(gpuenv shell hook bash)\"; gpuenv activate {place}; tool; gpuenv deactivate"
    );
    let activated = Outcome::of(sandbox.program("bash").args(["-c", &script]));
    assert_eq!(activated.text(), expected);
    assert_nothing_ran(&sandbox);
}
