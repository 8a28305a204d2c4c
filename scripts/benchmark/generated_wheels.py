"""Any number of tiny wheels that depend on each other, and at the bottom on CUDA."""

import base64
import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

# An empty stand-in. With CUDA in the answer, gpuenv has to work out what each wheel is for.
CUDA_RUNTIME = "nvidia-cuda-runtime-cu12"


def generated_names(count: int) -> tuple[str, ...]:
    return tuple(f"generated{number}" for number in range(count))


def write_wheels(names: Sequence[str], folder: Path) -> None:
    folder.mkdir()
    _write_wheel(folder, CUDA_RUNTIME, "12.4.127", [])
    for number, name in enumerate(names):
        needs = sorted({names[number // divisor] for divisor in (2, 3, 5)}) if number else [CUDA_RUNTIME]
        _write_wheel(folder, name, "1.0", needs)


def _write_wheel(folder: Path, name: str, version: str, needs: Sequence[str]) -> None:
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files = {
        f"{module}/__init__.py": f"NAME = {name!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: benchmark\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    with zipfile.ZipFile(folder / f"{module}-{version}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(path, text)


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
