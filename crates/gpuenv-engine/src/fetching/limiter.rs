//! Decides how many packages are fetched at once.
//!
//! Many are best while the network or the disk is the limit. Few are best while the cores are,
//! since decoders that take turns on a core evict each other's data from its caches.

use std::{
    ops::RangeInclusive,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// Enough to hide a distant server's latency even on two cores.
const MOST_ON_FEW_CORES: usize = 8;
const MOST: usize = 16;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(25);
/// The share of the cores' time from which they count as the limit.
const BUSY_SHARE: f64 = 0.7;

pub(super) struct DownloadLimiter {
    cores: usize,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// How many jobs may run at once.
    limit: usize,
    finished: usize,
    sampled_at: Instant,
    processor_time_then: Duration,
}

impl DownloadLimiter {
    pub(super) fn new(cores: usize) -> Self {
        let state = State {
            limit: *limits(cores).start(),
            finished: 0,
            sampled_at: Instant::now(),
            processor_time_then: processor_time(),
        };
        Self {
            cores,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub(super) fn threads(&self) -> usize {
        *limits(self.cores).end()
    }

    /// Runs the job at `position` in the queue once there is room. Every earlier one must run too.
    pub(super) fn run<T>(&self, position: usize, job: impl FnOnce() -> T) -> T {
        self.wait_for_room(position);
        let outcome = job();
        self.lock().finished += 1;
        self.changed.notify_all();
        outcome
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for_room(&self, position: usize) {
        let mut state = self.lock();
        loop {
            if state.sampled_at.elapsed() >= SAMPLE_INTERVAL {
                self.follow_load(&mut state);
            }
            if position < state.finished + state.limit {
                return;
            }
            let woken = self.changed.wait_timeout(state, SAMPLE_INTERVAL);
            let (guard, _) = woken.unwrap_or_else(PoisonError::into_inner);
            state = guard;
        }
    }

    fn follow_load(&self, state: &mut State) {
        let processor_time = processor_time();
        let used = processor_time.saturating_sub(state.processor_time_then);
        let busy_cores = used.div_duration_f64(state.sampled_at.elapsed());
        state.limit = next_limit(state.limit, self.cores, busy_cores);
        state.sampled_at = Instant::now();
        state.processor_time_then = processor_time;
        self.changed.notify_all();
    }
}

fn limits(cores: usize) -> RangeInclusive<usize> {
    let most = cores.clamp(MOST_ON_FEW_CORES, MOST);
    most.min(cores + 1)..=most
}

fn next_limit(limit: usize, cores: usize, busy_cores: f64) -> usize {
    let cores_are_the_limit = busy_cores >= BUSY_SHARE * cores as f64;
    let next = if cores_are_the_limit {
        limit - 1
    } else {
        limit + 1
    };
    let (fewest, most) = limits(cores).into_inner();
    next.clamp(fewest, most)
}

#[cfg(unix)]
fn processor_time() -> Duration {
    use rustix::time::{ClockId, clock_gettime};
    clock_gettime(ClockId::ProcessCPUTime)
        .try_into()
        .unwrap_or_default()
}

/// The cores never count as the limit.
#[cfg(not(unix))]
fn processor_time() -> Duration {
    Duration::ZERO
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn the_limit_follows_the_load_within_its_bounds() {
        let settled =
            |cores, start, load| (0..20).fold(start, |limit, _| next_limit(limit, cores, load));
        assert_eq!(settled(2, 3, 0.3), 8);
        assert_eq!(settled(2, 8, 1.9), 3);
        assert_eq!(settled(64, 16, 60.0), 16);
    }

    #[test]
    fn jobs_that_wait_let_the_others_start() {
        let limiter = &DownloadLimiter::new(2);
        let all_running = &Barrier::new(limiter.threads());
        let leaders = std::thread::scope(|scope| {
            let job = |position| {
                scope.spawn(move || limiter.run(position, || all_running.wait().is_leader()))
            };
            let jobs: Vec<_> = (0..limiter.threads()).map(job).collect();
            jobs.into_iter()
                .map(|job| usize::from(job.join().unwrap()))
                .sum::<usize>()
        });
        assert_eq!(leaders, 1);
        assert_eq!(limiter.lock().finished, 8);
    }
}
