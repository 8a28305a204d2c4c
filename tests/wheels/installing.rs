//! gpuenv puts a wheel's files in place itself, as the standard for wheels describes.

use std::{env::consts::ARCH, fs, os::unix::fs::MetadataExt};

use crate::support::{
    files::tree,
    outcome::Outcome,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        the_installer_is_gpuenv,
        only_a_wheel_for_this_platform_and_python_is_taken,
        a_wheel_file_is_installed_by_its_path,
        scripts_run_with_the_environments_python,
        scripts_run_where_the_path_has_a_space,
        a_clones_scripts_run_with_its_own_python,
        a_new_prefix_in_a_script_is_not_taken_for_an_edit,
        an_edited_script_is_still_an_edit_in_a_clone,
        an_executable_file_stays_executable,
        the_data_folder_is_spread_over_the_environment,
        environments_share_a_wheels_files,
        pip_can_uninstall_every_file,
        removal_takes_every_file_and_its_bytecode,
        an_upgrade_leaves_nothing_of_the_old_version,
        removal_spares_a_folder_that_another_wheel_uses,
        the_most_specific_file_of_a_release_is_taken,
        a_member_that_leaves_the_wheel_is_refused,
        a_script_whose_name_leaves_the_environment_is_refused,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    let old = wheel("kit", "1.0")
        .script("kit-version")
        .file("kit_parts/old.py", "version = 'old'")
        .file("kit_parts/tool", "#!/bin/sh\necho tool")
        .data_file(
            "scripts/kit-prefix",
            "#!python\nimport sys\nprint(sys.prefix)\n",
        )
        .data_file("data/share/kit/table", "data")
        .data_file("purelib/kit_pure.py", "version = 'pure'")
        .data_file("platlib/kit_native.py", "version = 'native'");
    let new = wheel("kit", "2.0").file("kit_parts/new.py", "");
    sandbox.publish_wheels(&[old, new]);
}

/// What a program in the sandbox prints, with no environment activated.
#[track_caller]
fn output_of(sandbox: &PythonSandbox, program: &str) -> String {
    let outcome = Outcome::of(&mut sandbox.program(sandbox.path(program)));
    assert_eq!(outcome.status, Some(0), "{}", outcome.text());
    outcome.stdout.trim().to_owned()
}

/// The files in `env`, outside its records, whose path has the wheel's name in it.
fn files_of_kit(sandbox: &PythonSandbox) -> Vec<String> {
    tree(&sandbox.path("env"))
        .into_keys()
        .filter(|path| path.contains("kit") && !path.starts_with("conda-meta"))
        .filter(|path| sandbox.path("env").join(path).is_file())
        .collect()
}

fn the_installer_is_gpuenv(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit"]);
    let installer = sandbox.read(&sandbox.in_site("kit-2.0.dist-info/INSTALLER"));
    assert_eq!(installer.trim(), "gpuenv");
    assert_eq!(sandbox.imported_version("kit"), "2.0");
}

fn scripts_run_with_the_environments_python(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    assert_eq!(output_of(&sandbox, "env/bin/kit-version"), "1.0");
    assert_eq!(
        output_of(&sandbox, "env/bin/kit-prefix"),
        sandbox.expand("{root}/env")
    );
}

fn scripts_run_where_the_path_has_a_space(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p 'my env' python");
    sandbox.ok("pip install -p 'my env' kit==1.0");
    assert_eq!(output_of(&sandbox, "my env/bin/kit-version"), "1.0");
    assert_eq!(
        output_of(&sandbox, "my env/bin/kit-prefix"),
        sandbox.expand("{root}/my env")
    );
}

fn a_clones_scripts_run_with_its_own_python(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    sandbox.ok("create -y -p copy --clone env");
    assert_eq!(
        output_of(&sandbox, "copy/bin/kit-prefix"),
        sandbox.expand("{root}/copy")
    );
}

fn a_new_prefix_in_a_script_is_not_taken_for_an_edit(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    sandbox.ok("create -y -p copy --clone env");
    sandbox.ok("doctor -p copy --verify");
    sandbox.ok("doctor -p env --verify");

    sandbox.ok("rename -y -p copy ./moved");
    sandbox.ok("doctor -p moved --verify");
    let upgrade = sandbox.ok("pip install -y -p moved kit==2.0");
    assert!(!upgrade.text().contains("files-kept"), "{}", upgrade.text());
}

fn an_edited_script_is_still_an_edit_in_a_clone(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    let edited = sandbox.read("env/bin/kit-prefix") + "# mine\n";
    sandbox.write("env/bin/kit-prefix", &edited);
    sandbox.ok("create -y -p copy --clone env");
    sandbox
        .ok("pip install -y --json -p copy kit==2.0")
        .warns_of("files-kept");
}

