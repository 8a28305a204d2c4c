//! Everything that a command's words and files ask for.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
};

use gpuenv_channel::ChannelError;
use gpuenv_manifest::{
    EnvironmentFile, Input, InputReader, MAX_FILE_SIZE, MAX_SPECS, PackageUrl, Reading,
    absolute_path, expand_variables,
    lock::Lock,
    pip::Section,
    requirements::{Requirements, RequirementsFile},
};
use gpuenv_model::{Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::activation::{NVCC_VARIABLE, asks_for_nvcc, is_reserved, is_variable_name};
use gpuenv_solve::Spec;
use rattler_conda_types::Subdir;
use url::Url;

use crate::{
    engine::Engine,
    environments::Place,
    error::{Error, ErrorCode, Result},
    records::platform_or_default,
};

/// Further ignored keys of one file are only counted.
const MAX_KEYS_NAMED: usize = 10;

#[derive(Clone, Default)]
pub struct Inputs {
    pub(crate) command_line: Vec<Spec>,
    pub(crate) from_files: Vec<Spec>,
    /// The names, in normal form, that `add` has just put into the files. A version that the user
    /// has just typed is not out of date, so it is an error if it cannot be had.
    pub(crate) just_added: BTreeSet<String>,
    /// The words of a command that name the files which were read.
    pub(crate) file_flags: Vec<String>,
    pub(crate) channels: Vec<String>,
    pub(crate) name: Option<String>,
    prefix: Option<PathBuf>,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) pip: Vec<Section>,
    /// What `--relax` has made of the pip sections. It takes their place.
    pub(crate) loosened_wheels: Option<Requirements>,
    pub(crate) platforms: Vec<String>,
    /// These are installed as they are.
    pub(crate) package_files: Vec<PackageUrl>,
    pub(crate) lock: Option<LockFile>,
}

#[derive(Clone)]
pub(crate) struct LockFile {
    pub path: PathBuf,
    pub lock: Lock,
    /// Some of its categories were picked, which add to what an environment holds.
    pub is_partial: bool,
}

/// The name in a spec, with any `*` in it.
pub(crate) fn name_pattern(spec: &str) -> String {
    // `name_of_spec` would stop at a `*`.
    gpuenv_index::name_of_spec(&spec.replace('*', "?")).replace('?', "*")
}

impl Inputs {
    /// `words` are specs or package files. `files` are environment files, lists or one lock file,
    /// by path or URL, whose selectors are read for `platform`.
    pub fn read(
        engine: &Engine,
        words: &[String],
        files: &[PathBuf],
        platform: Option<Subdir>,
    ) -> Result<Self> {
        Self::read_categories(engine, words, files, platform, &[])
    }

    /// The same, with these categories of conda-lock's file in place of `main`.
    pub fn read_categories(
        engine: &Engine,
        words: &[String],
        files: &[PathBuf],
        platform: Option<Subdir>,
        categories: &[String],
    ) -> Result<Self> {
        let platform = platform_or_default(platform)?;
        let reader = InputReader::new(platform, categories);
        let mut inputs = Self::default();
        for word in words {
            inputs.add_word(word)?;
        }
        inputs.check_count()?;
        let mut has_categories = false;
        for given in files {
            let source = InputFile::locate(engine, given)?;
            inputs
                .file_flags
                .extend(["-f".into(), source.label.display().to_string()]);
            let reading = source.read(engine, &reader)?;
            has_categories |= reading.has_categories;
            for name in &reading.unset_variables {
                let label = source.label.display();
                let message =
                    format!("{label}: its URLs need the variable `{name}`, which is not set");
                engine.warn(Warning::new(WarningCode::UnsetVariable, message));
            }
            match reading.input {
                Input::Environment(file) => inputs.add_file(engine, file, &source)?,
                Input::Explicit(packages) => inputs.package_files.extend(packages),
                Input::Lock(_) if files.len() > 1 || !words.is_empty() => {
                    return Err(Error::usage(format!(
                        "{} is a lock file, which cannot be combined with other input",
                        source.label.display()
                    )));
                }
                Input::Lock(lock) => {
                    inputs.add_file(engine, locked_file(&lock, platform), &source)?;
                    inputs.lock = Some(LockFile {
                        path: source.path,
                        lock,
                        is_partial: !categories.is_empty(),
                    });
                }
            }
            inputs.check_count()?;
        }
        if !categories.is_empty() && !has_categories {
            return Err(Error::usage(
                "`--category` needs a lock file of conda-lock's",
            ));
        }
        if !inputs.package_files.is_empty() && inputs.specs().next().is_some() {
            let message = "package files cannot be combined with specs, since they are installed \
                           without a solve";
            return Err(Error::new(ErrorCode::BadSpec, message)
                .hint("install the specs first, and the files with a second command"));
        }
        Ok(inputs)
    }

