//! Unreliable servers, and servers with certificates that the system does not trust.

use std::{io::Read, thread, time::Duration};

use gpuenv_channel::{Client, NetworkSettings, Verify};
use serde_json::json;
use url::Url;

use crate::support::{
    archive::noise,
    native::compile_library,
    outcome::Outcome,
    package::{Package, package, subdir},
    process::{assert_all_succeed, start_with_log, wait_until},
    sandbox::Sandbox,
    server::{Reply, Server, has_partial_download},
    tls::TEST_CA,
};

fn blob() -> Package {
    package("blob-1-0").file("blob", noise())
}

fn sandbox() -> Sandbox {
    Sandbox::with(&[blob()])
}

/// Installs `blob` from the server, and asserts the status.
#[track_caller]
fn create(sandbox: &Sandbox, status: i32, server: &Server) -> Outcome {
    let channel = server.channel_url();
    let line = format!("create -y -p env --override-channels -c {channel} blob");
    sandbox.exits(status, &line)
}

fn assert_download_is_pieced_together(sandbox: &Sandbox, server: &Server) {
    create(sandbox, 0, server);
    assert!(server.requests(".conda").len() >= 3);
    assert!(sandbox.read_bytes("env/blob") == noise());
}

#[test]
fn a_breaking_download_resumes_where_it_broke() {
    let sandbox = sandbox();
    let server = Server::tampering(&sandbox, |_, reply| reply.cut_after(30_000));
    assert_download_is_pieced_together(&sandbox, &server);
}

#[test]
fn a_breaking_download_resumes_from_a_server_that_ignores_ranges() {
    let sandbox = sandbox();
    let whole = sandbox.read_bytes(&format!("channel/{}/blob-1-0.conda", subdir()));
    let server = Server::tampering(&sandbox, move |request, reply| {
        if !request.is_for_package() {
            return reply;
        }
        // Each attempt starts at the beginning, and gets further than the one before.
        let sent = 90_000 * (request.repeat + 1);
        Reply::new(200).body(whole.clone()).cut_after(sent)
    });
    assert_download_is_pieced_together(&sandbox, &server);
}

#[test]
fn a_breaking_download_resumes_although_each_server_has_its_own_etag() {
    let sandbox = sandbox();
    let server = Server::tampering(&sandbox, |request, reply| {
        if !request.is_for_package() {
            return reply;
        }
        let tag = format!("node{}", request.repeat);
        reply.retagged(&tag).cut_after(30_000)
    });
    assert_download_is_pieced_together(&sandbox, &server);
}

#[test]
fn a_package_that_is_replaced_in_mid_transfer_is_fetched_from_its_start() {
    let sandbox = sandbox();
    let server = Server::tampering(&sandbox, |request, reply| {
        if request.is_for_package() && request.repeat == 0 {
            reply.body(noise()).retagged("old").cut_after(30_000)
        } else {
            reply
        }
    });
    create(&sandbox, 0, &server);
    assert_eq!(server.statuses(".conda"), [200, 206, 200]);
}

#[test]
fn an_index_that_is_replaced_in_mid_transfer_is_fetched_from_its_start() {
    let sandbox = sandbox();
    let repodata = format!("{}/repodata.json", subdir());
    let path = repodata.clone();
    let server = Server::tampering(&sandbox, move |request, reply| {
        if request.path.ends_with(&path) && request.repeat == 0 {
            reply.retagged("old").cut_after(20)
        } else {
            reply
        }
    });
    create(&sandbox, 0, &server);
    assert_eq!(server.statuses(&repodata), [200, 206, 200]);
}

#[test]
fn without_locks_a_second_process_waits_for_a_download_and_outlives_its_holder() {
    let mut sandbox = Sandbox::with(&[blob().with("size", json!(100_000_000))]);
    let source = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }";
    sandbox.write("nolock.so", compile_library(&sandbox, source, &[]));
    let server = Server::tampering(&sandbox, |request, reply| {
        if request.is_for_package() && request.repeat == 0 {
            reply.stall_after(150_000)
        } else {
            reply
        }
    });
    sandbox
        .set("LD_PRELOAD", "{root}/nolock.so")
        .set("GPUENV_CHANNELS", &server.channel_url());
    let line = "create -q -y --download-only blob";
    let mut first = sandbox.command(line).spawn().unwrap();
    let has_a_part = || has_partial_download(&sandbox.path("root/cache"));
    wait_until("a part has arrived", has_a_part);

    let second = start_with_log(&sandbox, "create -y -p env blob", "second.log");
    wait_until("the second process waits", || {
        sandbox.read("second.log").contains("Waiting for process")
    });
    first.kill().unwrap();
    first.wait().unwrap();
    assert_all_succeed(vec![second]);
    assert_eq!(server.statuses(".conda"), [200, 206]);
}

