//! pip's and uv's settings that decide what is installed are obeyed, or refused by name.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::{
    archive::sha256,
    gadget::{write_gadget, write_gadget_needing},
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    server::{Reply, Server},
    wheel::wheel,
    wheel_index::add_to_index,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_version_that_the_first_index_lacks_names_the_other_strategy,
        a_stray_uv_toml_decides_nothing,
        the_users_own_uv_toml_counts,
        a_projects_sources_and_overrides_are_obeyed,
        required_hashes_are_enforced,
        the_keyring_gives_the_password,
        uvs_variables_give_the_password,
        a_401_is_shown_as_one,
        a_client_certificate_serves_resolving_and_downloading,
        a_build_constraint_binds_the_build,
        a_setting_that_installs_elsewhere_is_refused,
        a_lock_keeps_an_address_that_looks_like_a_token,
        another_file_of_the_same_version_is_another_wheel,
        a_line_that_pip_freeze_wrote_for_conda_is_met_by_name,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("billing", "99"),
        wheel("helper", "1.0"),
        wheel("helper", "2.0"),
    ]);
    add_to_index(sandbox, "company", &[wheel("billing", "1.0")]);
}

/// Makes the index `company` demand the user `team` and the password `pa55word`.
fn protect_company_index(sandbox: &mut PythonSandbox) {
    sandbox.tamper(|request, reply| {
        let has_login = request.header("authorization") == Some("Basic dGVhbTpwYTU1d29yZA==");
        if request.path.starts_with("/company") && !has_login {
            Reply::new(401).header("WWW-Authenticate", "Basic")
        } else {
            reply
        }
    });
}

fn a_version_that_the_first_index_lacks_names_the_other_strategy(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    let install = format!(
        "pip install -p env --extra-index-url {} billing>=2",
        sandbox.url("company")
    );
    sandbox
        .fails_cleanly(&install)
        .mentions("--index-strategy unsafe-best-match");
    sandbox.ok(&format!("{install} --index-strategy unsafe-best-match"));
    assert_eq!(sandbox.wheels(), ["billing-99"]);
}

fn a_stray_uv_toml_decides_nothing(mut sandbox: PythonSandbox) {
    sandbox.write(
        "tmp/uv.toml",
        format!("[[index]]\nurl = '{}'", sandbox.url("company")),
    );
    sandbox.set("TMPDIR", "{root}/tmp");
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), ["billing-99"]);
}

fn the_users_own_uv_toml_counts(sandbox: PythonSandbox) {
    sandbox.write(
        "home/.config/uv/uv.toml",
        format!("[[index]]\nurl = '{}'", sandbox.url("company")),
    );
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), ["billing-1.0"]);
}

fn a_projects_sources_and_overrides_are_obeyed(sandbox: PythonSandbox) {
    let project = format!(
        r#"
        [project]
        name = "app"
        version = "1"
        dependencies = ["billing", "helper>=2"]
        [tool.uv]
        override-dependencies = ["helper==1.0"]
        sources.billing = {{ index = "company" }}
        index = [{{ name = "company", url = "{}", explicit = true }}]
        "#,
        sandbox.url("company")
    );
    sandbox.write("pyproject.toml", project);
    sandbox.ok("create -y -p env --requirements pyproject.toml");
    assert_eq!(sandbox.wheels(), ["billing-1.0", "helper-1.0"]);
}

fn required_hashes_are_enforced(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("none", &["--require-hashes", "helper==1.0"])
        .mentions("hash");
    let hashed = format!(
        "helper==1.0 --hash=sha256:{}",
        sha256(&wheel("helper", "1.0").build())
    );
    sandbox.create("none", &["--require-hashes", &hashed]);
    assert_eq!(sandbox.wheels(), ["helper-1.0"]);
}

