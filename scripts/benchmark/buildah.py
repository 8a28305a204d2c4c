"""The usual way to an image without a daemon: install into a container's files, and commit them."""

import os
import shutil
from pathlib import Path

from bootstrap import system_program
from process import Command


class Buildah:
    def __init__(self, folder: Path) -> None:
        self._executable = system_program("buildah")
        self._folder = folder

    def start(self, base: str) -> Path:
        """Make a container, and return the folder of its files."""
        self._command("from", "-q", "--name", "benchmark", base).output()
        return Path(self._command("mount", "benchmark").output().strip())

    def commit(self, output: str) -> Command:
        """By default buildah does not compress the layer, which is its fastest."""
        return self._command("commit", "-q", "benchmark", output)

    def forget(self) -> None:
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _command(self, *arguments: str) -> Command:
        self._folder.mkdir(parents=True, exist_ok=True)
        # With vfs the files are a plain folder, so the installer can make hard links, and nothing stays mounted.
        storage = ("--storage-driver", "vfs", "--root", self._folder / "root", "--runroot", self._folder / "run")
        environment = {"HOME": str(self._folder), "TMPDIR": str(self._folder), "PATH": os.defpath}
        return Command([self._executable, *storage, *arguments], environment)
