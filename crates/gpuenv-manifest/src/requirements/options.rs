//! The options that apply to all requirements.

use std::fmt;

use super::{flags::Flag, lines::normal_name};

pub const ALL: &str = ":all:";
const NONE: &str = ":none:";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PipOptions {
    pub index_url: Option<String>,
    pub extra_index_urls: Vec<String>,
    /// Extra indexes that were once somebody's `--index-url`, and are asked before the others. Their
    /// lines are those of any extra index.
    pub first_indexes: Vec<String>,
    /// URLs and absolute paths.
    pub find_links: Vec<String>,
    pub no_index: bool,
    pub trusted_hosts: Vec<String>,
    pub pre: bool,
    /// Names in normal form, or `:all:`. A name in `only_binary` is an exception to `:all:`.
    pub no_binary: Vec<String>,
    /// Names in normal form, or `:all:`. A name in `no_binary` is an exception to `:all:`.
    pub only_binary: Vec<String>,
    pub no_build_isolation: bool,
    pub no_deps: bool,
    /// uv's name for the way in which several indexes are searched.
    pub index_strategy: Option<String>,
    pub project_indexes: Vec<ProjectIndex>,
    /// `NAME=URL`. uv's variables give an index's credentials by its name.
    pub index_names: Vec<String>,
    pub keyring_provider: Option<String>,
    pub require_hashes: bool,
    pub prefer_binary: bool,
    pub uploaded_prior_to: Option<String>,
    /// The projects whose pre-releases count, and those whose never do, as for `no_binary`.
    pub all_releases: Vec<String>,
    pub only_final: Vec<String>,
    /// `KEY=VALUE`, for each build that has none of its own.
    pub config_settings: Vec<String>,
    /// Projects that are not installed although others need them.
    pub left_out: Vec<String>,
    /// Lines of TOML that are handed on to uv, such as `override-dependencies = ["numpy<2"]`.
    pub uv_settings: Vec<String>,
}

impl PipOptions {
    /// `later` wins as in pip: it replaces the index, adds to the lists and turns switches on.
    ///
    /// What it puts into `no_binary` leaves `only_binary`, and the other way round.
    pub fn merge(&mut self, mut later: Self) {
        for index in std::mem::take(&mut later.first_indexes) {
            push_new(&mut self.first_indexes, index);
        }
        let tied = std::mem::take(&mut later.project_indexes);
        self.project_indexes
            .retain(|earlier| tied.iter().all(|tie| tie.project != earlier.project));
        self.project_indexes.extend(tied);
        for (flag, value) in later.entries() {
            self.apply(flag, &value);
        }
    }

    /// The options under which the requirements of two separate commands can all be met.
    pub fn widened_by(mut self, other: Self) -> Self {
        let has_same_index = self.index_url == other.index_url;
        let indexes = [self.index_url.clone(), other.index_url.clone()];
        let no_index = self.no_index && other.no_index;
        let pre = self.pre && other.pre;
        self.merge(other);
        if !has_same_index {
            self.index_url = None;
            for index in indexes.into_iter().flatten() {
                push_new(&mut self.first_indexes, index);
            }
        }
        Self {
            no_index,
            pre,
            ..self
        }
    }

    /// Every index that is named.
    pub fn indexes(&self) -> impl Iterator<Item = &String> {
        let main = self.index_url.iter();
        main.chain(&self.first_indexes)
            .chain(&self.extra_index_urls)
    }

    /// Option lines that [`Requirements::from_lines`](super::Requirements::from_lines) reads back
    /// to the same value.
    pub fn to_lines(&self) -> Vec<String> {
        self.entries()
            .into_iter()
            .map(|(flag, value)| flag.line(&value))
            .collect()
    }

    /// The lines of only those options that uv reads from a requirements file, other than indexes.
    pub fn format_lines(&self) -> Vec<String> {
        Self {
            no_binary: self.no_binary.clone(),
            only_binary: self.only_binary.clone(),
            ..Self::default()
        }
        .to_lines()
    }

