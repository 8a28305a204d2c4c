//! uv needs file locks, so it works in the temporary folder when the cache has none.

use crate::support::{
    native::compile_library,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    sandbox::Sandbox,
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [one_folder_with_locks_is_enough_for_wheels],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[wheel("small", "1.0")]);
}

fn one_folder_with_locks_is_enough_for_wheels(mut sandbox: PythonSandbox) {
    sandbox.create("none", &[]);
    // The compiler is not on this sandbox's `PATH`.
    let source = include_str!("../support/c/no_locks.c");
    let library = compile_library(&Sandbox::with(&[]), source, &[]);
    sandbox.write("no-locks.so", library);
    sandbox.write("shared-tmp/.keep", "");
    sandbox.write("local-tmp/.keep", "");
    sandbox.set("LD_PRELOAD", "{root}/no-locks.so");
    sandbox.set("LOCAL_DISK", "{root}/local-tmp");

    sandbox.set("TMPDIR", "{root}/shared-tmp");
    let refusal = sandbox.fails_cleanly("pip install -y -p env small");
    assert!(refusal.text().contains("set TMPDIR"), "{}", refusal.text());

    sandbox.set("TMPDIR", "{root}/local-tmp");
    sandbox
        .ok("pip install -y --json -p env small")
        .warns_of("no-locks");
    assert_eq!(sandbox.imported_version("small"), "1.0");
}
