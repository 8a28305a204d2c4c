//! A package's builds, and whether each suits the target.

use std::slice;

use gpuenv_model::Flaw;
use gpuenv_solve::{Listed, Rejection, Spec, graph::name_of, targeting::Flag};
use rattler_conda_types::{StringMatcher, Subdir};

use crate::{
    channels::{ChannelList, ChannelOptions},
    engine::Engine,
    error::{Error, ErrorCode, Result},
    inputs::name_pattern,
    kernels::KernelCheck,
    machine::NamedTarget,
    records::platform_or_default,
    solving::not_found,
};

/// Stands in for a name with `*` while the rest of the spec is parsed.
const ANY_NAME: &str = "any-name";

pub struct SearchRequest {
    /// A match spec, whose name may hold `*`.
    pub spec: String,
    pub gpu: Option<Flag>,
    pub platform: Option<Subdir>,
    pub channels: ChannelOptions,
}

pub struct SearchResults {
    /// By name, oldest first.
    pub builds: Vec<Listed>,
    pub target: NamedTarget,
}

pub fn search(engine: &Engine, request: &SearchRequest) -> Result<SearchResults> {
    let machine = engine.machine(platform_or_default(request.platform)?)?;
    let pattern = name_pattern(&request.spec);
    let mut template: Spec = if pattern.contains('*') {
        request.spec.replacen(&pattern, ANY_NAME, 1).parse()?
    } else {
        request.spec.parse()?
    };
    template.refuse_condition()?;
    let matcher: StringMatcher = pattern
        .to_lowercase()
        .parse()
        .map_err(|error| Error::new(ErrorCode::Failed, error))?;
    let mut channels = ChannelList::gather(engine, &request.channels, &[])?;
    channels.admit(engine, slice::from_mut(&mut template))?;
    let target = machine.target_to_read_for(request.gpu.as_ref(), None);
    let virtual_packages = machine.virtual_packages(&target)?;

    let mut builds = channels.look_up(engine, machine.platform, |indexes| {
        let names = indexes
            .names()
            .into_iter()
            .filter(|name| matcher.matches(name));
        let mut specs: Vec<_> = names
            .map(|name| Spec {
                name: name.to_owned(),
                ..template.clone()
            })
            .collect();
        if specs.is_empty() {
            return Err(not_found(&[&pattern], indexes)
                .hint("`*` in a name matches anything")
                .into());
        }
        channels.settle_channels(&mut specs, indexes);
        let mut catalog = indexes.catalog(specs.iter().map(|spec| spec.name.clone()))?;
        if let Some(cutoff) = engine.cutoff()? {
            cutoff.limit(&mut catalog)?;
        }
        let builds = gpuenv_solve::search(&catalog, &specs, &target, &virtual_packages);
        if builds.is_empty() {
            let error = Error::new(
                ErrorCode::NotFound,
                format!("no build matches `{}`", request.spec),
            );
            return Err(error
                .hint(format!("`gpuenv search {pattern}` lists them all"))
                .into());
        }
        Ok(builds)
    })?;
    let rejections = KernelCheck::new(engine).rejections_among(&builds, &target);
    mark_builds_without_kernels(&mut builds, &rejections);
    Ok(SearchResults {
        builds,
        target: machine.name_devices(&target),
    })
}

fn mark_builds_without_kernels(builds: &mut [Listed], rejections: &[Rejection]) {
    for build in builds
        .iter_mut()
        .filter(|build| build.variant.is_for_gpu() && build.flaw.is_none())
    {
        let package = name_of(&build.record).to_owned();
        let version = build.record.package_record.version.to_string();
        if let Some(rejection) = rejections
            .iter()
            .find(|rejection| rejection.covers(&package, &version, build.toolkit))
        {
            build.flaw = Some(Flaw::Device(rejection.reason.clone()));
        }
    }
}
