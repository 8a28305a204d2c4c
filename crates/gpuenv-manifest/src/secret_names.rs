//! Tells from the name of a variable or a parameter that its value is a secret.

/// The words of a name, between underscores, that mark a secret wherever they stand.
const SECRET_WORDS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PGPASSWORD",
];
/// These mark one as the last word, as in `WANDB_API_KEY`.
const SECRET_LAST_WORDS: [&str; 6] = ["KEY", "PAT", "PASS", "PWD", "AUTH", "DSN"];
/// A name with such a last word says where a secret is, as `HF_TOKEN_PATH` does.
const PLACE_WORDS: [&str; 4] = ["PATH", "FILE", "DIR", "URL"];

pub(crate) fn is_name_of_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let last = name.rsplit('_').next().unwrap_or_default();
    !PLACE_WORDS.contains(&last)
        && (SECRET_LAST_WORDS.contains(&last)
            || name.split('_').any(|word| SECRET_WORDS.contains(&word)))
}
