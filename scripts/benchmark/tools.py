"""How each installer is asked for the same work, in a home folder of its own."""

import json
import os
import platform
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bootstrap import PYTHON_VERSION, Programs
from errors import BenchmarkError
from process import Command
from repodata import EXTENSIONS, PLATFORM

IMAGE_PREFIX = Path("/opt/env")


@dataclass(frozen=True)
class PackageFile:
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self._stem_parts[0]

    @property
    def version(self) -> str:
        return self._stem_parts[1]

    @property
    def build(self) -> str:
        return self._stem_parts[2]

    @property
    def _stem_parts(self) -> list[str]:
        return Path(unquote(self.url)).stem.removesuffix(".tar").rsplit("-", 2)


@dataclass(frozen=True)
class Request:
    channel_url: str
    # Package name to version constraint, "" for any.
    packages: Mapping[str, str]
    cuda: str = ""
    # Only gpuenv can be told which card a request is for.
    device: str = ""
    # The files to install, where the choice is not the tool's.
    listed: Sequence[PackageFile] = ()
    # Names of projects, and the index that has their wheels.
    wheels: Sequence[str] = ()
    index_url: str = ""
    # uv is to copy files from its cache, instead of making hard links.
    copies: bool = False

    @property
    def specs(self) -> list[str]:
        return [name + constraint for name, constraint in self.packages.items()]


class Tool(ABC):
    """Methods that return a command have already written the files that it reads.

    A tool overrides those for the rows that name it.
    """

    name: str

    def __init__(self, executable: Path, home: Path, proxy_url: str, programs: Programs) -> None:
        self._executable = executable
        self._home = home
        self._proxy_url = proxy_url
        self._programs = programs
        self._project = home / "project"
        # The channels whose index is in the tool's cache.
        self.cached_channels: set[str] = set()

    @property
    def prefix(self) -> Path:
        return self._project / "env"

    @property
    def image_folder(self) -> Path:
        return self._project / "image"

    def has_command(self, *words: str) -> bool:
        """Only an older gpuenv may lack what its rows need."""
        return True

    def version(self) -> str:
        """The first word that starts with a digit."""
        words = self._command("--version").output().split()
        return next((word for word in words if word[0].isdigit()), "of unknown version")

    def forget_project(self) -> None:
        """Remove the environment and any lock; keep the caches."""
        if self._project.exists():
            shutil.rmtree(self._project)

    def forget_archives(self) -> None:
        """Save disk: a package that is unpacked in the cache needs its archive no more."""
        for extension in EXTENSIONS:
            for archive in self._home.glob(f"root/pkgs/**/*{extension}"):
                if archive.with_name(archive.name.removesuffix(extension)).is_dir():
                    archive.unlink()

    def forget_everything(self) -> None:
        self.cached_channels.clear()
        if self._home.exists():
            shutil.rmtree(self._home)

    @abstractmethod
    def create(self, request: Request) -> Command: ...

    def solve(self, request: Request) -> Command:
        raise NotImplementedError

    def read_solution(self, stdout: str) -> list[PackageFile]:
        """The answer of the solve that has just printed this."""
        raise NotImplementedError

    def choose(self, request: Request) -> list[PackageFile]:
        self.forget_project()
        return self.read_solution(self.solve(request).output())

    def install(self, request: Request) -> Command:
        raise NotImplementedError

    def install_wheels(self, request: Request, target: str) -> Command:
        raise NotImplementedError

    def create_from_file(self, request: Request) -> Command:
        raise NotImplementedError

    def create_from_lock(self, request: Request) -> Command:
        raise NotImplementedError

    def create_from_list(self, request: Request) -> Command:
        raise NotImplementedError

    def run_true(self) -> Command:
        raise NotImplementedError

    def resolve_wheels(self, request: Request, target: str) -> Command:
        """Print the wheels that the environment would get."""
        raise NotImplementedError

    def start_project(self, request: Request) -> Command:
        """The first sync of a project that depends on the request's wheels."""
        self._write("pyproject.toml", _pyproject(request))
        return self.in_project(request, "sync")

    def in_project(self, request: Request, verb: str, *arguments: str) -> Command:
        raise NotImplementedError

    @abstractmethod
    def _variables(self) -> dict[str, str]:
        """The variables that put the tool's data under its home."""

    def _command(self, *arguments: str | Path, cuda: str = "", variables: Mapping[str, str] | None = None) -> Command:
        self._project.mkdir(parents=True, exist_ok=True)
        environment = {
            "HOME": str(self._home),
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            # Empty means no GPU, so that a machine with one solves the same problem.
            "CONDA_OVERRIDE_CUDA": cuda,
            "https_proxy": self._proxy_url,
            **self._variables(),
            **(variables or {}),
        }
        return Command([self._executable, *arguments], environment, self._project)

    def _write(self, name: str, text: str) -> Path:
        self._project.mkdir(parents=True, exist_ok=True)
        path = self._project / name
        path.write_text(text)
        return path


