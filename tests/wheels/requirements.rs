//! `--requirements` reads a repository's own files, as people save them.

use std::fs;

use crate::support::{
    archive::sha256,
    package::package,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        windows_line_ends_and_comments,
        utf_16_as_powershell_writes_it,
        a_line_for_another_system_is_left_out,
        included_files_are_found_beside_the_one_that_names_them,
        one_right_hash_is_enough,
        a_pyproject_gives_its_dependencies_and_not_itself,
        a_pylock_gives_exactly_its_wheels,
        utf_8_with_a_byte_order_mark,
        continuation_lines,
        a_wrong_hash_is_refused_even_for_a_cached_wheel,
        a_missing_file_is_named,
        a_file_that_includes_itself_is_refused,
        a_line_that_is_no_requirement_is_refused,
        install_and_pip_install_take_a_file_too,
        the_file_is_not_needed_afterwards,
        a_pyprojects_extra_adds_its_dependencies,
        an_extra_that_a_pyproject_lacks_is_refused,
        requires_python_chooses_the_python,
        a_pylocks_hash_is_checked,
        condas_flag_for_files_names_the_right_one,
    ],
}

const CREATE_FROM: &str = "create -y --json -p env --requirements";
const OLD_NOTES: &str = "index/notes/notes-1.0-py3-none-any.whl";

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("notes", "1.0"),
        wheel("notes", "2.0"),
        wheel("text-tools", "1.0"),
    ]);
}

/// The wheels of an environment that is made from a `requirements.txt` with this content.
#[track_caller]
fn wheels_from(sandbox: &PythonSandbox, content: impl AsRef<[u8]>) -> Vec<String> {
    sandbox.write("requirements.txt", content);
    sandbox.ok(&format!("{CREATE_FROM} requirements.txt"));
    sandbox.wheels()
}

fn write_pyproject(sandbox: &PythonSandbox) {
    let python = &sandbox.python.version;
    let text = format!(
        r#"[project]
name = "thesis"
version = "1"
requires-python = "=={python}.*"
dependencies = ["notes<2"]

[project.optional-dependencies]
text = ["text-tools"]
unused = ["absent"]
"#
    );
    sandbox.write("pyproject.toml", text);
}

fn write_pylock(sandbox: &PythonSandbox, hash: &str) {
    let url = sandbox.url(OLD_NOTES);
    let text = format!(
        r#"lock-version = "1.0"
created-by = "hand"

[[packages]]
name = "notes"
version = "1.0"
wheels = [{{ url = "{url}", hashes = {{ sha256 = "{hash}" }} }}]
"#
    );
    sandbox.write("pylock.toml", text);
}

const BOTH: [&str; 2] = ["notes-1.0", "text-tools-1.0"];

fn windows_line_ends_and_comments(sandbox: PythonSandbox) {
    let text = "# Pinned for the paper\r\n\r\nNotes==1.0  # not 2\r\nText_Tools";
    assert_eq!(wheels_from(&sandbox, text), BOTH);
}

fn utf_16_as_powershell_writes_it(sandbox: PythonSandbox) {
    let text = "\u{feff}notes==1.0\r\ntext-tools\r\n";
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(wheels_from(&sandbox, bytes), BOTH);
}

fn utf_8_with_a_byte_order_mark(sandbox: PythonSandbox) {
    assert_eq!(wheels_from(&sandbox, "\u{feff}notes==1.0\n"), ["notes-1.0"]);
}

fn continuation_lines(sandbox: PythonSandbox) {
    assert_eq!(
        wheels_from(&sandbox, "notes>=1,\\\r\n    <2\r\ntext-tools\r\n"),
        BOTH
    );
}

fn a_line_for_another_system_is_left_out(sandbox: PythonSandbox) {
    let text = "absent; sys_platform == 'win32'\nnotes; sys_platform == 'linux'\n";
    assert_eq!(wheels_from(&sandbox, text), ["notes-2.0"]);
}

fn included_files_are_found_beside_the_one_that_names_them(sandbox: PythonSandbox) {
    sandbox.write("deps/base.txt", "-c limits.txt\nnotes\n");
    sandbox.write("deps/limits.txt", "notes<2\ntext-tools<2\n");
    assert_eq!(wheels_from(&sandbox, "-r deps/base.txt\n"), ["notes-1.0"]);
}

