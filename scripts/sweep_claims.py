#!/usr/bin/env python3
"""Plans random requests and follow-up installs on conda-forge, and acts on every claim in the answers.

Nothing is downloaded but the index. Exits 1 if a claim is false, or if a warning does not fit two lines.
"""

import argparse
import functools
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

GPU_PACKAGES = (
    *("pytorch", "torchvision", "torchaudio", "transformers", "accelerate", "lightning", "timm", "jax", "tensorflow"),
    *("onnxruntime", "xgboost", "lightgbm", "cupy", "faiss", "openmm", "llama.cpp"),
)
OTHER_PACKAGES = ("numpy", "scipy", "pandas", "pyarrow", "libprotobuf", "scikit-learn", "numba", "pillow", "h5py")
PYTHONS = ("python=3.9", "python=3.10", "python=3.11", "python=3.12", "python=3.13", "python=3.14", "python>=3.12")
MARKERS = ("cuda-version=11.8", "cuda-version=12.0", "cuda-version=12.6", "pytorch-cuda=11.7")
# A driver's CUDA version, and a compute capability.
MACHINES = (("11.8", "7.5"), ("12.4", "8.0"), ("12.9", "9.0"), ("13.0", "7.0"), ("13.0", "8.9"))
RECENT_VERSIONS = 12
TWO_LINES = 160
TIMEOUT = 300

Report = dict[str, Any]


@dataclass(frozen=True)
class Gpuenv:
    """The executable, on a machine with this driver and device."""

    path: Path
    driver: str = ""
    device: str = ""

    def ask(self, *words: str) -> Report:
        variables = {**os.environ, "CONDA_OVERRIDE_CUDA": self.driver, "CONDA_OVERRIDE_CUDA_ARCH": self.device}
        done = subprocess.run(
            [self.path, *words, "--json"], env=variables, capture_output=True, check=False, timeout=TIMEOUT
        )
        report: Report = json.loads(done.stdout)
        return report

    def plan(self, specs: Sequence[str], *flags: str) -> Report:
        return self.ask("create", "--dry-run", *flags, *specs)


@functools.cache
def builds_of(path: Path, name: str) -> list[Report]:
    """Oldest first."""
    builds: list[Report] = Gpuenv(path).ask("search", name)[name]
    return builds


def name_of(spec: str) -> str:
    return re.split(r"[<>=]", spec)[0]


def quoted(text: str) -> list[str]:
    return re.findall(r"`([^`]+)`", text)


def without(specs: Sequence[str], left_out: Sequence[str]) -> list[str]:
    return [spec for spec in specs if spec not in left_out]


def version_in(report: Report, name: str) -> str | None:
    links = report["actions"]["LINK"] if report["success"] else []
    return next((link["version"] for link in links if link["name"] == name), None)


def has_cuda_build(report: Report, name: str) -> bool:
    choices = report["gpu"]["choices"] if report["success"] else []
    return any(choice["name"] == name and choice["variant"] == "cuda" for choice in choices)


@dataclass(frozen=True)
class Case:
    gpuenv: Gpuenv
    specs: list[str]
    # What is installed afterwards.
    later: str


def random_spec(chance: random.Random, path: Path, name: str) -> str:
    operator = chance.choice(("", "", "", "", "", "=", "<", ">="))
    if not operator:
        return name
    series = dict.fromkeys(".".join(build["version"].split(".")[:2]) for build in builds_of(path, name))
    return f"{name}{operator}{chance.choice(list(series)[-RECENT_VERSIONS:])}"


def random_case(chance: random.Random, path: Path) -> Case:
    later, *names = chance.sample(GPU_PACKAGES, chance.randint(2, 3))
    names += chance.sample(OTHER_PACKAGES, chance.randint(0, 2))
    specs = [random_spec(chance, path, name) for name in names]
    for extras, share in ((PYTHONS, 0.5), (MARKERS, 0.15)):
        if chance.random() < share:
            specs.append(chance.choice(extras))
    return Case(Gpuenv(path, *chance.choice(MACHINES)), specs, random_spec(chance, path, later))


def write_history(prefix: Path, specs: list[str]) -> None:
    (prefix / "conda-meta/history").write_text(f"==> 2026-01-01 00:00:00 <==\n# update specs: {specs}\n")


