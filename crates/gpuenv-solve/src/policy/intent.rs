//! What is wanted of one package's variant, as plain data.

use crate::candidates::ids::NameId;

/// The priority that admits builds from every channel.
pub(crate) const ANY_PRIORITY: u16 = u16::MAX;

/// Why a package's variant matters. Variants are settled in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It is a framework such as pytorch, and has this place among them.
    Framework(usize),
    /// The request asks for it, and it depends on a framework. This only orders versions.
    UsesFramework,
    /// The request asks for it.
    Named,
    /// It is the backend of this framework or named package, as `jaxlib` is of `jax`.
    BackendOf(NameId),
    /// Its channel ranks its CUDA build first.
    RankedFirst,
    /// It depends on this package, which gets the GPU.
    Follows(NameId),
    /// The request itself picks the variant.
    Dictated,
    /// Nothing asks for its CUDA support.
    Incidental,
}

impl Role {
    /// Whether a package in this role gets the GPU, on a target that has one.
    pub(crate) fn gets_gpu(self) -> bool {
        !matches!(self, Self::Dictated | Self::Incidental)
    }
}

/// A condition on a package's build that the selection tries to meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// It is a CUDA build, or else a CPU build, from a channel of at least this priority.
    Variant { cuda: bool, priority: u16 },
    /// Its toolkit knows the generation of the newest device.
    KnowsGeneration,
    /// It depends on no CUDA library.
    NoCudaLibraries,
}

impl Goal {
    pub(crate) const CPU_FROM_ANY_CHANNEL: Self = Self::Variant {
        cuda: false,
        priority: ANY_PRIORITY,
    };
}

/// Why the wanted variant is not even tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Barrier {
    /// No build of it matches the request.
    NoneMatches,
    /// Its newest build is over two years older than the other variant's.
    Abandoned,
    /// It is only in channels of lower priority than the other variant's.
    LowerChannel,
}

/// What is wanted of a package that has CUDA builds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Intent {
    pub role: Role,
    pub wants_cuda: bool,
    /// Whether the variant is wanted because it is the installed one.
    pub keeps_installed: bool,
    /// Whether the package has other builds beside its CUDA builds.
    pub has_both_variants: bool,
    pub goal: Option<Goal>,
    pub barrier: Option<Barrier>,
}
