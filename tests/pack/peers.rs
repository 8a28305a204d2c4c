//! Other programs take what `pack` writes: Debian's skopeo, docker-registry and unsquashfs.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::{Child, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use super::{PACK, ask_for, sandbox_with};
use crate::support::{image::Image, outcome::Outcome, process::wait_until, sandbox::Sandbox};

/// The user `team` with the password `secret`, as htpasswd and as Docker store it.
const PASSWORD_FILE: &str = "team:$2y$05$KSQ2V/Cooiq1r2fa5Zjc/uNIe9A3/IAflcLA6o9RG87tdz3qGgb96";
const STORED_LOGIN: &str = "dGVhbTpzZWNyZXQ=";
const SKOPEO_COPY: &str = "skopeo --insecure-policy copy --preserve-digests --src-tls-verify=false --dest-tls-verify=false";

struct Registry {
    process: Child,
    host: String,
}

impl Registry {
    fn with_password(sandbox: &Sandbox) -> Self {
        sandbox.write("htpasswd", PASSWORD_FILE);
        Self::start(sandbox, "auth: {htpasswd: {realm: test, path: htpasswd}}")
    }

    fn start(sandbox: &Sandbox, more_settings: &str) -> Self {
        let host = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .to_string();
        let settings = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: storage}}}}\n{more_settings}"
        );
        sandbox.write(
            "registry.yml",
            format!("{settings}\nhttp: {{addr: '{host}'}}\n"),
        );
        let process = sandbox
            .program("docker-registry")
            .args(["serve", "registry.yml"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the registry listens", || TcpStream::connect(&host).is_ok());
        Self { process, host }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn log_in(sandbox: &mut Sandbox, host: &str, login: &str) {
    sandbox.set("DOCKER_CONFIG", "{root}/docker");
    sandbox.write(
        "docker/config.json",
        format!(r#"{{"auths": {{"{host}": {{"auth": "{login}"}}}}}}"#),
    );
}

#[track_caller]
fn shell(sandbox: &Sandbox, line: &str) -> String {
    let outcome = Outcome::of(sandbox.program("sh").args(["-c", line]));
    assert_eq!(outcome.status, Some(0), "{line}\n{}", outcome.text());
    outcome.stdout
}

fn pulled(sandbox: &Sandbox, name: &str) -> Image {
    shell(
        sandbox,
        &format!("{SKOPEO_COPY} --src-creds team:secret docker://{name} oci:pulled:it"),
    );
    Image::read(sandbox, "pulled", "it")
}

/// Passes requests on to `upstream`, unless `fault` has another answer for the start of one. An
/// empty answer drops the connection. Returns its own host and port.
fn start_proxy(
    upstream: &str,
    fault: impl FnMut(&str) -> Option<String> + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, upstream, fault) = (
        listener.local_addr().unwrap().to_string(),
        upstream.to_owned(),
        Arc::new(Mutex::new(fault)),
    );
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, fault) = (TcpStream::connect(&upstream).unwrap(), Arc::clone(&fault));
            let (mut from_server, mut to_client) =
                (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
            thread::spawn(move || {
                let mut block = vec![0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut block) {
                    if let Some(answer) =
                        fault.lock().unwrap()(&String::from_utf8_lossy(&block[..length]))
                    {
                        let _ = client.write_all(answer.as_bytes());
                        break;
                    }
                    let _ = server.write_all(&block[..length]);
                }
                let _ = (
                    client.shutdown(Shutdown::Both),
                    server.shutdown(Shutdown::Both),
                );
            });
        }
    });
    host
}

fn answer(status: u16, header: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} -\r\n{header}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
}

