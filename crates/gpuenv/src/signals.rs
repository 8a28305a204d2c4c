//! Ctrl-C, SIGTERM and a closed terminal: exit at once, unless a transaction has to undo itself.

use std::{
    path::{Path, PathBuf},
    thread,
};

use gpuenv_engine::Error;

use crate::ui;

/// Downloads may still be adding files to a cache while it is removed.
const REMOVAL_ATTEMPTS: usize = 10;

fn on_signal(json: bool, temporary_cache: Option<&Path>) {
    let may_exit = gpuenv_store::interrupt::request();
    if !may_exit {
        return;
    }
    if let Some(cache) = temporary_cache {
        for _ in 0..REMOVAL_ATTEMPTS {
            if gpuenv_store::remove_tree(cache).is_ok() {
                break;
            }
        }
    }
    std::process::exit(ui::report_error(&Error::interrupted(), json).into());
}

#[cfg(unix)]
pub(crate) fn watch(json: bool, temporary_cache: Option<PathBuf>) {
    use signal_hook::{
        consts::{SIGHUP, SIGINT, SIGTERM},
        iterator::Signals,
    };

    let mut watched = vec![SIGINT, SIGTERM];
    if !is_under_nohup() {
        watched.push(SIGHUP);
    }
    if let Ok(mut signals) = Signals::new(watched) {
        // The pool has left room for this thread.
        let _ = thread::Builder::new().spawn(move || {
            for _ in signals.forever() {
                on_signal(json, temporary_cache.as_deref());
            }
        });
    }
}

#[cfg(unix)]
fn is_under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(not(unix))]
pub fn watch(json: bool, temporary_cache: Option<PathBuf>) {
    use std::sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    };

    let raised = Arc::new(AtomicBool::new(false));
    if signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&raised)).is_ok() {
        let _ = thread::Builder::new().spawn(move || {
            while !raised.load(Ordering::Relaxed) {
                thread::sleep(std::time::Duration::from_millis(50));
            }
            on_signal(json, temporary_cache.as_deref());
        });
    }
}
