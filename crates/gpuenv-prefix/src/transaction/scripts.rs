//! Programs that run during a transaction: packages' link scripts, and steps such as pip.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant, SystemTime},
};

use gpuenv_store::{
    error::{Context, DiskError},
    events::{Event, Events},
    interrupt,
};
use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use tracing::debug;

use super::{guard::TRANSACTION_VARIABLE, sites::Sites};
use crate::{
    activation::{
        command_in,
        search_path::{path_with, posix_shell},
    },
    environment::Environment,
    programs::namespace,
    programs::{
        process_list::ProcessList,
        watchdog::{Reach, Watchdog, kill_group},
    },
};

/// How many of the last lines of a failed program's output go into the error.
const SHOWN_LINES: usize = 40;
const POLL_INTERVAL: Duration = Duration::from_millis(3);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// How often the process_list is told that the change is still under way.
const HEARTBEAT: Duration = Duration::from_millis(50);
/// By conda's convention, a link script writes its messages for the user to this file.
const MESSAGES_FILE: &str = ".messages.txt";

/// Runs a program with the environment's `PATH`, and stops it on an interruption. If the
/// transaction on `prefix` is undone, all that the program has started is stopped first.
///
/// Returns the program's output. If the program fails, the error holds the end of that. `what`
/// describes the program in the error and the log, so it must hold no credentials.
pub fn run_step(
    what: &str,
    environment: &Environment,
    command: &mut Command,
) -> Result<String, DiskError> {
    let FinishedStep { status, output } = watch_step(what, environment, command, &|_, _| {})?;
    if status.success() {
        return Ok(output);
    }
    let lines: Vec<_> = output.lines().collect();
    let first_shown = lines.len().saturating_sub(SHOWN_LINES);
    Err(DiskError::Script {
        what: what.to_owned(),
        status: status.to_string(),
        output: lines[first_shown..].join("\n"),
    })
}

/// A program that has ended, well or badly.
pub struct FinishedStep {
    pub status: ExitStatus,
    pub output: String,
}

/// As [`run_step`], for a program that may take long. About once a second, `watch` gets the time
/// that has passed and the end of the output. The caller judges the status.
pub fn watch_step(
    what: &str,
    environment: &Environment,
    command: &mut Command,
    watch: &dyn Fn(Duration, &str),
) -> Result<FinishedStep, DiskError> {
    let prefix = &environment.prefix;
    let program = PathBuf::from(command.get_program());
    // The arguments and variables are never logged, because they may hold credentials.
    debug!("running {what}");
    let started = Instant::now();
    let output_file = tempfile::tempfile()
        .or_else(|_| tempfile::tempfile_in(prefix))
        .during("run", &program)?;
    let process_list = match Sites::of(prefix).active_work_folder() {
        Some(folder) => Some(ProcessList::enrol(command, folder).during("write to", folder)?),
        None => None,
    };
    set_variables(command, prefix);
    let mut in_namespace = None;
    if let Some(image_prefix) = &environment.image_prefix {
        if !namespace::is_available(environment) {
            return Err(DiskError::NoNamespace {
                what: what.to_owned(),
                prefix: image_prefix.clone(),
            });
        }
        in_namespace =
            Some(namespace::at_image_prefix(environment, command).during("run", &program)?);
    }
    let command = in_namespace.as_mut().map_or(command, |(moved, _)| moved);
    let (mut child, _watchdog) = spawn(command, &output_file).during("run", &program)?;
    let mut next_look = WATCH_INTERVAL;
    let mut look = || {
        if started.elapsed() >= next_look {
            next_look += WATCH_INTERVAL;
            watch(started.elapsed(), &read_end(&output_file));
        }
    };
    let status = wait_unless_interrupted(&mut child, &program, process_list.as_ref(), &mut look)?;
    debug!("{what} ended after {:.1?} ({status})", started.elapsed());

    Ok(FinishedStep {
        status,
        output: read_from_start(output_file),
    })
}

fn set_variables(command: &mut Command, prefix: &Path) {
    // On Windows, a link script's `PATH` already has what the activation scripts added to it.
    let is_activated = cfg!(windows) && command.get_envs().any(|(name, _)| name == "PATH");
    if !is_activated {
        command.env("PATH", path_with(prefix));
    }
    command
        .env("CONDA_PREFIX", prefix)
        .env(TRANSACTION_VARIABLE, prefix);
}

fn spawn(command: &mut Command, output_file: &File) -> io::Result<(Child, Watchdog)> {
    command
        .stdin(Stdio::null())
        .stdout(output_file.try_clone()?)
        .stderr(output_file.try_clone()?);
    Watchdog::spawn(command, Reach::Group)
}

