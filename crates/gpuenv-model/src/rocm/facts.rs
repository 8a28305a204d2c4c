//! The contents of `facts-rocm.toml`.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use crate::facts::{CardWords, Names};

pub static ROCM: LazyLock<RocmFacts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../facts-rocm.toml")).expect("the built-in facts file is valid")
});

/// `facts-rocm.toml` explains each field.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RocmFacts {
    pub unsupported_integrated: Names,
    card_words: CardWords,
    pub runtime: Names,
    pub sdk_wheels: Names,
    pub gpu_spellings: BTreeMap<String, String>,
    pub(super) version_override: VersionOverride,
    pub(super) generic_families: BTreeMap<String, Names>,
    cards: BTreeMap<String, Names>,
    pub indexes: Vec<RocmIndex>,
}

#[derive(Debug, Deserialize)]
pub(super) struct VersionOverride {
    pub setting: String,
    pub code: String,
    pub processors: Names,
}

/// One of PyTorch's wheel indexes.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RocmIndex {
    pub folder: String,
    pub releases: Vec<String>,
    /// With blanks between them. `None` if its wheels are not known to lack any.
    pub(super) processors: Option<String>,
    #[serde(default)]
    pub has_device_wheels: bool,
}

impl RocmFacts {
    /// The processor of a card such as `mi300x` or `AMD Radeon RX 7900 XTX`.
    pub(super) fn processor_of_card(&self, name: &str) -> Option<&str> {
        let name = name.to_ascii_lowercase().replace([' ', '-', '_'], "");
        let words = &self.card_words;
        let model = words
            .before
            .iter()
            .chain(&words.before)
            .fold(name.as_str(), |rest, word| {
                rest.strip_prefix(word.as_str()).unwrap_or(rest)
            });
        let without_endings = words
            .after
            .iter()
            .filter_map(|word| model.strip_suffix(word.as_str()));
        let mut spellings = [model].into_iter().chain(without_endings);
        spellings
            .find_map(|model| self.cards.iter().find(|(_, models)| models.contains(model)))
            .map(|(processor, _)| processor.as_str())
    }

    pub fn index(&self, folder: &str) -> Option<&RocmIndex> {
        self.indexes.iter().find(|index| index.folder == folder)
    }
}
