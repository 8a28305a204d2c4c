//! pip's settings for indexes hold whichever tool resolves, and their passwords stay secret.

use std::fs;

use crate::support::{
    archive::sha256,
    files::tree,
    outcome::Outcome,
    package::package,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    server::{Reply, Server},
    wheel::wheel,
    wheel_index::add_to_index,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        an_extra_index_in_the_section_comes_before_the_default_one,
        an_index_url_replaces_the_default_one,
        pips_variable_names_an_extra_index,
        pip_conf_names_an_extra_index,
        no_index_leaves_only_the_links,
        an_unreachable_default_index_is_an_error,
        a_password_in_a_section_is_used_and_not_kept,
        a_password_on_the_command_line_is_used_and_not_kept,
        a_lock_has_no_password_and_takes_it_from_pips_settings,
        an_error_has_no_password,
        the_index_of_a_request_is_remembered_for_its_update,
        one_commands_index_does_not_bind_the_next,
        a_private_project_is_never_updated_from_the_default_index,
        a_folder_of_links_may_be_deleted_afterwards,
        an_extra_index_in_pips_settings_that_has_torch_is_obeyed,
        an_index_without_hashes_meets_a_requirement_with_several,
        an_unreachable_index_that_the_user_names_is_an_error,
        uv_is_fetched_from_the_channel_when_path_has_none,
        uv_is_fetched_from_the_index_when_no_channel_has_it,
        without_any_uv_the_error_names_the_ways_to_get_one,
    ],
}

const PASSWORD: &str = "pa55word";
/// `team:pa55word` in Base64, as the `Authorization` header carries it.
const ENCODED_LOGIN: &str = "dGVhbTpwYTU1d29yZA==";

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[wheel("notes", "1.0"), wheel("notes", "2.0")]);
    let company = [
        wheel("billing", "1.0").requires("notes"),
        wheel("notes", "1.5"),
    ];
    add_to_index(sandbox, "company", &company);
}

/// The default index has a newer `notes`, which must not displace the company's.
const FROM_COMPANY: [&str; 2] = ["billing-1.0", "notes-1.5"];

/// Makes the index `company` demand a password, and returns its address with that password.
fn protect_company_index(sandbox: &mut PythonSandbox) -> String {
    let login = format!("Basic {ENCODED_LOGIN}");
    sandbox.tamper(move |request, reply| {
        let has_login = request.header("authorization") == Some(login.as_str());
        if request.path.starts_with("/company") && !has_login {
            Reply::new(401).header("WWW-Authenticate", "Basic")
        } else {
            reply
        }
    });
    format!(
        "http://team:{PASSWORD}@127.0.0.1:{}/company",
        sandbox.server.port
    )
}

#[track_caller]
fn assert_no_password(place: &str, text: &str) {
    let has_password = text.contains(PASSWORD) || text.contains(ENCODED_LOGIN);
    assert!(!has_password, "{place} has the password:\n{text}");
}

/// Looks for the password in `env`, and in what other commands say about it.
#[track_caller]
fn assert_environment_has_no_password(sandbox: &PythonSandbox) {
    for (path, content) in tree(&sandbox.path("env")) {
        assert_no_password(&path, &content);
    }
    for line in [
        "env export",
        "env export --from-history",
        "list --json",
        "why billing",
    ] {
        assert_no_password(line, &sandbox.ok(&format!("{line} -p env")).text());
    }
}

fn an_extra_index_in_the_section_comes_before_the_default_one(sandbox: PythonSandbox) {
    let index = format!("--extra-index-url {}", sandbox.url("company"));
    sandbox.create("none", &[&index, "billing"]);
    assert_eq!(sandbox.wheels(), FROM_COMPANY);
}

fn an_index_url_replaces_the_default_one(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python");
    sandbox.ok(&format!(
        "pip install -p env -i {} billing",
        sandbox.url("company")
    ));
    assert_eq!(sandbox.wheels(), ["billing-1.0", "notes-1.5"]);
}

fn pips_variable_names_an_extra_index(mut sandbox: PythonSandbox) {
    let url = sandbox.url("company");
    sandbox.set("PIP_EXTRA_INDEX_URL", &url);
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), FROM_COMPANY);
}

