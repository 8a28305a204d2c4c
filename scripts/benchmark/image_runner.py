"""Measures a row that makes images. They are large, so each tool does all its runs before the next begins."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from base_image import TAG, write_base_image
from buildah import Buildah
from errors import BenchmarkError
from files import build_once
from process import Sample
from registry import running_registry
from result import BASELINE, Result
from rows import SMALL_CHANGE, Row, Work
from server import Server
from timing import time_command
from tools import Gpuenv, Micromamba, Request, Tool

# No CUDA build of PyTorch fits in less, however it is compressed.
SMALLEST_IMAGE_BYTES = 500_000_000


class ImageRunner:
    def __init__(self, server: Server, tools: Sequence[Tool], work: Path, runs: int) -> None:
        self._server = server
        self._tools = tools
        self._work = work
        self._runs = runs
        self._base = f"oci:{work / 'base-image'}:{TAG}"

    def measure(self, row: Row) -> Result:
        tools = [tool for tool in self._tools if tool.name in row.tools and tool.has_command("pack")]
        if not tools:
            raise BenchmarkError("none of the tools can do this work")
        build_once(self._work / "base-image", write_base_image)
        before, after = self._requests(row, tools[0])
        result = Result(row)
        for tool in tools:
            print(f"{row.key}: warming up {tool.name}", file=sys.stderr)
            for request in (before,) if row.work is Work.PACK else (before, after):
                tool.forget_project()
                tool.create_from_list(request).output()
            tool.forget_archives()
            for _ in range(1 if row.is_long else self._runs):
                tool.forget_project()
                if isinstance(tool, Micromamba):
                    result.add(tool.name, self._install_and_commit(result, tool, before))
                elif isinstance(tool, Gpuenv):
                    self._pack(result, tool, before, after)
            tool.forget_everything()
        return result

    def _requests(self, row: Row, chooser: Tool) -> tuple[Request, Request]:
        """Two lists of files that differ in one small package."""
        request = Request(self._server.url + row.channel.url_path, row.packages, row.cuda, row.device)
        before = chooser.choose(request)
        after = chooser.choose(replace(request, packages={**row.packages, **SMALL_CHANGE}))
        if {file.name for file in set(before) ^ set(after)} != SMALL_CHANGE.keys():
            raise BenchmarkError(f"the two lists do not differ in just {', '.join(SMALL_CHANGE)}")
        self._server.mirror.stock(file.url for file in {*before, *after})
        return replace(request, listed=before), replace(request, listed=after)

    def _pack(self, result: Result, tool: Gpuenv, before: Request, after: Request) -> None:
        row = result.row

        def pack(request: Request, output: str) -> Sample:
            sample = time_command(self._server, row, tool.name, tool.pack(request, self._base, output))
            _keep_size(result, tool, json.loads(sample.stdout)["image"]["size"])
            return sample

        tool.forget_images()
        if row.work is Work.PUSH:
            with running_registry(self._work) as host:
                pack(before, f"docker://{host}/benchmark:v1")
                sample = pack(after, f"docker://{host}/benchmark:v2")
            result.pushed_bytes[tool.name] = json.loads(sample.stdout)["image"]["pushed"]
        else:
            sample = pack(before, f"oci:{tool.image_folder}:v1")
        if row.work is Work.REPACK:
            if tool.name == Gpuenv.name:
                result.add(BASELINE, sample)
            sample = pack(after, f"oci:{tool.image_folder}:v2")
        result.add(tool.name, sample)

    def _install_and_commit(self, result: Result, tool: Micromamba, request: Request) -> Sample:
        row = result.row
        buildah = Buildah(tool.image_folder.with_name("buildah"))
        try:
            root = buildah.start(self._base)
            install = time_command(self._server, row, tool.name, tool.create_in_image(request, root))
            commit = time_command(self._server, row, "buildah", buildah.commit(f"oci:{tool.image_folder}:v1"))
        finally:
            buildah.forget()
        _keep_size(result, tool, sum(blob.stat().st_size for blob in tool.image_folder.glob("blobs/*/*")))
        return replace(
            commit,
            seconds=install.seconds + commit.seconds,
            cpu_seconds=install.cpu_seconds + commit.cpu_seconds,
            peak_bytes=max(install.peak_bytes, commit.peak_bytes),
        )


def _keep_size(result: Result, tool: Tool, image_bytes: int) -> None:
    if image_bytes < SMALLEST_IMAGE_BYTES:
        raise BenchmarkError(f"{tool.name}'s image is too small to hold the packages")
    result.image_bytes[tool.name] = image_bytes
