//! A file that seeks without a system call.

use std::{
    fs::File,
    io::{
        Read, Seek, SeekFrom, {self},
    },
    os::unix::fs::FileExt,
};

/// Keeps its position in memory, and passes it with each read.
///
/// A library can hold tens of thousands of small headers, each of which takes a seek and a read.
/// This halves the system calls for them.
pub(crate) struct PositionedFile {
    file: File,
    position: u64,
}

impl PositionedFile {
    pub(crate) fn new(file: File) -> Self {
        Self { file, position: 0 }
    }
}

impl Read for PositionedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for PositionedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(_) => self.file.seek(to)?,
        };
        Ok(self.position)
    }
}
