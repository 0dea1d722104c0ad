"""Which loop carries each of a scan's dependences, in the current order of its loops."""

from typing import NamedTuple

from ..ir.distances import Distance
from ..plan.dependences import Order
from ..plan.placed import PlacedLoop
from ..plan.plan import Plan


class CarriedRead(NamedTuple):
    """A read that `member` makes of its own scan, as the user wrote it.

    It has several `distances` if their signs vary. The `carriers` are the loops, outermost first, in an earlier
    iteration of which the element may have been computed. There are none if it comes from the same iteration.
    """

    member: str
    read: str
    distances: tuple[Distance, ...]
    carriers: tuple[PlacedLoop, ...]


def scans_of(plan: Plan) -> list[str]:
    """Each scan, by the stage that holds the loops which all its tensors share."""
    return list(dict.fromkeys(stage.scan.members[-1] for stage in plan.stages.values() if stage.scan))


def carried_reads(plan: Plan, name: str) -> list[CarriedRead]:
    """The reads of the scan that this stage belongs to."""
    if (scan := plan.stages[name].scan) is None:
        return []
    order = Order(plan.placed, plan.graph, scan.members)
    found: dict[tuple[str, str], tuple[dict[Distance, None], dict[PlacedLoop, int]]] = {}
    for reader, each in order.reads:
        source = plan.placed[each.source]
        distances, depths = found.setdefault((each.member, each.read), ({}, {}))
        distances[each.distance] = None
        carriers = (carrier.loop for carrier in order.carriers(source, reader, each.distance, source))
        depths |= {loop: source.chain.index(loop) for loop in carriers if loop}
    return [
        CarriedRead(*key, tuple(distances), tuple(sorted(depths, key=depths.__getitem__)))
        for key, (distances, depths) in found.items()
    ]


def carrying_loops(plan: Plan, name: str) -> dict[PlacedLoop, list[str]]:
    """The loops of a stage's scan that carry a dependence, each with the reads that it carries."""
    found: dict[PlacedLoop, list[str]] = {}
    for each in carried_reads(plan, name):
        for loop in each.carriers:
            found.setdefault(loop, []).append(each.read)
    return {loop: list(dict.fromkeys(reads)) for loop, reads in found.items()}
