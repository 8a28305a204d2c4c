"""The copies of PyPI on disk: for each list of requirements, its wheels and a simple index of them."""

import hashlib
import html
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import partial
from pathlib import Path
from typing import Any

from bootstrap import Programs
from files import build_once, read_into_page_cache
from generated_wheels import write_wheels
from process import Command

JSON_PAGE = "application/vnd.pypi.simple.v1+json"
# As PyPI sends them. They decide what a tool with a full cache asks for again.
PAGE_HEADERS = {"Cache-Control": "max-age=600, public", "Vary": "Accept"}
FILE_HEADERS = {"Cache-Control": "max-age=365000000, immutable, public", "Content-Type": "application/octet-stream"}


@dataclass(frozen=True)
class WheelSet:
    requirements: Sequence[str]
    # The wheels are made up, instead of copied from PyPI.
    is_generated: bool = False

    @property
    def key(self) -> str:
        """Changed requirements get a new folder."""
        if self.is_generated:
            return f"generated-{len(self.requirements)}"
        return "_".join(map(normal_name, self.requirements))

    @property
    def url_path(self) -> str:
        return f"/wheels/{self.key}/simple"


class WheelIndex:
    def __init__(self, folder: Path, programs: Programs) -> None:
        self._folder = folder
        self._programs = programs

    def build(self, wheels: WheelSet) -> None:
        build_once(self._folder / wheels.key, partial(self._fetch, wheels))

    def stock(self, wheels: WheelSet) -> None:
        for wheel in (self._folder / wheels.key / "files").iterdir():
            read_into_page_cache(wheel)

    def locate(self, url_path: str, accept: str) -> tuple[Path, dict[str, str]] | None:
        """Where the file behind a URL would be, and the headers that go with it."""
        match url_path.removesuffix("/").split("/"):
            case parts if ".." in parts:
                return None
            case ["", "wheels", key, "files", name]:
                return self._folder / key / "files" / name, FILE_HEADERS
            case ["", "wheels", key, "simple", project] if JSON_PAGE in accept:
                return self._folder / key / "simple" / f"{project}.json", PAGE_HEADERS | {"Content-Type": JSON_PAGE}
            case ["", "wheels", key, "simple", project]:
                return self._folder / key / "simple" / f"{project}.html", PAGE_HEADERS | {"Content-Type": "text/html"}
        return None

    def _fetch(self, wheels: WheelSet, target: Path) -> None:
        files = target / "files"
        if wheels.is_generated:
            write_wheels(wheels.requirements, files)
        else:
            options = ("--quiet", "--no-cache-dir", "--only-binary", ":all:")
            Command([self._programs.path("pip"), "download", *options, "--dest", files, *wheels.requirements]).output()

        by_project: dict[str, list[Path]] = defaultdict(list)
        for wheel in sorted(files.glob("*.whl")):
            by_project[normal_name(wheel.name.split("-")[0])].append(wheel)
        (target / "simple").mkdir()
        for project, paths in by_project.items():
            _write_pages(target / "simple", project, paths)


def normal_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())


def read_metadata(wheel: zipfile.ZipFile) -> bytes:
    return wheel.read(next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)))


def _write_pages(folder: Path, project: str, wheels: Sequence[Path]) -> None:
    """The project's page as in PEP 691, and as in PEP 503."""
    entries = [_publish(wheel) for wheel in wheels]
    versions = sorted({wheel.name.split("-")[1] for wheel in wheels})
    page = {"meta": {"api-version": "1.1"}, "name": project, "versions": versions, "files": entries}
    (folder / f"{project}.json").write_text(json.dumps(page))
    links = "".join(map(_link, entries))
    (folder / f"{project}.html").write_text(f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n")


def _publish(wheel: Path) -> dict[str, Any]:
    """Write the wheel's metadata beside it, and return its entry for the project's page."""
    with zipfile.ZipFile(wheel) as archive:
        metadata = read_metadata(archive)
    wheel.with_name(f"{wheel.name}.metadata").write_bytes(metadata)
    with wheel.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "filename": wheel.name,
        "url": f"../../files/{wheel.name}",
        "hashes": {"sha256": digest},
        "size": wheel.stat().st_size,
        "requires-python": BytesHeaderParser().parsebytes(metadata)["Requires-Python"],
        "core-metadata": {"sha256": hashlib.sha256(metadata).hexdigest()},
    }


def _link(entry: dict[str, Any]) -> str:
    attributes = {
        "href": f"{entry['url']}#sha256={entry['hashes']['sha256']}",
        "data-requires-python": entry["requires-python"],
        "data-core-metadata": f"sha256={entry['core-metadata']['sha256']}",
    }
    text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {text}>{entry['filename']}</a><br>\n"
