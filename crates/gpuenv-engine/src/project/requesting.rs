//! Turns a project's files, their date and the lock into a request for packages.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_manifest::{
    lock::Locked,
    project::{Choice, locked_versions},
};
use gpuenv_model::{Target, Warning, WarningCode, facts::FACTS};
use gpuenv_solve::{graph::name_of, targeting::Flag};
use gpuenv_store::distribution::normal_name;
use jiff::Timestamp;
use rattler_conda_types::Subdir;

use super::{dating::last_commit, reading::Reading, sync::Project};
use crate::{
    cutoff::ProjectDate,
    engine::Engine,
    error::Result,
    lock::entry_name,
    request::{Intent, PackageRequest},
};

impl Project<'_> {
    /// The request for a new environment, and the engine that knows its date. With `is_told`, the
    /// user is shown the files, the date and the Python.
    pub(super) fn request_for(
        &self,
        choice: &Choice,
        target: &Target,
        platform: Subdir,
        is_told: bool,
    ) -> Result<(Engine, PackageRequest)> {
        let mut reading = Reading::of_project(self.engine, &self.folder, choice, platform)?;
        let is_overruled =
            self.request.update.is_some() || self.engine.settings().exclude_newer.is_some();
        let date = last_commit(&self.folder, &choice.files).filter(|_| !is_overruled);
        let given_date = self.engine.cutoff()?.map(|cutoff| cutoff.time);
        let locked = self.nearest_entry(target, platform);
        let why_python =
            reading.choose_python(date.or(given_date), locked.and_then(python_minor))?;
        if is_told {
            self.tell("Read", &describe_choice(choice));
            self.tell("Date", &describe_date(date, given_date, locked.is_some()));
            self.tell("Python", &why_python);
        }
        if !choice.added.is_empty() {
            let message = format!(
                "added these packages, which the code imports and no file lists: {}",
                choice.added.join(", ")
            );
            self.engine
                .warn(Warning::new(WarningCode::Relaxed, message));
        }

        let compiles = reading.compiles_cuda && target.gpu().is_some();
        let mut engine = self.engine.clone();
        if let Some(time) = date {
            engine.project_date = Some(ProjectDate {
                time,
                binds_conda: reading.has_conda_packages() && !compiles,
                free_wheels: cuda_library_wheels(),
            });
            reading.add_dated_specs(time)?;
        }
        let mut inputs = reading.inputs;
        inputs.just_added.clone_from(&self.request.just_added);
        if target.compat().is_some() {
            inputs.add_compat()?;
        }
        if compiles {
            inputs.add_nvcc()?;
            // Newer compilers no longer bring this header along with others.
            inputs
                .variables
                .entry("NVCC_APPEND_FLAGS".into())
                .or_insert("-include cstdint".into());
        }
        let updated = self.request.update.iter().flatten();
        let upgraded = updated.map(|name| normal_name(name)).collect();
        let packages = PackageRequest {
            gpu: Some(Flag::Target(target.clone())),
            platform: Some(platform).filter(|platform| *platform != self.platform),
            relax: !self.request.no_relax,
            require_gpu: self.request.require_gpu && target.has_gpu(),
            allow_cpu_fallback: self.request.allow_cpu_fallback,
            needs_gpu_framework: !self.request.allow_cpu_fallback,
            preferred_wheels: self.preferred_wheels(platform, date, locked, &upgraded),
            upgraded_wheels: Some(upgraded),
            ..PackageRequest::new(Intent::Create, inputs)
        };
        Ok((engine, packages))
    }

    /// The part of the lock whose versions are to be kept. An update of everything keeps none.
    fn nearest_entry(&self, target: &Target, platform: Subdir) -> Option<&Locked> {
        if self.request.update.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let name = entry_name(target);
        let entries = self.lock.as_ref()?.entries.iter();
        entries.min_by_key(|entry| (entry.platform != platform, entry.environment != name))
    }

    /// The versions to take where they fit: the lock's first, then those in other tools' locks,
    /// then those that are known to suit the date.
    fn preferred_wheels(
        &self,
        platform: Subdir,
        date: Option<Timestamp>,
        locked: Option<&Locked>,
        upgraded: &BTreeSet<String>,
    ) -> BTreeMap<String, String> {
        let mut preferred = match self.request.update {
            None => locked_versions(&self.folder, platform),
            Some(_) => BTreeMap::new(),
        };
        let is_later =
            |day: &String| date.is_some_and(|date| date.strftime("%F").to_string() < *day);
        let dated = FACTS.dated_wheels.iter().filter(|(day, _)| is_later(day));
        for (name, version) in dated.flat_map(|(_, versions)| versions) {
            preferred
                .entry(name.clone())
                .or_insert_with(|| version.clone());
        }
        let kept = locked
            .into_iter()
            .flat_map(|entry| &entry.wheels)
            .filter(|wheel| !upgraded.contains(&wheel.name));
        preferred
            .extend(kept.filter_map(|wheel| Some((wheel.name.clone(), wheel.version.clone()?))));
        preferred
    }
}

fn python_minor(entry: &Locked) -> Option<i16> {
    let mut records = entry.records.iter();
    let python = records.find(|record| name_of(record) == FACTS.packages.interpreter)?;
    let (_, minor) = python.package_record.version.as_major_minor()?;
    minor.try_into().ok()
}

/// The date does not bind these, since a card may be newer than the project.
fn cuda_library_wheels() -> Vec<String> {
    let libraries = FACTS.packages.library_wheels.values().map(String::as_str);
    libraries
        .chain(["nvidia-cuda-nvcc", "nvidia-cuda-cupti"])
        .flat_map(|stem| ["", "-cu11", "-cu12", "-cu13"].map(|suffix| format!("{stem}{suffix}")))
        .collect()
}

fn describe_choice(choice: &Choice) -> String {
    let mut parts = choice.files.clone();
    parts.extend(
        choice
            .extras
            .iter()
            .map(|extra| format!("the extra `{extra}`")),
    );
    parts.extend(
        choice
            .groups
            .iter()
            .map(|group| format!("the group `{group}`")),
    );
    parts.join(", ")
}

fn describe_date(committed: Option<Timestamp>, given: Option<Timestamp>, has_lock: bool) -> String {
    match (committed, given) {
        (Some(date), _) => format!(
            "{}, the file's last commit; newer packages are ignored",
            date.strftime("%F")
        ),
        (_, Some(date)) => format!("{}, as `--exclude-newer` says", date.strftime("%F")),
        _ if has_lock => "none; locked versions stay, and other packages get their newest".into(),
        _ => "none, so the newest versions are taken".into(),
    }
}
