//! The answer that pip would give, whatever the target.

use super::{attempt::Answer, search::Search};
use crate::{
    error::{IfAny, PypiError},
    indexes::CPU_FOLDER,
    package::{Package, is_pytorchs},
};

impl Search<'_> {
    /// The answer that pip would give, with one of PyTorch's indexes if it takes that to have one.
    pub(super) fn baseline(&mut self) -> Result<Answer, PypiError> {
        if let Some(answer) = self.installed_alone() {
            return Ok(answer);
        }
        if let Some(answer) = self.beside_installed_pytorch()? {
            return Ok(answer);
        }
        let attempts = &self.attempts;
        let pinned = attempts.request.pinned_folder();
        let is_installed = |folder: &String| self.preferred_folder().as_ref() == Some(folder);
        if let Some(folder) = pinned.as_ref().filter(|folder| !is_installed(folder))
            && !self.has_own_pytorch()?
            && let Some(index) = self.indexes.get(folder)?
        {
            return attempts.attempt(Some(&index), None);
        }
        let error = match attempts.attempt(None, None) {
            Err(error @ PypiError::Unresolvable(_)) => error,
            outcome => return outcome,
        };
        if attempts.request.named().any(|(name, _)| is_pytorchs(name)) {
            let mut folders = self.folders();
            folders.push(CPU_FOLDER.into());
            for folder in &folders {
                if let Some(index) = self.usable_index(folder)?
                    && let Some(answer) = attempts.attempt(Some(&index), None).if_any()?
                {
                    return Ok(answer);
                }
            }
        }
        Err(error)
    }

    /// What is installed often meets the requirements, and finding that out needs no network.
    fn installed_alone(&self) -> Option<Answer> {
        let request = self.attempts.request;
        let preferences = request.preferences;
        let stays = |name: &String| {
            preferences.preferred.contains_key(name)
                && preferences.kept.iter().any(|wheel| wheel.name == *name)
        };
        let is_there =
            |name: &String| stays(name) || self.attempts.supplied.contains_key(name.as_str());
        let all_are_there = request.requirements.requirements.iter().all(|requirement| {
            requirement.location.is_none() && requirement.name.as_ref().is_some_and(is_there)
        });
        if !all_are_there || !preferences.kept.iter().all(|wheel| stays(&wheel.name)) {
            return None;
        }
        let mut job = self.attempts.base.clone();
        job.no_index = true;
        job.hashes.clear();
        for requirement in &mut job.requirements {
            requirement.hashes.clear();
        }
        let answer = self.attempts.run(job, None).ok()?;
        if answer.resolution.packages.iter().any(Package::is_new) {
            None
        } else {
            Some(answer)
        }
    }

    /// A companion that is added to an installed PyTorch is the one that goes with it.
    fn beside_installed_pytorch(&mut self) -> Result<Option<Answer>, PypiError> {
        let request = self.attempts.request;
        let installed: Vec<_> = request
            .preferences
            .kept
            .iter()
            .filter(|wheel| is_pytorchs(&wheel.name))
            .collect();
        let all_stay = installed
            .iter()
            .all(|wheel| request.preferences.preferred.contains_key(&wheel.name));
        let adds_companion = request
            .named()
            .any(|(name, _)| is_pytorchs(name) && installed.iter().all(|wheel| wheel.name != name));
        if installed.is_empty()
            || !all_stay
            || !adds_companion
            || request.preferences.judges_installed
        {
            return Ok(None);
        }
        let index = match self.preferred_folder() {
            Some(folder) => match self.indexes.get(&folder)? {
                Some(index) => Some(index),
                None => return Ok(None),
            },
            None => None,
        };
        let unpinned = self.attempts.base.clone();
        let pins = installed
            .iter()
            .map(|wheel| format!("{}=={}", wheel.name, wheel.version));
        self.attempts.base.constraints.extend(pins);
        let answer = self.attempts.attempt(index.as_ref(), None).if_any()?;
        if answer.is_none() {
            self.attempts.base = unpinned;
        }
        Ok(answer)
    }
}
