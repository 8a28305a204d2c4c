//! The steps of `pack`, in their order.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use gpuenv_channel::in_parallel;
use gpuenv_image::{
    BaseSystem, BlobStore, Content, Entry, Image, ImageError, Kind, Layer, Location, Network,
    Registry, check_layout, write_archive, write_layout, write_squashfs,
};
use gpuenv_prefix::{Environment, activation::image_variables};
use gpuenv_solve::targeting::Flag;
use gpuenv_store::Scratch;
use rattler_conda_types::Subdir;

use super::{
    bytecode::Compiler,
    check,
    input::PackInput,
    layers::{self, Group, placed_at},
};
use crate::{
    cache::IMAGES_FOLDER,
    change::change,
    channels::ChannelOptions,
    engine::Engine,
    environments::project_record::digest_of,
    error::{Error, ErrorCode, Result},
    frontend::{Activity, Event},
    plan::{Outcome, Plan, Proposal},
    queries::sbom_of_installed,
    records::platform_or_default,
    request::{Action, ApplyOptions, PackageRequest, Request},
};

/// Its glibc is new enough for today's packages, and still loads the older wheels that ask for an
/// executable stack.
pub const DEFAULT_BASE: &str = "docker://debian:12-slim";

/// From the prefix. Scanners look for files with this ending.
const SBOM_PATH: &str = "share/gpuenv/sbom.cdx.json";

/// Files get their times from a coarser clock than programs do.
const CLOCK_TOLERANCE: Duration = Duration::from_millis(20);

pub struct PackRequest {
    pub input: PackInput,
    /// Where the image goes, as skopeo spells it, or the name of a squashfs file.
    pub output: String,
    pub base: String,
    pub image_prefix: PathBuf,
    pub gpu: Option<Flag>,
    pub platform: Option<Subdir>,
    pub allow_cpu_fallback: bool,
    pub channels: ChannelOptions,
    /// Stop once there is a plan.
    pub dry_run: bool,
}

pub struct Packed {
    pub proposal: Box<Proposal>,
    /// The output's whole name.
    pub output: String,
    /// A squashfs file has none, and neither has a dry run.
    pub digest: Option<String>,
    pub layers: usize,
    /// In bytes, compressed.
    pub size: u64,
    /// How many of those a registry lacked.
    pub pushed: Option<u64>,
}

pub fn pack(engine: &Engine, request: &PackRequest) -> Result<Packed> {
    let (output, base): (Location, Location) = (request.output.parse()?, request.base.parse()?);
    let prefix = checked_prefix(&request.image_prefix)?;
    let (mut engine, mut packages) = request.input.to_request(
        engine,
        request.gpu.as_ref(),
        request.platform,
        &request.channels,
    )?;
    packages.allow_cpu_fallback |= request.allow_cpu_fallback;

    // What can fail without a download fails first.
    let client_owner = engine.clone();
    let network = Network {
        client: client_owner.client()?,
        is_insecure: engine.settings().ssl_verify.as_deref() == Some("false"),
    };
    let registry = check_output(&output, network, request.dry_run)?;
    if !request.dry_run {
        check_writable(&output)?;
    }

    let _cache = engine.package_cache();
    let store = BlobStore::open(&engine.cache().personal().join(IMAGES_FOLDER))?;
    let (base, system) = fetch_base(
        &engine,
        &base,
        platform_or_default(packages.platform)?,
        &prefix,
        &store,
        network,
    )?;
    engine.base_glibc = Some(system.glibc_minor);

    let environment = Environment {
        prefix: store.scratch().join("environment"),
        image_prefix: Some(prefix.clone().into()),
    };
    let started = SystemTime::now() - CLOCK_TOLERANCE;
    let proposal = install(&engine, request, environment, &packages)
        .map_err(|error| mention_glibc(error, &system))?;
    check::refuse_cpu_framework(&engine, &packages, &proposal.plan)?;
    if proposal
        .plan
        .target()
        .is_some_and(|target| target.compat().is_some())
    {
        let message = "an image cannot use `--with-compat`: whether the library may be \
            loaded depends on each host, and an image's variables are fixed";
        return Err(Error::usage(message).hint("pack from files or a lock without it"));
    }
    let mut packed = Packed {
        proposal,
        output: output.to_string(),
        digest: None,
        layers: 0,
        size: 0,
        pushed: None,
    };
    if request.dry_run {
        return Ok(packed);
    }

    let plan = &packed.proposal.plan;
    check::examine(&engine, plan, &system)?;
    let mut variables = base.variables();
    variables.extend(check::driver_variables(&engine, plan)?);
    let packer = Packer {
        engine: &engine,
        variables: image_variables(&plan.environment, variables)?,
        groups: with_sbom(layers::divide(plan, started)?, plan)?,
        compiler: Compiler::new(&engine, plan, store.scratch().join("bytecode")),
        prefix: &prefix,
        store: &store,
    };
    if let Location::Squashfs(path) = &output {
        packer.write_squashfs(&base, path)?;
        packed.size = std::fs::metadata(path)?.len();
        return Ok(packed);
    }
    let image = base.extended(&store, &packer.layers()?, &packer.variables)?;
    packed.pushed = packer.deliver(&image, &output, registry.as_ref())?;
    packed.digest = Some(image.manifest.digest.as_str().to_owned());
    packed.layers = image.layers.len();
    packed.size = image.blobs().iter().map(|blob| blob.size).sum();
    Ok(packed)
}

