//! Moves a framework to a release that runs on the target, and as little else as can be.

use std::path::Path;

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{
    Warning, WarningCode,
    facts::{FACTS, MovableFramework},
};
use gpuenv_solve::{Spec, markers::Marker};

use super::relaxed::{is_before, set_override};
use super::{
    concession::Concession,
    edits::drop_pytorchs_indexes,
    relaxed::{Relaxed, names},
};
use crate::{
    cutoff::{Cutoff, ProjectDate},
    engine::Engine,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
};

/// Where a moved framework comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    Conda,
    Wheel,
}

/// The warnings of a plan, and the name and the version of each package in it.
type Planned<'a> = (&'a [Warning], &'a [(String, String)]);

/// The first framework that does not use the GPU as it should, with what is wrong.
pub(crate) fn framework_in_trouble(
    plan: Result<Planned<'_>, &Error>,
    inputs: &Inputs,
    target: &gpuenv_model::Target,
) -> Option<(&'static MovableFramework, String)> {
    let wheels = inputs.wheel_requirements().unwrap_or_default();
    let trouble_of = |framework: &MovableFramework| match plan {
        Ok((warnings, versions)) => {
            let is_bad = |warning: &&Warning| {
                let is_slow = matches!(
                    warning.code,
                    WarningCode::CpuFallback | WarningCode::JitOnly
                );
                let is_about_it = warning
                    .package
                    .as_deref()
                    .is_some_and(|name| framework.is_named(name));
                let refuses_part = warning
                    .unable_to_run
                    .as_deref()
                    .is_some_and(|name| framework.includes(name));
                refuses_part || (is_about_it && (is_slow || warning.unable_to_run.is_some()))
            };
            let below_floor = || {
                let (_, version) = versions.iter().find(|(name, _)| framework.is_named(name))?;
                let floor = framework
                    .floor_for(target.gpu()?)
                    .filter(|floor| is_before(version, floor))?;
                Some(format!(
                    "{} {version} does not support this GPU, and {floor} is the first release that does",
                    framework.wheel
                ))
            };
            warnings
                .iter()
                .find(is_bad)
                .map(|warning| warning.message.clone())
                .or_else(below_floor)
        }
        Err(error) => {
            let asked = inputs
                .specs()
                .map(|spec| spec.name.as_str())
                .chain(wheels.names());
            let asked: Vec<_> = asked
                .filter(|name| framework.includes(name) || is_of_cuda(name))
                .collect();
            let is_asked_for = asked.iter().any(|name| framework.is_named(name));
            // As a dependency, it counts only if the index has lost the releases of that day.
            let is_gone =
                |name: &String| error.message.contains(&format!("no versions of {name},"));
            // The build that was chosen is for a CUDA whose compiler cannot be had.
            let lacks_compiler = error.message.starts_with(crate::toolchain::NO_COMPILER);
            if is_asked_for && lacks_compiler {
                return Some(
                    "no channel has a compiler for the CUDA of its conda build".to_owned(),
                );
            }
            ((is_asked_for && asked.iter().any(|name| names(error, name)))
                || framework.conda.iter().any(is_gone))
            .then(|| "the requested version cannot be installed".to_owned())
        }
    };
    FACTS
        .movable_frameworks
        .iter()
        .find_map(|framework| Some((framework, trouble_of(framework)?)))
}

fn is_of_cuda(name: &str) -> bool {
    let facts = &FACTS.packages;
    facts.is_cuda_part(name)
        || facts.is_version_marker(name)
        || facts.index_libraries.contains(name)
}

impl Relaxed {
    /// Each line that asks for the framework, with its versions.
    fn pins_of(&self, framework: &MovableFramework) -> Result<Vec<(String, String)>> {
        let inputs = &self.packages.inputs;
        let of_conda = inputs.specs().filter(|spec| framework.is_named(&spec.name));
        let mut pins: Vec<_> = of_conda
            .filter_map(|spec| {
                Some((
                    spec.text.clone(),
                    spec.matcher.version.as_ref()?.to_string(),
                ))
            })
            .collect();
        for requirement in inputs.wheel_requirements()?.requirements {
            if requirement
                .name
                .as_deref()
                .is_some_and(|name| framework.is_named(name))
            {
                pins.push((requirement.line, requirement.specifiers.to_string()));
            }
        }
        Ok(pins)
    }

