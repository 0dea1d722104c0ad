"""The examples that `explore()` offers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from loopscope import Partition, Schedule, Tensor, partition, trace
from loopscope.accelerators import dla

from . import gpu_workloads, workloads
from .programs import algebra, binning, stencils, tables
from .programs.numpy_functions import layer_norm_gelu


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
    "NumPy function": Example(
        "A layer norm with GELU, traced from plain NumPy. Each array that NumPy would make is a stage to inline.",
        lambda: trace(layer_norm_gelu, *(np.empty(shape, "float32") for shape in [(1024, 1024), 1024, 1024])),
    ),
    "Jacobi": Example(
        "A stencil over many steps of time. Skew it, and a band stays in the cache for many of them.",
        partial(stencils.jacobi, 1024, 24),
    ),
    "Gauss-Seidel": Example(
        "Every loop carries a dependence. Skewing finds the wavefronts, whose points do not wait for each other.",
        partial(stencils.gauss_seidel, 256, 8),
    ),
    "Integral image": Example(
        "Two running sums, one along the rows and one down the columns. Only one of them can use vectors.",
        partial(stencils.integral_image, 1024, 1024),
    ),
    "Recursive blur": Example(
        "Four sweeps, forward and backward along each axis. Each needs another order of its loops.",
        partial(stencils.recursive_blur, 768, 768),
    ),
    "Triangular product": Example(
        "Each row's sum has its own length. A triangle costs half of a square, and still fits register tiles.",
        partial(algebra.triangular_product, 512, 512),
    ),
    "Cholesky": Example(
        "A scan with a sum inside it. Each element needs two earlier rows, so the vectors go into the sum.",
        partial(algebra.cholesky, 256),
    ),
    "Sparse product": Example(
        "The bounds of the inner loop come from data. Two arrays are read in order, and one all over the place.",
        partial(algebra.csr_product, 200_000, 200_000, 5_000_000),
    ),
    "Floyd-Warshall": Example(
        "The shortest paths between all pairs. Only the outer loop carries a dependence, so two planes are enough.",
        partial(tables.floyd_warshall, 256),
    ),
    "Smith-Waterman": Example(
        "A table for aligning two sequences. Look at its dependences, and skew it to free the diagonals.",
        partial(tables.smith_waterman, 1000, 1000),
    ),
    "LSTM": Example(
        "Two tensors that need each other, step after step. The work on the inputs can be done beforehand.",
        partial(tables.lstm, 64, 128, 128),
    ),
    "Histogram equalisation": Example(
        "A scatter, a running sum and a table. Threads can share the scatter once each has bins of its own.",
        partial(binning.equalised, 2048, 2048),
    ),
    "Bilateral grid": Example(
        "A blur that keeps edges: scatter the pixels into a coarse grid, blur that, and read it back.",
        partial(binning.bilateral_grid, 512, 512),
    ),
    "K-means": Example(
        "One step of clustering: distances, an argmin, and two scatters.",
        partial(binning.k_means_step, 8192, 16, 32),
    ),
}


class Ladder(NamedTuple):
    """An entry that comes with its history: schedules for a GPU, by their titles, each building on the one before."""

    lesson: str
    rungs: Callable[[], dict[str, Schedule]]


LADDERS = {
    "Matrix product on a GPU": Ladder(
        "The whole ladder, from a thread for each element to a pipeline. Each Redo climbs one rung.",
        lambda: gpu_workloads.matmul_ladder(Schedule(workloads.matmul(512, 512, 512))),
    ),
}
