"""cuBLAS as a matrix product's baseline, through whichever of CuPy and PyTorch is installed. TF32 is off."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...language.definition import Definition


class Product(NamedTuple):
    """A matrix product on the device: how to run it, and how to fetch its result."""

    run: Callable[[int], float]  # this many times; returns the seconds between the device's events
    result: Callable[[], np.ndarray]


def applies(definition: Definition) -> bool:
    tag = definition.computed[0].tag
    is_product = len(definition.computed) == 1 and tag is not None and tag.operator == "matmul"
    return is_product and all(
        tensor.dtype == definition.outputs[0].dtype in ("float32", "float64") for tensor in definition.tensors
    )


def product(number: int, a: np.ndarray, b: np.ndarray) -> Product | None:
    os.environ["CUPY_TF32"] = "0"
    for library in (_with_cupy, _with_torch):
        with suppress(ImportError):
            return library(number, a, b)
    return None


def _timed(
    new_event: Callable[[], Any], multiply: Callable[[], Any], milliseconds: Callable[[Any, Any], float]
) -> Callable[[int], float]:
    def run(times: int) -> float:
        start, end = new_event(), new_event()
        start.record()
        for _ in range(times):
            multiply()
        end.record()
        end.synchronize()
        return milliseconds(start, end) / 1000

    return run


def _with_cupy(number: int, a: np.ndarray, b: np.ndarray) -> Product:
    import cupy

    cupy.cuda.Device(number).use()
    x, y = cupy.asarray(a), cupy.asarray(b)
    out = cupy.matmul(x, y)
    return Product(_timed(cupy.cuda.Event, lambda: cupy.matmul(x, y, out=out), cupy.cuda.get_elapsed_time), out.get)


def _with_torch(number: int, a: np.ndarray, b: np.ndarray) -> Product | None:
    import torch

    if not torch.cuda.is_available():
        return None
    torch.cuda.set_device(number)
    torch.set_float32_matmul_precision("highest")
    x, y = torch.tensor(a, device="cuda"), torch.tensor(b, device="cuda")
    out = torch.matmul(x, y)
    run = _timed(
        lambda: torch.cuda.Event(enable_timing=True), lambda: torch.matmul(x, y, out=out), torch.cuda.Event.elapsed_time
    )
    return Product(run, lambda: out.cpu().numpy())
