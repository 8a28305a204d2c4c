//! Decides over how many connections one file is fetched.
//!
//! The number doubles for as long as the reader waits for the network and the file gets faster.
//! So a server that limits each connection gets several, and a full link or a busy processor one.

use std::time::Duration;

use crate::hosts::MAX_CONNECTIONS;

/// A reader that waits for less than this share of its time is itself the limit.
const WAITING_SHARE: f64 = 0.5;
/// More connections must raise the speed by this factor to be kept.
const WORTHWHILE_GAIN: f64 = 1.2;
/// How many samples pass between a try that did not help and the next.
const SAMPLES_BETWEEN_TRIES: u32 = 16;

/// A stretch of a download in which the number of connections did not change.
pub(crate) struct Sample {
    pub bytes: u64,
    pub duration: Duration,
    /// How much of the duration the reader had nothing to read.
    pub waited: Duration,
}

pub(crate) struct Pace {
    connections: usize,
    /// In bytes per second. It is set while twice the connections are on trial.
    speed_before: Option<f64>,
    samples_to_next_try: u32,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self {
            connections: 1,
            speed_before: None,
            samples_to_next_try: 0,
        }
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections
    }

    pub(crate) fn follow(&mut self, sample: &Sample) {
        let speed = sample.bytes as f64 / sample.duration.as_secs_f64();
        let before = self.speed_before.take();
        let waits = sample.waited.div_duration_f64(sample.duration) >= WAITING_SHARE;
        if before.is_some_and(|before| speed < before * WORTHWHILE_GAIN) {
            self.connections /= 2;
            self.samples_to_next_try = SAMPLES_BETWEEN_TRIES;
        } else if self.samples_to_next_try > 0 {
            self.samples_to_next_try -= 1;
        } else if waits && self.connections < MAX_CONNECTIONS {
            self.speed_before = Some(speed);
            self.connections *= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of connections after each of six samples.
    fn course(speed_with: impl Fn(u64) -> u64, waited_ms: u64) -> Vec<usize> {
        let mut pace = Pace::new();
        let step = |_| {
            pace.follow(&Sample {
                bytes: speed_with(pace.connections() as u64),
                duration: Duration::from_secs(1),
                waited: Duration::from_millis(waited_ms),
            });
            pace.connections()
        };
        (0..6).map(step).collect()
    }

    #[test]
    fn connections_are_added_only_while_they_help() {
        let each_limited = |connections| 25 * connections;
        assert_eq!(course(each_limited, 900), [2, 4, 8, 8, 8, 8]);
        assert_eq!(course(|_| 25, 900), [2, 1, 1, 1, 1, 1]);
        let link_of_50 = |connections| each_limited(connections).min(50);
        assert_eq!(course(link_of_50, 900), [2, 4, 2, 2, 2, 2]);
        assert_eq!(course(each_limited, 100), [1; 6]);
    }
}