fn one_right_hash_is_enough(sandbox: PythonSandbox) {
    let other = sha256(b"for another platform");
    let right = sha256(&sandbox.read_bytes(OLD_NOTES));
    let text = format!("notes==1.0 \\\n  --hash=sha256:{other} \\\n  --hash=sha256:{right}\n");
    assert_eq!(wheels_from(&sandbox, text), ["notes-1.0"]);
}

fn a_wrong_hash_is_refused_even_for_a_cached_wheel(sandbox: PythonSandbox) {
    wheels_from(&sandbox, "notes==1.0");
    let line = format!("notes==1.0 --hash=sha256:{}\n", sha256(b"something else"));
    sandbox.write("requirements.txt", line);
    sandbox
        .fails_cleanly(&format!("{CREATE_FROM} requirements.txt"))
        .has_error("wrong-hash");
}

fn a_missing_file_is_named(sandbox: PythonSandbox) {
    sandbox
        .fails(&format!("{CREATE_FROM} absent.txt"))
        .has_error("bad-file")
        .mentions("absent.txt");
}

fn a_file_that_includes_itself_is_refused(sandbox: PythonSandbox) {
    sandbox.write("loop.txt", "notes\n-r loop.txt\n");
    sandbox
        .fails(&format!("{CREATE_FROM} loop.txt"))
        .has_error("bad-file")
        .mentions("loop.txt");
}

fn a_line_that_is_no_requirement_is_refused(sandbox: PythonSandbox) {
    sandbox.write("requirements.txt", "notes=1.0=py_0\n");
    sandbox
        .fails(&format!("{CREATE_FROM} requirements.txt"))
        .mentions("notes=1.0=py_0");
    assert!(!sandbox.exists("env"));
}

fn install_and_pip_install_take_a_file_too(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    sandbox.write("first.txt", "notes==1.0");
    sandbox.write("second.txt", "text-tools");
    sandbox.ok("install -y -p env --requirements first.txt");
    sandbox.ok("pip install -p env -r second.txt");
    assert_eq!(sandbox.wheels(), BOTH);
}

fn the_file_is_not_needed_afterwards(sandbox: PythonSandbox) {
    wheels_from(&sandbox, "notes==1.0\ntext-tools");
    fs::remove_file(sandbox.path("requirements.txt")).unwrap();
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), BOTH);
}

fn a_pyproject_gives_its_dependencies_and_not_itself(sandbox: PythonSandbox) {
    write_pyproject(&sandbox);
    sandbox.ok(&format!("{CREATE_FROM} pyproject.toml"));
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}

fn a_pyprojects_extra_adds_its_dependencies(sandbox: PythonSandbox) {
    write_pyproject(&sandbox);
    sandbox.ok(&format!("{CREATE_FROM} pyproject.toml[text]"));
    assert_eq!(sandbox.wheels(), BOTH);
}

fn an_extra_that_a_pyproject_lacks_is_refused(sandbox: PythonSandbox) {
    write_pyproject(&sandbox);
    sandbox
        .fails(&format!("{CREATE_FROM} pyproject.toml[gui]"))
        .has_error("bad-file")
        .mentions("gui");
}

fn requires_python_chooses_the_python(sandbox: PythonSandbox) {
    sandbox.publish_conda(vec![package("python-3.99.0-0")]);
    write_pyproject(&sandbox);
    let linked = sandbox
        .ok(&format!("{CREATE_FROM} pyproject.toml"))
        .linked();
    let python = format!("python-{}.0-0", sandbox.python.version);
    assert!(linked.contains(&python), "{linked:?}");
}

fn a_pylock_gives_exactly_its_wheels(sandbox: PythonSandbox) {
    write_pylock(&sandbox, &sha256(&sandbox.read_bytes(OLD_NOTES)));
    sandbox.ok(&format!("{CREATE_FROM} pylock.toml"));
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}

fn a_pylocks_hash_is_checked(sandbox: PythonSandbox) {
    write_pylock(&sandbox, &sha256(b"something else"));
    sandbox
        .fails(&format!("{CREATE_FROM} pylock.toml"))
        .has_error("wrong-hash");
    assert!(!sandbox.exists("env"));
}

fn condas_flag_for_files_names_the_right_one(sandbox: PythonSandbox) {
    write_pyproject(&sandbox);
    write_pylock(&sandbox, &sha256(b"unread"));
    for file in ["pyproject.toml", "pylock.toml"] {
        sandbox
            .fails(&format!("create -y --json -p env -f {file}"))
            .has_error("bad-file")
            .mentions("--requirements");
    }
}
