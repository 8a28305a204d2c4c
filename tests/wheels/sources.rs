//! Projects that are built from a folder or a repository.

use crate::support::{
    gadget::write_gadget,
    outcome::Outcome,
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_folder_is_built_and_copied,
        a_folder_is_built_again_as_it_is_now,
        an_editable_folder_follows_its_source,
        an_editable_repository_is_installed,
        a_repository_is_locked_at_its_commit,
        a_failing_build_is_shown_and_changes_nothing,
        without_isolation_a_build_sees_the_sections_other_wheels,
        a_dry_run_fails_on_a_source_that_is_not_there,
        an_editable_folder_is_found_again_from_elsewhere,
        removing_an_editable_project_spares_its_source,
        a_dry_run_lists_a_source_that_needs_the_environment_as_unresolved,
        a_source_that_imports_the_framework_is_built_against_the_environment,
        a_build_that_fails_in_the_environment_undoes_the_rest,
    ],
}

const WITH_DEPENDENCY: [&str; 2] = ["gadget-1.0", "helper-1.0"];

/// Writes the project `gadget`, which needs `helper`, into the folder of its name.
fn publish_packages(sandbox: &PythonSandbox) {
    let pytorch = sandbox.conda_package("pytorch-2.0-cpu_0", &wheel("torch", "2.0"));
    sandbox.publish_conda(vec![pytorch]);
    sandbox.publish_wheels(&[wheel("helper", "1.0"), wheel("notes", "1.0")]);
    write_gadget(sandbox, "");
}

/// Commits the project, and returns its address.
fn make_repository(sandbox: &PythonSandbox) -> String {
    // Some of git's commands are shell scripts.
    for program in ["git", "sed", "basename", "uname"] {
        sandbox.add_to_path(program);
    }
    git(sandbox, "init");
    git(sandbox, "add .");
    git(sandbox, "commit -m first");
    // Before version 24, pip wants a host in the address.
    sandbox.expand("git+file://localhost{root}/gadget")
}

#[track_caller]
fn git(sandbox: &PythonSandbox, arguments: &str) {
    let line = format!("-C gadget -c user.name=test -c user.email=test@example.test {arguments}");
    let outcome = Outcome::of(sandbox.program("git").args(line.split(' ')));
    assert_eq!(outcome.status, Some(0), "{}", outcome.text());
}

fn a_folder_is_built_and_copied(sandbox: PythonSandbox) {
    sandbox.create("none", &["./gadget"]);
    assert_eq!(sandbox.wheels(), WITH_DEPENDENCY);
    sandbox.write("gadget/src/gadget.py", "version = 'second'");
    assert_eq!(sandbox.imported_version("gadget"), "first");
}

fn an_editable_folder_follows_its_source(sandbox: PythonSandbox) {
    sandbox.create("none", &["-e ./gadget"]);
    assert_eq!(sandbox.wheels(), WITH_DEPENDENCY);
    sandbox.write("gadget/src/gadget.py", "version = 'second'");
    assert_eq!(sandbox.imported_version("gadget"), "second");
    // pip tells a folder's version as it resolves, and uv does not.
    let revisions = sandbox.ok("list -p env --revisions").text();
    let names = ["+gadget-1.0-pypi_0", "+gadget-source-pypi_0"];
    assert!(
        names.iter().any(|name| revisions.contains(name)),
        "{revisions}"
    );
}

fn an_editable_folder_is_found_again_from_elsewhere(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    let mut command = sandbox.command("pip install -p ../env -e .");
    let outcome = Outcome::of(command.current_dir(sandbox.path("gadget")));
    assert_eq!(outcome.status, Some(0), "{}", outcome.text());
    sandbox.ok("pip install -p env notes");
    assert_eq!(sandbox.wheels(), ["gadget-1.0", "helper-1.0", "notes-1.0"]);
}

fn removing_an_editable_project_spares_its_source(sandbox: PythonSandbox) {
    sandbox.create("none", &["-e ./gadget"]);
    sandbox.ok("remove -y -p env gadget");
    assert!(!sandbox.exists(&sandbox.in_site("gadget.pth")));
    assert!(sandbox.exists("gadget/src/gadget.py"));
}

fn an_editable_repository_is_installed(sandbox: PythonSandbox) {
    let repository = make_repository(&sandbox);
    sandbox.create("none", &[&format!("-e {repository}#egg=gadget")]);
    assert_eq!(sandbox.wheels(), WITH_DEPENDENCY);
    assert_eq!(sandbox.imported_version("gadget"), "first");
}

fn a_repository_is_locked_at_its_commit(sandbox: PythonSandbox) {
    let repository = make_repository(&sandbox);
    sandbox.write_environment(&[], &[&format!("gadget @ {repository}")]);
    sandbox.ok("lock --gpu none");
    sandbox.write("gadget/src/gadget.py", "version = 'second'");
    git(&sandbox, "commit -a -m second");
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.imported_version("gadget"), "first");
}

fn a_failing_build_is_shown_and_changes_nothing(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    write_gadget(&sandbox, "raise RuntimeError('no compiler today')");
    sandbox
        .fails_cleanly("pip install -p env helper ./gadget")
        .mentions("no compiler today");
}

fn a_dry_run_lists_a_source_that_needs_the_environment_as_unresolved(sandbox: PythonSandbox) {
    write_gadget(&sandbox, "import torch");
    sandbox.write_environment(&["pytorch"], &["notes", "./gadget"]);
    let plan = sandbox.ok(&format!("{CREATE} --dry-run"));
    assert_eq!(plan.wheels_under("wheels"), ["notes-1.0"]);
    let unresolved = plan.json()["unresolved"].to_string();
    assert!(unresolved.contains("gadget"), "{}", plan.text());
    assert!(!sandbox.exists("env"));
}

fn a_source_that_imports_the_framework_is_built_against_the_environment(sandbox: PythonSandbox) {
    write_gadget(&sandbox, "import torch");
    sandbox.write_environment(&["pytorch"], &["./gadget"]);
    sandbox.ok(CREATE);
    assert_eq!(sandbox.wheels(), WITH_DEPENDENCY);
}

fn without_isolation_a_build_sees_the_sections_other_wheels(sandbox: PythonSandbox) {
    write_gadget(&sandbox, "import notes");
    sandbox.create("none", &["--no-build-isolation", "notes", "./gadget"]);
    assert_eq!(sandbox.wheels(), ["gadget-1.0", "helper-1.0", "notes-1.0"]);
}

fn a_build_that_fails_in_the_environment_undoes_the_rest(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    write_gadget(
        &sandbox,
        "import notes\nraise RuntimeError('no compiler today')",
    );
    sandbox
        .fails_cleanly("pip install -p env --no-build-isolation notes ./gadget")
        .mentions("no compiler today");
}

fn a_dry_run_fails_on_a_source_that_is_not_there(sandbox: PythonSandbox) {
    let repository = make_repository(&sandbox);
    let archive = sandbox.url("absent-1.0.tar.gz");
    for source in [
        format!("other @ {repository}-absent"),
        "./absent".into(),
        archive,
    ] {
        sandbox
            .fails_to_create("none --dry-run", &[&source])
            .mentions("absent");
    }
}

fn a_folder_is_built_again_as_it_is_now(sandbox: PythonSandbox) {
    sandbox.create("none", &["./gadget"]);
    sandbox.write("gadget/src/gadget.py", "version = 'second'");
    sandbox.ok("pip install -p env ./gadget");
    assert_eq!(sandbox.imported_version("gadget"), "second");
}
