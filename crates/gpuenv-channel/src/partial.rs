//! Keeps a copy of a download on disk, so that a later run can resume it.

use std::{
    fs::{File, OpenOptions},
    io::{
        Read, Write, {self},
    },
    path::Path,
};

/// The start of a file, as far as earlier runs have downloaded it.
pub(crate) struct PartialFile {
    reader: File,
    appender: File,
    pub length: u64,
}

impl PartialFile {
    /// Creates the file if there is none.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let appender = OpenOptions::new().create(true).append(true).open(path)?;
        let reader = File::open(path)?;
        let length = appender.metadata()?.len();
        Ok(Self {
            reader,
            appender,
            length,
        })
    }

    /// Reads the bytes on disk and then `rest`, which is appended to the file as it is read.
    pub(crate) fn followed_by<R: Read>(self, rest: R) -> impl Read {
        let copied_rest = CopyingReader {
            source: rest,
            copy: self.appender,
        };
        self.reader.take(self.length).chain(copied_rest)
    }
}

struct CopyingReader<R> {
    source: R,
    copy: File,
}

impl<R: Read> Read for CopyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..length])?;
        Ok(length)
    }
}