fn an_executable_file_stays_executable(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    assert_eq!(
        output_of(&sandbox, &sandbox.in_site("kit_parts/tool")),
        "tool"
    );
}

fn the_data_folder_is_spread_over_the_environment(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    assert_eq!(sandbox.read("env/share/kit/table"), "data");
    assert_eq!(sandbox.imported_version("kit_pure"), "pure");
    assert_eq!(sandbox.imported_version("kit_native"), "native");
    assert!(!sandbox.exists(&sandbox.in_site("kit-1.0.data")));
}

fn environments_share_a_wheels_files(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    sandbox.ok("create -y -p other -f environment.yml");
    assert_eq!(sandbox.wheel_downloads(), 1);

    let first = sandbox.path(&sandbox.in_site("kit-1.0.dist-info/METADATA"));
    let site = sandbox.python.site_packages();
    let second = sandbox.path(&format!("other/{site}/kit-1.0.dist-info/METADATA"));
    let is_linked = fs::metadata(&first).unwrap().ino() == fs::metadata(second).unwrap().ino();
    // gpuenv prefers a reflink, which shares a file's blocks without being a hard link.
    let can_reflink = reflink_copy::reflink(&first, sandbox.path("probe")).is_ok();
    assert!(is_linked || can_reflink);
}

fn pip_can_uninstall_every_file(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    sandbox.run_pip("uninstall -y kit");
    assert_eq!(files_of_kit(&sandbox), Vec::<String>::new());
    assert!(sandbox.wheels().is_empty());
}

fn removal_takes_every_file_and_its_bytecode(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==1.0"]);
    sandbox.ok("run -p env python -c 'import kit, kit_parts.old'");
    sandbox.ok("remove -y -p env kit");
    assert_eq!(files_of_kit(&sandbox), Vec::<String>::new());
    // Python would import an empty folder as a package.
    assert!(!sandbox.exists(&sandbox.in_site("kit_parts")));
}

fn an_upgrade_leaves_nothing_of_the_old_version(sandbox: PythonSandbox) {
    sandbox.create("none", &["kit==2.0"]);
    let fresh = files_of_kit(&sandbox);
    sandbox.create("none", &["kit==1.0"]);
    sandbox.ok("pip install -p env kit==2.0");
    assert_eq!(files_of_kit(&sandbox), fresh);
}

fn removal_spares_a_folder_that_another_wheel_uses(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("addon", "1.0").file("kit_parts/addon.py", "addon")]);
    sandbox.create("none", &["kit", "addon"]);
    sandbox.ok("remove -y -p env kit");
    assert_eq!(
        sandbox.read(&sandbox.in_site("kit_parts/addon.py")),
        "addon"
    );
}

fn only_a_wheel_for_this_platform_and_python_is_taken(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("kit", "3.0").tag(&format!("py3-none-manylinux_2_17_{ARCH}")),
        wheel("kit", "4.0").tag("py3-none-win_amd64"),
        wheel("kit", "5.0").tag(&format!("cp27-cp27mu-manylinux_2_17_{ARCH}")),
    ]);
    sandbox.create("none", &["kit"]);
    assert_eq!(sandbox.imported_version("kit"), "3.0");
}

fn the_most_specific_file_of_a_release_is_taken(sandbox: PythonSandbox) {
    let native = wheel("kit", "2.0")
        .tag(&format!("py3-none-manylinux_2_17_{ARCH}"))
        .file("kit_parts/native", "");
    sandbox.publish_wheels(&[native]);
    sandbox.create("none", &["kit"]);
    assert!(sandbox.exists(&sandbox.in_site("kit_parts/native")));
}

fn a_wheel_file_is_installed_by_its_path(sandbox: PythonSandbox) {
    let local = wheel("local", "1.0").requires("kit");
    sandbox.write(&format!("dist/{}", local.file_name()), local.build());
    sandbox.ok("create -y -p env python");
    sandbox.ok("pip install -p env dist/local-1.0-py3-none-any.whl");
    assert_eq!(sandbox.wheels(), ["kit-2.0", "local-1.0"]);
}

fn a_member_that_leaves_the_wheel_is_refused(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("hostile", "1.0").file("../../../../escaped", "")]);
    sandbox.create("none", &["kit"]);
    sandbox
        .fails_cleanly("pip install --json -p env hostile")
        .has_error("bad-package");
    let everything = tree(&sandbox.root);
    assert!(!everything.keys().any(|path| path.ends_with("escaped")));
}

fn a_script_whose_name_leaves_the_environment_is_refused(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("hostile", "1.0").script("../../escaped")]);
    sandbox.create("none", &["kit"]);
    sandbox
        .fails_cleanly("pip install --json -p env hostile")
        .has_error("bad-package");
    assert!(!sandbox.exists("escaped"));
}
