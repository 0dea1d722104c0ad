"""Converters for Attention and RotaryEmbedding."""

import math
from functools import reduce
from operator import and_
from typing import Any

from ... import ops
from ...errors import DefinitionError
from ...ir import algebra
from ...ir.index import as_index
from ...language.expr import Expr, index_expr
from ...language.tensor import Tensor, compute
from ...ops.common import described
from ...ops.transformer import attention_scores, attention_weights
from ..nodes import Node, as_dtype, converts, number
from ..sizes import reshaped, with_extents


def _by_heads(x: Tensor, heads: int | None) -> Tensor:
    """With the axes (sequence, head, position, feature)."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or heads < 0:
        raise DefinitionError(f"{described(x)} needs 4 axes, or else 3 and a number of heads")
    return ops.transpose(reshaped(x, [*x.extents[:2], as_index(heads), None]), (0, 2, 1, 3))


def _like(given: Tensor, result: Tensor) -> Tensor:
    if given.ndim == 4:
        return result
    sequences, heads, positions, features = result.shape
    return ops.reshape(ops.transpose(result, (0, 2, 1, 3)), (sequences, positions, heads * features))


def _visible(node: Node, q: Tensor, k: Tensor, past: Any) -> Tensor | None:
    """Which keys each query may look at, by their positions alone."""
    left, right = node.attribute("left_window_size", -1), node.attribute("right_window_size", -1)
    right, counts = 0 if node.attribute("is_causal") else right, node.optional(6)
    if max(left, right) < 0 and counts is None:
        return None

    def element(n: Expr, _: Expr, i: Expr, j: Expr) -> Expr:
        own = i + (past if counts is None else counts[n] - q.shape[2])
        tests = [j <= own + right] * (right >= 0) + [j >= own - left] * (left >= 0)
        return reduce(and_, tests if counts is None else [*tests, j < counts[n]])

    return compute((1 if counts is None else q.shape[0], 1, q.shape[2], k.shape[2]), element)


def _mask(given: Tensor | None, visible: Tensor | None, q: Tensor, k: Tensor) -> Tensor | None:
    if given is None:
        return visible
    given = given if given.dtype == "bool" else as_dtype(given, q.dtype)
    hidden = 0 if given.dtype == "bool" else -math.inf
    if given.ndim and given.extents[-1] != k.extents[2]:  # the keys that a short mask does not reach are hidden
        missing = algebra.maximum(k.extents[2] - given.extents[-1], 0)
        given = ops.pad(given, [*[(0, 0)] * (given.ndim - 1), (0, index_expr(missing))], hidden)
        given = with_extents(given, (*given.extents[:-1], k.extents[2]))
    return given if visible is None else ops.where(visible, given, number(hidden, given))


@converts("Attention")
def _attention(node: Node) -> list[Tensor]:
    node.without_effect("softmax_precision")  # it is computed in float32 at least
    q = _by_heads(node[0], node.attribute("q_num_heads"))
    k, v = (_by_heads(node[place], node.attribute("kv_num_heads")) for place in (1, 2))
    past: Any = 0
    if node.optional(4) is not None or node.optional(5) is not None:
        k, v, past = ops.concat([node[4], k], 2), ops.concat([node[5], v], 2), node[4].shape[2]
    mask = _mask(node.optional(3), _visible(node, q, k, past), q, k)
    scale, softcap, shown = node.attribute("scale"), node.attribute("softcap"), node.attribute("qk_matmul_output_mode")
    results = [_like(node[0], ops.attention(q, k, as_dtype(v, q.dtype), mask, scale, softcap=softcap)), k, v]
    if not node.wants(3):
        return results
    scores = attention_scores(q, k, mask if shown > 1 else None, scale, False, softcap if shown else 0)
    return [*results, ops.cast(attention_weights(scores) if shown == 3 else scores, q.dtype)]


@converts("RotaryEmbedding")
def _rotary_embedding(node: Node) -> Tensor:
    x, positions = _by_heads(node[0], node.attribute("num_heads")), node.optional(3)
    cos, sin = (each if positions is None else ops.gather(each, positions) for each in (node[1], node[2]))
    turned = node.attribute("rotary_embedding_dim") or x.shape[3]
    if cos.ndim != 3 or not isinstance(turned, int) or cos.extents[2] * 2 != as_index(turned):
        raise DefinitionError(f"{described(node[1])} needs an angle for every two of the {turned} features that turn")
    interleaved = bool(node.attribute("interleaved"))
    return _like(node[0], ops.rotary_embedding(x, ops.unsqueeze(cos, 1), ops.unsqueeze(sin, 1), interleaved))
