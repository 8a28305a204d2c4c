//! Which of a project's files to install from, and whether the lock still matches them.

use gpuenv_manifest::project::Choice;
use gpuenv_model::{Warning, WarningCode, facts::FACTS};

use super::{
    reading::{Reading, candidates},
    sync::{LOCK_FILE, Project},
};
use crate::{
    LockRequest, check_lock,
    error::{Error, ErrorCode, Result},
};

impl Project<'_> {
    /// The choices to try. The command's own comes first, and then the one that the lock remembers.
    pub(super) fn choices(&self) -> Result<Vec<Choice>> {
        let given = &self.request.choice;
        let locked = self
            .lock
            .as_ref()
            .and_then(|lock| lock.header.as_ref()?.project.clone())
            .map(|project| project.choice);
        let mut choices = match locked.filter(|locked| {
            locked
                .files
                .iter()
                .all(|file| self.folder.join(file).exists())
        }) {
            Some(locked) if given.files.is_empty() || given.files == locked.files => vec![locked],
            _ if given.files.is_empty() => candidates(&self.folder, self.platform)?,
            _ => vec![given.clone()],
        };
        if self.request.no_relax && self.lock.is_none() {
            choices.truncate(1);
            choices.iter_mut().for_each(|choice| choice.added.clear());
        }
        if !given.extras.is_empty() || !given.groups.is_empty() {
            choices.sort_by_key(|choice| !choice.files.iter().any(|file| file.ends_with(".toml")));
            choices.truncate(1);
            for choice in &mut choices {
                (choice.extras, choice.groups) = (given.extras.clone(), given.groups.clone());
            }
        }
        Ok(choices)
    }

    /// The lock's choice of files if the lock matches them, and else why it does not.
    pub(super) fn fresh_choice(&self) -> Result<Result<Choice, &'static str>> {
        let Some(locked) = self
            .lock
            .as_ref()
            .and_then(|lock| lock.header.as_ref()?.project.as_ref())
        else {
            return self.choice_of_plain_lock();
        };
        if self.request.update.is_some() || self.choices()?.first() != Some(&locked.choice) {
            return Ok(Err("it is for other files, extras or groups"));
        }
        let reading =
            Reading::of_project(self.engine, &self.folder, &locked.choice, self.platform)?;
        Ok(if reading.digest == locked.digest {
            Ok(locked.choice.clone())
        } else {
            Err("the project's files have changed since it was written")
        })
    }

    /// The same for a lock that `gpuenv lock` has made from one file, which names no choice.
    fn choice_of_plain_lock(&self) -> Result<Result<Choice, &'static str>> {
        if self.lock.is_none() {
            return Ok(Err("it does not exist"));
        }
        let mut choices = self.choices()?;
        choices.retain(|choice| choice.extras.is_empty() && choice.groups.is_empty());
        let is_locked = |choice: &Choice| {
            let paths = choice.files.iter().map(|file| self.folder.join(file));
            let (files, requirements) = paths.partition(|path| {
                path.extension()
                    .is_some_and(|ending| ending == "yml" || ending == "yaml")
            });
            let request = LockRequest {
                files,
                requirements,
                path: self.folder.join(LOCK_FILE),
                channels: self.request.channels.clone(),
                ..LockRequest::default()
            };
            self.request.update.is_none() && check_lock(self.engine, &request).is_ok()
        };
        Ok(choices
            .into_iter()
            .find(is_locked)
            .ok_or("it does not match the project's files"))
    }

    /// Goes on to the next choice of files when one has no answer. If none has, the first one's failure stands.
    pub(super) fn first_that_works<T>(
        &self,
        work: impl Fn(&Choice) -> Result<T>,
    ) -> Result<(Choice, T)> {
        let mut first_failure: Option<(Error, Choice)> = None;
        for choice in self.choices()? {
            // What lacks the framework, or is prose, would give an environment that the project does not mean.
            let frameworks_of = |choice: &Choice| {
                let needs = gpuenv_manifest::project::read(&self.folder, choice, self.platform)
                    .unwrap_or_default();
                FACTS
                    .movable_frameworks
                    .iter()
                    .filter(|framework| {
                        needs.mentions(&framework.wheel) || needs.mentions(&framework.conda[0])
                    })
                    .count()
            };
            let has_fewer = first_failure
                .as_ref()
                .is_some_and(|(_, first)| frameworks_of(&choice) < frameworks_of(first));
            let is_poor = has_fewer
                || !choice.added.is_empty()
                || choice
                    .files
                    .iter()
                    .any(|file| file.to_lowercase().contains("readme"));
            if first_failure.is_some() && is_poor {
                continue;
            }
            match work(&choice) {
                Ok(outcome) => {
                    if let Some((error, failed)) = first_failure {
                        let cause =
                            Vec::from_iter(error.message.lines().take(2).map(str::trim)).join(" ");
                        self.engine.warn(Warning::new(
                            WarningCode::Relaxed,
                            format!("{} is passed over: {cause}", failed.files.join(", ")),
                        ));
                    }
                    return Ok((choice, outcome));
                }
                Err(error)
                    if !error.is_inconclusive
                        && matches!(
                            error.code,
                            ErrorCode::NotFound | ErrorCode::Unsolvable | ErrorCode::Pip
                        ) =>
                {
                    first_failure.get_or_insert((error, choice));
                }
                Err(error) => return Err(first_failure.map_or(error, |(first, _)| first)),
            }
        }
        Err(first_failure.map_or_else(|| Error::usage("no file is named"), |(error, _)| error))
    }
}
