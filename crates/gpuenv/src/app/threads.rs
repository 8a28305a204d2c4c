//! Starts the pool of threads that the libraries share, within the system's limit on processes.
//!
//! Left to itself, rayon starts a thread for each core and panics if one is refused. That happens
//! on a cluster's login node, where there may be more cores than one user may have processes.

use std::{
    env, io,
    num::NonZeroUsize,
    sync::mpsc::{self, Sender},
    thread::{self, JoinHandle},
};

use gpuenv_engine::{Error, ErrorCode, Result};
use rayon::{ThreadBuilder, ThreadPoolBuilder};

/// The room that the pool leaves for signals, the probe, the network, link scripts and pip.
const SPARE_THREADS: usize = 10;
/// Under a tight limit, the pool takes one in so many of the threads beyond the spare ones.
const SHARE_UNDER_A_LIMIT: usize = 4;

/// The size that rayon would give the pool.
pub(crate) fn usual_count() -> usize {
    let chosen = env::var("RAYON_NUM_THREADS").ok();
    chosen
        .and_then(|text| text.parse::<NonZeroUsize>().ok())
        .or_else(|| thread::available_parallelism().ok())
        .map_or(1, usize::from)
        .min(rayon::max_num_threads())
}

/// No other thread may then use the pool, because this one serves it only for its own work.
pub(crate) fn use_only_this_one() -> Result<()> {
    let pool = ThreadPoolBuilder::new().num_threads(1).use_current_thread();
    pool.build_global().map_err(no_threads)
}

/// The threads are started first and counted, because the pool can be built only once.
pub(crate) fn start_pool(wanted: usize) -> Result<()> {
    let mut threads = Vec::new();
    let mut size = wanted;
    while threads.len() < wanted + SPARE_THREADS {
        match IdleThread::start() {
            Ok(thread) => threads.push(thread),
            Err(refusal) if threads.len() <= SPARE_THREADS => return Err(no_threads(refusal)),
            Err(_) => {
                size = (threads.len() - SPARE_THREADS).div_ceil(SHARE_UNDER_A_LIMIT);
                break;
            }
        }
    }
    release(threads.split_off(size));
    tracing::debug!(wanted, size, "started the pool of threads");
    ThreadPoolBuilder::new()
        .num_threads(size)
        .spawn_handler(|worker| {
            let thread = &threads[worker.index()];
            let sent = thread.work.send(worker);
            sent.map_err(|_| io::Error::other("a thread has ended"))
        })
        .build_global()
        .map_err(no_threads)
}

/// A thread that waits to become one of the pool's.
struct IdleThread {
    work: Sender<ThreadBuilder>,
    handle: JoinHandle<()>,
}

impl IdleThread {
    fn start() -> io::Result<Self> {
        let (work, inbox) = mpsc::channel::<ThreadBuilder>();
        let handle = thread::Builder::new().spawn(move || {
            if let Ok(worker) = inbox.recv() {
                worker.run();
            }
        })?;
        Ok(Self { work, handle })
    }
}

/// Returns when the threads have ended, so that others can be started in their place.
fn release(threads: Vec<IdleThread>) {
    // Each thread ends as its sender is dropped.
    let handles: Vec<_> = threads.into_iter().map(|thread| thread.handle).collect();
    for handle in handles {
        let _ = handle.join();
    }
}

fn no_threads(cause: impl std::fmt::Display) -> Error {
    let needed = SPARE_THREADS + 2;
    Error::new(ErrorCode::Io, format!("could not start a thread: {cause}")).hint(format!(
        "gpuenv needs room for {needed} processes; raise `ulimit -u`, or the container's limit"
    ))
}
