//! One attempt: resolves with one source of PyTorch, until nothing in the answer is ruled out.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashSet},
    rc::Rc,
};

use gpuenv_model::facts::FACTS;
use gpuenv_model::rocm::ROCM;
use rattler_conda_types::Subdir;

use super::{limits::GpuLimits, request::ChoiceRequest};
use crate::{
    error::{IfAny, PypiError},
    evidence::{Evidence, Judge, is_cuda_library},
    indexes::{Link, PytorchIndex},
    package::{CondaDistribution, Package, Source, is_pytorchs},
    resolver::{CONDA_MARK, Graph, Job, Resolution, Session, Stub, Stubs, resolve},
};

/// An attempt is given up after leaving out wheels this many times.
const MAX_ROUNDS: usize = 16;

#[derive(Clone)]
pub(super) struct Answer {
    pub job: Job,
    pub resolution: Resolution,
    /// The index that PyTorch's wheels are from. `None` stands for the user's own indexes.
    pub index: Option<Rc<PytorchIndex>>,
    /// The wheels that were left out on the way.
    pub passed_over: Vec<Package>,
    /// Whether any of its wheels is for a CUDA version.
    pub has_cuda: bool,
    graph: OnceCell<Graph>,
}

pub(super) struct Attempts<'a> {
    pub session: &'a Session<'a>,
    pub request: ChoiceRequest<'a>,
    pub judge: Judge<'a>,
    /// The projects that the request names.
    pub named: HashSet<&'a str>,
    /// What all attempts share.
    pub base: Job,
    /// The conda packages that stand in for wheels, by their distributions' names.
    pub supplied: BTreeMap<&'a str, &'a CondaDistribution>,
    /// The projects of which the user's own indexes have builds that the facts file does not know.
    pub with_own_builds: BTreeSet<String>,
    _stubs: Stubs,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(
        session: &'a Session<'a>,
        request: ChoiceRequest<'a>,
    ) -> Result<Self, PypiError> {
        let accepted = request
            .conda
            .iter()
            .filter(|distribution| request.accepts(distribution));
        let supplied: BTreeMap<_, _> = accepted
            .map(|distribution| (distribution.name.as_str(), distribution))
            .collect();
        let mut stubs = Vec::new();
        let mut job = Job {
            requirements: request.requirements.requirements.clone(),
            other_lines: request.requirements.remote_includes.clone(),
            constraints: request
                .requirements
                .constraints
                .iter()
                .map(|constraint| constraint.line.clone())
                .collect(),
            preferred: request.preferences.preferred.clone(),
            links: listed_links(&request),
            no_deps: session.network.options.no_deps,
            ..Job::default()
        };
        for constraint in request
            .requirements
            .constraints
            .iter()
            .filter(|constraint| !constraint.hashes.is_empty())
        {
            job.hashes.extend(
                constraint
                    .name
                    .clone()
                    .filter(|name| !supplied.contains_key(name.as_str()))
                    .map(|name| (name, constraint.hashes.clone())),
            );
        }
        if request.is_portable || Some(request.platform) != Subdir::current() {
            job.platform = Some(request.platform);
        }
        for (name, distribution) in &supplied {
            let stub = Stub::for_conda(name, &distribution.version, &distribution.metadata);
            job.preferred.remove(*name);
            // A framework weighs gigabytes, so it moves only if there is no answer otherwise.
            let is_heavy = is_pytorchs(name) || is_cuda_library(name);
            let is_fixed = is_heavy || request.fixed_conda.contains(&distribution.package);
            match stub.version.parse() {
                Ok(version) if !is_fixed => {
                    job.preferred.insert((*name).to_owned(), version);
                }
                _ => job.constraints.push(format!("{name}=={}", stub.version)),
            }
            stubs.push(stub);
        }
        for wheel in &request.preferences.kept {
            if let Some(metadata) = &wheel.metadata {
                stubs.push(Stub::for_wheel(&wheel.name, &wheel.version, metadata));
            }
        }
        for requirement in &mut job.requirements {
            if requirement
                .name
                .as_deref()
                .is_some_and(|name| supplied.contains_key(name))
            {
                requirement.hashes.clear();
            }
        }
        job.offered = stubs.iter().map(|stub| stub.name.to_owned()).collect();
        let stubs = Stubs::write(&stubs)?;
        job.stubs = Some(stubs.folder().to_owned());
        let judge = Judge {
            platform: request.platform,
            notes: session.notes,
        };
        Ok(Self {
            session,
            request,
            judge,
            named: request.requirements.names(),
            base: job,
            supplied,
            with_own_builds: BTreeSet::new(),
            _stubs: stubs,
        })
    }

    /// Who needs whom in an answer. It costs a run of the resolver, so it is asked for sparingly.
    pub(super) fn graph<'g>(&self, answer: &'g Answer) -> &'g Graph {
        answer.graph.get_or_init(|| {
            self.session
                .resolver
                .graph(self.session, &answer.job, &answer.resolution)
                .unwrap_or_default()
        })
    }

    /// Resolves once.
    pub(super) fn run(
        &self,
        job: Job,
        index: Option<&Rc<PytorchIndex>>,
    ) -> Result<Answer, PypiError> {
        let mut resolution = resolve(self.session, &job)?;
        for package in &mut resolution.packages {
            if package.local_part().as_deref() == Some(CONDA_MARK) {
                package.source = Source::Conda;
            } else if self.is_installed(package) {
                package.source = Source::Installed;
            }
        }
        Ok(Answer {
            has_cuda: !self.judge.majors(&resolution.packages).is_empty(),
            job,
            resolution,
            index: index.cloned(),
            passed_over: Vec::new(),
            graph: OnceCell::new(),
        })
    }

    /// Resolves until PyTorch's wheels are all from `index` and the limits allow everything.
    pub(super) fn attempt(
        &self,
        index: Option<&Rc<PytorchIndex>>,
        limits: Option<&GpuLimits<'_>>,
    ) -> Result<Answer, PypiError> {
        let mut job = self.job_for(index, limits);
        // The default index has placeholders of ROCm's libraries, which must not get the first try.
        if let Some(index) = index.filter(|index| ROCM.index(&index.folder).is_some()) {
            job.links
                .extend_from_slice(index.libraries(self.session.network)?);
        }
        let mut first = self.run(job.clone(), index);
        // The index's PyTorch may be out of reach only for want of a library that it alone has.
        let misses_pytorch = match &first {
            Ok(answer) => !self.ruled_out(answer, None).is_empty(),
            Err(error) => matches!(error, PypiError::Unresolvable(_)),
        };
        if misses_pytorch && let Some(index) = index {
            let libraries = index.libraries(self.session.network)?;
            if !libraries.is_empty() {
                job.links.extend_from_slice(libraries);
                first = self.run(job.clone(), Some(index));
            }
        }

        let mut answer = first?;
        if let Some(index) = index
            && self.offer_companions(index, &answer, &mut job)?
        {
            answer = self
                .run(job.clone(), Some(index))
                .if_any()?
                .unwrap_or(answer);
            job = answer.job.clone();
        }
        let mut passed_over = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let ruled_out = self.ruled_out(&answer, limits);
            if ruled_out.is_empty() {
                return Ok(Answer {
                    passed_over,
                    ..answer
                });
            }
            for package in ruled_out {
                tracing::debug!("{} is left out", package.label());
                let exclusion = self
                    .exclusion(package)
                    .filter(|line| !job.constraints.contains(line));
                let Some(exclusion) = exclusion else {
                    return Err(PypiError::Unresolvable(format!(
                        "  {} has no alternative",
                        package.label()
                    )));
                };
                job.constraints.push(exclusion);
                passed_over.push(package.clone());
            }
            answer = self.run(job.clone(), index)?;
        }
        Err(PypiError::Unresolvable(
            "  too many wheels had to be left out".into(),
        ))
    }

    /// Adds to the job the index's own builds of the answer's compiled companions. Returns whether
    /// it has any.
    fn offer_companions(
        &self,
        index: &PytorchIndex,
        answer: &Answer,
        job: &mut Job,
    ) -> Result<bool, PypiError> {
        let before = job.links.len();
        for package in &answer.resolution.packages {
            if package.is_new() && FACTS.packages.index_companions.contains(&package.name) {
                let links = index.companion(self.session.network, &package.name)?;
                if let Some(newest) = links
                    .iter()
                    .filter_map(Link::wheel)
                    .map(|(_, version)| version.without_local())
                    .max()
                {
                    job.constraints.push(format!("{}<={newest}", package.name));
                    job.links.extend(links);
                }
            }
        }
        Ok(job.links.len() > before)
    }

    pub(super) fn ruled_out<'p>(
        &self,
        answer: &'p Answer,
        limits: Option<&GpuLimits<'_>>,
    ) -> Vec<&'p Package> {
        let is_from_elsewhere = |package: &Package| match &answer.index {
            Some(index) => {
                (is_pytorchs(&package.name) && !index.holds(package))
                    || (ROCM.sdk_wheels.contains(&package.name)
                        && package.is_new()
                        && !index.has_library(package))
            }
            None => false,
        };
        let is_forbidden = |package: &Package| {
            limits.is_some_and(|limits| !limits.allows(package, self.judge, &self.request))
        };
        let packages = answer
            .resolution
            .packages
            .iter()
            .filter(|package| package.source != Source::Conda);
        packages
            .filter(|package| is_from_elsewhere(package) || is_forbidden(package))
            .collect()
    }

    /// The constraint that leaves a wheel out. A file that the user gave cannot be.
    pub(super) fn exclusion(&self, package: &Package) -> Option<String> {
        if self.is_direct(package) {
            return None;
        }
        let is_wrong_by_name = self.judge.classify(package).evidence == Evidence::Name
            && self
                .judge
                .obstacle(package, self.request.target)
                .is_none_or(|flaw| !flaw.is_about_kernels());
        // A placeholder has the name of the very library that PyTorch's index holds.
        if is_wrong_by_name && !ROCM.sdk_wheels.contains(&package.name) {
            return Some(format!("{}<0", package.name));
        }
        Some(format!("{}!={}", package.name, package.version.as_ref()?))
    }

    fn job_for(&self, index: Option<&Rc<PytorchIndex>>, limits: Option<&GpuLimits<'_>>) -> Job {
        let mut job = self.base.clone();
        let mut constraints = Vec::new();
        if let Some(limits) = limits {
            constraints = limits.toolkit_constraints();
            let mut known = limits.release_constraints(&self.request);
            known.retain(|(project, _)| !self.with_own_builds.contains(project));
            constraints.extend(known);
        }
        if let Some(index) = index {
            job.links.extend(index.links.iter().cloned());
            // The default index's releases are on offer too, and would win by being newer.
            constraints.retain(|(project, _)| !is_pytorchs(project));
            for project in FACTS.packages.indexed_wheels.iter() {
                constraints.push((project.to_owned(), span_of(index, project)));
            }
        }
        for (project, specifiers) in constraints {
            if !self.supplied.contains_key(project.as_str()) {
                job.constraints.push(format!("{project}{specifiers}"));
            }
        }
        job
    }

    /// As with pip, a file or a folder that the user gives is installed whatever its version.
    fn is_installed(&self, package: &Package) -> bool {
        let mut kept = self.request.preferences.kept.iter();
        !self.is_direct(package)
            && kept.any(|wheel| {
                wheel.name == package.name && Some(&wheel.version) == package.version.as_ref()
            })
    }

    fn is_direct(&self, package: &Package) -> bool {
        match &package.source {
            Source::Wheel { is_direct, .. } => *is_direct,
            Source::Build { location, .. } => {
                let mut direct = self
                    .base
                    .requirements
                    .iter()
                    .filter(|requirement| requirement.location.is_some());
                package.version.is_none()
                    || location.starts_with("git+")
                    || direct.any(|given| {
                        given.name.as_ref() == Some(&package.name)
                            || given.location.as_ref() == Some(location)
                    })
            }
            Source::Installed | Source::Conda => false,
        }
    }
}

/// Specifiers for the releases from an index's first of a project to its last.
fn span_of(index: &PytorchIndex, project: &str) -> String {
    let release = |version: &pep440_rs::Version| version.clone().without_local();
    match (
        index.versions_of(project).next(),
        index.versions_of(project).next_back(),
    ) {
        (Some(first), Some(last)) => format!(">={},<={}", release(first), release(last)),
        _ => "<0".into(),
    }
}

/// The files that a `pylock.toml` lists, which no index need have.
fn listed_links(request: &ChoiceRequest<'_>) -> Vec<Link> {
    let mut links = Vec::new();
    for file in &request.requirements.listed_files {
        if let Ok(mut url) = file.url.parse::<url::Url>() {
            url.set_fragment(
                file.sha256
                    .as_ref()
                    .map(|hash| format!("sha256={hash}"))
                    .as_deref(),
            );
            links.push(Link {
                url,
                attributes: String::new(),
            });
        }
    }
    links
}
