"""Example computations and good schedules for them, for the gallery and the benchmarks."""

from typing import Any

import numpy as np

import loopscope as ls
from loopscope import Schedule, Tensor, ops

ATTENTION_ROWS = 32


def matmul(rows: int, columns: int, depth: int) -> Tensor:
    return ops.matmul(ls.placeholder((rows, depth), name="A"), ls.placeholder((depth, columns), name="B"), name="C")


def _register_tiles(s: Schedule, stage: str) -> Schedule:
    """Tiles of 6 rows by 2 vectors: 12 accumulators, which leaves 4 of 16 registers for the operands."""
    s = s.split(stage, "i", 96, into=("ib", "im")).split(stage, "im", 6, into=("io", "ii"))
    return s.split(stage, "j", 2 * ls.target().lanes(), into=("jo", "ji"))


def tuned_matmul(s: Schedule) -> Schedule:
    s = _register_tiles(s, "C").split("C", "k", 4, into=("ko", "ki"))
    s = s.reorder("C", "ib", "jo", "io", "ko", "ki", "ii", "ji").pack("C", "B").cache_write("C", at="io")
    return s.unroll("C", "ki").unroll("C", "ii").vectorize("C", "ji").parallel("C", "ib")


def dense_layer(rows: int, columns: int, depth: int) -> Tensor:
    bias = ls.placeholder((columns,), name="bias")
    return ops.relu(ops.bias_add(matmul(rows, columns, depth), bias, name="biased"), name="Y")


def tuned_dense_layer(s: Schedule) -> Schedule:
    """The product is computed one register tile at a time, inside the loops of the result."""
    s = _register_tiles(s.inline("biased"), "Y").reorder("Y", "ib", "jo", "io", "ii", "ji")
    s = s.unroll("Y", "ii").vectorize("Y", "ji").parallel("Y", "ib").compute_at("C", "Y", "io")
    s = s.split("C", "k", 4, into=("ko", "ki")).reorder("C", "ko", "ki", "i", "j").pack("C", "B")
    return s.unroll("C", "ki").unroll("C", "i").vectorize("C", "j")


def chained_reshapes(n: int, c: int, h: int, w: int) -> Tensor:
    X = ls.placeholder((n, c, h, w), name="X")
    return ops.reshape(ops.reshape(X, (n, 1, c, h, w), name="Y"), (n, c, h, w), name="Z")


def tuned_reshapes(s: Schedule) -> Schedule:
    return s.inline("Y").fuse("Z", *s.loops("Z"), into="i").vectorize("Z", "i")


def blur(height: int, width: int) -> Tensor:
    image = ls.placeholder((height + 2, width + 2), name="image")
    rows = ls.compute((height + 2, width), lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) / 3, "rows")
    return ls.compute((height, width), lambda y, x: (rows[y, x] + rows[y + 1, x] + rows[y + 2, x]) / 3, "blurred")


def transpose(rows: int, columns: int) -> Tensor:
    return ops.transpose(ls.placeholder((rows, columns), name="A"), name="T")


def row_sums(rows: int, columns: int) -> Tensor:
    A, k = ls.placeholder((rows, columns), name="A"), ls.reduce_axis(columns, name="k")
    return ls.compute((rows,), lambda i: ls.sum(A[i, k], axis=k), name="S")


def elementwise_chain(length: int) -> Tensor:
    X = ls.placeholder((length,), name="X")
    scaled = ls.compute((length,), lambda i: X[i] * 1.5 + 0.25, name="scaled")
    clipped = ops.relu(scaled, name="clipped")
    return ls.compute((length,), lambda i: clipped[i] * clipped[i] - X[i], name="Y")


def softmax(rows: int, columns: int) -> Tensor:
    X, k = ls.placeholder((rows, columns), name="X"), ls.reduce_axis(columns, name="k")
    top = ls.compute((rows,), lambda i: ls.max(X[i, k], axis=k), name="top")
    weights = ls.compute((rows, columns), lambda i, j: ls.exp(X[i, j] - top[i]), name="weights")
    total = ls.compute((rows,), lambda i: ls.sum(weights[i, k], axis=k), name="total")
    return ls.compute((rows, columns), lambda i, j: weights[i, j] / total[i], name="P")


