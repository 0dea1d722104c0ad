"""`auto_schedule` and `explain`."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import targets
from ..api import Schedule
from ..errors import ScheduleError, brief, listing
from ..formats.files import PathLike
from ..garbage import collected_rarely
from ..ir.nodes import Reduce
from ..language.definition import Definition
from ..language.offloading import Match, with_regions
from ..language.operators import Implementation
from ..language.tensor import Tensor
from ..steps.fill_directly import FillDirectly, hosts_that_gain
from ..targets import Target
from .fusion import Group, find_groups, has_users_implementations, typical_sizes
from .layouts import Order, interface_of, network_layouts
from .records import Key, Records, RecordsWarning
from .strategies import Strategy
from .transfer import Recipe, assembled

if TYPE_CHECKING:
    import pandas

Source = Tensor | Sequence[Tensor] | Schedule


class Reason(NamedTuple):
    """A row of `explain`."""

    operator: str
    implementation: str
    chosen: bool
    reason: str
    tensor: str
    group: str
    priority: float | None = None
    file: str | None = None
    line: int | None = None


def without_steps(source: Source, inputs: Sequence[Tensor] | None = None) -> Schedule:
    """The computation before any step. A schedule keeps its regions, and its order of inputs unless one is given."""
    if not isinstance(source, Schedule):
        return Schedule(source, inputs)
    if inputs is not None:
        return Schedule.of(_with_inputs(source.definition, inputs))
    return Schedule.of(source.definition) if source.steps else source


def _with_inputs(old: Definition, inputs: Sequence[Tensor]) -> Definition:
    """The same computation, with the same names and regions, taking these inputs."""
    checked = Definition(old.outputs, inputs).inputs
    new = Definition(old.outputs, checked, {tensor: tensor.name for tensor in checked if tensor.name} | old.names)

    def moved(match: Match) -> Match:
        return Match(match.pattern, tuple(replace(node, definition=new) for node in match))

    regions = [replace(region, matches=tuple(map(moved, region.matches))) for region in old.regions]
    return with_regions(new, regions, old.reasons)


class Graph:
    """A computation cut into groups of stages, each of which is scheduled by itself."""

    def __init__(
        self,
        source: Source,
        target: str | Target,
        sizes: Mapping[str, Any] | None = None,
        force: Mapping[str, str] | None = None,
        fuse: bool = True,
        is_plain: bool = False,
    ) -> None:
        """In a graph that `is_plain`, no choice reaches between operators, such as a layout or a joined attention.

        That is also so where the user has chosen implementations, which were written for one operator.
        """
        self.start, self.target, self.interface = without_steps(source), targets.target(target), interface_of(source)
        self.fuses, self.is_plain = fuse, is_plain or bool(force) or has_users_implementations(self.start.definition)
        self.sizes = typical_sizes(self.start.definition, sizes)
        self.groups = find_groups(self.start.plan, self.sizes, fuse, not self.is_plain)
        self._strategies: dict[Group, Strategy] = {}
        if not isinstance(force, Mapping | None) or not all(isinstance(each, str) for each in (force or {}).values()):
            raise ScheduleError(
                f'force= takes a dict such as {{"conv2d": "channel_vectors"}}, not {brief(repr(force))}'
            )
        self.force = dict(force or {})
        leaders = [self.strategy(group).leader for group in self.groups] if self.force else []
        names = self.start.definition.names
        known = dict.fromkeys(n for t in leaders for n in (t.tag.operator if t.tag else "compute", names[t]))
        if unknown := [key for key in self.force if key not in known]:
            raise ScheduleError(
                f"force= names {brief(unknown[0])}, which leads no group: it is not there, or is fused into another "
                f"operator.\nName one of {listing(known)}, or pass fuse=False."
            )

    def on(self, target: Target) -> Graph:
        """The same groups, whose implementations are chosen afresh, for that target."""
        graph = copy.copy(self)
        vars(graph).update(target=target, _strategies={})
        vars(graph).pop("layouts", None)
        return graph

    @cached_property
    def layouts(self) -> dict[str, Order]:
        """The layouts that groups must agree on: the user's, for the inputs and outputs, and the rules' own."""
        plan, is_free = self.start.replay(self.interface).plan, not (self.is_plain or self.target.has_blocks)
        given = {step.stage: found.order for step in self.interface if (found := plan.arrangement(step.stage))}
        return given | (network_layouts(plan.definition, self.groups, self.target.lanes()) if is_free else {})

    def key(self, group: Group | None = None) -> Key:
        """What the records of the whole, or of one group, are kept under."""
        definition = (group or self.start).definition
        return Key.of(definition, self.sizes, self.target, self._orders_around(definition))

    def _orders_around(self, definition: Definition) -> tuple[Order | None, ...]:
        return tuple(self.layouts.get(definition.names[each]) for each in definition.inputs + definition.outputs)

    @property
    def is_one_group(self) -> bool:
        return len(self.groups) == 1 and not self.start.definition.regions

    def strategy(self, group: Group) -> Strategy:
        if group not in self._strategies:
            self._strategies[group] = Strategy(
                group.definition, self.target, group.sizes(self.sizes), layouts=self.layouts
            )
        return self._strategies[group]

    def distinct(self) -> list[list[Group]]:
        """Sorts the groups into lists of groups that look alike, and so can take the same steps."""
        alike: dict[tuple[Any, ...], list[Group]] = {}
        for group in self.groups:
            forced = self.force and self.strategy(group).forced(self.force)
            makers = tuple(tensor.tag and tensor.tag.made_by for tensor in group.calls)
            orders = self.layouts and self._orders_around(group.definition)
            form = len(self.groups) > 1 and (group.key, self._dot_products(group))
            alike.setdefault((form, forced or None, makers, orders or None), []).append(group)
        return list(alike.values())

    def _dot_products(self, group: Group) -> tuple[str, ...]:
        """Which instructions are exact can depend on the values of the weights, in which like groups differ."""
        has_integer_sums = any(each.dtype == "int32" and isinstance(each.body, Reduce) for each in group.tensors)
        return self.strategy(group).dot_products if has_integer_sums else ()

    def by_rules(self, group: Group) -> Schedule:
        strategy = self.strategy(group)
        return strategy.schedule(strategy.choice(self.force))

    @collected_rarely()
    def assembled(self, schedules: Mapping[Group, Schedule]) -> Schedule:
        """Makes the whole schedule from one for each list of like groups. The rules supply any that are missing."""
        recipes: dict[Group, Recipe] = {}
        for alike in self.distinct():
            recipes |= dict.fromkeys(alike, Recipe(schedules.get(alike[0]) or self.by_rules(alike[0])))
        parts = [(group.definition, recipes[group]) for group in self.groups]
        return self.without_copies(assembled(self.start.replay(self.interface), parts))

    def without_copies(self, s: Schedule) -> Schedule:
        """Lets groups write straight into the concatenations and paddings that follow. No group can see that alone."""
        if self.is_plain or self.target.has_blocks:
            return s
        return s.replay(FillDirectly(name) for name in hosts_that_gain(s.plan, list(s.plan.stages)))

    def reasons(self, group: Group) -> Iterator[Reason]:
        strategy, names = self.strategy(group), group.whole.names
        chosen, leader = strategy.choice(self.force), names[strategy.leader]
        for tensor, operator in zip(group.calls, group.operators, strict=True):
            if tensor is not strategy.leader:
                yield Reason(operator, "fused", True, f"it is scheduled with {leader}", names[tensor], group.name)
                continue
            for each, refusal in strategy.candidates:
                reason = refusal or _reason(each, chosen, strategy.forced(self.force) is not None)
                yield Reason(operator, each.name, each is chosen, reason, leader, group.name, each.rank, *each.place)


def _reason(implementation: Implementation, chosen: Implementation, forced: bool) -> str:
    if implementation is chosen:
        return "it was forced" if forced else "it has the highest priority of those that apply"
    if forced:
        return f"{chosen.name} was forced"
    if chosen.rank == implementation.rank:
        return f"{chosen.name} has the same priority, and was added later"
    return f"{chosen.name} has a higher priority, {chosen.rank:g}"


def auto_schedule(
    outputs: Source,
    target: str | Target = "cpu",
    *,
    inputs: Sequence[Tensor] | None = None,
    sizes: Mapping[str, int] | None = None,
    force: Mapping[str, str] | None = None,
    fuse: bool = True,
    records: PathLike | None = None,
) -> Schedule:
    """A schedule by rules, with no measuring: operators are fused into groups, and each takes its implementation.

    `force` names an implementation for an operator or a tensor, as in `{"conv2d": "channel_vectors"}`. `sizes` are
    typical values of symbolic sizes; the schedule is right for all. With `fuse=False`, each call is scheduled alone.
    `inputs` lists the placeholders in the order in which the kernel takes them, and may include unused ones.
    Of a schedule, only the computation, its regions and, unless `inputs` is given, the order of its inputs are used,
    and any `layout` of an input or an output.
    `records` is a file from `ls.tune`: its winners for this device and these shapes take the place of the rules.
    """
    graph = Graph(without_steps(outputs, inputs).replay(interface_of(outputs)), target, sizes, force, fuse)
    if records is None:
        return graph.assembled({})
    recalled = from_records(graph, Records(records))
    if recalled.doubt:
        warnings.warn(recalled.doubt, RecordsWarning, stacklevel=2)
    return recalled.schedule


class Recalled(NamedTuple):
    """A schedule in which `tuned` of the distinct groups are as records have them. `doubt` says what was missing."""

    schedule: Schedule
    tuned: int
    doubt: str = ""


def from_records(graph: Graph, records: Records) -> Recalled:
    whole = graph.start.definition
    key = graph.key()
    if not graph.force and (found := records.best(key, graph.start) or _in_order_of_use(graph, records)):
        return Recalled(found, len(graph.distinct()))
    tuned, missed = dict[Group, Schedule](), dict.fromkeys(records.near_misses(key, whole))
    keys = {alike[0]: graph.key(alike[0]) for alike in graph.distinct()}
    for group, own in keys.items():
        strategy = graph.strategy(group)
        if strategy.forced(graph.force) is None and (found := records.best(own, strategy.start)):
            tuned[group] = found
        elif own not in records.by_key:
            missed |= dict.fromkeys(records.near_misses(own, group.definition, set(keys.values())))
    if len(tuned) < len(keys) and not graph.is_plain and not graph.is_one_group:  # they may be for plain groups
        plain = Graph(
            graph.start.replay(graph.interface),
            graph.target,
            {var.name: value for var, value in graph.sizes.items()},
            None,
            graph.fuses,
            True,
        )
        if sum(plain.key(alike[0]) in records.by_key for alike in plain.distinct()) > len(tuned):
            return from_records(plain, records)
    doubt = ""
    if not tuned or (missed and len(tuned) < len(keys)):
        others = f"; it has some for {listing(missed, 3)}, which were not applied" * bool(missed)
        count = f"{len(keys) - len(tuned)} of the {len(keys)} groups" if tuned else "this computation"
        message = f"{records.path} has no record of {count} with these shapes on {graph.target.device}{others}"
        doubt = f"{message}. The rules were used instead."
    return Recalled(graph.assembled(tuned), len(tuned), doubt)


def _in_order_of_use(graph: Graph, records: Records) -> Schedule | None:
    """A record's key holds the order of the inputs. One made with them in order of first use serves any other order."""
    whole = graph.start.definition
    given = set(whole.inputs)
    used = tuple(dict.fromkeys(each for tensor in whole.computed for each in tensor.sources if each in given))
    if used == whole.inputs or graph.interface:
        return None
    other = without_steps(graph.start, used)
    found = records.best(Key.of(other.definition, graph.sizes, graph.target), other)
    return graph.start.replay(found.steps) if found else None


def explain(
    outputs: Source,
    target: str | Target = "cpu",
    *,
    inputs: Sequence[Tensor] | None = None,
    sizes: Mapping[str, int] | None = None,
    force: Mapping[str, str] | None = None,
    fuse: bool = True,
) -> pandas.DataFrame:
    """What `auto_schedule` chooses for each operator, why not the others, and the file and line of each."""
    import pandas

    graph = Graph(without_steps(outputs, inputs).replay(interface_of(outputs)), target, sizes, force, fuse)
    rows = [reason for group in graph.groups for reason in graph.reasons(group)]
    return pandas.DataFrame(rows, columns=list(Reason._fields)).astype({"line": "Int64"})
