//! The probe's parent, which starts a child for each candidate library and judges the answers.

use std::{
    io::{self, BufRead, BufReader},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use super::{
    child::{CHILD_ARGUMENT, HIDDEN_VARIABLE, Message},
    outcome::{Probe, State},
    search::{candidates, library_path},
};
use crate::driver_api::{
    CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY,
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, CUDA_ERROR_SYSTEM_NOT_READY, CUresult,
};

/// The time that all the candidate libraries have, together.
struct TimeLimit {
    start: Instant,
    total: Duration,
}

impl TimeLimit {
    fn remaining(&self) -> Duration {
        self.total.saturating_sub(self.start.elapsed())
    }
}

/// The result for one library.
struct Answer {
    found: Probe,
    /// The driver's error code, if it gave one.
    error_code: Option<CUresult>,
}

impl Answer {
    fn without_code(found: Probe) -> Self {
        Self {
            found,
            error_code: None,
        }
    }
}

/// Asks one library, wherever it is.
pub fn probe_library(executable: &Path, library: &Path, timeout: Duration) -> Probe {
    ask_library(
        executable,
        library,
        &TimeLimit {
            start: Instant::now(),
            total: timeout,
        },
    )
    .found
}

/// Finds the driver and its devices, taking no longer than `timeout`.
///
/// Each candidate library is tried in a child of its own, since two drivers cannot share a process.
pub fn probe(executable: &Path, timeout: Duration) -> Probe {
    let time_limit = TimeLimit {
        start: Instant::now(),
        total: timeout,
    };
    // A link stub or a refused forward-compatibility library may hide a working driver, so the
    // search goes on past them. If it finds nothing better, a refusal is reported before a stub.
    let mut fallback = Probe::default();
    for library in candidates() {
        let asked = Instant::now();
        let Answer { found, error_code } = ask_library(executable, &library, &time_limit);
        tracing::debug!(
            library = %library.display(),
            state = ?found.state,
            problem = found.problem.as_deref(),
            elapsed = ?asked.elapsed(),
            "probed a driver library"
        );
        if found.state == State::NoDriver {
            continue;
        }
        match error_code {
            Some(CUDA_ERROR_STUB_LIBRARY) if fallback.state == State::NoDriver => fallback = found,
            Some(CUDA_ERROR_STUB_LIBRARY) => {}
            Some(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) => fallback = found,
            _ => return found,
        }
    }
    fallback
}

fn ask_library(executable: &Path, library: &Path, time_limit: &TimeLimit) -> Answer {
    let found = Probe {
        source: Some("libcuda".into()),
        library: Some(library.display().to_string()),
        ..Probe::default()
    };
    let mut child = match start_child(executable, library) {
        Ok(child) => child,
        Err(error) => return not_started(found, &error),
    };
    let answer = match listen_to(&mut child) {
        Ok(messages) => wait_for_answer(found, &messages, time_limit),
        Err(error) => not_started(found, &error),
    };
    // A child that is stuck in the driver may never exit, so another thread waits for it.
    let _ = child.kill();
    let _ = thread::Builder::new().spawn(move || child.wait());
    answer
}

fn not_started(found: Probe, error: &io::Error) -> Answer {
    let mut problem = format!("the probe could not be started: {error}");
    if error.kind() == io::ErrorKind::WouldBlock {
        problem.push_str("; raise the limit on processes (`ulimit -u`)");
    }
    Answer::without_code(broken(found, problem))
}

/// A pipe cannot be read with a timeout, but a channel can.
fn listen_to(child: &mut Child) -> io::Result<Receiver<Message>> {
    let (sender, messages) = mpsc::channel();
    if let Some(output) = child.stdout.take() {
        thread::Builder::new().spawn(move || forward_messages(output, sender))?;
    }
    Ok(messages)
}

fn start_child(executable: &Path, library: &Path) -> io::Result<Child> {
    Command::new(executable)
        .arg(CHILD_ARGUMENT)
        .env(
            "LD_LIBRARY_PATH",
            std::env::join_paths(library_path()).unwrap_or_default(),
        )
        .arg(library)
        .env_remove(HIDDEN_VARIABLE)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
}

fn forward_messages(output: ChildStdout, sender: Sender<Message>) {
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        // A line that is not a message is empty, or was printed by the driver.
        let Ok(message) = serde_json::from_slice::<Message>(&line) else {
            continue;
        };
        if sender.send(message).is_err() {
            return;
        }
    }
}

/// Fills in `found` from the child's messages, until it sends a final one, dies or takes too long.
fn wait_for_answer(
    mut found: Probe,
    messages: &Receiver<Message>,
    time_limit: &TimeLimit,
) -> Answer {
    loop {
        let message = match messages.recv_timeout(time_limit.remaining()) {
            Ok(message) => message,
            Err(error) => {
                let problem = explain_silence(error, time_limit);
                return Answer::without_code(broken(found, problem));
            }
        };
        match message {
            Message::Opened(path) => found.library = Some(path),
            Message::Version(version) => found.cuda = Some(version),
            Message::Absent => return Answer::without_code(Probe::default()),
            Message::Failed(code) => {
                return Answer {
                    found: with_driver_error(found, code),
                    error_code: Some(code),
                };
            }
            Message::Devices(devices) => {
                found.state = if devices.is_empty() {
                    State::NoDevice
                } else {
                    State::Ready
                };
                found.devices = devices;
                return Answer::without_code(found);
            }
        }
    }
}

fn explain_silence(error: RecvTimeoutError, time_limit: &TimeLimit) -> String {
    match error {
        RecvTimeoutError::Timeout => {
            let seconds = time_limit.total.as_secs_f32();
            format!("the driver gave no answer in {seconds} s (GPUENV_PROBE_TIMEOUT)")
        }
        RecvTimeoutError::Disconnected => "the driver crashed".into(),
    }
}

fn with_driver_error(found: Probe, code: CUresult) -> Probe {
    match code {
        CUDA_ERROR_NO_DEVICE => Probe {
            state: State::NoDevice,
            ..found
        },
        CUDA_ERROR_STUB_LIBRARY => {
            let library = found.library.as_deref().unwrap_or("it");
            let problem = format!("{library} is NVIDIA's link stub, not a driver");
            Probe {
                state: State::Stub,
                cuda: None,
                problem: Some(problem),
                ..found
            }
        }
        _ => {
            let cause = likely_cause(code);
            broken(found, format!("the driver gave error {code}: {cause}"))
        }
    }
}

fn likely_cause(code: CUresult) -> &'static str {
    match code {
        CUDA_ERROR_SYSTEM_NOT_READY => "the system is not ready; is the fabric manager running?",
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "the library and the kernel module differ in version; a reboot usually mends that"
        }
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "this card does not allow a forward-compatibility library"
        }
        _ => "it could not be initialised",
    }
}

fn broken(found: Probe, problem: String) -> Probe {
    Probe {
        state: State::Broken,
        problem: Some(problem),
        ..found
    }
}
