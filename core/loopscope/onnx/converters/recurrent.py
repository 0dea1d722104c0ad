"""Converters for RNN, GRU and LSTM."""

import re
from typing import Any

from ... import ops
from ...errors import DefinitionError
from ...language.tensor import Tensor, compute
from ...ops.common import check_choice, described
from ..nodes import Node, converts, number, part
from ..values import folded
from .indexing import reversed_sequences

_LAYERS = {"RNN": (ops.rnn, 1), "GRU": (ops.gru, 2), "LSTM": (ops.lstm, 3)}  # with their numbers of activations


@converts(*_LAYERS)
def _recurrent(node: Node) -> list[Tensor]:
    return recurrent(node, node.operator, node[1], node[2])


@converts("com.microsoft.DynamicQuantizeLSTM")
def _with_quantized_weights(node: Node) -> list[Tensor]:
    """onnxruntime also rounds the input and the state to 8 bits at each step, which this does not."""

    def weights(place: int, scales: int) -> Tensor:
        scale, zero = (ops.reshape(node[n], (node[n].shape[0], 1, -1)) for n in (scales, scales + 1))
        return folded(ops.transpose(ops.dequantize(node[place], scale, zero), (0, 2, 1)))

    return recurrent(node, "LSTM", weights(1, 8), weights(2, 10))


def recurrent(node: Node, kind: str, w: Tensor, r: Tensor) -> list[Tensor]:
    """All the hidden states, and then the last of each kind of state."""
    direction, is_batch_first = node.attribute("direction", "forward"), node.attribute("layout", 0)
    check_choice("direction", direction, "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    if node.attribute("input_forget", 0):
        raise DefinitionError("input_forget is not supported, since the standard gives no formula for it")
    if r.ndim != 3 or r.shape[0] != len(backwards) or node.attribute("hidden_size", r.shape[2]) != r.shape[2]:
        raise DefinitionError(f"the weights {described(r)} do not fit its direction and its hidden_size")

    def steps_first(x: Tensor | None) -> Any:
        return ops.transpose(x, (1, 0, 2)) if x is not None and is_batch_first else x

    x, starts = steps_first(node[0]), [steps_first(node.optional(place)) for place in (5, 6)]
    ways = [_one_way(node, kind, x, w, r, starts, way, is_back) for way, is_back in enumerate(backwards)]
    steps, *lasts = ([way[place] for way in ways] for place in range(len(ways[0])))
    results = [_stacked(steps, 1), *(_stacked(each, 0) for each in lasts)]
    if is_batch_first:
        return [ops.transpose(results[0], (2, 0, 1, 3)), *map(steps_first, results[1:])]
    return results


def _stacked(tensors: list[Tensor], axis: int) -> Tensor:
    raised = [ops.unsqueeze(each, axis) for each in tensors]
    return raised[0] if len(raised) == 1 else ops.concat(raised, axis)


def _one_way(
    node: Node, kind: str, x: Tensor, w: Tensor, r: Tensor, starts: list[Any], way: int, is_backward: bool
) -> list[Tensor]:
    (layer, count), lengths, units = _LAYERS[kind], node.optional(4), r.shape[2]

    def own(tensor: Tensor | None) -> Any:
        return None if tensor is None else folded(part(tensor, 0, way))

    def turned(steps: Tensor) -> Tensor:
        if is_backward and lengths is not None:
            return reversed_sequences(steps, lengths, 0, 1)
        return compute(steps.shape, lambda t, n, j: steps[steps.shape[0] - 1 - t, n, j]) if is_backward else steps

    options: dict[str, Any] = {"hidden": own(starts[0]), "lengths": lengths, "clip": node.attribute("clip")}
    if names := node.attribute("activations"):
        options["activations"] = [re.sub(r"(?<=.)(?=[A-Z])", "_", n).lower() for n in names[way * count :][:count]]
    if (biases := own(node.optional(3))) is not None:
        fed, carried = (part(ops.reshape(biases, (2, -1)), 0, half) for half in (0, 1))
        if kind == "GRU":
            options["inner_bias"] = folded(ops.slice(carried, [2 * units], [3 * units]))
            carried = ops.pad(ops.slice(carried, [0], [2 * units]), [(0, units)])
        options["bias"] = folded(ops.add(fed, carried))
    if kind == "GRU":
        options["late_reset"] = bool(node.attribute("linear_before_reset"))
    if kind == "LSTM":
        options |= {"cell": own(starts[1]), "peepholes": own(node.optional(7))}
    made = layer(turned(x), own(w), own(r), **options)
    states = [part(made, 0, 0), part(made, 0, 1)] if kind == "LSTM" else [made]
    steps = turned(ops.slice(states[0], [1], [2**62]))
    if lengths is not None:
        counts = compute((*x.shape[:2], 1), lambda t, n, _: lengths[n] > t)
        steps = ops.where(counts, steps, number(0, steps))
    return [steps, *(part(each, 0, x.shape[0]) for each in states)]
