"""The computation in a file: an ONNX model, or a saved schedule."""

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