def attention(length: int, width: int) -> Tensor:
    return attention_of(*(ls.placeholder((length, width), name=name) for name in "QKV"))


def attention_of(Q: Tensor, K: Tensor, V: Tensor) -> Tensor:
    length, width = Q.shape
    d, k = ls.reduce_axis(width, name="d"), ls.reduce_axis(length, name="k")
    scores = ls.compute((length, length), lambda i, j: ls.sum(Q[i, d] * K[j, d], axis=d) * width**-0.5, name="scores")
    top = ls.compute((length,), lambda i: ls.max(scores[i, k], axis=k), name="top")
    weights = ls.compute((length, length), lambda i, j: ls.exp(scores[i, j] - top[i]), name="weights")
    total = ls.compute((length,), lambda i: ls.sum(weights[i, k], axis=k), name="total")
    return ls.compute((length, width), lambda i, j: ls.sum(weights[i, k] * V[k, j], axis=k) / total[i], name="O")


def tuned_attention(s: Schedule) -> Schedule:
    """One block of rows at a time, so that the scores never leave the cache."""
    lanes = ls.target().lanes()
    s = s.split("O", "i", ATTENTION_ROWS, into=("block", "i")).parallel("O", "block")
    for stage in ("total", "weights", "top", "scores"):
        s = s.compute_at(stage, "O", "block")
    for stage, inner in (("scores", "d"), ("O", "k")):
        s = s.split(stage, "i", 4, into=("io", "ii")).split(stage, "j", 2 * lanes, into=("jo", "ji"))
        s = s.reorder(stage, "jo", "io", inner, "ii", "ji").cache_write(stage, at="io")
        s = s.unroll(stage, "ii").vectorize(stage, "ji")
    for stage in ("top", "total"):
        s = s.split(stage, "k", lanes, into=("ko", "lane")).rfactor(stage, "lane").vectorize(f"{stage}_rf", "lane")
        s = s.vectorize(stage, "i")
    return s.pack("scores", "K").vectorize("weights", "j")


def quantized_cnn(batch: Any = 1, second: str = "int8") -> Tensor:
    """Two convolutions and a dense layer, with seeded weights. The second layer's result is of dtype `second`."""
    generator = np.random.default_rng(0)

    def weights(name: str, *shape: int) -> Tensor:
        return ls.constant(generator.integers(-127, 128, shape, "int8"), f"{name}_w")

    def finished(sums: Tensor, name: str, scale: float, zero_point: int, dtype: str = "int8") -> Tensor:
        bias = ls.constant(generator.integers(-3000, 3000, sums.shape[1], "int32"), f"{name}_b")
        scales = ls.constant(scale * generator.uniform(0.7, 1.3, sums.shape[1]).astype("float32"), f"{name}_scale")
        return ops.requantize(ops.bias_add(sums, bias, f"{name}_biased"), scales, zero_point, dtype, name=name)

    x = ops.quantize(ls.placeholder((batch, 3, 32, 32), name="image"), 1 / 120, -3, name="pixels")
    x = ops.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], -3, name="padded")
    x = finished(ops.quantized_conv2d(x, weights("conv1", 16, 3, 3, 3), -3, name="conv1_sum"), "conv1", 1 / 600, 5)
    sums = ops.quantized_conv2d(x, weights("conv2", 24, 16, 3, 3), 5, stride=2, padding=1, name="conv2_sum")
    x = finished(sums, "conv2", 1 / 900, -7 if second == "int8" else 121, second)
    x = x if second == "int8" else ops.requantize(x, 1, -7, x_zero_point=121, name="signed")
    x = ops.flatten(ops.max_pool2d(x, 2, 2, name="pooled"), name="flat")
    x = finished(ops.quantized_dense(x, weights("dense", 10, 24 * 8 * 8), -7, name="dense_sum"), "dense", 1 / 4000, 0)
    return ops.dequantize(x, 1 / 16, name="scores")
