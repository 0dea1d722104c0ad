"""Softmax, and the layers that normalize their input."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..api import Schedule
from ..auto.rules import cpu, gpu
from ..auto.rules.call import Call
from ..errors import DefinitionError
from ..ir.index import as_index, product
from ..language import expr, reducers
from ..language.expr import Expr, index_expr, promoted
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import (
    check_equal,
    check_floats,
    check_numbers,
    check_one_dtype,
    check_shape,
    check_stretches,
    checked_axis,
    described,
    is_whole,
    log1p,
    stage,
    stretched,
    widened,
)
from .reductions import reduced, without


def _numpy_log_softmax(x: np.ndarray, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _numpy_softmax(x: np.ndarray, axis: int) -> Any:
    exps = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return exps / exps.sum(axis, keepdims=True)


@operator(_numpy_softmax)
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """`exp(x)`, scaled so that it sums to 1 along an axis. Its inner stages are `max`, `exp` and `sum`."""
    check_floats(x)
    along = [checked_axis(axis, x)]
    top = reduced(x, along, lambda i, k: reducers.max(x[i], axis=k), role="max")
    exps = stage(x.extents, lambda *i: expr.exp(widened(x[i]) - top[without(i, along)]), "exp")
    total = reduced(x, along, lambda i, k: reducers.sum(exps[i], axis=k), role="sum")
    return stage(x.extents, lambda *i: (exps[i] * (1 / total[without(i, along)])).astype(x.dtype))


@operator(_numpy_log_softmax)
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`. It stays accurate where the softmax itself would round to 0."""
    check_floats(x)
    along = [checked_axis(axis, x)]
    top = reduced(x, along, lambda i, k: reducers.max(x[i], axis=k), role="max")

    def shifted(i: Any) -> Expr:
        return widened(x[i]) - top[without(i, along)]

    # The largest element's 1 is kept out of the sum, where it would swallow the small terms.
    ties = reduced(
        x, along, lambda i, k: reducers.sum(shifted(i) == 0, axis=k, dtype=shifted(i).dtype) - 1, role="ties"
    )

    def log_total(i: Any, k: Any) -> Expr:
        return log1p(
            reducers.sum(expr.where(shifted(i) == 0, 0, expr.exp(shifted(i))), axis=k) + ties[without(i, along)]
        )

    total = reduced(x, along, log_total, role="sum")
    return stage(x.extents, lambda *i: (shifted(i) - total[without(i, along)]).astype(x.dtype))


def _numpy_layer_norm(x: np.ndarray, scale: np.ndarray, bias: np.ndarray | None, axis: int, epsilon: float) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    result = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon) * scale
    return result if bias is None else result + bias


@operator(_numpy_layer_norm)
def layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None = None, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
    """Normalizes `x` to a mean of 0 and a variance of 1, multiplies by `scale`, and adds `bias`.

    The mean and the variance are taken over `axis` and all later axes. `epsilon` is added to the variance.
    """
    check_floats(x, scale, bias)
    check_numbers(epsilon=epsilon)
    along = range(checked_axis(axis, x), x.ndim)
    check_stretches("the scale", scale, x.extents)
    check_stretches("the bias", bias or scale, x.extents)
    count = index_expr(product(x.extents[along.start :]))
    dtype = reduce(promoted, (each.dtype for each in (x, scale, bias or scale)))
    mean = reduced(x, along, lambda i, k: reducers.sum(widened(x[i]), axis=k) / count, role="mean")

    def centred(i: Any) -> Expr:
        return widened(x[i]) - mean[without(i, along)]

    def inverse_deviation(i: Any, k: Any) -> Expr:
        return 1 / expr.sqrt(reducers.sum(centred(i) * centred(i), axis=k) / count + epsilon)

    factor = reduced(x, along, inverse_deviation, role="factor")

    def element(*i: Expr) -> Expr:
        scaled = centred(i) * factor[without(i, along)] * stretched(scale, i)
        return (scaled if bias is None else scaled + stretched(bias, i)).astype(dtype)

    return stage(x.extents, element)


def _numpy_rms_norm(x: np.ndarray, scale: np.ndarray, axis: int, epsilon: float) -> Any:
    return x / np.sqrt((x * x).mean(tuple(range(axis % x.ndim, x.ndim)), keepdims=True) + epsilon) * scale


