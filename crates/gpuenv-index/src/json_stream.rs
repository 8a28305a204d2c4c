//! Walks a JSON document that is too large to hold in memory.
//!
//! The caller steps through the large objects member by member. serde_json parses each small value
//! in place in a buffer, so that strings can be borrowed from there.

use std::io::Read;

use serde::{Deserialize, de::IgnoredAny};

use crate::{error::RepodataError, lenient::Text};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const GIB: u64 = 1024 * MIB as u64;

/// The least that is asked of the reader at a time.
pub(crate) const CHUNK_SIZE: usize = 256 * KIB;
/// A number that is cut off by the end of the buffer would parse, but wrongly. So the buffer is
/// refilled before a value is parsed with fewer bytes than this ahead.
const MIN_BYTES_AHEAD: usize = 512;

// These limits keep a faulty or hostile channel from using up memory, time or the stack.
const MAX_VALUE_SIZE: usize = 16 * MIB;
const MAX_DOCUMENT_SIZE: u64 = 8 * GIB;
const MAX_NESTING: usize = 64;

/// A value, and the number of bytes that it took.
pub(crate) struct Parsed<T> {
    pub value: T,
    pub length: usize,
}

/// Parses the value that `bytes` start with, and ignores what follows it.
pub(crate) fn parse_first<'a, T: Deserialize<'a>>(
    bytes: &'a [u8],
) -> serde_json::Result<Parsed<T>> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<T>();
    let value = match values.next() {
        Some(result) => result?,
        // There is only white space. Parsing nothing gives the end-of-input error that this needs.
        None => serde_json::from_slice(b"")?,
    };
    Ok(Parsed {
        value,
        length: values.byte_offset(),
    })
}

pub(crate) struct JsonStream<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The index in `buffer` of the next byte to read.
    position: usize,
    /// How many bytes of the document came before those in `buffer`.
    discarded: u64,
}