    /// Fails for a project that is written for a framework's earlier interface.
    pub(crate) fn refuse_lost_cause(&self, framework: &MovableFramework) -> Result<()> {
        let Some(first) = &framework.rescued_from else {
            return Ok(());
        };
        let pins = self.pins_of(framework)?;
        let is_old = |versions: &str| {
            let exact = versions
                .trim_start_matches(['=', '~'])
                .trim_end_matches(".*");
            is_before(exact, first)
                || versions
                    .split(',')
                    .any(|part| part.trim().trim_end_matches(".0") == format!("<{first}"))
        };
        let Some((written, _)) = pins.iter().find(|(_, versions)| is_old(versions)) else {
            return Ok(());
        };
        let name = &framework.wheel;
        let message = format!(
            "the project asks for `{written}`, which has no build for the \
             target, and {name} {first} is too different to take its place"
        );
        Err(Error::new(ErrorCode::Unsuitable, message).hint(format!(
            "port the code to {name} {first}, or run it on the CPU with `--gpu none`"
        )))
    }

    pub(crate) fn asks_conda_for(&self, framework: &MovableFramework) -> bool {
        self.packages
            .inputs
            .from_files
            .iter()
            .any(|spec| framework.is_named(&spec.name))
    }

    /// The request with the framework at `release`, its companions free, and the files' CUDA gone.
    pub(crate) fn with_framework(
        &self,
        engine: &Engine,
        framework: &MovableFramework,
        release: &str,
        placement: Placement,
    ) -> Result<Self> {
        let mut moved = self.clone();
        let (inputs, concessions) = (&mut moved.packages.inputs, &mut moved.concessions);
        let mut wheels = inputs.wheel_requirements()?;
        let is_involved = |name: &str| framework.includes(name) || is_of_cuda(name);
        let mut companions = std::collections::BTreeSet::new();
        for spec in inputs.from_files.extract_if(.., |spec| {
            is_involved(&spec.name) || Marker::of(spec).is_some()
        }) {
            if spec.text != spec.name || !framework.includes(&spec.name) {
                concessions.note(Concession::Framework, &spec.text);
            }
            companions.insert(spec.name);
        }
        let mut has_lost_pin = false;
        for list in [&mut wheels.requirements, &mut wheels.constraints] {
            for requirement in list.extract_if(.., |requirement| {
                requirement.name.as_deref().is_some_and(is_involved)
            }) {
                if requirement.name.as_ref() != Some(&requirement.line) {
                    concessions.note(Concession::Framework, &requirement.line);
                }
                if !requirement.specifiers.is_empty() {
                    has_lost_pin = true;
                    moved
                        .overrides
                        .extend(requirement.name.clone().filter(|name| is_of_cuda(name)));
                }
                companions.extend(requirement.name);
            }
        }
        drop_pytorchs_indexes(engine, &mut wheels.options, concessions);
        // The framework's own spelling for the GPU brings its plug-ins.
        companions.retain(|name| {
            framework.companions.contains(name)
                && !framework.is_named(name)
                && !name.contains("cuda")
        });

        let pinned = framework.requirement(release);
        let lines: Vec<_> = [pinned]
            .into_iter()
            .chain(companions.iter().cloned())
            .collect();
        match placement {
            Placement::Conda => {
                inputs
                    .from_files
                    .push(format!("{} {release}.*", framework.conda[0]).parse()?);
                inputs.from_files.extend(
                    companions
                        .iter()
                        .filter_map(|name| name.parse::<Spec>().ok()),
                );
                moved
                    .date
                    .iter_mut()
                    .for_each(|date| date.binds_conda = false);
            }
            Placement::Wheel => {
                wheels.requirements.extend(
                    lines
                        .iter()
                        .filter_map(|line| Requirement::parse(line, Path::new("")).ok()),
                );
                if inputs.pip.is_empty() {
                    inputs.add_pip_lines(lines.clone())?;
                }
                moved.overrides.extend(lines);
                moved.repeats_pins = has_lost_pin
                    && wheels
                        .requirements
                        .iter()
                        .any(|requirement| requirement.is_editable);
            }
        }
        moved.packages.inputs.loosened_wheels = Some(wheels);
        moved
            .packages
            .preferred_wheels
            .retain(|name, _| !framework.includes(name));
        Ok(moved)
    }

