//! A setgid cache serves every member of its group, although each has the umask 022.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Command,
};

use serde_json::json;

use crate::support::{
    archive::noise,
    files::{FOLDER, tree},
    kernel_builds::sandbox_with_kernels,
    outcome::Outcome,
    package::{package, subdir},
    process::wait_until,
    python_sandbox::{CREATE, PythonSandbox},
    sandbox::Sandbox,
    server::{Server, has_partial_download},
    wheel::wheel,
};

const GROUP: u32 = 5000;
const FIRST: u32 = 4242;
const SECOND: u32 = 4243;
/// Makes `sh` run its further arguments as a command.
const WITH_UMASK: [&str; 3] = ["-c", r#"umask 022; exec "$@""#, "sh"];

fn make_group_cache(sandbox: &mut Sandbox) {
    fs::create_dir(sandbox.path("cache")).unwrap();
    fs::set_permissions(sandbox.path("cache"), Permissions::from_mode(0o2775)).unwrap();
    sandbox.set("GPUENV_CACHE_DIR", "{root}/cache");
}

/// Two users, each with a home that is named by their number.
struct Team(Sandbox);

impl Team {
    fn new(mut sandbox: Sandbox, server: &Server) -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "only root can act as other users"
        );
        make_group_cache(&mut sandbox);
        chown(sandbox.path("cache"), None, Some(GROUP)).unwrap();
        fs::set_permissions(&sandbox.root, Permissions::from_mode(0o755)).unwrap();
        for user in [FIRST, SECOND] {
            let home = sandbox.path(&user.to_string());
            fs::create_dir(&home).unwrap();
            chown(home, Some(user), Some(user)).unwrap();
        }
        // The build's folder may be closed to other users.
        let mut copy = sandbox.program("install");
        copy.args([env!("CARGO_BIN_EXE_gpuenv"), "gpuenv"]);
        assert_eq!(Outcome::of(&mut copy).status, Some(0));
        sandbox.set("GPUENV_CHANNELS", &server.channel_url());
        Self(sandbox)
    }

    fn command(&self, user: u32, line: &str) -> Command {
        let home = self.0.path(&user.to_string());
        let mut command = self.0.program("setpriv");
        command
            .arg(format!("--reuid={user}"))
            .arg(format!("--regid={user}"))
            .arg(format!("--groups={GROUP}"))
            .arg("sh")
            .args(WITH_UMASK)
            .arg(self.0.path("gpuenv"))
            .args(line.split(' '))
            .env("GPUENV_ROOT", home.join("root"))
            .env("HOME", &home)
            .current_dir(home);
        command
    }

    #[track_caller]
    fn ok(&self, user: u32, line: &str) -> Outcome {
        let outcome = Outcome::of(&mut self.command(user, line));
        assert_eq!(outcome.status, Some(0), "{line}\n{}", outcome.text());
        outcome
    }
}

fn team_with_two_versions() -> (Team, Server) {
    let sandbox = Sandbox::with(&[package("app-1-0"), package("app-2-0")]);
    let server = Server::start(&sandbox);
    (Team::new(sandbox, &server), server)
}

