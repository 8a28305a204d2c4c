//! The files that users write, and those that gpuenv writes for them.

use crate::support::{
    package::{package, subdir},
    sandbox::Sandbox,
    scenario::ranking_sandbox,
    server::Server,
    small_disk::SmallDisk,
};

/// It has a letter outside ASCII, a version that is not the number 3.1, and selectors.
const ENVIRONMENT_FILE: &str = "\
name: café
dependencies:
  - lib=3.10
  - Tool  # [unix]
  - absent  # [win]
";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Asserts that these bytes mean the same as [`ENVIRONMENT_FILE`].
fn assert_is_understood(file: impl AsRef<[u8]>) {
    let sandbox = Sandbox::with(&["lib-3.1-0", "lib-3.10-0", "tool-1-0"].map(package));
    sandbox.write("environment.yml", file);
    sandbox.ok("env create -y");
    assert_eq!(
        sandbox.installed("root/envs/café"),
        ["lib-3.10-0", "tool-1-0"]
    );
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn utf8_is_read() {
    assert_is_understood(ENVIRONMENT_FILE);
}

#[test]
fn carriage_returns_end_lines() {
    assert_is_understood(ENVIRONMENT_FILE.replace('\n', "\r"));
}

#[test]
fn a_byte_order_mark_windows_line_ends_and_stray_blanks_do_not_matter() {
    let untidy = ENVIRONMENT_FILE.replace('\n', " \r\n\t\r\n");
    assert_is_understood(format!("{BYTE_ORDER_MARK}{untidy}"));
}

#[test]
fn utf16_is_read_with_a_byte_order_mark() {
    assert_is_understood(utf16(&format!("{BYTE_ORDER_MARK}{ENVIRONMENT_FILE}")));
}

#[test]
fn other_encodings_are_refused_with_the_way_out() {
    let latin1: Vec<u8> = ENVIRONMENT_FILE
        .chars()
        .map(|letter| letter as u8)
        .collect();
    for file in [latin1, utf16(ENVIRONMENT_FILE)] {
        let sandbox = Sandbox::new();
        sandbox.write("environment.yml", file);
        sandbox
            .fails("env create -y")
            .mentions("line 1")
            .mentions("save the file as UTF-8");
    }
}

#[test]
fn a_comment_may_be_in_any_encoding() {
    assert_is_understood([b"# by Ren\xe9\n", ENVIRONMENT_FILE.as_bytes()].concat());
}

#[test]
fn several_files_add_up_and_the_flag_overrides_their_markers() {
    let sandbox = ranking_sandbox();
    sandbox.write("a.yml", "dependencies: [net, cuda-version=12.9]");
    sandbox.write("b.txt", "# mine\nsim  # too\n");
    let outcome = sandbox.ok("create -y --json -p env -f a.yml -f b.txt --gpu none");
    assert_eq!(outcome.warnings(), ["marker-dropped"]);
    assert_eq!(
        sandbox.installed("env"),
        ["net-3.0-cpu_0", "python-3.14.0-0", "sim-1.0-nompi_100"]
    );
}

#[test]
fn a_bad_spec_is_named_with_its_file_and_line() {
    let sandbox = ranking_sandbox();
    sandbox.write("b.txt", "sim\nnet >>> 1\n");
    sandbox
        .fails("create -d -f b.txt")
        .mentions("b.txt, line 2");
}

/// Creates an environment under one driver, and recreates it from each export under another.
///
/// An empty driver means a machine without a GPU.
fn assert_exports_keep_build(first_driver: &str, second_driver: &str, build: &str) {
    let mut sandbox = ranking_sandbox();
    sandbox.write("in.yml", "dependencies: [net=2]\nvariables: {LEVEL: 3.10}");
    sandbox.set("CONDA_OVERRIDE_CUDA", first_driver);
    sandbox.ok("create -y -p env -f in.yml");

    sandbox.set("CONDA_OVERRIDE_CUDA", second_driver);
    for form in ["", "--no-builds", "--from-history", "--explicit"] {
        sandbox.ok(&format!("env export -p env {form} -f exported"));
        sandbox.ok("create -y -p copy -f exported");
        let installed = sandbox.installed("copy");
        assert!(installed.iter().any(|dist| dist == build), "{form}");

        // An explicit list has no place for variables.
        let expected_level = if form == "--explicit" { "" } else { "3.10" };
        let level = sandbox.ok("run -p copy sh -c 'echo $LEVEL'").stdout;
        assert_eq!(level.trim(), expected_level, "{form}");
    }
}

#[test]
fn every_export_recreates_a_cuda_build_on_a_machine_without_a_gpu() {
    assert_exports_keep_build("12.9", "", "net-2.0-cuda129_200");
}

#[test]
fn every_export_recreates_a_cpu_build_on_a_machine_with_a_gpu() {
    assert_exports_keep_build("", "12.9", "net-2.0-cpu_0");
}

fn sandbox_with_app_and_lib() -> Sandbox {
    Sandbox::with(&[
        package("app-1-0").needs(&["lib"]),
        package("lib-1-0").old_format(),
    ])
}

#[test]
fn package_files_are_installed_as_they_are() {
    let sandbox = sandbox_with_app_and_lib();
    let file = format!("channel/{}/app-1-0.conda", subdir());
    sandbox.ok(&format!("create -y -p env {file}"));
    assert_eq!(sandbox.installed("env"), ["app-1-0"]);
    sandbox.ok("install -y -p env app");
    assert_eq!(sandbox.installed("env"), ["app-1-0", "lib-1-0"]);
}

#[test]
fn the_md5_in_an_explicit_list_is_checked() {
    let sandbox = sandbox_with_app_and_lib();
    let file = format!("channel/{}/lib-1-0.tar.bz2", subdir());
    let wrong_md5 = "0".repeat(32);
    sandbox.write("list.txt", format!("@EXPLICIT\n\n{file}#{wrong_md5}\n"));
    sandbox
        .fails("create -y -p env -f list.txt")
        .mentions("MD5");
}

#[test]
fn env_update_adds_and_prunes() {
    let sandbox = Sandbox::with(&["a-1-0", "b-1-0"].map(package));
    sandbox.write("environment.yml", "name: work\ndependencies: [a]");
    sandbox.ok("env update");
    assert_eq!(sandbox.installed("root/envs/work"), ["a-1-0"]);

    sandbox.write("environment.yml", "name: work\ndependencies: [b]");
    sandbox.ok("env update");
    assert_eq!(sandbox.installed("root/envs/work"), ["a-1-0", "b-1-0"]);
    sandbox.ok("env update --prune");
    assert_eq!(sandbox.installed("root/envs/work"), ["b-1-0"]);
}

/// Its environment `env` has an export of several pages.
fn sandbox_with_long_export() -> Sandbox {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.ok("create -y -p env app");
    let value = "x".repeat(100_000);
    sandbox.ok(&format!("env config vars set -p env LONG={value}"));
    sandbox
}

const FILL_DISK: &str = "echo old > disk/e.yml; cat /dev/zero > disk/fill; true";
/// Containers are given single files like this, and nothing can be renamed over one.
const MOUNT_FILE: &str = "touch mounted.yml && mount --bind disk/e.yml mounted.yml";

#[test]
#[ignore = "needs the right to mount"]
fn an_export_to_a_full_disk_keeps_the_old_file() {
    let sandbox = sandbox_with_long_export();
    let disk = SmallDisk::mount(&sandbox, "disk");
    disk.shell(0, FILL_DISK);
    disk.shell(1, "gpuenv env export -p env -f disk/e.yml")
        .mentions("No space left");
    let left = disk.shell(0, "ls disk; cat disk/e.yml").stdout;
    assert_eq!(left, "e.yml\nfill\nold\n");
}

#[test]
#[ignore = "needs the right to mount"]
fn a_file_that_is_mounted_by_itself_is_exported_to_whole_or_not_at_all() {
    let sandbox = sandbox_with_long_export();
    let disk = SmallDisk::mount(&sandbox, "disk");
    let export = "gpuenv env export -p env -f mounted.yml";
    disk.shell(0, FILL_DISK);
    disk.shell(0, MOUNT_FILE);
    disk.shell(1, export).mentions("No space left");
    assert_eq!(disk.shell(0, "cat disk/e.yml").stdout, "old\n");

    disk.shell(0, &format!("rm disk/fill && {export}"));
    let expected = sandbox.ok("env export -p env").stdout;
    assert_eq!(disk.shell(0, "cat disk/e.yml").stdout, expected);
}

#[test]
fn an_export_can_go_to_a_stream() {
    let sandbox = sandbox_with_long_export();
    assert_eq!(
        sandbox.ok("env export -p env -f /dev/fd/1").stdout,
        sandbox.ok("env export -p env").stdout
    );
}

#[test]
fn as_many_specs_as_the_limit_are_taken() {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.write("specs.txt", "lib\n".repeat(10_000));
    sandbox.ok("create -y -p env -f specs.txt");
    assert_eq!(sandbox.installed("env"), ["lib-1-0"]);
}

#[test]
fn a_file_with_too_many_specs_is_refused() {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.write("specs.txt", "lib\n".repeat(1_000_000));
    sandbox.write(
        "e.yml",
        format!("dependencies:\n{}", "- lib\n".repeat(10_001)),
    );
    sandbox.write(
        "list.txt",
        format!("@EXPLICIT\n{}", "lib-1-0.conda\n".repeat(10_001)),
    );
    for file in ["specs.txt", "e.yml", "list.txt"] {
        sandbox
            .fails(&format!("create -y -p env -f {file}"))
            .mentions(file)
            .mentions("limit of 10000");
    }
}

#[test]
fn the_limit_on_specs_holds_for_all_the_input_together() {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.write("specs.txt", "lib\n".repeat(10_000));
    sandbox
        .fails("create -y -p env -f specs.txt app")
        .mentions("limit of 10000");
}

#[test]
fn too_many_pins_are_refused() {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.ok("create -y -p env lib");
    sandbox.write("env/conda-meta/pinned", "lib=1\n".repeat(10_001));
    sandbox
        .fails("install -y -p env app")
        .mentions("limit of 10000");
}

/// One line for each number below `count`, which stands in place of the pattern's `#`.
fn numbered(pattern: &str, count: usize) -> String {
    (0..count)
        .map(|number| pattern.replace('#', &number.to_string()) + "\n")
        .collect()
}

#[test]
fn of_many_unknown_names_a_few_are_shown() {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.write("specs.txt", numbered("absent#", 1000));
    let outcome = sandbox.fails("create -y -p env -f specs.txt");
    outcome.mentions("`absent0`").mentions("900 more");
    assert!(outcome.text().len() < 2000, "{}", outcome.text());
}

#[test]
fn a_long_error_keeps_its_start_and_its_end() {
    let sandbox = sandbox_with_app_and_lib();
    sandbox.write("specs.txt", numbered("lib=2.#", 5000));
    let outcome = sandbox.fails("create -y -p env -f specs.txt");
    outcome
        .mentions("no build matches")
        .mentions("bytes left out")
        .mentions("the channels have 1");
    assert!(outcome.text().len() < 20_000);
}

#[test]
fn of_many_ignored_keys_a_few_are_shown() {
    let sandbox = sandbox_with_app_and_lib();
    let keys = numbered("remark#: 1", 1000);
    sandbox.write("e.yml", format!("dependencies: [lib]\n{keys}"));
    let outcome = sandbox.ok("create -y --json -p env -f e.yml");
    assert_eq!(outcome.warnings().len(), 11);
    outcome.mentions("further keys are ignored: 990");
}

#[test]
fn a_file_is_read_from_its_address_in_any_encoding() {
    let sandbox = Sandbox::with(&["lib-3.10-0", "tool-1-0"].map(package));
    sandbox.write(
        "web/e.yml",
        utf16(&format!("{BYTE_ORDER_MARK}{ENVIRONMENT_FILE}")),
    );
    let server = Server::start(&sandbox);
    sandbox.ok(&format!("env create -p env -f {}/web/e.yml", server.url));
    assert_eq!(sandbox.installed("env"), ["lib-3.10-0", "tool-1-0"]);
}

#[test]
fn an_error_about_an_address_has_no_password() {
    let sandbox = Sandbox::with(&[]);
    let server = Server::start(&sandbox);
    let url = format!("http://me:secret@127.0.0.1:{}/absent.yml", server.port);
    let outcome = sandbox.fails(&format!("create -y -p env -f {url} --json"));
    outcome.has_error("bad-file").mentions("absent.yml");
    assert!(!outcome.text().contains("secret"));
}

#[test]
fn a_web_page_in_place_of_a_file_is_named() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("blob/e.yml", "\n<!DOCTYPE html>\n<title>e.yml</title>\n");
    let server = Server::start(&sandbox);
    sandbox
        .fails(&format!("create -y -p env -f {}/blob/e.yml", server.url))
        .mentions("raw file");
}

#[test]
fn an_unknown_section_among_the_dependencies_is_a_warning() {
    let sandbox = Sandbox::with(&[package("a-1-0")]);
    sandbox.write("e.yml", "dependencies:\n  - a\n  - npm:\n    - left-pad\n");
    sandbox
        .ok("create -y -p env -f e.yml --json")
        .warns_of("unknown-key")
        .mentions("`npm`");
    assert_eq!(sandbox.installed("env"), ["a-1-0"]);
}

#[test]
fn a_portable_export_has_what_was_asked_for_and_nothing_of_this_system() {
    let sandbox = Sandbox::with(&[
        package("app-1.2.3-h1_0").needs(&["lib"]),
        package("lib-1-0"),
        package("gcc_linux-64-14-0"),
    ]);
    sandbox.ok("create -y -p env app=*=h1_0 gcc_linux-64 cpuonly");
    let file = sandbox.ok("env export -p env --portable --json").json();
    assert_eq!(file["dependencies"], serde_json::json!(["app=1.2.3"]));
    assert_eq!(file.get("prefix"), None);
}
