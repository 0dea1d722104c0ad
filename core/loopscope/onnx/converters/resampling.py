"""Converters for operators that change the size of an image or a signal."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ... import ops
from ...errors import DefinitionError
from ...ir.index import as_index
from ...language.tensor import Tensor, compute, constant
from ...ops.common import check_choice, checked_axes, checked_axis, described
from ...ops.resampling import intended
from ...ops.windows import check_images, per_axis
from ..nodes import Node, as_dtype, converts
from ..sizes import reshaped


@converts("Resize", "Upsample")
def _resize(node: Node) -> Tensor:
    x, mode = node[0], node.attribute("mode")
    if node.version < 11:
        scales = _for_all_axes(node.required(1, "scales"), range(x.ndim), [1] * x.ndim)
        return ops.resize(x, _grown(x, scales), mode, scales, "asymmetric", "floor")
    axes = checked_axes(tuple(node.attribute("axes") or range(x.ndim)), x)
    options = {
        "coordinates": node.attribute("coordinate_transformation_mode"),
        "rounding": node.attribute("nearest_mode"),
        "cubic_a": node.attribute("cubic_coeff_a"),
        "antialias": bool(node.attribute("antialias", 0)),
        "exclude_outside": bool(node.attribute("exclude_outside")),
        "fill": node.attribute("extrapolation_value"),
    }
    if options["coordinates"] == "tf_crop_and_resize" and (corners := node.values(1, "roi")):
        pairs = list(zip(corners[: len(axes)], corners[len(axes) :], strict=False))
        options["region"] = _for_all_axes(pairs, axes, [(0, 1)] * x.ndim)
    policy, sizes = node.attribute("keep_aspect_ratio_policy", "stretch"), node.values(3, "sizes")
    check_choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    if not sizes:
        scales = _for_all_axes(node.required(2, "scales"), axes, [1] * x.ndim)
        return ops.resize(x, _grown(x, scales), mode, scales, **options)
    shape = _for_all_axes(sizes, axes, x.shape)
    if policy == "stretch":
        return ops.resize(x, shape, mode, **options)
    if not all(isinstance(n, int) and n for axis in axes for n in (shape[axis], x.shape[axis])):
        raise DefinitionError(f"keep_aspect_ratio_policy={policy} is supported only for fixed sizes")
    scale = (min if policy == "not_larger" else max)(Fraction(shape[axis], x.shape[axis]) for axis in axes)
    shape = _for_all_axes([math.floor(scale * x.shape[axis] + Fraction(1, 2)) for axis in axes], axes, x.shape)
    return ops.resize(x, shape, mode, _for_all_axes([float(scale)] * len(axes), axes, [1] * x.ndim), **options)


def _for_all_axes(values: Sequence[Any], axes: Sequence[int], others: Sequence[Any]) -> list[Any]:
    if len(values) != len(axes):
        raise DefinitionError(f"it has {len(values)} scales or sizes for {len(axes)} axes")
    given = dict(zip(axes, values, strict=True))
    return [given.get(axis, other) for axis, other in enumerate(others)]


def _grown(x: Tensor, scales: Sequence[Any]) -> list[Any]:
    if not all(isinstance(each, int | float) and 0 < each < math.inf for each in scales):
        raise DefinitionError(f"its scales must be fixed positive numbers, not {tuple(scales)}")
    return [n * ratio.numerator // ratio.denominator for n, ratio in zip(x.shape, map(intended, scales), strict=True)]


@converts("GridSample")
def _grid_sample(node: Node) -> Tensor:
    mode, aligned = node.attribute("mode").removeprefix("bi"), bool(node.attribute("align_corners"))
    return ops.grid_sample(node[0], node[1], mode, node.attribute("padding_mode"), aligned)


@converts("DepthToSpace", "SpaceToDepth")
def _blocks(node: Node) -> Tensor:
    move = ops.depth_to_space if node.operator == "DepthToSpace" else ops.space_to_depth
    return move(node[0], node.attribute("blocksize"), node.attribute("mode", "DCR"))


@converts("ConvTranspose")
def _conv_transpose(node: Node) -> Tensor:
    (x, w, *_), bias, rule = node.alike(), node.optional(2), node.attribute("auto_pad")
    check_images(x, None)
    check_choice("auto_pad", rule, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    rank, wanted = x.ndim - 2, node.attribute("output_shape")
    kernel = per_axis("the kernel", w.shape[2:], rank)
    if tuple(node.attribute("kernel_shape", kernel)) != kernel:
        raise DefinitionError(f"its kernel_shape {node.attribute('kernel_shape')} is not that of {described(w)}")
    strides, dilations = (per_axis(n, tuple(node.attribute(n) or [1] * rank), rank) for n in ("strides", "dilations"))
    extras = list(per_axis("output_padding", tuple(node.attribute("output_padding") or [0] * rank), rank, 0))
    pads = list(per_axis("pads", tuple(node.attribute("pads") or [0] * 2 * rank), 2 * rank, 0))
    for axis in range(rank) if wanted or rule.startswith("SAME") else ():
        length, stride = x.shape[2 + axis], strides[axis]
        overhang = extras[axis] + (kernel[axis] - 1) * dilations[axis] + 1 - stride
        if wanted and (not isinstance(length, int) or len(wanted) < rank):
            raise DefinitionError(f"its output_shape {wanted} needs an input of fixed sizes, not {described(x)}")
        total = overhang + length * stride - wanted[axis - rank] if wanted else max(overhang, 0)
        extras[axis] += max(-total, 0)
        less, more = max(total, 0) // 2, max(total, 0) - max(total, 0) // 2
        pads[axis], pads[axis + rank] = (less, more) if rule == "SAME_UPPER" else (more, less)
    result = ops.conv_transpose(x, w, strides, pads, dilations, node.attribute("group"), extras)
    return result if bias is None else ops.bias_add(result, bias)


@converts("Col2Im")
def _col2im(node: Node) -> Tensor:
    """A transposed convolution whose filters each put one channel at one place of the block."""
    x, image, block = node[0], node.required(1, "image_shape"), node.required(2, "block_shape")
    rank = len(block)
    strides, dilations = (node.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads = node.attribute("pads") or [0] * 2 * rank
    if x.ndim != 3 or not all(isinstance(n, int) and n > 0 for n in (*image, *block, x.shape[1], *strides)):
        raise DefinitionError(f"it is supported for 3 axes and fixed sizes, not for {described(x)}")
    if {len(image), len(strides), len(dilations), len(pads) // 2} != {rank}:
        raise DefinitionError(f"its attributes do not all have {rank} axes")
    room = [image[a] + pads[a] + pads[a + rank] - (block[a] - 1) * dilations[a] - 1 for a in range(rank)]
    counts, extras = zip(*map(divmod, room, strides), strict=True)
    channels, taps = x.shape[1] // math.prod(block), math.prod(block)
    filters = constant(np.tile(np.eye(taps, dtype=x.dtype), (channels, 1)).reshape(-1, 1, *block))
    columns = reshaped(x, [*x.extents[:2], *(as_index(n + 1) for n in counts)])
    return ops.conv_transpose(columns, filters, strides, pads, dilations, channels, extras)


def _transformed(x: Tensor, length: Any, is_inverse: bool, is_onesided: bool) -> Tensor:
    """The Fourier transform along the last axis but one, as a product with a table of sines and cosines."""
    given, parts = x.shape[-2:]
    if not all(isinstance(n, int) and 0 < n <= 4096 for n in (length, given)) or parts not in (1, 2):
        raise DefinitionError(f"it is supported for fixed lengths up to 4096, not for {length} of {described(x)}")
    unit = np.eye(given)[:, None, :] * np.array([1, 1j])[:parts, None]
    if is_inverse:
        table = np.fft.irfft(unit, length)[..., None]
    else:
        spectrum = np.fft.fft(unit, length)[..., : length // 2 + 1 if is_onesided else length]
        table = np.stack([spectrum.real, spectrum.imag], -1)
    matrix = constant(table.reshape(given * parts, -1).astype("float64" if x.dtype == "float64" else "float32"))
    product = ops.matmul(as_dtype(ops.reshape(x, (*x.shape[:-2], given * parts)), matrix.dtype), matrix)
    return as_dtype(ops.reshape(product, (*x.shape[:-2], *table.shape[2:])), x.dtype)


@converts("DFT")
def _dft(node: Node) -> Tensor:
    x, is_inverse, is_onesided = node[0], node.attribute("inverse"), node.attribute("onesided")
    if is_inverse and not is_onesided:
        raise DefinitionError("the inverse is supported only for a one-sided spectrum, which is that of a real signal")
    axis = checked_axis(node.single(2, "axis", -2), x)
    order = [*(each for each in range(x.ndim - 1) if each != axis), axis, x.ndim - 1]
    usual = 2 * (x.shape[axis] - 1) if is_inverse else x.shape[axis]
    result = _transformed(ops.transpose(x, order), node.single(1, "dft_length", usual), is_inverse, is_onesided)
    return ops.transpose(result, np.argsort(order))


@converts("STFT")
def _stft(node: Node) -> Tensor:
    x, step, window = node[0], node.single(1, "frame_step"), node.optional(2)
    length = node.single(3, "frame_length", None if window is None else window.shape[0])
    if x.ndim != 3 or not all(isinstance(n, int) and n > 0 for n in (step, length)):
        raise DefinitionError(f"it needs 3 axes, and frames of a fixed step and length, not {described(x)}")
    shape = (x.shape[0], (x.shape[1] - length) // step + 1, length, x.shape[2])
    frames = compute(shape, lambda n, f, t, c: x[n, f * step + t, c] * (1 if window is None else window[t]))
    return _transformed(frames, length, False, node.attribute("onesided"))
