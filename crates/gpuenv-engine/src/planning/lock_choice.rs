//! Chooses the entry of a lock that suits the machine best.

use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_manifest::lock::{Lock, Locked};
use gpuenv_model::{Concern, Flaw, Gpu, Target, Warning, WarningCode, audit};
use gpuenv_pypi::{Judge, Package};
use gpuenv_solve::{Kinds, System};
use rattler_conda_types::Subdir;

use crate::{
    error::{Error, ErrorCode, Result},
    inputs::LockFile,
    machine::Machine,
    records::toolkit_of,
};

pub(super) struct Chosen<'a> {
    pub entry: &'a Locked,
    pub warnings: Vec<Warning>,
}

pub(super) fn choose<'a>(
    file: &'a LockFile,
    machine: &Machine<'_>,
    target: &Target,
    stated_entry: Option<&str>,
    require_gpu: bool,
    notes: &BinaryNotes,
) -> Result<Chosen<'a>> {
    let entries: Vec<_> = file
        .lock
        .entries
        .iter()
        .filter(|entry| entry.platform == machine.platform)
        .collect();
    // Only gpuenv's own locks say which target each entry is for.
    let has_targets = file.lock.header.is_some();
    if has_targets && !entries.is_empty() && stated_entry.is_none() {
        return choose_by_target(file, &entries, machine, target, require_gpu, notes);
    }
    let entry = choose_by_name(file, &entries, machine.platform, stated_entry)?;
    Ok(Chosen {
        entry,
        warnings: Vec::new(),
    })
}

fn has_nothing_for(file: &LockFile, what: &str, details: &[String]) -> Error {
    let message = format!(
        "{} has nothing for {what}\n  {}",
        file.path.display(),
        details.join("\n  ")
    );
    Error::new(ErrorCode::NoTargetFits, message)
}

fn choose_by_name<'a>(
    file: &LockFile,
    entries: &[&'a Locked],
    platform: Subdir,
    stated: Option<&str>,
) -> Result<&'a Locked> {
    if let (None, [only]) = (stated, entries) {
        return Ok(only);
    }
    // Other tools call their main environment `default`.
    let name = if file.lock.header.is_none() {
        stated.or(Some("default"))
    } else {
        stated
    };
    if let Some(entry) = entries
        .iter()
        .find(|entry| Some(entry.environment.as_str()) == name)
    {
        return Ok(entry);
    }
    let wanted = match name {
        Some(name) => format!("`{name}` on {platform}"),
        None => platform.to_string(),
    };
    let describe =
        |entry: &Locked| format!("it has `{}` for {}", entry.environment, entry.platform);
    let available: Vec<_> = file.lock.entries.iter().map(describe).collect();
    Err(has_nothing_for(file, &wanted, &available)
        .hint("choose with `--lock-environment` or `--platform`"))
}

