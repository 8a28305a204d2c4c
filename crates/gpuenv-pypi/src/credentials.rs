//! Finds the password of an index, wherever pip or uv would, so that resolving and downloading use
//! the same one. `~/.netrc` is left to the two HTTP clients, which both read it.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use gpuenv_manifest::requirements::PipOptions;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    /// The start of the addresses that it is for, in uv's store.
    service: String,
    username: String,
    password: Option<String>,
}

/// The address with a user and a password, if any are to be had. `names` are those that it has in
/// uv's settings.
pub(crate) fn with_credentials<'a>(
    mut url: Url,
    mut names: impl Iterator<Item = &'a str>,
    options: &PipOptions,
) -> Url {
    if url.password().is_some() || !url.scheme().starts_with("http") {
        return url;
    }
    let uses_keyring = matches!(
        options.keyring_provider.as_deref(),
        Some("subprocess" | "import")
    );
    let login = names
        .find_map(from_variables)
        .or_else(|| from_uvs_store(&url))
        .or_else(|| uses_keyring.then(|| from_keyring(&url))?);
    if let Some(login) = login {
        // The setters escape all but `%`, and fail only for an address that cannot have a user.
        let escaped = |text: &str| text.replace('%', "%25");
        if !login.username.is_empty() {
            let _ = url.set_username(&escaped(&login.username));
        }
        let _ = url.set_password(login.password.as_deref().map(escaped).as_deref());
    }
    url
}

fn from_variables(index_name: &str) -> Option<Login> {
    let name = index_name
        .to_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let value_of = |part| env::var(format!("UV_INDEX_{name}_{part}")).ok();
    match (value_of("USERNAME"), value_of("PASSWORD")) {
        (None, None) => None,
        (username, password) => Some(Login {
            username: username.unwrap_or_default(),
            password,
            ..Login::default()
        }),
    }
}

/// What `uv auth login` has saved.
fn from_uvs_store(url: &Url) -> Option<Login> {
    #[derive(Deserialize)]
    struct Store {
        credential: Vec<Login>,
    }

    let in_data_folder = || {
        let data = env::var_os("XDG_DATA_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".local/share")));
        Some(data?.join("uv/credentials"))
    };
    let folder = env::var_os("UV_CREDENTIALS_DIR")
        .map(PathBuf::from)
        .or_else(in_data_folder)?;
    let store: Store = toml::from_slice(&fs::read(folder.join("credentials.toml")).ok()?).ok()?;
    let is_for_url = |login: &Login| {
        login.service.parse::<Url>().is_ok_and(|service| {
            service.origin() == url.origin()
                && url.path().starts_with(service.path().trim_end_matches('/'))
        }) && (url.username().is_empty() || url.username() == login.username)
    };
    store
        .credential
        .into_iter()
        .filter(is_for_url)
        .max_by_key(|login| login.service.len())
}

/// As pip does, this asks the `keyring` program for the index's address, and then for its host.
fn from_keyring(url: &Url) -> Option<Login> {
    let user = percent_decode_str(url.username()).decode_utf8_lossy();
    let mut address = url.clone();
    address.set_username("").ok()?;
    let ask = |service: &str| {
        let mut command = Command::new("keyring");
        if user.is_empty() {
            command.args(["--mode=creds", "--output=json", "get", service]);
        } else {
            command.args(["get", "--", service, &user]);
        }
        let output = command
            .stdin(Stdio::null())
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        if user.is_empty() {
            return serde_json::from_slice(&output.stdout).ok();
        }
        let password = String::from_utf8(output.stdout)
            .ok()?
            .lines()
            .next()?
            .to_owned();
        Some(Login {
            password: Some(password),
            ..Login::default()
        })
    };
    ask(address.as_str()).or_else(|| ask(address.authority()))
}
