"""Has one framework compute on a device and on the CPU, and prints a line of JSON on whether they agree.

Usage: python frameworks.py FRAMEWORK DEVICE

DEVICE is the driver's ordinal. With `cpu` in its place the same lines run without a GPU, which tests them.
gpuenv runs this with an environment's own Python, so it has to work with 3.7 and without other packages.
"""

from __future__ import annotations

import json
import os
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

# A matrix of SIDE by SIDE, which is also an image of one channel, and a filter of 3 by 3. Small whole numbers are
# exact even where a device multiplies with fewer bits, as in TF32.
SIDE = 32
MATRIX = [float(index * 7 % 11 - 5) for index in range(SIDE * SIDE)]
FILTER = [float(index * 5 % 7 - 3) for index in range(9)]

# A convolution may go through a transform that rounds, so a result may be off by this much. A wrong sum of whole
# numbers is off by at least 1.
TOLERANCE = 0.25


class CpuBuild(Exception):
    """The framework was built without support for GPUs."""


def pytorch(device: int | None) -> list[float]:
    torch = import_module("torch")
    if device is not None and torch.version.cuda is None and getattr(torch.version, "hip", None) is None:
        raise CpuBuild
    place = "cpu" if device is None else f"cuda:{device}"
    matrix = torch.tensor(MATRIX, device=place).reshape(SIDE, SIDE)
    weights = torch.tensor(FILTER, device=place).reshape(1, 1, 3, 3)
    product = torch.matmul(matrix, matrix)
    convolution = torch.nn.functional.conv2d(matrix.reshape(1, 1, SIDE, SIDE), weights)
    return flat(product, convolution)


def tensorflow(device: int | None) -> list[float]:
    # It would otherwise take nearly all the memory of every device.
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    tf = import_module("tensorflow")
    if device is not None and not tf.test.is_built_with_cuda():
        raise CpuBuild
    # It would otherwise turn to the CPU in silence.
    tf.config.set_soft_device_placement(False)
    with tf.device("/CPU:0" if device is None else f"/GPU:{device}"):
        matrix = tf.constant(MATRIX, shape=(SIDE, SIDE))
        image = tf.constant(MATRIX, shape=(1, SIDE, SIDE, 1))
        weights = tf.constant(FILTER, shape=(3, 3, 1, 1))
        product = tf.matmul(matrix, matrix)
        convolution = tf.nn.conv2d(image, weights, strides=1, padding="VALID")
    return flat(product.numpy(), convolution.numpy())


def jaxlib(device: int | None) -> list[float]:
    # It would otherwise take three quarters of the memory of every device.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    platforms = os.environ.get("JAX_PLATFORMS")
    if platforms and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"
    jax, numpy = import_module("jax"), import_module("numpy")
    try:
        place = jax.devices("cpu")[0] if device is None else jax.devices("gpu")[device]
    except RuntimeError:
        if device is not None and not jax_has_cuda():
            raise CpuBuild from None
        raise
    matrix = jax.device_put(numpy.float32(MATRIX).reshape(SIDE, SIDE), place)
    weights = jax.device_put(numpy.float32(FILTER).reshape(1, 1, 3, 3), place)
    product = matrix @ matrix
    convolution = jax.lax.conv(matrix.reshape(1, 1, SIDE, SIDE), weights, (1, 1), "VALID")
    return flat(numpy.asarray(product), numpy.asarray(convolution))


def jax_has_cuda() -> bool:
    """Its CUDA code is a plug-in, or in older releases a folder of jaxlib."""
    has_plugin = any(module.name.startswith(("jax_cuda", "jax_rocm")) for module in pkgutil.iter_modules())
    folders = [f"{folder}/cuda" for folder in import_module("jaxlib").__path__]
    return has_plugin or any(pkgutil.iter_modules(folders))


def onnxruntime(device: int | None) -> list[float]:
    runtime, numpy = import_module("onnxruntime"), import_module("numpy")
    provider, provider_options = "CPUExecutionProvider", {}
    if device is not None:
        provider, provider_options = "CUDAExecutionProvider", {"device_id": str(device)}
        if provider not in runtime.get_available_providers():
            raise CpuBuild
        # Its wheels find those of CUDA only when they are told to.
        if hasattr(runtime, "preload_dlls"):
            runtime.preload_dlls()
    session = runtime.InferenceSession(onnx_model(), providers=[(provider, provider_options)])
    # It would otherwise turn to the CPU with a mere warning, both here and during the run.
    if provider not in session.get_providers():
        raise RuntimeError(f"{provider} could not be started; `-vv` shows why")
    session.disable_fallback()
    inputs = {
        "matrix": numpy.float32(MATRIX).reshape(SIDE, SIDE),
        "image": numpy.float32(MATRIX).reshape(1, 1, SIDE, SIDE),
        "weights": numpy.float32(FILTER).reshape(1, 1, 3, 3),
    }
    return flat(*session.run(["product", "convolution"], inputs))


