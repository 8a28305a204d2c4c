//! Numbers strings, so that a block stores each only once.

use rustc_hash::FxHashMap;

/// Gives each distinct string a position, in the order in which they are first seen.
#[derive(Default)]
pub(crate) struct Interner {
    positions: FxHashMap<Box<str>, u32>,
}

impl Interner {
    /// Returns the string's position, and adds the string if it is new.
    pub(crate) fn intern(&mut self, text: &str) -> u32 {
        if let Some(position) = self.positions.get(text) {
            return *position;
        }
        let position = self.positions.len() as u32;
        self.positions.insert(text.into(), position);
        position
    }

    pub(crate) fn count(&self) -> usize {
        self.positions.len()
    }

    /// Every string, at its position.
    pub(crate) fn table(&self) -> Vec<&str> {
        let mut table = vec![""; self.positions.len()];
        for (text, position) in &self.positions {
            table[*position as usize] = text;
        }
        table
    }
}
