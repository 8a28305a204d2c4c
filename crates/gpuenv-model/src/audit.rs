//! Judges a whole environment, of conda packages and wheels alike.
//!
//! An install turns the concerns into warnings and refusals, and `doctor` into findings.

use std::collections::BTreeMap;

use crate::{
    facts::FACTS,
    fit::{BuildFacts, Fit, Flaw, fit},
    target::Target,
    variant::Variant,
    warning::{Warning, WarningCode},
};

/// A conda package or a wheel, as the audit sees it.
#[derive(Debug, Clone)]
pub struct Package {
    pub name: String,
    /// How messages name it, such as "torch 2.7.0+cu126".
    pub label: String,
    pub facts: BuildFacts,
    /// It is a framework or was asked for, so the environment is of no use if it cannot run.
    pub is_essential: bool,
    /// The user would be surprised by a CPU build of it on a machine with a GPU.
    pub should_use_gpu: bool,
}

/// One thing that is wrong with an environment on a target.
#[derive(Debug)]
pub struct Concern<'a> {
    pub package: &'a Package,
    /// A wrong toolkit affects dozens of packages. The most important one speaks for these.
    pub others: Vec<&'a Package>,
    pub flaw: Flaw,
    /// The package cannot run. Otherwise it runs slowly, in part, or without the GPU.
    pub fails: bool,
}

/// The concerns about these packages, failures first.
pub fn audit<'a>(
    packages: impl IntoIterator<Item = &'a Package>,
    target: &Target,
) -> Vec<Concern<'a>> {
    let mut packages = Vec::from_iter(packages);
    packages.sort_by_key(|package| (!package.is_essential, package.facts.is_library));
    let mut concerns: Vec<Concern<'a>> = Vec::new();
    for package in packages {
        let (flaw, fails) = match fit(&package.name, &package.facts, target) {
            Fit::Runs | Fit::Unknown => continue,
            Fit::Degraded(Flaw::CpuBuild) if !package.should_use_gpu => continue,
            // Most such packages hold no GPU code, and those that do are judged by it.
            Fit::Degraded(Flaw::Predates { .. })
                if !package.is_essential || package.facts.is_library =>
            {
                continue;
            }
            // A library only follows the package that brought it.
            Fit::Degraded(Flaw::OtherVendor(_)) if package.facts.is_library => continue,
            Fit::Degraded(flaw) => (flaw, false),
            Fit::Fails(flaw) => (flaw, true),
        };
        let shared = concerns
            .iter_mut()
            .find(|earlier| earlier.flaw == flaw && !flaw.is_about_kernels());
        match shared {
            Some(earlier) => earlier.others.push(package),
            None => concerns.push(Concern {
                package,
                others: Vec::new(),
                flaw,
                fails,
            }),
        }
    }
    concerns.sort_by_key(|concern| !concern.fails);
    concerns
}

