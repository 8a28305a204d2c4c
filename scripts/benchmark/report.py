"""The results as Markdown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from process import Sample
from result import BASELINE, Result
from rows import Work
from tools import BaselineGpuenv, Gpuenv

ABSENT = "-"


@dataclass(frozen=True, order=True)
class Time:
    seconds: float
    is_lower_bound: bool

    def __str__(self) -> str:
        digits = 3 if self.seconds < 1 else 2 if self.seconds < 10 else 1
        return f"{'over ' if self.is_lower_bound else ''}{self.seconds:.{digits}f}"


def render(results: Sequence[Result], versions: Mapping[str, str], machine: str, runs: int) -> str:
    names = list(versions)
    header = ["Work", *names, "Ratio to the faster peer", "Required", "gpuenv's peak memory"]
    table = [header, ["---", *["---:"] * (len(header) - 1)], *(_cells(result, names) for result in results)]
    tools = ", ".join(f"{name} {version}" for name, version in versions.items())
    paragraphs = [
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        *filter(None, map(_baseline_note, results)),
        *filter(None, map(_change_note, results)),
        *(_image_note(result) for result in results if result.image_bytes),
        *(_builds_note(result) for result in results if result.builds),
        f"Seconds for the whole process, median of {runs}; the longest rows once. {machine}; {tools}.",
    ]
    return "\n\n".join(paragraphs)


def _cells(result: Result, names: Sequence[str]) -> list[str]:
    row, seconds = result.row, _medians(result)
    peers = [seconds[name] for name in row.peers if name in seconds]
    if not row.peers and BASELINE in seconds:
        peers = [seconds[BASELINE]]
    required = ABSENT if row.required is None else f"{row.required:g}"
    required += f", {row.required_megabytes} MB" if row.required_megabytes else ""
    ratio = memory = ABSENT
    if Gpuenv.name in seconds:
        megabytes = max(sample.peak_bytes for sample in result.samples[Gpuenv.name]) / 1e6
        memory = _judged(f"{megabytes:.0f} MB", megabytes, row.required_megabytes)
        if peers:
            ratio = _ratio(seconds[Gpuenv.name], min(peers), row.required)
        elif Gpuenv.name in result.pushed_bytes:
            ratio = f"{result.pushed_bytes[Gpuenv.name] / result.image_bytes[Gpuenv.name]:.4f}"
    times = [str(seconds.get(name, ABSENT)) for name in names]
    return [row.title, *times, ratio, required, memory]


def _baseline_note(result: Result) -> str | None:
    baseline, seconds = result.row.baseline, _medians(result)
    if baseline is None or BASELINE not in seconds:
        return None
    note = f"{result.row.title}: {baseline.title} takes {seconds[BASELINE]} s."
    if Gpuenv.name in seconds:
        ratio = _ratio(seconds[Gpuenv.name], seconds[BASELINE], baseline.required)
        note += f" gpuenv's ratio to that is {ratio}; required: {baseline.required:g}."
    return note


def _change_note(result: Result) -> str | None:
    seconds = _medians(result)
    if Gpuenv.name not in seconds or BaselineGpuenv.name not in seconds:
        return None
    ratio = _ratio(seconds[Gpuenv.name], seconds[BaselineGpuenv.name], None)
    return f"{result.row.title}: gpuenv's ratio to {BaselineGpuenv.name} is {ratio}."


def _image_note(result: Result) -> str:
    facts = [f"{name}'s image has {size / 1e6:.0f} MB" for name, size in result.image_bytes.items()]
    facts += [f"{name} sends {size / 1e6:.1f} MB" for name, size in result.pushed_bytes.items()]
    return f"{result.row.title}: {', '.join(facts)}."


def _builds_note(result: Result) -> str:
    builds = ", ".join(f"`{build}` by {name}" for name, build in result.builds.items())
    return f"{result.row.title}: the choice is {builds}."


def _medians(result: Result) -> dict[str, Time]:
    return {name: _median(samples, result.row.work is Work.DRY_RUN) for name, samples in result.samples.items()}


def _median(samples: Sequence[Sample], in_cpu_time: bool) -> Time:
    """A tool's runs end with the first that is overdue, so the true median may be higher."""
    seconds = median(sample.cpu_seconds if in_cpu_time else sample.seconds for sample in samples)
    return Time(seconds, any(sample.is_overdue for sample in samples))


def _ratio(time: Time, other: Time, required: float | None) -> str:
    value = time.seconds / other.seconds
    if time.is_lower_bound:
        return _judged("unknown" if other.is_lower_bound else f"over {value:.2f}", math.inf, required)
    if not other.is_lower_bound:
        return _judged(f"{value:.2f}", value, required)
    text = f"under {math.ceil(value * 100) / 100:.2f}"
    return text if required is None or value <= required else f"**{text} (not shown)**"


def _judged(text: str, value: float, limit: float | None) -> str:
    return text if limit is None or value <= limit else f"**{text} (missed)**"
