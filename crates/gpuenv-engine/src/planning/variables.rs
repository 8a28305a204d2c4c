//! Fills in the variables that a file gives as references, as in `HF_TOKEN: ${HF_TOKEN}`.

use std::env;

use gpuenv_manifest::reference_to;
use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::Environment;

use super::assemble::Desired;
use crate::error::Result;

/// The value is the caller's, or else the one that the `existing` environment has.
pub(super) fn fill_references(desired: &mut Desired, existing: Option<&Environment>) -> Result<()> {
    for (name, value) in &mut desired.variables {
        if *value != reference_to(name) {
            continue;
        }
        let mut stored = existing
            .map(Environment::variables)
            .transpose()?
            .unwrap_or_default();
        match env::var(name).ok().or(stored.remove(name)) {
            Some(given) => *value = given,
            None => {
                let message = format!(
                    "`{name}` is not set, so the environment takes it from whoever uses \
                     it; `gpuenv env config vars set` stores a value"
                );
                desired
                    .warnings
                    .push(Warning::new(WarningCode::UnsetVariable, message));
            }
        }
    }
    Ok(())
}
