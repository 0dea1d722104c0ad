"""Converters for the layers of a network."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, and_
from typing import Any

import numpy as np

from ... import ops
from ...errors import DefinitionError
from ...ir import algebra, dtypes
from ...ir.index import Index, flatten, product
from ...ir.reads import to_index
from ...language import expr, reducers
from ...language.expr import Expr, index_expr
from ...language.reduce_axes import reduce_axis
from ...language.tensor import Tensor, compute, constant
from ...ops.common import check_choice, check_stretches, checked_axis, clamped, described
from ...ops.windows import Window, check_images, per_axis, slides
from ..nodes import CONVERTERS, Converter, Node, as_dtype, converts, number, scaled, widened
from ..qdq import integer_convolution, integer_product
from ..values import of_sizes

_SIMPLE: dict[str, Converter] = {
    "GlobalAveragePool": lambda node: ops.global_avg_pool(node[0]),
    "GlobalMaxPool": lambda node: ops.global_max_pool(node[0]),
    "GlobalLpPool": lambda node: _norm(node[0], node.attribute("p"), lambda x: ops.sum(x, range(2, x.ndim), True)),
    "MatMul": lambda node: integer_product(node[0], node[1]) or ops.matmul(*node.alike()),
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
    is_transposed = bool(node.attribute("transB"))
    result = integer_product(a, b, is_transposed) or (ops.dense if is_transposed else ops.matmul)(a, b)
    result = scaled(result, node.attribute("alpha"))
    if c is None:
        return result
    check_stretches("the addend", c, result.extents)
    return result if beta == 0 else ops.add(result, scaled(c, beta))


def _geometry(node: Node, x: Tensor, kernel: Sequence[Any], fill: Any) -> tuple[Tensor, dict[str, Any]]:
    """The stride, dilation and padding, with `auto_pad` worked out.

    If the padding depends on the sizes, `x` comes back with a border of `fill`. None stands for no such number.
    """
    rank, rule = x.ndim - 2, node.attribute("auto_pad", "NOTSET")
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
        spans = [(k - 1) * dilation for k, dilation in zip(kernel, dilations, strict=True)]
        along = list(zip(x.extents[2:], spans, strides, strict=True))
        totals = [algebra.maximum(-algebra.mod(n - 1, stride) + span, 0) for n, span, stride in along]
        halves = [
            (algebra.floor_div(n, 2), algebra.ceil_div(n, 2))[:: 1 if rule == "SAME_UPPER" else -1] for n in totals
        ]
        if all(each.constant is not None for each in totals):
            pads = tuple(pair[side].offset for side in (0, 1) for pair in halves)
        elif fill is None:
            raise DefinitionError(f"auto_pad={rule} with a stride is supported here only for fixed sizes")
        else:
            reach = [algebra.floor_div(n - 1, stride) * stride + span + 1 for n, span, stride in along]
            x = _shifted_into(x, reach, [before for before, _ in halves], fill)
    return x, {"stride": strides, "dilation": dilations, "padding": pads}


def _shifted_into(x: Tensor, lengths: Sequence[Index], starts: Sequence[Index], fill: Any) -> Tensor:
    """Images of these lengths, in which `x` lies from these starts on.

    The starts are read from a tensor. As formulas in the sizes, they would make every later index far longer.
    """
    offsets = of_sizes(starts, [len(starts)])

    def element(n: Expr, c: Expr, *place: Expr) -> Expr:
        inner = [(at - offsets[axis], x.shape[2 + axis]) for axis, at in enumerate(place)]
        is_inside = reduce(and_, ((at >= 0) & (at < length) for at, length in inner))
        return expr.where(is_inside, x[(n, c, *(clamped(*each) for each in inner))], fill)

    return compute((*x.shape[:2], *map(index_expr, lengths)), element)


def convolution_of(node: Node, x: Tensor, w: Tensor, fill: Any) -> tuple[Tensor, dict[str, Any]]:
    if tuple(node.attribute("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise DefinitionError(f"its kernel_shape {node.attribute('kernel_shape')} is not that of {described(w)}")
    x, options = _geometry(node, x, w.shape[2:], fill)
    return x, {"groups": node.attribute("group"), **options}


@converts("Conv")
def _conv(node: Node) -> Tensor:
    (x, w, *_), bias = node.alike(), node.optional(2)
    x, options = convolution_of(node, x, w, 0)
    result = integer_convolution(x, w, options) or (ops.conv2d if x.ndim == 4 else ops.conv)(x, w, **options)
    return result if bias is None else ops.bias_add(result, bias)


def pooled(node: Node, x: Tensor, is_average: bool) -> Tensor:
    kernel, rule = node.attribute("kernel_shape"), node.attribute("auto_pad", "NOTSET")
    with_padding = is_average and bool(node.attribute("count_include_pad", 0))
    lowest = None if node.wants(1) else dtypes.reducer_identity("max", x.dtype)
    x, options = _geometry(node, x, kernel, (0 if with_padding else None) if is_average else lowest)
    options["ceil_mode"] = node.attribute("ceil_mode", 0) and not rule.startswith("SAME")  # whose shape is fixed
    if rule == "VALID" and options["ceil_mode"]:
        shapes = {ops.max_pool(x, kernel, **options | {"ceil_mode": each}).extents for each in (False, True)}
        if len(shapes) > 1:
            raise DefinitionError(
                "with auto_pad=VALID and ceil_mode, the standard's text and onnxruntime give different shapes, so the "
                "result is in dispute; drop auto_pad"
            )
    if not is_average:
        return (ops.max_pool2d if x.ndim == 4 else ops.max_pool)(x, kernel, **options)
    pool = ops.avg_pool2d if x.ndim == 4 else ops.avg_pool
    result = pool(x, kernel, count_include_pad=with_padding, **options)
    overhangs = result.extents != pool(x, kernel, **options | {"ceil_mode": False}).extents
    if with_padding and overhangs and max(options["dilation"]) > 1:
        raise DefinitionError(
            "with dilations, ceil_mode and count_include_pad, ONNX's test cases count what overhangs the padding "
            "and onnxruntime does not, so the result is in dispute; pad the input and drop ceil_mode"
        )
    return result


@converts("AveragePool")
def _average_pool(node: Node) -> Tensor:
    return pooled(node, node[0], is_average=True)


@converts("MaxPool")
def _max_pool(node: Node) -> list[Tensor]:
    maxima, by_columns = pooled(node, node[0], is_average=False), bool(node.attribute("storage_order"))
    return [maxima, _places_of(maxima, node[0], by_columns)] if node.wants(1) else [maxima]


def _norm(x: Tensor, p: float, summed: Callable[[Tensor], Tensor]) -> Tensor:
    """The p-th root of a sum of p-th powers."""
    if not p > 0:
        raise DefinitionError(f"its p is {p}, and must be above 0")
    total = summed(ops.power(ops.abs(widened(x)), number(p, widened(x))))
    return as_dtype(ops.power(total, number(1 / p, total)), x.dtype)


@converts("LpPool")
def _lp_pool(node: Node) -> Tensor:
    def sums(powers: Tensor) -> Tensor:
        kernel = node.attribute("kernel_shape")
        powers, options = _geometry(node, powers, kernel, 0)
        given = (options[key] for key in ("stride", "padding", "dilation"))
        window = Window(powers, slides(powers.extents[2:], tuple(kernel), *given, node.attribute("ceil_mode", 0)), 0)  # type: ignore[call-arg]
        shape = (*powers.shape[:2], *map(index_expr, window.extents))
        return compute(shape, lambda n, c, *at: reducers.sum(window.read(n, c, at), window.taps), loops=window.loops)

    return _norm(node[0], node.attribute("p"), sums)


@converts("LpNormalization")
def _lp_normalization(node: Node) -> Tensor:
    x = node[0]
    length = _norm(x, node.attribute("p"), lambda powers: ops.sum(powers, node.attribute("axis"), True))
    return ops.divide(x, ops.where(ops.equal(length, number(0, x)), number(1, x), length))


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


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return ops.cast(ops.one_hot(ops.argmax(x, axis), x.shape[axis], axis), x.dtype)


def softmax_over(operator: Callable[[Tensor, int], Tensor], x: Tensor, axis: int, opset: int) -> Tensor:
    axis = checked_axis(axis, x)
    if opset >= 13 or all(extent.constant == 1 for extent in x.extents[axis + 1 :]):
        return operator(x, axis)
    return ops.reshape(operator(ops.flatten(x, axis), 1), x.shape)  # before opset 13, over all the axes from `axis` on


@converts("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: Node) -> Tensor:
    operators: dict[str, Any] = {"Softmax": ops.softmax, "LogSoftmax": ops.log_softmax, "Hardmax": _hardmax}
    return softmax_over(operators[node.operator], node[0], node.attribute("axis"), node.version)


@converts("BatchNormalization")
def _batch_norm(node: Node) -> Tensor:
    if node.attribute("training_mode", 0) or any(node.outputs[1:]):
        raise DefinitionError("it is in training mode; export the model for inference")
    node.without_effect("momentum")  # it concerns training
    x = node[0]
    return ops.batch_norm(x, *(as_dtype(node[n], x.dtype) for n in range(1, 5)), node.attribute("epsilon"))


def _moments(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the distance from it, and one over the standard deviation."""
    mean = ops.mean(x, axes, True)
    centred = ops.subtract(x, mean)
    variance = ops.mean(ops.multiply(centred, centred), axes, True)
    return mean, centred, ops.divide(number(1, x), ops.sqrt(ops.add(variance, number(epsilon, x))))


