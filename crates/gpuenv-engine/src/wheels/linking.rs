//! Puts a plan's wheels into the form that a transaction takes.

use gpuenv_manifest::Address;
use gpuenv_prefix::WheelToLink;
use gpuenv_pypi::{PlannedWheel, Source, WheelPlan};
use gpuenv_store::CachedWheel;

fn linked(plan: &WheelPlan) -> impl Iterator<Item = &PlannedWheel> {
    plan.install
        .iter()
        .filter(|wheel| wheel.linked_file().is_some())
}

/// For each wheel that is linked, the address that the user gave for it, without credentials.
pub(crate) fn direct_urls(plan: &WheelPlan) -> Vec<Option<String>> {
    let direct_url = |wheel: &PlannedWheel| match &wheel.package.source {
        Source::Wheel {
            file,
            is_direct: true,
        } => Some(Address::public(file.url.as_str())),
        _ => None,
    };
    linked(plan).map(direct_url).collect()
}

pub(crate) fn wheels_to_link<'a>(
    plan: &WheelPlan,
    cached: &'a [CachedWheel],
    direct_urls: &'a [Option<String>],
) -> Vec<WheelToLink<'a>> {
    let mut wheels = Vec::new();
    for ((planned, wheel), direct_url) in linked(plan).zip(cached).zip(direct_urls) {
        wheels.push(WheelToLink {
            wheel,
            is_requested: planned.is_requested,
            direct_url: direct_url.as_deref(),
            added_files: gpuenv_pypi::loader_files(wheel),
        });
    }
    wheels
}
