#!/usr/bin/env python3
"""Check that an installed gpuenv does its main job, in a temporary folder. See docs/releases.md.

It must ask a stand-in driver, take the build that the driver runs from a local channel, install it and run it, and
tell that the build has no kernels for an older card. The driver and the builds are compiled with $CC, or else cc.
"""

import argparse
import contextlib
import hashlib
import io
import json
import os
import platform
import subprocess
import tarfile
import tempfile
from pathlib import Path

from pack_release import REPOSITORY, json_bytes, write_index

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# CUDA 12.4 and one card of sm_90, as on a GH200.
DRIVER_FLAGS = ["-DVERSION=12040", "-DDEVICES=90", "-DON_INIT="]
PLACEHOLDER = "/placeholder" * 20

PROGRAM = "#include <stdio.h>\nint main(void) { puts(BUILD); puts(PREFIX); }\n"
# A fatbin's header, then that of one entry with machine code for sm_90. No code follows it.
KERNELS = """
__attribute__((section(".nv_fatbin"))) const unsigned fatbin[20] = {
    0xBA55ED50, 0x100001, 64, 0,
    2, 64, 0, 0, 0, 0, 0x80008, 90,
};
"""


def run(*command: str | Path, status: int = 0) -> str:
    """Returns the standard output of a command that must end with this status."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode != status:
        words = " ".join(map(str, command))
        raise SystemExit(f"FAILED with status {result.returncode}: {words}\n{result.stdout}{result.stderr}")
    return result.stdout


def expect(expected: str, output: str) -> None:
    if expected not in output:
        raise SystemExit(f"FAILED: expected {expected!r} in:\n{output}")


def compile_c(source: str, *flags: str) -> bytes:
    Path("source.c").write_text(source)
    run(os.environ.get("CC", "cc"), "-w", "source.c", "-o", "compiled", *flags)
    return Path("compiled").read_bytes()


def write_package(folder: Path, label: str, depends: list[str], files: dict[str, bytes]) -> None:
    name, version, build = label.rsplit("-", 2)
    index = {"name": name, "version": version, "build": build, "build_number": 0, "depends": depends}
    paths = [
        {"_path": path, "path_type": "hardlink", "sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": len(data)}
        | ({"file_mode": "binary", "prefix_placeholder": PLACEHOLDER} if PLACEHOLDER.encode() in data else {})
        for path, data in files.items()
    ]
    info = {
        "info/index.json": json_bytes({**index, "subdir": folder.name}),
        "info/paths.json": json_bytes({"paths_version": 1, "paths": paths}),
    }
    with tarfile.open(folder / f"{label}.tar.bz2", "w:bz2") as package:
        for path, data in (info | files).items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755
            package.addfile(entry, io.BytesIO(data))


def make_channel(subdir: str) -> str:
    """Publishes `net`, whose newest CUDA build is too new for the stand-in driver, and returns the channel's URL."""
    folder = Path("channel", subdir).resolve()
    folder.mkdir(parents=True)
    kernels = compile_c(KERNELS, "-shared", "-fPIC")
    for build, cuda in ("cpu_0", None), ("cuda124_0", "12.4"), ("cuda130_0", "13.0"):
        files = {"bin/net": compile_c(PROGRAM, f'-DBUILD="{build}"', f'-DPREFIX="{PLACEHOLDER}"')}
        depends = []
        if cuda:
            files["lib/libnet.so"] = kernels
            depends = ["__cuda", f"cuda-version {cuda}.*"]
            write_package(folder, f"cuda-version-{cuda}-0", [], {})
        write_package(folder, f"net-1.0-{build}", depends, files)
    write_index(folder)
    write_index(folder.parent / "noarch")
    return folder.parent.as_uri()


def install_driver() -> None:
    source = (REPOSITORY / "tests/support/c/driver.c").read_text()
    Path("driver").mkdir()
    Path("driver/libcuda.so.1").write_bytes(compile_c(source, "-shared", "-fPIC", *DRIVER_FLAGS))
    os.environ["LD_LIBRARY_PATH"] = str(Path("driver").resolve())


def check_local_channel(gpuenv: list[str], arch: str) -> None:
    channel = ["--override-channels", "-c", make_channel(SUBDIRS[arch])]
    install_driver()
    expect("__cuda=12.4=0", " ".join(json.loads(run(*gpuenv, "gpu", "--json"))["virtual_packages"]))

    prefix = Path("gpu").resolve()
    run(*gpuenv, "create", "-y", "-p", prefix, *channel, "net")
    expect(f"cuda124_0\n{prefix}\n", run(*gpuenv, "run", "-p", prefix, "net"))
    run(*gpuenv, "doctor", "-p", prefix)
    expect("sm_70", run(*gpuenv, "doctor", "-p", prefix, "--gpu", "12.4,v100", status=1))

    run(*gpuenv, "create", "-y", "-p", "./cpu", "--gpu", "none", *channel, "net")
    expect("cpu_0\n", run(*gpuenv, "run", "-p", "./cpu", "net"))


def check_public_packages(gpuenv: list[str], arch: str) -> None:
    """Installs compiled code from conda-forge and from PyPI, and imports both."""
    environment = ["-p", "./public"]
    run(*gpuenv, "create", "-y", *environment, "--gpu", "none", "python", "numpy")
    run(*gpuenv, "pip", "install", "-y", *environment, "--gpu", "none", "markupsafe")
    code = "import markupsafe._speedups, numpy, platform; print(platform.machine(), numpy.ones(4) @ numpy.ones(4))"
    expect(f"{arch} 4.0\n", run(*gpuenv, "run", *environment, "python", "-c", code))


def check_project(gpuenv: list[str], arch: str) -> None:
    """Syncs a project with a compiled dependency, and runs its program."""
    Path("project").mkdir()
    with contextlib.chdir("project"):
        Path("requirements.txt").write_text("markupsafe\n")
        Path("main.py").write_text(
            "import markupsafe._speedups, platform, sys\nprint(platform.machine(), sys.prefix)\n"
        )
        run(*gpuenv, "sync", "-y")
        expect(f"{arch} {Path.cwd()}/", run(*gpuenv, "run", "python", "main.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=SUBDIRS, default=platform.machine(), help="what gpuenv was built for")
    parser.add_argument("--online", action="store_true", help="also install and sync from conda-forge and PyPI")
    parser.add_argument("gpuenv", nargs=argparse.REMAINDER, help="the command that starts gpuenv, from any folder")
    args = parser.parse_args()
    if not args.gpuenv:
        parser.error("name the command that starts gpuenv")

    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        # The user's own environments, caches and settings stay out of it.
        for name in [name for name in os.environ if name.startswith(("GPUENV_", "CONDA", "XDG_"))]:
            del os.environ[name]
        os.environ["HOME"] = work
        if args.online:
            # PyTorch's own indexes have no part in this.
            os.environ["GPUENV_PYTORCH_WHEEL_URL"] = Path("no-index").resolve().as_uri()
            check_public_packages(args.gpuenv, args.arch)
            check_project(args.gpuenv, args.arch)
        check_local_channel(args.gpuenv, args.arch)


if __name__ == "__main__":
    main()