    /// Adds what `--requirements` names: requirements.txt, pyproject.toml or pylock.toml files.
    pub fn add_requirements(&mut self, files: &[PathBuf]) -> Result<()> {
        for path in files {
            if self.lists_packages() {
                return Err(Error::usage(
                    "`--requirements` cannot be combined with a lock or with package files",
                ));
            }
            self.file_flags
                .extend(["--requirements".into(), path.display().to_string()]);
            let file = RequirementsFile::read(path)?;
            if let Some(versions) = file.requires_python {
                self.from_files
                    .push(format!("{} {versions}", FACTS.packages.interpreter).parse()?);
            }
            let folder = absolute_path(&file.section.folder.join("."))?;
            self.pip.push(Section {
                lines: file.section.lines,
                folder,
            });
        }
        Ok(())
    }

    /// Adds the lines of a pip section, whose relative paths start from the working folder.
    pub fn add_pip_lines(&mut self, lines: Vec<String>) -> Result<()> {
        self.pip.push(Section {
            lines,
            folder: std::env::current_dir()?,
        });
        Ok(())
    }

    /// Adds those of the specs whose packages the request does not name itself.
    pub fn add_default_packages(&mut self, specs: &[String]) -> Result<()> {
        for text in specs {
            let spec: Spec = text.parse()?;
            if !self.lists_packages() && self.specs().all(|own| own.name != spec.name) {
                self.from_files.push(spec);
            }
        }
        Ok(())
    }

    /// As `--with-nvcc`: also asks for what compiling for the environment's own CUDA takes.
    pub fn add_nvcc(&mut self) -> Result<()> {
        if self.lists_packages() && !asks_for_nvcc(&self.variables) {
            let message = "`--with-nvcc` cannot add to a lock or to package files";
            return Err(Error::usage(message)
                .hint("give it to `gpuenv lock`, or run `gpuenv install --with-nvcc` afterwards"));
        }
        self.variables.insert(NVCC_VARIABLE.into(), "1".into());
        Ok(())
    }

    /// What the pip sections ask for together. A later one outranks an earlier one.
    pub(crate) fn wheel_requirements(&self) -> Result<Requirements> {
        if let Some(loosened) = &self.loosened_wheels {
            return Ok(loosened.clone());
        }
        let mut all = Requirements::default();
        for section in &self.pip {
            all.merge(Requirements::from_section(section)?);
        }
        Ok(all)
    }

    /// The environment that the files name.
    pub fn place(&self) -> Option<Place> {
        let by_name = self.name.clone().map(Place::Name);
        by_name.or_else(|| self.prefix.clone().map(Place::Path))
    }

    pub fn is_lock(&self) -> bool {
        self.lock.is_some()
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.from_files.iter().chain(&self.command_line)
    }

    /// Whether no spec ties Python to one minor version.
    pub(crate) fn leaves_python_open(&self) -> bool {
        let mut of_python = self
            .specs()
            .filter(|spec| spec.name == FACTS.packages.interpreter);
        of_python.all(|spec| spec.matcher.version.is_none() || spec.text.contains(['<', '>']))
    }

    /// Whether the packages are given, so that there is nothing to solve.
    pub(crate) fn lists_packages(&self) -> bool {
        self.lock.is_some() || !self.package_files.is_empty()
    }

    /// Pip sections need pip, whether or not the file says so. Python brings it along.
    pub(crate) fn add_pip_if_needed(&mut self) -> Result<()> {
        let facts = &FACTS.packages;
        let has_pip = self
            .specs()
            .any(|spec| spec.name == facts.installer || spec.name == facts.interpreter);
        if !self.pip.is_empty() && !has_pip {
            self.from_files.push(facts.installer.parse()?);
        }
        Ok(())
    }

    fn check_count(&self) -> Result<()> {
        if self.specs().count() + self.package_files.len() > MAX_SPECS {
            let message = format!("the request names more packages than the limit of {MAX_SPECS}");
            return Err(Error::new(ErrorCode::BadSpec, message)
                .hint("name each package once, and leave its dependencies to the solver"));
        }
        Ok(())
    }

