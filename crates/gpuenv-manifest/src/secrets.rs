//! Tells which of an environment's variables hold secrets, and writes those as references.
//!
//! `HF_TOKEN: hf_abc…` is exported and locked as `HF_TOKEN: ${HF_TOKEN}`. Whoever installs that file
//! supplies the value.

use std::collections::BTreeMap;

use crate::{
    address::Address,
    secret_names::is_name_of_secret,
    variables::{reference_to, referenced_name},
};

/// How the tokens of well-known services start.
const TOKEN_STARTS: [&str; 13] = [
    "hf_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "sk-",
    "pypi-",
    "xoxb-",
    "xoxp-",
    "nvapi-",
    "AKIA",
    "ASIA",
];
const SHORTEST_TOKEN: usize = 20;

pub fn is_secret(name: &str, value: &str) -> bool {
    let is_switch = ["", "0", "1", "true", "false"].contains(&value.to_lowercase().as_str());
    let is_reference = referenced_name(value)
        .is_some_and(|name| name.bytes().all(|byte| !byte.is_ascii_lowercase()))
        || value == reference_to(name);
    if is_switch || is_reference {
        return false;
    }
    let is_token = value.len() >= SHORTEST_TOKEN
        && !value.contains(['/', ' '])
        && TOKEN_STARTS.iter().any(|start| value.starts_with(start));
    let has_login = |word| Address::parse(word).is_some_and(|address| address.has_secret());
    is_name_of_secret(name)
        || is_token
        || value.contains("PRIVATE KEY-----")
        || value.split_whitespace().any(has_login)
}

/// The variables as others may see them.
pub fn with_references(variables: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut public = variables.clone();
    for (name, value) in &mut public {
        if is_secret(name, value) {
            *value = reference_to(name);
        }
    }
    public
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_by_its_name_or_its_value() {
        for (name, value, expected) in [
            ("HF_TOKEN", "anything", true),
            ("wandb_api_key", "0123abcd", true),
            ("DB_PASSWORD", "$ecret", true),
            ("HUB", "hf_abcdefghijklmnopqrstuvwx", true),
            ("DATABASE_URL", "postgres://me:pw@host/db", true),
            ("HF_TOKEN", "${HF_TOKEN}", false),
            ("HF_TOKEN", "$MY_TOKEN", false),
            ("HF_TOKEN_PATH", "/run/token", false),
            ("TOKENIZERS_PARALLELISM", "false", false),
            ("MAX_TOKENS", "512", false),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", false),
            ("MIRROR", "https://host/path", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}={value}");
        }
    }
}
