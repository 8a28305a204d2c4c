//! The settings that gpuenv reads: their names, the shapes of their values, and their meanings.

use super::conda_keys;
use crate::error::nearest;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    /// The proper name, which is also that of the field in `Settings`.
    pub name: &'static str,
    pub shape: Shape,
    /// What the manual says, in Markdown. It is empty for a setting that only conda reads.
    pub meaning: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Text,
    Switch,
    Seconds,
    /// A switch, a number or a text, whichever it looks like.
    Scalar,
    /// A list, with the character that separates its items in a variable.
    List(char),
    /// Texts by name.
    Table,
    /// Lists by name.
    ListTable,
}

pub(super) const PATH_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

pub(super) const KEYS: &[Key] = &[
    Key::new(
        "add_pip_as_python_dependency",
        Shape::Switch,
        "An environment with Python gets pip too.",
    ),
    Key::new(
        "allowlist_channels",
        Shape::List(','),
        "If this lists any channel, no other is contacted. See [restrictions](#restrictions).",
    ),
    Key::new(
        "always_copy",
        Shape::Switch,
        "Files are copied from the cache instead of linked, as with `--copy`.",
    ),
    Key::new(
        "always_yes",
        Shape::Switch,
        "Every question is answered with yes, as with `-y`.",
    ),
    Key::new(
        "bld_path",
        Shape::Text,
        "This folder of conda-build's is part of the channel `local`.",
    ),
    Key::new(
        "cache_dir",
        Shape::Text,
        "Downloads go to this folder instead of `cache` in the [root](#folders).",
    ),
    Key::new(
        "changeps1",
        Shape::Switch,
        "Activation puts the environment's name into the prompt.",
    ),
    Key::new(
        "channel_alias",
        Shape::Text,
        "A channel that is given by name is looked for under this URL instead of conda's usual \
         one.",
    ),
    Key::new(
        "channel_priority",
        Shape::Text,
        "`flexible` prefers earlier channels, `strict` takes a package only from the first \
         channel that has it, and `disabled` prefers the newest version.",
    ),
    Key::new(
        "channels",
        Shape::List(','),
        "These [channels](#channels) are searched instead of `conda-forge`. `config prepend` and \
         `config append` keep that default in the list.",
    ),
    Key::new(
        "client_ssl_cert",
        Shape::Text,
        "This PEM file holds the certificate that gpuenv shows to servers, and its key unless \
         `client_ssl_cert_key` is set.",
    ),
    Key::new(
        "client_ssl_cert_key",
        Shape::Text,
        "This PEM file holds the key of `client_ssl_cert`.",
    ),
    Key::new(
        "compile_pyc",
        Shape::Switch,
        "Python's bytecode is compiled at each change, as with `--compile-pyc`.",
    ),
    Key::new(
        "create_default_packages",
        Shape::List(','),
        "`create` adds these specs, unless it is given a lock, package files or \
         `--no-default-packages`.",
    ),
    Key::new(
        "croot",
        Shape::Text,
        "This folder of conda-build's is part of the channel `local`.",
    ),
    Key::new(
        "custom_channels",
        Shape::Table,
        "Each name in this table is a channel under the base URL beside it.",
    ),
    Key::new(
        "custom_multichannels",
        Shape::ListTable,
        "Each name in this table stands for a list of channels.",
    ),
    Key::new(
        "default_channels",
        Shape::List(','),
        "The name `defaults` stands for these channels instead of `main` and `r`.",
    ),
    Key::new(
        "denylist_channels",
        Shape::List(','),
        "These channels are never contacted. See [restrictions](#restrictions).",
    ),
    Key::new(
        "disallowed_packages",
        Shape::List('&'),
        "No conda package that matches one of these specs is installed. See \
         [restrictions](#restrictions).",
    ),
    Key::new(
        "download_only",
        Shape::Switch,
        "Changes stop once the cache is filled, as with `--download-only`.",
    ),
    Key::new(
        "dry_run",
        Shape::Switch,
        "Changes to environments are only shown, as with `--dry-run`.",
    ),
    Key::new(
        "envs_dirs",
        Shape::List(PATH_SEPARATOR),
        "Named environments are looked for in these folders before the root's `envs`. A new one \
         goes into the first that is writable.",
    ),
    Key::new(
        "exclude_newer",
        Shape::Text,
        "Nothing that was published after this date, or within this duration, is taken, as with \
         [`--exclude-newer`](../concepts/old-files.md#solving-as-of-a-date).",
    ),
    Key::new(
        "gpu",
        Shape::Text,
        "Builds are chosen for this [target](../concepts/targets.md), and the driver is not \
         asked.",
    ),
    Key::new(
        "ignore_pinned",
        Shape::Switch,
        "Pins do not count, as with `--no-pin`.",
    ),
    Key::new(
        "link_mode",
        Shape::Text,
        "`auto` gives each environment its own copy of the files that people edit, and shares the \
         rest. `hardlink` shares all, which takes the fewest inodes. `copy` shares none. See \
         [linking](../concepts/cache.md#linking).",
    ),
    Key::new(
        "local_repodata_ttl",
        Shape::Seconds,
        "A channel's index is used for this long before it is checked again. The default applies \
         only if the server names no time. As in conda, 1 means the same as no setting.",
    ),
    Key::new(
        "mirrored_channels",
        Shape::ListTable,
        "For each channel in this table, the URLs beside it are tried in its place, in order.",
    ),
    Key::new(
        "offline",
        Shape::Switch,
        "Only the cache is used, as with `--offline`.",
    ),
    Key::new(
        "override_channels_enabled",
        Shape::Switch,
        "If this is off, `--override-channels` is refused.",
    ),
    Key::new(
        "pinned_packages",
        Shape::List('&'),
        "These specs limit every solve, as `conda-meta/pinned` does for one environment.",
    ),
    Key::new(
        "pkgs_dirs",
        Shape::List(','),
        "The cache is `gpuenv-cache` in the first of these folders that is writable, unless there \
         is a cache already or `cache_dir` is set.",
    ),
    Key::new(
        "probe_timeout",
        Shape::Seconds,
        "gpuenv waits this long for the driver to answer.",
    ),
    Key::new(
        "proxy_servers",
        Shape::Table,
        "This table gives a proxy for `http`, `https`, `all` or `scheme://host`. A proxy's URL \
         starts with `http`, `https`, `socks4`, `socks4a`, `socks5` or `socks5h`.",
    ),
    Key::new(
        "pytorch_wheel_url",
        Shape::Text,
        "[PyTorch's wheel indexes](../concepts/choosing-wheels.md#pytorchs-indexes), such as \
         `cpu` and `cu126`, are looked for under this URL instead of PyTorch's own.",
    ),
    Key::new(
        "register_envs",
        Shape::Switch,
        "Environments are noted in `~/.conda/environments.txt`, where conda and editors find them.",
    ),
    Key::new(
        "remote_read_timeout_secs",
        Shape::Seconds,
        "A download is given up after this long without data.",
    ),
    Key::new(
        "repodata_use_shards",
        Shape::Switch,
        "Channels are asked for sharded repodata, of which only the needed parts are downloaded.",
    ),
    Key::new(
        "require_gpu",
        Shape::Switch,
        "Wherever the target has a GPU, a command [fails rather than take a CPU \
         build](../concepts/choosing-builds.md#keeping-the-gpu).",
    ),
    Key::new(
        "shared_caches",
        Shape::List(PATH_SEPARATOR),
        "These read-only caches are searched for indexes, packages and wheels before anything is \
         downloaded.",
    ),
    Key::new(
        "solver",
        Shape::Text,
        "`rattler` searches with rattler's solver instead of gpuenv's own, as with `--solver`.",
    ),
    Key::new(
        "ssl_verify",
        Shape::Text,
        "Certificates are checked unless this is `false`. It may also name a PEM file or a \
         folder to trust beside the system's roots. It reaches uv too.",
    ),
    Key::new(
        "subdir",
        Shape::Text,
        "A change for another platform than this one is refused, unless `--platform` names it.",
    ),
];

