"""Finds conda-forge and installs the peers and helper programs from it."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from errors import BenchmarkError
from process import Command

# pip chooses wheels for the Python that runs it, so that must be the Python of the rows.
PYTHON_VERSION = "=3.12"
COMPANIONS = {"pip": [f"python{PYTHON_VERSION}"]}


def find_conda_forge() -> str:
    """Ask micromamba, so that a mirror set in .condarc is honoured."""
    info = Command([_micromamba(), "info", "--json"], {**os.environ, "CONDA_CHANNELS": "conda-forge"}).output()
    urls: list[str] = json.loads(info)["channels"]
    for url in urls:
        if url.endswith("/conda-forge/noarch"):
            return url.removesuffix("/noarch")
    raise BenchmarkError("micromamba gave no URL for conda-forge; pass --upstream")


@dataclass(frozen=True)
class Programs:
    """Each program has an environment of its own, made when it is first wanted."""

    folder: Path
    upstream: str

    def path(self, name: str) -> Path:
        prefix = self.folder / name
        # An environment cannot be renamed into place, so a marker says that it is complete.
        marker = prefix / ".complete"
        if not marker.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            self._install(prefix, [name, *COMPANIONS.get(name, [])])
            marker.touch()
        return prefix / "bin" / name

    def _install(self, prefix: Path, specs: list[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as root:
            Command(
                [_micromamba(), "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", self.upstream, *specs],
                {**os.environ, "MAMBA_ROOT_PREFIX": root, "MAMBA_REGISTER_ENVS": "false"},
            ).output()


def system_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise BenchmarkError(f"this needs {name} on PATH")
    return path


def _micromamba() -> str:
    return system_program("micromamba")
