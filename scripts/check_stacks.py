#!/usr/bin/env python3
"""Install popular GPU stacks for real, and compare what `gpuenv doctor` says with what loads.

A stack loads if its module imports, and each of its GPU libraries then opens with NVIDIA's real libcuda, from conda's
cuda-compat, on the library path. No GPU is needed. A *miss* is a stack that doctor passes and that does not load. A
*false alarm* is one that doctor fails and that loads. Either makes the script fail. It downloads tens of gigabytes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Stack(NamedTuple):
    wheels: str
    module: str
    # Patterns for the libraries that the import may leave for later, from site-packages.
    libraries: str = ""
    conda: str = "python=3.11"
    target: str = "12.8,a100"


ONNX_PLUG_IN = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
STACKS = {
    "faster-whisper": Stack("faster-whisper", "faster_whisper", "libcublas.so.12"),
    "ctranslate2-4.4": Stack("ctranslate2==4.4.0", "ctranslate2", "libcublas.so.12 libcudnn_ops_infer.so.8"),
    "onnxruntime-gpu": Stack("onnxruntime-gpu", "onnxruntime", ONNX_PLUG_IN),
    "onnxruntime": Stack("onnxruntime", "onnxruntime", ONNX_PLUG_IN),
    "opencv": Stack("opencv-python", "cv2"),
    "opencv-4.8": Stack("opencv-python-headless==4.8.1.78", "cv2"),
    "cupy": Stack("cupy-cuda12x", "cupy", "cupy_backends/cuda/libs/cublas*.so"),
    "jax": Stack("jax", "jax", "jax_plugins/*/xla_cuda_plugin.so"),
    "jax-0.4.26": Stack("jax==0.4.26", "jax", "jax_plugins/*/xla_cuda_plugin.so"),
    "xgboost": Stack("xgboost", "xgboost", "xgboost/lib/libxgboost.so"),
    "warp": Stack("warp-lang", "warp", "warp/bin/warp.so"),
    "torch-2.1": Stack("torch==2.1.2 torchvision numpy", "torchvision", "torch/lib/libtorch_cuda*.so"),
    "torch-2.8": Stack("torch==2.8.0 torchaudio", "torchaudio", "torch/lib/libtorch_cuda*.so"),
    "bitsandbytes": Stack("torch==2.8.0 bitsandbytes", "bitsandbytes", "bitsandbytes/libbitsandbytes_cuda128.so"),
    "xformers": Stack("torch==2.8.0 xformers", "xformers.ops", "xformers/_C.so"),
    "vllm": Stack("vllm==0.11.0", "vllm", "vllm/_C*.so"),
    "tensorflow": Stack("tensorflow", "tensorflow", "tensorflow/libtensorflow_cc.so.2"),
    "torch-1.13": Stack("torch==1.13.1 numpy", "torch", "torch/lib/libtorch_cuda*.so", "python=3.10"),
    "torch": Stack("torch", "torch", "torch/lib/libtorch_cuda*.so", "python=3.12", "13.0,h100"),
    "conda-cupy": Stack("", "cupy", "cupy_backends/cuda/libs/cublas*.so", "python=3.12 cupy"),
    "conda-pytorch": Stack("", "torch", "../../libtorch_cuda*.so", "pytorch", "13.0,h100"),
}

# Binding is lazy, since a plug-in takes some symbols from the library that loads it.
LOAD = """
import glob, importlib, os, site, sys
importlib.import_module(sys.argv[1])
import ctypes
folder = site.getsitepackages()[0]
for pattern in sys.argv[2:]:
    paths = glob.glob(os.path.join(folder, pattern)) if "/" in pattern else [pattern]
    assert paths, "there is no " + pattern
    for path in paths:
        for shared in glob.glob(os.path.join(os.path.dirname(path), "*_providers_shared.so")):
            ctypes.CDLL(shared, os.RTLD_GLOBAL)
        ctypes.CDLL(path, os.RTLD_LAZY)
"""


def run(*words: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(word) for word in words], env=env, capture_output=True, text=True, check=False)


def last_line(done: subprocess.CompletedProcess[str]) -> str:
    return (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]


def check(gpuenv: str, stack: Stack, work: Path, driver: Path) -> tuple[str, str]:
    """The verdict, and what there is to say about it."""
    prefix, requirements = work / "env", work / "requirements.txt"
    requirements.write_text("\n".join(stack.wheels.split()))
    wheels = ["--requirements", requirements] if stack.wheels else []
    created = run(gpuenv, "create", "-y", "-p", prefix, "--gpu", stack.target, *stack.conda.split(), *wheels)
    if created.returncode:
        return "not installed", created.stderr.strip()[-300:]

    with_driver = {**os.environ, "LD_LIBRARY_PATH": str(driver)}
    started = time.monotonic()
    report = json.loads(run(gpuenv, "doctor", "--json", "-p", prefix, "--gpu", stack.target).stdout)
    seconds = time.monotonic() - started
    words = ["python", "-c", LOAD, stack.module, *stack.libraries.split()]
    loaded = run(gpuenv, "run", "-p", prefix, *words, env=with_driver)
    run(gpuenv, "env", "remove", "-y", "-p", prefix)

    notes = [f"doctor {seconds:.2f} s"]
    notes += [f"{finding['severity']}: {finding['message']}" for finding in report["findings"]]
    if loaded.returncode:
        return "miss" if report["ok"] else "foreseen", "; ".join([*notes, last_line(loaded)])
    return "loads" if report["ok"] else "false alarm", "; ".join(notes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuenv", help="the binary to check")
    parser.add_argument("stacks", nargs="*", help=f"the default is all of: {', '.join(STACKS)}")
    arguments = parser.parse_args()
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        compat = run(arguments.gpuenv, "create", "-y", "-p", work / "compat", "--gpu", "13.0", "cuda-compat")
        driver = next(work.glob("compat/**/libcuda.so.1"), None)
        if driver is None:
            sys.exit(f"cuda-compat has brought no libcuda: {last_line(compat)}")
        for name in arguments.stacks or STACKS:
            verdict, notes = check(arguments.gpuenv, STACKS[name], work, driver.parent)
            print(f"{name:16} {verdict:13} {notes}", flush=True)
            verdicts.append(verdict)
    return int(any(verdict not in ("loads", "foreseen") for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
