//! `env export`.

use gpuenv_engine::{Error, ErrorCode, ExportForm, Result};
use gpuenv_manifest::replace_file;

use crate::{
    app::App,
    cli::ExportArgs,
    render::{ListedHash, explicit_list},
    ui,
};

pub(super) fn run(app: &App, args: &ExportArgs) -> Result<()> {
    let form = if args.explicit {
        ExportForm::Explicit
    } else if args.portable {
        ExportForm::Portable
    } else if args.from_history {
        ExportForm::FromHistory
    } else if args.no_builds {
        ExportForm::WithoutBuilds
    } else {
        ExportForm::Exact
    };
    let environment = app.engine.open(args.place.to_place().as_ref())?;
    let (file, records) = gpuenv_engine::export(&app.engine, &environment, form)?;
    let text = if app.terminal.json {
        serde_json::to_string_pretty(&file.to_json())?
    } else if args.explicit {
        explicit_list(records, ListedHash::Sha256)?
    } else {
        file.to_yaml().trim_end().to_owned()
    };

    if let Some(path) = &args.file {
        replace_file(path, format!("{text}\n").as_bytes()).map_err(|error| {
            let message = format!("could not write {}: {error}", path.display());
            Error::new(ErrorCode::Io, message)
        })?;
    }
    // `--json` always prints its document.
    if args.file.is_none() || app.terminal.json {
        ui::print(text);
    }
    Ok(())
}