    /// Asks pip for the files' conda packages that need the framework, in the versions that
    /// `records` have. Returns false if there are none.
    pub(crate) fn hand_dependents_to_pip(
        &mut self,
        framework: &MovableFramework,
        records: &[rattler_conda_types::RepoDataRecord],
    ) -> Result<bool> {
        let mut graph = gpuenv_pypi::Graph::default();
        for record in records {
            for spec in &record.package_record.depends {
                graph.add(
                    gpuenv_solve::graph::name_of(record),
                    gpuenv_index::name_of_spec(spec),
                );
            }
        }
        let inputs = &mut self.packages.inputs;
        let mut wheels = inputs.wheel_requirements()?;
        let before = wheels.requirements.len();
        let needs_framework = |spec: &mut Spec| {
            graph
                .reachable([spec.name.as_str()])
                .iter()
                .any(|name| framework.is_named(name))
        };
        for spec in inputs.from_files.extract_if(.., needs_framework) {
            self.concessions.note(Concession::Side, &spec.text);
            let pinned = records.iter().find(|record| {
                gpuenv_solve::graph::name_of(record) == spec.name && spec.matcher.version.is_some()
            });
            let version = pinned.map(|record| format!("=={}", record.package_record.version));
            let line = format!(
                "{}{}",
                FACTS.packages.wheel_name(&spec.name),
                version.unwrap_or_default()
            );
            wheels
                .requirements
                .extend(Requirement::parse(&line, Path::new("")));
        }
        let has_any = wheels.requirements.len() > before;
        inputs.loosened_wheels = Some(wheels);
        Ok(has_any)
    }

    /// A request for the moved framework and these companions alone, with no date.
    pub(crate) fn framework_alone(
        &self,
        framework: &MovableFramework,
        release: &str,
        companions: &[String],
    ) -> Result<Self> {
        let mut alone = Self {
            date: None,
            ..self.clone()
        };
        let mut inputs = Inputs::default();
        inputs.channels.clone_from(&self.packages.inputs.channels);
        inputs.from_files = Vec::from_iter(
            self.packages
                .inputs
                .specs()
                .filter(|spec| spec.name == FACTS.packages.interpreter)
                .cloned(),
        );
        inputs.add_pip_lines([&[framework.requirement(release)], companions].concat())?;
        inputs.loosened_wheels = Some(gpuenv_manifest::requirements::Requirements {
            options: self.packages.inputs.wheel_requirements()?.options,
            ..inputs.wheel_requirements()?
        });
        alone.packages.inputs = inputs;
        Ok(alone)
    }

    /// The companions that are asked for, and those that any package may bring.
    pub(crate) fn companions(&self, framework: &MovableFramework) -> Vec<String> {
        let is_wanted = |name: &&String| {
            self.overrides.contains(name) || FACTS.packages.indexed_wheels.contains(name)
        };
        framework
            .companions
            .iter()
            .filter(is_wanted)
            .cloned()
            .collect()
    }

    /// Holds the companions to their versions in `together`. Overruling the pins of the framework
    /// overrules theirs too, so nothing else would keep them to its release.
    pub(crate) fn pin_companions(
        &mut self,
        framework: &MovableFramework,
        together: &[gpuenv_pypi::Package],
    ) -> Result<()> {
        let mut wheels = self.packages.inputs.wheel_requirements()?;
        for wheel in together
            .iter()
            .filter(|wheel| framework.companions.contains(&wheel.name))
        {
            let Some(version) = wheel.version.clone() else {
                continue;
            };
            let pin = format!("{}=={}", wheel.name, version.without_local());
            wheels
                .constraints
                .extend(Requirement::parse(&pin, Path::new("")));
            for line in self
                .overrides
                .iter_mut()
                .filter(|line| **line == wheel.name)
            {
                line.clone_from(&pin);
            }
        }
        self.packages.inputs.loosened_wheels = Some(wheels);
        Ok(())
    }