/// The other names that conda gives some settings, each with the setting's proper name.
const ALIASES: [(&str, &str); 9] = [
    ("client_cert", "client_ssl_cert"),
    ("client_cert_key", "client_ssl_cert_key"),
    ("yes", "always_yes"),
    ("copy", "always_copy"),
    ("channel", "channels"),
    ("envs_path", "envs_dirs"),
    ("verify_ssl", "ssl_verify"),
    ("whitelist_channels", "allowlist_channels"),
    ("disallow", "disallowed_packages"),
];

impl Key {
    const fn new(name: &'static str, shape: Shape, meaning: &'static str) -> Self {
        Self {
            name,
            shape,
            meaning,
        }
    }

    /// The setting that has this name or alias, in upper or lower case.
    pub(super) fn find(written: &str) -> Option<Self> {
        every_key().find(|key| key.is_called(written))
    }

    pub(super) fn is_called(self, written: &str) -> bool {
        written.eq_ignore_ascii_case(self.name)
            || self
                .aliases()
                .any(|alias| written.eq_ignore_ascii_case(alias))
    }

    pub(super) fn aliases(self) -> impl Iterator<Item = &'static str> {
        let own = ALIASES
            .into_iter()
            .filter(move |(_, name)| *name == self.name);
        own.map(|(alias, _)| alias)
    }

    /// Whether it changes what gpuenv does. The others are conda's alone.
    pub(super) fn is_read(self) -> bool {
        KEYS.contains(&self)
    }

    /// Like [`Self::find`], with a message for the user if there is no such setting.
    pub(super) fn require(written: &str) -> Result<Self, String> {
        if let Some(key) = Self::find(written) {
            return Ok(key);
        }
        match nearest(written, every_key().map(|key| key.name)) {
            Some(meant) => Err(format!(
                "`{written}` is not a setting; did you mean `{meant}`?"
            )),
            None => Err(format!(
                "`{written}` is not a setting; `gpuenv config show` lists those that gpuenv reads"
            )),
        }
    }
}

fn every_key() -> impl Iterator<Item = Key> {
    let of_shape =
        |names: &'static str, shape| names.split(' ').map(move |name| Key::new(name, shape, ""));
    KEYS.iter()
        .copied()
        .chain(of_shape(conda_keys::SCALARS, Shape::Scalar))
        .chain(of_shape(conda_keys::LISTS, Shape::List(',')))
        .chain(of_shape(conda_keys::TABLES, Shape::Table))
}

/// Every name of every setting that gpuenv reads or refuses.
/// Aliases come first, so that a proper name
/// overrides its alias.
pub(super) fn all_names() -> Vec<(&'static str, Key)> {
    let mut names = Vec::new();
    for (alias, proper_name) in ALIASES {
        if let Some(key) = Key::find(proper_name) {
            names.push((alias, key));
        }
    }
    names.extend(KEYS.iter().map(|key| (key.name, *key)));
    let refused = conda_keys::UNSUPPORTED
        .iter()
        .filter_map(|(name, _)| Key::find(name));
    names.extend(
        refused
            .filter(|key| key.shape != Shape::Table)
            .map(|key| (key.name, key)),
    );
    names
}
