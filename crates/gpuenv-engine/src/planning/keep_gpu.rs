//! Refuses to exchange an installed CUDA build for a CPU one unless the command says so.

use gpuenv_manifest::requirements::Requirements;
use gpuenv_model::{Target, Variant, Warning, WarningCode, facts::FACTS, lost_gpu};
use gpuenv_pypi::{InstalledWheels, Judge, PlannedWheel, WheelPlan};
use gpuenv_solve::{
    Kinds, Solution,
    targeting::{Origin, Targeting},
};

use crate::{
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    request::PackageRequest,
};

/// The last part of the address of an index that holds only CPU builds.
const CPU_INDEX: &str = "/cpu";

/// A solved change to an environment that exists.
pub(super) struct Change<'a> {
    pub request: &'a PackageRequest,
    pub targeting: &'a Targeting,

    pub installed: &'a InstalledState,
    pub solution: &'a Solution,
    pub warnings: &'a [Warning],
    pub installed_wheels: &'a InstalledWheels,
    /// What this command asks of pip.
    pub requirements: &'a Requirements,
    pub wheels: Option<&'a WheelPlan>,
    pub judge: Judge<'a>,
}

impl Change<'_> {
    pub(super) fn refuse_to_lose_gpu(&self) -> Result<()> {
        if self.may_lose_gpu() {
            return Ok(());
        }
        let choices = self
            .solution
            .choices
            .iter()
            .map(|choice| (choice.name.as_str(), choice.variant));
        let arriving: Vec<_> = self.wheels.iter().flat_map(|plan| &plan.install).collect();
        let after: Vec<_> = choices
            .chain(
                arriving
                    .iter()
                    .map(|wheel| (wheel.package.name.as_str(), wheel.cuda_use.variant)),
            )
            .collect();
        if after.iter().all(|(_, variant)| {
            [
                self.targeting.target.gpu_variant().unwrap_or(Variant::CUDA),
                Variant::Neutral,
            ]
            .contains(variant)
        }) {
            return Ok(());
        }
        let (kinds, wheels) = (
            Kinds::of(&self.installed.records),
            self.installed_wheels.after(None),
        );
        let of_wheels = wheels
            .iter()
            .map(|wheel| (wheel.name.as_str(), self.judge.classify(wheel).variant));
        let mut lost = lost_gpu(
            kinds
                .variants()
                .chain(of_wheels.filter(|(_, variant)| *variant != Variant::Neutral)),
            after,
        );
        // A wheel that stays is still the one that is imported.
        let is_taken_out = |name: &str| {
            self.wheels
                .iter()
                .flat_map(|plan| &plan.remove)
                .any(|wheel| wheel.name == name)
        };
        lost.retain(|name| {
            let project = FACTS.packages.wheel_name(name);
            !self.installed_wheels.has(project) || is_taken_out(project)
        });
        // The others have to follow a package whose variant is named.
        let names_a_variant = lost
            .iter()
            .any(|name| self.solution.is_variant_stated(name, &self.targeting.specs))
            || arriving.iter().any(|wheel| {
                wheel.cuda_use.variant == Variant::Cpu && self.names_variant_of(wheel)
            });
        match lost.split_first().filter(|_| !names_a_variant) {
            Some((first, others)) => Err(self.refusal(first, others.len())),
            None => Ok(()),
        }
    }

    fn may_lose_gpu(&self) -> bool {
        let states_target = self.request.gpu.is_some() || self.targeting.origin == Origin::Stated;
        // Such an environment has CUDA builds only where it had no others to take.
        let was_never_for_gpu = self.targeting.target == Target::None
            && self.installed.targets.solved_for == Some(Target::None);
        self.request.allow_cpu_fallback || states_target || was_never_for_gpu
    }

    /// Whether the command names the build by its local version, its address or its index.
    fn names_variant_of(&self, wheel: &PlannedWheel) -> bool {
        let asked = self.requirements;
        let mut requirements = asked.requirements.iter().chain(&asked.constraints);
        let names_build = requirements.any(|requirement| {
            let has_local_version = requirement
                .specifiers
                .iter()
                .any(|limit| limit.version().is_local());
            requirement.name.as_ref() == Some(&wheel.package.name)
                && (has_local_version || requirement.location.is_some())
        });
        let options = &asked.options;
        let mut places = options
            .index_url
            .iter()
            .chain(&options.extra_index_urls)
            .chain(&options.find_links);
        names_build || places.any(|place| place.trim_end_matches('/').ends_with(CPU_INDEX))
    }

    fn refusal(&self, first: &str, others: usize) -> Error {
        let solved_for = self.installed.targets.solved_for.as_ref();
        let gpu = solved_for
            .and_then(Target::gpu_variant)
            .unwrap_or(Variant::CUDA);
        let message = match others {
            0 => format!("this would replace the {gpu} build of {first} with a CPU build"),
            _ => format!(
                "this would replace the {gpu} builds of {first} and {others} more with CPU builds"
            ),
        };
        let mut error = Error::new(ErrorCode::CpuFallback, message);
        if self.targeting.target == Target::None {
            error =
                error.hint("the target has no GPU; name the machine that this is for with `--gpu`");
        }
        // The warning that would have been given names the obstacle, and the way round it.
        let of_wheels = self.wheels.iter().flat_map(|plan| &plan.warnings);
        let warnings = self.warnings.iter().cloned().chain(of_wheels.cloned());
        let fallbacks = warnings.filter(|warning| warning.code == WarningCode::CpuFallback);
        if let Some(fallback) = fallbacks.min_by_key(|warning| warning.command.is_none()) {
            if let Some(command) = &fallback.command {
                error = error.hint(format!("`{command}` keeps the GPU"));
            }
            // Any further line repeats that command.
            error = error.hint(fallback.message.lines().next().unwrap_or_default());
        }
        error.hint("`--allow-cpu-fallback` goes ahead without the GPU")
    }
}
