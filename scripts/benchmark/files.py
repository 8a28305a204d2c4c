"""Gets files ready for a run."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    """Fill `folder` unless it exists. An interrupted build is redone by the next run."""
    if folder.exists():
        return
    staging = folder.with_name(folder.name + ".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    build(staging)
    staging.rename(folder)


def read_into_page_cache(path: Path) -> None:
    with path.open("rb") as file, Path(os.devnull).open("wb") as nowhere:
        shutil.copyfileobj(file, nowhere)
