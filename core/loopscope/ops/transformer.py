"""The parts of a transformer that relate the positions of a sequence to each other."""

import math
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir import algebra, dtypes
from ..language import expr, reducers
from ..language.expr import Expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor
from .common import (
    check_equal,
    check_flags,
    check_floats,
    check_numbers,
    check_one_dtype,
    check_stretches,
    described,
    stage,
    stretched,
    widened,
)
from .reductions import reduced

_LOOPS = ["n", "h", "i", "j"]


def _numpy_attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: Any, scale: float | None, causal: bool, softcap: float
) -> Any:
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = q @ k.swapaxes(2, 3) * (1 / math.sqrt(q.shape[3]) if scale is None else scale)
    scores = softcap * np.tanh(scores / softcap) if softcap else scores
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    scores = np.where(np.tri(q.shape[2], k.shape[2]) > 0, scores, -np.inf) if causal else scores
    top = scores.max(3, keepdims=True, initial=-np.inf)
    exps = np.exp(scores - np.where(top == -np.inf, 0, top))
    total = exps.sum(3, keepdims=True)
    return exps / np.where(total == 0, 1, total) @ v


def _head_of(q: Tensor, shared: Tensor, head: Expr) -> Expr:
    """Several heads of the queries may share one head of the keys and values."""
    ours, theirs = q.extents[1], shared.extents[1]
    times = algebra.exact_div(ours, theirs)
    if times is None or not times.constant:
        raise DefinitionError(f"the heads of {described(q)} must be a multiple of those of {described(shared)}")
    return head // times.constant


def attention_scores(q: Tensor, k: Tensor, mask: Tensor | None, scale: Any, causal: bool, softcap: float) -> Tensor:
    """How well each query matches each key, before the softmax. It is -inf where the query must not look."""
    extents, d = (*q.extents[:3], k.extents[2]), reduce_axis(q.shape[3], "k")
    if mask is not None:
        check_stretches("the mask", mask, extents)
    if scale is None and not isinstance(q.shape[3], int):
        scale = 1 / expr.sqrt(q.shape[3].astype(dtypes.computed_in(q.dtype)))
    scale = 1 / math.sqrt(max(q.shape[3], 1)) if scale is None else scale

    def product(n: Expr, h: Expr, i: Expr, j: Expr) -> Expr:
        return reducers.sum(widened(q[n, h, i, d]) * widened(k[n, _head_of(q, k, h), j, d]), axis=d)

    def score(*i: Expr) -> Expr:
        value = products[i] * scale
        value = softcap * expr.tanh(value / softcap) if softcap else value
        if mask is not None:
            given = stretched(mask, i)
            value = expr.where(given, value, -math.inf) if mask.dtype == "bool" else value + given.astype(value.dtype)
        return expr.where(i[3] <= i[2], value, -math.inf) if causal else value

    products = stage(extents, product, "products", _LOOPS)
    return stage(extents, score, "scores", _LOOPS)


def attention_weights(scores: Tensor) -> Tensor:
    """The softmax of each row, except that a row of -inf gives zeros."""

    def shift(i: Any, k: Any) -> Expr:
        return expr.maximum(reducers.max(scores[i], axis=k), float(dtypes.float_limits(scores.dtype).min))

    def factor(i: Any, k: Any) -> Expr:
        return 1 / expr.maximum(reducers.sum(exps[i], axis=k), 0.5)  # any other row has a term of 1

    top = reduced(scores, [3], shift, role="max")
    exps = stage(scores.extents, lambda *i: expr.exp(scores[i] - top[i[:3]]), "exp", _LOOPS)
    inverse = reduced(scores, [3], factor, role="factor")
    return stage(scores.extents, lambda *i: exps[i] * inverse[i[:3]], "weights", _LOOPS)


@operator(_numpy_attention)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    softcap: float = 0,
) -> Tensor:
    """`softmax(q @ k.T * scale + mask) @ v`: each query takes a mean of the values, weighted by how their keys match.

    The queries `q`, the keys `k` and the values `v` have the axes (sequence, head, position, feature). There may be
    fewer heads of keys and values, which neighbouring heads of queries then share. By default, `scale` is one over the
    root of the number of features.

    A `mask` of bools is True where a query may look, and one of floats is added. If `causal`, query `i` looks only at
    the keys up to `i`. A query that may look nowhere gives zeros. A `softcap` keeps the scores below it, by `tanh`.
    """
    check_floats(q, k, v)
    check_one_dtype(q, k, v)
    check_flags(causal=causal)
    check_numbers(softcap=softcap, scale=1 if scale is None else scale)
    fault = f"the queries {described(q)}, the keys {described(k)} and the values {described(v)} do not fit together"
    if {q.ndim, k.ndim, v.ndim} != {4}:
        raise DefinitionError(f"{fault}: each needs 4 axes")
    check_equal((*q.extents[::3], *k.extents[:3]), (*k.extents[::3], *v.extents[:3]), fault)
    weights, j = attention_weights(attention_scores(q, k, mask, scale, causal, softcap)), reduce_axis(k.shape[2], "k")

    def element(n: Expr, h: Expr, i: Expr, e: Expr) -> Expr:
        return reducers.sum(weights[n, h, i, j] * widened(v[n, _head_of(q, v, h), j, e]), axis=j).astype(q.dtype)

    return stage((*q.extents[:3], v.extents[3]), element, loops=_LOOPS)


def _numpy_rotary_embedding(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, interleaved: bool) -> Any:
    pairs, result = cos.shape[-1], x.copy()
    first = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., first] * sin + x[..., second] * cos
    return result


@operator(_numpy_rotary_embedding)
def rotary_embedding(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """Takes the features along the last axis as points in a plane, and turns each point by an angle.

    `cos` and `sin` have an element for each point, and broadcast along the other axes. With `m` points, point `j` is
    the features `j` and `j + m`, or if `interleaved`, `2 * j` and `2 * j + 1`. Any further features stay as they are.
    """
    check_floats(x, cos, sin)
    check_one_dtype(x, cos, sin)
    check_flags(interleaved=interleaved)
    pairs = cos.extents[-1].constant if cos.ndim else None
    if not x.ndim or not pairs or (x.extents[-1] - 2 * pairs).range[1] < 0:
        raise DefinitionError(f"{described(x)} needs two features for each angle of {described(cos)}")
    check_equal(sin.extents, cos.extents, f"{described(cos)} and {described(sin)} must have the same shape")
    check_stretches("the angles", cos, (*x.extents[:-1], cos.extents[-1]))

    def element(*i: Expr) -> Expr:
        def turned(point: Expr, partner: Expr, sign: int) -> Expr:
            c, s = (widened(stretched(each, (*i[:-1], point))) for each in (cos, sin))
            return (widened(x[i]) * c + sign * widened(x[(*i[:-1], partner)]) * s).astype(x.dtype)

        j = i[-1]
        if interleaved:
            value = expr.where(j % 2 < 1, turned(j // 2, j // 2 * 2 + 1, -1), turned(j // 2, j // 2 * 2, 1))
        else:
            value = expr.where(j < pairs, turned(j, j + pairs, -1), turned(j - pairs, j - pairs, 1))
        return value if x.extents[-1].constant == 2 * pairs else expr.where(j < 2 * pairs, value, x[i])

    return stage(x.extents, element)
