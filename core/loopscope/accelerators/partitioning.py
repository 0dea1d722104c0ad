"""`partition`, and what it returns."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import targets
from ..api import Schedule
from ..auto.automatic import Source
from ..errors import DefinitionError, brief, listing
from ..language.definition import Definition
from ..language.offloading import Match, Region, alone, with_regions
from ..measure.measuring import Problem, measure
from ..plan.plan import Plan
from ..runtime.deadline import DEFAULT_TIMEOUT
from ..runtime.kernel import Kernel
from ..targets import Target
from .accelerator import HOST, Accelerator
from .matching import Claims
from .merging import merged
from .operator_graph import OperatorGraph

if TYPE_CHECKING:
    import pandas


class PartitionWarning(UserWarning):
    """No accelerator took any operator."""


class Row(NamedTuple):
    """A row of `Partition.report`. `region` is empty for an operator that stays on the host."""

    tensor: str
    owner: str
    reason: str
    operator: str
    region: str


def report_rows(definition: Definition) -> list[Row]:
    tensors = {name: tensor for tensor, name in definition.names.items()}
    inside = {node.name: (region, node) for region in definition.regions for node in region.nodes}
    rows = []
    for name, reason in definition.reasons.items():
        if name in inside:
            region, node = inside[name]
            rows.append(Row(name, region.accelerator, reason, node.operator, region.name))
        elif name in tensors:
            rows.append(Row(name, HOST, reason, tag.operator if (tag := tensors[name].tag) else "compute", ""))
    return rows


def summary(definition: Definition) -> str:
    """How many regions there are and who has how many operators, or else the commonest reasons why there is none."""
    rows, count = report_rows(definition), len(definition.regions)
    if not count:
        commonest = Counter(row.reason for row in rows).most_common(3)
        reasons = "".join(f"\n  {reason} ({n} operators)" if n > 1 else f"\n  {reason}" for reason, n in commonest)
        return f"Nothing was offloaded, so the whole graph stays on the host:{reasons}"
    shares = Counter(region.accelerator for region in definition.regions for _ in region.nodes)
    shares[HOST] = sum(row.owner == HOST for row in rows)
    regions = "1 region" if count == 1 else f"{count} regions"
    return f"{regions}. Operators: {listing(f'{n} on {owner}' for owner, n in shares.items())}."


def region_problem(whole: Problem, region: Region) -> Problem:
    """What one region is timed on by itself. The inputs that the host would compute for it are seeded instead."""
    definition = alone(region)
    names = {definition.names[each] for each in definition.inputs}
    sizes = {var: whole.sizes[var] for var in definition.sizes}
    return Problem(definition, sizes, {name: array for name, array in whole.given.items() if name in names})


class Partition:
    """A graph, divided between the host and accelerators. `ls.partition` makes one, and `explore` shows it."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition

    @property
    def regions(self) -> list[Region]:
        """The accelerators' parts."""
        return list(self._definition.regions)

    @property
    def report(self) -> pandas.DataFrame:
        """A row for each operator, producers first: its `tensor`, `owner`, `reason`, `operator` and `region`."""
        import pandas

        return pandas.DataFrame(report_rows(self._definition), columns=list(Row._fields))

    @cached_property
    def schedule(self) -> Schedule:
        """A schedule with no steps, in which each region is one stage. `ls.auto_schedule` and `ls.tune` take it."""
        return Schedule.of(self._definition)

    def build(self, target: str | Target = "cpu") -> Kernel:
        """The kernel of `schedule`, with the regions' code linked in."""
        return self.schedule.build(target)

    def measure_regions(
        self,
        target: str | Target = "cpu",
        *,
        sizes: Mapping[str, int] | None = None,
        data: Mapping[str, Any] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> pandas.DataFrame:
        """Times and checks each region by itself, so that a wrong result is traced to its region."""
        import pandas

        whole, rows = Problem.of(self._definition, sizes, data), []
        for region in self.regions:
            problem = region_problem(whole, region)
            m = measure(problem, Plan(problem.definition), (), targets.target(target), timeout=timeout)
            rows.append((region.name, region.accelerator, len(region.nodes), m.seconds, m.status, m.message))
        columns = ["region", "owner", "operators", "seconds", "status", "message"]
        return pandas.DataFrame(rows, columns=columns).set_index("region")

    def __repr__(self) -> str:
        return summary(self._definition)

    def _repr_html_(self) -> str:
        import pandas

        with pandas.option_context("display.max_colwidth", None):
            return f"<pre>{escape(repr(self))}</pre>{self.report.to_html(index=False, max_rows=60, justify='left')}"


def partition(outputs: Source, accelerators: Accelerator | Sequence[Accelerator]) -> Partition:
    """Gives each accelerator the operators that it supports, and merges neighbouring ones into regions.

    If several accelerators support an operator, the first in the list gets it. If none takes any operator, there is a
    warning. When `outputs` is a schedule, its steps are ignored, and the order of its inputs is kept.
    """
    devices = list(accelerators) if isinstance(accelerators, list | tuple) else [accelerators]
    by_name = {each.name: each for each in devices if isinstance(each, Accelerator)}
    if not devices or len(by_name) < len(devices):
        raise DefinitionError(
            f"partition takes an ls.Accelerator, or a list with different names, not {brief(repr(accelerators))}"
        )
    definition = outputs.definition if isinstance(outputs, Schedule) else Definition(outputs)
    if definition.regions:
        raise DefinitionError("this is partitioned already; partition its outputs, with all the accelerators in a list")
    graph, taken = OperatorGraph(definition), dict[Any, Match]()
    turns = [Claims(graph, each, taken) for each in by_name.values()]
    owners = {match: turn.accelerator.name for turn in turns for match in turn.matches}
    matches = [match for node in graph.places if (match := taken.get(node) or Match(None, (node,))).root is node]
    pieces, apart = merged(graph, matches, owners)
    regions, counts = [], Counter[str]()
    for piece in pieces:
        owner = by_name[str(piece.owner)]
        inside = tuple(sorted(piece.matches, key=lambda match: graph.places[match.root]))
        name = f"{owner.name[:180]}_{counts[owner.name[:180]]}"
        regions.append(Region(name, owner.name, owner.generator_name, inside, generator=owner.generator))
        counts[owner.name[:180]] += 1
    names = {node: region.name for region in regions for node in region.nodes}

    def reason(node: Any) -> str:
        if (match := taken.get(node)) is None:
            refusals = [f"{e.accelerator.name}: {e.reason(node)}" if len(turns) > 1 else e.reason(node) for e in turns]
            return "; ".join(refusals) + graph.remarks.get(node, "")
        text = f"it matches the pattern {match.pattern}" if match.pattern else f"{node.operator} is in the table"
        if cut := apart.get(match):
            text += f"; merging with {names[cut.producer]} would make a cycle through {cut.through.name}"
        return text

    result = Partition(with_regions(definition, regions, {node.name: reason(node) for node in graph.places}))
    if not regions:
        warnings.warn(repr(result), PartitionWarning, stacklevel=2)
    return result
