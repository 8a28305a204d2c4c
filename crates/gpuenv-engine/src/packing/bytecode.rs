//! Compiles Python's bytecode for an image. Nothing can write it there later, so without it every
//! start would compile the same modules again.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use gpuenv_image::{Content, Entry, Kind};
use gpuenv_model::{Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::{watched_output, wheels::python_info};
use gpuenv_store::{dist_name, error::Context};
use rayon::prelude::*;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    plan::Plan,
};

const SCRIPT: &str = include_str!("bytecode.py");

/// What Python writes can depend on what the process has compiled before, so the sources are cut
/// into the same batches on a machine of any size.
const BATCH_SIZE: usize = 300;

pub(super) struct Compiler<'a> {
    plan: &'a Plan,
    python: PathBuf,
    /// The folder of the standard library, which holds site-packages too.
    library: PathBuf,
    results: PathBuf,
    /// Python's version and build.
    pub name: String,
}

impl<'a> Compiler<'a> {
    /// `None` if the environment has no Python, or one that does not run here.
    pub(super) fn new(engine: &Engine, plan: &'a Plan, results: PathBuf) -> Option<Self> {
        let info = python_info(&plan.packages)?;
        let record = plan.packages.iter().find(|record| {
            record.package_record.name.as_normalized() == FACTS.packages.interpreter
        })?;
        let library = info.site_packages_path.parent()?.to_owned();
        let compiler = Self {
            plan,
            python: plan.environment.prefix.join(info.path),
            library,
            results,
            name: dist_name(record),
        };
        if info.short_version >= (3, 7) && compiler.compile_batch(&[]).is_ok() {
            return Some(compiler);
        }
        let message = "the image gets no bytecode, since its Python does not run on this \
            machine or is older than 3.7; imports will be slower";
        engine.warn(Warning::new(WarningCode::NotPortable, message));
        None
    }

    /// The bytecode for those of the entries that have none. Test suites are seldom imported, and get none.
    pub(super) fn compile(&self, entries: &[Entry]) -> Result<Vec<Entry>> {
        let is_module = |entry: &&Entry| {
            entry.path.ends_with(".py")
                && matches!(entry.kind, Kind::File(_))
                && Path::new(&entry.path).starts_with(&self.library)
                && !entry.path.contains("/tests/")
        };
        let sources = Vec::from_iter(
            entries
                .iter()
                .filter(is_module)
                .map(|entry| (entry.path.as_str(), entry.modified)),
        );
        let batches = sources
            .par_chunks(BATCH_SIZE)
            .map(|batch| self.compile_batch(batch));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }

    fn compile_batch(&self, sources: &[(&str, u32)]) -> Result<Vec<Entry>> {
        let environment = &self.plan.environment;
        let text = serde_json::to_vec(&(
            &environment.prefix,
            environment.final_prefix(),
            &self.results,
            sources,
        ))?;
        let job = fs::create_dir_all(&self.results)
            .and_then(|()| tempfile::NamedTempFile::new_in(&self.results));
        let job = job
            .and_then(|mut job| job.write_all(&text).map(|()| job))
            .during("write to", &self.results)?;

        let mut command = Command::new(&self.python);
        command
            .args(["-B", "-S", "-c", SCRIPT])
            .arg(job.path())
            .current_dir(&self.results);
        command
            .env_clear()
            .envs([("PYTHONHASHSEED", "0"), ("PYTHONUTF8", "1")]);
        let output = watched_output(&mut command).during("run", &self.python)?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(Error::new(
                ErrorCode::ScriptFailed,
                format!(
                    "compiling bytecode has failed ({}): {}",
                    output.status,
                    complaint.lines().last().unwrap_or_default()
                ),
            ));
        }

        let mut entries = Vec::new();
        for name in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<String>() {
            let name = name?;
            let path = self.results.join(&name);
            let size = fs::metadata(&path).during("read", &path)?.len();
            entries.push(Entry::new(
                name,
                Kind::File(Content::OnDisk {
                    path,
                    offset: 0,
                    size,
                }),
            ));
        }
        Ok(entries)
    }
}