def _pyproject(request: Request) -> str:
    lines = [
        "[project]",
        'name = "benchmark"',
        'version = "1"',
        f'requires-python = "={PYTHON_VERSION}.*"',
        f"dependencies = {json.dumps(request.wheels)}",
        "[tool.uv]",
        "package = false",
        # uv locks for every platform, but the index has wheels for only this one.
        """environments = ["sys_platform == 'linux' and platform_machine == 'x86_64'"]""",
    ]
    return "\n".join(lines) + "\n"


class CondaStyle(Tool):
    """A tool with conda's command line."""

    def solve(self, request: Request) -> Command:
        return self._change("create", request, "--dry-run", "--json")

    def read_solution(self, stdout: str) -> list[PackageFile]:
        try:
            return [PackageFile(package["url"], package["sha256"]) for package in json.loads(stdout)["actions"]["LINK"]]
        except (ValueError, KeyError) as error:
            raise BenchmarkError(f"{self.name} printed no plan, but {stdout[:200]!r}") from error

    def create(self, request: Request) -> Command:
        return self._change("create", request, "-q")

    def install(self, request: Request) -> Command:
        return self._change("install", request, "-q")

    def create_from_file(self, request: Request) -> Command:
        manifest = self._write_manifest(request)
        options = ("-y", "-q", *self._target_flags(request))
        return self._command(
            "create", *options, "-p", self.prefix, "-f", manifest, variables=self._wheel_variables(request)
        )

    def create_from_list(self, request: Request) -> Command:
        explicit = self._write_list(request)
        options = ("-y", "-q", *self._target_flags(request))
        return self._command("create", *options, "-p", self.prefix, "-f", explicit, cuda=request.cuda)

    def run_true(self) -> Command:
        return self._command("run", "-p", self.prefix, "true")

    def _target_flags(self, request: Request) -> list[str]:
        return []

    @abstractmethod
    def _wheel_variables(self, request: Request) -> dict[str, str]:
        """The variables that make the tool take its wheels from the request's index."""

    def _write_list(self, request: Request) -> Path:
        lines = "".join(f"{file.url}#{file.sha256}\n" for file in request.listed)
        return self._write("explicit.txt", f"@EXPLICIT\n{lines}")

    def _write_manifest(self, request: Request) -> Path:
        channels = [request.channel_url, "nodefaults"]
        dependencies = [*request.specs, *([{"pip": request.wheels}] if request.wheels else [])]
        text = f"channels: {json.dumps(channels)}\ndependencies: {json.dumps(dependencies)}\n"
        return self._write("environment.yml", text)

    def _change(self, verb: str, request: Request, *flags: str) -> Command:
        options = ("--override-channels", "-c", request.channel_url, *self._target_flags(request))
        return self._command(verb, "-y", *flags, "-p", self.prefix, *options, *request.specs, cuda=request.cuda)


