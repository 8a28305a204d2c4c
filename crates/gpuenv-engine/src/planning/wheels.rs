//! The wheels' half of a plan, once conda's packages are known.

use std::collections::BTreeSet;

use gpuenv_manifest::requirements::Requirements;
use gpuenv_model::Target;
use gpuenv_prefix::Changes;
use gpuenv_pypi::{
    ChoiceRequest, CondaDistribution, FixedPackages, InstalledWheels, Package, PypiError,
    ResolverInput, Selection, WheelChange, WheelList, WheelPlan,
};
use gpuenv_solve::graph::name_of;
use rattler_conda_types::{RepoDataRecord, Subdir};
use url::Url;

use super::feedback::Feedback;
use crate::{
    engine::Engine,
    error::Result,
    records::toolkit_of,
    request::{Action, Request},
    wheels::{Chooser, Supplied, Toolbox, moves_site_packages},
};

/// After this many downloads in vain, a wheel without kernels is taken with a warning.
const MAX_WASTED_DOWNLOADS: usize = 3;

#[derive(Default)]
pub(super) struct PlannedWheels {
    pub plan: Option<WheelPlan>,
    pub guessed: Vec<Url>,
}

/// What a command asks of the wheels, in the light of one answer for conda's packages.
pub(super) struct WheelQuestion {
    change: WheelChange,
    supplied: Supplied,
    needs_resolver: bool,
}

pub(super) struct WheelPlanner<'a> {
    engine: &'a Engine,
    request: &'a Request,
    /// conda's packages as they are now. `None` for a new environment.
    before: Option<&'a [RepoDataRecord]>,
    platform: Subdir,
    feedback: &'a Feedback,
    pub installed: InstalledWheels,
    pub leaves_python_open: bool,
}

