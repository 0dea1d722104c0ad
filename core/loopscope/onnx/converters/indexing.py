"""Converters for operators that read or write at positions which are data, and for sequences of tensors."""

import itertools
from operator import floordiv, truediv
from typing import Any

from ... import ops
from ...errors import DefinitionError
from ...ir import dtypes
from ...language import expr
from ...language.expr import Expr
from ...language.scatters import scatter
from ...language.tensor import Tensor, compute
from ...ops.common import check_choice, check_equal, checked_axis, clamped, described, replaced
from ...ops.elementwise import mapped
from ..model_file import dtype_of
from ..nodes import Node, TensorList, as_dtype, converts, number, part

_COMBINES = {"none": "last", "add": "sum", "mean": "sum", "mul": "prod", "max": "max", "min": "min"}


@converts("Gather")
def _gather(node: Node) -> Tensor:
    x, indices = node[0], node[1]
    axis = checked_axis(node.attribute("axis"), x)
    length = x.extents[axis].constant
    if indices.data is not None and length is not None and ((indices.data < -length) | (indices.data >= length)).any():
        raise DefinitionError(f"an index lies outside {described(x)}")
    if indices.data is not None and not indices.ndim and indices.dtype in dtypes.INTEGERS and length is not None:
        return part(x, axis, int(indices.data) % length)
    return ops.gather(x, indices, axis)


@converts("GatherElements")
def _gather_elements(node: Node) -> Tensor:
    return ops.gather_elements(node[0], node[1], node.attribute("axis"))


@converts("GatherND")
def _gather_nd(node: Node) -> Tensor:
    return ops.gather_nd(node[0], node[1], node.attribute("batch_dims", 0))


@converts("Scatter", "ScatterElements", "ScatterND")
def _scatter(node: Node) -> Tensor:
    x, indices, updates, reduction = node[0], node[1], node[2], node.attribute("reduction", "none")
    check_choice("reduction", reduction, *_COMBINES)

    def scattered(start: Tensor, values: Tensor) -> Tensor:
        if node.operator == "ScatterND":
            return ops.scatter_nd(start, indices, values, _COMBINES[reduction])
        return ops.scatter_elements(start, indices, values, node.attribute("axis"), _COMBINES[reduction])

    if reduction != "mean":
        return scattered(x, updates)
    counts = scattered(*(ops.broadcast_to(number(1, x), each.shape) for each in (x, updates)))
    return mapped(truediv if x.dtype in dtypes.FLOATS else floordiv, scattered(x, updates), counts)


@converts("TensorScatter")
def _tensor_scatter(node: Node) -> Tensor:
    cache, update, starts, mode = node[0], node[1], node.optional(2), node.attribute("mode")
    axis = checked_axis(node.attribute("axis"), cache)
    check_choice("mode", mode, "linear", "circular")
    fault = f"{described(update)} may differ from {described(cache)} only along axis {axis}"
    check_equal(replaced(update.extents, axis, cache.extents[axis]), cache.extents, fault)

    def point(*i: Expr) -> tuple[Expr, ...]:
        place = i[axis].astype("int64") + (0 if starts is None else starts[i[0]])
        return (*replaced(i, axis, place % cache.shape[axis] if mode == "circular" else place), update[i])

    return scatter(cache.shape, update.shape, point, "last", cache)


@converts("OneHot")
def _one_hot(node: Node) -> Tensor:
    depth, values = node.single(1, "depth"), node[2]
    indices = as_dtype(node[0], "int64")
    if node.version < 11:  # in which a negative index marks nothing
        indices = compute(indices.shape, lambda *i, given=indices: expr.where(given[i] < 0, 2**62, given[i]))
    hot = ops.one_hot(indices, depth if isinstance(depth, Expr) else int(depth), node.attribute("axis"))
    return ops.where(hot, part(values, 0, 1), part(values, 0, 0))


@converts("Trilu")
def _trilu(node: Node) -> Tensor:
    return ops.triangle(node[0], node.single(1, "k", 0), bool(node.attribute("upper")))


@converts("EyeLike")
def _eye_like(node: Node) -> Tensor:
    code, diagonal = node.attribute("dtype"), node.attribute("k")
    dtype = node[0].dtype if code is None else dtype_of(code, "its result")
    return compute(node[0].shape, lambda i, j: (j - i == diagonal).astype(dtype))


@converts("TopK")
def _top_k(node: Node) -> list[Tensor]:
    node.without_effect("sorted")  # any order is right if it is 0
    axis = node.attribute("axis")
    places = ops.top_k(node[0], node.single(1, "k"), axis, bool(node.attribute("largest", 1)))
    return [ops.gather_elements(node[0], places, axis), places]


@converts("ReverseSequence")
def _reverse_sequence(node: Node) -> Tensor:
    time, batch = (checked_axis(node.attribute(name), node[0]) for name in ("time_axis", "batch_axis"))
    return reversed_sequences(node[0], node[1], time, batch)


def reversed_sequences(x: Tensor, lengths: Tensor, time: int, batch: int) -> Tensor:
    """The first `lengths` steps of each sequence backwards, and the others as they are."""
    check_equal(lengths.extents, [x.extents[batch]], f"{described(lengths)} needs a length for each sequence")

    def element(*i: Expr) -> Expr:
        length = lengths[i[batch]].astype("int64")
        return x[replaced(i, time, clamped(expr.where(length > i[time], length - 1 - i[time], i[time]), x.shape[time]))]

    return compute(x.shape, element)


@converts("SequenceConstruct", "SequenceEmpty")
def _sequence(node: Node) -> TensorList:
    node.without_effect("dtype")
    return TensorList(tuple(node.alike()))


def _position(node: Node, place: int, count: int) -> int:
    position = node.single(place, "position", count)
    if not isinstance(position, int) or not -count <= position <= count:
        raise DefinitionError(f"a sequence of {count} tensors has no position {position}")
    return position


@converts("SequenceAt")
def _sequence_at(node: Node) -> Tensor:
    tensors = node.sequence(0)
    if (position := _position(node, 1, len(tensors))) == len(tensors):
        raise DefinitionError(f"a sequence of {len(tensors)} tensors has no position {position}")
    return tensors[position]


@converts("SequenceInsert")
def _sequence_insert(node: Node) -> TensorList:
    tensors = node.sequence(0)
    position = _position(node, 2, len(tensors))
    return TensorList((*tensors[:position], node[1], *tensors[position:]))


@converts("ConcatFromSequence")
def _concat_from_sequence(node: Node) -> Tensor:
    axis, is_stacked = node.attribute("axis"), node.attribute("new_axis")
    return ops.concat([ops.unsqueeze(each, axis) if is_stacked else each for each in node.sequence(0)], axis)


@converts("SplitToSequence")
def _split_to_sequence(node: Node) -> TensorList:
    x, keeps, given = node[0], node.attribute("keepdims"), node.optional(1)
    axis = checked_axis(node.attribute("axis"), x)
    lengths: list[Any] = node.values(1, "split") or [1]
    if given is None or not given.ndim:
        if not isinstance(x.shape[axis], int) or not isinstance(lengths[0], int) or lengths[0] < 1:
            raise DefinitionError(f"the number of parts of {described(x)} depends on its sizes")
        lengths *= -(-x.shape[axis] // lengths[0])
    ends = list(itertools.accumulate(lengths))
    parts = [ops.slice(x, [end - n], [end], [axis]) for n, end in zip(lengths, ends, strict=True)]
    return TensorList(tuple(ops.squeeze(each, axis) if given is None and not keeps else each for each in parts))
