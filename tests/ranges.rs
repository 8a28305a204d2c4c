//! Large files from servers that limit each connection.

use std::{io::Read, time::Duration};

use gpuenv_channel::{Client, NetworkSettings, Verify};

use crate::support::{
    sandbox::Sandbox,
    server::{Reply, Request, Server, partial_reply},
};

const SIZE: u32 = 45_000_001;
const BYTES_PER_SECOND: u32 = 16 << 20;

/// Downloads a file in which no two places are alike, and gives the requests for closed ranges.
///
/// `answer_range` turns the right answer to such a request into the one that is sent.
fn download(
    offers_ranges: bool,
    answer_range: impl Fn(Reply) -> Reply + Send + Sync + 'static,
) -> usize {
    let mut file = Vec::new();
    for number in 0..SIZE / 16 {
        file.extend_from_slice(&u128::from(number).to_le_bytes());
    }
    file.push(7);
    let is_for_a_part = |request: &Request| {
        request
            .header("range")
            .is_some_and(|range| !range.ends_with('-'))
    };

    let sandbox = Sandbox::with(&[]);
    let served = file.clone();
    let server = Server::tampering(&sandbox, move |request, _| {
        let reply = match request.header("range") {
            Some(range) => partial_reply(&served, range),
            None => Reply::new(200).body(served.clone()),
        };
        let reply = reply
            .header(
                "Accept-Ranges",
                if offers_ranges { "bytes" } else { "none" },
            )
            .header("ETag", "\"first\"")
            .at_most_bytes_per_second(BYTES_PER_SECOND);
        if is_for_a_part(request) {
            answer_range(reply)
        } else {
            reply
        }
    });

    let client = Client::new(NetworkSettings {
        identity: Vec::new(),
        offline: false,
        verify: Verify::SystemRoots,
        proxies: Vec::new(),
        mirrors: Vec::new(),
        stall_timeout: Duration::from_secs(60),
    });
    let url = format!("{}/large.whl", server.url).parse().unwrap();
    let mut received = Vec::new();
    let mut stream = client
        .download(&url, Some(&sandbox.path("partial")))
        .unwrap();
    stream.read_to_end(&mut received).unwrap();
    assert!(received == file);
    assert!(sandbox.read_bytes("partial") == file);
    server
        .all_requests()
        .iter()
        .filter(|request| is_for_a_part(request))
        .count()
}

#[test]
fn a_large_file_comes_in_parts_and_is_whole() {
    assert!(download(true, |reply| reply) >= 1);
}

#[test]
fn a_server_without_ranges_gets_one_connection() {
    assert_eq!(download(false, |reply| reply), 0);
}

#[test]
fn a_server_that_answers_429_is_not_asked_for_a_second_part() {
    assert_eq!(download(true, |_| Reply::new(429)), 1);
}

#[test]
fn a_part_that_breaks_off_is_completed() {
    assert!(download(true, |reply| reply.cut_after(1_000_003)) >= 1);
}

#[test]
fn a_part_of_another_place_or_another_file_is_not_used() {
    let other_bytes = || vec![1; 8 << 20];
    let elsewhere = move |_| partial_reply(&other_bytes(), "bytes=0-");
    assert_eq!(download(true, elsewhere), 1);
    let of_another_file = move |reply: Reply| reply.retagged("second").body(other_bytes());
    assert_eq!(download(true, of_another_file), 1);
}