fn pip_conf_names_an_extra_index(mut sandbox: PythonSandbox) {
    let settings = format!(
        "[global]\nextra-index-url =\n    {}\n",
        sandbox.url("company")
    );
    sandbox.write("home/.config/pip/pip.conf", settings);
    sandbox.unset("PIP_CONFIG_FILE");
    sandbox.create("none", &["billing"]);
    assert_eq!(sandbox.wheels(), FROM_COMPANY);
}

fn no_index_leaves_only_the_links(sandbox: PythonSandbox) {
    let local = wheel("notes", "0.5");
    sandbox.write(&format!("links/{}", local.file_name()), local.build());
    sandbox.create("none", &["--no-index", "--find-links ./links", "notes"]);
    assert_eq!(sandbox.wheels(), ["notes-0.5"]);
}

fn the_index_of_a_request_is_remembered_for_its_update(sandbox: PythonSandbox) {
    let index = format!("--extra-index-url {}", sandbox.url("company"));
    sandbox.create("none", &[&index, "billing"]);
    add_to_index(&sandbox, "company", &[wheel("billing", "2.0")]);
    sandbox.ok("update -y -p env billing");
    sandbox.has_wheel("billing-2.0");
}

fn an_unreachable_default_index_is_an_error(mut sandbox: PythonSandbox) {
    let untrusted = Server::start_tls(&sandbox);
    sandbox.set("PIP_INDEX_URL", &format!("{}/index", untrusted.url));
    sandbox.fails_to_create("none", &["notes"]).has_error("pip");
}

fn an_unreachable_index_that_the_user_names_is_an_error(sandbox: PythonSandbox) {
    let untrusted = Server::start_tls(&sandbox);
    let index = format!("--extra-index-url {}/company", untrusted.url);
    sandbox
        .fails_to_create("none", &[&index, "notes"])
        .has_error("pip")
        .mentions(&untrusted.url);
}

fn a_password_in_a_section_is_used_and_not_kept(mut sandbox: PythonSandbox) {
    let index = format!("--extra-index-url {}", protect_company_index(&mut sandbox));
    let report = sandbox.create("none", &[&index, "billing"]);
    assert_eq!(sandbox.wheels(), FROM_COMPANY);
    assert_no_password("the report", &report.text());
    assert_environment_has_no_password(&sandbox);
}

fn a_password_on_the_command_line_is_used_and_not_kept(mut sandbox: PythonSandbox) {
    let url = protect_company_index(&mut sandbox);
    sandbox.ok("create -y -p env python");
    let outcome = sandbox.ok(&format!(
        "pip install -vv -p env --extra-index-url {url} billing"
    ));
    assert_eq!(sandbox.wheels(), FROM_COMPANY);
    assert_no_password("the log", &outcome.text());
    assert_environment_has_no_password(&sandbox);
}

fn a_lock_has_no_password_and_takes_it_from_pips_settings(mut sandbox: PythonSandbox) {
    let url = protect_company_index(&mut sandbox);
    sandbox.set("PIP_EXTRA_INDEX_URL", &url);
    sandbox.write_environment(&[], &["billing"]);
    assert_no_password("the output", &sandbox.ok("lock --gpu none").text());
    assert_no_password("the lock", &sandbox.read("gpuenv.lock"));
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), FROM_COMPANY);
    assert_environment_has_no_password(&sandbox);
}

fn an_error_has_no_password(mut sandbox: PythonSandbox) {
    let index = format!("--index-url {}", protect_company_index(&mut sandbox));
    let refusal = sandbox.fails_to_create("none", &[&index, "absent"]);
    assert_no_password("the error", &refusal.has_error("pip").text());
}

fn uv_is_fetched_from_the_channel_when_path_has_none(sandbox: PythonSandbox) {
    let uv = fs::read_link(sandbox.path("bin/uv")).unwrap();
    fs::remove_file(sandbox.path("bin/uv")).unwrap();
    let answer = Outcome::of(sandbox.program(&uv).arg("--version")).stdout;
    let version = answer.split_whitespace().nth(1).unwrap();
    let script = format!(
        "#!/bin/sh\necho \"$@\" >> {{root}}/calls\nexec {} \"$@\"\n",
        uv.display()
    );
    let wrapper = package(&format!("uv-{version}-0")).file("bin/uv", sandbox.expand(&script));
    sandbox.publish_conda(vec![wrapper]);

    sandbox.create("none", &["notes"]);
    assert_eq!(sandbox.wheels(), ["notes-2.0"]);
    assert!(sandbox.read("calls").contains("compile"));
    assert!(!sandbox.exists("env/bin/uv"));
}

