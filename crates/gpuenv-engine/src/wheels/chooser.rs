//! Runs a choice of wheels with the right tools and settings.

use gpuenv_manifest::{pip::Section, requirements::Requirements};
use gpuenv_model::facts::FACTS;
use gpuenv_prefix::Environment;
use gpuenv_pypi::{ChoiceRequest, PypiError, Selection, Session, UvSetup, marker_values};
use gpuenv_solve::graph::name_of;
use rattler_conda_types::{RepoDataRecord, Subdir};

use super::toolbox::Toolbox;
use crate::{
    error::{Error, ErrorCode, Result},
    frontend::Activity,
};

pub(crate) struct Chooser<'a> {
    pub toolbox: Toolbox<'a>,
    /// The environment that the wheels are for, with its packages as they are now, if it exists.
    pub environment: Option<(&'a Environment, &'a [RepoDataRecord])>,
    /// Whether the choice is only to be shown, and neither installed nor locked.
    pub is_dry_run: bool,
}

impl Chooser<'_> {
    /// The outer error is about the tools, and the inner one about the requirements.
    pub(crate) fn choose(
        &self,
        records: &[RepoDataRecord],
        request: ChoiceRequest<'_>,
    ) -> Result<Result<Selection, PypiError>> {
        self.run(records, request, gpuenv_pypi::choose)
    }

    /// `records` are the conda packages that the wheels are to go with.
    pub(crate) fn run<T>(
        &self,
        records: &[RepoDataRecord],
        request: ChoiceRequest<'_>,
        work: impl FnOnce(&Session<'_>, ChoiceRequest<'_>) -> T,
    ) -> Result<T> {
        let engine = self.toolbox.engine;
        // The tools and what uv keeps lie in the cache, so nobody may clean it meanwhile.
        let _cache = engine.package_cache();
        let python = records
            .iter()
            .find(|record| name_of(record) == FACTS.packages.interpreter);
        let with_same_python = self.environment.filter(|(_, installed)| {
            python.is_some_and(|python| installed.iter().any(|record| record.url == python.url))
        });
        let environment = with_same_python.map(|(environment, _)| environment);
        let Some(mut tools) = self.toolbox.tools(records, request.platform, environment)? else {
            return Err(Error::new(
                ErrorCode::Pip,
                "wheels need Python, and the environment would have none",
            )
            .hint("ask for `python` too"));
        };
        let prefix = self
            .environment
            .map(|(environment, _)| environment.prefix.as_path());
        let mut network = engine
            .wheel_network(prefix, &request.requirements.options)?
            .for_system(&marker_values(records));

        let needs_environment = network.builds_without_isolation();
        let is_native = Some(request.platform) == Subdir::current();
        if environment.is_some() && is_native && !needs_environment {
            tools.python = self.toolbox.familiar_python(records).or(tools.python);
        }

        // pip's own constraints hold for this choice, but are not the environment's to remember.
        let mut requirements = request.requirements.clone();
        requirements
            .constraints
            .extend_from_slice(network.constraints());
        for file in network.constraint_files() {
            let line = format!("-c {}", shlex::try_quote(file).unwrap_or_default());
            let section = Section {
                lines: vec![line],
                folder: std::env::current_dir()?,
            };
            let configured = Requirements::from_section(&section)?;
            requirements.constraints.extend(configured.constraints);
            requirements
                .remote_includes
                .extend(configured.remote_includes);
        }
        if self.is_dry_run {
            network = network.for_dry_run(&requirements);
        }
        let report = |event: gpuenv_pypi::Event<'_>| engine.pass_on_pypi_event(event);
        let session = Session {
            resolver: &gpuenv_pypi::Uv,
            network: &network,
            setup: &UvSetup::new(&network),
            tools: &tools,
            notes: engine.binaries(),
            report: &report,
        };
        let request = ChoiceRequest {
            requirements: &requirements,
            ..request
        };
        Ok(engine.during(Activity::ChoosingWheels, || work(&session, request)))
    }
}
