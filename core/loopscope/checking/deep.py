"""The reference for a deep computation, such as a neural network, whose slack is measured and not derived.

A bound on the rounding errors multiplies at every layer, and after a dozen it allows anything. Real errors mostly
cancel. So the layers are computed by their operators' NumPy references, and then twice more with random errors added
that are many times as large as rounding's. How far those move an output tells how far a correct kernel may be off.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ir import dtypes
from ..ir.nodes import LONG_ROUTINES, Node, Op, Reduce, Scatter, walk
from ..language.definition import Definition, Sizes, concrete
from ..language.operators import is_whole_call, operator_of, parts_of
from ..language.tensor import Tensor
from .arithmetic import WGSL_ULPS, Value, rounding, wide
from .baseline import by_reference
from .reference import Reference

_EXAGGERATION = 16  # of the added errors, over those that a sum in another order really has
# An element's slack, in moves of a typical element and in moves of its own. A quantized network may be so sensitive
# that the first pair would allow anything. The second then leaves more strays, whose number is what tells.
_WIDE, _NARROW = (4, 3), (1, 1)
_WIDEST = 0.25  # of a typical value


def depth_in_sums(definition: Definition) -> int:
    """The most sums that lie on one way from an input to an output."""
    depths: dict[Tensor, int] = {}
    for tensor in definition.computed:
        depths[tensor] = max((depths.get(each, 0) for each in tensor.sources), default=0) + bool(_sums(tensor))
    return max(depths.values())


def _sums(tensor: Tensor) -> list[Reduce]:
    return [node for node in walk(*filter(None, [tensor.body])) if isinstance(node, Reduce) and node.reducer == "sum"]


def _may_round_otherwise(node: Node) -> bool:
    if isinstance(node, Reduce | Scatter):
        return (node.reducer if isinstance(node, Reduce) else node.rule) not in ("max", "min", "last")
    return isinstance(node, Op) and node.name in LONG_ROUTINES


class _Layer(NamedTuple):
    """`compute` takes the arrays of the `inputs`, and gives those of the `results`.

    The results' errors are `relative` ulps of each element, and `absolute` ulps of a typical one.
    """

    inputs: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    compute: Callable[[list[np.ndarray]], Sequence[np.ndarray]]
    relative: float
    absolute: float


class MeasuredReference:
    """Like `Reference`. `strays` has, for each output, how many of its elements may lie beyond their slack."""

    def __init__(self, definition: Definition, inputs: Sequence[np.ndarray], sizes: Sizes, least_ulps: int = 0) -> None:
        self._definition, self._sizes, self._ulps = definition, sizes, max(least_ulps, 1)
        self._given = dict(zip(definition.inputs, inputs, strict=True))
        self._given |= {tensor: tensor.data for tensor in definition.constants if tensor.data is not None}
        self._layers = self._layers_keeping(())
        exact = self._run(self._layers, definition.outputs, None)
        rounds = any(layer.relative for layer in self._layers)
        shaken = [self._run(self._layers, definition.outputs, sign) for sign in (1, -1)] if rounds else [exact] * 2
        self._values: dict[Tensor, Value] = {}
        self.strays: dict[Tensor, int] = {}
        for tensor in definition.outputs:
            self._values[tensor], self.strays[tensor] = _with_slack(exact[tensor], [each[tensor] for each in shaken])

    def is_whole(self, tensor: Tensor) -> bool:
        return True

    def at(self, tensor: Tensor, offsets: Any) -> Value:
        if tensor not in self._values:  # only someone who looks at the values asks for more than the outputs
            self._values = {each: self._values[each] for each in self._definition.outputs}
            self._values[tensor] = Value(self._run(self._layers_keeping([tensor]), [tensor], None)[tensor].reshape(-1))
        array, slack = self._values[tensor]
        return Value(array[offsets], None if slack is None else slack[offsets])

    def _layers_keeping(self, wanted: Collection[Tensor]) -> list[_Layer]:
        """A layer for each call of an operator, unless one of its inner stages is wanted, and for each other stage."""
        definition, layers, covered = self._definition, [], set[Tensor]()
        for tensor in reversed(definition.computed):
            if tensor in covered:
                continue
            parts = parts_of(tensor)
            if (
                tensor.tag
                and operator_of(tensor)
                and is_whole_call(definition, tensor)
                and not set(wanted) & set(parts)
            ):
                covered.update(parts)
                layers.append(self._call(tensor, tensor.tag.inputs, parts))
            else:
                members = tensor.recurrence.members if tensor.recurrence else (tensor,)
                covered.update(members)
                layers.append(self._formulas(members))
        return layers[::-1]

    def _call(self, tensor: Tensor, inputs: tuple[Tensor, ...], parts: tuple[Tensor, ...]) -> _Layer:
        reference = by_reference(tensor, self._sizes)
        return _Layer(inputs, (tensor,), lambda arrays: [reference(arrays)], *self._errors((*parts, tensor)))

    def _formulas(self, members: tuple[Tensor, ...]) -> _Layer:
        inputs = tuple(dict.fromkeys(each for tensor in members for each in tensor.sources if each not in members))
        alone = Definition(members, inputs, self._definition.names)

        def compute(arrays: list[np.ndarray]) -> list[np.ndarray]:
            reference = Reference(alone, [np.ascontiguousarray(a).reshape(a.shape) for a in arrays], self._sizes)
            shape = concrete(members[0].extents, self._sizes)
            return [reference.at(each, np.arange(math.prod(shape))).array.reshape(shape) for each in members]

        return _Layer(inputs, members, compute, *self._errors(members))

    def _errors(self, stages: Sequence[Tensor]) -> tuple[float, float]:
        """Plain arithmetic has none, since a kernel rounds it just as NumPy does, unless it is WGSL."""
        nodes = [node for each in stages if each.body for node in walk(each.body) if node.dtype in dtypes.FLOATS]
        if not any(map(_may_round_otherwise, nodes)):
            return 2 * (self._ulps >= WGSL_ULPS and any(isinstance(node, Op) for node in nodes)), 0

        def of_sums(tensors: Sequence[Tensor]) -> float:
            axes = (node.axes for each in tensors for node in _sums(each) if node.dtype in dtypes.FLOATS)
            terms = (math.prod(concrete((axis.extent for axis in each), self._sizes)) for each in axes)
            return math.sqrt(max(terms, default=0)) / 4

        return self._ulps + of_sums(stages), of_sums(stages[-1:])

    def _run(self, layers: list[_Layer], wanted: Sequence[Tensor], sign: int | None) -> dict[Tensor, np.ndarray]:
        """With a `sign`, errors are added. The two signs give opposite errors, so one crosses any near threshold."""
        arrays, generator = dict(self._given), np.random.default_rng(0)
        last_use = {each: layer for layer in layers for each in layer.inputs}
        for layer in layers:
            if all(each in arrays for each in wanted):
                break
            for tensor, array in zip(
                layer.results, layer.compute([arrays[each] for each in layer.inputs]), strict=True
            ):
                is_shaken = sign and layer.relative and tensor.dtype in dtypes.FLOATS and array.size
                arrays[tensor] = _shaken(array, layer, sign or 0, generator) if is_shaken else array
            for each in set(layer.inputs).difference(wanted):
                if last_use[each] is layer:
                    del arrays[each]
        return {each: arrays[each] for each in wanted}


def _shaken(array: np.ndarray, layer: _Layer, sign: int, generator: np.random.Generator) -> np.ndarray:
    values = array.astype(dtypes.computed_in(array.dtype.name), copy=False)
    size = np.nan_to_num(np.abs(values), posinf=0)
    errors = (size * layer.relative + size.mean(dtype="float64") * layer.absolute) * (size > 0)
    errors = errors.astype(values.dtype) * (generator.random(array.shape, "float32") * 2 - 1)
    moved = values + errors * (sign * _EXAGGERATION * np.finfo(values.dtype).eps)
    if array.dtype.name in dtypes.HALVES:  # a reference and a kernel may round to 16 bits at different points
        moved = moved * (1 + float(dtypes.float_limits(array.dtype.name).eps) * generator.uniform(-1, 1, array.shape))
    return np.asarray(np.where(np.isfinite(moved), moved, values), array.dtype)


def typical(values: np.ndarray) -> float:
    """The root of the mean square of those that are finite."""
    return math.sqrt(np.square(values[np.isfinite(values)]).sum() / max(values.size, 1))


def _with_slack(exact: np.ndarray, shaken: Sequence[np.ndarray]) -> tuple[Value, int]:
    """An output with its slack. The strays are those elements of each shaken run that the other would not allow."""
    flat, is_float = exact.reshape(-1), exact.dtype.name in dtypes.FLOATS
    moves = [np.where(each == exact, 0, np.abs(wide(each) - wide(exact))).reshape(-1) for each in shaken]
    moves = [np.where(np.isnan(wide(flat)), 0, np.nan_to_num(each, nan=np.inf, posinf=np.inf)) for each in moves]

    def allowed(move: np.ndarray, factors: tuple[int, int]) -> Any:
        return factors[0] * typical(move) + factors[1] * move + (rounding(flat, exact.dtype.name, 8) if is_float else 0)

    larger = np.maximum(*moves)
    factors = _WIDE if sum(_WIDE) * typical(larger) <= _WIDEST * typical(wide(flat)) else _NARROW
    strays = sum(int((ours > allowed(other, factors)).sum()) for ours, other in (moves, moves[::-1]))
    slack = allowed(larger, factors)
    return Value(flat, slack if slack.any() else None), strays