    /// A request for the framework's release and its followers, as of the last day that the
    /// release was the newest.
    pub(crate) fn followers_of_the_day(
        &self,
        framework: &MovableFramework,
        release: &str,
    ) -> Result<Option<Self>> {
        let Some(day) = framework.newest_until(release) else {
            return Ok(None);
        };
        let mut together = self.framework_alone(framework, release, &framework.followers)?;
        together.date = Some(ProjectDate {
            time: Cutoff::parse(day, jiff::Timestamp::now())?.time,
            binds_conda: false,
            free_wheels: self.cuda_libraries.keys().cloned().collect(),
        });
        Ok(Some(together))
    }

    /// Takes the followers in their versions in `together`, unless a file asks for newer. What they need may
    /// be newer than the project's date, and stays as of their day where it can.
    pub(crate) fn move_followers(
        &mut self,
        framework: &MovableFramework,
        together: &[gpuenv_pypi::Package],
    ) -> Result<()> {
        let mut wheels = self.packages.inputs.wheel_requirements()?;
        for wheel in together {
            let Some(version) = &wheel.version else {
                continue;
            };
            let mut asked = wheels
                .requirements
                .iter()
                .filter(|own| own.name.as_ref() == Some(&wheel.name));
            let asks_for_newer = asked.any(|own| {
                own.specifiers
                    .iter()
                    .any(|bound| bound.version() > version && !bound.contains(version))
            });
            if framework.followers.contains(&wheel.name) && !asks_for_newer {
                set_override(&mut wheels, &format!("{}=={version}", wheel.name));
            } else if !is_of_cuda(&wheel.name) && !framework.includes(&wheel.name) {
                let preferred = self.packages.preferred_wheels.entry(wheel.name.clone());
                preferred.or_insert_with(|| version.to_string());
            }
            if let Some(date) = &mut self.date {
                date.free_wheels.push(wheel.name.clone());
            }
        }
        self.packages.inputs.loosened_wheels = Some(wheels);
        Ok(())
    }

    /// The first version that the files name for the framework, such as `2.5` for `pytorch=2.5`.
    pub(crate) fn pinned_version(&self, framework: &MovableFramework) -> Option<String> {
        let pins = self.pins_of(framework).ok()?;
        pins.iter().find_map(|(_, versions)| {
            let exact = versions
                .trim_start_matches(['=', '~'])
                .trim_end_matches(".*");
            exact
                .starts_with(|c: char| c.is_ascii_digit())
                .then(|| exact.to_owned())
        })
    }

    /// Takes note of the wheels that the framework brings when it is alone. They may be newer than
    /// the date, and CUDA's are the very ones to overrule other pins with.
    pub(crate) fn follow(
        &mut self,
        framework: &MovableFramework,
        brought: &[gpuenv_pypi::Package],
    ) -> Result<()> {
        if let Some(date) = &mut self.date {
            date.free_wheels.extend(
                brought
                    .iter()
                    .map(|wheel| wheel.name.clone())
                    .chain(framework.companions.clone()),
            );
        }
        for wheel in brought.iter().filter(|wheel| is_of_cuda(&wheel.name)) {
            if let Some(version) = &wheel.version
                && self.cuda_libraries.get(&wheel.name) < Some(version)
            {
                self.cuda_libraries
                    .insert(wheel.name.clone(), version.clone());
            }
        }
        for line in self.overrides.iter_mut().filter(|line| is_of_cuda(line)) {
            if let Some(version) = brought
                .iter()
                .find(|wheel| wheel.name == *line)
                .and_then(|wheel| wheel.version.as_ref())
            {
                *line += &format!("=={version}");
            }
        }
        if self.repeats_pins {
            let mut wheels = self.packages.inputs.wheel_requirements()?;
            self.overrule(&mut wheels);
            self.packages.inputs.loosened_wheels = Some(wheels);
        }
        Ok(())
    }

    /// Asks for this Python in place of the files'.
    pub(crate) fn set_python(&mut self, minor: u64) -> Result<()> {
        let python = &FACTS.packages.interpreter;
        let specs = &mut self.packages.inputs.from_files;
        for spec in specs.extract_if(.., |spec| spec.name == *python) {
            // A range is the date's choice, or a filter that the project may well outgrow.
            if !spec.text.contains(['<', '>']) && spec.text != *python {
                self.concessions.note(Concession::Framework, &spec.text);
            }
        }
        specs.push(format!("{python} 3.{minor}.*").parse()?);
        Ok(())
    }
}
