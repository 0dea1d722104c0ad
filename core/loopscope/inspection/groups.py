"""Fusion groups: the sets of operators that `auto_schedule` schedules together.

A `Graph` is a computation that is cut into `Group`s, and a `Reason` is a row of `ls.explain`. `revision()` changes
whenever a user adds an implementation to an operator, after which a `Graph` must be made again. A `Division` reads
each group's steps out of a schedule of the whole and writes others back, with the help of the graph's `Projector`.
"""

from ..api import Schedule
from ..auto.automatic import Graph as Graph
from ..auto.automatic import Reason as Reason
from ..auto.automatic import Recalled, from_records
from ..auto.division import Division as Division
from ..auto.division import Projector as Projector
from ..auto.fusion import Group as Group
from ..auto.records import Records
from ..formats.files import PathLike
from ..language.definition import Sizes, concrete
from ..language.operators import revision as revision
from ..language.tensor import Tensor
from ..measure.measuring import Problem


def recalled(graph: Graph, records: PathLike) -> Recalled:
    """What `auto_schedule` makes with this file of records, which need not exist yet, and how much of it is tuned."""
    return from_records(graph, Records(records, must_exist=False))


def named_sizes(graph: Graph, group: Group) -> dict[str, int]:
    """The values of the symbolic sizes that the group uses."""
    return {var.name: value for var, value in group.sizes(graph.sizes).items()}


def shape_at(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    """The tensor's shape, with numbers in place of its symbolic sizes."""
    return concrete(tensor.extents, sizes)


def usable_implementations(graph: Graph, group: Group) -> set[str]:
    """The names of the implementations that apply to the group's leading operator."""
    return {each.name for each, refusal in graph.strategy(group).candidates if refusal is None}


def schedule_group(graph: Graph, group: Group, implementation: str | None) -> Schedule:
    """The group alone, scheduled by the named implementation, or with None by the one that the rules choose."""
    strategy = graph.strategy(group)
    forced = {group.whole.names[strategy.leader]: implementation} if implementation else {}
    return strategy.schedule(strategy.choice(forced))


def group_problem(whole: Problem, graph: Graph, group: Group, schedule: Schedule) -> Problem:
    """What a schedule of the group is measured on. The user's inputs are used only if the group is all there is."""
    data = whole.given if graph.is_one_group else {}
    given = {name: data[name] for name in map(group.whole.names.get, group.inputs) if name in data}
    return Problem.of(schedule.definition, named_sizes(graph, group), given)
