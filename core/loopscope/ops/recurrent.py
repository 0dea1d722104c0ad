"""Recurrent layers, which go through a sequence and carry a state from each step to the next.

`x` has the axes (step, sequence, feature). A layer has one or more gates, each of which takes `x @ w.T + h @ r.T`,
where `h` is the state before the step. The rows of `w` and of `r` hold one gate after another, in ONNX's order.

The result has one step more than `x`: it starts with the first state, and ends with the last. If `lengths` gives the
number of steps of each sequence, the state stays as it is after those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import DefinitionError
from ..ir import dtypes
from ..ir.index import as_index
from ..language import expr, reducers
from ..language.expr import Expr
from ..language.operators import operator
from ..language.reduce_axes import reduce_axis
from ..language.scans import defined_scan
from ..language.tensor import Tensor
from .common import (
    check_choice,
    check_flags,
    check_floats,
    check_indices,
    check_numbers,
    check_one_dtype,
    check_shape,
    described,
    stage,
    widened,
)

# Each works on expressions with `expr`, and on arrays with `np`.
_ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "sigmoid": lambda math, x: 1 / (1 + math.exp(-x)),
    "tanh": lambda math, x: math.tanh(x),
    "relu": lambda math, x: math.maximum(x, 0),
    "hard_sigmoid": lambda math, x: math.minimum(math.maximum(0.2 * x + 0.5, 0), 1),
    "softsign": lambda math, x: x / (1 + math.abs(x)),
}


def _activations(math: Any, names: Any, count: int, clip: float | None) -> list[Callable[[Any], Any]]:
    if not isinstance(names, tuple) or len(names) != count:
        raise DefinitionError(f"it takes {count} activations, not {names!r}")
    check_numbers(clip=0 if clip is None else clip)

    def function(name: str) -> Callable[[Any], Any]:
        check_choice("an activation", name, *_ACTIVATIONS)
        return lambda x: _ACTIVATIONS[name](math, x if clip is None else math.minimum(math.maximum(x, -clip), clip))

    return [function(name) for name in names]


class _Layer:
    """What the three kinds of layer share. The inputs' part of every gate is one product, ahead of the steps."""

    def __init__(self, x: Tensor, w: Tensor, r: Tensor, bias: Tensor | None, gates: int, lengths: Tensor | None):
        check_floats(x)
        check_one_dtype(x, w, r, bias)
        units = r.extents[1].constant if r.ndim == 2 else None
        if x.ndim != 3 or units is None:
            raise DefinitionError(
                f"it needs 3 axes and a matrix of a fixed shape, not {described(x)} and {described(r)}"
            )
        rows, self.x, self.units, self.lengths = as_index(gates * units), x, units, lengths
        self.state_extents = (x.extents[1], as_index(units))
        check_shape("the weights", w, (rows, x.extents[2]))
        check_shape("the weights", r, (rows, as_index(units)))
        check_shape("the bias", bias, (rows,))
        check_shape("the lengths", lengths, x.extents[1:2])
        if lengths is not None:
            check_indices(lengths)
        d = reduce_axis(x.shape[2], "k")

        def fed(t: Expr, n: Expr, j: Expr) -> Expr:
            total = reducers.sum(widened(x[t, n, d]) * widened(w[j, d]), axis=d)
            return total if bias is None else total + widened(bias[j])

        self._fed = stage((*x.extents[:2], rows), fed, "fed", ["t", "n", "j"])
        self._columns = stage(r.extents[::-1], lambda k, j: widened(r[j, k]), "columns", ["k", "j"])

    def fed(self, gate: int, t: Expr, n: Expr, j: Expr) -> Expr:
        return self._fed[t - 1, n, gate * self.units + j]

    def carried(self, gate: int, state: Callable[[Expr], Expr], j: Expr) -> Expr:
        k = reduce_axis(self.units, "k")
        return reducers.sum(state(k) * self._columns[k, gate * self.units + j], axis=k)

    def scan(self, starts: dict[str, Tensor | None], helpers: Sequence[str], step: Callable[..., Any]) -> list[Tensor]:
        """`step` gets all the tensors and the indices, and gives the states' values and then the helpers'."""
        for role, start in starts.items():
            check_one_dtype(self.x, start)
            check_shape(f"the first {role} state", start, self.state_extents)

        def element(tensors: tuple[Tensor, ...], t: Expr, n: Expr, j: Expr) -> list[Expr]:
            values = list(step(tensors, t, n, j))
            for place in range(len(starts) if self.lengths is not None else 0):
                assert self.lengths is not None
                values[place] = expr.where(self.lengths[n] >= t, values[place], tensors[place][t - 1, n, j])
            firsts = [0 if each is None else widened(each[n, j]) for each in (*starts.values(), *[None] * len(helpers))]
            return [expr.where(t > 0, value, first) for value, first in zip(values, firsts, strict=True)]

        names, extents = [*starts, *helpers], (self.x.extents[0] + 1, *self.state_extents)
        kinds = [dtypes.computed_in(self.x.dtype)] * len(names)
        return list(defined_scan(extents, element, kinds, names, ["t", "n", "j"], as_tuple=True)[0])

    def copied(self, states: Tensor) -> Tensor:
        return stage(states.extents, lambda *i: states[i].astype(self.x.dtype), loops=["t", "n", "j"])


