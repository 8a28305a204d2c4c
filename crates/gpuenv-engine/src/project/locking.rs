//! Writes a project's lock. No target is ever dropped from it.

use std::collections::BTreeMap;

use gpuenv_manifest::{
    lock::{Header, Lock, Locked, LockedProject},
    project::Choice,
};
use gpuenv_model::Target;
use rattler_conda_types::Subdir;

use super::{
    reading::Reading,
    sync::{LOCK_FILE, Project},
};
use crate::{
    error::{Error, ErrorCode, Result},
    lock::{entry_name, entry_of_environment, entry_of_plan, names_only, summary, write_lock},
    planning::{Feedback, plan},
};

impl Project<'_> {
    /// Takes this machine's entry from the environment if that `is_installed`, keeps the other
    /// entries if they are fresh, and plans the rest and those for `more` targets. Returns the changes.
    pub(super) fn write_lock(
        &self,
        choice: &Choice,
        is_installed: bool,
        more: &[(Target, Subdir)],
    ) -> Result<Vec<String>> {
        let is_fresh = self.fresh_choice()?.as_ref() == Ok(choice);
        let old_header = self
            .lock
            .as_ref()
            .and_then(|lock| lock.header.clone())
            .unwrap_or_default();
        let mut wanted: BTreeMap<(String, Subdir), (Target, Option<Locked>)> = BTreeMap::new();
        for (target, platform) in more {
            wanted.insert((entry_name(target), *platform), (target.clone(), None));
        }
        for entry in self.lock.iter().flat_map(|lock| &lock.entries) {
            let target = old_header
                .targets
                .get(&entry.environment)
                .and_then(|text| text.parse().ok())
                .unwrap_or(Target::None);
            wanted.insert(
                (entry.environment.clone(), entry.platform),
                (target, is_fresh.then(|| entry.clone())),
            );
        }
        let mut installed = None;
        if is_installed {
            installed = Some(entry_of_environment(
                self.engine,
                &self.environment,
                &self.target,
                &self.request.channels,
                &self.folder,
            )?);
            wanted.insert(
                (entry_name(&self.target), self.platform),
                (self.target.clone(), installed.clone()),
            );
        }

        let digest = Reading::of_project(self.engine, &self.folder, choice, self.platform)?.digest;
        let mut header = Header {
            project: Some(LockedProject {
                choice: choice.clone(),
                digest,
            }),
            ..Header::default()
        };
        let mut entries = Vec::new();
        for ((name, platform), (target, entry)) in wanted {
            let (_, packages) = self.request_for(choice, &target, platform, false)?;
            let file = names_only(summary(
                &packages.inputs,
                &self.request.channels,
                &self.folder,
            ));
            // What compiling takes is only among the variables of a target with a GPU.
            let known = header
                .inputs
                .entry(platform.to_string())
                .or_insert_with(|| file.clone());
            known.variables.extend(file.variables);
            header.targets.insert(name, target.to_string());
            entries.push(match entry {
                Some(entry) => entry,
                None => self
                    .planned_entry(choice, &target, platform, installed.as_ref())
                    .map_err(|mut error| {
                        error.message = format!("for `{target}` on {platform}: {}", error.message);
                        error
                    })?,
            });
        }
        write_lock(
            &self.folder.join(LOCK_FILE),
            &Lock {
                header: Some(header),
                entries,
            },
            self.lock.as_ref(),
            self.request.options.dry_run,
        )
    }

    /// What a source needs may only be known once it is built, and is then taken from `installed`.
    fn planned_entry(
        &self,
        choice: &Choice,
        target: &Target,
        platform: Subdir,
        installed: Option<&Locked>,
    ) -> Result<Locked> {
        let (engine, mut packages) = self.request_for(choice, target, platform, false)?;
        let beside = installed.into_iter().flat_map(|entry| &entry.wheels);
        packages.preferred_wheels.extend(
            beside
                .clone()
                .filter_map(|wheel| Some((wheel.name.clone(), wheel.version.clone()?))),
        );
        let plan = plan(
            &engine,
            &self.as_request(packages, self.request.options),
            &mut Feedback::new(&engine),
        )?;
        let mut entry = entry_of_plan(&plan, target, &self.folder);
        if let Some(source) = plan
            .wheels
            .as_ref()
            .and_then(|wheels| wheels.unresolved.first())
        {
            if installed.is_none_or(|installed| installed.platform != platform) {
                let message = format!(
                    "`{}` has to be built before it can be locked",
                    gpuenv_channel::redact(&source.line)
                );
                return Err(Error::new(ErrorCode::Pip, message)
                    .hint(format!("run `gpuenv sync --gpu {target}` on {platform}")));
            }
            let is_missing = |name: &String| {
                entry.wheels.iter().all(|wheel| wheel.name != *name)
                    && !gpuenv_model::facts::FACTS
                        .packages
                        .index_libraries
                        .contains(name)
            };
            let missing: Vec<_> = beside
                .filter(|wheel| is_missing(&wheel.name))
                .cloned()
                .collect();
            entry.wheels.extend(missing);
        }
        Ok(entry)
    }
}