def pretend_to_create(case: Case, folder: Path) -> Path | None:
    """Writes the records and the history of the case's environment, without any package's files."""
    listing, lock, records = folder / "specs.txt", folder / "gpuenv.lock", folder / "env/conda-meta"
    listing.write_text("\n".join(case.specs))
    if not case.gpuenv.ask("lock", "-f", str(listing), "-o", str(lock))["success"]:
        return None
    depends = {}
    for entry in lock.read_text().split("\n- conda: ")[1:]:
        block = re.search(r"^  depends:\n((?:  - .*\n?)+)", entry, re.MULTILINE)
        depends[entry.split()[0]] = [line[4:].strip("'") for line in block[1].splitlines()] if block else []
    plan = case.gpuenv.plan([], "-f", str(lock))
    if not plan["success"]:
        return None
    records.mkdir(parents=True)
    for link in plan["actions"]["LINK"]:
        record = {**link, "channel": f"{link['base_url']}/", "depends": depends[link["url"]], "files": []}
        del record["platform"]
        (records / f"{link['dist_name']}.json").write_text(json.dumps(record))
    write_history(records.parent, case.specs)
    return records.parent


@dataclass
class Examination:
    """One request, and what became of the claims in its answer."""

    gpuenv: Gpuenv
    specs: list[str]
    # The environment that the last spec is installed into, if there is one.
    prefix: Path | None = None
    lines: list[str] = field(default_factory=list)
    verdicts: Counter[tuple[str, bool]] = field(default_factory=Counter)

    def judge(self, kind: str, is_true: bool, claim: str) -> None:
        self.verdicts[kind, is_true] += 1
        if not is_true:
            self.lines.append(f"FALSE ({kind}): {claim}")

    def repeat(self, gpuenv: Gpuenv) -> Report:
        if self.prefix:
            return gpuenv.ask("install", "--dry-run", "-p", str(self.prefix), self.specs[-1])
        return gpuenv.plan(self.specs)

    def run(self) -> bool:
        """Whether the request has an answer."""
        report = self.repeat(self.gpuenv)
        request = shlex.join(self.specs[:-1]) + ", then " + self.specs[-1] if self.prefix else shlex.join(self.specs)
        self.lines.append(f"$ {request} for {self.gpuenv.driver},{self.gpuenv.device}")
        if not report["success"]:
            self.lines += [f"error: {report['message']}", *(f"hint: {hint}" for hint in report["hints"])]
            self.check_conflict(report["message"].splitlines()[0])
            for hint in report["hints"]:
                self.check_advice(hint)
            return False
        for choice in report["gpu"]["choices"]:
            self.lines.append(f"  {choice['name']} {choice['version']} {choice['variant']}: {choice['reason']}")
            self.check_reason(choice)
        for warning in report["warnings"]:
            text = f"warning[{warning['code']}]: {warning['message']}"
            self.lines.append(text)
            self.judge("short warning", len(text.splitlines()[0]) <= TWO_LINES, text)
            self.check_advice(warning["message"])
            self.check_newest_version(warning["message"])
        return True

    def kept_python(self) -> str:
        records = self.prefix.glob("conda-meta/python-3.*.json") if self.prefix else []
        return next((f"python={'.'.join(path.name.split('-')[1].split('.')[:2])}" for path in records), "python")

    def plan_without(self, culprits: str, name: str) -> Report:
        """The request without some specs. Where the others do not bring the package, it is asked for."""
        if self.prefix:
            return self.install_without(self.prefix, culprits, name)
        others = without(self.specs, quoted(culprits))
        report = self.gpuenv.plan(others) if others else None
        return report if report and version_in(report, name) else self.gpuenv.plan([*others, name])

    def install_without(self, prefix: Path, culprits: str, name: str) -> Report:
        """The same install into a copy of the environment, in which the culprits were never asked for."""
        blamed = quoted(culprits)
        specs = without(self.specs[-1:], blamed)
        if "environment keeps" in culprits or "python" in map(name_of, blamed):
            specs.append("python")
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(prefix, Path(folder) / "env")
            # An installed package stays unasked, so it is removed, unless the other specs need it.
            for package in {name_of(spec) for spec in blamed} - {"python"}:
                plan = self.gpuenv.ask("remove", "--dry-run", "-p", str(copy), package)
                leaving = {link["name"] for link in plan["actions"]["UNLINK"]} if plan["success"] else set()
                if leaving.isdisjoint(map(name_of, without(self.specs[:-1], blamed))):
                    self.gpuenv.ask("remove", "-y", "-p", str(copy), package)
            write_history(copy, without(self.specs[:-1], blamed))
            words = ("install", "--dry-run", "--allow-cpu-fallback", "-p", str(copy))
            report = self.gpuenv.ask(*words, *specs) if specs else None
            return report if report and version_in(report, name) else self.gpuenv.ask(*words, *specs, name)

    def check_conflict(self, headline: str) -> None:
        if not re.search(r"cannot be installed together$|can be installed$|runs on this", headline):
            return
        if "CUDA build" in headline:
            return
        blamed = quoted(headline) + [self.kept_python()] * ("this environment keeps" in headline)
        parts = (without(blamed, [spec]) for spec in blamed if len(blamed) > 1)
        is_minimal = all(self.gpuenv.plan(part)["success"] for part in parts)
        self.judge("smallest conflict", is_minimal and not self.gpuenv.plan(blamed)["success"], headline)

    def check_reason(self, choice: Report) -> None:
        name, reason = choice["name"], choice["reason"]
        claim = f"{name}: {reason}"
        if hold := re.fullmatch(r"(.+) holds? back \S+ (\S+)", reason):
            # In an environment, what else is installed has a say, which no new request can imitate.
            if not self.prefix:
                self.judge("holder", version_in(self.plan_without(hold[1], name), name) == hold[2], claim)
        elif culprits := re.match(r"(.+) rules? out the CUDA builds", reason):
            self.judge("cause of a fallback", has_cuda_build(self.plan_without(culprits[1], name), name), claim)
        elif reason.startswith("the newest CUDA build that fits"):
            newer = self.gpuenv.plan([f"{name}>{choice['version']}", *quoted(reason)], "--require-gpu")
            self.judge("newest that fits", not has_cuda_build(newer, name), claim)
        elif re.match(r"no (installable )?CUDA build of `[^`=<>]+` (runs on|can be installed)", reason):
            alone = self.gpuenv.plan([name], "--require-gpu")
            self.judge("no CUDA build runs", not has_cuda_build(alone, name), claim)

    def check_newest_version(self, message: str) -> None:
        passed = re.match(r"(\S+) \S+ is taken, not ([^\s,;]+)(, which has no CUDA build)?", message)
        if not passed or any(name_of(spec) == passed[1] != spec for spec in self.specs):
            return
        builds = builds_of(self.gpuenv.path, passed[1])
        has_cuda = any(build["version"] == passed[2] and build["variant"] == "cuda" for build in builds)
        self.judge("newest version", builds[-1]["version"] == passed[2] and not (passed[3] and has_cuda), message)

    def check_advice(self, text: str) -> None:
        if command := re.search(r"`gpuenv ([^`]+)`(.*)", text):
            report = self.gpuenv.ask(*shlex.split(command[1]))
            taken = re.search(r"takes (\S+) (\S+)( as a CUDA build)?", command[2])
            # A command that only reads has no such key unless it fails.
            self.judge("command", report.get("success", True) and (not taken or self.delivers(report, taken)), text)
        if "update the driver" in text:
            driver = re.findall(r"(?:CUDA|--gpu) (\d+\.\d+)", text.splitlines()[0])[-1]
            report = self.repeat(replace(self.gpuenv, driver=driver))
            fallback = re.match(r"(\S+) gets its CPU build", text)
            self.judge("driver", report["success"] and (not fallback or has_cuda_build(report, fallback[1])), text)

    def delivers(self, report: Report, taken: re.Match[str]) -> bool:
        name, version, as_cuda = taken.groups()
        is_installed = self.prefix is not None and any(self.prefix.glob(f"conda-meta/{name}-{version}-*.json"))
        has_version = version_in(report, name) == version or (is_installed and not version_in(report, name))
        return has_version and (not as_cuda or has_cuda_build(report, name))