    fn add_word(&mut self, word: &str) -> Result<()> {
        if PackageUrl::looks_like_one(word) {
            let file = PackageUrl::parse(word, Path::new("."));
            self.package_files
                .push(file.map_err(|cause| Error::new(ErrorCode::BadSpec, cause))?);
        } else {
            self.command_line.push(word.parse()?);
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        engine: &Engine,
        file: EnvironmentFile,
        source: &InputFile,
    ) -> Result<()> {
        warn_of_ignored(engine, &source.label, &file.unknown_keys, |key| {
            format!("the key `{key}` is ignored")
        });
        self.add_variables(engine, file.variables, &source.label)?;

        let folder = source.folder();
        for channel in file.channels {
            if channel.starts_with('.') {
                self.channels
                    .push(folder.join(channel).to_string_lossy().into_owned());
            } else {
                self.channels.push(channel);
            }
        }
        for text in &file.specs {
            self.from_files.push(text.parse()?);
        }
        for lines in file.pip {
            self.pip.push(Section {
                lines,
                folder: folder.to_owned(),
            });
        }
        self.platforms.extend(file.platforms);
        // The first file that names the environment wins.
        if self.name.is_none() {
            self.name = file.name;
        }
        if self.prefix.is_none() {
            self.prefix = file.prefix.map(|prefix| expand_variables(&prefix).into());
        }
        Ok(())
    }

    fn add_variables(
        &mut self,
        engine: &Engine,
        variables: BTreeMap<String, String>,
        path: &Path,
    ) -> Result<()> {
        if let Some(name) = variables.keys().find(|name| !is_variable_name(name)) {
            let message = format!("{}: `{name}` cannot be a variable's name", path.display());
            return Err(Error::new(ErrorCode::BadFile, message));
        }
        let mut reserved = Vec::new();
        for (name, value) in variables {
            if is_reserved(&name) {
                reserved.push(name);
            } else {
                self.variables.insert(name, value);
            }
        }
        warn_of_ignored(engine, path, &reserved, |name| {
            format!("the variable `{name}` is ignored, since activation sets it")
        });
        Ok(())
    }
}

/// A lock's header holds the file that was locked, with its name, specs and variables.
fn locked_file(lock: &Lock, platform: Subdir) -> EnvironmentFile {
    let header = lock.header.as_ref();
    let locked = header.and_then(|header| header.inputs.get(platform.as_str()));
    let mut file = locked.cloned().unwrap_or_default();
    // The lock's wheels take the place of its pip sections.
    file.pip.clear();
    file
}

fn warn_of_ignored(engine: &Engine, file: &Path, keys: &[String], describe: fn(&str) -> String) {
    let warn = |text: String| {
        let message = format!("{}: {text}", file.display());
        engine.warn(Warning::new(WarningCode::UnknownKey, message));
    };
    let (named, others) = keys.split_at(keys.len().min(MAX_KEYS_NAMED));
    for key in named {
        warn(describe(key));
    }
    if !others.is_empty() {
        warn(format!("further keys are ignored: {}", others.len()));
    }
}

/// Where a file is.
pub(crate) struct InputFile {
    /// What messages call it. An address has no credentials here.
    pub label: PathBuf,
    /// An absolute path. A file from the web counts as lying in the working folder.
    pub path: PathBuf,
    url: Option<Url>,
}

impl InputFile {
    pub(crate) fn locate(engine: &Engine, given: &Path) -> Result<Self> {
        let url = given.to_str().and_then(|text| Url::parse(text).ok());
        let path = match url {
            Some(url) if matches!(url.scheme(), "http" | "https") => {
                let url = engine.client()?.adopt(&url);
                let file_name = Path::new(url.path()).file_name();
                return Ok(Self {
                    label: url.as_str().into(),
                    path: absolute_path(Path::new(file_name.unwrap_or("index".as_ref())))?,
                    url: Some(url),
                });
            }
            Some(url) if url.scheme() == "file" => {
                url.to_file_path().unwrap_or_else(|()| given.to_owned())
            }
            _ => given.to_owned(),
        };
        Ok(Self {
            path: absolute_path(&path)?,
            label: path,
            url: None,
        })
    }

    /// The folder from which the file's relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn read(&self, engine: &Engine, reader: &InputReader<'_>) -> Result<Reading> {
        let Some(url) = &self.url else {
            return Ok(reader.read(&self.label)?);
        };
        let bytes = download(engine, url)?;
        Ok(reader.read_bytes(&bytes, &self.label, self.folder())?)
    }
}

fn download(engine: &Engine, url: &Url) -> Result<Vec<u8>> {
    let refuse = |message: String| {
        Error::new(ErrorCode::BadFile, message)
            .hint("check the address, or download the file and name the copy")
    };
    let stream = match engine.client()?.download(url, None) {
        Ok(stream) => stream,
        Err(ChannelError::Offline(_)) => {
            let message = format!("{url} cannot be read offline");
            return Err(Error::new(ErrorCode::Offline, message).hint("name a copy of the file"));
        }
        Err(error) => return Err(refuse(error.to_string())),
    };
    let mut bytes = Vec::new();
    // The reader refuses a file that has the one byte more.
    let Err(error) = stream.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes) else {
        return Ok(bytes);
    };
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    if let Some(ChannelError::Html(_)) = cause {
        let message = format!("{url} is a web page, and not the file itself");
        return Err(Error::new(ErrorCode::BadFile, message)
            .hint("use the address of the raw file, and check whether it needs a login"));
    }
    Err(refuse(format!("{url} cannot be read: {error}")))
}
