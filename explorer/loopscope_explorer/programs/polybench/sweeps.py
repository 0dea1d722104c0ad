"""An edge filter and two tables of dynamic programming, which PolyBench calls its medley."""

import math
from collections.abc import Callable
from typing import Any

import loopscope as ls
from loopscope import Tensor, ops
from loopscope.inspection.computations import Expr

from ..tables import shortest_paths


def deriche(image: Tensor, alpha: float = 0.25) -> Tensor:
    """Along each axis, the sum of a forward and a backward filter that each read their last two results."""
    decay = math.exp(-alpha)
    gain = (1 - decay) ** 2 / (1 + 2 * alpha * decay - math.exp(2 * alpha))
    forward, backward = (gain, gain * decay * (alpha - 1), 0), (0, gain * decay * (alpha + 1), -gain * decay**2)
    feedback = (0, 2**-alpha, -(decay**2))

    def swept(X: Tensor, axis: int, way: int, weights: tuple[float, ...]) -> Tensor:
        def pixel(Y: Tensor, *at: Expr) -> Any:
            def behind(T: Tensor, gap: int) -> Expr:
                place = at[axis] - way * gap
                return ls.where((place >= 0) & (place < X.shape[axis]), T[(*at[:axis], place, *at[axis + 1 :])], 0)

            terms = [(X, weights), (Y, feedback)]
            return sum(weight * behind(T, gap) for T, each in terms for gap, weight in enumerate(each) if weight)

        return ls.scan(X.shape, pixel, X.dtype, loops=("i", "j"))

    for axis in (1, 0):
        image = ops.add(swept(image, axis, 1, forward), swept(image, axis, -1, backward))
    return image


def nussinov(bases: Tensor) -> Tensor:
    """The most pairs that each stretch of an RNA strand can form. Two bases pair if their numbers add up to 3."""
    (n,) = bases.shape

    def element(T: Tensor, i: Expr, j: Expr) -> Any:
        k = ls.reduce_axis((i, j), "k")
        ends_pair = ((i < j - 1) & (bases[i] + bases[j] == 3)).astype("int32")
        return ls.where(i < j, ls.maximum(T[i + 1, j - 1] + ends_pair, ls.max(T[i, k] + T[k + 1, j], k)), 0)

    return ls.scan((n, n), element, "int32")


KERNELS: dict[str, Callable[..., Any]] = {"deriche": deriche, "floyd-warshall": shortest_paths, "nussinov": nussinov}
