//! Wheels are downloaded, verified and cached as conda packages are.

use std::fs;

use crate::support::{
    archive::{noise, sha256},
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    server::Reply,
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_dry_run_downloads_no_wheel,
        only_a_lock_downloads_a_wheel_to_learn_its_hash,
        a_download_resumes_after_a_cut,
        a_wheel_with_another_hash_is_refused_and_not_cached,
        a_damaged_wheel_is_refused,
        a_wheel_that_cannot_be_downloaded_changes_nothing,
        a_downloaded_section_is_installed_offline,
        a_wheel_that_is_not_cached_fails_offline,
        a_cache_of_the_first_release_serves_a_lock_offline,
        an_edit_in_one_environment_does_not_reach_the_next,
        cleaning_the_cache_leaves_environments_whole,
    ],
}

const FILE_NAME: &str = "weights-1.0-py3-none-any.whl";
const PUBLISHED: &str = "index/weights/weights-1.0-py3-none-any.whl";

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("weights", "1.0").file("weights.bin", noise()),
        wheel("notes", "1.0"),
    ]);
}

/// Runs a command with `--offline`, and asserts that it succeeds without any request.
#[track_caller]
fn run_offline(sandbox: &PythonSandbox, line: &str) {
    let requests = sandbox.server.all_requests().len();
    sandbox.ok(&format!("{line} --offline"));
    assert_eq!(sandbox.server.all_requests().len(), requests);
}

fn a_dry_run_downloads_no_wheel(sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["weights"]);
    let plan = sandbox.ok(&format!("{CREATE} --dry-run"));
    assert_eq!(plan.wheels_under("wheels"), ["weights-1.0"]);
    assert_eq!(sandbox.wheel_downloads(), 0);
}

fn only_a_lock_downloads_a_wheel_to_learn_its_hash(sandbox: PythonSandbox) {
    let hash = sha256(&fs::read(sandbox.path(PUBLISHED)).unwrap());
    let page = "index/weights/index.html";
    let links = fs::read_to_string(sandbox.path(page)).unwrap();
    sandbox.write(page, links.replace(&format!("#sha256={hash}"), ""));
    sandbox.write_environment(&[], &["weights"]);

    let plan = sandbox.ok(&format!("{CREATE} --dry-run"));
    assert_eq!(plan.wheels_under("wheels"), ["weights-1.0"]);
    assert!(!plan.stdout.contains(&"0".repeat(64)), "{}", plan.stdout);
    assert_eq!(sandbox.wheel_downloads(), 0);

    sandbox.ok("lock -f environment.yml --gpu none");
    let lock = fs::read_to_string(sandbox.path("gpuenv.lock")).unwrap();
    assert!(lock.contains(&hash), "{lock}");
}

fn a_download_resumes_after_a_cut(mut sandbox: PythonSandbox) {
    sandbox.tamper(|request, reply| {
        if request.is_for_wheel() {
            reply.cut_after(60_000)
        } else {
            reply
        }
    });
    sandbox.create("none", &["weights"]);
    assert!(sandbox.read_bytes(&sandbox.in_site("weights.bin")) == noise());
    let requests = sandbox.server.requests(FILE_NAME);
    assert!(
        requests
            .iter()
            .any(|request| request.header("range") == Some("bytes=60000-"))
    );
}

fn a_wheel_with_another_hash_is_refused_and_not_cached(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    let genuine = sandbox.read_bytes(PUBLISHED);
    sandbox.write(PUBLISHED, wheel("weights", "1.0").build());
    sandbox
        .fails_cleanly("pip install --json -p env weights")
        .has_error("wrong-hash");

    sandbox.write(PUBLISHED, genuine);
    sandbox.ok("pip install -p env weights");
    assert!(sandbox.exists(&sandbox.in_site("weights.bin")));
}

fn a_damaged_wheel_is_refused(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    // The index lists the damaged file's own hash.
    let whole = sandbox.read_bytes(PUBLISHED);
    let half = &whole[..whole.len() / 2];
    sandbox.write(PUBLISHED, half);
    let page = "index/weights/index.html";
    sandbox.write(
        page,
        sandbox.read(page).replace(&sha256(&whole), &sha256(half)),
    );
    sandbox
        .fails_cleanly("pip install --json -p env weights")
        .has_error("bad-package");
}

fn a_wheel_that_cannot_be_downloaded_changes_nothing(mut sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox.tamper(|request, reply| {
        if request.path.ends_with(FILE_NAME) {
            Reply::new(404)
        } else {
            reply
        }
    });
    sandbox
        .fails_cleanly("pip install -p env weights")
        .mentions("weights");
}

fn a_downloaded_section_is_installed_offline(sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["weights"]);
    sandbox
        .ok("create -y --json --download-only -f environment.yml")
        .does_not_warn_of("pip-left-out");
    run_offline(&sandbox, CREATE);
    assert_eq!(sandbox.wheels(), ["weights-1.0"]);
}

fn a_wheel_that_is_not_cached_fails_offline(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    let requests = sandbox.server.all_requests().len();
    sandbox.write_environment(&[], &["weights"]);
    sandbox
        .fails_cleanly("install -y --offline -p env -f environment.yml")
        .mentions("weights");
    assert_eq!(sandbox.server.all_requests().len(), requests);
}

fn a_cache_of_the_first_release_serves_a_lock_offline(mut sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["weights"]);
    sandbox.ok("lock --gpu none");
    sandbox.set("GPUENV_ROOT", "{root}/old");
    sandbox.ok("create -y --download-only python");
    let archive = sandbox.read_bytes(PUBLISHED);
    sandbox.write(
        &format!("old/cache/wheels/{}/{FILE_NAME}", sha256(&archive)),
        archive,
    );
    run_offline(&sandbox, "create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["weights-1.0"]);
}

fn an_edit_in_one_environment_does_not_reach_the_next(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox.write(&sandbox.in_site("notes.py"), "version = 'edited'");
    fs::rename(sandbox.path("env"), sandbox.path("edited")).unwrap();
    sandbox.ok(CREATE);
    assert_eq!(sandbox.imported_version("notes"), "1.0");
}

fn cleaning_the_cache_leaves_environments_whole(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox.ok("clean -y --all");
    assert_eq!(sandbox.imported_version("notes"), "1.0");

    sandbox.ok("env remove -y -p env");
    sandbox.ok("clean -y --all");
    sandbox.ok(CREATE);
    assert_eq!(sandbox.wheel_downloads(), 2);
}
