"""Checks that the loops of a scan compute each element before it is read.

Take two iterations, one that writes an element and one that reads it. The outermost loop in which they differ is said
to carry the dependence. That loop must run one iteration after another, and the write must be in the earlier one. If
they differ in no loop, the write must stand ahead of the read in the loop's body.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from ..errors import ScheduleError
from ..ir.distances import ANY, FORWARD, NONE, Distance, common, show_distance
from ..ir.index import Range, Var
from ..ir.nest import SERIAL, UNROLLED
from .placed import Placed, PlacedLoop
from .stage_graph import StageGraph
from .stages import Dependence, Fold

_IN_ORDER = (SERIAL, UNROLLED)


class Carrier(NamedTuple):
    """The outermost loop in which two iterations can differ, and by how much. `loop` is None if they differ in none."""

    loop: PlacedLoop | None
    span: Range


class Order:
    """The order in which the stages of one scan run."""

    def __init__(self, placed: Mapping[str, Placed], graph: StageGraph, members: tuple[str, ...]) -> None:
        self.placed, self.graph, self.members = placed, graph, members
        readers = dict.fromkeys(stage.name for name in members for stage in graph.mentioning(name))
        # Each dependence, with the stage whose formula makes the read: the member itself, or one of its reducers.
        self.reads = [
            (placed[name], each)
            for name in readers
            for each in graph.stages[name].dependences
            if each.source in members
        ]

    def check(self) -> None:
        last = self.placed[self.members[-1]].stage
        if last.at and any(reader.stage is not last for reader, _ in self.reads):
            raise ScheduleError(
                f"{last.name} is a scan of several stages, so it is computed whole, and not inside another stage"
            )
        for reader, each in self.reads:
            source = self.placed[each.source]
            if fault := self._fault(source, reader, each.distance):
                raise _refusal(each, reader, source, fault)
        for stage in (self.placed[name].stage for name in self.members[:-1]):
            if not stage.follows_host:
                raise ScheduleError(f"{stage.name} and {last.name} need each other, so they must share their loops")

    def fold_of(self, member: Placed) -> Fold | None:
        """The member's fold, if no element would be overwritten before its last read, in this order of the loops."""
        assert member.stage.scan is not None
        if (fold := member.stage.scan.fold) is None:
            return None
        faults = (self._fault(user, member, gap, written=member) for user, gap in self._overwrites(member, fold))
        return None if any(faults) else fold

    def _overwrites(self, member: Placed, fold: Fold) -> Iterator[tuple[Placed, Distance]]:
        """Each stage that uses an element, with the distance from there to the element that takes its place."""
        turn = [fold.length * fold.direction * (axis == fold.axis) for axis in range(len(member.box))]
        own = [(member, (NONE,) * len(turn))]
        for user, distance in own + [(r, e.distance) for r, e in self.reads if e.source == member.stage.name]:
            yield user, tuple((step - high, step - low) for step, (low, high) in zip(turn, distance, strict=True))

    def loops_in_order(self) -> set[Var]:
        """The loops whose iterations must run one after another, for a dependence or for folded storage."""
        found: list[Carrier] = []
        for reader, each in self.reads:
            found += self.carriers(self.placed[each.source], reader, each.distance, self.placed[each.source])
        for member in (self.placed[name] for name in self.members):
            for user, gap in self._overwrites(member, member.fold) if member.fold else ():
                found += self.carriers(user, member, gap, member)
        return {each.loop.var for each in found if each.loop}

    def carriers(self, first: Placed, second: Placed, distance: Distance, written: Placed) -> Iterator[Carrier]:
        """The loops that can carry a dependence from an iteration of `first` to one of `second`."""
        loops, fixed = self._shared_loops(first, second, written), set[int]()
        for name, own in groupby(loops, lambda loop: loop.stage):
            if name not in self.members:
                continue  # the loops of a stage that the whole scan is computed inside
            owner, inside, goes_on = self.placed[name], list(own), False
            if owner.stage.follows_host:
                fixed |= {axis for axis, span in enumerate(owner.box) if span.extent.constant == 1}
            if not all(common(distance[axis], NONE) for axis in fixed):
                return
            spans = (NONE if axis in fixed else span for axis, span in enumerate(distance))
            for case in owner.graph.distances(dict(zip(owner.stage.axes, spans, strict=True))):
                for loop in inside:
                    if (span := case[loop.var.name]) != NONE:
                        yield Carrier(loop, span)
                    if not common(span, NONE):
                        break
                else:
                    goes_on = True
            if not goes_on:
                return
        yield Carrier(None, NONE)

    def _shared_loops(self, first: Placed, second: Placed, written: Placed) -> tuple[PlacedLoop, ...]:
        """The loops around both. Those in which the written element is not yet finished do not count."""
        chain = written.chain[: len(written.path) + written.finish_depth]
        pairs = zip(first.chain, second.chain, chain, strict=False)
        return chain[
            : next((n for n, (a, b, _) in enumerate(pairs) if a != b), min(len(first.chain), len(second.chain)))
        ]

    def _fault(
        self, first: Placed, second: Placed, distance: Distance, written: Placed | None = None
    ) -> Carrier | None:
        """How `second` could run too early. `written` is the one that writes the element, which is usually `first`."""
        written = written or first
        for carrier in self.carriers(first, second, distance, written):
            if carrier.loop is None:
                depth = len(self._shared_loops(first, second, written))
                if self._place_in_body(first, depth) >= self._place_in_body(second, depth):
                    return carrier
            elif carrier.span[0] < 0 or carrier.loop.kind not in _IN_ORDER:
                return carrier
        return None

    def _place_in_body(self, placed: Placed, depth: int) -> tuple[bool, tuple[int, ...]]:
        """A key that sorts the stages in the body of a loop at this depth. The loop's own stage goes on after them."""
        while len(placed.path) > depth:
            assert placed.stage.at is not None
            placed = self.placed[placed.stage.at.stage]
        # A rank lists readers first, and a stage that was inserted has its reader's rank with more added.
        return len(placed.path) < depth, (*(-each for each in self.graph.ranks[placed.stage.name]), _AFTER_INSERTED)


