"""The distinct groups of a graph, each of which can be tuned by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..analysis.work import compulsory_bytes, operations
from ..api import Schedule
from ..auto.automatic import Graph, Source, without_steps
from ..auto.fusion import Group
from ..auto.records import described
from ..language.tensor import Tensor
from ..targets import Target


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """A fusion group that occurs `count` times. `ls.tune` takes it.

    `schedule` is its computation. Its only steps are any layouts that it shares with the groups around it.
    """

    name: str
    operators: tuple[str, ...]
    count: int
    schedule: Schedule
    target: Target
    sizes: Mapping[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        shapes = described(self.schedule.definition)[1]
        times = "1 time" if self.count == 1 else f"{self.count} times"
        return f"Task({self.name}: {' + '.join(self.operators)} of {shapes}; {times})"


def tasks_of(graph: Graph, distinct: Sequence[Sequence[Group]]) -> list[Task]:
    tasks = []
    for first, *others in distinct:
        sizes = {var.name: value for var, value in first.sizes(graph.sizes).items()}
        tasks.append(
            Task(
                first.name, tuple(first.operators), 1 + len(others), graph.strategy(first).laid_out, graph.target, sizes
            )
        )
    return tasks


def estimated_work(task: Task) -> float:
    """A rough size, for choosing which tasks to time first. A byte from memory counts as four operations."""
    definition = task.schedule.definition
    sizes = definition.bind_sizes(task.sizes, {})
    return task.count * (operations(definition, sizes).value + 4 * compulsory_bytes(definition, sizes))


def extract_tasks(
    outputs: Source,
    target: str | Target = "cpu",
    *,
    inputs: Sequence[Tensor] | None = None,
    sizes: Mapping[str, int] | None = None,
) -> list[Task]:
    """The distinct fusion groups, in the order in which they first run, each with how often it occurs.

    `inputs` is as for `ls.Schedule`. If it names a computed tensor, the stages that make that tensor are left out.
    """
    graph = Graph(without_steps(outputs, inputs), target, sizes)
    return tasks_of(graph, graph.distinct())