fn checked_prefix(path: &Path) -> Result<String> {
    const TAKEN_BY_RUNTIMES: [&str; 4] = ["/dev", "/proc", "/sys", "/tmp"];
    let path: PathBuf = path.components().collect();
    let is_plain = path.has_root()
        && path.parent().is_some()
        && !path.components().any(|part| part == Component::ParentDir);
    let is_taken = TAKEN_BY_RUNTIMES
        .iter()
        .any(|taken| path.starts_with(taken));
    let breaks_search_path = |c: char| c == ':' || c.is_control();
    match path.to_str() {
        Some(text) if is_plain && !is_taken && !text.contains(breaks_search_path) => {
            Ok(text.to_owned())
        }
        _ => Err(Error::new(
            ErrorCode::BadName,
            format!("an environment cannot lie at {path:?} in an image"),
        )
        .hint(
            "`--image-prefix` takes a whole path such as /opt/env, without `..` \
             and `:`, and outside /dev, /proc, /sys and /tmp",
        )),
    }
}

fn check_output<'a>(
    output: &'a Location,
    network: Network<'a>,
    dry_run: bool,
) -> Result<Option<Registry<'a>>> {
    match output {
        Location::Registry(reference) if reference.is_by_digest() => Err(Error::usage(
            "an image is pushed to a tag, and gets its digest from its content",
        )),
        Location::Registry(reference) if !dry_run => {
            Ok(Some(Registry::for_push(reference, network)?))
        }
        Location::Layout(folder, _) => check_layout(folder)
            .map(|()| None)
            .map_err(|error| Error::from(error).hint("name a new folder")),
        Location::Archive(path, _) | Location::Squashfs(path)
            if path.exists() && !path.is_file() =>
        {
            Err(Error::usage(format!(
                "{} exists, and is not a file",
                path.display()
            )))
        }
        _ => Ok(None),
    }
}

fn check_writable(output: &Location) -> Result<()> {
    let (Location::Layout(path, _) | Location::Archive(path, _) | Location::Squashfs(path)) =
        output
    else {
        return Ok(());
    };
    let path = std::path::absolute(path)?;
    let folder = path
        .ancestors()
        .find(|folder| folder.is_dir())
        .unwrap_or(&path);
    Scratch::within(folder).map(drop).map_err(|cause| {
        let mut error = Error::from(cause);
        error.hints = vec!["name another place with `-o`".into()];
        error
    })
}

fn fetch_base(
    engine: &Engine,
    location: &Location,
    platform: Subdir,
    prefix: &str,
    store: &BlobStore,
    network: Network<'_>,
) -> Result<(Image, BaseSystem)> {
    let architecture = match platform {
        Subdir::Linux64 => "amd64",
        Subdir::LinuxAarch64 => "arm64",
        Subdir::LinuxPpc64le => "ppc64le",
        _ => {
            return Err(Error::usage(format!(
                "images are for Linux, and the packages would be for {platform}"
            ))
            .hint("pass `--platform linux-64`"));
        }
    };
    let fetch = || {
        let image = Image::fetch(location, architecture, store, network, &|_| {})?;
        BaseSystem::of(&image, prefix, store).map(|system| (image, system))
    };
    engine
        .during(Activity::FetchingBase, fetch)
        .map_err(|cause: ImageError| {
            let mut error = Error::from(cause)
                .hint("`--base` names another image, and `--image-prefix` another place in it");
            error.message = format!(
                "the base image {location} cannot be used: {}",
                error.message
            );
            error
        })
}

/// Nobody is asked, since nothing that exists is changed before the end.
fn install(
    engine: &Engine,
    request: &PackRequest,
    environment: Environment,
    packages: &PackageRequest,
) -> Result<Box<Proposal>> {
    let request = Request {
        environment,
        action: Action::Packages(Box::new(packages.clone())),
        channels: request.channels.clone(),
        options: ApplyOptions {
            dry_run: request.dry_run,
            assume_yes: true,
            ..ApplyOptions::default()
        },
        command_line: "gpuenv pack".into(),
    };
    match change(engine, &request)? {
        Outcome::Planned { proposal, .. } => Ok(proposal),
        Outcome::AlreadySatisfied { .. } => Err(Error::usage("there is nothing to pack")),
    }
}

