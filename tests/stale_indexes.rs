//! What a channel said earlier, or only for a moment, does not decide what is installed.

use std::fs;

use serde_json::json;

use crate::support::{
    package::{package, subdir},
    python_sandbox::{CREATE, PythonSandbox},
    sandbox::Sandbox,
    server::{Reply, Server},
    wheel::wheel,
};

/// While the sandbox has a file of this name, its server answers 404 for the platform's subdir.
const AWAY: &str = "away";

/// A served channel with two versions of `app`, and an old one in `noarch`.
fn sandbox() -> (Sandbox, Server) {
    let mut sandbox = Sandbox::with(&[package("app-1-0"), package("app-2-0")]);
    let old = package("app-0.1-0")
        .with("subdir", json!("noarch"))
        .with("noarch", json!("generic"))
        .build();
    sandbox.write("channel/noarch/app-0.1-0.conda", old.archive);
    let repodata = json!({"packages.conda": {"app-0.1-0.conda": old.record}});
    sandbox.write("channel/noarch/repodata.json", repodata.to_string());

    let away = sandbox.path(AWAY);
    let server = Server::tampering(&sandbox, move |request, reply| {
        if away.exists() && request.path.contains(subdir()) {
            Reply::new(404)
        } else {
            reply
        }
    });
    sandbox.set("GPUENV_CHANNELS", &server.channel_url());
    (sandbox, server)
}

fn remove_package(sandbox: &Sandbox, dist: &str) {
    fs::remove_file(sandbox.path(&format!("channel/{}/{dist}.conda", subdir()))).unwrap();
}

#[test]
fn a_momentary_404_for_an_index_is_not_remembered() {
    let (mut sandbox, _) = sandbox();
    sandbox.set("GPUENV_LOCAL_REPODATA_TTL", "3600");
    sandbox.write(AWAY, "");
    assert_eq!(sandbox.ok("create -d --json app").linked(), ["app-0.1-0"]);
    fs::remove_file(sandbox.path(AWAY)).unwrap();
    assert_eq!(sandbox.ok("create -d --json app").linked(), ["app-2-0"]);
}

#[test]
fn an_index_that_vanishes_is_warned_of_and_still_serves_offline() {
    let (mut sandbox, _) = sandbox();
    sandbox.set("GPUENV_LOCAL_REPODATA_TTL", "0");
    sandbox.ok("create -y --download-only app");
    sandbox.write(AWAY, "");
    sandbox
        .ok("create -d --json app")
        .warns_of("subdir-refused");
    sandbox.ok("create -y --offline -p env app");
    assert_eq!(sandbox.installed("env"), ["app-2-0"]);
}

#[test]
fn a_withdrawn_package_leads_to_a_new_plan() {
    let (sandbox, _) = sandbox();
    sandbox.ok("create -d app");
    remove_package(&sandbox, "app-2-0");
    sandbox.publish("channel", &[package("app-1-0"), package("app-3-0")]);
    let outcome = sandbox.ok("create -y --json -p env app");
    assert_eq!(outcome.warns_of("cache-damaged").linked(), ["app-3-0"]);
    assert_eq!(sandbox.installed("env"), ["app-3-0"]);
}

#[test]
fn a_rebuilt_package_leads_to_a_new_plan() {
    let (sandbox, _) = sandbox();
    sandbox.ok("create -y -p env app=1");
    sandbox.publish("channel", &[package("app-2-0").file("fix", "rebuilt")]);
    sandbox.ok("install -y -p env app=2");
    assert_eq!(sandbox.read("env/fix"), "rebuilt");
}

#[test]
fn a_missing_package_that_is_still_listed_is_asked_for_once() {
    let (sandbox, server) = sandbox();
    remove_package(&sandbox, "app-2-0");
    sandbox
        .fails("create -y -p env app")
        .mentions("404")
        .mentions("app-2-0.conda");
    assert_eq!(server.statuses(".conda"), [404]);
    assert!(!sandbox.exists("env"));
}

#[test]
fn a_python_that_choosing_wheels_needs_may_have_been_rebuilt() {
    let mut sandbox = PythonSandbox::new();
    let channel = sandbox.server.channel_url();
    sandbox.set("GPUENV_CHANNELS", &channel);
    sandbox.publish_wheels(&[wheel("notes", "1.0")]);
    sandbox.write_environment(&[], &["notes"]);
    sandbox.ok("create -d python");

    let python = sandbox.python.python_package().file("fix", "rebuilt");
    let interpreter = format!("python{}", sandbox.python.version);
    let rebuilt = python.link("bin/python", &interpreter);
    sandbox.publish("channel", &[rebuilt, sandbox.python.pip_package()]);
    sandbox.ok(CREATE);
    assert_eq!(sandbox.read("env/fix"), "rebuilt");
}
