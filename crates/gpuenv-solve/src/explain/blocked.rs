//! Explains why none of a package's builds is viable.

use gpuenv_model::Gpu;

use crate::{
    candidates::ids::{BuildId, NameId},
    explain::{
        obstacle::{Line, Obstacle},
        trace::Tracer,
    },
    policy::cause::Cause,
};

/// The obstacle of a package, judged by the builds that the request leaves of it.
pub(super) fn blocked_root(tracer: &mut Tracer<'_, '_>, root: NameId) -> Option<Obstacle> {
    let builds = tracer.candidates.constraints.requested_builds(root);
    blocked_builds(tracer, root, &builds, "build")
}

/// `noun` is "build" or "CUDA build". Returns `None` if one of the builds is viable, since the
/// trouble is then a conflict with other packages.
pub(super) fn blocked_builds(
    tracer: &mut Tracer<'_, '_>,
    name: NameId,
    builds: &[BuildId],
    noun: &str,
) -> Option<Obstacle> {
    let candidates = tracer.candidates;
    if builds.iter().any(|id| candidates.is_viable(*id)) {
        return None;
    }
    let traces = tracer.trace_all(builds);
    let main = traces.hardware_or_other()?;
    let package = candidates.pool.name(name);
    // What holds for the builds that a spec leaves need not hold for the package's others.
    let subject = match candidates.constraints.specs_of(name) {
        [only] => &only.text,
        _ => package,
    };

    let gpu = candidates.constraints.gpu();
    let headline = headline(subject, noun, &main.cause, traces.other.is_some(), gpu);
    let all_traces = traces.hardware.iter().chain(&traces.other);
    let details = all_traces
        .flat_map(|trace| trace.lines(candidates.pool))
        .collect();
    let hint = match main.cause {
        // A newer driver is advised only once that has been tested.
        Cause::Driver(_) => "ask for another version, or name another machine with `--gpu`".into(),
        _ => main.cause.hint(package),
    };
    let brief = match main.cause {
        Cause::Untried => format!("no {noun} that was tried has kernels for this GPU; {hint}"),
        _ => format!("as a {noun}, {}", main.briefly(candidates.pool)),
    };
    Some(Obstacle {
        brief,
        is_hardware: traces.hardware.is_some(),
        needed_driver: traces.needed_driver(),
        ..Obstacle::new(headline, details, hint)
    })
}

/// `has_other_cause` says that some builds are out for a reason other than the hardware.
fn headline(
    package: &str,
    noun: &str,
    cause: &Cause,
    has_other_cause: bool,
    gpu: Option<&Gpu>,
) -> Line {
    // A build that is out for another reason might well run here, so the claim leaves it aside.
    let qualifier = if has_other_cause { "installable " } else { "" };
    let text = match (cause, gpu) {
        (Cause::Driver(_), Some(gpu)) => format!(
            "no {qualifier}{noun} of `{package}` runs on this driver (CUDA {})",
            gpu.driver
        ),
        (Cause::Device { .. }, _) => {
            format!("no {qualifier}{noun} of `{package}` runs on this GPU")
        }
        (Cause::Untried, _) => {
            format!("no {noun} of `{package}` that was tried has kernels for this GPU")
        }
        (Cause::NoGpu, _) => format!("`{package}` needs a GPU, and the target has none"),
        _ => format!("no {noun} of `{package}` can be installed"),
    };
    Line::quoting(text, package)
}
