//! PyTorch's wheel indexes. Each holds one variant of some releases of its projects.
//!
//! They hold stale copies of other projects too. A resolver is therefore never given an index
//! itself, but a page of the links that may be taken from it.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use gpuenv_channel::{ChannelError, in_parallel, redact};
use gpuenv_model::facts::FACTS;
use gpuenv_model::rocm::ROCM;
use pep440_rs::Version;
use url::Url;

use super::links::{Link, read_project};
use crate::{network::WheelNetwork, package::local_part};

const PYTORCH_WHEELS: &str = "https://download.pytorch.org/whl";
pub(crate) const CPU_FOLDER: &str = "cpu";
const CONNECTIONS: usize = 8;

/// Whether an index's last folder names a variant, as `cu126` and `cpu` do.
pub(crate) fn is_for_one_variant(address: &str) -> bool {
    let folder = address
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let has_version_after = |start| {
        folder
            .strip_prefix(start)
            .is_some_and(|version: &str| version.starts_with(|c: char| c.is_ascii_digit()))
    };
    [CPU_FOLDER, "xpu"].contains(&folder) || has_version_after("cu") || has_version_after("rocm")
}

/// Whether the address is that of one of PyTorch's indexes: on its own server, on a mirror that has
/// its name, or on the configured `server`. Other projects name their folders in the same way.
pub fn is_pytorchs_index(address: &str, server: Option<&str>) -> bool {
    let is_on_server =
        server.is_some_and(|server| address.starts_with(server.trim_end_matches('/')));
    is_for_one_variant(address) && (is_on_server || address.contains("pytorch"))
}

/// Links to all that an index has of PyTorch's own projects and their libraries.
pub(super) fn own_links(network: &WheelNetwork, index: &Url) -> Result<Vec<Link>, ChannelError> {
    let facts = &FACTS.packages;
    let is_own =
        |name: &str| facts.index_projects.contains(name) || facts.index_libraries.contains(name);
    links_of_projects(network, index, facts.indexed_wheels.iter(), is_own)
}

/// Reads the `certain` projects, and the wanted ones among those that the index's root page lists.
fn links_of_projects<'a>(
    network: &WheelNetwork,
    index: &Url,
    certain: impl Iterator<Item = &'a str>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Link>, ChannelError> {
    let root = read_project(network, index, "")?;
    let listed = root
        .iter()
        .filter_map(Link::project_page)
        .filter(|name| is_wanted(name));
    let projects = Vec::from_iter(BTreeSet::from_iter(
        listed.chain(certain.map(str::to_owned)),
    ));
    let pages = in_parallel(&projects, CONNECTIONS, |project, _| {
        read_project(network, index, project)
    })?;
    let mut links: Vec<_> = root
        .into_iter()
        .chain(pages.into_iter().flatten())
        .collect();
    // ROCm's own meta package is a source archive.
    let is_sdk = |link: &Link| {
        projects
            .iter()
            .any(|project| ROCM.sdk_wheels.contains(project) && link.release(project).is_some())
    };
    links.retain(|link| link.wheel().is_some_and(|(name, _)| is_wanted(&name)) || is_sdk(link));
    Ok(links)
}

/// What one index has of PyTorch's own projects.
pub(crate) struct PytorchIndex {
    /// Such as `cu126`. It is also what follows the `+` in its wheels' versions.
    pub folder: String,
    url: Url,
    pub links: Vec<Link>,
    /// By project, oldest first.
    versions: BTreeMap<String, BTreeSet<Version>>,
    libraries: OnceCell<Vec<Link>>,
}

impl PytorchIndex {
    pub(crate) fn versions_of(&self, project: &str) -> impl DoubleEndedIterator<Item = &Version> {
        self.versions.get(project).into_iter().flatten()
    }

    /// Whether the wheel is one of this index's builds.
    pub(crate) fn holds(&self, package: &crate::package::Package) -> bool {
        let is_linked = |location: &str| {
            self.links
                .iter()
                .any(|link| link.url.as_str().split('#').next() == Some(location))
        };
        match package.local_part() {
            Some(local) => local == self.folder,
            None => package.source.location().is_some_and(is_linked),
        }
    }

    /// Whether the package is one of the [`Self::libraries`] that have been read.
    pub(crate) fn has_library(&self, package: &crate::package::Package) -> bool {
        let mut links = self.libraries.get().into_iter().flatten();
        links.any(|link| link.url.as_str().split('#').next() == package.source.location())
    }

    /// Links to its own builds of a project that is compiled against torch.
    pub(crate) fn companion(
        &self,
        network: &WheelNetwork,
        project: &str,
    ) -> Result<Vec<Link>, ChannelError> {
        let mut links = read_project(network, &self.url, project)?;
        links.retain(|link| {
            link.wheel()
                .is_some_and(|(_, version)| local_part(&version).as_ref() == Some(&self.folder))
        });
        Ok(links)
    }

