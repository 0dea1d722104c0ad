"""Random inputs for a check, which make sense as far as the formulas show what each input is."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..ir import dtypes
from ..ir.index import Clamp, Index, Opaque
from ..ir.nodes import Cast, Load, Reduce, Scatter, walk
from ..language.definition import Definition, Sizes, concrete
from ..language.tensor import Tensor

_RESHAPING = ("cast", "ensure_shape", "reshape", "squeeze", "unsqueeze")
_STRAY = 1 / 256  # the share of indices that lie just outside their axis, to test the kernel's guards

# The styles of random input, tried in turn until one gives a reference that would expose errors. Values of both signs
# test the most. A logarithm or a root needs positive values. "coarse" has only a few multiples of 1/16, so that sums
# are exact and some values are equal, which an argmax or a count needs.
_STYLES = ("signed", "positive", "coarse")


def styles_for(definition: Definition, is_deep: bool = False) -> tuple[str, ...]:
    """A scan can magnify its values and their errors at every step, so "tame" has small ones.

    In that style a square matrix is also symmetric and has a heavy diagonal, as solvers and factorisations need.
    In the style "flags", integers are 0 or 1, as in the masks that a deep model takes beside its tokens.
    """
    has_scan = any(tensor.recurrence and tensor.dtype in dtypes.FLOATS for tensor in definition.computed)
    styles = ("signed", "tame", *_STYLES[1:]) if has_scan else _STYLES
    flags = ("flags",) * any(tensor.dtype in ("int32", "int64") for tensor in definition.inputs)
    return (*flags, *styles) if is_deep else (*styles, *flags)


def seeded_inputs(
    definition: Definition, sizes: Sizes, given: Mapping[str, np.ndarray], style: str, period: int | None
) -> list[np.ndarray]:
    roles, arrays = _roles(definition, sizes), []
    for seed, tensor in enumerate(definition.inputs):
        shape = concrete(tensor.extents, sizes)
        if (name := definition.names[tensor]) in given:
            arrays.append(given[name])
        elif tensor in roles and 0 not in shape:
            arrays.append(_in_role(*roles[tensor], shape, tensor.dtype, seed))
        elif style == "tame":
            arrays.append(_tamed(seeded_input(shape, tensor.dtype, seed, "signed", period), tensor.dtype))
        else:
            arrays.append(seeded_input(shape, tensor.dtype, seed, style, period))
    return arrays


def seeded_input(shape: tuple[int, ...], dtype: str, seed: int, style: str, period: int | None) -> np.ndarray:
    if period and math.prod(shape) > period:
        return np.resize(seeded_input((period,), dtype, seed, style, None), shape)
    generator = np.random.default_rng(seed)
    if dtype in dtypes.FLOATS and style != "coarse":
        drawn_as = "float32" if dtypes.BYTES[dtype] < 8 else "float64"  # NumPy draws no other floats
        unit = np.asarray(generator.random(shape, np.dtype(drawn_as)))
        return np.asarray(unit + 0.5 if style == "positive" else unit * 2 - 1, dtype)
    low, high = {"signed": (-100, 100), "positive": (1, 100), "coarse": (-2, 2), "flags": (0, 1)}[style]
    least, most = dtypes.RANGES.get(dtype, (low, high))
    whole = np.asarray(generator.integers(max(low, least), min(high, most) + 1, shape, "int8"), dtype)
    return np.asarray(whole / 16, dtype) if dtype in dtypes.FLOATS else whole


def _tamed(array: np.ndarray, dtype: str) -> np.ndarray:
    if dtype not in dtypes.FLOATS or array.ndim < 2 or not array.size:
        return array
    small = array / math.sqrt(max(array.shape[-2:]))
    if array.ndim == 2 and array.shape[0] == array.shape[1]:
        small = (small + small.T) / 8 + np.eye(len(array))
    return np.asarray(small, dtype)


def _roles(definition: Definition, sizes: Sizes) -> dict[Tensor, tuple[str, int]]:
    """What the integer tensors are used as, each with the length of the axis that it refers to."""
    found: dict[Tensor, tuple[str, int]] = {}
    for tensor in definition.computed:
        for node in walk(tensor.body) if tensor.body else ():
            if isinstance(node, Reduce):
                found |= _bounds(node, sizes)
            elif isinstance(node, Load | Scatter):
                extents = node.source.extents if isinstance(node, Load) else tensor.extents
                for index, extent in zip(node.indices, extents, strict=True):
                    for source in _read_by(index) if len(index.atoms) == 1 else ():
                        found.setdefault(source, ("index", concrete([extent], sizes)[0]))
        if (tag := tensor.tag) and tag.operator == "gather" and len(tag.inputs) == 2 and tag.inputs[0].ndim:
            table, indices = tag.inputs  # a model's tokens, which other programs refuse outside the table
            while indices.tag and indices.tag.operator in _RESHAPING and indices not in definition.inputs:
                indices = indices.tag.inputs[0]
            if indices.dtype in dtypes.INTEGERS and tag.attributes.get("axis") == 0:
                found.setdefault(indices, ("row", concrete(table.extents, sizes)[0]))
    return found


def _bounds(node: Reduce, sizes: Sizes) -> Iterator[tuple[Tensor, tuple[str, int]]]:
    for axis in node.axes:
        starts, stops = set[Tensor](), set[Tensor]()
        for each in node.conditions:
            if (slope := each.slope(axis)) is not None and slope.constant:
                (starts if slope.constant > 0 else stops).update(_read_by(each))
        (length,) = concrete([axis.extent], sizes)
        if length < 1 << 31:  # else no read limits the axis, and it has the whole range of a dtype
            yield from ((each, ("edges" if each in stops else "starts", length)) for each in starts)
            role = "shares" if starts & stops else "stops" if starts else "lengths"
            yield from ((each, (role, length)) for each in stops - starts)


def _read_by(index: Index) -> Iterator[Tensor]:
    """The tensors whose elements the index takes as they are, but for a clamp."""
    for monomial, factor in index.ordered:
        atom = monomial[0]
        if len(monomial) == 1 and abs(factor) == 1 and isinstance(atom, Clamp):
            yield from (each for part in atom.parts for each in _read_by(part))
        elif len(monomial) == 1 and abs(factor) == 1 and isinstance(atom, Opaque):
            node = atom.node.value if isinstance(atom.node, Cast) else atom.node
            if isinstance(node, Load) and node.dtype in dtypes.INTEGERS:
                yield node.source


def _in_role(role: str, length: int, shape: tuple[int, ...], dtype: str, seed: int) -> np.ndarray:
    generator, count = np.random.default_rng(seed), math.prod(shape)
    least, most = dtypes.RANGES[dtype]
    if role in ("edges", "starts", "stops"):  # one seed for all, so that each stop is the next start
        inner = np.random.default_rng(0).integers(0, length + 1, max(count - 1 - (role == "edges"), 0))
        edges = np.concatenate([[0], np.sort(inner), [length]])
        own = edges[-count:] if role == "stops" else edges[:count]
        return np.asarray(np.minimum(own, min(most, length)), dtype).reshape(shape)
    highest = {"index": length - 1, "row": length - 1, "lengths": length, "shares": 2 * length // count}[role]
    values = generator.integers(0, max(min(highest, most), 0), count, np.dtype(dtype), endpoint=True)
    if role == "index" and (outside := [each for each in (-1, length) if least <= each <= most]):
        strays = generator.integers(0, count, math.ceil(count * _STRAY) if count > 8 else 0)
        values[strays] = np.resize(outside, strays.size)
    return values.reshape(shape)
