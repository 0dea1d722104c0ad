"""Converters for the layers of a network."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, and_
from typing import Any

import numpy as np

from .. import ops
from ..errors import DefinitionError
from ..ir.index import flatten, product
from ..ir.reads import to_index
from ..language import expr, reducers
from ..language.expr import Expr, index_expr
from ..language.reduce_axes import reduce_axis
from ..language.tensor import Tensor, compute, constant
from ..ops.common import check_choice, check_stretches, checked_axis, described
from ..ops.windows import check_images, per_axis, slides
from .arithmetic import scaled
from .nodes import CONVERTERS, Converter, Node, converts, number

_SIMPLE: dict[str, Converter] = {
    "GlobalAveragePool": lambda node: ops.global_avg_pool(node[0]),
    "GlobalMaxPool": lambda node: ops.global_max_pool(node[0]),
    "LRN": lambda node: ops.lrn(node[0], *map(node.attribute, ("size", "alpha", "beta", "bias"))),
}
CONVERTERS.update(_SIMPLE)


@converts("Gemm")
def _gemm(node: Node) -> Tensor:
    (a, b, *_), c, beta = node.alike(), node.optional(2), node.attribute("beta")
    if b.ndim != 2 or not (a.ndim == 2 or (a.ndim and node.version >= 29)):
        raise DefinitionError(f"it multiplies matrices, not {described(a)} and {described(b)}")
    if node.attribute("transA") and a.ndim > 1:
        a = ops.transpose(a, (*range(a.ndim - 2), -1, -2))
    result = scaled((ops.dense if node.attribute("transB") else ops.matmul)(a, b), node.attribute("alpha"))
    if c is None:
        return result
    check_stretches("the addend", c, result.extents)
    return result if beta == 0 else ops.add(result, scaled(c, beta))


def _geometry(node: Node, kernel: Sequence[Any]) -> dict[str, Any]:
    """The stride, dilation and padding, with `auto_pad` worked out."""
    x, rank, rule = node[0], node[0].ndim - 2, node.attribute("auto_pad")
    check_images(x, None)
    check_choice("auto_pad", rule, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    kernel, strides, dilations = (
        per_axis(name, tuple(given or [1] * rank), rank)
        for name, given in (("the kernel", kernel), *((n, node.attribute(n)) for n in ("strides", "dilations")))
    )
    pads = per_axis("pads", tuple(node.attribute("pads") or [0] * 2 * rank), 2 * rank, 0)
    if rule != "NOTSET" and any(pads):
        raise DefinitionError(f"it has both pads and auto_pad={rule}; keep one")
    if rule.startswith("SAME"):
        totals = []
        for length, k, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True):
            if stride > 1 and not isinstance(length, int):
                raise DefinitionError(f"auto_pad={rule} with a stride depends on the size {length}; fix it with sizes=")
            totals.append(max((k - 1) * dilation - ((length - 1) % stride if stride > 1 else 0), 0))
        less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
        pads = tuple(less + more if rule == "SAME_UPPER" else more + less)
    return {"stride": strides, "dilation": dilations, "padding": pads}


def conv_options(node: Node, w: Tensor) -> dict[str, Any]:
    if tuple(node.attribute("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise DefinitionError(f"its kernel_shape {node.attribute('kernel_shape')} is not that of {described(w)}")
    return {"groups": node.attribute("group"), **_geometry(node, w.shape[2:])}


@converts("Conv")
def _conv(node: Node) -> Tensor:
    (x, w, *_), bias = node.alike(), node.optional(2)
    result = (ops.conv2d if x.ndim == 4 else ops.conv)(x, w, **conv_options(node, w))
    return result if bias is None else ops.bias_add(result, bias)


@converts("MaxPool", "AveragePool")
def _pool(node: Node) -> Tensor | list[Tensor]:
    x, kernel = node[0], node.attribute("kernel_shape")
    options, rule = _geometry(node, kernel), node.attribute("auto_pad")
    options["ceil_mode"] = node.attribute("ceil_mode", 0) and not rule.startswith("SAME")  # whose shape is fixed
    if rule == "VALID" and options["ceil_mode"]:
        shapes = {ops.max_pool(x, kernel, **options | {"ceil_mode": each}).extents for each in (False, True)}
        if len(shapes) > 1:
            raise DefinitionError(
                "with auto_pad=VALID and ceil_mode, the standard's text and onnxruntime give different shapes, so the "
                "result is in dispute; drop auto_pad"
            )
    if node.operator == "AveragePool":
        pool = ops.avg_pool2d if x.ndim == 4 else ops.avg_pool
        with_padding = node.attribute("count_include_pad")
        result = pool(x, kernel, count_include_pad=with_padding, **options)
        overhangs = result.extents != pool(x, kernel, **options | {"ceil_mode": False}).extents
        if with_padding and overhangs and max(options["dilation"]) > 1:
            raise DefinitionError(
                "with dilations, ceil_mode and count_include_pad, ONNX's test cases count what overhangs the padding "
                "and onnxruntime does not, so the result is in dispute; pad the input and drop ceil_mode"
            )
        return result
    maxima, by_columns = (
        (ops.max_pool2d if x.ndim == 4 else ops.max_pool)(x, kernel, **options),
        node.attribute("storage_order"),
    )
    return [maxima, _places_of(maxima, x, bool(by_columns))] if node.wants(1) else maxima


def _places_of(maxima: Tensor, x: Tensor, by_columns: bool) -> Tensor:
    """The offset in `x` of the first element of each window that is its maximum."""
    assert maxima.tag is not None
    given = maxima.tag.attributes
    along = slides(x.extents[2:], *(given[key] for key in ("kernel", "stride", "padding", "dilation", "ceil_mode")))
    taps, lengths, last = (
        [reduce_axis(each.kernel) for each in along],
        x.shape[2:],
        index_expr(product(x.extents[2:])) - 1,
    )

    def element(*i: Expr) -> Expr:
        place = [at * s.stride + tap * s.dilation - s.before for at, tap, s in zip(i[2:], taps, along, strict=True)]
        inside = reduce(and_, ((at >= 0) & (at < n) for at, n in zip(place, lengths, strict=True)))
        offset = index_expr(flatten([to_index(at.node) for at in place], x.extents[2:]))
        first = reducers.min(expr.where(inside, expr.where(x[(*i[:2], *place)] == maxima[i], offset, last), last), taps)
        if by_columns:
            places = [first // math.prod(lengths[axis + 1 :]) % n for axis, n in enumerate(lengths)]
            first = reduce(add, (at * math.prod(lengths[:axis]) for axis, at in enumerate(places)))
        return expr.as_expr(first + (i[0] * x.shape[1] + i[1]) * (last + 1))

    return compute(maxima.shape, element)


@converts("Softmax", "LogSoftmax")
def _softmax(node: Node) -> Tensor:
    x, operator = node[0], ops.softmax if node.operator == "Softmax" else ops.log_softmax
    axis = checked_axis(node.attribute("axis"), x)
    if node.version >= 13 or all(extent.constant == 1 for extent in x.extents[axis + 1 :]):
        return operator(x, axis)
    return ops.reshape(operator(ops.flatten(x, axis)), x.shape)  # before opset 13, over all the axes from `axis` on


@converts("BatchNormalization")
def _batch_norm(node: Node) -> Tensor:
    if node.attribute("training_mode", 0) or any(node.outputs[1:]):
        raise DefinitionError("it is in training mode; export the model for inference")
    node.without_effect("momentum")  # it concerns training
    x = node[0]
    given = (each if each.dtype == x.dtype else ops.cast(each, x.dtype) for each in (node[n] for n in range(1, 5)))
    return ops.batch_norm(x, *given, node.attribute("epsilon"))


def _moments(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the distance from it, and one over the standard deviation."""
    mean = ops.mean(x, axes, True)
    centred = ops.subtract(x, mean)
    variance = ops.mean(ops.multiply(centred, centred), axes, True)
    return mean, centred, ops.divide(number(1, x), ops.sqrt(ops.add(variance, number(epsilon, x))))