@operator(_numpy_rms_norm)
def rms_norm(x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
    """Divides `x` by the root of its mean square, and multiplies by `scale`.

    The mean is taken over `axis` and all later axes, and `epsilon` is added to it.
    """
    check_floats(x, scale)
    check_numbers(epsilon=epsilon)
    along = range(checked_axis(axis, x), x.ndim)
    check_stretches("the scale", scale, x.extents)
    count, dtype = index_expr(product(x.extents[along.start :])), promoted(x.dtype, scale.dtype)

    def inverse_root(i: Any, k: Any) -> Expr:
        return 1 / expr.sqrt(reducers.sum(widened(x[i]) * widened(x[i]), axis=k) / count + epsilon)

    factor = reduced(x, along, inverse_root, role="factor")
    return stage(x.extents, lambda *i: (x[i] * factor[without(i, along)] * stretched(scale, i)).astype(dtype))


def _numpy_group_norm(x: np.ndarray, groups: int, scale: np.ndarray, bias: np.ndarray, epsilon: float) -> Any:
    rows = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    normal = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + epsilon)
    along = (slice(None), *[None] * (x.ndim - 2))
    return normal.reshape(x.shape) * scale[along] + bias[along]


@operator(_numpy_group_norm)
def group_norm(x: Tensor, groups: int, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    """Divides the channels of each image into `groups`, and normalizes each group to a mean of 0 and a variance of 1.

    It then multiplies by `scale` and adds `bias`, which have one element for each channel. The channels are axis 1.
    """
    check_floats(x, scale, bias)
    check_one_dtype(x, scale, bias)
    check_numbers(epsilon=epsilon)
    channels = x.extents[1].constant if x.ndim > 1 else None
    if not is_whole(groups) or groups < 1 or not channels or channels % groups:
        raise DefinitionError(f"axis 1 of {described(x)} must have a fixed length that divides into {groups!r} groups")
    check_shape("the scale", scale, x.extents[1:2])
    check_shape("the bias", bias, x.extents[1:2])
    size, extents = channels // groups, (x.extents[0], as_index(groups))

    def group_mean(term: Callable[[Expr], Expr], n: Expr, g: Expr) -> Expr:
        axes = [reduce_axis(length, f"k{place}") for place, length in enumerate((size, *x.shape[2:]))]
        value = widened(x[(n, g * size + axes[0], *axes[1:])])
        return reducers.sum(term(value), axis=axes) / index_expr(product(x.extents[2:]) * size)

    def inverse_deviation(n: Expr, g: Expr) -> Expr:
        return 1 / expr.sqrt(group_mean(lambda value: (value - mean[n, g]) * (value - mean[n, g]), n, g) + epsilon)

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        normal = (x[(n, c, *place)] - mean[n, c // size]) * factor[n, c // size]
        return (normal * scale[c] + bias[c]).astype(x.dtype)

    mean = stage(extents, lambda n, g: group_mean(lambda value: value, n, g), "mean", ["n", "g"])
    factor = stage(extents, inverse_deviation, "factor", ["n", "g"])
    return stage(x.extents, element)


@rms_norm.implementation("cpu", priority=10)
@layer_norm.implementation("cpu", priority=10)
@log_softmax.implementation("cpu", priority=10)
@softmax.implementation("cpu", priority=10)
def row_by_row(s: Schedule, call: Call) -> Schedule:
    """All stages take their turn on a row while it is in cache, so memory is read once and written once."""
    return cpu.blocks(s, call)


@rms_norm.implementation("gpu", priority=10, when=gpu.has_long_rows)
@layer_norm.implementation("gpu", priority=10, when=gpu.has_long_rows)
@log_softmax.implementation("gpu", priority=10, when=gpu.has_long_rows)
@softmax.implementation("gpu", priority=10, when=gpu.has_long_rows)
def block_for_each_row(s: Schedule, call: Call) -> Schedule:
    """One launch, in which the threads of a block reduce a row together."""
    return gpu.row_blocks(s, call)


def _numpy_batch_norm(x: np.ndarray, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float) -> Any:
    along = (slice(None), *[None] * (x.ndim - 2))
    return (x - mean[along]) / np.sqrt(variance[along] + epsilon) * scale[along] + bias[along]


@operator(_numpy_batch_norm)
def batch_norm(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float = 1e-5) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, as a trained network computes it.

    `scale`, `bias`, `mean` and `variance` have one element for each channel, and the channels lie along axis 1.
    """
    check_floats(x, scale, bias, mean, variance)
    check_numbers(epsilon=epsilon)
    for role, each in (("scale", scale), ("bias", bias), ("mean", mean), ("variance", variance)):
        fault = f"the {role} {described(each)} needs one element for each channel of {described(x)}"
        if x.ndim < 2:
            raise DefinitionError(fault)
        check_equal(each.extents, x.extents[1:2], fault)
    factor = stage(scale.extents, lambda c: scale[c] / expr.sqrt(variance[c] + epsilon), "factor", ["c"])
    return stage(x.extents, lambda *i: (x[i] - mean[i[1]]) * factor[i[1]] + bias[i[1]])
