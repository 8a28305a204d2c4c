//! The commands with which scripts look after conda itself. gpuenv needs none of them.

use serde_json::json;

use crate::{app::App, ui};

pub(super) fn accept_terms(app: &App) {
    succeed(
        app,
        "gpuenv asks for no acceptance and records none. A channel's terms apply all the same.",
    );
}

pub(super) fn update_tool(app: &App) {
    succeed(
        app,
        "This is gpuenv, which is not a package of any environment. Nothing to do.",
    );
}

fn succeed(app: &App, message: &str) {
    app.terminal.say(message);
    if app.terminal.json {
        ui::print_json(&json!({"success": true, "message": message}));
    }
}