def onnx_model() -> bytes:
    """A model of the two operations. The `onnx` package may be missing, so this writes onnx.proto's messages itself."""

    def node(operation: str, inputs: list[str], output: str) -> bytes:
        return b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, operation)

    def float_tensor(name: str) -> bytes:
        element_type = field(1, 1)
        return field(1, name) + field(2, field(1, element_type))

    nodes = [node("MatMul", ["matrix", "matrix"], "product"), node("Conv", ["image", "weights"], "convolution")]
    graph = b"".join(field(1, one) for one in nodes) + field(2, "check")
    graph += b"".join(field(11, float_tensor(name)) for name in ("matrix", "image", "weights"))
    graph += b"".join(field(12, float_tensor(name)) for name in ("product", "convolution"))
    ir_version, operator_set = field(1, 7), field(8, field(2, 13))
    return ir_version + operator_set + field(7, graph)


def field(number: int, value: int | str | bytes) -> bytes:
    """One field of a Protocol Buffers message."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def xgboost(device: int | None) -> list[float]:
    xgb = import_module("xgboost")
    if device is not None and hasattr(xgb, "build_info") and not xgb.build_info()["USE_CUDA"]:
        raise CpuBuild
    place = "cpu" if device is None else f"cuda:{device}"
    has_device_parameter = int(xgb.__version__.split(".")[0]) >= 2
    parameters: dict[str, Any] = {"tree_method": "hist"}
    if has_device_parameter:
        parameters["device"] = place
    elif device is not None:
        parameters.update(tree_method="gpu_hist", gpu_id=device)
    features, labels = training_data()
    booster = xgb.train(parameters, xgb.DMatrix(features, label=labels), num_boost_round=10)
    # It turns to the CPU with a mere warning.
    if has_device_parameter:
        used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        if used != place:
            raise RuntimeError(f"it trained on {used} instead of {place}")
    return flat(booster.predict(xgb.DMatrix(features)))


def lightgbm(device: int | None) -> list[float]:
    lgb = import_module("lightgbm")
    parameters: dict[str, Any] = {"objective": "regression", "verbose": -1, "device_type": "cpu"}
    if device is not None:
        parameters.update(device_type="cuda", gpu_device_id=device)
    features, labels = training_data()
    try:
        booster = lgb.train(parameters, lgb.Dataset(features, label=labels), num_boost_round=10)
    except lgb.basic.LightGBMError as error:
        # It has no other way of telling how it was built.
        if "not enabled in this build" in str(error):
            raise CpuBuild from None
        raise
    return flat(booster.predict(features))


def training_data() -> tuple[Any, Any]:
    """Two features that decide the label, so that every correct learner finds the same trees."""
    numpy = import_module("numpy")
    rows = [(index % 2, index // 2 % 2) for index in range(400)]
    return numpy.array(rows, "float32"), numpy.array([8 * first + 2 * second for first, second in rows], "float32")


def flat(*arrays: Any) -> list[float]:
    return [number for array in arrays for number in array.reshape(-1).tolist()]


ARITHMETIC = "a matrix product and a convolution"
TRAINING = "the predictions of ten boosted trees"
# Each function takes a device's ordinal, or None for the CPU.
FRAMEWORKS: dict[str, tuple[Callable[[int | None], list[float]], str]] = {
    "pytorch": (pytorch, ARITHMETIC),
    "tensorflow": (tensorflow, ARITHMETIC),
    "jaxlib": (jaxlib, ARITHMETIC),
    "onnxruntime": (onnxruntime, ARITHMETIC),
    "xgboost": (xgboost, TRAINING),
    "lightgbm": (lightgbm, TRAINING),
}


def try_framework(name: str, device: int | None) -> tuple[str, str]:
    """Returns the outcome and a message."""
    compute, work = FRAMEWORKS[name]
    try:
        results = compute(device)
        expected = compute(None)
    except CpuBuild:
        return "cpu-build", "it is a CPU build, so it cannot use the device"
    except Exception as error:  # noqa: BLE001 (each framework has exceptions of its own)
        first_line = str(error).strip().partition("\n")[0]
        return "error", f"{type(error).__name__}: {first_line}"
    if len(results) != len(expected):
        return "wrong-result", f"it gave {len(results)} numbers, and {len(expected)} on the CPU"
    for index, result in enumerate(results):
        # Written this way round, it is true of NaN too.
        if not abs(result - expected[index]) <= TOLERANCE:
            return "wrong-result", f"it gave {result} where the CPU gave {expected[index]}"
    return "ok", f"{work} agree with the CPU's"


def main() -> None:
    name, device = sys.argv[1:]
    outcome, message = try_framework(name, None if device == "cpu" else int(device))
    # The leading line break sets the answer apart from whatever the framework prints.
    print("\n" + json.dumps({"gpuenv_outcome": outcome, "message": message}), flush=True)


if __name__ == "__main__":
    main()