def _numpy_steps(x: Any, w: Any, bias: Any, starts: Sequence[Any], lengths: Any, units: int, step: Any) -> Any:
    """The states after each step. `step` gets the inputs' part of the gates, and the states before."""
    states = [np.array([np.zeros((x.shape[1], units), x.dtype) if each is None else each for each in starts])]
    for t, fed in enumerate(x @ w.T + (0 if bias is None else bias)):
        after = np.array(step(fed, *states[-1]))
        states.append(after if lengths is None else np.where((t < lengths)[:, None], after, states[-1]))
    return np.stack(states, 1)


def _numpy_rnn(x: Any, w: Any, r: Any, bias: Any, hidden: Any, lengths: Any, activations: Any, clip: Any) -> Any:
    (f,) = _activations(np, activations, 1, clip)
    return _numpy_steps(x, w, bias, [hidden], lengths, r.shape[1], lambda fed, h: [f(fed + h @ r.T)])[0]


@operator(_numpy_rnn)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    hidden: Tensor | None = None,
    lengths: Tensor | None = None,
    activations: Sequence[str] = ("tanh",),
    clip: float | None = None,
) -> Tensor:
    """The plainest recurrent layer: each step makes the state `tanh(x[t] @ w.T + bias + h @ r.T)` of the state `h`.

    `x` has the axes (step, sequence, feature). The result has one step more: it starts with `hidden`, or else zeros,
    and then has the state after each step. If `lengths` gives each sequence's steps, its state stays after those.
    `clip` limits what goes into an activation.
    """
    layer, (f,) = _Layer(x, w, r, bias, 1, lengths), _activations(expr, activations, 1, clip)

    def step(states: Sequence[Tensor], t: Expr, n: Expr, j: Expr) -> list[Expr]:
        return [f(layer.fed(0, t, n, j) + layer.carried(0, lambda k: states[0][t - 1, n, k], j))]

    return layer.copied(layer.scan({"hidden": hidden}, [], step)[0])


def _numpy_gru(
    x: Any, w: Any, r: Any, bias: Any, hidden: Any, lengths: Any, activations: Any, clip: Any, inner: Any, late: Any
) -> Any:
    (f, g), units = _activations(np, activations, 2, clip), r.shape[1]

    def step(fed: Any, h: Any) -> list[Any]:
        update, reset = np.split(f(fed[:, : 2 * units] + h @ r[: 2 * units].T), 2, 1)
        carried = (h if late else reset * h) @ r[2 * units :].T + (0 if inner is None else inner)
        return [(1 - update) * g(fed[:, 2 * units :] + (reset * carried if late else carried)) + update * h]

    return _numpy_steps(x, w, bias, [hidden], lengths, units, step)[0]