impl Concern<'_> {
    /// Whether an install is refused for it, unless the user allows that.
    ///
    /// A dependency without kernels is not, since the program may never call it.
    pub fn is_fatal(&self) -> bool {
        self.fails && (self.package.is_essential || !self.flaw.is_about_kernels())
    }

    /// Whether `--require-gpu` refuses it.
    pub fn leaves_gpu_unused(&self) -> bool {
        self.fails
            || matches!(
                self.flaw,
                Flaw::CpuBuild | Flaw::NoGpu | Flaw::OtherVendor(_)
            )
    }

    /// `subject` names the package, and is usually its label.
    pub fn message(&self, subject: &str, target: &Target) -> String {
        let flaw = &self.flaw;
        let consequence = match (flaw, target) {
            (Flaw::OldDriver(_), Target::Cuda(gpu)) => {
                format!(", and the driver supports CUDA {}", gpu.driver)
            }
            (Flaw::NoKernels { .. }, _) if !self.is_fatal() => {
                "; what uses that library will fail, and the rest may work".into()
            }
            (Flaw::UnreadableLibraries(_), _) => {
                "; what uses that code will fail, and the rest may work".into()
            }
            (Flaw::OnlyPtx(_), _) => ", so its first start is slow".into(),
            (Flaw::Predates { .. }, _) => {
                ": at best the driver compiles its kernels on first use".into()
            }
            (Flaw::CpuBuild, _) => ", so it will not use the GPU".into(),
            (Flaw::OtherVendor(_), Target::Cuda(_) | Target::Rocm(_)) => {
                ", and the target's GPU is another vendor's".into()
            }
            (Flaw::NoGpu | Flaw::OtherVendor(_), _) => {
                ", but the target has no GPU; `--gpu` names another machine".into()
            }
            _ => String::new(),
        };
        let others = match self.others[..] {
            [] => String::new(),
            [only] => format!(" (the same goes for {})", only.name),
            [first, ref rest @ ..] => format!(
                " (the same goes for {} and {} more)",
                first.name,
                rest.len()
            ),
        };
        // Most CUDA builds, PyTorch's among them, fall back to the CPU.
        if *flaw == Flaw::NoGpu {
            return format!("{subject} is a CUDA build{consequence}{others}");
        }
        format!("{subject} {flaw}{consequence}{others}")
    }

    pub fn to_warning(&self, target: &Target) -> Warning {
        let code = match self.flaw {
            Flaw::OldDriver(_) | Flaw::Device(_) | Flaw::System(_) => WarningCode::Unsuitable,
            Flaw::NoKernels { .. } => WarningCode::NoKernelImage,
            Flaw::OnlyPtx(_) | Flaw::Predates { .. } => WarningCode::JitOnly,
            Flaw::UnreadableLibraries(_) => WarningCode::DriverTooOld,
            Flaw::OtherVendor(_) if self.fails => WarningCode::Unsuitable,
            Flaw::OtherVendor(_) if target.has_gpu() => WarningCode::CpuFallback,
            Flaw::CpuBuild => WarningCode::CpuFallback,
            Flaw::NoGpu | Flaw::OtherVendor(_) => WarningCode::CudaWithoutGpu,
        };
        let name = self.package.name.as_str();
        Warning::new(code, self.message(&self.package.label, target))
            .about(name)
            .refusing(self.is_fatal().then_some(name))
    }
}

/// The packages that were GPU builds `before`, and are built for something else `after`.
///
/// A wheel and a conda package count as one if they hold the same project, as `torch` and `pytorch`
/// do. Where both are listed, the later one is the one that is imported.
pub fn lost_gpu<'a, 'b>(
    before: impl IntoIterator<Item = (&'b str, Variant)>,
    after: impl IntoIterator<Item = (&'a str, Variant)>,
) -> Vec<&'a str> {
    let project = |name: &str| FACTS.packages.wheel_name(name).to_owned();
    let before: BTreeMap<_, _> = before
        .into_iter()
        .map(|(name, variant)| (project(name), variant))
        .collect();
    let mut after = Vec::from_iter(after);
    let last: BTreeMap<_, _> = after
        .iter()
        .map(|&(name, _)| (project(name), name))
        .collect();
    after.retain(|&(name, variant)| {
        let is_lost =
            matches!(before.get(&project(name)), Some(was @ Variant::For(_)) if *was != variant);
        is_lost && variant != Variant::Neutral && last[&project(name)] == name
    });
    after.into_iter().map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::version::CudaVersion;

    fn package(name: &str, is_essential: bool, facts: BuildFacts) -> Package {
        Package {
            name: name.into(),
            label: format!("{name} 1"),
            facts,
            is_essential,
            should_use_gpu: is_essential,
        }
    }

    #[test]
    fn the_most_important_package_speaks_for_its_toolkit() {
        let for_13 = || BuildFacts::for_cuda(CudaVersion::new(13, 0));
        let cpu = BuildFacts {
            variant: Variant::Cpu,
            ..BuildFacts::default()
        };
        let packages = [
            package("runtime", false, for_13()),
            package("helper", false, cpu),
            package("net", true, for_13()),
        ];
        let target = "12.4".parse().unwrap();
        let warnings: Vec<_> = audit(&packages, &target)
            .iter()
            .map(|concern| concern.to_warning(&target))
            .collect();
        assert_eq!(warnings.len(), 1);
        assert_eq!(warnings[0].unable_to_run.as_deref(), Some("net"));
        assert!(warnings[0].message.ends_with("(the same goes for runtime)"));
    }

    #[test]
    fn a_gpu_can_be_lost_from_one_ecosystem_to_the_other() {
        let before = [("pytorch", Variant::CUDA), ("tool", Variant::Cpu)];
        assert_eq!(
            lost_gpu(before, [("torch", Variant::Cpu), ("tool", Variant::Cpu)]),
            ["torch"]
        );
        assert!(
            lost_gpu(
                before,
                [("pytorch", Variant::Cpu), ("torch", Variant::CUDA)]
            )
            .is_empty()
        );
    }
}
