//! `clean`.

use gpuenv_engine::{CleanupRequest, Result};
use serde_json::json;

use crate::{app::App, cli::CleanArgs, render, ui};

pub(super) fn run(app: &App, args: &CleanArgs) -> Result<()> {
    let is_bare =
        !(args.all || args.index_cache || args.packages || args.tarballs || args.logfiles);
    let request = CleanupRequest {
        keeps_tools: is_bare,
        older_than: args.older_than.clone(),
        indexes: args.all || args.index_cache,
        packages: is_bare || args.all || args.packages,
        unfinished_downloads: is_bare || args.all || args.tarballs,
        dry_run: args.dry_run,
        assume_yes: app.yes,
    };
    let cleanup = gpuenv_engine::clean(&app.engine, &request)?;
    if app.terminal.json {
        ui::print_json(&json!({
            "success": true,
            "dry_run": args.dry_run,
            "packages": cleanup.unused_packages,
            "total_size": cleanup.bytes,
        }));
    }
    let verb = if args.dry_run {
        "This would remove"
    } else {
        "Removed"
    };
    app.terminal
        .say(format_args!("{verb} {}.", render::cleanup(&cleanup)));
    Ok(())
}
