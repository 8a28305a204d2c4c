"""Checks what a tool left in its environment."""

import json
from collections.abc import Mapping
from itertools import pairwise

from errors import BenchmarkError
from tools import Request, Tool
from wheel_index import normal_name


def check_environment(tool: Tool, request: Request) -> None:
    installed = {record.stem.rsplit("-", 2)[0] for record in tool.prefix.glob("conda-meta/*.json")}
    if request.wheels:
        installed |= {wheel.split("==")[0] for wheel in installed_wheels(tool)}
    if missing := {*request.packages, *request.wheels} - installed:
        raise BenchmarkError(f"{tool.name} reported success without installing {', '.join(sorted(missing))}")
    for file in request.listed:
        if not (tool.prefix / "conda-meta" / f"{file.name}-{file.version}-{file.build}.json").exists():
            raise BenchmarkError(f"{tool.name} reported success without installing {file.url}")
    if not (tool.prefix / "bin" / "python").exists():
        raise BenchmarkError(f"{tool.name} reported success without linking bin/python")
    # Packages may ship .pyc files of their own, but wheels and noarch ones such as jupyterlab do not.
    compiled = {folder.parent.name for folder in tool.prefix.glob("lib/python*/site-packages/*/__pycache__")}
    if compiled & {"jupyterlab", *request.wheels}:
        raise BenchmarkError(f"{tool.name} compiled .pyc files")


def check_project(tool: Tool, request: Request) -> None:
    """`run` must find the project's wheels, and not merely a `true`."""
    program = "import sys, importlib.metadata as m; [m.version(name) for name in sys.argv[1:]]"
    tool.in_project(request, "run", "python", "-B", "-c", program, *request.wheels).output()


def check_same_wheels(by_tool: Mapping[str, set[str]]) -> None:
    """The index has one file of each version, so the same versions are the same wheels."""
    for first, other in pairwise(by_tool):
        if different := by_tool[first] ^ by_tool[other]:
            raise BenchmarkError(f"only one of {first} and {other} installed {', '.join(sorted(different))}")


def installed_wheels(tool: Tool) -> set[str]:
    """`name==version` of each Python project in the environment that no conda package brought."""
    folders = {folder.name for folder in tool.prefix.glob("lib/python*/site-packages/*.dist-info")}
    for record in tool.prefix.glob("conda-meta/*.json"):
        folders -= {part for path in json.loads(record.read_bytes())["files"] for part in path.split("/")}
    stems = (folder.removesuffix(".dist-info").rsplit("-", 1) for folder in folders)
    return {f"{normal_name(name)}=={version}" for name, version in stems}
