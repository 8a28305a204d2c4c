//! Finds a card by its name, as people and `nvidia-smi` write it.

use crate::{facts::FACTS, version::Capability};

/// The capability of a card such as `a100`, `RTX A6000` or `NVIDIA A100-SXM4-80GB`.
pub(crate) fn capability_of_card(name: &str) -> Option<Capability> {
    let name = name.to_ascii_lowercase();
    let words: Vec<&str> = name
        .split([' ', '-', '_', '(', ')'])
        .filter(|word| !word.is_empty())
        .collect();
    let is_brand = |word: &str| FACTS.card_words.before.iter().any(|brand| brand == word);
    let brand_words = words.iter().take_while(|word| is_brand(word)).count();
    // A brand can be a part of the model: a Quadro RTX 6000 is no RTX 6000 Ada.
    (0..=brand_words).find_map(|start| leading_model(&words[start..]))
}

/// The longest run of first words that names a model. The rest tells its memory or its socket.
fn leading_model(words: &[&str]) -> Option<Capability> {
    const MAX_MODEL_WORDS: usize = 4;
    for length in (1..=words.len().min(MAX_MODEL_WORDS)).rev() {
        let (model, rest) = words.split_at(length);
        if let Some(capability) = FACTS.card(&model.concat()) {
            // A second card without a comma before it must not be lost.
            let names_another = rest.iter().any(|word| FACTS.card(word).is_some());
            return if names_another {
                None
            } else {
                Some(capability)
            };
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_are_found_as_nvidia_smi_spells_them() {
        let cases = [
            ("NVIDIA A100-SXM4-80GB", "sm_80"),
            ("NVIDIA A100 80GB PCIe", "sm_80"),
            ("RTX A6000", "sm_86"),
            ("NVIDIA A10G", "sm_86"),
            ("Tesla V100S-PCIE-32GB", "sm_70"),
            ("NVIDIA H100 80GB HBM3", "sm_90"),
            ("NVIDIA GeForce RTX 4070 Ti SUPER", "sm_89"),
            ("gtx1080ti", "sm_61"),
            ("Quadro RTX 6000", "sm_75"),
            ("NVIDIA RTX 6000 Ada Generation", "sm_89"),
            ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "sm_120"),
            ("NVIDIA TITAN X (Pascal)", "sm_61"),
            ("Orin (nvgpu)", "sm_87"),
        ];
        for (name, capability) in cases {
            let found = capability_of_card(name).map(Capability::sm);
            assert_eq!(found.as_deref(), Some(capability), "{name}");
        }
    }

    #[test]
    fn an_unclear_name_is_no_card() {
        for name in ["", "NVIDIA", "RTX 6000", "v100 h100", "a1000000"] {
            assert_eq!(capability_of_card(name), None, "{name}");
        }
    }
}
