"""The command line."""

import argparse
import math
import os
import platform
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mirror import Channel
from rows import ROWS, Row
from throttle import Link
from tools import TOOLS, BaselineGpuenv, Gpuenv

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Options:
    rows: list[Row]
    tools: list[str]
    runs: int
    deadline: float
    # By tool name, those that are not installed from conda-forge.
    binaries: dict[str, Path]
    work: Path
    upstream: str | None
    # A channel to serve, in place of any timing.
    serve: Channel | None
    link: Link | None
    port: int
    save_disk: bool


def parse_options() -> Options:
    keys = [row.key for row in ROWS]
    names = [name for name in TOOLS if name != BaselineGpuenv.name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(
        prog="python3 scripts/benchmark",
        description="Time gpuenv beside micromamba, pixi and uv, on loopback copies of conda-forge and PyPI.\n"
        "Needs micromamba on PATH and about 40 GB of disk. The row `pack` needs buildah and root, and `push` needs\n"
        "docker-registry. The table goes to stdout.",
        epilog="rows:\n" + "\n".join(f"  {row.key:<20}{row.title}" for row in ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=partial(_subset, keys), default=keys, metavar="KEY,...", help="default: all")
    add(
        "--tools",
        type=partial(_subset, names),
        default=names,
        metavar="NAME,...",
        help="default: all that the rows name",
    )
    add("--runs", type=int, default=3, metavar="N", help="timed runs per tool and row (default: 3)")
    add("--deadline", type=float, default=60, metavar="SECONDS", help="for one solve (default: 60)")
    add("--gpuenv", type=Path, default=CHECKOUT / "target/release/gpuenv", metavar="PATH", help="default: %(default)s")
    add("--baseline", type=Path, metavar="PATH", help="another gpuenv, to time in a further column")
    add("--work", type=Path, default=cache / "gpuenv-benchmark", metavar="DIR", help="default: %(default)s")
    add("--upstream", metavar="URL", help="conda-forge's URL (default: the one micromamba uses)")
    add("--serve", type=Channel, choices=list(Channel), help="time nothing; print this channel's URL and serve it")
    links = {link.name.lower().replace("_", "-"): link for link in Link}
    add("--link", choices=links, help="with --serve: 100 Mbit/s and 50 ms in all, or 200 Mbit/s and 30 ms each")
    add("--port", type=int, default=0, metavar="N", help="the server's port (default: any that is free)")
    add("--save-disk", action="store_true", help="in the large rows, let the tools run one by one instead of in turns")
    given = parser.parse_args()

    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        parser.error("the benchmark installs linux-64 packages, and needs such a machine")
    if given.link and not given.serve:
        parser.error("--link needs --serve; each row has its own")
    if not 0 <= given.port < 2**16:
        parser.error("--port must be between 0 and 65535")
    if given.runs < 1:
        parser.error("--runs must be at least 1")
    if not 0 < given.deadline < math.inf:
        parser.error("--deadline must be a positive number")
    if Gpuenv.name in given.tools and not given.serve and not given.gpuenv.is_file():
        parser.error(f"{given.gpuenv} does not exist; run `cargo build --release`, or pass --gpuenv or --tools")
    binaries = {Gpuenv.name: given.gpuenv.resolve()}
    chosen = set(given.tools)
    if given.baseline:
        if not given.baseline.is_file():
            parser.error(f"--baseline: {given.baseline} does not exist")
        binaries[BaselineGpuenv.name] = given.baseline.resolve()
        chosen.add(BaselineGpuenv.name)
    rows = [row for row in ROWS if row.key in given.rows and chosen & row.tools]
    if not rows:
        parser.error("none of these rows times any of these tools")
    return Options(
        rows=rows,
        tools=[name for name in TOOLS if name in chosen and any(name in row.tools for row in rows)],
        runs=given.runs,
        deadline=given.deadline,
        binaries=binaries,
        work=given.work.resolve(),
        upstream=given.upstream.rstrip("/") if given.upstream else None,
        serve=given.serve,
        link=links.get(given.link),
        port=given.port,
        save_disk=given.save_disk,
    )


def _subset(known: Collection[str], text: str) -> list[str]:
    chosen = text.split(",")
    for name in chosen:
        if name not in known:
            raise argparse.ArgumentTypeError(f"`{name}` is not one of {', '.join(known)}")
    return [name for name in known if name in chosen]
