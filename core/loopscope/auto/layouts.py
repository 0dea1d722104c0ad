"""Chooses the tensors of a convolutional network that a CPU stores with their channels last.

A convolution is quickest when its vectors run along the channels, whatever the size of the image. Its result is then
stored in that order too, and so is that of every later group that keeps the images' shape. Each reader follows the
layout that it finds, so the order changes only where the network begins and ends, and no pass is spent on that.
"""

from collections.abc import Iterable, Mapping, Sequence

from ..api import Schedule
from ..ir.index import ONE
from ..ir.nodes import Scatter
from ..language.definition import Definition
from ..language.tensor import Tensor
from ..steps.layout import Layout
from ..steps.step import Step
from .fusion import Group

Order = tuple[int, ...]
_CONVOLUTIONS = frozenset({"conv2d", "conv", "quantized_conv2d", "quantized_conv"})
_MOVE_AXES = frozenset({"transpose", "reshape", "flatten", "matmul", "dense", "einsum", "lrn"})


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def is_at_interface(step: Step, definition: Definition) -> bool:
    """Whether it lays out an input or an output. That changes what a kernel is given, so no rule or search may."""
    ends = (*definition.inputs, *definition.outputs)
    return isinstance(step, Layout) and any(definition.names[each] == step.stage for each in ends)


def interface_of(s: object) -> tuple[Step, ...]:
    if not isinstance(s, Schedule):
        return ()
    return tuple({step.stage: step for step in s.steps if is_at_interface(step, s.definition)}.values())


def has_own_steps(s: Schedule) -> bool:
    return not all(is_at_interface(step, s.definition) for step in s.steps)


def network_layouts(whole: Definition, groups: Sequence[Group], lanes: int) -> dict[str, Order]:
    """The order of each result that passes from one group to another with its channels last."""
    fixed = {*whole.outputs, *(each for region in whole.regions for each in region.inputs)}
    chosen: dict[Tensor, Order] = {}
    convolving = (each for each in groups if set(each.operators) & _CONVOLUTIONS and "transpose" not in each.operators)
    convolved = {tensor for each in convolving for tensor in each.inputs}
    for group in groups:
        result, operators = group.output, set(group.operators)
        # A network that keeps its channels last transposes before each convolution. The layout undoes that for free.
        turns_for_one = "transpose" in operators and result in convolved
        moved = operators & _MOVE_AXES - ({"transpose"} if turns_for_one else set())
        if result in fixed or group.other_outputs or not _has_images(result, lanes) or moved:
            continue
        is_plain = not any(each.recurrence or isinstance(each.body, Scatter) for each in group.tensors)
        follows = any(each in chosen and each.ndim == result.ndim for each in group.inputs)
        if is_plain and (follows or turns_for_one or any(map(_mixes_channels, group.calls))):
            chosen[result] = channels_last(result.ndim)
    return {whole.names[tensor]: order for tensor, order in chosen.items()}


def _mixes_channels(tensor: Tensor) -> bool:
    """Whether it is a convolution that can change the order at no cost. A depthwise one would gather every lane."""
    tag = tensor.tag
    return (
        tag is not None
        and tag.operator in _CONVOLUTIONS
        and (tag.inputs[1].extents[1] != ONE or tag.inputs[0].extents[1] == ONE)
    )


def _has_images(tensor: Tensor, lanes: int) -> bool:
    """Whether it has enough channels to fill a vector, and more than one pixel."""
    return tensor.ndim >= 3 and tensor.extents[1].offset >= lanes and any(each != ONE for each in tensor.extents[2:])


def layout_steps(definition: Definition, layouts: Mapping[str, Order]) -> tuple[Step, ...]:
    """The steps for those of a definition's inputs and outputs that have a layout."""
    names: Iterable[str] = (definition.names[each] for each in (*definition.inputs, *definition.outputs))
    return tuple(Layout(name, layouts[name]) for name in names if name in layouts)
