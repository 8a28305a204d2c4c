//! Wheels over an environment's life: adding, updating, explaining, exporting and removing them.

use crate::support::{
    files::tree,
    package::package,
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        pip_install_asks_nothing,
        a_dry_run_lists_the_wheels_and_changes_nothing,
        a_dry_run_fails_where_the_real_one_would,
        an_absent_wheel_changes_nothing,
        installed_wheels_keep_their_versions,
        update_moves_only_the_wheel_that_it_names,
        env_update_upgrades_what_the_section_names,
        remove_takes_a_wheel_with_what_only_it_needed,
        a_wheel_installed_by_hand_is_kept_and_exported,
        modules_outside_the_environment_do_not_count_as_installed,
        pip_install_can_leave_out_dependencies,
        an_absent_wheel_keeps_conda_packages_out_too,
        an_unknown_extra_is_warned_of,
        pip_install_upgrades_when_asked_to,
        update_all_moves_every_wheel,
        update_all_respects_a_pin,
        a_later_request_replaces_an_earlier_pin,
        env_update_removes_wheels_only_with_prune,
        remove_keeps_a_dependency_that_was_asked_for,
        an_uninstalled_wheel_does_not_come_back,
        a_wheel_that_is_not_installed_is_named,
        why_names_the_wheel_that_needs_one,
        an_export_from_history_has_only_what_was_asked_for,
        an_export_makes_the_same_wheels_again,
        a_wheel_installed_by_hand_can_be_removed,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_conda(vec![package("tool-1-0")]);
    sandbox.publish_wheels(&[
        wheel("plots", "1.0").requires("colours"),
        wheel("colours", "1.0"),
        wheel("notes", "1.0"),
    ]);
}

/// Makes `env` with version 1 of `plots`, `colours` and `notes`, and then publishes version 2.
fn create_outdated(sandbox: &PythonSandbox) {
    sandbox.create("none", &["plots", "notes"]);
    sandbox.publish_wheels(&[
        wheel("plots", "2.0").requires("colours"),
        wheel("colours", "2.0"),
        wheel("notes", "2.0"),
    ]);
}

const OLD: [&str; 3] = ["colours-1.0", "notes-1.0", "plots-1.0"];
const NEW: [&str; 3] = ["colours-2.0", "notes-2.0", "plots-2.0"];
const NEW_PLOTS: [&str; 3] = ["colours-1.0", "notes-1.0", "plots-2.0"];

fn pip_install_asks_nothing(sandbox: PythonSandbox) {
    sandbox.ok("create -y -n work python");
    let install = sandbox.ok("pip install -n work plots");
    install.mentions("1 more wheel");
    assert!(!install.text().contains("warning"), "{}", install.text());
    assert_eq!(
        sandbox.wheels_in("root/envs/work"),
        ["colours-1.0", "plots-1.0"]
    );
}

fn pip_install_can_leave_out_dependencies(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    sandbox.ok("pip install -p env --no-deps plots");
    assert_eq!(sandbox.wheels(), ["plots-1.0"]);
}

fn a_dry_run_lists_the_wheels_and_changes_nothing(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    let before = tree(&sandbox.path("env"));
    let plan = sandbox.ok("pip install --dry-run --json -p env plots");
    assert_eq!(plan.wheels_under("wheels"), ["colours-1.0", "plots-1.0"]);
    assert_eq!(tree(&sandbox.path("env")), before);
}

fn a_dry_run_fails_where_the_real_one_would(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("none --dry-run", &["plots==9"])
        .has_error("pip")
        .mentions("plots");
}

fn an_absent_wheel_changes_nothing(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox
        .fails_cleanly("pip install --json -p env plots absent")
        .has_error("pip")
        .mentions("absent");
}

fn an_absent_wheel_keeps_conda_packages_out_too(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox.write_environment(&["tool"], &["absent"]);
    sandbox
        .fails_cleanly("env update --json -p env -f environment.yml")
        .has_error("pip");
}

fn an_unknown_extra_is_warned_of(sandbox: PythonSandbox) {
    sandbox
        .create("none", &["notes[absent]"])
        .warns_of("installer")
        .mentions("absent");
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}

fn installed_wheels_keep_their_versions(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    let again = sandbox.ok("pip install --json -p env plots");
    assert!(again.wheels_under("wheels").is_empty());
    sandbox.ok("install -y -p env tool");
    assert_eq!(sandbox.wheels(), OLD);
}

