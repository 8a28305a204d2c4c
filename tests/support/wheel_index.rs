//! Indexes of wheels, each as awkward as the service that it stands for.

use std::fs;

use super::{
    archive::sha256,
    sandbox::Sandbox,
    server::{Reply, Request},
    wheel::Wheel,
};

/// The sandbox's folder that holds PyTorch's indexes.
pub(crate) const PYTORCH_FOLDER: &str = "wheels";

/// Adds wheels to an index like PyPI, which offers each wheel's metadata as a file of its own.
///
/// A wheel lies at `INDEX/PROJECT/FILE`. The links are relative, so the folder needs no server.
pub(crate) fn add_to_index(sandbox: &Sandbox, index: &str, wheels: &[Wheel]) {
    for wheel in wheels {
        let archive = wheel.build();
        let metadata = wheel.metadata();
        let file = wheel.file_name();
        let link = format!(
            "<a href=\"{}\" data-core-metadata=\"sha256={}\">{file}</a>",
            address(&file, &archive),
            sha256(metadata.as_bytes())
        );
        list(sandbox, index, &wheel.name, &link);
        let path = format!("{index}/{}/{file}", wheel.name);
        sandbox.write(&path, archive);
        sandbox.write(&format!("{path}.metadata"), metadata);
    }
}

/// Adds wheels to one of PyTorch's indexes, such as `cu126`.
///
/// The wheels lie beside the projects' folders. Links start from the server's root, and tell
/// nothing but the hash.
pub(crate) fn add_to_pytorch_index(sandbox: &Sandbox, variant: &str, wheels: &[Wheel]) {
    let index = format!("{PYTORCH_FOLDER}/{variant}");
    for wheel in wheels {
        let archive = wheel.build();
        let file = wheel.file_name();
        let target = address(&file, &archive);
        let link = format!("<a href=\"/{index}/{target}\">{file}</a>");
        list(sandbox, &index, &wheel.name, &link);
        sandbox.write(&format!("{index}/{file}"), archive);
    }
}

/// PyTorch's storage answers 403 for what it lacks, and takes a bare `+` in a path for a space.
pub(crate) fn answer_as_pytorch(request: &Request, reply: Reply) -> Reply {
    let is_pytorch = request.path.starts_with(&format!("/{PYTORCH_FOLDER}/"));
    if is_pytorch && (reply.status == 404 || request.path.contains('+')) {
        Reply::new(403)
    } else {
        reply
    }
}

fn address(file: &str, archive: &[u8]) -> String {
    format!("{}#sha256={}", file.replace('+', "%2B"), sha256(archive))
}

/// Puts the link on the project's page, and the project on the index's root page.
fn list(sandbox: &Sandbox, index: &str, project: &str, link: &str) {
    add_link(sandbox, &format!("{index}/{project}/index.html"), link);
    let project_link = format!("<a href=\"{project}/\">{project}</a>");
    add_link(sandbox, &format!("{index}/index.html"), &project_link);
}

fn add_link(sandbox: &Sandbox, page: &str, link: &str) {
    let text = fs::read_to_string(sandbox.path(page))
        .unwrap_or_else(|_| "<!DOCTYPE html>\n<h1>Links</h1>\n".to_owned());
    if !text.contains(link) {
        sandbox.write(page, format!("{text}{link}<br/>\n"));
    }
}