@operator(_numpy_gru)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    hidden: Tensor | None = None,
    lengths: Tensor | None = None,
    activations: Sequence[str] = ("sigmoid", "tanh"),
    clip: float | None = None,
    inner_bias: Tensor | None = None,
    late_reset: bool = False,
) -> Tensor:
    """A gated recurrent unit. The rows of `w` and `r` are the update gate, the reset gate and the candidate state.

    `inner_bias` is added to the state's part of the candidate. The reset gate scales the state before that product, or
    with `late_reset` the whole part, as in PyTorch. All else is as for `rnn`.
    """
    layer, (f, g) = _Layer(x, w, r, bias, 3, lengths), _activations(expr, activations, 2, clip)
    check_flags(late_reset=late_reset)
    check_one_dtype(x, inner_bias)
    check_shape("the inner bias", inner_bias, layer.state_extents[1:])

    def step(states: Sequence[Tensor], t: Expr, n: Expr, j: Expr) -> list[Expr]:
        h = states[0]
        update, reset = (
            f(layer.fed(gate, t, n, j) + layer.carried(gate, lambda k: h[t - 1, n, k], j)) for gate in (0, 1)
        )
        carried = layer.carried(2, lambda k: h[t - 1, n, k] if late_reset else states[1][t, n, k], j)
        carried = carried if inner_bias is None else carried + widened(inner_bias[j])
        candidate = g(layer.fed(2, t, n, j) + (reset * carried if late_reset else carried))
        after = (1 - update) * candidate + update * h[t - 1, n, j]
        return [after] if late_reset else [after, reset * h[t - 1, n, j]]

    return layer.copied(layer.scan({"hidden": hidden}, [] if late_reset else ["reset"], step)[0])


def _numpy_lstm(
    x: Any, w: Any, r: Any, bias: Any, hidden: Any, lengths: Any, activations: Any, clip: Any, cell: Any, peepholes: Any
) -> Any:
    f, g, last = _activations(np, activations, 3, clip)
    peeps = [0, 0, 0] if peepholes is None else np.split(peepholes, 3)

    def step(fed: Any, h: Any, c: Any) -> list[Any]:
        entering, leaving, keeping, candidate = np.split(fed + h @ r.T, 4, 1)
        c = f(keeping + peeps[2] * c) * c + f(entering + peeps[0] * c) * g(candidate)
        return [f(leaving + peeps[1] * c) * last(c), c]

    return _numpy_steps(x, w, bias, [hidden, cell], lengths, r.shape[1], step)


@operator(_numpy_lstm)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    hidden: Tensor | None = None,
    lengths: Tensor | None = None,
    activations: Sequence[str] = ("sigmoid", "tanh", "tanh"),
    clip: float | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
) -> Tensor:
    """A long short-term memory. The rows of `w` and `r` are the input, output and forget gates, and the candidate.

    It has two states, so the result has a first axis of length 2, with the hidden states and then the cell states.
    `peepholes` are the weights by which the three gates see the cell. All else is as for `rnn`.
    """
    layer, (f, g, last) = _Layer(x, w, r, bias, 4, lengths), _activations(expr, activations, 3, clip)
    check_one_dtype(x, peepholes)
    check_shape("the peepholes", peepholes, (as_index(3 * layer.units),))

    def step(states: Sequence[Tensor], t: Expr, n: Expr, j: Expr) -> list[Expr]:
        h, c = states

        def gate(number: int, seen: Expr | None = None) -> Expr:
            total = layer.fed(number, t, n, j) + layer.carried(number, lambda k: h[t - 1, n, k], j)
            if peepholes is None or seen is None:
                return total
            return total + widened(peepholes[number * layer.units + j]) * seen

        before = c[t - 1, n, j]
        after = f(gate(2, before)) * before + f(gate(0, before)) * g(gate(3))
        return [f(gate(1, c[t, n, j])) * last(c[t, n, j]), after]

    h, c = layer.scan({"hidden": hidden, "cell": cell}, [], step)
    extents = (as_index(2), *h.extents)
    return stage(extents, lambda s, *i: expr.where(s < 1, h[i], c[i]).astype(x.dtype), loops=["s", "t", "n", "j"])
