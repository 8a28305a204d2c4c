"""What is measured, and what gpuenv must achieve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from bootstrap import PYTHON_VERSION
from generated_wheels import generated_names
from mirror import Channel
from throttle import Link
from tools import BaselineGpuenv, Gpuenv, Micromamba, Pixi, Uv
from wheel_index import WheelSet

DATA_SCIENCE = {"python": "=3.12", "pytorch": "", "numpy": "", "pandas": "", "scikit-learn": "", "jupyterlab": ""}
VISION = {"pytorch": "", "torchvision": ""}
FRAMEWORKS = {"pytorch": "", "tensorflow": "", "jax": "", "cupy": ""}
SIXTY = dict.fromkeys(Path(__file__).with_name("large-request.txt").read_text().split(), "")
THIRTY = dict.fromkeys(list(SIXTY)[:30], "")
# Each can be had alone. They clash several dependencies down, in libprotobuf.
CLASH = {"pyarrow": ">=20", "protobuf": ">=4,<5"}
PYTHON = {"python": PYTHON_VERSION, "pip": ""}
CUDA_TORCH = {"pytorch": ">=2 cuda*"}
SMALL_CHANGE = {"einops": "=0.8.2"}
FEW_WHEELS = WheelSet(generated_names(300), is_generated=True)


class Work(Enum):
    SOLVE = auto()
    CREATE = auto()
    CREATE_FROM_FILE = auto()
    CREATE_FROM_LIST = auto()
    CREATE_FROM_LOCK = auto()
    INSTALL_SATISFIED = auto()
    INSTALL_WHEELS = auto()
    RUN = auto()
    DRY_RUN = auto()
    SYNC = auto()
    RUN_PROJECT = auto()
    PACK = auto()
    REPACK = auto()
    PUSH = auto()


IMAGE_WORK = (Work.PACK, Work.REPACK, Work.PUSH)


class Baseline(Enum):
    """A second yardstick for a row, besides the peers: its description and gpuenv's highest ratio to it."""

    NO_GPU = ("gpuenv's solve of the same request without a GPU", 2.0)
    DOWNLOAD = ("the bare download of the same files", 1.15)
    FIRST_PACK = ("the first `pack`", 0.1)
    FEW_WHEELS = ("the same with 300 wheels", 12.0)

    def __init__(self, title: str, required: float) -> None:
        self.title = title
        self.required = required


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    work: Work
    # gpuenv's highest ratio to the faster peer. Without peers, it is to the baseline or to the image's size.
    required: float | None
    channel: Channel = Channel.PLAIN
    packages: Mapping[str, str] = field(default_factory=DATA_SCIENCE.copy)
    # If the request cannot be solved, the names of which a tool's reason must have one.
    clash: tuple[str, ...] = ()
    cuda: str = ""
    device: str = ""
    cold: bool = False
    link: Link | None = None
    # A row that takes minutes is timed once, whatever `--runs` says.
    is_long: bool = False
    # Its caches take gigabytes, so no other row's are kept beside them.
    is_large: bool = False
    baseline: Baseline | None = None
    required_megabytes: int | None = None
    peers: tuple[str, ...] = (Micromamba.name, Pixi.name)
    wheels: WheelSet | None = None
    # The `--gpu` that wheels are installed for.
    target: str = "none"
    # uv copies files from its cache, instead of making hard links.
    copies: bool = False
    # The projects of a dry run, which sees all of PyPI's releases.
    resolved: tuple[str, ...] = ()

    @property
    def tools(self) -> set[str]:
        return {Gpuenv.name, BaselineGpuenv.name, *self.peers}


def a100_solve(key: str, title: str, required: float, packages: Mapping[str, str]) -> Row:
    return Row(key, f"Solve {title}", Work.SOLVE, required, packages=packages, cuda="12.4", device="a100")


A100_VISION = a100_solve("a100", "`pytorch torchvision`, GPU", 0.33, VISION)
A100_FRAMEWORKS = a100_solve("frameworks", "four frameworks, GPU", 0.33, FRAMEWORKS)


def on_deep_channel(row: Row) -> Row:
    key, title = f"{row.key}-deep", f"{row.title}, deep channel"
    return replace(row, key=key, title=title, required=0.5, channel=Channel.DEEP, required_megabytes=400)


WHEELS = Row(
    "wheels",
    "Install torch's wheels, cached, beside uv's hard links",
    Work.INSTALL_WHEELS,
    2.0,
    packages=PYTHON,
    is_large=True,
    required_megabytes=400,
    peers=(Uv.name,),
    wheels=WheelSet(("torch",)),
    # It must run the newest torch, as uv takes that. With a device named, gpuenv checks the kernels too.
    target="13.2,h100",
)
PIP_SECTION = Row(
    "pip-section-cached",
    "Create with a pip section, cached",
    Work.CREATE_FROM_FILE,
    0.33,
    packages={"python": PYTHON_VERSION, "numpy": "", "pip": ""},
    peers=(Micromamba.name,),
    wheels=WheelSet(("transformers", "einops", "tensorboard", "opencv-python-headless")),
)
WHEELS_COLD = replace(
    WHEELS, key="wheels-cold", title="Install torch's wheels, nothing cached", required=0.9, cold=True
)
CUDA_LIST = Row(
    "cuda-list",
    "Create for CUDA from one list, nothing cached",
    Work.CREATE_FROM_LIST,
    1.0,
    packages=CUDA_TORCH,
    cuda="12.9",
    device="a100",
    cold=True,
    is_long=True,
    is_large=True,
)
SYNC = Row("sync", "`sync` with nothing to do", Work.SYNC, 1.0, peers=(Uv.name,), wheels=PIP_SECTION.wheels)
PACK = Row(
    "pack",
    "The first `pack` of a CUDA torch, beside micromamba and `buildah commit`",
    Work.PACK,
    None,
    packages=CUDA_TORCH | {"einops": "=0.8.1"},
    # CUDA 11 has the smallest builds, and a row needs room for three copies.
    cuda="11.8",
    device="a100",
    is_large=True,
    peers=(Micromamba.name,),
)