fn wait_unless_interrupted(
    child: &mut Child,
    program: &Path,
    process_list: Option<&ProcessList>,
    meanwhile: &mut dyn FnMut(),
) -> Result<ExitStatus, DiskError> {
    let note_alive_at = |time| {
        if let Some(process_list) = process_list {
            process_list.note_alive_at(time);
        }
    };
    let mut last_beat = SystemTime::now();
    loop {
        let status = child.try_wait().during("run", program)?;
        if let Err(interrupted) = interrupt::check() {
            kill_group(child);
            return Err(interrupted);
        }
        if let Some(status) = status {
            note_alive_at(SystemTime::now());
            return Ok(status);
        }
        if last_beat.elapsed().unwrap_or_default() >= HEARTBEAT {
            // Files get their times from a coarser clock, so a note of this moment could make a
            // later file seem earlier.
            note_alive_at(last_beat);
            last_beat = SystemTime::now();
        }
        meanwhile();
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// The program shares the file's position, so this must not move it.
#[cfg(unix)]
fn read_end(file: &File) -> String {
    use std::os::unix::fs::FileExt;
    const WATCHED_BYTES: usize = 16 * 1024;

    let length = file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = [0; WATCHED_BYTES];
    let start = length.saturating_sub(WATCHED_BYTES as u64);
    let count = file.read_at(&mut bytes, start).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..count]).into_owned()
}

/// Every way to read the file here moves its position, at which the program writes.
#[cfg(not(unix))]
fn read_end(_: &File) -> String {
    String::new()
}

/// Returns as much of the file as can be read.
fn read_from_start(mut file: File) -> String {
    let mut bytes = Vec::new();
    if file.rewind().is_ok() {
        let _ = file.read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Where a package's script for an action would be, relative to the prefix.
pub(super) fn script_path(platform: Subdir, record: &RepoDataRecord, action: &str) -> String {
    let name = record.package_record.name.as_normalized();
    if platform.is_windows() {
        format!("Scripts/.{name}-{action}.bat")
    } else {
        format!("bin/.{name}-{action}.sh")
    }
}

/// Runs a package's script for an action such as `post-link`, if it has one.
pub(super) fn run_link_script(
    environment: &Environment,
    platform: Subdir,
    record: &RepoDataRecord,
    action: &'static str,
    events: &dyn Events,
) -> Result<(), DiskError> {
    let prefix = &environment.prefix;
    let package = &record.package_record;
    let name = package.name.as_normalized();
    let script = prefix.join(script_path(platform, record, action));
    if !script.is_file() {
        return Ok(());
    }
    if Subdir::current() != Some(platform) {
        // Nobody could run the script later, since an image does not change.
        if environment.image_prefix.is_some() {
            return Err(DiskError::bad_package(
                record,
                format!("its {action} script has to run on {platform}; pack on such a machine"),
            ));
        }
        events.event(Event::ScriptSkipped {
            package: name.to_owned(),
            action,
            platform,
        });
        return Ok(());
    }
    let what = format!("the {action} script of {name}");
    let mut command = link_script_command(&script, prefix, package)?;
    let outcome = run_step(&what, environment, &mut command);
    // The messages of a script that failed are shown too.
    pass_on_messages(prefix, name, events);
    outcome?;
    Ok(())
}

/// The command runs in the activated environment, with the variables that conda gives a link script.
fn link_script_command(
    script: &Path,
    prefix: &Path,
    package: &PackageRecord,
) -> Result<Command, DiskError> {
    let mut words: Vec<OsString> = if cfg!(windows) {
        vec!["cmd.exe".into(), "/d".into(), "/c".into()]
    } else {
        vec![posix_shell().into()]
    };
    words.push(script.into());
    let mut command = command_in(prefix, &|prefix| prefix.display().to_string(), &words)?;
    command
        .current_dir(prefix)
        .env("PREFIX", prefix)
        .env("ROOT_PREFIX", prefix)
        .env("PKG_NAME", package.name.as_normalized())
        .env("PKG_VERSION", package.version.to_string())
        .env("PKG_BUILDNUM", package.build_number.to_string());
    Ok(command)
}

fn pass_on_messages(prefix: &Path, package: &str, events: &dyn Events) {
    let path = prefix.join(MESSAGES_FILE);
    let Ok(bytes) = fs::read(&path) else {
        return;
    };
    events.event(Event::ScriptMessage {
        package: package.to_owned(),
        text: String::from_utf8_lossy(&bytes).trim_end().to_owned(),
    });
    let _ = fs::remove_file(path);
}
