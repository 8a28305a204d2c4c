//! The spinner or bar that shows the engine's current activity.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use gpuenv_engine::Activity;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);
/// Quicker work does not say what it is looking for, which would only flicker.
const SHOW_AIM_AFTER: Duration = Duration::from_secs(1);
const SPINNER: &str = "{spinner:.cyan} {prefix}{wide_msg}";
const DOWNLOAD_BAR: &str = "{prefix} {bar:24.cyan/dim} {decimal_bytes}/{decimal_total_bytes}  \
                            {decimal_bytes_per_sec}  {eta} left  {wide_msg}";

#[derive(Default)]
pub(super) struct Progress {
    bar: Mutex<Option<ProgressBar>>,
    /// What the activity is looking for, until the spinner shows it.
    aim: Arc<Mutex<Option<String>>>,
}

impl Progress {
    pub(super) fn start(&self, activity: Activity) {
        let (template, length) = match activity {
            Activity::Downloading { bytes }
            | Activity::Packing { bytes }
            | Activity::Pushing { bytes }
            | Activity::Writing { bytes } => (DOWNLOAD_BAR, Some(bytes)),
            _ => (SPINNER, None),
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::stderr())
            .with_style(style.progress_chars("━╸─"))
            .with_prefix(label(activity));
        *lock(&self.aim) = None;
        keep_moving(&bar, Arc::clone(&self.aim));
        *self.slot() = Some(bar);
    }

    pub(super) fn set_aim(&self, aim: &str) {
        *lock(&self.aim) = Some(aim.to_owned());
    }

    pub(super) fn finish(&self) {
        if let Some(bar) = self.slot().take() {
            bar.finish_and_clear();
        }
    }

    /// The one that is being drawn, if any is.
    pub(super) fn bar(&self) -> Option<ProgressBar> {
        self.slot().clone()
    }

    fn slot(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        lock(&self.bar)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// indicatif's own ticker panics if no thread can be had. The bar then moves only with the work.
fn keep_moving(bar: &ProgressBar, aim: Arc<Mutex<Option<String>>>) {
    let bar = bar.downgrade();
    let _ = thread::Builder::new().spawn(move || {
        while let Some(bar) = bar.upgrade()
            && !bar.is_finished()
        {
            if bar.elapsed() >= SHOW_AIM_AFTER
                && let Some(aim) = lock(&aim).take()
            {
                bar.set_message(format!(": looking for {aim}"));
            }
            bar.tick();
            drop(bar);
            thread::sleep(TICK);
        }
    });
}

fn label(activity: Activity) -> &'static str {
    match activity {
        Activity::ReadingChannels => "Reading the channels",
        Activity::Solving => "Solving",
        Activity::Downloading { .. } => "Downloading",
        Activity::ChoosingWheels => "Choosing wheels",
        Activity::Installing => "Installing",
        Activity::Removing => "Removing",
        Activity::Examining => "Examining",
        Activity::Launching => "Launching",
        Activity::FetchingBase => "Reading the base image",
        Activity::Packing { .. } => "Packing",
        Activity::Pushing { .. } => "Pushing",
        Activity::Writing { .. } => "Writing",
    }
}
