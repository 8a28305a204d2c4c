"""Runs a command, for its output or for its time and memory."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from errors import BenchmarkError
from memory import children_of, watch_descendants

LAUNCHER = Path(__file__).resolve().with_name("launcher.py")


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    # The command was killed at its deadline, so `seconds` is the least that it would have taken.
    is_overdue: bool
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    environment: Mapping[str, str] | None = None
    folder: Path | None = None

    def output(self) -> str:
        done = subprocess.run(
            self.arguments,
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise self._failure(done.stdout + done.stderr)
        return done.stdout

    def measure(self, whole_tree: bool = False, deadline: float | None = None, must_fail: bool = False) -> Sample:
        """With `whole_tree`, the memory of processes that run at the same time is added up."""
        # Files, not pipes: nothing has to wake up and read while the clock runs.
        with tempfile.TemporaryDirectory() as folder:
            stdout, stderr, report = (Path(folder, name) for name in ("stdout", "stderr", "report"))
            with (
                stdout.open("wb") as stdout_file,
                stderr.open("wb") as stderr_file,
                report.open("wb") as report_file,
                subprocess.Popen(
                    [sys.executable, "-I", "-S", LAUNCHER, str(report_file.fileno()), *self.arguments],
                    env=self.environment,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout_file,
                    stderr=stderr_file,
                    pass_fds=[report_file.fileno()],
                ) as launcher,
                _killed_after(deadline, launcher) as was_killed,
            ):
                tree_bytes = watch_descendants(launcher) if whole_tree else 0
                launcher.wait()
            printed, complaints, figures = (path.read_text(errors="replace") for path in (stdout, stderr, report))
        if not figures:
            raise self._failure(complaints)
        seconds, cpu_seconds, kibibytes, status = figures.split()
        peak_bytes = max(int(kibibytes) * 1024, tree_bytes)
        if deadline and was_killed.is_set():
            return Sample(deadline, float(cpu_seconds), peak_bytes, True, printed, complaints)
        if must_fail and int(status) == 0:
            raise BenchmarkError(f"{self._quoted()} should have failed")
        # A death by a signal is no answer, even where a failure is wanted.
        if int(status) < 0 or (int(status) > 0 and not must_fail):
            raise self._failure(printed + complaints)
        return Sample(float(seconds), float(cpu_seconds), peak_bytes, False, printed, complaints)

    def _quoted(self) -> str:
        return f"`{shlex.join(map(str, self.arguments))}`"

    def _failure(self, output: str) -> BenchmarkError:
        return BenchmarkError(f"{self._quoted()} failed:\n{output[-4000:]}")


@contextmanager
def _killed_after(seconds: float | None, launcher: subprocess.Popen[bytes]) -> Iterator[threading.Event]:
    """Kill the launcher's command, and not the launcher, which still has the memory to report."""
    was_killed = threading.Event()

    def kill() -> None:
        with suppress(OSError):
            for pid in children_of(launcher.pid):
                was_killed.set()
                os.kill(pid, signal.SIGKILL)

    timer = threading.Timer(seconds or 0, kill)
    if seconds:
        timer.start()
    try:
        yield was_killed
    finally:
        timer.cancel()
