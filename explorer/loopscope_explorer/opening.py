"""The computation in whatever a user hands over, such as an ONNX model or a saved schedule."""

from collections.abc import Sequence
from typing import Any

import loopscope as ls
from loopscope.formats.files import PathLike, as_path


def open_computation(path: PathLike, sizes: dict[str, int] | None = None) -> ls.Schedule:
    """A model's inputs keep the order that they have in the file. `sizes` fix its named dimensions."""
    if as_path(path).suffix.lower() != ".onnx":
        return ls.load(path)
    from loopscope.onnx.importing import imported
    from loopscope.onnx.model_file import read

    model = imported(read(path), sizes)
    return ls.Schedule(model.outputs, list(model.inputs.values()))


def as_schedule(source: ls.Tensor | Sequence[ls.Tensor] | ls.Schedule | ls.Partition) -> ls.Schedule:
    if isinstance(source, ls.Partition):
        return source.schedule
    return source if isinstance(source, ls.Schedule) else ls.Schedule(source)


def with_inputs(source: Any, inputs: Sequence[ls.Tensor]) -> ls.Schedule:
    """A schedule of these tensors whose kernel takes `inputs`, in that order."""
    if not isinstance(source, ls.Tensor | list | tuple):
        raise ls.ArgumentError(
            "inputs= goes only with a tensor or a list of tensors, since anything else has the order of its inputs "
            "already; leave it out, or pass the output tensors"
        )
    return ls.Schedule(source, inputs)