def _check_stash_type(node: Node) -> None:
    if (code := node.attribute("stash_type", 1)) != 1:
        raise DefinitionError(f"stash_type={code} is not supported; use 1, which is float32")


@converts("RMSNormalization")
def _rms_norm(node: Node) -> Tensor:
    _check_stash_type(node)
    return as_dtype(ops.rms_norm(node[0], node[1], node.attribute("axis"), node.attribute("epsilon")), node[1].dtype)


@converts("GroupNormalization")
def _group_norm(node: Node) -> Tensor:
    _check_stash_type(node)
    (x, *given), groups = node.alike(), node.attribute("num_groups")
    if node.version < 21 and x.ndim > 1 and isinstance(x.shape[1], int) and groups > 0:  # one number for each group
        owners = constant(np.arange(x.shape[1]) * groups // x.shape[1])
        given = [ops.gather(each, owners) if each.shape == (groups,) else each for each in given]
    return ops.group_norm(x, groups, *given, node.attribute("epsilon"))


@converts("LayerNormalization")
def _layer_norm(node: Node) -> list[Tensor]:
    (x, scale, *_), axis, epsilon = node.alike(), node.attribute("axis"), node.attribute("epsilon")
    _check_stash_type(node)
    result = ops.layer_norm(x, scale, node.optional(2), axis, epsilon)
    if not any(node.outputs[1:]):
        return [result]
    mean, _, factor = _moments(x, range(checked_axis(axis, x), x.ndim), epsilon)
    return [result, ops.cast(mean, "float32"), ops.cast(factor, "float32")]


@converts("InstanceNormalization")
def _instance_norm(node: Node) -> Tensor:
    x, scale, bias = node.alike()
    check_images(x, None)
    if isinstance(x.shape[1], int) and x.shape[1]:
        return ops.group_norm(x, x.shape[1], scale, bias, node.attribute("epsilon"))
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
