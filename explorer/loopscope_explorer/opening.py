"""The computation in whatever a user hands over, such as an ONNX model or a saved schedule."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import loopscope as ls
from loopscope.inspection.computations import traced
from loopscope.inspection.files import PathLike, as_path
from loopscope.inspection.models import open_model


def open_computation(path: PathLike, sizes: dict[str, int] | None = None, partial: bool = False) -> ls.Schedule:
    """Reads an ONNX model or a saved schedule. `sizes` and `partial` are as for `loopscope.onnx.load`."""
    return open_model(path, sizes, partial) if as_path(path).suffix.lower() == ".onnx" else ls.load(path)


def as_schedule(source: ls.Tensor | Sequence[ls.Tensor] | ls.Schedule | ls.Partition) -> ls.Schedule:
    if isinstance(source, ls.Partition):
        return source.schedule
    return source if isinstance(source, ls.Schedule) else ls.Schedule(source)


def open_function(function: Callable[..., Any], data: Any) -> tuple[ls.Schedule, dict[str, Any], Callable[..., Any]]:
    """Traces a NumPy function. Gives its computation, the arrays among `data`, and the function as a baseline."""
    if not isinstance(data, Mapping):
        raise ls.ArgumentError(
            'a function needs data=, with an argument for each of its parameters, as in explore(f, data={"x": x})'
        )
    schedule, baseline = traced(function, data)
    return schedule, {name: value for name, value in data.items() if isinstance(value, np.ndarray)}, baseline


def with_inputs(source: Any, inputs: Sequence[ls.Tensor]) -> ls.Schedule:
    """A schedule of these tensors whose kernel takes `inputs`, in that order."""
    if not isinstance(source, ls.Tensor | list | tuple):
        raise ls.ArgumentError(
            "inputs= goes only with a tensor or a list of tensors, since anything else has the order of its inputs "
            "already; leave it out, or pass the output tensors"
        )
    return ls.Schedule(source, inputs)