class Gpuenv(CondaStyle):
    name = "gpuenv"

    def install_wheels(self, request: Request, target: str) -> Command:
        options = ("-y", "-q", "-p", self.prefix, "--gpu", target)
        return self._command("pip", "install", *options, *request.wheels, variables=self._wheel_variables(request))

    def resolve_wheels(self, request: Request, target: str) -> Command:
        options = ("--dry-run", "--json", "-p", self.prefix, "--gpu", target)
        return self._command("pip", "install", *options, *request.wheels, variables=self._wheel_variables(request))

    def in_project(self, request: Request, verb: str, *arguments: str) -> Command:
        return self._command("-y", "-q", verb, *arguments, variables=self._wheel_variables(request))

    def pack(self, request: Request, base: str, output: str) -> Command:
        options = ("--json", *self._target_flags(request), "--base", base, "-o", output)
        return self._command("pack", *options, "-f", self._write_list(request), cuda=request.cuda)

    def forget_images(self) -> None:
        images = self._home / "cache" / "images"
        if images.exists():
            shutil.rmtree(images)

    def create_from_lock(self, request: Request) -> Command:
        manifest = self._write_manifest(request)
        self._command("lock", "-f", manifest, "--gpu", "none", "-o", "gpuenv.lock").output()
        return self._command("create", "-y", "-q", "-p", self.prefix, "-f", "gpuenv.lock")

    def _target_flags(self, request: Request) -> list[str]:
        return ["--gpu", f"{request.cuda},{request.device}"] if request.device else []

    def _variables(self) -> dict[str, str]:
        return {
            "GPUENV_ROOT": str(self._home / "root"),
            "GPUENV_CACHE_DIR": str(self._home / "cache"),
            # The server has nothing there, so gpuenv ends up with the same wheels as its peer.
            "GPUENV_PYTORCH_WHEEL_URL": f"{self._proxy_url}/pytorch",
        }

    def _wheel_variables(self, request: Request) -> dict[str, str]:
        return {
            "PATH": f"{self._programs.path(Uv.name).parent}{os.pathsep}{os.defpath}",
            "PIP_INDEX_URL": request.index_url,
            # `pip install` has no `-c` for channels.
            "GPUENV_CHANNELS": request.channel_url,
            "UV_PYTHON_DOWNLOADS": "never",
        }


class BaselineGpuenv(Gpuenv):
    """Another build, such as the last release."""

    name = "gpuenv-baseline"

    def has_command(self, *words: str) -> bool:
        try:
            self._command(*words, "--help").output()
        except BenchmarkError:
            return False
        return True


class Micromamba(CondaStyle):
    name = "micromamba"

    def create_from_lock(self, request: Request) -> Command:
        return self.create_from_list(replace(request, listed=self.choose(request)))

    def create_in_image(self, request: Request, root: Path) -> Command:
        options = ("-y", "-q", "-p", root / IMAGE_PREFIX.relative_to("/"), "--relocate-prefix", IMAGE_PREFIX)
        return self._command("create", *options, "-f", self._write_list(request), cuda=request.cuda)

    def _variables(self) -> dict[str, str]:
        # The other two compile no .pyc files unless asked.
        return {"MAMBA_ROOT_PREFIX": str(self._home / "root"), "MAMBA_COMPILE_PYC": "false"}

    def _wheel_variables(self, request: Request) -> dict[str, str]:
        return {
            "PIP_INDEX_URL": request.index_url,
            # pip caches what comes over plain HTTP only from a trusted host.
            "PIP_TRUSTED_HOST": urlsplit(request.index_url).netloc,
            "PIP_COMPILE": "false",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }


