//! The log that `-vv` writes to standard error.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

pub(crate) fn start() {
    // Other crates log URLs with their credentials, and the solver logs every decision.
    let own_crates = Targets::new().with_target("gpuenv", Level::DEBUG);
    let lines = fmt::layer()
        .with_timer(Seconds(std::time::Instant::now()))
        .with_writer(|| Redacted);
    tracing_subscriber::registry()
        .with(lines)
        .with(own_crates)
        .init();
}

/// The time since the start, to the millisecond.
struct Seconds(std::time::Instant);

impl fmt::time::FormatTime for Seconds {
    fn format_time(&self, writer: &mut fmt::format::Writer<'_>) -> std::fmt::Result {
        write!(writer, "{:8.3}s", self.0.elapsed().as_secs_f64())
    }
}

/// Standard error without credentials, whichever crate may have let one slip. It gets whole lines.
struct Redacted;

impl Write for Redacted {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = gpuenv_channel::redact(&String::from_utf8_lossy(line));
        // A log that cannot be written must not stop the command.
        let _ = io::stderr().write_all(text.as_bytes());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
