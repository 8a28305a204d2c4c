//! Wheels and sources in an image, in a bill of materials, and offline.

use serde_json::json;

use super::PACK;
use crate::support::{
    gadget::{write_gadget, write_gadget_needing},
    image::{Image, architecture, write_base},
    native::library_needing,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        bytecode_and_scripts_are_for_the_images_prefix,
        a_project_is_packed_from_its_lock,
        a_library_must_be_in_the_base_and_not_just_on_this_machine,
        a_bill_of_materials_is_the_same_for_a_lock_and_its_environment,
        a_locked_editable_project_installs_offline_after_a_download,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("app", "1")
            .requires("helper")
            .script("app")
            .field("License-Expression", "MIT OR Apache-2.0"),
        wheel("helper", "1.0").field("Classifier", "License :: OSI Approved :: BSD License"),
    ]);
    sandbox.write_environment(&[], &["app"]);
    write_base(sandbox, "base", architecture(), "2.36", &[]);
}

fn bytecode_and_scripts_are_for_the_images_prefix(sandbox: PythonSandbox) {
    sandbox.ok(&format!("{PACK} -o oci:out:v1"));
    let image = Image::read(&sandbox, "out", "v1");
    assert!(
        image
            .text("opt/env/bin/app")
            .starts_with("#!/opt/env/bin/python")
    );
    let site_packages = format!("opt/env/{}", sandbox.python.site_packages());
    let bytecode = format!(
        "{site_packages}/__pycache__/app.cpython-{}.pyc",
        sandbox.python.version.replace('.', "")
    );
    assert_eq!(
        image.files_with(&format!("/{site_packages}/app.py")),
        [bytecode]
    );
}

fn a_project_is_packed_from_its_lock(sandbox: PythonSandbox) {
    sandbox.ok("pack --gpu none --base oci:base -o oci:out:files");
    assert!(!sandbox.exists("gpuenv.lock") && !sandbox.exists(".gpuenv"));
    sandbox.ok("sync -y --gpu none");
    sandbox.publish_wheels(&[wheel("helper", "2.0")]);
    sandbox.ok("pack --locked --base oci:base -o oci:out:lock");
    assert_eq!(
        Image::read(&sandbox, "out", "lock")
            .files_with("Name: helper\nVersion: 1.0")
            .len(),
        1
    );
}

fn a_library_must_be_in_the_base_and_not_just_on_this_machine(sandbox: PythonSandbox) {
    for program in ["cc", "as", "ld"] {
        sandbox.add_to_path(program);
    }
    sandbox.publish_wheels(&[
        wheel("fast", "1").file("_fast.abi3.so", library_needing(&sandbox, "libm.so.6"))
    ]);
    sandbox.write_environment(&[], &["fast"]);
    sandbox
        .fails(&format!("{PACK} -o oci:out"))
        .mentions("it needs libm.so.6");
    write_base(
        &sandbox,
        "base",
        architecture(),
        "2.36",
        &[&[
            ("etc/ld.so.conf.d/x.conf", "/srv/lib\n"),
            ("srv/lib/libm.so.6", ""),
        ]],
    );
    sandbox.ok(&format!("{PACK} -o oci:out"));
}

fn a_bill_of_materials_is_the_same_for_a_lock_and_its_environment(sandbox: PythonSandbox) {
    sandbox.ok("lock --gpu none");
    let of_lock = sandbox.ok("list --sbom -f gpuenv.lock").json();
    assert_eq!(sandbox.wheel_downloads(), 0);
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.ok("list -p env --sbom").json(), of_lock);

    let find = |list: &str, key: &str, start: &str| {
        of_lock[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item[key].as_str().unwrap().starts_with(start))
            .unwrap()
    };
    let (app, helper) = (
        find("components", "purl", "pkg:pypi/app@1"),
        find("components", "purl", "pkg:pypi/helper@1.0"),
    );
    assert_eq!(
        app["licenses"],
        json!([{"expression": "MIT OR Apache-2.0"}])
    );
    assert_eq!(
        helper["licenses"],
        json!([{"license": {"name": "BSD License"}}])
    );
    assert_eq!(app["hashes"][0]["content"].as_str().unwrap().len(), 64);
    assert_eq!(
        find("dependencies", "ref", "pkg:pypi/app@")["dependsOn"],
        json!([helper["purl"]])
    );
}

fn a_locked_editable_project_installs_offline_after_a_download(mut sandbox: PythonSandbox) {
    write_gadget_needing(&sandbox, &["build-tool"], "");
    sandbox.publish_wheels(&[wheel("build-tool", "1")]);
    sandbox.write_environment(&[], &["-e ./gadget"]);
    // With a variable, each state of the folder is built in a cache of its own.
    sandbox.set("CFLAGS", "-O1");
    sandbox.ok("lock --gpu none --gpu 12.4,a100");
    sandbox.ok("clean -y --all");

    sandbox.ok("create -y --download-only -f gpuenv.lock --gpu none --gpu 12.4,a100");
    sandbox.write("gadget/src/gadget.py", "version = 'second'");
    for target in ["none", "12.4,a100"] {
        sandbox.ok(&format!(
            "create -y --offline -p env -f gpuenv.lock --gpu {target}"
        ));
        assert_eq!(sandbox.imported_version("gadget"), "second");
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn an_editable_project_goes_in_as_a_built_wheel() {
    let sandbox = PythonSandbox::new();
    publish_packages(&sandbox);
    write_gadget(&sandbox, "");
    sandbox.write_environment(&[], &["-e ./gadget"]);
    sandbox.ok(&format!("{PACK} -o oci:out:v1"));
    let image = Image::read(&sandbox, "out", "v1");
    assert!(
        image
            .text(&format!(
                "opt/env/{}/gadget.py",
                sandbox.python.site_packages()
            ))
            .contains("first")
    );
    assert_eq!(image.files_with(".gpuenv-scratch"), [""; 0]);
}
