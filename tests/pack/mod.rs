//! `pack` makes images that are checked, repeatable and whole.

mod content;
mod faults;
mod peers;
mod python;

use crate::support::{
    image::{architecture, write_base},
    package::{Package, package},
    sandbox::Sandbox,
};

const PACK: &str = "pack -f environment.yml --gpu none --base oci:base";

/// A sandbox with a base image, whose channel has two versions of `app` and these packages.
fn sandbox_with(more: Vec<Package>) -> Sandbox {
    let app = |version: u8| {
        package(&format!("app-{version}-0"))
            .file("etc/app.conf", "home=/built/here")
            .listed_with("prefix_placeholder", "/built/here")
            .listed_with("file_mode", "text")
    };
    let sandbox = Sandbox::with(&Vec::from_iter([app(1), app(2)].into_iter().chain(more)));
    write_base(&sandbox, "base", architecture(), "2.36", &[]);
    ask_for(&sandbox, "app");
    sandbox
}

fn ask_for(sandbox: &Sandbox, specs: &str) {
    sandbox.write("environment.yml", format!("dependencies: [{specs}]\n"));
}
