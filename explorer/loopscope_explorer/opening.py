"""The computation in a file: an ONNX model, or a saved schedule."""

from collections.abc import Mapping
from typing import Any

import loopscope as ls
from loopscope.files import PathLike, as_path


def open_computation(path: PathLike, sizes: dict[str, int] | None = None) -> ls.Schedule:
    """A model's inputs keep the order that they have in the file. `sizes` fix its named dimensions."""
    if as_path(path).suffix.lower() != ".onnx":
        return ls.load(path)
    from loopscope.onnx.importing import imported
    from loopscope.onnx.reading import read

    model = imported(read(path), sizes)
    return ls.Schedule(model.outputs, list(model.inputs.values()))


def with_batch_of_one(model: ls.Schedule, sizes: Any) -> Any:
    """`sizes`, with 1 for each other size on an input's first axis. A typical size would make a huge batch."""
    ones = {var.name: 1 for tensor in model.inputs if tensor.ndim for var in tensor.extents[0].variables}
    return ones | dict(sizes or {}) if isinstance(sizes, Mapping | None) else sizes
