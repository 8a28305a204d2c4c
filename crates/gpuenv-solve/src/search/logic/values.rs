//! A set of a variable's values.

use std::ops::Range;

const BITS: usize = u64::BITS as usize;

/// A value beyond every real one. For a package, it means that the package is not installed.
const ABSENT: usize = u32::MAX as usize;

/// Either some numbers, or all but some. Only the second kind allows a package to be absent.
///
/// It stores just the stretch in which it has exceptions, because most specs are about a few
/// neighbouring builds among thousands.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Values {
    /// How many words come before the stored ones.
    start: usize,
    words: Vec<u64>,
    /// Whether it holds the values outside the stored words.
    has_rest: bool,
}

impl Values {
    pub(crate) fn all() -> Self {
        Self::default().complement()
    }

    pub(crate) fn only(value: usize) -> Self {
        Self::range(value..value + 1)
    }

    pub(crate) fn range(range: Range<usize>) -> Self {
        if range.is_empty() {
            return Self::default();
        }
        let (first, last) = (range.start, range.end - 1);
        let mut words = vec![u64::MAX; last / BITS - first / BITS + 1];
        words[0] &= u64::MAX << (first % BITS);
        words[last / BITS - first / BITS] &= u64::MAX >> (BITS - 1 - last % BITS);
        Self {
            start: first / BITS,
            words,
            has_rest: false,
        }
    }

    /// Adds a value to a set that does not allow absence.
    pub(crate) fn insert(&mut self, value: usize) {
        let position = value / BITS;
        if self.words.is_empty() {
            self.start = position;
        } else if position < self.start {
            self.words.splice(..0, vec![0; self.start - position]);
            self.start = position;
        }
        if position >= self.stretch().end {
            self.words.resize(position - self.start + 1, 0);
        }
        self.words[position - self.start] |= 1 << (value % BITS);
    }

    pub(crate) fn complement(mut self) -> Self {
        for word in &mut self.words {
            *word = !*word;
        }
        self.has_rest = !self.has_rest;
        self
    }

    pub(crate) fn allows_absence(&self) -> bool {
        self.has_rest
    }

    pub(crate) fn contains(&self, value: usize) -> bool {
        self.word(value / BITS) >> (value % BITS) & 1 == 1
    }

    /// Its value, if it has exactly one.
    pub(crate) fn single(&self) -> Option<usize> {
        match self.words[..] {
            [word] if !self.has_rest && word.is_power_of_two() => {
                Some(self.start * BITS + word.trailing_zeros() as usize)
            }
            _ => None,
        }
    }

    /// Some value that both sets hold.
    pub(crate) fn shared_value(&self, other: &Self) -> Option<usize> {
        if self.has_rest && other.has_rest {
            return Some(ABSENT);
        }
        self.stretch_of_intersection(other).find_map(|position| {
            let shared = self.word(position) & other.word(position);
            (shared != 0).then(|| position * BITS + shared.trailing_zeros() as usize)
        })
    }

    pub(crate) fn intersects(&self, other: &Self) -> bool {
        self.shared_value(other).is_some()
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        let stretch = match (self.has_rest, other.has_rest) {
            (true, false) => return false,
            (true, true) => other.stretch(),
            (false, true) => overlap(self.stretch(), other.stretch()),
            (false, false) => self.stretch(),
        };
        stretch
            .into_iter()
            .all(|position| self.word(position) & !other.word(position) == 0)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        self.combine(other, self.stretch_of_intersection(other), |a, b| a & b)
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        self.combine(other, hull(self.stretch(), other.stretch()), |a, b| a | b)
    }

    fn combine(
        &self,
        other: &Self,
        mut stretch: Range<usize>,
        op: impl Fn(u64, u64) -> u64,
    ) -> Self {
        let rest = op(self.rest_word(), other.rest_word());
        let word = |position: usize| op(self.word(position), other.word(position));
        while !stretch.is_empty() && word(stretch.start) == rest {
            stretch.start += 1;
        }
        while !stretch.is_empty() && word(stretch.end - 1) == rest {
            stretch.end -= 1;
        }
        Self {
            start: stretch.start,
            words: stretch.map(word).collect(),
            has_rest: rest != 0,
        }
    }

    fn stretch_of_intersection(&self, other: &Self) -> Range<usize> {
        match (self.has_rest, other.has_rest) {
            (false, false) => overlap(self.stretch(), other.stretch()),
            (false, true) => self.stretch(),
            (true, false) => other.stretch(),
            (true, true) => hull(self.stretch(), other.stretch()),
        }
    }

    /// The positions of the stored words.
    fn stretch(&self) -> Range<usize> {
        self.start..self.start + self.words.len()
    }

    fn word(&self, position: usize) -> u64 {
        match self.words.get(position.wrapping_sub(self.start)) {
            Some(word) => *word,
            None => self.rest_word(),
        }
    }

    fn rest_word(&self) -> u64 {
        if self.has_rest { u64::MAX } else { 0 }
    }
}

impl FromIterator<usize> for Values {
    fn from_iter<I: IntoIterator<Item = usize>>(values: I) -> Self {
        let mut set = Self::default();
        for value in values {
            set.insert(value);
        }
        set
    }
}

fn overlap(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn hull(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    if a.is_empty() {
        b
    } else if b.is_empty() {
        a
    } else {
        a.start.min(b.start)..a.end.max(b.end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LIMIT: usize = 300;

    /// A set, and whether it holds each value up to `LIMIT`, which stands for absence.
    fn any_set() -> impl Strategy<Value = (Values, Vec<bool>)> {
        let scattered = prop::collection::vec(0..LIMIT, 0..4)
            .prop_map(|listed| (listed.iter().copied().collect::<Values>(), listed));
        let range = (0..LIMIT, 0..LIMIT)
            .prop_map(|(start, end)| (Values::range(start..end), (start..end).collect()));
        (prop_oneof![scattered, range], any::<bool>()).prop_map(|((set, listed), inverted)| {
            let holds = (0..=LIMIT).map(|value| listed.contains(&value) != inverted);
            let set = if inverted { set.complement() } else { set };
            (set, holds.collect())
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn sets_agree_with_plain_lists((a, in_a) in any_set(), (b, in_b) in any_set()) {
            let (both, either) = (a.intersection(&b), a.union(&b));
            for value in 0..=LIMIT {
                prop_assert_eq!(both.contains(value), in_a[value] && in_b[value]);
                prop_assert_eq!(either.contains(value), in_a[value] || in_b[value]);
            }
            let shared: Vec<_> = (0..=LIMIT).filter(|value| both.contains(*value)).collect();
            prop_assert_eq!(a.intersects(&b), !shared.is_empty());
            prop_assert!(a.shared_value(&b).is_none_or(|value| both.contains(value)));
            prop_assert_eq!(both.single().is_some(), shared.len() == 1 && shared[0] != LIMIT);
            prop_assert_eq!(a.is_subset(&b), (0..=LIMIT).all(|value| in_b[value] || !in_a[value]));
        }
    }
}
