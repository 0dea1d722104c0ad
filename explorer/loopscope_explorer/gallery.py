"""The examples that `explore()` offers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from loopscope import Partition, Tensor, partition
from loopscope.accelerators import dla

from . import workloads


class Example(NamedTuple):
    """An entry of the gallery: what it teaches, and a function that defines its computation."""

    lesson: str
    define: Callable[[], Tensor | Partition]


EXAMPLES = {
    "Chained reshapes": Example(
        "Start here. Inline a stage, and watch two loop nests become one plain copy.",
        partial(workloads.chained_reshapes, 8, 32, 64, 64),
    ),
    "Matrix product": Example(
        "From three naive loops to the speed of OpenBLAS: reorder, vectorize, tile, pack and unroll.",
        partial(workloads.matmul, 512, 512, 512),
    ),
    "Transpose": Example(
        "No loop order suits both tensors. Tiles use each cache line before it is lost.",
        partial(workloads.transpose, 2048, 2048),
    ),
    "Blur": Example(
        "Two stencils in a row. Trade scratch memory against computing values twice.",
        partial(workloads.blur, 2048, 2048),
    ),
    "Row sums": Example(
        "Every addition waits for the last, until rfactor keeps several partial sums.",
        partial(workloads.row_sums, 1024, 2048),
    ),
    "Dense layer": Example(
        "Add the bias and apply relu while the product is still in registers.",
        partial(workloads.dense_layer, 512, 512, 512),
    ),
    "Attention": Example(
        "Five stages that can share one block of rows, so that the scores stay in cache.",
        partial(workloads.attention, 512, 64),
    ),
    "Accelerator": Example(
        "A quantized network, shared between the host and a simulated int8 chip. See why each operator went where.",
        lambda: partition(workloads.quantized_cnn(second="uint8"), dla.accelerator()),
    ),
}
