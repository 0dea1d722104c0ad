"""The stages of a scan: where they start out, and the box of one that shares another's loops."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import ScheduleError
from ..ir import ranges
from ..ir.distances import NONE
from ..ir.index import ONE
from ..ir.nodes import loads
from ..language.definition import Definition, fresh_name
from ..language.recurrences import Recurrence
from ..language.tensor import Tensor
from .boxes import Span
from .placed import Placed
from .relations import Reversal
from .stages import Fold, InScan, Site, Stage

_LONGEST_SYMBOLIC_FOLD = 64  # a longer one may well be larger than the axis that it is meant to shorten


def as_member(stage: Stage, tensor: Tensor, definition: Definition) -> Stage:
    """The stage with the order, the directions and the place that its recurrence needs."""
    recurrence = tensor.recurrence
    assert recurrence is not None
    nesting = recurrence.nestings[tensor]
    sequential = {n for each in recurrence.dependences for n, span in enumerate(each.distance) if span != NONE}
    members = tuple(definition.names[each] for each in recurrence.members)
    backward = [stage.axes[axis].name for axis in sorted(nesting.backward)]
    return replace(
        stage,
        loops=(*(stage.loops[axis] for axis in nesting.order), *stage.loops[tensor.ndim :]),
        relations=tuple(Reversal((name,), (name,)) for name in backward),
        at=site_inside(tensor, 0, definition),
        scan=InScan(members, frozenset(sequential), _fold(tensor, recurrence, sorted(sequential), definition)),
    )


def site_inside(tensor: Tensor, depth: int, definition: Definition) -> Site | None:
    """The place inside the first `depth` loops of a scan's tensor, or inside those that it shares, if they are more."""
    assert tensor.recurrence is not None
    order, _, host, shared = tensor.recurrence.nestings[tensor]
    owner, depth = (tensor, depth) if depth > shared or host is None else (host, shared)
    return Site(definition.names[owner], loop_names(owner)[order[depth - 1]]) if depth else None


def loop_names(tensor: Tensor) -> list[str]:
    return distinct_names([axis.name for axis in tensor.axes])


def distinct_names(wanted: Sequence[str]) -> list[str]:
    names: list[str] = []
    for name in wanted:
        names.append(fresh_name(name, names))
    return names


def _fold(tensor: Tensor, recurrence: Recurrence, axes: list[int], definition: Definition) -> Fold | None:
    """The first axis along which only the last few elements are ever read, by the scan and by all that comes after."""
    if tensor in definition.outputs or any(tensor in region.inputs for region in definition.regions):
        return None
    later = (each.body for each in definition.readers.get(tensor, ()) if each.recurrence is not recurrence)
    final = [load.indices for load in loads(*filter(None, later)) if load.source is tensor]
    order, backward, _, _ = recurrence.nestings[tensor]
    for axis in (each for each in order if each in axes):
        direction, extent = -1 if axis in backward else 1, tensor.extents[axis]
        ages = [end * direction for e in recurrence.dependences if e.read.source is tensor for end in e.distance[axis]]
        from_end = (each[axis] if direction < 0 else extent - 1 - each[axis] for each in final)
        ages += [ranges.largest(age).range[1] for age in from_end]
        unfolded = min(extent.range[1], _LONGEST_SYMBOLIC_FOLD) if extent.constant is None else extent.constant
        if min(ages, default=0) >= 0 and (length := max(ages, default=0) + 1) < unfolded:
            return Fold(axis, int(length), direction)
    return None


def box_in(host: Placed, stage: Stage) -> tuple[Span, ...]:
    """What a stage computes in one iteration of another tensor of its scan: exactly the same points.

    A larger box would compute elements before those that they need, and overwrite good values.
    """
    assert stage.at is not None
    depth = host.depth_inside(stage.at.loop)
    inner = {loop.var for loop in host.loops[depth:]}
    values, box = host.graph.solve(inner), []
    for axis, span in zip(host.stage.axes, host.box, strict=True):
        root, at = host.graph.roots[axis], host.in_loops.index(axis.index)
        if at.loops.isdisjoint(inner):
            box.append(Span(at, ONE, at, at))
        elif values[root] in (var.index for var in (root, *inner) if var.extent == root.extent):
            box.append(span)
        else:
            raise ScheduleError(
                f"{stage.name} is computed at `{stage.at.loop}` of {host.stage.name}, where an iteration would cover "
                f"only a part of the axis {axis.name}.\nTensors of one scan share whole axes; compute {stage.name} at "
                "the innermost loop first, or keep the parts of that axis on one side."
            )
    if depth > host.finish_depth:
        raise ScheduleError(
            f"{stage.name} would be computed inside the reduction or the tile of {host.stage.name}; "
            f"keep `{stage.at.loop}` outside it"
        )
    return tuple(box)