    /// Links to its copies of the libraries that PyTorch needs, which the default index may lack.
    pub(crate) fn libraries(&self, network: &WheelNetwork) -> Result<&[Link], ChannelError> {
        if let Some(links) = self.libraries.get() {
            return Ok(links);
        }
        let is_library = |name: &str| FACTS.packages.index_libraries.contains(name);
        let links = links_of_projects(network, &self.url, [].into_iter(), is_library)?;
        Ok(self.libraries.get_or_init(|| links))
    }
}

/// Reads each index when it is first asked for.
pub(crate) struct PytorchIndexes<'a> {
    network: &'a WheelNetwork,
    /// `None` for an index that cannot be used.
    read: RefCell<BTreeMap<String, Option<Rc<PytorchIndex>>>>,
    /// Why this choice has passed over the server.
    failure: OnceCell<String>,
    /// The server has answered, in this run or when an installed or locked wheel was chosen. It
    /// cannot then be passed over as one that this machine never reaches.
    has_answered: Cell<bool>,
}

impl<'a> PytorchIndexes<'a> {
    pub(crate) fn new(network: &'a WheelNetwork, has_answered: bool) -> Self {
        Self {
            has_answered: has_answered.into(),
            network,
            read: RefCell::default(),
            failure: OnceCell::new(),
        }
    }

    /// `None` if there is no such index.
    pub(crate) fn get(&self, folder: &str) -> Result<Option<Rc<PytorchIndex>>, ChannelError> {
        if let Some(known) = self.read.borrow().get(folder) {
            return Ok(known.clone());
        }
        let index = self.fetch(folder)?.map(Rc::new);
        self.read
            .borrow_mut()
            .insert(folder.to_owned(), index.clone());
        Ok(index)
    }

    /// A sentence about the indexes that were asked for in vain, if there are any.
    pub(crate) fn skipped(&self) -> Option<String> {
        let read = self.read.borrow();
        let folders: Vec<_> = read
            .iter()
            .rev()
            .filter(|(_, index)| index.is_none())
            .map(|(folder, _)| folder.as_str())
            .collect();
        if let Some(failure) = self.failure.get() {
            return Some(format!("PyTorch's own wheels are passed over: {failure}"));
        }
        let server = redact(self.server());
        match folders[..] {
            [] => None,
            [only] => Some(format!(
                "{server} has no index {only}, so that is passed over"
            )),
            [first, ref others @ ..] => Some(format!(
                "{server} lacks the index {first} and {} more, so those are passed over",
                others.len()
            )),
        }
    }

    fn server(&self) -> &str {
        let configured = self.network.settings.pytorch_wheel_url.as_deref();
        configured.unwrap_or(PYTORCH_WHEELS).trim_end_matches('/')
    }

    fn fetch(&self, folder: &str) -> Result<Option<PytorchIndex>, ChannelError> {
        if self.failure.get().is_some() {
            return Ok(None);
        }
        let url: Url = match format!("{}/{folder}/", self.server()).parse() {
            Ok(url) => url,
            Err(error) => return self.give_up(format!("`pytorch_wheel_url` is no URL: {error}")),
        };
        let network = self.network;
        let earlier_failure = &network.settings.pytorch_failure;
        if let (Some(failure), false) = (earlier_failure.get(), self.has_answered.get()) {
            return self.give_up(failure.clone());
        }
        let projects: Vec<_> = FACTS.packages.indexed_wheels.iter().collect();
        let pages = in_parallel(&projects, CONNECTIONS, |project, _| {
            Ok::<_, ChannelError>(read_project(network, &url, project))
        })?;
        // A filter that blocks the server may answer for it, with a page of its own.
        let is_blocked = |page: &Result<_, ChannelError>| {
            page.as_ref()
                .is_err_and(|error| error.is_unreachable() || !error.is_fault())
        };
        if !self.has_answered.get()
            && pages.iter().all(is_blocked)
            && let Some(Err(error)) = pages.first()
        {
            return self.give_up(earlier_failure.get_or_init(|| error.to_string()).clone());
        }
        self.has_answered.set(true);
        let pages = pages.into_iter().collect::<Result<Vec<_>, _>>()?;

        let mut links = Vec::new();
        let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
        for link in pages.into_iter().flatten() {
            // An index also lists some wheels of other variants, and ancient ones of none.
            if let Some((project, version)) = link.wheel()
                && match local_part(&version) {
                    Some(local) => local == folder,
                    // torch's companions for aarch64 long had no local version, in any folder.
                    None => {
                        !FACTS.packages.is_torch(&project)
                            && link.url.path().ends_with("aarch64.whl")
                    }
                }
            {
                versions.entry(project).or_default().insert(version);
                links.push(link);
            }
        }
        Ok((!links.is_empty()).then(|| PytorchIndex {
            folder: folder.to_owned(),
            url,
            links,
            versions,
            libraries: OnceCell::new(),
        }))
    }

    fn give_up(&self, failure: String) -> Result<Option<PytorchIndex>, ChannelError> {
        let _ = self.failure.set(failure);
        Ok(None)
    }
}