class Pixi(Tool):
    name = "pixi"

    @property
    def prefix(self) -> Path:
        return self._project / ".pixi" / "envs" / "default"

    def solve(self, request: Request) -> Command:
        self._write_manifest(request)
        return self._command("lock", "-q", "--no-install", cuda=request.cuda)

    def read_solution(self, stdout: str) -> list[PackageFile]:
        lock = (self._project / "pixi.lock").read_text()
        entries = re.findall(r"^- conda: (\S+)\n(?:  .*\n)*?  sha256: (\S+)$", lock, re.MULTILINE)
        return [PackageFile(url, sha256) for url, sha256 in entries]

    def create(self, request: Request) -> Command:
        self._write_manifest(request)
        return self.install(request)

    def install(self, request: Request) -> Command:
        return self._command("install", "-q", cuda=request.cuda)

    def create_from_lock(self, request: Request) -> Command:
        self.solve(request).output()
        return self._command("install", "-q", "--frozen")

    def create_from_list(self, request: Request) -> Command:
        """pixi reads no list, so it gets a lock of the same files."""
        pins = {file.name: f"=={file.version} {file.build}" for file in request.listed}
        if different := set(self.choose(replace(request, packages=pins))) ^ set(request.listed):
            raise BenchmarkError(f"pixi's lock and the list differ in {', '.join(file.url for file in different)}")
        return self._command("install", "-q", "--frozen", cuda=request.cuda)

    def run_true(self) -> Command:
        return self._command("run", "true")

    def _variables(self) -> dict[str, str]:
        return {"PIXI_HOME": str(self._home / "root"), "PIXI_CACHE_DIR": str(self._home / "cache")}

    def _write_manifest(self, request: Request) -> None:
        lines = [
            "[workspace]",
            'name = "benchmark"',
            f'channels = ["{request.channel_url}"]',
            f'platforms = ["{PLATFORM}"]',
            "[system-requirements]",
            # The other two solve for this machine's glibc; pixi would assume an older one.
            f'libc = "{platform.libc_ver()[1]}"',
            *([f'cuda = "{request.cuda}"'] if request.cuda else []),
            "[dependencies]",
            *(f'"{name}" = {_pixi_spec(constraint)}' for name, constraint in request.packages.items()),
        ]
        self._write("pixi.toml", "\n".join(lines) + "\n")


def _pixi_spec(constraint: str) -> str:
    version, _, build = constraint.partition(" ")
    return f'{{ version = "{version}", build = "{build}" }}' if build else f'"{version or "*"}"'


class Uv(Tool):
    name = "uv"

    def create(self, request: Request) -> Command:
        """uv needs an environment to install into. With the same home, micromamba makes it at the same prefix."""
        executable = self._programs.path(Micromamba.name)
        return Micromamba(executable, self._home, self._proxy_url, self._programs).create(request)

    def install_wheels(self, request: Request, target: str) -> Command:
        mode = "copy" if request.copies else "hardlink"
        return self._command("pip", "install", "-q", "--link-mode", mode, *self._options(request), *request.wheels)

    def resolve_wheels(self, request: Request, target: str) -> Command:
        requirements = self._write("requirements.in", "\n".join(request.wheels))
        return self._command("pip", "compile", "--no-header", *self._options(request), requirements)

    def in_project(self, request: Request, verb: str, *arguments: str) -> Command:
        python = self._programs.path("pip").with_name("python")
        variables = {"UV_PYTHON": str(python), "UV_DEFAULT_INDEX": request.index_url}
        return self._command(verb, "-q", *arguments, variables=variables)

    def _options(self, request: Request) -> list[str | Path]:
        return ["--python", self.prefix / "bin" / "python", "--default-index", request.index_url]

    def _variables(self) -> dict[str, str]:
        # On the environment's disk, so that uv makes hard links.
        return {"UV_CACHE_DIR": str(self._home / "cache"), "UV_PYTHON_DOWNLOADS": "never"}


TOOLS: dict[str, type[Gpuenv | Micromamba | Pixi | Uv]] = {
    tool.name: tool for tool in (Gpuenv, BaselineGpuenv, Micromamba, Pixi, Uv)
}