#[test]
#[ignore = "needs root and setpriv"]
fn each_member_adds_packages_and_uses_the_others() {
    let (team, server) = team_with_two_versions();
    team.ok(FIRST, "create -y -p env app=1");
    team.ok(SECOND, "create -y -p env app=2");
    team.ok(FIRST, "install -y -p env app=2");
    assert_eq!(team.0.read("4242/env/share/app/id"), "app-2-0");
    assert_eq!(server.statuses(".conda"), [200, 200]);
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_member_renews_anothers_index() {
    let (team, server) = team_with_two_versions();
    team.ok(FIRST, "create -d app");
    for entry in fs::read_dir(team.0.path("cache/index")).unwrap() {
        let file = fs::File::open(entry.unwrap().path()).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    team.ok(SECOND, "create -d app");
    team.ok(SECOND, "create -d app");
    let repodata = format!("{}/repodata.json", subdir());
    assert_eq!(server.statuses(&repodata), [200, 304]);
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_member_replaces_anothers_damaged_package() {
    let (team, _) = team_with_two_versions();
    team.ok(FIRST, "create -y --download-only app");
    let mut paths = tree(&team.0.path("cache")).into_keys();
    let file = paths.find(|path| path.ends_with("app/id")).unwrap();
    team.0.write(&format!("cache/{file}"), "edited");
    team.ok(SECOND, "create -y --json -p env app")
        .warns_of("cache-damaged");
    assert_eq!(team.0.read("4243/env/share/app/id"), "app-2-0");
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_member_cleans_what_another_fetched() {
    let (team, _) = team_with_two_versions();
    team.ok(FIRST, "create -y --download-only app");
    team.ok(SECOND, "clean -y --all");
    assert!(tree(&team.0.path("cache/packages")).is_empty());
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_member_finishes_the_download_of_one_who_was_killed() {
    let large = package("blob-1-0")
        .file("blob", noise())
        .with("size", json!(100_000_000));
    let sandbox = Sandbox::with(&[large]);
    let server = Server::tampering(&sandbox, |request, reply| {
        if request.is_for_package() && request.repeat == 0 {
            reply.stall_after(150_000)
        } else {
            reply
        }
    });
    let team = Team::new(sandbox, &server);
    let line = "create -q -y --download-only blob";
    let mut first = team.command(FIRST, line).spawn().unwrap();
    wait_until("a part has arrived", || {
        has_partial_download(&team.0.path("cache"))
    });
    first.kill().unwrap();
    first.wait().unwrap();

    team.ok(SECOND, line);
    assert_eq!(server.statuses(".conda"), [200, 206]);
    assert!(tree(&team.0.path("cache/work")).is_empty());
}

/// The cache's folders that the group cannot write to, after a command that must succeed.
fn closed_folders_after(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let mut command = sandbox.program("sh");
    command
        .args(WITH_UMASK)
        .arg(env!("CARGO_BIN_EXE_gpuenv"))
        .args(line.split(' '));
    let outcome = Outcome::of(&mut command);
    assert_eq!(outcome.status, Some(0), "{line}\n{}", outcome.text());
    let cache = sandbox.path("cache");
    let is_closed = |path: &str| fs::metadata(cache.join(path)).unwrap().mode() & 0o020 == 0;
    tree(&cache)
        .into_iter()
        .filter(|(path, content)| content == FOLDER && is_closed(path))
        .map(|(path, _)| path)
        .collect()
}

#[test]
fn kernel_notes_are_open_to_the_group() {
    let mut sandbox = sandbox_with_kernels();
    make_group_cache(&mut sandbox);
    let closed = closed_folders_after(&sandbox, "create -y -p env --gpu 12.9,t4 net");
    assert!(closed.is_empty(), "{closed:?}");
    assert!(sandbox.exists("cache/binaries-2"));
}

#[test]
fn wheels_are_open_to_the_group_and_their_tools_are_personal() {
    let mut sandbox = PythonSandbox::new();
    make_group_cache(&mut sandbox);
    sandbox.publish_wheels(&[wheel("notes", "1.0")]);
    sandbox.write_environment(&[], &["notes"]);
    let personal = format!("user-{}", rustix::process::geteuid().as_raw());
    let mut closed = closed_folders_after(&sandbox, &format!("{CREATE} --gpu 12.9,t4"));
    closed.retain(|path| !path.starts_with(&personal));
    assert!(closed.is_empty(), "{closed:?}");
    assert!(sandbox.exists(&format!("cache/{personal}")));
}

#[test]
fn a_cache_that_is_not_setgid_keeps_to_the_umask() {
    let mut sandbox = Sandbox::with(&[package("app-1-0")]);
    make_group_cache(&mut sandbox);
    fs::set_permissions(sandbox.path("cache"), Permissions::from_mode(0o775)).unwrap();
    let closed = closed_folders_after(&sandbox, "create -y -p env app");
    assert!(closed.contains(&"packages".to_owned()), "{closed:?}");
}
