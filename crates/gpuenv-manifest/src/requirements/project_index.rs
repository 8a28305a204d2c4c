//! The tie between a project and the one index that it may come from.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectIndex {
    /// In normal form.
    pub project: String,
    pub url: String,
    /// The address is that of one page or folder of files, and not of a page for each project.
    pub is_flat: bool,
    /// The tie holds only where this marker does.
    pub marker: Option<String>,
    pub ground: Ground,
}

/// Why a project is tied to an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ground {
    /// A file says so. Only such a tie is written down.
    Stated,
    /// It is installed, and came from there.
    Installed {
        /// The index is only one of those that it may have come from, so it counts if it has it.
        is_guess: bool,
        /// If the index cannot be asked, the installed version will do.
        may_stay: bool,
    },
}

const FLAT: &str = "flat+";

impl ProjectIndex {
    /// Reads `PROJECT=URL`, which ` ; MARKER` may follow.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (project, rest) = text.split_once('=')?;
        let (url, marker) = rest
            .split_once(" ; ")
            .map_or((rest, None), |(url, marker)| (url, Some(marker)));
        Some(Self {
            project: super::names::normal_name(project)?,
            url: url.strip_prefix(FLAT).unwrap_or(url).to_owned(),
            is_flat: url.starts_with(FLAT),
            marker: marker.map(str::to_owned),
            ground: Ground::Stated,
        })
    }
}

impl fmt::Display for ProjectIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_flat { FLAT } else { "" };
        write!(f, "{}={kind}{}", self.project, self.url)?;
        self.marker
            .iter()
            .try_for_each(|marker| write!(f, " ; {marker}"))
    }
}
