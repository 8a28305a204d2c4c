//! Reads the block of comments in which a script says what it needs (PEP 723).

use std::path::Path;

use serde::Deserialize;

use super::read::Needs;
use crate::{
    error::{ManifestError, TextError},
    read_text,
    requirements::{kind::from_toml, to_conda_spec},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Block {
    requires_python: String,
    dependencies: Vec<String>,
    tool: toml::Table,
}

/// A script without a block needs nothing but Python. `path` is absolute.
pub fn script_needs(path: &Path) -> Result<Needs, ManifestError> {
    parse(&read_text(path)?, path.parent().unwrap_or(path)).map_err(|error| error.in_file(path))
}

fn parse(text: &str, folder: &Path) -> Result<Needs, TextError> {
    let mut needs = Needs::default();
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let Some(start) = lines.iter().position(|line| *line == "# /// script") else {
        return Ok(needs);
    };
    let comments: Vec<_> = lines[start + 1..]
        .iter()
        .map_while(|line| line.strip_prefix('#'))
        .map(str::trim_start)
        .collect();
    let Some(end) = comments.iter().rposition(|line| *line == "///") else {
        return Err(TextError::at_line(
            start + 1,
            "this block is not closed by a line `# ///`",
        ));
    };
    // With a blank line for each one before the block, an error has the script's own line number.
    let toml = "\n".repeat(start + 1) + &comments[..end].join("\n");
    let mut block: Block = from_toml(&toml)?;
    if !block.tool.is_empty() {
        // `[tool.uv]` says where the dependencies come from, as it does in a project.
        let project = toml::Table::from_iter([(
            "dependencies".to_owned(),
            block.dependencies.clone().into(),
        )]);
        let document = toml::Table::from_iter([
            ("project".to_owned(), project.into()),
            ("tool".to_owned(), block.tool.into()),
        ]);
        block
            .dependencies
            .extend(crate::requirements::uv_project::lines_for(
                &document.to_string(),
                folder,
                &[],
            )?);
    }
    needs.requires_python = to_conda_spec(&block.requires_python)?;
    needs.add_lines(block.dependencies, folder);
    Ok(needs)
}
