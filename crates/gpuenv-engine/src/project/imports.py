"""Runs the third-party import statements at the top level of a project's code, and none of the code.

It takes the project's folder, and prints a line of JSON before each statement and after a failure.
"""

# The annotations are never evaluated, so it runs on a project's old Python too.
from __future__ import annotations

import ast
import json
import os
import socket
import sys
from collections.abc import Iterator

SIDE_FOLDERS = {"test", "tests", "testing", "doc", "docs", "example", "examples", "__pycache__"}
SIDE_FILES = {"setup.py", "conftest.py", "noxfile.py"}


def subfolders(folder: str, names: list[str]) -> list[str]:
    def is_code(name: str) -> bool:
        is_environment = os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        return not name.startswith(".") and name not in SIDE_FOLDERS and not is_environment

    return sorted(filter(is_code, names))


def own_modules(root: str) -> set[str]:
    """Scripts often extend `sys.path`, so a module in any folder may be the project's own."""
    names = set()
    for folder, folders, files in os.walk(root):
        names.update(folders)
        folders[:] = subfolders(folder, folders)
        names.update(name.split(".")[0] for name in files if name.endswith((".py", ".pyx")))
    return names


def source_files(root: str) -> Iterator[str]:
    """The root's scripts, and the modules of its packages, which may lie in `src`."""
    for folder, folders, files in os.walk(root):
        is_top = folder in (root, os.path.join(root, "src"))
        folders[:] = [
            name
            for name in subfolders(folder, folders)
            if not is_top or name == "src" or os.path.exists(os.path.join(folder, name, "__init__.py"))
        ]
        for name in sorted(files):
            is_test = name.startswith("test_") or name.endswith("_test.py")
            if name.endswith(".py") and name not in SIDE_FILES and not is_test:
                yield os.path.join(folder, name)


def statements(path: str) -> Iterator[tuple[int, str, str]]:
    """The line, the module and the text of each import that is not under `try`, `if` or `def`."""
    try:
        with open(path, "rb") as file:
            tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return
    for node in tree.body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield node.lineno, alias.name, "import " + alias.name
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = ", ".join(alias.name for alias in node.names)
            yield node.lineno, node.module, f"from {node.module} import {names}"


def is_installed(module: str) -> bool:
    """Whether the environment itself has it, and the project's folder does not come first."""
    folders = [folder for folder in sys.path if folder.endswith("site-packages")]
    return any(os.path.isdir(os.path.join(folder, module)) for folder in folders)


def refuse_network(*_: object) -> None:
    raise OSError("there is no network while imports are checked")


def report(**fields: object) -> None:
    # An import may have replaced `sys.stdout`, or have left a line unfinished.
    os.write(1, ("\n" + json.dumps({"gpuenv_import": fields}) + "\n").encode())


def main(root: str) -> None:
    socket.socket.connect = refuse_network  # type: ignore[method-assign]
    own, at_root = own_modules(root), {name.split(".")[0] for name in os.listdir(root)}
    seen = set()
    for path in source_files(root):
        for line, module, statement in statements(path):
            top = module.split(".")[0]
            is_own = top in at_root or (top in own and not is_installed(top))
            if is_own or top == "__future__" or statement in seen:
                continue
            seen.add(statement)
            place = {"file": os.path.relpath(path, root), "line": line, "statement": statement}
            report(**place)
            try:
                exec(statement, {})  # noqa: S102
            except (Exception, SystemExit) as error:  # noqa: BLE001
                missing = error.name if isinstance(error, ModuleNotFoundError) else None
                cause = f"{type(error).__name__}: {error}"
                report(**place, error=cause, missing=missing, is_undeclared=missing == top)


if __name__ == "__main__":
    main(sys.argv[1])
    # An import may have started threads that never end.
    os._exit(0)
