//! An install, a lock and doctor give one verdict, and a passing fault changes none of their choices.

use std::sync::{Arc, Mutex};

use crate::support::{
    native::kernel_library,
    package::package,
    python_sandbox::{CREATE, PythonSandbox},
    sandbox::Sandbox,
    server::Reply,
    wheel::wheel,
};

#[test]
fn install_lock_and_doctor_give_the_same_verdict() {
    let sandbox = PythonSandbox::new();
    let library = kernel_library(&Sandbox::new(), &[80], &[]);
    sandbox.publish_conda(vec![
        package("net-1-cuda124_0").file("lib/libnet.so", &library),
    ]);
    sandbox.publish_wheels(&[
        wheel("arrays-cuda13x", "1"),
        wheel("fused", "1").file("fused/ops.so", &library),
        wheel("torch", "2.7.1"),
    ]);
    let cases: [(&[&str], &[&str], &str, &str); 5] = [
        (&["net=1=cuda*"], &[], "12.4,a100", "12.4,t4"),
        (&[], &["arrays-cuda13x==1"], "13.0,a100", "12.4,a100"),
        (&[], &["arrays-cuda13x==1"], "13.0,a100", "13.0,v100"),
        (&[], &["fused==1"], "12.4,a100", "12.4,t4"),
        (&[], &["torch==2.7.1"], "12.6,a100", "12.8,rtx5090"),
    ];
    for (specs, lines, good, bad) in cases {
        sandbox.write_environment(specs, lines);
        sandbox.ok(&format!("{CREATE} --gpu {good}"));
        for (target, status) in [(good, 0), (bad, 1)] {
            for command in [
                "create -d -p other -f environment.yml",
                "lock",
                "doctor -p env",
            ] {
                sandbox.exits(status, &format!("{command} --gpu {target}"));
            }
        }
    }
}

/// A server on which every request for one path fails, once that is named.
fn with_one_broken_path(status: u16) -> (PythonSandbox, Arc<Mutex<String>>) {
    let mut sandbox = PythonSandbox::new();
    let runtime = |name, version| wheel(name, version);
    sandbox.publish_wheels(&[
        runtime("nvidia-cuda-runtime-cu12", "12.6.77"),
        runtime("nvidia-cuda-runtime", "13.0.96"),
        wheel("torch", "2.4.0").requires("nvidia-cuda-runtime-cu12"),
        wheel("torch", "2.13.0").requires("nvidia-cuda-runtime"),
    ]);
    sandbox.publish_for_pytorch("cpu", &[wheel("torch", "2.13.0+cpu")]);
    for (variant, version) in [("cu124", "2.4.0+cu124"), ("cu126", "2.13.0+cu126")] {
        sandbox.publish_for_pytorch(
            variant,
            &[wheel("torch", version).requires("nvidia-cuda-runtime-cu12")],
        );
    }
    let broken = Arc::new(Mutex::new(String::new()));
    let shared = Arc::clone(&broken);
    sandbox.tamper(move |request, reply| {
        if request.path == *shared.lock().unwrap() {
            Reply::new(status).header("Retry-After", "0")
        } else {
            reply
        }
    });
    sandbox.write_environment(&[], &["torch"]);
    (sandbox, broken)
}

fn assert_no_fault_changes_the_choice(status: u16) {
    let (mut sandbox, broken) = with_one_broken_path(status);
    let plan = format!("{CREATE} --gpu 12.6,a100 --dry-run");
    let choice = sandbox.ok(&plan).wheels_under("wheels");
    assert!(choice.contains(&"torch-2.13.0+cu126".to_owned()));
    let mut paths: Vec<_> = sandbox
        .server
        .all_requests()
        .into_iter()
        .map(|request| request.path)
        .collect();
    paths.sort();
    paths.dedup();

    let mut failures = 0;
    for (number, path) in paths.into_iter().enumerate() {
        println!("{status} for {path}");
        *broken.lock().unwrap() = path;
        sandbox.set("UV_CACHE_DIR", &format!("{{root}}/uv-{number}"));
        let outcome = sandbox.run(&plan);
        if outcome.status == Some(0) {
            assert_eq!(outcome.wheels_under("wheels"), choice);
        } else {
            outcome.mentions("127.0.0.1");
            failures += 1;
        }
    }
    assert!(failures > 3);
}

#[test]
fn no_503_changes_the_choice() {
    assert_no_fault_changes_the_choice(503);
}

#[test]
fn no_429_changes_the_choice() {
    assert_no_fault_changes_the_choice(429);
}

#[test]
fn no_401_changes_the_choice() {
    assert_no_fault_changes_the_choice(401);
}

#[test]
fn a_lock_outlasts_a_server_that_is_down() {
    let (mut sandbox, _) = with_one_broken_path(503);
    sandbox.ok("lock --gpu 12.6,a100");
    let locked = sandbox.read("gpuenv.lock");
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    sandbox.set("GPUENV_PYTORCH_WHEEL_URL", &format!("http://{closed}"));
    sandbox.fails("lock");
    assert_eq!(sandbox.read("gpuenv.lock"), locked);
    sandbox
        .ok(&format!("{CREATE} --gpu 12.6,a100 --dry-run"))
        .warns_of("index-skipped");
}
