"""Dynamic programming, which fills a table from the entries that it has already, and a recurrent network."""

import loopscope as ls
from loopscope import Tensor
from loopscope.inspection.computations import Expr


def floyd_warshall(n: int) -> Tensor:
    return shortest_paths(ls.placeholder((n, n), name="W"))


def shortest_paths(W: Tensor) -> Tensor:
    """The shortest paths between all pairs of points. `D[k]` has those that pass only through the first `k` points."""
    n = W.shape[0]

    def length(D: Tensor, k: Expr, i: Expr, j: Expr) -> Expr:
        return ls.where(k > 0, ls.minimum(D[k - 1, i, j], D[k - 1, i, k - 1] + D[k - 1, k - 1, j]), W[i, j])

    D = ls.scan((n + 1, n, n), length, W.dtype, "D")
    return ls.compute((n, n), lambda i, j: D[n, i, j], name="shortest")


def smith_waterman(n: int, m: int) -> Tensor:
    """The score of the best local alignment of two sequences: 2 for each match, and -1 for a mismatch or a gap."""
    a, b = ls.placeholder((n,), "uint8", name="a"), ls.placeholder((m,), "uint8", name="b")

    def score(H: Tensor, i: Expr, j: Expr) -> Expr:
        paired = ls.where(a[i - 1] == b[j - 1], H[i - 1, j - 1] + 2, H[i - 1, j - 1] - 1)
        with_gap = ls.maximum(H[i - 1, j], H[i, j - 1]) - 1
        return ls.where((i > 0) & (j > 0), ls.maximum(ls.maximum(paired, with_gap), 0), 0)

    H = ls.scan((n + 1, m + 1), score, "int32", "H")
    i, j = ls.reduce_axis(n + 1, "i"), ls.reduce_axis(m + 1, "j")
    return ls.compute((), lambda: ls.max(H[i, j], axis=[i, j]), name="best")


def lstm(steps: int, inputs: int, hidden: int) -> Tensor:
    """An LSTM layer. The first axis of the weights has the input, forget, cell and output gates, in PyTorch's order."""
    X = ls.placeholder((steps, inputs), name="X")
    W = ls.placeholder((4, inputs, hidden), name="W")
    bias = ls.placeholder((4, hidden), name="bias")
    R = ls.placeholder((4, hidden, hidden), name="R")
    d = ls.reduce_axis(inputs, "d")
    fed = ls.compute((steps, 4, hidden), lambda t, g, j: ls.sum(X[t, d] * W[g, d, j], axis=d) + bias[g, j], name="fed")

    def sigmoid(x: Expr) -> Expr:
        return 1 / (1 + ls.exp(-x))

    def state(HC: tuple[Tensor, Tensor], t: Expr, j: Expr) -> tuple[Expr, Expr]:
        H, C = HC
        k = ls.reduce_axis(hidden, "k")
        i, f, g, o = (fed[t, n, j] + ls.where(t > 0, ls.sum(H[t - 1, k] * R[n, k, j], axis=k), 0) for n in range(4))
        cell = sigmoid(f) * ls.where(t > 0, C[t - 1, j], 0) + sigmoid(i) * ls.tanh(g)
        return sigmoid(o) * ls.tanh(C[t, j]), cell

    output: Tensor = ls.scan((steps, hidden), state, name=("H", "C"))[0]
    return output
