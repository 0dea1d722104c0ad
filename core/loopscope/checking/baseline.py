"""A definition as the NumPy calls that one would write by hand, to time beside a kernel."""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..ir import algebra, dtypes
from ..ir.index import Var, flatten
from ..ir.nodes import Cast, Combiner, Const, Load, Node, Op, Reduce, Scatter, Select, walk
from ..language.definition import Definition, Sizes, concrete
from ..language.operators import is_whole_call, operator_of, parts_of
from ..language.tensor import Tensor
from .arithmetic import FUNCTIONS
from .evaluation import is_product
from .runs import UFUNCS

_LARGEST_TEMPORARY = 1 << 26
_FUNCTIONS: dict[str, Any] = {name: each for name, each in FUNCTIONS.items() if name != "erf"} | {"power": np.power}
_VIEWS = ("identity", "reshape", "flatten", "squeeze", "unsqueeze")  # which cost NumPy nothing


class NoBaseline(Exception):
    """NumPy has no natural way to write the computation."""


def numpy_baseline(
    definition: Definition, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], sizes: Sizes
) -> Callable[[], None]:
    """A function that fills `outputs`. Every stage's array is allocated beforehand, as a kernel's is."""
    arrays: dict[Tensor, Any] = dict(zip(definition.inputs + definition.outputs, [*inputs, *outputs], strict=True))
    arrays |= {tensor: tensor.data for tensor in definition.constants}
    operators = {t: op for t in definition.computed if (op := operator_of(t)) and is_whole_call(definition, t)}
    covered = {part for tensor in operators for part in parts_of(tensor)}
    calls: list[Callable[[], Any]] = []
    for tensor in definition.computed:
        shape, tag = concrete(tensor.extents, sizes), tensor.tag
        if tensor in covered:
            continue
        if tag and tensor in operators and tag.operator in _VIEWS and tensor not in arrays:
            arrays[tensor] = arrays[tag.inputs[0]].reshape(shape)
            continue
        if tensor not in arrays:
            arrays[tensor] = np.empty(shape, tensor.dtype)
        if tag and tensor in operators:
            calls.append(_into(arrays[tensor], operators[tensor].in_numpy(tag, [arrays[t] for t in tag.inputs], sizes)))
        else:
            calls.append(_Formula(tensor, arrays, sizes).run)

    def run() -> None:
        for call in calls:
            call()

    return run


