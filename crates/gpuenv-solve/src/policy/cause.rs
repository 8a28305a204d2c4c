//! The reasons for which a build can be out, and their wording.

use gpuenv_model::{CudaVersion, Flaw, facts::FACTS};

use crate::error::NAME_A_GPU;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The driver is too old. It holds the oldest version that would do.
    Driver(CudaVersion),
    /// The build cannot run on one of the devices.
    Device {
        /// A clause that follows the package's name.
        clause: String,
        /// The dependency that the clause quotes, if there is one.
        spec: Option<String>,
    },
    /// The search for a build with kernels was given up before this one was tried.
    Untried,
    NoGpu,
    /// The machine lacks a virtual package, or has the version `present`, which does not match.
    Virtual {
        spec: String,
        present: Option<String>,
    },
    /// No channel has what this dependency asks for.
    Missing(String),
    /// This `constrains` entry rules out everything that the request leaves of a package.
    Constrains(String),
    Request(String),
    Pin(String),
    /// The environment keeps this minor version of Python.
    KeptInterpreter(String),
    StrictPriority,
    /// An earlier step of the selection settled the package otherwise.
    Settled {
        name: String,
        /// A phrase that follows the name, such as "as a CUDA build".
        how: &'static str,
    },
}

impl Cause {
    /// A device's cause whose clause quotes no spec.
    pub(crate) fn device(clause: String) -> Self {
        Self::Device { clause, spec: None }
    }

    /// The cause for a build that fails on the machine for this reason.
    pub(crate) fn of_flaw(flaw: Flaw) -> Self {
        match flaw {
            Flaw::OldDriver(needed) => Self::Driver(needed),
            Flaw::NoGpu => Self::NoGpu,
            other => Self::device(other.to_string()),
        }
    }

    /// The reverse, for a cause that lies in the machine.
    pub(crate) fn to_flaw(&self) -> Flaw {
        match self {
            Self::Driver(needed) => Flaw::OldDriver(*needed),
            Self::NoGpu => Flaw::NoGpu,
            Self::Device { .. } => Flaw::Device(self.clause()),
            _ => Flaw::System(self.clause()),
        }
    }

    pub(crate) fn is_hardware(&self) -> bool {
        matches!(
            self,
            Self::Driver(_) | Self::Device { .. } | Self::Untried | Self::NoGpu
        )
    }

    /// Whether it is something that the user asked for, in this command or an earlier one.
    pub(crate) fn is_stated(&self) -> bool {
        matches!(
            self,
            Self::Request(_) | Self::Pin(_) | Self::KeptInterpreter(_)
        )
    }

    /// Whether it is only a gap in the channels, which tells the user the least.
    pub(crate) fn is_missing_dependency(&self) -> bool {
        matches!(self, Self::Missing(_))
    }

    /// A clause that follows the name of the build that is out.
    pub(crate) fn clause(&self) -> String {
        match self {
            Self::Driver(needed) => Flaw::OldDriver(*needed).to_string(),
            Self::Device { clause, .. } => clause.clone(),
            Self::Untried => "was not downloaded, after several builds in vain".into(),
            Self::NoGpu => Flaw::NoGpu.to_string(),
            Self::Virtual { spec, present } => match present {
                Some(version) => format!("needs `{spec}`, and this machine has {version}"),
                None => format!("needs `{spec}`, which this machine does not have"),
            },
            Self::Missing(spec) => format!("needs `{spec}`, which no channel provides"),
            Self::Constrains(spec) => format!("allows only `{spec}`, which the request rules out"),
            Self::Request(spec) => format!("conflicts with the requested `{spec}`"),
            Self::Pin(spec) => format!("conflicts with the pinned `{spec}`"),
            Self::KeptInterpreter(version) => {
                let interpreter = &FACTS.packages.interpreter;
                format!("is not the {interpreter} {version} that this environment keeps")
            }
            Self::StrictPriority => "is in a channel that strict priority hides".into(),
            Self::Settled { name, how } => format!("conflicts with {name} {how}"),
        }
    }

    /// The specs that [`Self::clause`] has in backticks.
    pub(crate) fn quoted(&self) -> Vec<String> {
        match self {
            Self::Device {
                spec: Some(spec), ..
            }
            | Self::Virtual { spec, .. }
            | Self::Missing(spec)
            | Self::Constrains(spec)
            | Self::Request(spec)
            | Self::Pin(spec) => vec![spec.clone()],
            Self::Driver(_)
            | Self::Device { spec: None, .. }
            | Self::Untried
            | Self::NoGpu
            | Self::KeptInterpreter(_)
            | Self::StrictPriority
            | Self::Settled { .. } => Vec::new(),
        }
    }

    /// The way round it, for someone who wants `package`.
    pub(crate) fn hint(&self, package: &str) -> String {
        match self {
            Self::Driver(needed) => {
                format!(
                    "update the driver, or pass `--gpu {needed}` if this is for another machine"
                )
            }
            Self::Device { .. } => {
                "ask for another version, or name another machine with `--gpu`".into()
            }
            Self::Untried => format!("`gpuenv update {package}` tries the next builds"),
            Self::NoGpu => NAME_A_GPU.into(),
            Self::Virtual { .. } => {
                "a CONDA_OVERRIDE_* variable or `--platform` describes another machine".into()
            }
            Self::Missing(_) => "add the channel that has it with `-c`".into(),
            Self::Constrains(_) => "loosen or drop one of the specs".into(),
            Self::Request(spec) => format!("loosen or drop `{spec}`"),
            Self::Pin(spec) => {
                format!("remove the pin `{spec}` from conda-meta/pinned or `pinned_packages`")
            }
            Self::KeptInterpreter(_) => {
                let interpreter = &FACTS.packages.interpreter;
                format!("name {interpreter} in the command, to let it change")
            }
            Self::StrictPriority => {
                "use flexible channel priority, or write the spec as `CHANNEL::NAME`".into()
            }
            Self::Settled { name, .. } => {
                format!("name both {package} and {name}, to have them chosen together")
            }
        }
    }
}
