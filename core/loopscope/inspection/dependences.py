"""A schedule's scans: what each reads of itself, which loops carry that, and a picture of their iterations."""

from collections.abc import Sequence
from typing import NamedTuple

from ..analysis import carried
from ..analysis.iteration_space import Direction as Direction
from ..analysis.iteration_space import IterationSpace
from ..analysis.iteration_space import Picture as Picture
from ..api import Schedule
from ..ir.distances import show_distance
from ..language.definition import Sizes


class ScanRead(NamedTuple):
    """A read that `member` makes of its own scan, and the stage and name of each loop that carries it.

    Its distance is given as text, `along_axes` of the tensor and `along_loops` as they are now.
    """

    member: str
    read: str
    along_axes: str
    along_loops: str
    carriers: list[tuple[str, str]]


class ScanView(NamedTuple):
    """`axes` and `loops` name the places of the reads' two distances.

    `directions` are the loops that can span the `picture`, and `shown` has the places among them of its rows and its
    columns. With one loop, it has only the columns.
    """

    axes: list[str]
    loops: list[str]
    reads: list[ScanRead]
    directions: list[Direction]
    shown: list[int]
    picture: Picture | None


def scans(schedule: Schedule) -> list[str]:
    """Each scan, by the stage that holds the loops which all its tensors share."""
    return carried.scans_of(schedule.plan)


def scan_of(schedule: Schedule, stage: str | None) -> str | None:
    """The one of `scans` that a stage is a part of, or makes reads for."""
    if (found := schedule.plan.stages.get(stage or "")) is None:
        return None
    scan = schedule.plan.stages[found.dependences[0].member].scan if found.dependences else found.scan
    return scan.members[-1] if scan else None


def carrying_loops(schedule: Schedule) -> dict[tuple[str, str], list[str]]:
    """The reads that each loop carries, by the loop's stage and name. A loop that carries none is left out."""
    loops = (pair for name in scans(schedule) for pair in carried.carrying_loops(schedule.plan, name).items())
    return {(loop.stage, loop.var.name): reads for loop, reads in loops}


def scan_view(
    schedule: Schedule, name: str, sizes: Sizes, shown: Sequence[int] = (), corner: tuple[int, int] = (0, 0)
) -> ScanView:
    """If `shown` does not name loops that can span a picture, it takes the two outermost."""
    space = IterationSpace(schedule.plan, name, sizes)
    loops = [space.loops[place] for place in shown if 0 <= place < len(space.loops)]
    if len(loops) != min(len(space.loops), 2) or not space.can_span(loops):
        short = [var for var in space.whole if space.direction(var).length < 2]
        loops = sorted(sorted(space.whole, key=short.__contains__)[:2], key=space.whole.index)
    reads = [
        ScanRead(
            each.member,
            each.read,
            " or ".join(dict.fromkeys(map(show_distance, each.distances))),
            " or ".join(dict.fromkeys(show_distance(space.distance(distance)) for distance in each.distances)),
            [(loop.stage, loop.var.name) for loop in each.carriers],
        )
        for each in carried.carried_reads(schedule.plan, name)
    ]
    return ScanView(
        [axis.name for axis in space.placed.stage.axes],
        [var.name for var in space.whole],
        reads,
        [space.direction(var) for var in space.loops],
        [space.loops.index(var) for var in loops],
        space.picture(loops[0] if len(loops) > 1 else None, loops[-1], corner),
    )