fn the_keyring_gives_the_password(mut sandbox: PythonSandbox) {
    protect_company_index(&mut sandbox);
    sandbox.write("bin/keyring", "#!/bin/sh\necho pa55word\n");
    fs::set_permissions(
        sandbox.path("bin/keyring"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let url = sandbox.url("company").replace("://", "://team@");
    sandbox
        .set("PIP_INDEX_URL", &url)
        .set("PIP_KEYRING_PROVIDER", "subprocess");
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), ["billing-1.0"]);
}

fn uvs_variables_give_the_password(mut sandbox: PythonSandbox) {
    protect_company_index(&mut sandbox);
    let index = format!("our-company={}", sandbox.url("company"));
    sandbox
        .set("UV_INDEX", &index)
        .set("UV_INDEX_OUR_COMPANY_USERNAME", "team")
        .set("UV_INDEX_OUR_COMPANY_PASSWORD", "pa55word");
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), ["billing-1.0"]);
}

fn a_401_is_shown_as_one(mut sandbox: PythonSandbox) {
    protect_company_index(&mut sandbox);
    let index = format!("--extra-index-url {}", sandbox.url("company"));
    sandbox
        .fails_to_create("none", &[&index, "billing"])
        .mentions("401");
}

fn a_client_certificate_serves_resolving_and_downloading(mut sandbox: PythonSandbox) {
    let server = Server::start_mutual_tls(&sandbox);
    sandbox
        .set("PIP_INDEX_URL", &format!("{}/company", server.url))
        .set("PIP_CERT", "{root}/ca.pem");
    sandbox.fails_to_create("none", &["billing"]);
    sandbox.write(
        "client.pem",
        sandbox.read("leaf.pem") + &sandbox.read("leaf.key"),
    );
    sandbox.set("PIP_CLIENT_CERT", "{root}/client.pem");
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), ["billing-1.0"]);
}

fn a_build_constraint_binds_the_build(sandbox: PythonSandbox) {
    write_gadget_needing(
        &sandbox,
        &["helper"],
        "import helper; assert helper.version == '1.0'",
    );
    sandbox.write("build.txt", "helper<2");
    sandbox.ok("create -y -p env python");
    sandbox
        .fails_cleanly("pip install -p env ./gadget")
        .mentions("AssertionError");
    sandbox.ok("pip install -p env --build-constraint build.txt ./gadget");
    assert_eq!(sandbox.wheels(), ["gadget-1.0", "helper-2.0"]);
}

fn a_setting_that_installs_elsewhere_is_refused(mut sandbox: PythonSandbox) {
    write_gadget(&sandbox, "");
    sandbox.set("PIP_TARGET", "{root}/elsewhere");
    sandbox
        .fails_to_create("none", &["./gadget"])
        .mentions("target");
}

fn a_lock_keeps_an_address_that_looks_like_a_token(sandbox: PythonSandbox) {
    add_to_index(&sandbox, "files/t/tools", &[wheel("tqdm", "1.0")]);
    let index = format!("--index-url {}", sandbox.url("files/t/tools"));
    sandbox.write_environment(&[], &[&index, "tqdm"]);
    sandbox.ok("lock --gpu none");
    sandbox.ok("create -y --no-cache -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["tqdm-1.0"]);
}

fn another_file_of_the_same_version_is_another_wheel(sandbox: PythonSandbox) {
    add_to_index(
        &sandbox,
        "company",
        &[wheel("helper", "2.0").file("patch.txt", "ours")],
    );
    sandbox.write_environment(&[], &["helper"]);
    sandbox.ok(CREATE);
    let index = format!("--index-url {}", sandbox.url("company"));
    sandbox.write_environment(&[], &[&index, "helper"]);
    sandbox.ok("lock --gpu none");
    sandbox.ok("install -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.read(&sandbox.in_site("patch.txt")), "ours");
}

fn a_line_that_pip_freeze_wrote_for_conda_is_met_by_name(sandbox: PythonSandbox) {
    let line =
        "helper @ file:///home/conda/feedstock_root/build_artifacts/helper_1700000000000/work";
    sandbox.create("none", &[line]);
    assert_eq!(sandbox.wheels(), ["helper-2.0"]);
}
