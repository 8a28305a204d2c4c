"""The copies of conda-forge on disk: four indexes, taken once, over one store of package files."""

import shutil
import tempfile
import urllib.request
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.parse import unquote

from deep import write_deep
from errors import BenchmarkError
from files import build_once, read_into_page_cache
from process import Command
from repodata import EXTENSIONS, SUBDIRS
from shards import write_sharded
from tenfold import write_tenfold


class Channel(StrEnum):
    PLAIN = "plain"
    TENFOLD = "tenfold"
    SHARDED = "sharded"
    DEEP = "deep"

    @property
    def url_path(self) -> str:
        return f"/{self}/conda-forge"

    @property
    def has_shards(self) -> bool:
        return self in (Channel.SHARDED, Channel.DEEP)


DERIVED = {Channel.TENFOLD: write_tenfold, Channel.SHARDED: write_sharded, Channel.DEEP: write_deep}


class Mirror:
    def __init__(self, folder: Path, upstream: str, zstd: Path) -> None:
        self._folder = folder
        self._upstream = upstream
        self._zstd = zstd

    def build(self, channel: Channel) -> None:
        plain = self._folder / Channel.PLAIN
        for subdir in SUBDIRS:
            build_once(plain / subdir, partial(self._fetch_index, subdir))
        if write := DERIVED.get(channel):
            for subdir in SUBDIRS:
                build_once(self._folder / channel / subdir, partial(write, plain / subdir, zstd=self._zstd))

    def locate(self, url_path: str) -> Path | None:
        """Where the file behind a URL is, or would be."""
        match url_path.split("/"):
            case ["", channel, "conda-forge", subdir, *rest] if channel in list(Channel) and subdir in SUBDIRS:
                if len(rest) == 1 and rest[0].endswith(EXTENSIONS):
                    return self._folder / "packages" / subdir / rest[0]
                if ".." not in rest:
                    return self._folder.joinpath(channel, subdir, *rest)
        return None

    def fetch_package(self, path: Path) -> None:
        self._download(f"{path.parent.name}/{path.name}", path)

    def stock(self, urls: Iterable[str]) -> None:
        """Have these packages' files on disk and in the page cache."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._stock_one, urls))

    def _stock_one(self, url: str) -> None:
        subdir, name = unquote(url).split("/")[-2:]
        path = self._folder / "packages" / subdir / name
        if not path.exists():
            self.fetch_package(path)
        read_into_page_cache(path)

    def _fetch_index(self, subdir: str, target: Path) -> None:
        path = target / "repodata.json.zst"
        self._download(f"{subdir}/{path.name}", path)
        Command([self._zstd, "-q", "-d", path]).output()

    def _download(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A folder per download: a client that retries can ask for one file twice at once.
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            part = Path(staging, path.name)
            try:
                with urllib.request.urlopen(f"{self._upstream}/{name}", timeout=120) as reply, part.open("wb") as out:
                    shutil.copyfileobj(reply, out)
                    expected = reply.headers.get("Content-Length")
            except (OSError, HTTPException) as error:
                raise BenchmarkError(f"cannot download {name} from conda-forge: {error}") from error
            if expected is not None and part.stat().st_size != int(expected):
                raise BenchmarkError(f"the download of {name} from conda-forge was cut short")
            part.rename(path)