fn choose_by_target<'a>(
    file: &LockFile,
    entries: &[&'a Locked],
    machine: &Machine<'_>,
    target: &Target,
    require_gpu: bool,
    notes: &BinaryNotes,
) -> Result<Chosen<'a>> {
    let virtual_packages = machine.virtual_packages(target)?;
    let mut fitting = Vec::new();
    let mut obstacles = Vec::new();
    for &entry in entries {
        let locked_for = target_of(&file.lock, entry);
        let system = System {
            platform: entry.platform,
            target,
            virtual_packages: &virtual_packages,
        };
        let mut packages = gpuenv_solve::audited(&entry.records, &[], &system);
        // Wheels that were locked for this very target, or for no GPU, are as intended.
        if locked_for != *target
            && locked_for != Target::None
            && (target.has_gpu() || locked_for.gpu().is_none())
        {
            let judge = Judge {
                platform: entry.platform,
                notes,
            };
            packages.extend(
                wheels_of(file, entry)
                    .iter()
                    .map(|wheel| judge.audited(wheel, false)),
            );
        }
        // A package that has only CUDA builds is in the entry for no GPU on purpose.
        let is_obstacle = |concern: &Concern<'_>| {
            concern.fails
                || (matches!(concern.flaw, Flaw::NoGpu | Flaw::OtherVendor(_))
                    && locked_for != Target::None
                    && locked_for != *target)
        };
        if let Some(device) = gpuenv_pypi::missing_device(&wheels_of(file, entry), target) {
            obstacles.push(format!(
                "locked for {locked_for}, it has no kernels for {device}"
            ));
            continue;
        }
        // Another library may not serve this driver, and with none the packages would not run.
        if target.compat().is_some_and(|own| {
            locked_for
                .compat()
                .is_none_or(|locked| locked.version != own.version)
        }) {
            let host = target.clone().without_compat();
            let system = System {
                target: &host,
                virtual_packages: &machine.virtual_packages(&host)?,
                ..system
            };
            packages.splice(
                ..entry.records.len(),
                gpuenv_solve::audited(&entry.records, &[], &system),
            );
            if let Some(Concern { package, flaw, .. }) =
                audit(&packages, &host).into_iter().find(is_obstacle)
            {
                obstacles.push(format!("locked for {locked_for}, {} {flaw}", package.name));
                continue;
            }
        }
        match audit(&packages, target).into_iter().find(is_obstacle) {
            Some(Concern { package, flaw, .. }) => {
                obstacles.push(format!("locked for {locked_for}, {} {flaw}", package.name))
            }
            None => fitting.push(entry),
        }
    }

    let named = machine.name_devices(target);
    // `--gpu` replaces a lock's targets, so the command has to name the present ones too.
    let present = file
        .lock
        .header
        .iter()
        .flat_map(|header| header.targets.values());
    let others: String = present
        .filter(|other| other.parse::<Target>().is_ok_and(|other| other != *target))
        .map(|other| format!(" --gpu {other}"))
        .collect();
    let hint = format!(
        "add the target with `gpuenv lock --gpu {target}{others}`, or name another machine with \
         `--gpu`"
    );
    let best = fitting
        .into_iter()
        .min_by_key(|entry| Distance::between(target, file, entry));
    let Some(entry) = best else {
        return Err(
            has_nothing_for(file, &format!("this machine ({named})"), &obstacles).hint(hint),
        );
    };
    let mut warnings = Vec::new();
    if target.has_gpu() && !has_gpu_builds(file, entry) && !obstacles.is_empty() {
        if require_gpu {
            return Err(
                has_nothing_for(file, &format!("this GPU ({named})"), &obstacles).hint(hint),
            );
        }
        let message = format!(
            "only the lock's CPU builds run here: {}; {hint}",
            obstacles.join("; ")
        );
        warnings.push(Warning::new(WarningCode::CpuFallback, message));
    }
    if let Some(gpu) = target.gpu()
        && let Some(toolkit) = toolkit_of(&entry.records)
        && toolkit > gpu.driver
    {
        let message = format!(
            "the locked packages use CUDA {toolkit} and the driver has {}; code compiled at run \
             time may fail",
            gpu.driver
        );
        warnings.push(Warning::new(WarningCode::NewerToolkit, message));
    }
    Ok(Chosen { entry, warnings })
}

pub(super) fn wheels_of(file: &LockFile, entry: &Locked) -> Vec<Package> {
    let folder = file.path.parent().unwrap_or(&file.path);
    entry
        .wheels
        .iter()
        .map(|wheel| Package::from_locked(wheel, folder))
        .collect()
}

pub(super) fn has_gpu_builds(file: &LockFile, entry: &Locked) -> bool {
    let is_gpu_wheel = |wheel: &Package| {
        wheel
            .audited(entry.platform, None, false)
            .facts
            .variant
            .is_for_gpu()
    };
    Kinds::of(&entry.records)
        .variants()
        .any(|(_, variant)| variant.is_for_gpu())
        || wheels_of(file, entry).iter().any(is_gpu_wheel)
}

fn target_of(lock: &Lock, entry: &Locked) -> Target {
    let text = lock
        .header
        .as_ref()
        .and_then(|header| header.targets.get(&entry.environment));
    text.and_then(|text| text.parse().ok())
        .unwrap_or(Target::None)
}

/// How far an entry is from what a target wants. Fields count in their order, and less is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    is_for_another_target: bool,
    leaves_gpu_unused: bool,
    /// One of the two has a GPU, and the other has none.
    is_for_another_kind: bool,
    between_gpus: Option<GpuDistance>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GpuDistance {
    toolkit_predates_device: bool,
    is_for_other_devices: bool,
    driver_rank: (bool, i32),
    names_no_device: bool,
}

impl Distance {
    fn between(target: &Target, file: &LockFile, entry: &Locked) -> Self {
        let locked_for = &target_of(&file.lock, entry);
        let gpus = target.gpu().zip(locked_for.gpu());
        Self {
            is_for_another_target: locked_for != target,
            leaves_gpu_unused: target.has_gpu() && !has_gpu_builds(file, entry),
            is_for_another_kind: locked_for.gpu_variant() != target.gpu_variant(),
            between_gpus: gpus.map(|(ours, theirs)| GpuDistance::between(ours, theirs, entry)),
        }
    }
}

impl GpuDistance {
    fn between(ours: &Gpu, theirs: &Gpu, entry: &Locked) -> Self {
        let covers_our_devices = ours
            .devices
            .iter()
            .all(|device| theirs.devices.contains(device));
        Self {
            toolkit_predates_device: toolkit_of(&entry.records)
                .is_some_and(|toolkit| !ours.knows_generation(toolkit)),
            is_for_other_devices: !theirs.devices.is_empty() && !covers_our_devices,
            driver_rank: ours.toolkit_rank(theirs.driver),
            names_no_device: theirs.devices.is_empty(),
        }
    }
}