def per_connection(row: Row) -> Row:
    key, title = f"{row.key.removesuffix('-cold')}-200", f"{row.title}, 200 Mbit/s for each connection, 30 ms"
    return replace(row, key=key, title=title, required=0.5, link=Link.PER_CONNECTION, is_long=True)


def dry_run(key: str, project: str, target: str) -> Row:
    title = f"A dry run of {project} for `{target}`, in CPU time"
    return Row(key, title, Work.DRY_RUN, 2.0, packages=PYTHON, peers=(Uv.name,), target=target, resolved=(project,))


ROWS = (
    Row("solve", "Solve, channel cached, new request", Work.SOLVE, 0.15),
    Row("solve-10x", "Solve, cached, ten times the records", Work.SOLVE, 0.07, Channel.TENFOLD, required_megabytes=250),
    Row("gpu", "Solve for CUDA 12.9", Work.SOLVE, 1.0, packages=VISION, cuda="12.9", baseline=Baseline.NO_GPU),
    A100_VISION,
    replace(
        A100_VISION,
        key="a100-10x",
        title=f"{A100_VISION.title}, ten times the records",
        required=0.2,
        channel=Channel.TENFOLD,
    ),
    A100_FRAMEWORKS,
    Row("30", "Solve 30 names", Work.SOLVE, 0.33, packages=THIRTY),
    a100_solve("30-gpu", "30 names, GPU", 0.33, THIRTY),
    a100_solve("60-gpu", "60 names, GPU", 0.33, SIXTY),
    replace(a100_solve("unsolvable", "60 names that clash, GPU", 1.0, SIXTY | CLASH), clash=tuple(CLASH)),
    on_deep_channel(A100_VISION),
    on_deep_channel(A100_FRAMEWORKS),
    Row("solve-cold", "Solve, nothing cached", Work.SOLVE, 0.5, cold=True),
    Row("shards", "Solve, sharded channel cached, new request", Work.SOLVE, 1.0, Channel.SHARDED),
    Row("shards-cold", "Solve, sharded channel, nothing cached", Work.SOLVE, 1.0, Channel.SHARDED, cold=True),
    Row("create-cold", "Create, nothing cached", Work.CREATE, 0.5, cold=True),
    Row("create", "Create, packages cached", Work.CREATE, 0.5),
    Row("lock", "Create from a lock, packages cached", Work.CREATE_FROM_LOCK, 1.0),
    Row("satisfied", "Install, already satisfied", Work.INSTALL_SATISFIED, 0.5),
    Row("run", "`run true`", Work.RUN, 0.33),
    Row(
        "throttled",
        "Create at 100 Mbit/s, 50 ms",
        Work.CREATE,
        1.0,
        cold=True,
        link=Link.SHARED,
        is_long=True,
        baseline=Baseline.DOWNLOAD,
    ),
    CUDA_LIST,
    per_connection(CUDA_LIST),
    WHEELS_COLD,
    per_connection(WHEELS_COLD),
    WHEELS,
    replace(
        WHEELS,
        key="wheels-copy",
        title="Install torch's wheels, cached, beside uv's copies",
        required=0.25,
        copies=True,
    ),
    replace(PIP_SECTION, key="pip-section", title="Create with a pip section, nothing cached", cold=True),
    PIP_SECTION,
    # The newest releases run on the first target. For the second, gpuenv has to go back to those for CUDA 12.
    dry_run("vllm", "vllm", "13.2,h100"),
    dry_run("vllm-12", "vllm", "12.4,a100"),
    dry_run("unsloth", "unsloth", "13.2,h100"),
    dry_run("unsloth-12", "unsloth", "12.4,a100"),
    SYNC,
    replace(SYNC, key="project-run", title="`run true` in a project", work=Work.RUN_PROJECT),
    Row(
        "many-wheels",
        "Create with 3,000 wheels, cached, beside 300",
        Work.CREATE_FROM_FILE,
        Baseline.FEW_WHEELS.required,
        packages=PYTHON,
        cuda="12.4",
        device="a100",
        baseline=Baseline.FEW_WHEELS,
        peers=(),
        wheels=WheelSet(generated_names(3000), is_generated=True),
    ),
    PACK,
    replace(
        PACK,
        key="repack",
        title="`pack` after one small package has changed, beside the first",
        work=Work.REPACK,
        required=Baseline.FIRST_PACK.required,
        baseline=Baseline.FIRST_PACK,
        peers=(),
    ),
    replace(
        PACK,
        key="push",
        title="A second push, and its share of the image's bytes",
        work=Work.PUSH,
        is_long=True,
        peers=(),
    ),
)
