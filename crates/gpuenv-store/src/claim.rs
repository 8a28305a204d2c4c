//! Locks for file systems that have none, such as NFS without a lock daemon.
//!
//! A *claim* is a file that is made by an atomic creation, and names its holder. The system does not
//! release it when the holder dies, so whoever finds a dead holder's claim takes it away.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, SystemTime},
};

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    disk,
    interrupt::{CleanUp, CleanUpKind},
    this_machine,
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A holder touches its claim this often, since another host cannot see its process.
const HEARTBEAT: Duration = Duration::from_secs(20);
/// How long such a holder may be silent. This allows for clocks that differ.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// How long it can take to write a holder's name, or to take a dead claim away.
const A_MOMENT: Duration = Duration::from_secs(10);

pub struct Claim {
    _release: CleanUp,
}

impl Claim {
    /// Returns `None` if a living process has the claim on `base`.
    pub fn try_exclusive(base: &Path) -> io::Result<Option<Self>> {
        let path = base.with_added_extension("claim");
        loop {
            match Self::create(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    if !remove_if_dead(&path) {
                        return Ok(None);
                    }
                }
                outcome => return outcome.map(Some),
            }
        }
    }

    /// Waits until nobody else has an exclusive or a shared claim on `base`.
    pub fn exclusive(base: &Path, before_waiting: impl FnOnce()) -> io::Result<Self> {
        // The claim is given back between looks, so that a reader can take a second share.
        poll(before_waiting, || {
            Ok(Self::try_exclusive(base)?.filter(|_| !has_readers(base)))
        })
    }

    /// Waits until nobody has the exclusive claim on `base`.
    pub fn shared(base: &Path, before_waiting: impl FnOnce()) -> io::Result<Self> {
        let _others_kept_out = poll(before_waiting, || Self::try_exclusive(base))?;
        let unique = xxh3_64(new_holder().as_bytes());
        Self::create(&base.with_added_extension(format!("reader-{unique:x}")))
    }

    fn create(path: &Path) -> io::Result<Self> {
        let holder = new_holder();
        let mut file = File::create_new(path)?;
        // The sync is what shows its content to other hosts.
        let written = file
            .write_all(holder.as_bytes())
            .and_then(|()| file.sync_data());
        written.inspect_err(|_| drop(fs::remove_file(path)))?;

        let (keep_beating, stopped) = mpsc::channel::<()>();
        let _ = thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
            }
        });
        let path = path.to_owned();
        let release = CleanUp::register(CleanUpKind::LockFile, move || {
            drop(keep_beating);
            // The claim may have left with its folder, and another be in its place.
            if fs::read_to_string(&path).is_ok_and(|found| found == holder) {
                let _ = fs::remove_file(path);
            }
        });
        Ok(Self { _release: release })
    }
}

fn poll(
    before_waiting: impl FnOnce(),
    attempt: impl Fn() -> io::Result<Option<Claim>>,
) -> io::Result<Claim> {
    let mut before_waiting = Some(before_waiting);
    loop {
        if let Some(claim) = attempt()? {
            return Ok(claim);
        }
        if let Some(announce) = before_waiting.take() {
            announce();
        }
        thread::sleep(POLL_INTERVAL);
    }
}

fn has_readers(base: &Path) -> bool {
    let start = base.with_added_extension("reader-");
    let is_readers = |path: &PathBuf| {
        path.to_string_lossy()
            .starts_with(&*start.to_string_lossy())
    };
    disk::entries(base.parent().unwrap_or(base))
        .map(|entry| entry.path())
        .filter(is_readers)
        .any(|path| !remove_if_dead(&path))
}

/// Three lines: the process's id, where that id means this process, and what makes the text unique.
fn new_holder() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    let table = process_table().unwrap_or_default();
    format!(
        "{}\n{table}\n{} {count}\n",
        std::process::id(),
        jiff::Timestamp::now()
    )
}

/// Containers on one host each have their own table of processes.
fn process_table() -> Option<String> {
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!(
        "{} {}",
        this_machine::boot_id()?,
        namespace.display()
    ))
}

fn age_of(path: &Path) -> Duration {
    let time = fs::metadata(path).and_then(|metadata| metadata.modified());
    time.ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default()
}

fn is_dead(path: &Path, holder: &str) -> bool {
    match Vec::from_iter(holder.lines())[..] {
        [id, table, _] if process_table().is_some_and(|own| own == table) => {
            !Path::new("/proc").join(id).exists()
        }
        [_, _, _] => age_of(path) > LONGEST_SILENCE,
        _ => age_of(path) > A_MOMENT,
    }
}

/// Returns whether the claim is gone.
fn remove_if_dead(path: &Path) -> bool {
    let read = || fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let holder = match read() {
        Ok(holder) => holder,
        Err(error) => return error.kind() == io::ErrorKind::NotFound,
    };
    if !is_dead(path, &holder) {
        return false;
    }
    // Of several who find the same dead claim, one may remove it. Another might remove the next.
    let permit = path.with_file_name(format!(".gpuenv-lock-{:x}", xxh3_64(holder.as_bytes())));
    if File::create_new(&permit).is_err() {
        if age_of(&permit) > A_MOMENT {
            let _ = fs::remove_file(&permit);
        }
        return false;
    }
    let is_gone = read().is_ok_and(|found| found == holder) && fs::remove_file(path).is_ok();
    let _ = fs::remove_file(permit);
    is_gone
}