fn update_moves_only_the_wheel_that_it_names(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.ok("update -y -p env plots");
    assert_eq!(sandbox.wheels(), NEW_PLOTS);
}

fn pip_install_upgrades_when_asked_to(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.ok("pip install -U -p env plots");
    assert_eq!(sandbox.wheels(), NEW_PLOTS);
}

fn update_all_moves_every_wheel(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), NEW);
}

fn update_all_respects_a_pin(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.ok("pip install -p env notes==1.0");
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), ["colours-2.0", "notes-1.0", "plots-2.0"]);
}

fn env_update_upgrades_what_the_section_names(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.ok("env update -p env -f environment.yml");
    sandbox.has_wheel("notes-2.0");
    sandbox.has_wheel("plots-2.0");
}

fn a_later_request_replaces_an_earlier_pin(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.ok("pip install -p env plots==1.0");
    sandbox.ok("pip install -p env plots==2.0");
    assert_eq!(sandbox.wheels(), NEW_PLOTS);
}

fn env_update_removes_wheels_only_with_prune(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots", "notes"]);
    sandbox.write_environment(&[], &["notes"]);
    sandbox.ok("env update -p env -f environment.yml");
    assert_eq!(sandbox.wheels(), OLD);
    sandbox.ok("env update --prune -p env -f environment.yml");
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}

fn remove_takes_a_wheel_with_what_only_it_needed(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots", "notes"]);
    let change = sandbox.ok("remove -y --json -p env plots");
    assert_eq!(
        change.wheels_under("removed_wheels"),
        ["colours-1.0", "plots-1.0"]
    );
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}

fn remove_keeps_a_dependency_that_was_asked_for(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots", "colours"]);
    sandbox.ok("remove -y -p env plots");
    assert_eq!(sandbox.wheels(), ["colours-1.0"]);
}

fn an_uninstalled_wheel_does_not_come_back(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots", "notes"]);
    sandbox.ok("pip uninstall -y -p env Notes");
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), ["colours-1.0", "plots-1.0"]);
}

fn a_wheel_that_is_not_installed_is_named(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    for verb in ["pip uninstall", "remove", "update"] {
        sandbox
            .fails_cleanly(&format!("{verb} -y --json -p env plots"))
            .has_error("not-installed")
            .mentions("plots");
    }
}

fn why_names_the_wheel_that_needs_one(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots"]);
    sandbox.ok("why -p env colours").mentions("plots");
    let answer = sandbox.ok("why --json -p env colours").json();
    assert_eq!(answer["version"], "1.0");
    assert!(
        answer["needed_by"].to_string().contains("plots"),
        "{answer}"
    );
}

fn an_export_from_history_has_only_what_was_asked_for(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots>=1"]);
    sandbox.ok("pip install -p env notes");
    let exported = sandbox.ok("env export -p env --from-history");
    exported.mentions("plots>=1").mentions("notes");
    assert!(!exported.stdout.contains("colours"), "{}", exported.stdout);
}

fn an_export_makes_the_same_wheels_again(sandbox: PythonSandbox) {
    create_outdated(&sandbox);
    sandbox.write("exported.yml", sandbox.ok("env export -p env").stdout);
    sandbox.ok("create -y -p copy -f exported.yml");
    assert_eq!(sandbox.wheels_in("copy"), OLD);
}

fn a_wheel_installed_by_hand_is_kept_and_exported(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots"]);
    sandbox.run_pip("install notes");
    sandbox.ok("remove -y -p env plots");
    sandbox.ok("install -y -p env --gpu 12.4,a100 tool");
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
    sandbox.ok("env export -p env").mentions("notes==1.0");
}

fn a_wheel_installed_by_hand_can_be_removed(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    sandbox.run_pip("install notes");
    sandbox.ok("pip uninstall -y -p env notes");
    assert!(sandbox.wheels().is_empty());
    assert!(!sandbox.exists(&sandbox.in_site("notes.py")));
}

fn modules_outside_the_environment_do_not_count_as_installed(mut sandbox: PythonSandbox) {
    let user_site = format!("home/.local/{}", sandbox.python.site_packages());
    for (folder, name) in [("modules", "notes"), (user_site.as_str(), "colours")] {
        for (path, content) in wheel(name, "1.0").members() {
            sandbox.write(&format!("{folder}/{path}"), content);
        }
    }
    sandbox.set("PYTHONPATH", "{root}/modules");
    sandbox.write_environment(&[], &["plots", "notes"]);
    sandbox.ok(CREATE);
    assert_eq!(sandbox.wheels(), OLD);
}
