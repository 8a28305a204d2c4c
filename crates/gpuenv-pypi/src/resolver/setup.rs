//! Hands uv all that it may go by, and nothing else.
//!
//! Left alone, uv reads any `uv.toml` above its working folder, which is in the temporary folder, and
//! its own variables. gpuenv has read the user's settings already, and needs to know all that counts.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{BufReader, Read},
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use gpuenv_channel::Verify;
use gpuenv_manifest::requirements::{ALL, add_setting, handed_on_settings};
use gpuenv_model::facts::FACTS;
use gpuenv_prefix::LinkMode;
use gpuenv_store::{
    remove_tree,
    unsynced::{self, EarlierWrites},
};
use toml::{Table, Value};

use crate::{error::PypiError, indexes::Sources, network::WheelNetwork};

/// How the variables start that only say how uv connects and how much it does at once.
const HARMLESS_VARIABLES: [&str; 12] = [
    "UV_HTTP_",
    "UV_REQUEST_TIMEOUT",
    "UV_LOCK_TIMEOUT",
    "UV_CONCURRENT_",
    "UV_GIT_LFS",
    "UV_GITHUB_",
    "UV_NO_GITHUB_FAST_PATH",
    "UV_NO_HF_TOKEN",
    "UV_CREDENTIALS_DIR",
    "UV_NO_CACHE",
    "UV_OFFLINE",
    "UV_STACK_SIZE",
];

/// What all runs of uv for one request share.
pub struct UvSetup<'a> {
    pub(crate) network: &'a WheelNetwork,
    /// Read at the first run that may use an index.
    sources: OnceLock<Sources>,
}

impl<'a> UvSetup<'a> {
    pub fn new(network: &'a WheelNetwork) -> Self {
        prepare_cache(&network.settings.uv_cache);
        Self {
            network,
            sources: OnceLock::new(),
        }
    }

    pub(crate) fn sources(&self) -> Result<&Sources, PypiError> {
        if let Some(sources) = self.sources.get() {
            return Ok(sources);
        }
        let sources = Sources::gather(self.network)?;
        Ok(self.sources.get_or_init(|| sources))
    }

    pub(crate) fn general_cache(&self) -> PathBuf {
        env::var_os("UV_CACHE_DIR")
            .map_or_else(|| self.network.settings.uv_cache.clone(), PathBuf::from)
    }

    /// The content of a `uv.toml` for the request's options.
    pub(crate) fn settings(&self) -> Table {
        let options = &self.network.options;
        let mut settings = handed_on_settings(&options.uv_settings);
        let mut set = |key: &str, value: Value| add_setting(&mut settings, key, value);
        if let Some(strategy) = &options.index_strategy {
            set("index-strategy", strategy.as_str().into());
        }
        for (names, strategy) in [
            (&options.only_final, "disallow"),
            (&options.all_releases, "allow"),
        ] {
            for name in names {
                match name.as_str() {
                    ALL => set("prerelease", strategy.into()),
                    _ => set(
                        "prerelease-package",
                        Table::from_iter([(name.clone(), strategy.into())]).into(),
                    ),
                }
            }
        }
        if options.pre {
            set("prerelease", "allow".into());
        }
        // uv would follow a source's own `[tool.uv.sources]` past the packages that gpuenv offers.
        let frameworks = FACTS
            .packages
            .indexed_wheels
            .iter()
            .chain(FACTS.toolchain.frameworks.values().map(String::as_str));
        set("no-sources-package", Vec::from_iter(frameworks).into());
        // uv would link a built wheel's files from its cache, sources and all.
        let link_mode = if self.network.settings.link_mode == LinkMode::HardLink {
            "hardlink"
        } else {
            "copy"
        };
        set("link-mode", link_mode.into());
        settings
    }