impl<'a> WheelPlanner<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        request: &'a Request,
        before: Option<&'a [RepoDataRecord]>,
        platform: Subdir,
        feedback: &'a Feedback,
    ) -> Result<Self> {
        let installed = match before {
            Some(records) => InstalledWheels::read(&request.environment, records)?,
            None => InstalledWheels::default(),
        };
        Ok(Self {
            engine,
            request,
            before,
            platform,
            feedback,
            installed,
            leaves_python_open: false,
        })
    }

    /// Plans exactly these wheels beside the conda packages `after`.
    pub(super) fn list(
        &self,
        after: &[RepoDataRecord],
        wheels: &[Package],
        requirements: &Requirements,
    ) -> Result<PlannedWheels> {
        if wheels.is_empty() && self.installed.is_empty() {
            return Ok(PlannedWheels::default());
        }
        let before = self.before.unwrap_or_default();
        let supplied = Supplied::after_change(
            self.engine,
            &self.installed,
            after,
            &Changes::between(before, after, |_| false),
        );
        let list = WheelList {
            packages: wheels,
            requirements,
            platform: self.platform,
            is_new_python: moves_site_packages(before, after),
        };
        let plan = WheelPlan::of_list(
            &list,
            &self.installed,
            &supplied.distributions,
            self.engine.binaries(),
        );
        Ok(PlannedWheels {
            plan: Some(self.with_sizes(plan)?),
            guessed: supplied.guessed,
        })
    }

    /// `None` if there neither are nor will be any wheels. `named` are the conda packages that the
    /// command names.
    pub(super) fn question(
        &self,
        asked: &WheelChange,
        after: &[RepoDataRecord],
        named: &[&str],
    ) -> Option<WheelQuestion> {
        let asks_nothing =
            asked.added.requirements.is_empty() && asked.added.remote_includes.is_empty();
        if asks_nothing
            && self.installed.is_empty()
            && self.installed.remembered().requirements.is_empty()
        {
            return None;
        }
        let before = self.before.unwrap_or_default();
        // To ask conda for a package that lies under a wheel is to want conda's files back.
        let is_wanted_back = |record: &RepoDataRecord| {
            let mut covered = self.installed.covered_packages();
            named.contains(&name_of(record))
                && covered.any(|(project, package)| {
                    package == name_of(record) && !asked.added.names().contains(project)
                })
        };
        let changes = Changes::between(before, after, is_wanted_back);
        let supplied = Supplied::after_change(self.engine, &self.installed, after, &changes);
        let arriving = supplied
            .distributions
            .iter()
            .filter(|distribution| distribution.is_arriving());
        let overwritten: Vec<&CondaDistribution> = arriving
            .filter(|distribution| self.installed.has(&distribution.name))
            .collect();
        let is_handed_over = |distribution: &&&CondaDistribution| {
            let is_asked_of_pip = asked
                .added
                .requirements
                .iter()
                .any(|new| new.name.as_ref() == Some(&distribution.name));
            named.contains(&distribution.package()) && !is_asked_of_pip
        };
        let change = WheelChange {
            is_new_python: self.before.is_some() && moves_site_packages(before, after),
            overwritten: overwritten
                .iter()
                .map(|distribution| distribution.name.clone())
                .collect(),
            handed_to_conda: overwritten
                .iter()
                .filter(is_handed_over)
                .map(|distribution| distribution.name.clone())
                .collect(),
            ..asked.clone()
        };

        let needed: BTreeSet<_> = self.installed.needed_conda_packages();
        let major_of = |records| toolkit_of(records).map(|toolkit| toolkit.major);
        let has_changed_below = changes
            .unlink
            .iter()
            .any(|record| needed.contains(name_of(record)))
            || !change.overwritten.is_empty()
            || major_of(before) != major_of(after);
        let has_python = gpuenv_prefix::wheels::python_info(after).is_some();
        let needs_resolver = (has_python || !asks_nothing)
            && change.needs_resolver(
                &self.installed,
                has_changed_below,
                self.platform,
                self.engine.binaries(),
            );
        Some(WheelQuestion {
            change,
            supplied,
            needs_resolver,
        })
    }

    /// `None` if the resolver need not run.
    pub(super) fn choose(
        &self,
        question: &WheelQuestion,
        after: &[RepoDataRecord],
        fixed_conda: &FixedPackages,
        target: &Target,
        require_gpu: bool,
    ) -> Result<Option<Result<Selection, PypiError>>> {
        if !question.needs_resolver {
            return Ok(None);
        }
        let more_channels = match &self.request.action {
            Action::Packages(packages) => &packages.inputs.channels[..],
            _ => &[],
        };
        let chooser = Chooser {
            toolbox: Toolbox {
                engine: self.engine,
                channels: &self.request.channels,
                more_channels,
            },
            environment: self
                .before
                .map(|records| (&self.request.environment, records)),
            is_dry_run: self.request.options.dry_run,
        };
        let mut input = self.input(question);
        if let Action::Packages(packages) = &self.request.action {
            input.preferences.add(&packages.preferred_wheels);
        }
        let request = ChoiceRequest {
            requirements: &input.to_resolve,
            preferences: &input.preferences,
            platform: self.platform,
            is_portable: self.request.environment.image_prefix.is_some(),
            target,
            require_gpu,
            conda: &question.supplied.distributions,
            conda_toolkit: toolkit_of(after),
            fixed_conda,
            tolerates_missing_kernels: self.feedback.wasted_wheel_downloads > MAX_WASTED_DOWNLOADS,
            leaves_python_open: self.before.is_none() && self.leaves_python_open,
        };
        Ok(Some(chooser.choose(after, request)?))
    }

    pub(super) fn plan(
        &self,
        question: WheelQuestion,
        selection: Option<Selection>,
    ) -> Result<PlannedWheels> {
        let input = self.input(&question);
        let conda = &question.supplied.distributions;
        let plan = match selection {
            Some(selection) => Some(self.with_sizes(WheelPlan::of_selection(
                selection,
                &input,
                &self.installed,
                conda,
            ))?),
            None if question.change.overwritten.is_empty() => None,
            None => Some(WheelPlan::of_displacement(&input, &self.installed, conda)),
        };
        Ok(PlannedWheels {
            plan,
            guessed: question.supplied.guessed,
        })
    }

    fn input(&self, question: &WheelQuestion) -> ResolverInput {
        ResolverInput::new(
            &question.change,
            &self.installed,
            self.platform,
            self.engine.binaries(),
        )
    }

    fn with_sizes(&self, plan: WheelPlan) -> Result<WheelPlan> {
        if plan.linked_files().all(|file| file.size.is_some()) {
            return Ok(plan);
        }
        let network = self
            .engine
            .wheel_network(Some(&self.request.environment.prefix), &plan.options)?;
        let cache = self.engine.package_cache();
        Ok(plan.with_sizes(&network, |file| cache.has_wheel(file)))
    }
}
