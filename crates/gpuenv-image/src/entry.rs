//! A file, folder or link of an image, and where its bytes are.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
};

/// The time of whatever has no time of its own: 1980-01-02, since zip files can hold no earlier year.
pub const FIXED_TIME: u32 = 315_619_200;

#[derive(Debug, Clone)]
pub struct Entry {
    /// From the image's root, without a leading `/`.
    pub path: String,
    pub kind: Kind,
    pub mode: u32,
    pub modified: u32,
    /// The user's and the group's numbers.
    pub owner: (u32, u32),
}

#[derive(Debug, Clone)]
pub enum Kind {
    Folder,
    Link(String),
    File(Content),
}

#[derive(Debug, Clone)]
pub enum Content {
    /// A part of a file on this machine.
    OnDisk {
        path: PathBuf,
        offset: u64,
        size: u64,
    },
    Bytes(Vec<u8>),
}

impl Entry {
    /// One that root owns and anybody may read.
    pub fn new(path: impl Into<String>, kind: Kind) -> Self {
        let mode = match kind {
            Kind::Folder => 0o755,
            Kind::Link(_) => 0o777,
            Kind::File(_) => 0o644,
        };
        Self {
            path: path.into(),
            kind,
            mode,
            modified: FIXED_TIME,
            owner: (0, 0),
        }
    }

    pub fn size(&self) -> u64 {
        match &self.kind {
            Kind::File(Content::OnDisk { size, .. }) => *size,
            Kind::File(Content::Bytes(bytes)) => bytes.len() as u64,
            Kind::Folder | Kind::Link(_) => 0,
        }
    }
}

impl Content {
    /// The file is open only from the first read to the last, so any number of readers may exist.
    pub(crate) fn reader<'a>(&'a self, progress: crate::Progress<'a>) -> impl Read + 'a {
        ContentReader {
            content: self,
            file: None,
            position: 0,
            progress,
        }
    }
}

struct ContentReader<'a> {
    content: &'a Content,
    file: Option<File>,
    position: u64,
    progress: crate::Progress<'a>,
}

impl Read for ContentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match self.content {
            Content::Bytes(bytes) => (&bytes[self.position as usize..]).read(buffer)?,
            Content::OnDisk { size, .. } if self.position == *size || buffer.is_empty() => 0,
            Content::OnDisk { path, offset, size } => {
                let mut file = match self.file.take() {
                    Some(file) => file,
                    None => {
                        let mut file = File::open(path)?;
                        file.seek(SeekFrom::Start(*offset))?;
                        file
                    }
                };
                let length = file.by_ref().take(size - self.position).read(buffer)?;
                if length == 0 {
                    return Err(io::Error::other(format!(
                        "{} has become shorter",
                        path.display()
                    )));
                }
                self.file = (self.position + (length as u64) < *size).then_some(file);
                length
            }
        };
        self.position += length as u64;
        (self.progress)(length as u64);
        Ok(length)
    }
}
