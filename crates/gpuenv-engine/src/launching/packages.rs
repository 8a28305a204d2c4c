//! Has the driver load some of a package's fatbins, and compares its verdicts with gpuenv's.

use std::path::Path;

use gpuenv_gpu::launch::{Answer, DriverError, Fatbin, Job, PackageCode};
use gpuenv_model::{Capability, CudaVersion, facts::FACTS, kernels::Verdict};

use super::{
    children::{Children, failure_in},
    report::{Check, CheckCode, CheckKind, Conclusion, LoadedFatbin},
};

/// A device, with all that a verdict depends on.
#[derive(Clone, Copy)]
pub(super) struct Bench {
    pub ordinal: u16,
    pub driver: CudaVersion,
    pub capability: Capability,
}

/// One fatbin, with gpuenv's verdict and the driver's answer.
struct Trial {
    file: String,
    offset: u64,
    verdict: Option<Verdict>,
    /// `None` if the driver has loaded it.
    error: Option<DriverError>,
}

impl Trial {
    fn should_load(&self) -> bool {
        matches!(self.verdict, Some(Verdict::Native | Verdict::Jit))
    }

    fn is_loaded(&self) -> bool {
        self.error.is_none()
    }

    /// Errors 209 and 222 are the driver's verdict. Others say nothing of the device.
    fn refusal(&self) -> Option<&DriverError> {
        let error = self.error.as_ref()?;
        (error.is_no_kernel_image() || error.is_unsupported_ptx()).then_some(error)
    }

    fn into_report(self) -> LoadedFatbin {
        LoadedFatbin {
            driver_code: self.error.map_or(Some(0), |error| error.code),
            file: self.file,
            offset: self.offset,
            verdict: self.verdict,
        }
    }
}

pub(super) fn check(children: &Children<'_>, bench: Bench, package: &PackageCode) -> Check {
    let sample = package.sample(bench.driver, bench.capability);
    let reply = children.ask_driver(&Job::LoadFatbins {
        device: bench.ordinal,
        fatbins: sample.iter().map(|fatbin| fatbin.place.clone()).collect(),
    });

    let mut answers = reply.answers.into_iter();
    let mut trials = Vec::new();
    let mut interruption = None;
    for fatbin in sample {
        let error = match answers.next() {
            Some(Answer::Loaded) => None,
            Some(Answer::NotLoaded(error)) => Some(error),
            other => {
                interruption = Some(failure_in(other, reply.silence));
                break;
            }
        };
        trials.push(trial(children.prefix, bench, fatbin, error));
    }

    let conclusion = interruption.unwrap_or_else(|| conclude(bench, package, &trials));
    Check {
        fatbins: trials.into_iter().map(Trial::into_report).collect(),
        ..conclusion.of(CheckKind::Package, &package.name)
    }
}

fn trial(prefix: &Path, bench: Bench, fatbin: &Fatbin, error: Option<DriverError>) -> Trial {
    let file = &fatbin.place.file;
    Trial {
        file: file
            .strip_prefix(prefix)
            .unwrap_or(file)
            .display()
            .to_string(),
        offset: fatbin.place.offset,
        verdict: fatbin.kernels.verdict_on(bench.driver, bench.capability),
        error,
    }
}

fn conclude(bench: Bench, package: &PackageCode, trials: &[Trial]) -> Conclusion {
    if let Some(disagreement) = find_disagreement(trials) {
        return disagreement;
    }
    let loaded = trials.iter().filter(|trial| trial.is_loaded()).count();
    let tried = trials.len();
    // As with gpuenv's own verdict, the best counts: some libraries serve one architecture only.
    if loaded > 0 {
        return Conclusion::passed(format!("the driver loaded {loaded} of {tried} fatbins"));
    }
    for trial in trials {
        if let (Some(error), None) = (&trial.error, trial.refusal()) {
            let message = format!("for {}, {error}, which is no verdict", trial.file);
            return Conclusion::warning(CheckCode::NotJudged, message);
        }
    }
    conclude_from_refusals(bench, package, trials)
}

fn find_disagreement(trials: &[Trial]) -> Option<Conclusion> {
    for trial in trials.iter().filter(|trial| trial.should_load()) {
        if let (Some(error), Some(verdict)) = (trial.refusal(), trial.verdict) {
            let file = &trial.file;
            let message = format!("gpuenv's verdict on code in {file} is `{verdict}`, but {error}");
            return Some(Conclusion::failed(CheckCode::Disagreement, message));
        }
    }
    let surprise = trials
        .iter()
        .find(|trial| trial.is_loaded() && trial.verdict == Some(Verdict::None))?;
    let file = &surprise.file;
    let message = format!("gpuenv's verdict on code in {file} is `none`, but the driver loaded it");
    Some(Conclusion::warning(CheckCode::Disagreement, message))
}

/// The driver has refused all that it was given. That counts only if there is nothing else.
fn conclude_from_refusals(bench: Bench, package: &PackageCode, trials: &[Trial]) -> Conclusion {
    let device = bench.capability.sm();
    if FACTS.packages.is_unused_on(&package.name, bench.capability) {
        let message = format!("it is for newer devices, and nothing uses it on {device}");
        return Conclusion::warning(CheckCode::NotJudged, message);
    }
    let verdict = package.kernels.verdict_on(bench.driver, bench.capability);
    let refusals = || trials.iter().filter_map(Trial::refusal);
    // A newer driver would mend the package, which is worth more to know than any 209.
    let for_the_driver = refusals().find(|error| error.is_unsupported_ptx());
    match (verdict, for_the_driver.or_else(|| refusals().next())) {
        (Some(Verdict::None), Some(error)) => {
            let code = if error.is_unsupported_ptx() {
                CheckCode::DriverTooOld
            } else {
                CheckCode::NoKernelImage
            };
            let reason = package.kernels.explain_none(bench.capability);
            Conclusion::failed(code, format!("it {reason}; {error}"))
        }
        _ => Conclusion::warning(
            CheckCode::NotJudged,
            format!("any code that it has for {device} cannot be loaded apart from its library"),
        ),
    }
}
