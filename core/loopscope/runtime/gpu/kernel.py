"""A kernel on a GPU, as a function of arrays that may be on the CPU or on its device."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...language.definition import Definition, Sizes, concrete
from ...language.tensor import Tensor
from ...lower.program import Orders
from .. import arguments
from ..kernel import BuiltFor, Constants, Kernel
from . import cuda, dlpack
from .arrays import DeviceArray
from .running import RunPlan, load


def device_array(place: tuple[str, int], shape: Sequence[int], dtype: Any) -> DeviceArray:
    return (dlpack.CudaArray if shares_by_dlpack(place) else DeviceArray)(place, shape, dtype)


def uploaded(place: tuple[str, int], array: np.ndarray) -> DeviceArray:
    return device_array(place, array.shape, array.dtype).filled(array)


def shares_by_dlpack(place: tuple[str, int]) -> bool:
    return place[0] in dlpack.KINDS


class GpuKernel(Kernel):
    """Arrays of the CPU are copied to the device at each call, and the results back. Its constants are copied once.

    If any argument is on the device, the results stay there, and the call returns without waiting for them.
    """

    def __init__(
        self,
        definition: Definition,
        target: BuiltFor,
        constants: Constants,
        place: tuple[str, int],
        binary: bytes,
        plan: Callable[[Sizes], RunPlan],
        orders: Orders = (),
    ) -> None:
        super().__init__(definition, target, constants, orders)
        self._place, self._driver, self._plan_at, self._turn = place, load(*place, binary), plan, threading.RLock()
        self._weights = {id(array): uploaded(place, array) for array in self._constants}
        self._latest: tuple[Sizes, RunPlan, list[DeviceArray]] | None = None  # with its intermediates
        self._stream = 0  # on which those were last used

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        stream = None if "stream" in self._inputs else named.pop("stream", None)
        out = named.get("out")
        given = [*arrays, *named.values(), *(out if isinstance(out, tuple | list) else ())]
        if not (on_device := list(filter(self._is_on_a_device, given))):
            return super().__call__(*arrays, **named)
        if stream is not None and not shares_by_dlpack(self._place):
            raise ArgumentError(f"stream= is for CUDA, and this kernel is for {self.target.device}; leave it out")
        if self._orders:
            raise ArgumentError("arrays on a device cannot take the `layout` of an input or output; pass NumPy arrays")
        return self._on_device(arrays, named, dlpack.callers_stream(stream, on_device, self._place[1]))

    def _is_on_a_device(self, value: Any) -> bool:
        return isinstance(value, DeviceArray) or (shares_by_dlpack(self._place) and dlpack.is_on_cuda(value))

    def _on_device(self, arrays: tuple[Any, ...], named: dict[str, Any], stream: int) -> Any:
        definition, names = self._definition, self._definition.names
        arrays, constants = self._with_defaults_replaced(arrays, named) if self._defaults else (arrays, self._constants)
        given, out, sizes = self._sort_arguments(arrays, named)
        known = {t: self._checked(name, t, given[name], stream) for name, t in self._inputs.items() if name in given}
        for tensor, value in zip(definition.outputs, out or (), strict=False):
            if not self._is_on_a_device(value):
                raise ArgumentError(f"with inputs on the device, the out= array for {names[tensor]} must be there too")
            array = self._checked(names[tensor], tensor, value, stream)
            if shared := [names[t] for t, other in known.items() if _overlaps(array, other)]:
                raise ArgumentError(f"the out= array for {names[tensor]} overlaps {shared[0]}; pass a separate array")
            known[tensor] = array
        shapes = {tensor: array.shape for tensor, array in known.items()}
        bound, _ = self._bind(sizes, shapes, False)
        self._order_check.before_call(len(arrays), shapes, sizes)
        inputs, outputs = (
            [known.get(t) or device_array(self._place, concrete(t.extents, bound), t.dtype) for t in tensors]
            for tensors in (definition.inputs, definition.outputs)
        )
        self._launch([*inputs, *map(self._resident, constants), *outputs], bound, stream)
        for array in outputs:
            array.stream = stream
        results = out or outputs
        return results[0] if len(results) == 1 else tuple(results)

    def _checked(self, name: str, tensor: Tensor, value: Any, stream: int) -> DeviceArray:
        if not self._is_on_a_device(value):
            return uploaded(self._place, arguments.checked_input(name, tensor, value))
        array = value if isinstance(value, DeviceArray) else dlpack.borrowed(name, value, stream)
        if array.place != self._place:
            raise ArgumentError(
                f"{name} is on {array.place[0]} device {array.place[1]}, and this kernel is for {self.target.device}; "
                f"move it with ls.to_device({name}, kernel.target)"
            )
        if array.dtype.name != tensor.dtype:
            raise ArgumentError(f"{name} must be {tensor.dtype}, but is {array.dtype}; convert it before the call")
        self._order(array.stream, stream)
        return array

    def _order(self, earlier: int, later: int) -> None:
        if earlier != later:
            cuda.Memory(self._place[1]).order(earlier, later)

    def _resident(self, array: np.ndarray) -> DeviceArray:
        return self._weights.get(id(array)) or uploaded(self._place, array)

    def _workspace_bytes(self, sizes: Sizes) -> int:
        self._prepared(sizes)  # refuses sizes that the device cannot take, before outputs are allocated
        return 0

    def _prepared(self, sizes: Sizes) -> tuple[RunPlan, list[DeviceArray]]:
        with self._turn:
            if self._latest is None or self._latest[0] != sizes:
                plan, self._latest = self._plan_at(sizes), None
                first = len(self._inputs) + len(self._constants) + len(self._definition.outputs)
                words = [DeviceArray(self._place, [-(-size // 4)], "uint32") for size in plan.slot_bytes[first:]]
                self._latest = sizes, plan, words
            return self._latest[1:]

    def _launch(self, given: list[DeviceArray], sizes: Sizes, stream: int) -> None:
        with self._turn:
            plan, intermediates = self._prepared(sizes)
            if intermediates:
                self._order(self._stream, stream)
            self._stream = stream
            if plan.calls:
                self._driver.launch(plan.calls, [each.memory for each in given + intermediates], plan.sizes, stream)

    def _run(self, buffers: list[np.ndarray], sizes: Sizes, workspace_bytes: int) -> None:
        count = len(buffers) - len(self._definition.outputs)
        with self._turn:
            outputs = [DeviceArray(self._place, each.shape, each.dtype) for each in buffers[count:]]
            inputs = [*map(self._resident, buffers[:count])]
            self._launch(inputs + outputs, sizes, 0)
            for made, array in zip(outputs, buffers[count:], strict=True):
                if array.size:
                    self._driver.download(made.memory, array)


def _overlaps(a: DeviceArray, b: DeviceArray) -> bool:
    if not isinstance(a, dlpack.CudaArray):
        return a is b
    (start, end), (other, other_end) = ((int(e.memory), int(e.memory) + e.size * e.dtype.itemsize) for e in (a, b))
    return bool(max(start, other) < min(end, other_end))
