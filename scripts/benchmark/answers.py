"""Checks what a tool answered to a solve."""

import re
from collections.abc import Sequence

from errors import BenchmarkError
from process import Sample
from tools import Gpuenv, PackageFile, Request, Tool


def check_solution(tool: Tool, sample: Sample, request: Request) -> dict[str, PackageFile]:
    """Returns the file that was chosen for each name."""
    solution = {file.name: file for file in tool.read_solution(sample.stdout)}
    if missing := request.packages.keys() - solution.keys():
        raise BenchmarkError(f"{tool.name}'s solution lacks {', '.join(sorted(missing))}")
    # The peers do not look for CUDA builds. gpuenv must not gain time by doing the same.
    if request.cuda and isinstance(tool, Gpuenv) and "cuda" not in solution["pytorch"].build:
        raise BenchmarkError(f"{tool.name} chose pytorch's build {solution['pytorch'].build} for a GPU")
    return solution


def check_resolution(tool: Tool, sample: Sample, names: Sequence[str]) -> str:
    """Returns the versions that were chosen for these names, and for the torch that they need."""
    chosen = []
    for name in (*names, "torch"):
        found = re.search(
            rf'^{name}==(\S+)|"name": *"{name}",[^{{}}]*?"version": *"([^"]+)"', sample.stdout, re.MULTILINE
        )
        if found is None:
            raise BenchmarkError(f"{tool.name}'s answer lacks {name}")
        chosen.append(f"{name} {found[1] or found[2]}")
    return ", ".join(chosen)


def check_reason(tool: Tool, sample: Sample, clash: Sequence[str]) -> None:
    """A tool must fail because of the clash, and not for a fault in the set-up. gpuenv must name all of its sides."""
    reason = sample.stdout + sample.stderr
    enough = all if isinstance(tool, Gpuenv) else any
    if not enough(name in reason for name in clash):
        raise BenchmarkError(f"{tool.name} did not blame {' and '.join(clash)}, but said:\n{reason[-4000:]}")