    /// Each option that is set, with its value. That of a switch is empty.
    fn entries(&self) -> Vec<(Flag, String)> {
        let stated = self
            .project_indexes
            .iter()
            .filter(|tie| tie.ground == Ground::Stated);
        let project_indexes: Vec<_> = stated.map(ToString::to_string).collect();
        let lists: [(Flag, &[String]); 17] = [
            (Flag::LeaveOut, &self.left_out),
            (Flag::IndexUrl, self.index_url.as_slice()),
            (Flag::ExtraIndexUrl, &self.first_indexes),
            (Flag::ExtraIndexUrl, &self.extra_index_urls),
            (Flag::FindLinks, &self.find_links),
            (Flag::TrustedHost, &self.trusted_hosts),
            (Flag::NoBinary, &self.no_binary),
            (Flag::OnlyBinary, &self.only_binary),
            (Flag::IndexStrategy, self.index_strategy.as_slice()),
            (Flag::ProjectIndex, &project_indexes),
            (Flag::IndexName, &self.index_names),
            (Flag::KeyringProvider, self.keyring_provider.as_slice()),
            (Flag::UploadedPriorTo, self.uploaded_prior_to.as_slice()),
            (Flag::AllReleases, &self.all_releases),
            (Flag::OnlyFinal, &self.only_final),
            (Flag::ConfigSettings, &self.config_settings),
            (Flag::UvSetting, &self.uv_settings),
        ];
        let switches = [
            (Flag::NoIndex, self.no_index),
            (Flag::Pre, self.pre),
            (Flag::NoBuildIsolation, self.no_build_isolation),
            (Flag::NoDeps, self.no_deps),
            (Flag::RequireHashes, self.require_hashes),
            (Flag::PreferBinary, self.prefer_binary),
        ];
        let mut entries = Vec::new();
        for (flag, values) in lists {
            entries.extend(values.iter().map(|value| (flag, value.clone())));
        }
        for (flag, is_on) in switches {
            entries.extend(is_on.then(|| (flag, String::new())));
        }
        // `:all:` goes first, since it would wipe out its exceptions.
        entries.sort_by_key(|(_, value)| value != ALL);
        entries
    }

    /// Takes one option. Those that are not kept here change nothing.
    pub(super) fn apply(&mut self, flag: Flag, value: &str) {
        match flag {
            Flag::IndexUrl => self.index_url = Some(value.to_owned()),
            Flag::ExtraIndexUrl => push_new(&mut self.extra_index_urls, value.to_owned()),
            Flag::FindLinks => push_new(&mut self.find_links, value.to_owned()),
            Flag::TrustedHost => push_new(&mut self.trusted_hosts, value.to_owned()),
            Flag::NoBinary => choose_format(value, &mut self.no_binary, &mut self.only_binary),
            Flag::OnlyBinary => choose_format(value, &mut self.only_binary, &mut self.no_binary),
            Flag::NoIndex => self.no_index = true,
            Flag::Pre => self.pre = true,
            Flag::NoBuildIsolation => self.no_build_isolation = true,
            Flag::NoDeps => self.no_deps = true,
            Flag::IndexStrategy => self.index_strategy = Some(value.to_owned()),
            Flag::ProjectIndex => ProjectIndex::parse(value)
                .into_iter()
                .for_each(|tie| push_new(&mut self.project_indexes, tie)),
            Flag::IndexName => push_new(&mut self.index_names, value.to_owned()),
            Flag::KeyringProvider => self.keyring_provider = Some(value.to_owned()),
            Flag::RequireHashes => self.require_hashes = true,
            Flag::PreferBinary => self.prefer_binary = true,
            Flag::UploadedPriorTo => self.uploaded_prior_to = Some(value.to_owned()),
            Flag::AllReleases => choose_format(value, &mut self.all_releases, &mut self.only_final),
            Flag::OnlyFinal => choose_format(value, &mut self.only_final, &mut self.all_releases),
            Flag::ConfigSettings => push_new(&mut self.config_settings, value.to_owned()),
            Flag::LeaveOut => push_new(&mut self.left_out, value.to_owned()),
            Flag::UvSetting => push_new(&mut self.uv_settings, value.to_owned()),
            Flag::Requirement
            | Flag::Constraint
            | Flag::BuildConstraint
            | Flag::Constrain
            | Flag::Hash
            | Flag::SetupOption
            | Flag::IgnoredWithValue
            | Flag::Ignored => {}
        }
    }
}

fn choose_format(names: &str, chosen: &mut Vec<String>, opposite: &mut Vec<String>) {
    for name in names.split(',').map(str::trim) {
        match name {
            "" => {}
            NONE => chosen.clear(),
            ALL => {
                opposite.clear();
                *chosen = vec![ALL.to_owned()];
            }
            _ => {
                let name = normal_name(name).unwrap_or_else(|| name.to_owned());
                opposite.retain(|other| *other != name);
                push_new(chosen, name);
            }
        }
    }
}

pub(super) fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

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
            project: super::lines::normal_name(project)?,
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