fn mention_glibc(error: Error, system: &BaseSystem) -> Error {
    if !error.message.contains("glibc") {
        return error;
    }
    error.first_hint(format!(
        "the base image has glibc 2.{}; `--base` names a newer one",
        system.glibc_minor
    ))
}

fn with_sbom(mut groups: Vec<Group>, plan: &Plan) -> Result<Vec<Group>> {
    let bill = serde_json::to_vec_pretty(&sbom_of_installed(&plan.environment, &plan.packages)?)?;
    if let Some(top) = groups.last_mut() {
        let hash = digest_of(&bill);
        top.add(
            Entry::new(SBOM_PATH, Kind::File(Content::Bytes(bill))),
            &hash,
        );
    }
    Ok(groups)
}

/// Writes an environment that has been installed and checked.
struct Packer<'a> {
    engine: &'a Engine,
    variables: BTreeMap<String, String>,
    groups: Vec<Group>,
    compiler: Option<Compiler<'a>>,
    prefix: &'a str,
    store: &'a BlobStore,
}

impl Packer<'_> {
    fn progress(&self) -> impl Fn(u64) + Sync {
        |bytes| self.engine.emit(Event::Progressed(bytes))
    }

    fn entries_of(&self, group: &Group) -> Result<Vec<Entry>> {
        let bytecode = self
            .compiler
            .as_ref()
            .map(|compiler| compiler.compile(&group.entries))
            .transpose()?;
        Ok(placed_at(
            self.prefix,
            group
                .entries
                .iter()
                .cloned()
                .chain(bytecode.into_iter().flatten()),
        ))
    }

    /// Each with a description. Only those that the cache lacks are made.
    fn layers(&self) -> Result<Vec<(String, Layer)>> {
        let python = self.compiler.as_ref().map_or("", |compiler| &compiler.name);
        let key = |group: &Group| {
            let has_sources = group
                .entries
                .iter()
                .any(|entry| entry.path.ends_with(".py"));
            digest_of(format!(
                "{} {:?} {} {}",
                env!("CARGO_PKG_VERSION"),
                self.prefix,
                if has_sources { python } else { "" },
                group.fingerprint
            ))
        };
        let jobs = Vec::from_iter(
            self.groups
                .iter()
                .map(|group| (group, key(group)))
                .map(|(group, key)| (group, self.store.cached_layer(&key), key)),
        );
        let bytes = jobs
            .iter()
            .filter(|(_, cached, _)| cached.is_none())
            .map(|(group, ..)| group.size())
            .sum();

        // One more than the cores keeps them busy while a layer waits for the disk.
        self.engine.during(Activity::Packing { bytes }, || {
            in_parallel(
                &jobs,
                rayon::current_num_threads() + 1,
                |(group, cached, key), _| {
                    let description = if group.names.is_empty() {
                        "records".into()
                    } else {
                        group.names.join(" ")
                    };
                    let layer = match cached {
                        Some(layer) => layer.clone(),
                        None => {
                            self.store
                                .layer(key, &self.entries_of(group)?, &self.progress())?
                        }
                    };
                    Ok((description, layer))
                },
            )
        })
    }

    fn write_squashfs(&self, base: &Image, path: &Path) -> Result<()> {
        self.engine.during(
            Activity::Packing {
                bytes: self.groups.iter().map(Group::size).sum(),
            },
            || {
                let entries =
                    in_parallel(&self.groups, rayon::current_num_threads(), |group, _| {
                        self.entries_of(group)
                    })?
                    .concat();
                Ok(write_squashfs(
                    base,
                    self.store,
                    entries,
                    &self.variables,
                    path,
                    &self.progress(),
                )?)
            },
        )
    }

    /// Returns how many bytes were pushed, if it goes to a registry.
    fn deliver(
        &self,
        image: &Image,
        output: &Location,
        registry: Option<&Registry<'_>>,
    ) -> Result<Option<u64>> {
        let (store, progress) = (self.store, &self.progress());
        if let Some(registry) = registry {
            let missing = registry.missing(image)?;
            let bytes = missing.iter().map(|blob| blob.size).sum();
            self.engine.during(Activity::Pushing { bytes }, || {
                registry.push(image, &missing, store, progress)
            })?;
            return Ok(Some(bytes));
        }
        let bytes = image.blobs().iter().map(|blob| blob.size).sum();
        self.engine
            .during(Activity::Writing { bytes }, || match output {
                Location::Layout(folder, tag) => {
                    write_layout(image, store, folder, tag.as_deref(), progress)
                }
                Location::Archive(path, name) => {
                    write_archive(image, store, path, name.as_deref(), progress)
                }
                Location::Registry(_) | Location::Squashfs(_) => Ok(()),
            })?;
        Ok(None)
    }
}