impl<R: Read> JsonStream<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            position: 0,
            discarded: 0,
        }
    }

    /// An error at the current position.
    pub(crate) fn invalid(&self, cause: impl Into<String>) -> RepodataError {
        RepodataError::Invalid {
            position: self.discarded + self.position as u64,
            cause: cause.into(),
        }
    }

    /// Skips white space and returns the next byte, which stays unread. `None` is the end.
    pub(crate) fn peek(&mut self) -> Result<Option<u8>, RepodataError> {
        loop {
            while let Some(&byte) = self.buffer.get(self.position) {
                if !byte.is_ascii_whitespace() {
                    return Ok(Some(byte));
                }
                self.position += 1;
            }
            if !self.refill()? {
                return Ok(None);
            }
        }
    }

    /// Reads one value with `parse`, which is given the bytes ahead and returns how many it used.
    ///
    /// If the bytes end too soon, `parse` is called again with more. It must therefore have no
    /// effect unless it succeeds.
    pub(crate) fn read_value(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> serde_json::Result<usize>,
    ) -> Result<(), RepodataError> {
        loop {
            if self.buffer.len() - self.position < MIN_BYTES_AHEAD {
                self.refill()?;
            }
            let error = match parse(&self.buffer[self.position..]) {
                Ok(length) => {
                    self.check_limits(&self.buffer[self.position..][..length])?;
                    self.position += length;
                    return Ok(());
                }
                Err(error) => error,
            };
            let can_retry = error.is_eof() && self.refill()?;
            if !can_retry {
                return Err(self.invalid(message_without_position(&error)));
            }
        }
    }

    fn check_limits(&self, value: &[u8]) -> Result<(), RepodataError> {
        if value.len() > MAX_VALUE_SIZE {
            return Err(self.too_large());
        }
        // Counting is much faster than following strings, and settles it for any real record.
        if count_opening_brackets(value) > MAX_NESTING && nesting_of(value) > MAX_NESTING {
            return Err(self.too_deep());
        }
        Ok(())
    }

    fn too_large(&self) -> RepodataError {
        let limit = MAX_VALUE_SIZE / MIB;
        self.invalid(format!("one value is larger than the limit of {limit} MiB"))
    }

    fn too_deep(&self) -> RepodataError {
        self.invalid(format!("it nests deeper than the limit of {MAX_NESTING}"))
    }

    /// Reads an object. `read_member` is given each key, and must read or skip that key's value.
    pub(crate) fn read_object(
        &mut self,
        mut read_member: impl FnMut(&mut Self, &str) -> Result<(), RepodataError>,
    ) -> Result<(), RepodataError> {
        // One string serves for all keys, of which there can be a million.
        let mut key = String::new();
        self.read_sequence(b'{', b'}', |stream| {
            stream.read_key(&mut key)?;
            read_member(stream, &key)
        })
    }

    /// Passes over one value. A large object or array is never in memory as a whole.
    pub(crate) fn skip_value(&mut self) -> Result<(), RepodataError> {
        self.skip_nested_value(0)
    }

    fn skip_nested_value(&mut self, depth: usize) -> Result<(), RepodataError> {
        match self.peek()? {
            Some(b'{' | b'[') if depth >= MAX_NESTING => Err(self.too_deep()),
            Some(b'{') => self.read_object(|stream, _key| stream.skip_nested_value(depth + 1)),
            Some(b'[') => {
                self.read_sequence(b'[', b']', |stream| stream.skip_nested_value(depth + 1))
            }
            _ => self.read_value(|bytes| Ok(parse_first::<IgnoredAny>(bytes)?.length)),
        }
    }

    /// Reads a member's key into `key`, and the colon after it.
    fn read_key(&mut self, key: &mut String) -> Result<(), RepodataError> {
        self.read_value(|bytes| {
            let text = parse_first::<Text<'_>>(bytes)?;
            key.clear();
            key.push_str(&text.value);
            Ok(text.length)
        })?;
        self.expect(b':')
    }

    /// Reads items that stand between two brackets and are separated by commas.
    fn read_sequence(
        &mut self,
        open: u8,
        close: u8,
        mut read_item: impl FnMut(&mut Self) -> Result<(), RepodataError>,
    ) -> Result<(), RepodataError> {
        self.expect(open)?;
        if self.accept(close)? {
            return Ok(());
        }
        loop {
            read_item(self)?;
            if !self.accept(b',')? {
                return self.expect(close);
            }
        }
    }

    /// Reads the byte if it comes next, and returns whether it did.
    fn accept(&mut self, byte: u8) -> Result<bool, RepodataError> {
        let is_next = self.peek()? == Some(byte);
        if is_next {
            self.position += 1;
        }
        Ok(is_next)
    }

    /// Reads the byte, which must come next.
    fn expect(&mut self, byte: u8) -> Result<(), RepodataError> {
        if self.accept(byte)? {
            Ok(())
        } else {
            Err(self.invalid(format!("expected `{}`", char::from(byte))))
        }
    }

    /// Drops the bytes that have been read and fetches more. Returns false at the end of the input.
    fn refill(&mut self) -> Result<bool, RepodataError> {
        self.buffer.drain(..self.position);
        self.discarded += self.position as u64;
        self.position = 0;
        if self.buffer.len() > MAX_VALUE_SIZE {
            return Err(self.too_large());
        }
        if self.discarded > MAX_DOCUMENT_SIZE {
            let limit = MAX_DOCUMENT_SIZE / GIB;
            return Err(self.invalid(format!("it is larger than the limit of {limit} GiB")));
        }
        // A long value is parsed anew after each refill. Doubling the buffer keeps those tries few.
        let wanted = CHUNK_SIZE.max(self.buffer.len());
        self.buffer.reserve(wanted);
        let mut chunk = self.reader.by_ref().take(wanted as u64);
        let fetched = chunk.read_to_end(&mut self.buffer)?;
        Ok(fetched > 0)
    }
}

fn count_opening_brackets(json: &[u8]) -> usize {
    // A sum that fits in a byte lets the compiler add many at once.
    let count_in = |chunk: &[u8]| -> u8 {
        let is_opening = |byte: &u8| u8::from(matches!(byte, b'[' | b'{'));
        chunk.iter().map(is_opening).sum()
    };
    json.chunks(128).map(count_in).map(usize::from).sum()
}

/// How many arrays and objects lie within one another in a valid JSON value.
fn nesting_of(json: &[u8]) -> usize {
    let mut depth: usize = 0;
    let mut deepest = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// serde_json counts lines from the start of the value, not of the document, which would mislead.
fn message_without_position(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    if let Some(position_start) = message.find(" at line ") {
        message.truncate(position_start);
    }
    message
}