fn uv_is_fetched_from_the_index_when_no_channel_has_it(sandbox: PythonSandbox) {
    let uv = fs::read_link(sandbox.path("bin/uv")).unwrap();
    fs::remove_file(sandbox.path("bin/uv")).unwrap();
    let script = format!("#!/bin/sh\nexec {} \"$@\"\n", uv.display());
    let here = format!("py3-none-musllinux_1_1_{}", std::env::consts::ARCH);
    sandbox.publish_wheels(&[
        wheel("uv", "0.12.1")
            .tag(&here)
            .data_file("scripts/uv", &script),
        wheel("uv", "0.12.2").tag("py3-none-win_amd64"),
    ]);

    sandbox.create("none", &["notes"]);
    assert_eq!(sandbox.wheels(), ["notes-2.0"]);
}

fn without_any_uv_the_error_names_the_ways_to_get_one(sandbox: PythonSandbox) {
    fs::remove_file(sandbox.path("bin/uv")).unwrap();
    sandbox
        .fails_to_create("none", &["notes"])
        .has_error("pip")
        .mentions("put uv on PATH");
}

fn install_from_company_and_then_from_default(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[wheel("plots", "1.0")]);
    sandbox.ok("create -y -p env python");
    sandbox.ok(&format!(
        "pip install -p env -i {} billing",
        sandbox.url("company")
    ));
    sandbox.ok("pip install -p env plots");
}

fn one_commands_index_does_not_bind_the_next(sandbox: PythonSandbox) {
    install_from_company_and_then_from_default(&sandbox);
    assert_eq!(sandbox.wheels(), ["billing-1.0", "notes-1.5", "plots-1.0"]);
}

fn a_private_project_is_never_updated_from_the_default_index(sandbox: PythonSandbox) {
    install_from_company_and_then_from_default(&sandbox);
    sandbox.publish_wheels(&[wheel("billing", "99"), wheel("plots", "2.0")]);
    add_to_index(&sandbox, "company", &[wheel("billing", "1.1")]);
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), ["billing-1.1", "plots-2.0"]);
}

fn a_folder_of_links_may_be_deleted_afterwards(sandbox: PythonSandbox) {
    let local = wheel("local", "1.0");
    sandbox.write(&format!("dist/{}", local.file_name()), local.build());
    sandbox.ok("create -y -p env python");
    sandbox.ok("pip install -p env --no-index -f dist local");
    fs::remove_dir_all(sandbox.path("dist")).unwrap();
    sandbox.ok("pip install -p env notes");
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), ["local-1.0", "notes-2.0"]);
}

fn an_extra_index_in_pips_settings_that_has_torch_is_obeyed(mut sandbox: PythonSandbox) {
    add_to_index(&sandbox, "company", &[wheel("torch", "2.12.0+cu126.own")]);
    sandbox.publish_for_pytorch("cu126", &[wheel("torch", "2.13.0+cu126")]);
    let url = sandbox.url("company");
    sandbox.set("PIP_EXTRA_INDEX_URL", &url);
    sandbox.create("12.6,a100", &["torch"]);
    assert_eq!(sandbox.wheels(), ["torch-2.12.0+cu126.own"]);
}

fn an_index_without_hashes_meets_a_requirement_with_several(sandbox: PythonSandbox) {
    let plain = wheel("plain", "1.0");
    let file = plain.file_name();
    sandbox.write(&format!("index/plain/{file}"), plain.build());
    sandbox.write(
        "index/plain/index.html",
        format!("<a href=\"{file}\">{file}</a>"),
    );
    let (other, own) = (sha256(b"another platform's"), sha256(&plain.build()));
    let line = format!("plain==1.0 --hash=sha256:{other} --hash=sha256:{own}");
    sandbox.create("none", &[&line]);
    assert_eq!(sandbox.wheels(), ["plain-1.0"]);
}