#[test]
fn a_stalled_large_download_is_given_up_and_finished_by_the_next_run() {
    // Only a large download is kept when it breaks off.
    let mut sandbox = Sandbox::with(&[blob().with("size", json!(100_000_000))]);
    let server = Server::tampering(&sandbox, |request, reply| {
        if request.is_for_package() && request.repeat == 0 {
            reply.stall_after(150_000)
        } else {
            reply
        }
    });
    sandbox.set("GPUENV_REMOTE_READ_TIMEOUT_SECS", "2");
    create(&sandbox, 1, &server).mentions("nothing arrived for 2 s");
    sandbox.set("GPUENV_REMOTE_READ_TIMEOUT_SECS", "");
    create(&sandbox, 0, &server);
    let requests = server.requests(".conda");
    assert_eq!(requests[1].header("range"), Some("bytes=150000-"));
}

#[test]
fn a_reader_that_pauses_is_no_stall() {
    let sandbox = sandbox();
    let content = noise().repeat(20);
    sandbox.write("large", &content);
    let server = Server::start(&sandbox);
    let url: Url = format!("{}/large", server.url).parse().unwrap();
    let stall_timeout = Duration::from_secs(2);
    let client = Client::new(NetworkSettings {
        identity: Vec::new(),
        offline: false,
        verify: Verify::SystemRoots,
        proxies: Vec::new(),
        mirrors: Vec::new(),
        stall_timeout,
    });

    let mut stream = client.download(&url, None).unwrap();
    let mut received = vec![0; 100_000];
    stream.read_exact(&mut received).unwrap();
    thread::sleep(stall_timeout + Duration::from_millis(200));
    stream.read_to_end(&mut received).unwrap();
    assert!(received == content);
}

#[test]
fn a_busy_server_is_given_the_time_that_it_asks_for() {
    let sandbox = sandbox();
    let server = Server::tampering(&sandbox, |request, reply| {
        if !request.is_for_package() {
            return reply;
        }
        match request.repeat {
            0 => Reply::new(429).header("Retry-After", "1"),
            1 => Reply::new(503),
            _ => reply,
        }
    });
    create(&sandbox, 0, &server);
    let requests = server.requests(".conda");
    assert_eq!(requests.len(), 3);
    let pause = requests[1].time - requests[0].time;
    assert!(pause >= Duration::from_secs(1), "{pause:?}");
}

#[test]
fn a_sign_in_page_is_named_and_not_cached() {
    let sandbox = sandbox();
    let signed_in = sandbox.path("signed-in");
    let server = Server::tampering(&sandbox, move |_, reply| {
        if signed_in.exists() {
            return reply;
        }
        Reply::new(200)
            .header("Cache-Control", "max-age=600")
            .body("\n<!DOCTYPE html>")
    });
    create(&sandbox, 1, &server).mentions("an HTML page");
    sandbox.write("signed-in", "");
    create(&sandbox, 0, &server);
}

#[test]
fn a_corporate_authority_is_trusted_only_when_named() {
    let mut sandbox = sandbox();
    let server = Server::start_tls(&sandbox);
    create(&sandbox, 1, &server)
        .mentions("certificate")
        .mentions("ssl_verify");
    sandbox.set("CONDA_SSL_VERIFY", TEST_CA);
    create(&sandbox, 0, &server);
}

#[test]
fn a_named_authority_is_trusted_after_a_redirect_from_plain_http() {
    let mut sandbox = sandbox();
    let secure_url = Server::start_tls(&sandbox).url;
    let plain = Server::tampering(&sandbox, move |request, _| {
        Reply::redirect(&format!("{secure_url}{}", request.path))
    });
    sandbox.set("CONDA_SSL_VERIFY", TEST_CA);
    create(&sandbox, 0, &plain);
}