def examine(case: Case) -> Iterator[Examination]:
    first = Examination(case.gpuenv, case.specs)
    has_answer = first.run()
    yield first
    if not has_answer:
        return
    with tempfile.TemporaryDirectory() as folder:
        if prefix := pretend_to_create(case, Path(folder)):
            follow_up = Examination(case.gpuenv, [*case.specs, case.later], prefix)
            follow_up.run()
            yield follow_up


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuenv", type=Path, default=Path("target/release/gpuenv"))
    parser.add_argument("--requests", type=int, default=200, help="each that has an answer is followed by an install")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    path = arguments.gpuenv.resolve()
    verdicts: Counter[tuple[str, bool]] = Counter()
    examined = 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as workers:
        os.environ.update(GPUENV_ROOT=folder, HOME=folder, GPUENV_LOCAL_REPODATA_TTL="86400")
        # This fetches the index, before several commands want it at once.
        builds_of(path, "python")
        chance = random.Random(arguments.seed)
        cases = [random_case(chance, path) for _ in range(arguments.requests)]
        for examinations in workers.map(lambda case: list(examine(case)), cases):
            for examination in examinations:
                print(*examination.lines, "", sep="\n", flush=True)
                verdicts += examination.verdicts
                examined += 1
    print(f"{len(cases)} requests and {examined - len(cases)} follow-up installs\nclaim\ttrue\tfalse")
    for kind in sorted({kind for kind, _ in verdicts}):
        print(f"{kind}\t{verdicts[kind, True]}\t{verdicts[kind, False]}")
    return int(any(not is_true for _, is_true in verdicts))


if __name__ == "__main__":
    sys.exit(main())
