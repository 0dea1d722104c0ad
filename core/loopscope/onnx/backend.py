"""ONNX's standard backend interface: `prepare(model).run(inputs)`.

The device is "CPU", "CUDA", "OPENCL" or "WEBGPU", with `:1` for a second one; `target=` takes an `ls.target` instead.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from .. import targets
from ..api import Schedule
from ..auto.automatic import auto_schedule
from ..auto.fusion import with_batch_of_one
from ..errors import ArgumentError, LoopscopeError, listing
from ..runtime.kernel import Kernel
from ..targets import Target
from .importing import Model, imported
from .model_file import Source, read
from .opsets import NEWEST_OPSET
from .scopes import tensor_name
from .values import NeedsValues

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]
_MOST_KEPT = 8


class Prepared(base.BackendRep):
    """If a shape depends on an input's values, the model is built when it is run, and again for other values."""

    def __init__(self, source: Source, target: Target, sizes: Mapping[str, int] | None) -> None:
        self._source, self._target, self._sizes = source, target, sizes
        weights = {each.name for each in source.model.graph.initializer}
        self._names = [each.name for each in source.model.graph.input if each.name not in weights]
        self._defaults = [each.name for each in source.model.graph.input if each.name in weights]
        self._outputs = base.namedtupledict("Outputs", [each.name for each in source.model.graph.output])
        self._fixed: list[str] = []
        self._kernels: dict[Any, tuple[Model, Kernel]] = {}
        with suppress(NeedsValues):
            self._built({})

    def _built(self, values: dict[str, np.ndarray]) -> tuple[Model, Kernel]:
        key = tuple((name, array.dtype.str, array.shape, array.tobytes()) for name, array in values.items())
        if key not in self._kernels:
            try:
                model = imported(self._source, self._sizes, values)
            except NeedsValues as need:
                self._fixed += [
                    name for name in self._names if tensor_name(name) in [each.name for each in need.inputs]
                ]
                raise
            start = Schedule(model.outputs, list(model.inputs.values()))
            schedule = auto_schedule(start, self._target, sizes=with_batch_of_one(start, None))
            self._kernels = dict(list(self._kernels.items())[1 - _MOST_KEPT :])
            self._kernels[key] = model, schedule.build(self._target)
        return self._kernels[key]

    def run(self, inputs: Any, **options: Any) -> Any:
        """`inputs` are a list in the model's order, or a dict by name. The outputs can be had by place or by name."""
        if options:
            raise ArgumentError(f"run takes no options, and was given {listing(options)}")
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if not 0 <= len(arrays) - len(self._names) <= len(self._defaults):
                raise ArgumentError(f"the model's inputs are {listing(self._names)}, but {len(arrays)} were given")
            inputs = dict(zip(self._names + self._defaults, arrays, strict=False))
        if set(inputs) - set(self._defaults) != set(self._names):
            raise ArgumentError(f"the model's inputs are {listing(self._names)}, not {listing(inputs)}")
        while True:
            with suppress(NeedsValues):  # which has added to the inputs that are fixed
                fixed = [*self._fixed, *(name for name in self._defaults if name in inputs)]
                model, kernel = self._built({name: np.asarray(inputs[name]) for name in fixed})
                results = kernel(*(inputs[name] for name in model.inputs))
                return self._outputs(*(results if isinstance(results, tuple) else [results]))


def _target(device: str) -> Target:
    kind, _, number = str(device).lower().partition(":")
    return targets.target(
        kind, device=int(number) if number.isdigit() and not targets.target_type(kind).runs_on_host else None
    )


def supports_device(device: str) -> bool:
    """Whether this machine has "CPU", "OPENCL", "WEBGPU" or "CUDA", with an optional number, as in "CUDA:1"."""
    try:
        _target(device).require_device()
    except LoopscopeError:
        return False
    return True


def is_compatible(model: onnx.ModelProto, device: str = "CPU") -> bool:
    """Whether the model can be loaded, and the device is there."""
    try:
        with suppress(NeedsValues):
            imported(read(model))
    except LoopscopeError:
        return False
    return supports_device(device)


def prepare(
    model: Any, device: str = "CPU", *, target: str | Target | None = None, sizes: Mapping[str, int] | None = None
) -> Prepared:
    """Loads a model or its file, schedules it by `auto_schedule`, and builds it. `sizes` fix named dimensions."""
    return Prepared(read(model), _target(device) if target is None else targets.target(target), sizes)


def run_model(model: Any, inputs: Any, device: str = "CPU", *, target: str | Target | None = None) -> Any:
    """Prepares the model, and runs it once."""
    return prepare(model, device, target=target).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Sequence[Any], device: str = "CPU", outputs_info: Any = None, opset_version: int = 0
) -> Any:
    """The outputs' shapes are worked out, so `outputs_info` is not needed."""
    helper, arrays = onnx.helper, dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=False))
    declared = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or min(NEWEST_OPSET, onnx.defs.onnx_opset_version()))
    return run_model(
        helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset]), arrays, device
    )
