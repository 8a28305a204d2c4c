//! Merges the settings of `.condarc` files and environment variables, by conda's rules.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use super::{
    condarc::{self, Setting},
    flags::{Flag, Flags},
    keys::{self, Key},
    normalize::normalize,
};
use crate::{
    error::{ManifestError, TextError},
    text::read_text,
    variables::expand_variables,
};

/// What the names of the variables start with, weakest first.
const VARIABLE_PREFIXES: [&str; 3] = ["CONDA", "MAMBA", "GPUENV"];

/// The settings so far. Each source that is added is stronger than those before it.
#[derive(Default)]
pub(super) struct Merged {
    pub values: Map<String, Value>,
    pub sources: Vec<String>,
    /// For each final setting, the file that made it so.
    pub final_in: BTreeMap<&'static str, String>,
    fixed_parts: BTreeMap<&'static str, FixedParts>,
}

/// What weaker files have fixed within one list or table.
#[derive(Default)]
struct FixedParts {
    entries: BTreeSet<String>,
    top: Vec<Value>,
    bottom: Vec<Value>,
}

impl Merged {
    /// Reads the files, weakest first, and then the variables.
    pub(super) fn read(files: &[PathBuf], with_mambas: bool) -> Result<Self, ManifestError> {
        let mut merged = Self::default();
        for path in files {
            merged.add_file(path)?;
        }
        for prefix in VARIABLE_PREFIXES
            .into_iter()
            .filter(|prefix| with_mambas || *prefix != "MAMBA")
        {
            for (name, key) in keys::all_names() {
                merged.add_variable(format!("{prefix}_{}", name.to_uppercase()), key)?;
            }
        }
        Ok(merged)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), ManifestError> {
        let text = read_text(path)?;
        let source = path.display().to_string();
        for setting in condarc::parse(&text).map_err(|error| error.in_file(path))? {
            self.add(setting, &source);
        }
        self.sources.push(source);
        Ok(())
    }

    /// A variable that is unset or empty says nothing.
    fn add_variable(&mut self, variable: String, key: Key) -> Result<(), ManifestError> {
        let text = env::var(&variable).unwrap_or_default();
        if text.is_empty() {
            return Ok(());
        }
        // The error names the variable in place of a file.
        let value = normalize(key, &Value::String(text))
            .map_err(|cause| TextError::new(cause).in_file(Path::new(&variable)))?;
        let flags = Flags::default();
        self.add(Setting { key, value, flags }, &variable);
        self.sources.push(variable);
        Ok(())
    }

    fn add(&mut self, Setting { key, value, flags }: Setting, source: &str) {
        if self.final_in.contains_key(key.name) {
            return;
        }
        if flags.is_final {
            self.final_in.insert(key.name, source.to_owned());
        }
        if value.is_null() {
            return;
        }
        let fixed = self.fixed_parts.entry(key.name).or_default();
        let mut value = match self.values.remove(key.name) {
            Some(weaker) => fixed.combine(weaker, value),
            None => value,
        };
        fixed.add(&flags);
        if let Value::Array(items) = &mut value {
            fixed.put_in_order(items);
        }
        self.values.insert(key.name.to_owned(), value);
    }
}

impl FixedParts {
    fn add(&mut self, flags: &Flags) {
        let as_item = |written: &str| Value::from(expand_variables(written));
        self.entries
            .extend(flags.parts_with(Flag::Final).map(str::to_owned));
        self.top.extend(flags.parts_with(Flag::Top).map(as_item));
        // The weakest file's items end up last.
        self.bottom
            .splice(..0, flags.parts_with(Flag::Bottom).map(as_item));
    }

    /// A stronger list goes in front of a weaker one, and tables are joined.
    fn combine(&self, weaker: Value, stronger: Value) -> Value {
        match (weaker, stronger) {
            (Value::Array(mut weaker_items), Value::Array(mut items)) => {
                weaker_items.retain(|item| !items.contains(item));
                items.extend(weaker_items);
                Value::Array(items)
            }
            (Value::Object(mut entries), Value::Object(mut stronger_entries)) => {
                stronger_entries.retain(|name, _| !self.entries.contains(name));
                entries.extend(stronger_entries);
                Value::Object(entries)
            }
            (_, stronger) => stronger,
        }
    }

    fn put_in_order(&self, items: &mut [Value]) {
        items.sort_by_key(|item| {
            let in_top = self.top.iter().position(|fixed| fixed == item);
            let in_bottom = self.bottom.iter().position(|fixed| fixed == item);
            (in_bottom, in_top.unwrap_or(usize::MAX))
        });
    }
}
