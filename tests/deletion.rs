//! Deleting stops at a mount, and needs no room.

use std::{
    fs::{self, File},
    time::SystemTime,
};

use crate::support::{
    files::tree,
    gadget::write_gadget,
    process::wait_until,
    python_sandbox::PythonSandbox,
    sandbox::Sandbox,
    small_disk::SmallDisk,
    versioned_app::{app_1, app_2, install_app_1},
    wheel::wheel,
};

const FILL_BLOCKS: &str = "cat /dev/zero > place/filler; true";
const FILL_INODES: &str = "for i in $(seq 64); do touch place/filler$i; done; true";

fn sandbox() -> Sandbox {
    Sandbox::with(&[app_1(), app_2()])
}

/// Mounts the sandbox's folder `results`, which holds one file, at this path of the disk's shell.
fn mount_results(sandbox: &Sandbox, disk: &SmallDisk<'_>, point: &str) {
    sandbox.write("results/precious", "mine");
    let script = format!("mkdir -p '{point}' && mount --bind results '{point}'");
    disk.shell(0, &script);
}

/// Runs a command while `results` is mounted at this point, and asserts that it fails and says so.
#[track_caller]
fn assert_stops_at_mount(point: &str, line: &str) {
    let sandbox = sandbox();
    install_app_1(&sandbox);
    let disk = SmallDisk::mount(&sandbox, "disk");
    mount_results(&sandbox, &disk, point);
    disk.shell(1, line).mentions(point);
    assert_eq!(sandbox.read("results/precious"), "mine");
    assert_eq!(sandbox.read("place/env/lib/kept"), "1");
}

#[test]
fn an_environment_with_a_mount_in_it_is_not_removed() {
    let line = "gpuenv env remove -y -p place/env";
    assert_stops_at_mount("place/env/lib/my results", line);
}

#[test]
fn an_environment_with_a_mount_in_it_is_not_replaced() {
    let line = "gpuenv create -y -p place/env app=2";
    assert_stops_at_mount("place/env/results", line);
}

#[test]
fn a_work_folder_is_tidied_up_only_as_far_as_a_mount() {
    let line = "gpuenv install -y -p place/env app=2";
    assert_stops_at_mount("place/env/.gpuenv-work/old/0/results", line);
}

#[test]
fn clean_stops_at_a_mount() {
    let line = "gpuenv clean -y --all";
    let entry = "0".repeat(32);
    assert_stops_at_mount(&format!("root/cache/wheels/{entry}/results"), line);
}

#[test]
#[ignore = "needs the right to mount"]
fn a_mount_does_not_hinder_an_update() {
    let sandbox = sandbox();
    install_app_1(&sandbox);
    let disk = SmallDisk::mount(&sandbox, "disk");
    mount_results(&sandbox, &disk, "place/env/lib/gone/results");
    disk.shell(0, "gpuenv install -y -p place/env app=2");
    disk.shell(0, "cat place/env/lib/gone/results/precious")
        .mentions("mine");
}

#[test]
#[ignore = "needs the right to mount"]
fn a_build_does_not_take_away_a_mount_in_site_packages() {
    let mut sandbox = PythonSandbox::new();
    for program in ["unshare", "nsenter", "mount", "cat"] {
        sandbox.add_to_path(program);
    }
    sandbox.set("GPUENV", env!("CARGO_BIN_EXE_gpuenv"));
    sandbox.publish_wheels(&[wheel("helper", "1.0")]);
    write_gadget(&sandbox, "");
    sandbox.ok("create -y -p env python");
    let disk = SmallDisk::mount(&sandbox, "disk");
    let point = sandbox.in_site("results");
    mount_results(&sandbox, &disk, &point);
    disk.shell(1, r#""$GPUENV" pip install -y -p env ./gadget"#)
        .mentions(&point);
    assert_eq!(sandbox.read("results/precious"), "mine");
}

#[track_caller]
fn assert_is_removed_from_full_disk(prefix: &str, fill: &str) {
    let sandbox = sandbox();
    let disk = SmallDisk::mount(&sandbox, "place");
    disk.shell(0, &format!("gpuenv create -y -p {prefix} app=1"));
    disk.shell(0, fill);
    disk.shell(1, "head -c 1 /dev/zero | tee place/one-more");
    disk.shell(0, &format!("gpuenv env remove -y -p {prefix}"));
    disk.shell(
        0,
        "rm -f place/filler* place/one-more place/.gpuenv-removed",
    );
    assert_eq!(tree(&disk.path()), Default::default());
}

#[test]
fn an_environment_is_removed_from_a_disk_without_space() {
    assert_is_removed_from_full_disk("place/env", FILL_BLOCKS);
}

#[test]
fn an_environment_is_removed_from_a_disk_without_inodes() {
    assert_is_removed_from_full_disk("place/env", FILL_INODES);
}

#[test]
fn an_environment_that_is_a_whole_disk_without_space_is_emptied() {
    assert_is_removed_from_full_disk("place", FILL_BLOCKS);
}

#[test]
fn an_environment_that_is_a_whole_disk_without_inodes_is_emptied() {
    assert_is_removed_from_full_disk("place", FILL_INODES);
}

#[test]
fn the_next_command_finishes_a_removal_from_a_full_disk() {
    let sandbox = sandbox();
    install_app_1(&sandbox);
    let trash = sandbox.path("place/.env.gpuenv-trash");
    fs::rename(sandbox.path("place/env"), trash).unwrap();
    sandbox
        .fails("list -p place/env")
        .mentions("no environment");
    assert_eq!(tree(&sandbox.path("place")), Default::default());
}

#[test]
fn finishing_a_removal_in_place_spares_what_has_come_since() {
    let sandbox = sandbox();
    install_app_1(&sandbox);
    let trash = sandbox.path("place/env/.gpuenv-trash");
    fs::rename(sandbox.path("place/env/conda-meta"), &trash).unwrap();
    let began = SystemTime::now();
    File::open(&trash).unwrap().set_modified(began).unwrap();
    // Files get their times from a coarser clock.
    let thesis = sandbox.path("place/env/thesis");
    wait_until("a file is newer than the trash", || {
        let _ = fs::remove_file(&thesis);
        let made = File::create(&thesis).unwrap().metadata().unwrap();
        made.created().or_else(|_| made.modified()).unwrap() > began
    });

    sandbox
        .fails("list -p place/env")
        .mentions("no environment");
    let left: Vec<_> = tree(&sandbox.path("place/env")).into_keys().collect();
    assert_eq!(left, ["thesis"]);
}

#[test]
fn an_environment_can_go_where_an_open_file_pins_its_folder_as_on_windows() {
    let mut sandbox = sandbox();
    sandbox.set("GPUENV_FAULT", "pinned-folders");
    install_app_1(&sandbox);
    sandbox.ok("create -y -p place/env app=2");
    assert!(!sandbox.exists("place/env/lib/notes"));
    sandbox.ok("install -y -p place/env app=1");
    sandbox.ok("rename -y -p place/env place/other");
    assert!(!sandbox.exists("place/env"));
    assert_eq!(sandbox.read("place/other/lib/kept"), "1");
    sandbox.ok("env remove -y -p place/other");
    assert_eq!(tree(&sandbox.path("place")).len(), 0);
}