@converts("LayerNormalization")
def _layer_norm(node: Node) -> list[Tensor]:
    (x, scale, *_), axis, epsilon = node.alike(), node.attribute("axis"), node.attribute("epsilon")
    if node.attribute("stash_type") != 1:
        raise DefinitionError(f"stash_type={node.attribute('stash_type')} is not supported; use 1, which is float32")
    result = ops.layer_norm(x, scale, node.optional(2), axis, epsilon)
    if not any(node.outputs[1:]):
        return [result]
    mean, _, factor = _moments(x, range(checked_axis(axis, x), x.ndim), epsilon)
    return [result, ops.cast(mean, "float32"), ops.cast(factor, "float32")]


@converts("InstanceNormalization")
def _instance_norm(node: Node) -> Tensor:
    x, scale, bias = node.alike()
    check_images(x, None)
    _, centred, factor = _moments(x, range(2, x.ndim), node.attribute("epsilon"))
    along = ops.reshape(scale, (x.shape[1], *[1] * (x.ndim - 2)))
    return ops.bias_add(ops.multiply(ops.multiply(centred, factor), along), bias)


@converts("Dropout")
def _dropout(node: Node) -> list[Tensor]:
    x = node[0]
    if node.single(2, "training_mode", False) and node.single(1, "ratio", 0.5):
        raise DefinitionError("it is in training mode; export the model for inference")
    node.without_effect("ratio", "seed")  # they concern training
    kept = constant(np.ones((), "bool" if node.version >= 10 else x.dtype))
    return [x, ops.broadcast_to(kept, x.shape)] if node.wants(1) else [x]
