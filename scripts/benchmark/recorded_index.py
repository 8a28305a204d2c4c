"""PyPI with every release, for resolving: each page and metadata file is copied when a warm-up first asks for it."""

import json
import tempfile
import urllib.request
import zipfile
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urljoin

from errors import BenchmarkError
from remote_wheel import fetch_metadata
from wheel_index import FILE_HEADERS, JSON_PAGE, PAGE_HEADERS

PYPI = "https://pypi.org/simple"
URL_PATH = "/recorded/simple"
# A resolver needs whole files only to build a source's metadata.
LARGEST_FILE_BYTES = 100_000_000


class RecordedIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def locate(self, url_path: str) -> tuple[Path, dict[str, str]] | None:
        """Where the file behind a URL is, or would be, and the headers that go with it."""
        match url_path.removesuffix("/").split("/"):
            case parts if ".." in parts:
                return None
            case ["", "recorded", "simple", project] if not (self._folder / project / "absent").exists():
                return self._folder / project / "page.json", PAGE_HEADERS | {"Content-Type": JSON_PAGE}
            case ["", "recorded", "files", project, name]:
                return self._folder / project / name, FILE_HEADERS
        return None

    def fetch(self, path: Path) -> None:
        try:
            if path.name == "page.json":
                _fetch_page(path)
            else:
                _fetch_file(path)
        except (OSError, HTTPException, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise BenchmarkError(f"cannot copy {path.parent.name}/{path.name} from PyPI: {error!r}") from error


def _fetch_page(path: Path) -> None:
    project = path.parent.name
    url = f"{PYPI}/{quote(project)}/"
    content = _download(url, JSON_PAGE)
    if content is None:
        return _write(path.with_name("absent"), b"")
    page = json.loads(content)
    origins = {file["filename"]: (urljoin(url, file["url"]), file["size"]) for file in page["files"]}
    for file in page["files"]:
        file["url"] = f"../../files/{project}/{quote(file['filename'])}"
        # PyPI has these for its wheels, though a mirror in between may not.
        file["core-metadata"] = file.get("core-metadata") or file["filename"].endswith(".whl")
    _write(path.with_name("origins.json"), json.dumps(origins).encode())
    _write(path, json.dumps(page, separators=(",", ":")).encode())


def _fetch_file(path: Path) -> None:
    url, size = json.loads(path.with_name("origins.json").read_bytes())[path.name.removesuffix(".metadata")]
    if path.suffix == ".metadata":
        return _write(path, _download(f"{url}.metadata") or fetch_metadata(url, size))
    if size > LARGEST_FILE_BYTES:
        raise BenchmarkError(f"a dry run asked for {path.name}, which is too large to copy")
    content = _download(url)
    if content is None:
        raise BenchmarkError(f"PyPI lists {path.name}, but does not have it")
    _write(path, content)


def _download(url: str, accept: str = "*/*") -> bytes | None:
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers={"Accept": accept}), timeout=120) as reply:
            return bytes(reply.read())
    except HTTPError as error:
        if error.code == HTTPStatus.NOT_FOUND:
            return None
        raise


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        part = Path(staging, path.name)
        part.write_bytes(content)
        part.rename(path)
