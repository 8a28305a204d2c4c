"""What is measured, and what gpuenv must achieve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from bootstrap import PYTHON_VERSION
from mirror import Channel
from tools import BaselineGpuenv, Gpuenv, Micromamba, Pixi, Uv
from wheel_index import WheelSet

DATA_SCIENCE = {"python": "=3.12", "pytorch": "", "numpy": "", "pandas": "", "scikit-learn": "", "jupyterlab": ""}
VISION = {"pytorch": "", "torchvision": ""}
FRAMEWORKS = {"pytorch": "", "tensorflow": "", "jax": "", "cupy": ""}
SIXTY = dict.fromkeys(Path(__file__).with_name("large-request.txt").read_text().split(), "")
THIRTY = dict.fromkeys(list(SIXTY)[:30], "")
# Each can be had alone. They clash several dependencies down, in libprotobuf.
CLASH = {"pyarrow": ">=20", "protobuf": ">=4,<5"}


class Work(Enum):
    SOLVE = auto()
    CREATE = auto()
    CREATE_FROM_FILE = auto()
    CREATE_FROM_LIST = auto()
    CREATE_FROM_LOCK = auto()
    INSTALL_SATISFIED = auto()
    INSTALL_WHEELS = auto()
    RUN = auto()


class Baseline(Enum):
    """A second yardstick for a row, besides the peers: its description and gpuenv's highest ratio to it."""

    NO_GPU = ("gpuenv's solve of the same request without a GPU", 2.0)
    DOWNLOAD = ("the bare download of the same files", 1.15)

    def __init__(self, title: str, required: float) -> None:
        self.title = title
        self.required = required


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    work: Work
    # gpuenv's highest ratio to the faster peer.
    required: float
    channel: Channel = Channel.PLAIN
    packages: Mapping[str, str] = field(default_factory=DATA_SCIENCE.copy)
    # If the request cannot be solved, the names of which a tool's reason must have one.
    clash: tuple[str, ...] = ()
    cuda: str = ""
    device: str = ""
    cold: bool = False
    throttled: bool = False
    # A row that takes minutes is timed once, whatever `--runs` says.
    is_long: bool = False
    baseline: Baseline | None = None
    required_megabytes: int | None = None
    peers: tuple[str, ...] = (Micromamba.name, Pixi.name)
    wheels: WheelSet | None = None
    # The `--gpu` that wheels are installed for.
    target: str = "none"

    @property
    def tools(self) -> set[str]:
        return {Gpuenv.name, BaselineGpuenv.name, *self.peers}


def a100_solve(key: str, title: str, required: float, packages: Mapping[str, str]) -> Row:
    return Row(key, f"Solve {title}", Work.SOLVE, required, packages=packages, cuda="12.4", device="a100")


A100_VISION = a100_solve("a100", "`pytorch torchvision`, GPU", 0.33, VISION)
A100_FRAMEWORKS = a100_solve("frameworks", "four frameworks, GPU", 0.5, FRAMEWORKS)


def on_deep_channel(row: Row) -> Row:
    key, title = f"{row.key}-deep", f"{row.title}, deep channel"
    return replace(row, key=key, title=title, required=0.5, channel=Channel.DEEP, required_megabytes=400)


WHEELS = Row(
    "wheels",
    "Install torch's wheels, cached",
    Work.INSTALL_WHEELS,
    1.25,
    packages={"python": PYTHON_VERSION, "pip": ""},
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
    a100_solve("30-gpu", "30 names, GPU", 0.5, THIRTY),
    a100_solve("60-gpu", "60 names, GPU", 0.5, SIXTY),
    replace(a100_solve("unsolvable", "60 names that clash, GPU", 1.0, SIXTY | CLASH), clash=tuple(CLASH)),
    on_deep_channel(A100_VISION),
    on_deep_channel(A100_FRAMEWORKS),
    Row("solve-cold", "Solve, nothing cached", Work.SOLVE, 0.6, cold=True),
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
        throttled=True,
        is_long=True,
        baseline=Baseline.DOWNLOAD,
    ),
    Row(
        "cuda-list",
        "Create for CUDA from one list, nothing cached",
        Work.CREATE_FROM_LIST,
        1.0,
        packages={"pytorch": ">=2 cuda*"},
        cuda="12.9",
        device="a100",
        cold=True,
        is_long=True,
    ),
    replace(WHEELS, key="wheels-cold", title="Install torch's wheels, nothing cached", cold=True),
    WHEELS,
    replace(PIP_SECTION, key="pip-section", title="Create with a pip section, nothing cached", cold=True),
    PIP_SECTION,
)