#[test]
#[ignore = "needs skopeo and docker-registry"]
fn a_registry_with_a_password_serves_the_base_and_takes_the_image() {
    let mut sandbox = sandbox_with(Vec::new());
    let registry = Registry::with_password(&sandbox);
    let host = &registry.host;
    let copy = "skopeo --insecure-policy copy --format v2s2 --dest-tls-verify=false --dest-creds team:secret";
    shell(&sandbox, &format!("{copy} oci:base docker://{host}/base:1"));
    let pack =
        format!("{PACK} --json --base docker://{host}/base:1 -o docker://{host}/team/app:v1");

    log_in(&mut sandbox, "elsewhere.test", STORED_LOGIN);
    sandbox
        .fails(&pack)
        .has_error("registry")
        .mentions("no login is stored")
        .mentions("docker login");
    log_in(&mut sandbox, host, "dGVhbTp3cm9uZw==");
    sandbox.fails(&pack).mentions("the stored login is wrong");

    log_in(&mut sandbox, host, STORED_LOGIN);
    let first = sandbox.ok(&pack).json();
    assert_eq!(first["image"]["pushed"], first["image"]["size"]);
    assert_eq!(sandbox.ok(&pack).json()["image"]["pushed"], 0);
    assert_eq!(
        pulled(&sandbox, &format!("{host}/team/app:v1")).text("opt/env/share/app/id"),
        "app-2-0"
    );

    sandbox.write("docker/config.json", r#"{"credsStore": "test"}"#);
    sandbox.write(
        "helpers/docker-credential-test",
        "#!/bin/sh\ncat >/dev/null\necho '{\"Username\": \"team\", \"Secret\": \"secret\"}'",
    );
    let path = format!("{{root}}/helpers:{}", sandbox.variables["PATH"]);
    sandbox.set("PATH", &path).ok(&pack);
    sandbox
        .fails(&format!("{pack} --base docker://{host}/base:2"))
        .has_error("bad-image");

    let base = format!("--base docker://{host}/base:1");
    drop(registry);
    sandbox.ok(&format!("{PACK} {base} --offline -o oci:out"));
}

#[test]
#[ignore = "needs skopeo and docker-registry"]
fn passing_faults_are_outlasted_and_lasting_ones_move_no_tag() {
    let mut sandbox = sandbox_with(Vec::new());
    let registry = Registry::with_password(&sandbox);
    let is_upload = |request: &str| request.starts_with("PUT /v2/app/blobs");
    let mut faults = vec![
        answer(429, "Retry-After: 0", ""),
        answer(503, "Server: test", ""),
        String::new(),
    ];
    let flaky = start_proxy(&registry.host, move |request| {
        is_upload(request).then(|| faults.pop()).flatten()
    });
    log_in(&mut sandbox, &flaky, STORED_LOGIN);
    sandbox.ok(&format!("{PACK} -o docker://{flaky}/app:v1"));

    ask_for(&sandbox, "app=1");
    let broken = start_proxy(&registry.host, move |request| {
        is_upload(request).then(|| answer(500, "Retry-After: 0", ""))
    });
    log_in(&mut sandbox, &broken, STORED_LOGIN);
    sandbox
        .fails(&format!("{PACK} --json -o docker://{broken}/app:v1"))
        .has_error("registry");
    assert_eq!(
        pulled(&sandbox, &format!("{}/app:v1", registry.host)).text("opt/env/share/app/id"),
        "app-2-0"
    );
}

#[test]
#[ignore = "needs skopeo and docker-registry"]
fn a_token_is_fetched_with_the_login_and_again_when_it_runs_out() {
    let mut sandbox = sandbox_with(Vec::new());
    let registry = Registry::start(&sandbox, "");
    let (mut serial, mut has_expired) = (0, false);
    let host = start_proxy(&registry.host, move |request| {
        let own_host = request
            .lines()
            .find_map(|line| line.strip_prefix("host: "))?;
        if request.starts_with("GET /token?service=test&scope=repository%3Aapp%3Apull%2Cpush ")
            && request.contains(STORED_LOGIN)
        {
            return Some(answer(
                200,
                "Server: test",
                &format!(r#"{{"access_token": "token-{serial}"}}"#),
            ));
        }
        if request.starts_with("PUT /v2/app/manifests")
            && !std::mem::replace(&mut has_expired, true)
        {
            serial += 1;
        }
        let challenge =
            format!(r#"WWW-Authenticate: Bearer realm="http://{own_host}/token",service="test""#);
        (!request.contains(&format!("Bearer token-{serial}"))).then(|| answer(401, &challenge, ""))
    });
    log_in(&mut sandbox, &host, STORED_LOGIN);
    sandbox.ok(&format!("{PACK} -o docker://{host}/app:v1"));
    assert_eq!(
        pulled(&sandbox, &format!("{}/app:v1", registry.host)).text("opt/env/share/app/id"),
        "app-2-0"
    );
}

#[test]
#[ignore = "needs skopeo and unsquashfs"]
fn an_archive_and_a_squashfs_file_hold_the_same_files() {
    let sandbox = sandbox_with(Vec::new());
    sandbox.write(
        "environment.yml",
        "dependencies: [app]\nvariables: {GREETING: \"it's `here`; ok\"}\n",
    );
    sandbox.ok(&format!("{PACK} -o oci-archive:app.tar:team/app:v1"));
    shell(
        &sandbox,
        &format!("{SKOPEO_COPY} oci-archive:app.tar oci:copy:it"),
    );
    assert!(
        shell(
            &sandbox,
            "skopeo inspect docker-archive:app.tar:team/app:v1"
        )
        .contains("/opt/env/bin")
    );

    sandbox.ok(&format!("{PACK} -o app.sqsh"));
    shell(&sandbox, "unsquashfs -d unpacked app.sqsh");
    for (path, bytes) in Image::read(&sandbox, "copy", "it").files {
        assert_eq!(
            sandbox.read_bytes(&format!("unpacked/{path}")),
            bytes,
            "{path}"
        );
    }
    assert_eq!(
        shell(
            &sandbox,
            ". unpacked/.singularity.d/env/10-*.sh; echo \"$GREETING\""
        ),
        "it's `here`; ok\n"
    );
}
