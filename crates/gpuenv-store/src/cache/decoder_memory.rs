//! Bounds the memory of the zstd decoders that run at once.
//!
//! A decoder's memory is its window: 8 MiB for most packages, and 128 MiB for some of the largest.

use std::{
    io::{self, BufRead, BufReader, Seek, Write},
    path::Path,
    sync::{Condvar, Mutex},
};

const SMALL_WINDOWS_LIMIT: u64 = 36 << 20;
const LARGE_WINDOWS_LIMIT: u64 = 128 << 20;
const LARGEST_SMALL_WINDOW: u64 = 16 << 20;
/// Data is assumed to grow this many times where a frame does not give its size.
const ASSUMED_EXPANSION: u64 = 8;
const BACKLOG_BUFFER_SIZE: usize = 128 << 10;

/// There are two budgets, so that one large window does not stop every other package.
pub(super) struct DecoderMemory {
    small_windows: Budget,
    large_windows: Budget,
}

struct Budget {
    limit: u64,
    in_use: Mutex<u64>,
    freed: Condvar,
}

/// The memory that one decoder needs. Once reserved, it is given back when this value is dropped.
pub(super) struct Window<'a> {
    budget: &'a Budget,
    size: u64,
    is_reserved: bool,
}

impl DecoderMemory {
    pub(super) fn new() -> Self {
        Self {
            small_windows: Budget::new(SMALL_WINDOWS_LIMIT),
            large_windows: Budget::new(LARGE_WINDOWS_LIMIT),
        }
    }

    /// The window for the zstd frame that starts with these bytes. It is not reserved yet.
    pub(super) fn window_for(&self, frame: &[u8], compressed_size: u64) -> Window<'_> {
        let content_size = match zstd::zstd_safe::get_frame_content_size(frame) {
            Ok(Some(size)) => size,
            _ => compressed_size.saturating_mul(ASSUMED_EXPANSION),
        };
        // A decoder touches no more of its window than the data fills.
        let size = content_size.min(declared_window_size(frame).unwrap_or(u64::MAX));
        let budget = if size <= LARGEST_SMALL_WINDOW {
            &self.small_windows
        } else {
            &self.large_windows
        };
        Window {
            budget,
            size: size.min(budget.limit),
            is_reserved: false,
        }
    }
}

/// A frame starts with four magic bytes and a byte of flags. Unless the frame is a single segment,
/// the upper five bits of the next byte give the window's size as a power of two.
fn declared_window_size(frame: &[u8]) -> Option<u64> {
    const SINGLE_SEGMENT_FLAG: u8 = 0x20;
    let [_, _, _, _, flags, window_descriptor, ..] = frame else {
        return None;
    };
    if flags & SINGLE_SEGMENT_FLAG != 0 {
        return None;
    }
    let exponent: u8 = 10 + (window_descriptor >> 3);
    Some(1 << exponent)
}

impl Budget {
    fn new(limit: u64) -> Self {
        Self {
            limit,
            in_use: Mutex::new(0),
            freed: Condvar::new(),
        }
    }
}

impl Window<'_> {
    /// Waits for the memory, and returns the bytes that arrived meanwhile.
    ///
    /// The download goes on during the wait, into a file in `folder`.
    pub(super) fn reserve(
        &mut self,
        download: &mut impl BufRead,
        folder: &Path,
    ) -> io::Result<Box<dyn BufRead>> {
        if self.try_reserve() {
            return Ok(Box::new(io::empty()));
        }
        let mut backlog = tempfile::tempfile_in(folder)?;
        loop {
            // A download that fails counts as ended here. The decoder meets the failure again.
            let chunk = download.fill_buf().unwrap_or_default();
            let length = chunk.len();
            if length == 0 {
                self.wait_and_reserve();
                break;
            }
            backlog.write_all(chunk)?;
            download.consume(length);
            if self.try_reserve() {
                break;
            }
        }
        backlog.rewind()?;
        let reader = BufReader::with_capacity(BACKLOG_BUFFER_SIZE, backlog);
        Ok(Box::new(reader))
    }

    fn try_reserve(&mut self) -> bool {
        if let Ok(mut in_use) = self.budget.in_use.lock()
            && self.fits_beside(*in_use)
        {
            *in_use += self.size;
            self.is_reserved = true;
        }
        self.is_reserved
    }

    fn wait_and_reserve(&mut self) {
        let budget = self.budget;
        let Ok(in_use) = budget.in_use.lock() else {
            return;
        };
        let waited = budget
            .freed
            .wait_while(in_use, |in_use| !self.fits_beside(*in_use));
        if let Ok(mut in_use) = waited {
            *in_use += self.size;
            self.is_reserved = true;
        }
    }

    fn fits_beside(&self, in_use: u64) -> bool {
        in_use + self.size <= self.budget.limit
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        if self.is_reserved
            && let Ok(mut in_use) = self.budget.in_use.lock()
        {
            *in_use -= self.size;
            self.budget.freed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Holds a window until it is first read.
    struct ReleasingReader<'a> {
        window: Option<Window<'a>>,
    }

    impl Read for ReleasingReader<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.window.take() {
                Some(_released) => (&b"second "[..]).read(buffer),
                None => Ok(0),
            }
        }
    }

    fn window(memory: &DecoderMemory, exponent: u8) -> Window<'_> {
        let frame = [0x28, 0xB5, 0x2F, 0xFD, 0, (exponent - 10) << 3];
        memory.window_for(&frame, 1 << 30)
    }

    #[test]
    fn a_download_goes_on_while_its_window_is_taken() {
        let memory = DecoderMemory::new();
        let mut holder = window(&memory, 27);
        assert!(holder.try_reserve());
        assert!(!window(&memory, 27).try_reserve());
        assert!(window(&memory, 23).try_reserve());

        let releasing = ReleasingReader {
            window: Some(holder),
        };
        let mut download = BufReader::new(b"first ".chain(releasing).chain(&b"third"[..]));
        let backlog = window(&memory, 27)
            .reserve(&mut download, &std::env::temp_dir())
            .unwrap();
        assert_eq!(io::read_to_string(backlog).unwrap(), "first second ");
        assert_eq!(io::read_to_string(download).unwrap(), "third");
    }
}
