//! The Python project `gadget`, which needs `helper` and builds with nothing from an index.

use super::sandbox::Sandbox;

const BACKEND: &str = include_str!("../wheels/backend.py");
const PYPROJECT: &str = r#"[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"#;

/// Writes the project into the folder of its name. Its build starts with the statements `first`.
pub(crate) fn write_gadget(sandbox: &Sandbox, first: &str) {
    write_gadget_needing(sandbox, &[], first);
}

/// The same, with these build requirements. If `first` sets `LIBRARY`, that file goes into the wheel.
pub(crate) fn write_gadget_needing(sandbox: &Sandbox, requirements: &[&str], first: &str) {
    let pyproject = PYPROJECT.replace("[]", &format!("{requirements:?}"));
    sandbox.write("gadget/pyproject.toml", pyproject);
    sandbox.write("gadget/backend.py", format!("{first}\n{BACKEND}"));
    sandbox.write("gadget/src/gadget.py", "version = 'first'");
}
