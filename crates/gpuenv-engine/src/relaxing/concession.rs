//! What can be given up of a spec, and the list of what has been.

use std::collections::BTreeMap;

use gpuenv_channel::redact;
use gpuenv_model::{Warning, WarningCode};
use gpuenv_solve::Spec;
use rattler_conda_types::{
    VersionSpec,
    version_spec::{EqualityOperator, StrictRangeOperator},
};

/// From the least to the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Concession {
    /// The part before `::`, where `--override-channels` leaves that channel out.
    Channel,
    Build,
    /// The whole of a package that belongs to another system or channel.
    Package,
    /// All of the version but its first two parts, and the build string.
    Patch,
    /// The version of a package that an export lists as another's dependency.
    Version,
    /// The version of a package that cannot run on the target in that version.
    Pin,
    /// One of PyTorch's indexes, whose builds cannot run on the target.
    Index,
    /// A pin of a framework, of its companions or of its CUDA, when the framework moves.
    Framework,
    /// A pin that stands in the way of the rest, or that no longer installs.
    Obstacle,
    /// What other packages ask of a project that has moved.
    Cap,
    /// The project's date, for conda's packages.
    Date,
    /// conda's build of a package that needs a framework which has become a wheel.
    Side,
}

impl Concession {
    /// What remains of the spec. That is nothing if the package is given up.
    pub(super) fn apply(self, spec: &Spec) -> Option<Spec> {
        let version = match self {
            Self::Channel => return spec.text.rsplit_once("::")?.1.parse().ok(),
            Self::Package | Self::Index | Self::Cap | Self::Date | Self::Side => return None,
            Self::Build => spec.matcher.version.as_ref().map(ToString::to_string),
            Self::Patch => minor_version(spec).map(|minor| format!("={minor}")),
            Self::Version | Self::Pin | Self::Framework | Self::Obstacle => None,
        };
        let constraint = match version.as_deref() {
            None | Some("*") => String::new(),
            Some(version) if version.starts_with(['=', '<', '>', '!', '~']) => version.to_owned(),
            Some(version) => format!(" {version}"),
        };
        let mut loosened: Spec = format!("{}{constraint}", spec.name).parse().ok()?;
        if let Some((channel, _)) = spec.text.rsplit_once("::") {
            loosened.text = format!("{channel}::{}", loosened.text);
            loosened.matcher.channel.clone_from(&spec.matcher.channel);
        }
        Some(loosened)
    }

    fn headline(self) -> &'static str {
        match self {
            Self::Channel => "ignored the channel that these specs name",
            Self::Build => "these lose their build strings",
            Self::Package => "dropped these packages, which belong to another platform or channel",
            Self::Patch => "these may take another patch version",
            Self::Version => "unpinned these packages, which are only dependencies of others",
            Self::Pin => {
                "these cannot run on the target as they are pinned, and may take any version"
            }
            Self::Framework => {
                "dropped these requirements, so that the framework can run on this GPU"
            }
            Self::Obstacle => {
                "loosened these pins, which conflict with other requirements or no longer install"
            }
            Self::Cap => {
                "forced these versions against other packages' requirements, so those packages may break"
            }
            Self::Side => {
                "took these from PyPI, since their conda packages would add a second copy of the framework"
            }
            Self::Date => {
                "conda's packages do not solve as of this date, so newer ones are allowed"
            }
            Self::Index => "these indexes hold builds for another target, and are left out",
        }
    }
}

/// The first two parts of the version, if the spec pins more than those.
pub(super) fn minor_version(spec: &Spec) -> Option<String> {
    let (version, is_exact) = match spec.matcher.version.as_ref()? {
        VersionSpec::Exact(EqualityOperator::Equals, version) => (version.to_string(), true),
        VersionSpec::StrictRange(StrictRangeOperator::StartsWith, start) => {
            (start.to_string(), false)
        }
        _ => return None,
    };
    match Vec::from_iter(version.split('.'))[..] {
        [major, minor, _, ..] => Some(format!("{major}.{minor}")),
        [major, minor] if is_exact => Some(format!("{major}.{minor}")),
        _ => None,
    }
}

/// Whether the spec names one build, as those of an export do, rather than a kind of build.
pub(super) fn pins_build(spec: &Spec) -> bool {
    let build = spec.matcher.build.as_ref();
    build.is_some_and(|build| !build.to_string().contains('*'))
}

/// What has been given up, as the file wrote it.
#[derive(Clone, Default)]
pub(crate) struct Concessions(BTreeMap<Concession, Vec<String>>);

impl Concessions {
    pub(super) fn note(&mut self, concession: Concession, written: &str) {
        let quoted = format!("`{}`", redact(written));
        let noted = self.0.entry(concession).or_default();
        if !noted.contains(&quoted) {
            noted.push(quoted);
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.0.iter().map(|(concession, specs)| {
            let message = format!("{}: {}", concession.headline(), specs.join(", "));
            Warning::new(WarningCode::Relaxed, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_concession_keeps_the_rest_of_a_spec() {
        for (concession, written, loosened) in [
            (Concession::Build, "a=1.2.3=h1_0", "a==1.2.3"),
            (Concession::Build, "a=*=cuda*", "a"),
            (Concession::Build, "c::a >=1 h1_0", "c::a>=1"),
            (Concession::Patch, "a=1.2.3=h1_0", "a=1.2"),
            (Concession::Patch, "a=1.2.3.4", "a=1.2"),
            (Concession::Patch, "a==1.2", "a=1.2"),
            (Concession::Version, "a=2021a=h1_0", "a"),
            (Concession::Channel, "c::a=1.2", "a=1.2"),
        ] {
            let spec = concession.apply(&written.parse().unwrap()).unwrap();
            assert_eq!(spec.text, loosened, "{written}");
        }
    }
}