    /// Writes `settings` into `folder`, which only this user can read, and sets uv's variables.
    pub(crate) fn configure(
        &self,
        command: &mut Command,
        folder: &Path,
        settings: &Table,
    ) -> std::io::Result<()> {
        let network = &self.network.settings.network;
        let inherited = env::vars_os().map(|(name, _)| name);
        let names: Vec<OsString> = inherited
            .chain(command.get_envs().map(|(name, _)| name.to_owned()))
            .collect();
        for name in names.iter().filter_map(|name| name.to_str()) {
            if name.starts_with("UV_")
                && !HARMLESS_VARIABLES
                    .iter()
                    .any(|start| name.starts_with(start))
            {
                command.env_remove(name);
            }
        }
        let settings_file = folder.join("uv.toml");
        fs::write(&settings_file, settings.to_string())?;
        for (scheme, proxy) in &network.proxies {
            if ["http", "https", "all"].contains(&scheme.as_str()) {
                command.env(format!("{scheme}_proxy"), proxy);
                command.env(format!("{}_PROXY", scheme.to_uppercase()), proxy);
            }
        }
        self.pass_trust_to(command);
        if !network.identity.is_empty() {
            let file = folder.join("identity.pem");
            fs::write(&file, network.identity_pem()?)?;
            command.env("SSL_CLIENT_CERT", file);
        }
        if network.offline {
            command.env("UV_OFFLINE", "1");
        }
        command
            .current_dir(folder)
            .env("UV_CONFIG_FILE", settings_file)
            .env("UV_CACHE_DIR", self.general_cache())
            .env("UV_SYSTEM_CERTS", "1")
            .env("UV_PYTHON_DOWNLOADS", "never")
            // What lies outside the environment would count as installed, and be missing elsewhere.
            .env("PYTHONNOUSERSITE", "1")
            .env_remove("PYTHONPATH");
        Ok(())
    }

    fn pass_trust_to(&self, command: &mut Command) {
        let mut trusted = self.network.options.trusted_hosts.clone();
        match &self.network.settings.network.verify {
            Verify::SystemRoots => {}
            Verify::Also(path) => {
                let variable = if path.is_dir() {
                    "SSL_CERT_DIR"
                } else {
                    "SSL_CERT_FILE"
                };
                // A build may download too.
                command.env(variable, path).env("REQUESTS_CA_BUNDLE", path);
            }
            Verify::Nothing => trusted = vec!["*".into()],
        }
        if !trusted.is_empty() {
            command.env("UV_INSECURE_HOST", trusted.join(" "));
        }
    }
}

/// If a build has failed for want of a module that newer build tools have dropped, this limits those
/// tools in `settings` and returns true. It does so once for each module.
pub(crate) fn limit_build_tools(settings: &mut Table, output: &str) -> bool {
    const KEY: &str = "build-constraint-dependencies";
    let is_set = |limit: &str| {
        settings
            .get(KEY)
            .and_then(Value::as_array)
            .is_some_and(|limits| limits.contains(&limit.into()))
    };
    let mut removed = FACTS.packages.removed_build_modules.iter();
    let found = removed.find(|(module, limit)| {
        output.contains(&format!("No module named '{module}'")) && !is_set(limit)
    });
    found
        .inspect(|(_, limit)| add_setting(settings, KEY, vec![limit.as_str()].into()))
        .is_some()
}

/// The ends of the names of files that are never empty.
const NEVER_EMPTY: [&str; 8] = [
    ".whl", ".so", ".http", ".msgpack", ".rkyv", ".rev", "METADATA", "RECORD",
];

/// Empties the cache if the last boot's writes did not all reach the disk.
fn prepare_cache(cache: &Path) {
    if let Some(writes) = EarlierWrites::in_folder(cache) {
        if has_lost_file(cache) {
            tracing::debug!("{} has lost files, and is emptied", cache.display());
            let _ = remove_tree(cache);
        }
        writes.settle();
    }
    // uv reports a cache that cannot be written.
    let _ = unsynced::mark(cache);
}

fn has_lost_file(folder: &Path) -> bool {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.metadata() {
                Ok(found) if found.is_dir() => has_lost_file(&entry.path()),
                Ok(found) if found.is_file() => {
                    let must_have_content = NEVER_EMPTY.iter().any(|end| name.ends_with(end))
                        || (name.ends_with(".py") && found.len() > 0);
                    must_have_content && holds_only_zeros(&entry.path())
                }
                _ => false,
            }
        })
}

fn holds_only_zeros(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| {
        BufReader::new(file)
            .bytes()
            .all(|byte| matches!(byte, Ok(0)))
    })
}
