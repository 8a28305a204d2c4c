"""A channel as deep as the whole of conda-forge: each record in six releases of two variants, with pins that follow.

Release 3 of version 1.2 is 1.2.0.0.3, which sorts before the next real version and so meets the same upper bounds.
The second variant has another hash in its build string, and was built against the release before, as in a migration.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path

from repodata import SECTIONS, SUBDIRS, Record, read_sections
from shards import Shard, group_by_name, write_shards

RELEASES = 6
# Their versions stand for a CUDA or a Python release, so a deeper channel has no more of them.
MARKERS = {"cuda-version", "cudatoolkit", "python_abi"}
PLAIN_VERSION = re.compile(r"\d[0-9a-z.!]*")
BUILD_HASH = re.compile(r"h([0-9a-f])([0-9a-f]{6})")
# What `run_exports` makes of a library whose ABI changes with each patch release.
PATCH_PIN = re.compile(r">=((\d+\.\d+\.\d+)[.\d]*),<\d+\.\d+\.\d+\.0a0")


def write_deep(source: Path, target: Path, zstd: Path) -> None:
    versions: dict[str, set[str]] = defaultdict(set)
    by_subdir = {subdir: group_by_name(read_sections(source.with_name(subdir))) for subdir in SUBDIRS}
    for shards in by_subdir.values():
        for name, shard in shards.items():
            versions[name] |= {record["version"] for records in shard.values() for record in records.values()}
    deepener = Deepener(versions)
    deep = ((name, deepener.shard(name, shard)) for name, shard in by_subdir[source.name].items())
    write_shards(deep, source.name, target, zstd)


class Deepener:
    def __init__(self, versions: Mapping[str, set[str]]) -> None:
        self._versions = versions
        self._follow = cache(self._rewrite_spec)

    def shard(self, name: str, shard: Shard) -> Shard:
        if name in MARKERS:
            return shard
        return {
            section: records | dict(copy for record in records.values() for copy in self._copies(record, section))
            for section, records in shard.items()
        }

    def _copies(self, record: Record, section: str) -> Iterator[tuple[str, Record]]:
        releases = range(RELEASES if PLAIN_VERSION.fullmatch(record["version"]) else 1)
        variants = (False, True) if BUILD_HASH.search(record["build"]) else (False,)
        for release, is_variant in product(releases, variants):
            if not release and not is_variant:
                continue
            version, build = _version(record["version"], release), _build(record["build"], is_variant)
            filename = f"{record['name']}-{version}-{build}{SECTIONS[section]}"
            digest = hashlib.sha256(filename.encode()).hexdigest()
            copy: Record = record | {"version": version, "build": build, "sha256": digest, "md5": digest[:32]}
            if record.get("timestamp"):
                copy["timestamp"] += 2 * release - is_variant
            for key in ("depends", "constrains"):
                if record.get(key):
                    copy[key] = [self._follow(spec, release, is_variant) for spec in record[key]]
            yield filename, copy

    def _rewrite_spec(self, spec: str, release: int, is_variant: bool) -> str:
        name, *rest = spec.split()
        if not rest or name in MARKERS or name not in self._versions or "[" in spec:
            return spec
        constraint, *build = rest
        built_against = max(release - is_variant, 0)
        if (pin := PATCH_PIN.fullmatch(constraint)) and self._is_only_match(name, pin[1], pin[2]):
            constraint = f">={_version(pin[1], built_against)},<{_version(pin[1], built_against + 1)}"
        else:
            parts = re.split(r"([,|])", constraint)
            constraint = "".join(_bound(part, release, built_against) for part in parts)
        return " ".join([name, constraint, *(_build(pattern, is_variant) for pattern in build)])

    def _is_only_match(self, name: str, version: str, patch: str) -> bool:
        """Narrowing a pin that admits several versions would make conflicts that the real channel lacks."""
        return {other for other in self._versions[name] if f"{other}.".startswith(f"{patch}.")} == {version}


def _bound(text: str, release: int, built_against: int) -> str:
    version = text.lstrip("<>=!~")
    operator = text.removesuffix(version)
    if not PLAIN_VERSION.fullmatch(version):
        return text
    if operator in ("", "==", "<="):
        return operator + _version(version, release)
    # People write short lower bounds. The long ones are the version that the package was built against.
    if operator == ">=" and version.count(".") >= 2:
        return operator + _version(version, built_against)
    return text


def _version(version: str, release: int) -> str:
    return f"{version}{'.0' * (3 - version.count('.'))}.{release}" if release else version


def _build(build: str, is_variant: bool) -> str:
    """Only the hash changes, so patterns such as `cuda*` and `*_cp312` still match."""
    return BUILD_HASH.sub(lambda found: f"h{15 - int(found[1], 16):x}{found[2]}", build) if is_variant else build