_AFTER_INSERTED = 2**62


def _refusal(dependence: Dependence, reader: Placed, source: Placed, fault: Carrier) -> ScheduleError:
    read = f"{dependence.member} reads {dependence.read}, at the distance {show_distance(dependence.distance)}"
    loop, name = fault.loop, reader.stage.name
    if loop and fault.span[0] < 0:
        return ScheduleError(
            f"{read}. That element would be computed in a later iteration of {loop}, so it would be read too early.\n"
            f"Keep the loops in their order, or first skew `{loop.var.name}` by the loop that carried this dependence."
        )
    if loop:
        return ScheduleError(
            f"{read}. That element comes from an earlier iteration of {loop}, so the loop carries a dependence, and "
            f"cannot be {loop.kind}.\nChoose a loop that carries none. "
            "If all do, skew the inner one and move it outside."
        )
    if reader is not source and not (reader.stage.at and len(reader.path) > len(source.path) + source.finish_depth):
        return ScheduleError(
            f"{read}. {name} would make that read before {source.stage.name} has computed the element.\n"
            f"Keep {name} inside the loop that carries this dependence."
        )
    cache = source.stage.write_cache
    unfinished = (
        f"still in the tile {cache.name}" if cache and source.cache_depth == source.finish_depth else "unfinished"
    )
    return ScheduleError(
        f"{read}. That element would be {unfinished} when it is read.\n"
        f"Keep the loop that carries this dependence outside the reduce loops and the tile of {source.stage.name}."
    )


def check_order_of_terms(placed: Placed) -> None:
    """Where the last term wins, any two terms may depend on each other, so the reduce loops must keep their order."""
    stage = placed.stage
    for number, axis in enumerate(stage.reduce_axes):
        for case in placed.graph.distances({axis: FORWARD} | dict.fromkeys(stage.reduce_axes[number + 1 :], ANY)):
            for loop in placed.loops:
                span = case[loop.var.name]
                if span[0] < 0 or (span != NONE and loop.kind not in _IN_ORDER):
                    raise ScheduleError(
                        f"{stage.name} keeps the last value that reaches each element, so its points must stay in "
                        f"their order, and {loop} would change it.\nSplit, fuse and unroll its loops, or combine by "
                        '"max" over the positions, and read the values afterwards.'
                    )
                if span[0] > 0:
                    break