def by_reference(call: Tensor, sizes: Sizes) -> Callable[[Sequence[np.ndarray]], np.ndarray]:
    """A function from the arrays of a call's inputs to its result, by the operator's NumPy reference."""
    tag, known = call.tag, operator_of(call)
    assert tag and known

    def result(arrays: Sequence[np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(known.in_numpy(tag, _in_float32(list(arrays)), sizes)()).astype(call.dtype, copy=False)

    return result


def _into(out: np.ndarray, reference: partial[Any]) -> Callable[[], Any]:
    if _in_float32(reference.args) is not reference.args:
        return lambda: np.copyto(out, reference.func(*_in_float32(reference.args), **reference.keywords), "unsafe")
    if isinstance(reference.func, np.ufunc) or "out" in inspect.signature(reference.func).parameters:
        return partial(reference, out=out)
    return lambda: np.copyto(out, reference(), "unsafe")


def _in_float32(value: Any) -> Any:
    """Widens the floats of 16 bits in an argument. Operators compute them so, and much of NumPy lacks bfloat16."""
    if isinstance(value, list | tuple):
        wide = [_in_float32(each) for each in value]
        return value if all(map(operator.is_, wide, value)) else wide
    return value.astype("float32") if isinstance(value, np.ndarray) and value.dtype.name in dtypes.HALVES else value


class _Formula:
    """Whole-array operations on views that have one dimension for each of the formula's axes."""

    def __init__(self, tensor: Tensor, arrays: dict[Tensor, Any], sizes: Sizes) -> None:
        assert tensor.body is not None
        self.body, self.sizes = tensor.body, sizes
        nodes = list(walk(tensor.body))
        reducers = [node for node in nodes if isinstance(node, Reduce)]
        if tensor.recurrence or isinstance(self.body, Scatter) or any(node.dtype == "bfloat16" for node in nodes):
            raise NoBaseline
        if any(node.conditions or isinstance(node.reducer, Combiner) for node in reducers):
            raise NoBaseline
        axes = dict.fromkeys([*tensor.axes, *(axis for node in reducers for axis in node.axes)])
        self.lengths = dict(zip(axes, concrete((axis.extent for axis in axes), sizes), strict=True))
        self.out = arrays[tensor].reshape(arrays[tensor].shape + (1,) * (len(axes) - tensor.ndim))
        products = {node.term for node in reducers if is_product(node)}
        self.leaves = {node: self._leaf(node, arrays) for node in nodes if not node.operands}
        self.steps = [node for node in nodes if node.operands and node not in products]
        for node in self.steps:
            unknown = isinstance(node, Op) and node.name not in _FUNCTIONS
            uneven = isinstance(node, Reduce) and not node.term.variables.issuperset(node.axes)
            shared = not isinstance(node, Reduce) and not products.isdisjoint(node.operands)
            if unknown or uneven or shared or math.prod(self._shape(node)) > max(_LARGEST_TEMPORARY, self.out.size):
                raise NoBaseline

    def _shape(self, node: Node) -> list[int]:
        return [length if axis in node.variables else 1 for axis, length in self.lengths.items()]

    def _leaf(self, node: Node, arrays: dict[Tensor, Any]) -> Any:
        if isinstance(node, Const):
            return np.dtype(node.dtype).type(node.value)
        if not isinstance(node, Load) or node.children or 0 in self.lengths.values():
            raise NoBaseline
        offset, array = flatten(node.indices, node.source.extents), arrays[node.source]
        slopes = [offset.slope(axis) for axis in self.lengths]
        steps = [int(algebra.evaluate(each, self.sizes)) for each in slopes if each is not None and not each.loops]
        if len(steps) < len(slopes):
            raise NoBaseline
        origin: dict[Var, int] = self.sizes | dict.fromkeys(self.lengths, 0)
        start, strides = algebra.evaluate(offset, origin) * array.itemsize, [n * array.itemsize for n in steps]
        try:
            return np.ndarray(self._shape(node), array.dtype, array, start, strides)
        except (ValueError, TypeError):  # the read is in bounds only under its `where`
            raise NoBaseline from None

    def run(self) -> None:
        values = dict(self.leaves)
        for node in self.steps:
            if isinstance(node, Reduce):
                values[node] = self._reduce(node, values)
                continue
            operands = [values[operand] for operand in node.operands]
            if isinstance(node, Cast):
                values[node] = operands[0].astype(node.dtype)
            elif isinstance(node, Select):
                values[node] = np.where(*operands)
            elif isinstance(node, Op):
                values[node] = _FUNCTIONS[node.name](*operands, out=self.out if node is self.body else None)
        if values[self.body] is not self.out:
            np.copyto(self.out, values[self.body])

    def _reduce(self, node: Reduce, values: dict[Node, Any]) -> Any:
        along = tuple(place for place, axis in enumerate(self.lengths) if axis in node.axes)
        if not is_product(node):
            return UFUNCS[str(node.reducer)].reduce(values[node.term], axis=along, dtype=node.dtype, keepdims=True)
        arguments: list[Any] = []
        for factor in node.term.operands:
            arguments += [np.squeeze(values[factor]), self._long_axes(factor)]
        return np.einsum(*arguments, self._long_axes(node), optimize=True).reshape(self._shape(node))

    def _long_axes(self, node: Node) -> list[int]:
        return [place for place, length in enumerate(self._shape(node)) if length != 1]
