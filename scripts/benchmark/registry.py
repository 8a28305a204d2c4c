"""An empty image registry on the loopback interface."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bootstrap import system_program
from errors import BenchmarkError

START_SECONDS = 60


@contextmanager
def running_registry(work: Path) -> Iterator[str]:
    """Yields its host and port. What was pushed is deleted afterwards."""
    program = system_program("docker-registry")
    with tempfile.TemporaryDirectory(prefix="registry-", dir=work) as folder:
        config, log = Path(folder, "config.yml"), Path(folder, "log")
        storage = {"filesystem": {"rootdirectory": folder}}
        config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}))
        with (
            log.open("wb") as output,
            subprocess.Popen([program, "serve", config], env={}, stdout=output, stderr=output) as process,
        ):
            try:
                yield _wait_for_address(process, log)
            finally:
                process.kill()


def _wait_for_address(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text()):
            return found[1]
        time.sleep(0.05)
    raise BenchmarkError(f"docker-registry did not start:\n{log.read_text()[-4000:]}")
