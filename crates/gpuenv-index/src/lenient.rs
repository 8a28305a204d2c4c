//! The types of a record's fields, which accept every form in which channels write them.

use std::{borrow::Cow, fmt, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};

/// Most lists of dependencies fit in this many items.
const USUAL_LIST_LENGTH: usize = 16;

/// A string, borrowed from the input where that is possible. Null is the empty string.
#[derive(Debug, Default)]
pub(crate) struct Text<'a>(Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Text::default())
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Text(Cow::Owned(text.to_owned())))
    }
}

/// A list of strings. A single string is a list of one, and null is the empty list.
#[derive(Debug, Default)]
pub(crate) struct Texts<'a> {
    pub items: Vec<Text<'a>>,
}

impl Texts<'_> {
    /// The items, with spaces between them.
    pub(crate) fn joined(&self) -> Cow<'_, str> {
        match &self.items[..] {
            [] => Cow::Borrowed(""),
            [only] => Cow::Borrowed(only),
            several => {
                let items: Vec<&str> = several.iter().map(Deref::deref).collect();
                Cow::Owned(items.join(" "))
            }
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Texts<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextsVisitor)
    }
}

struct TextsVisitor;

impl<'de> Visitor<'de> for TextsVisitor {
    type Value = Texts<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of strings")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Texts::default())
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        let only = Text(Cow::Borrowed(text));
        Ok(Texts { items: vec![only] })
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        let only = Text(Cow::Owned(text.to_owned()));
        Ok(Texts { items: vec![only] })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::with_capacity(USUAL_LIST_LENGTH);
        while let Some(text) = sequence.next_element::<Text<'de>>()? {
            items.push(text);
        }
        Ok(Texts { items })
    }
}

/// A whole number, however it is written. Null, a negative number and other text are zero.
#[derive(Debug, Default)]
pub(crate) struct Number {
    pub value: u64,
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = deserializer.deserialize_any(NumberVisitor)?;
        Ok(Self { value })
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(0)
    }

    fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
        Ok(number)
    }

    fn visit_i64<E>(self, number: i64) -> Result<u64, E> {
        Ok(number.max(0) as u64)
    }

    fn visit_f64<E>(self, number: f64) -> Result<u64, E> {
        Ok(number as u64)
    }

    fn visit_str<E>(self, text: &str) -> Result<u64, E> {
        Ok(text.parse().unwrap_or(0))
    }
}

/// A digest of `N` bytes, in hexadecimal, as bytes or as a list of numbers. Null and the empty
/// string mean none.
#[derive(Debug, Default)]
pub struct Digest<const N: usize> {
    bytes: Option<[u8; N]>,
}

impl<const N: usize> Digest<N> {
    /// The digest, or no bytes if there is none.
    pub fn as_slice(&self) -> &[u8] {
        match &self.bytes {
            Some(bytes) => bytes.as_slice(),
            None => &[],
        }
    }
}

impl<'de, const N: usize> Deserialize<'de> for Digest<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = deserializer.deserialize_any(DigestVisitor::<N>)?;
        Ok(Self { bytes })
    }
}

struct DigestVisitor<const N: usize>;

impl<'de, const N: usize> Visitor<'de> for DigestVisitor<N> {
    type Value = Option<[u8; N]>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a digest")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        if text.is_empty() {
            return Ok(None);
        }
        let mut digest = [0; N];
        // A malformed digest is an error, because taking it for none would switch verification off.
        if hex::decode_to_slice(text, &mut digest).is_err() {
            let digits = N * 2;
            let message = format!("a digest is not {digits} hexadecimal digits");
            return Err(E::custom(message));
        }
        Ok(Some(digest))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut bytes = Vec::with_capacity(N);
        while let Some(byte) = sequence.next_element()? {
            bytes.push(byte);
        }
        self.visit_bytes(&bytes)
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        match <[u8; N]>::try_from(bytes) {
            Ok(digest) => Ok(Some(digest)),
            Err(_) => Err(E::invalid_length(bytes.len(), &self)),
        }
    }
}
