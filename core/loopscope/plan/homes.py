"""Works out which stages are stored inside another stage's buffer, after the step `fill_directly`.

A concatenation or a padding holds an unchanged copy of other tensors. We call it their host. If such a tensor is stored
in its host from the start, nobody needs to copy it. The host's own loops then write only the rest, such as a border.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..ir import ranges
from ..ir.conditions import Deciding
from ..ir.index import ONE, ZERO, Index
from ..ir.nest import GPU_AXES, VECTORIZED
from ..ir.nodes import Load, Select, loads
from ..ir.ranges import Facts
from .placed import Indices, Placed
from .plan import Plan


class Home(NamedTuple):
    """The stage in whose buffer a tensor is stored, and the element of that stage at which the tensor starts."""

    host: Placed
    origin: Indices

    def locate(self, indices: Indices) -> Indices:
        return self.host.locate(self.shifted(indices))

    def shifted(self, indices: Indices) -> Indices:
        return tuple(start + index for start, index in zip(self.origin, indices, strict=True))


class Part(NamedTuple):
    """A tensor that a host copies whole. The conditions `inside` hold for the host's elements that come from it."""

    source: str
    origin: Indices
    inside: Facts


class Homes:
    """The home of each stage that is stored in a host, and the boxes that each such host must still write itself."""

    def __init__(self, plan: Plan) -> None:
        self.of: dict[str, Home] = {}
        self.rest: dict[str, list[Facts]] = {}
        hosts = [placed for placed in plan.placed.values() if placed.stage.is_filled_directly]
        varying = _made_at_each_call(plan) if hosts else set()
        for host in hosts:  # readers come first, so a host's own home is known by now
            name, outer = host.stage.name, self.of.get(host.stage.name)
            if not _is_whole_on_a_cpu(host) or list(plan.attached_to(name)):
                continue
            for part in parts_of(plan, host):
                home = Home(outer.host, outer.shifted(part.origin)) if outer else Home(host, part.origin)
                if part.source in varying and part.source not in self.of and _can_move(plan, part.source, host, home):
                    self.of[part.source] = home
                    self.rest[name] = [each for box in self.rest.get(name, [()]) for each in _without(box, part.inside)]


def parts_of(plan: Plan, host: Placed) -> Iterator[Part]:
    stage = host.stage
    if not isinstance(host.value, Select) or stage.reducer or stage.scan or stage.scattering or stage.copy:
        return
    for load in loads(host.value):
        if len(load.indices) == len(stage.axes) and (part := _part_read_by(plan, host, load)):
            yield part


def _part_read_by(plan: Plan, host: Placed, load: Load) -> Part | None:
    origin, inside = list[Index](), list[Index]()
    for axis, index, length in zip(host.stage.axes, load.indices, plan.shape_and_dtype(load.source)[0], strict=True):
        start = ZERO if axis.extent == ONE else axis.index - index
        if start.loops or start.data or not (ranges.proves(start) and ranges.proves(axis.extent - start - length)):
            return None
        origin.append(start)
        inside += [each for each in (axis.index - start, start + length - 1 - axis.index) if not ranges.proves(each)]
    is_always_chosen = Deciding(tuple(inside)).node(host.value) == load
    return Part(load.source, tuple(origin), tuple(inside)) if is_always_chosen else None


def _without(box: Facts, hole: Facts) -> Iterator[Facts]:
    """Boxes that together cover what is left of `box`."""
    if any(ranges.proves(-side - 1, box) for side in hole):
        yield box
        return
    for side in hole:
        if not ranges.proves(side, box):
            yield _narrowed(box, -side - 1)
            box = _narrowed(box, side)


def _narrowed(box: Facts, side: Index) -> Facts:
    return (*(each for each in box if not ranges.proves(each, (side,))), side)


def _made_at_each_call(plan: Plan) -> set[str]:
    """The stages that depend on an input. The others may be computed once, when the kernel is built."""
    varying = set(plan.inputs)
    for name in reversed(plan.placed):
        stage = plan.stages[name]
        if stage.region or stage.scan or not varying.isdisjoint(plan.sources(name)):
            varying.add(name)
    return varying - set(plan.inputs)


def _is_whole_on_a_cpu(placed: Placed) -> bool:
    return not (placed.path or placed.stage.region or any(loop.kind in GPU_AXES for loop in placed.loops))


def _can_move(plan: Plan, name: str, host: Placed, home: Home) -> bool:
    placed, stage = plan.placed[name], plan.stages[name]
    is_needed_apart = name in plan.outputs or name in plan.handed_over
    if is_needed_apart or stage.scan or stage.scattering or stage.copy or not _is_whole_on_a_cpu(placed):
        return False
    point = tuple(axis.index for axis in stage.axes)
    if len(placed.buffers) > 1 or placed.locate(point) != host.locate(point):
        return False
    uses = [(placed, placed.in_loops.indices(point))]
    uses += [(each, read.indices) for each in plan.readers[name] if each is not host for read in each.reads(name)]
    return not any(_breaks_a_vector(placed, home, user, indices) for user, indices in uses)


def _breaks_a_vector(placed: Placed, home: Home, user: Placed, indices: Indices) -> bool:
    """Whether lanes that are neighbours in the stage's own buffer would not be so in its home."""
    own, there = placed.buffer.offset(placed.locate(indices)), home.host.buffer.offset(home.locate(indices))
    return any(own.slope(each.var) == ONE != there.slope(each.var) for each in user.chain if each.kind == VECTORIZED)
