"""The work that each stage does, and the memory that it takes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..ir import algebra, dtypes, reads
from ..ir.index import Index, Var
from ..ir.nest import Allocate, statements
from ..ir.nodes import Holds, Node, Op, Reduce, Scatter, Select, bound_axes, loads, parts, walk
from ..ir.rewrite import Substitution
from ..language.definition import Definition, Sizes, concrete
from ..language.tensor import Tensor
from ..lower.program import Program
from ..plan.plan import Plan
from ..plan.stages import Stage
from .counting import Count, count_points, occurrences
from .known_data import NO_DATA, KnownData

if TYPE_CHECKING:
    import pandas


class StageWork(NamedTuple):
    """One stage's work. `points` is the number of elements that it has, and `evaluations` how many it computes.

    `placement` says where it is computed. `terms` counts those of its reduction, or the points of its scatter.
    `exact` is false if a count was estimated from a sample, or is only `at_most` so large, since it depends on data
    that are not known.
    """

    placement: str
    points: int
    evaluations: int
    scratch_bytes: int
    exact: bool
    terms: int = 0
    at_most: bool = False

    @property
    def recomputation(self) -> float:
        return self.evaluations / self.points if self.points else 1.0


def stage_work(plan: Plan, program: Program, sizes: Sizes, data: KnownData = NO_DATA) -> dict[str, StageWork]:
    runs, sampled, bounded, scratch = Counter[tuple[str, str]](), set(), set(), Counter[str]()
    for root, made in program.roots_with_scratch():
        counted = set()
        for occurrence in occurrences(root.body):
            store = occurrence.store
            # A reducer with several totals has a store for each, and they count as one.
            has_pieces = plan.placed[store.stage].taps or plan.stages[store.stage].is_filled_directly
            if not has_pieces and (store.stage, store.role) in counted:
                continue
            counted.add((store.stage, store.role))
            count = occurrence.runs(sizes, data)
            runs[store.stage, "update" if store.role == "scatter" else store.role] += count.value
            sampled |= set() if count.exact else {store.stage}
            bounded |= {store.stage} if count.at_most else set()
        own = [Allocate(each, each.name) for each in made]
        for each in (*own, *statements(root.body)):
            if isinstance(each, Allocate):
                scratch[each.stage] += int(algebra.evaluate(each.buffer.bytes, sizes))
    inlined = Counter[str]()
    for name, placed in plan.placed.items():
        for nodes, roles in _formulas(placed.stage):
            for source, uses in _inlined_uses(plan, plan.stages[name], nodes).items():
                inlined[source] += uses * sum(runs[name, role] for role in roles)
                bounded |= {source} if name in bounded else set()
    table = {}
    for name, stage in plan.stages.items():
        points = math.prod(concrete(stage.shape, sizes))
        evaluations = inlined[name] + runs[name, "value"] + runs[name, "init"]
        if cache := stage.write_cache:
            where = f"at {name}.{cache.at}" if cache.at else f"around {name}"
            resets = runs[name, "reset"] or evaluations
            table[cache.name] = StageWork(where, points, resets, scratch[cache.name], name not in sampled)
        where = "inlined" if stage.inlined else f"at {stage.at.stage}.{stage.at.loop}" if stage.at else "root"
        if stage.region:
            where, evaluations = f"on {stage.region.accelerator}", points
        exact = not sampled if stage.inlined else name not in sampled
        table[name] = StageWork(where, points, evaluations, scratch[name], exact, runs[name, "update"], name in bounded)
    return table


def _formulas(stage: Stage) -> Iterator[tuple[list[Node], tuple[str, ...]]]:
    """The values that may read other stages, with the roles of the stores that evaluate them."""
    target, initial = stage.scattering or ((), None)
    yield [stage.value, *(node for index in target if index for node in index.data)], ("value", "update")
    yield [*filter(None, [initial]), *(node for index in stage.conditions for node in index.data)], ("init",)
    yield list(filter(None, [stage.finish])), ("finish",)


def _inlined_uses(plan: Plan, reader: Stage, nodes: list[Node]) -> dict[str, int]:
    """At how many different indices one evaluation of the `nodes` evaluates each inlined stage."""
    seen: dict[str, set[tuple[Index, ...]]] = {}
    stack = [(node, frozenset(source for source, _ in reader.redirects)) for node in nodes]
    while stack:
        node, cached = stack.pop()
        for load in loads(node):
            stage = plan.stages.get(load.source)
            if stage and stage.inlined and stage.name not in cached and load.indices not in seen.get(stage.name, ()):
                seen.setdefault(stage.name, set()).add(load.indices)
                body = Substitution(dict(zip(stage.axes, load.indices, strict=True))).node(stage.value)
                stack.append((body, cached | {source for source, _ in stage.redirects}))
    return {name: len(indices) for name, indices in seen.items()}


def stage_table(plan: Plan, program: Program, sizes: Sizes, data: KnownData) -> pandas.DataFrame:
    import pandas

    work = stage_work(plan, program, sizes, data)
    work = {name: each for name, each in work.items() if not (name in plan.stages and plan.stages[name].is_side_result)}
    table = pandas.DataFrame(list(work.values()), pandas.Index(list(work), name="stage"), list(StageWork._fields))
    table.insert(3, "recomputation", [each.recomputation for each in work.values()])
    return table


def operations(definition: Definition, sizes: Sizes, data: KnownData = NO_DATA) -> Count:
    """The arithmetic that the definition asks for, whatever the schedule. A multiply-add counts as two.

    An operation counts only where its result is used, so that a triangle has half the operations of a square.
    """
    domains = Counter[_Domain]()
    for tensor in definition.computed:
        of_positions = set[Node]()
        used = _where_used(tensor)
        for node, (axes, conditions) in reversed(used.items()):
            if isinstance(node, Holds) or (node.dtype == "bool" and node.operands and of_positions >= {*node.operands}):
                of_positions.add(node)  # such a test says where to compute, and is no arithmetic
            elif isinstance(node, Op | Reduce | Scatter) and not (isinstance(node, Scatter) and node.rule == "last"):
                own = frozenset(var for var in node.variables if not var.is_size).union(bound_axes(node))
                axes = own if isinstance(node, Scatter) else own | axes
                conditions = conditions.union(node.conditions) if isinstance(node, Reduce) else conditions
                domain = _Domain(axes, frozenset(each for each in conditions if each.loops <= axes))
                domains[domain] += len(parts(node.term)) if isinstance(node, Reduce) else 1
    counts = [(count_points(axes, conditions, sizes, data), times) for (axes, conditions), times in domains.items()]
    exact, at_most = all(count.exact for count, _ in counts), any(count.at_most for count, _ in counts)
    return Count(sum(count.value * times for count, times in counts), exact, at_most)


class _Domain(NamedTuple):
    """The points of these axes at which all the conditions are 0 or more."""

    axes: frozenset[Var]
    conditions: frozenset[Index]


def _where_used(tensor: Tensor) -> dict[Node, _Domain]:
    """For each value of a formula, parents first: what holds wherever it is used, and the tensor's axes or points."""
    assert tensor.body is not None
    nodes = list(walk(tensor.body))[::-1]
    found = {tensor.body: _Domain(frozenset(tensor.axes), frozenset())}
    for node in nodes:
        axes, known = found[node]
        inside = [(child, axes, known) for child in node.children]
        if isinstance(node, Select):
            sides = ((node.then, True), (node.otherwise, False))
            facts = [(side, reads.facts_of(node.condition, truth)) for side, truth in sides]
            inside[1:] = [(side, axes, known.union(e for e in each if not e.data)) for side, each in facts]
        elif isinstance(node, Reduce):
            inside[0] = (node.term, axes, known.union(node.conditions))
        elif isinstance(node, Scatter):
            inside = [
                (child, axes if child is node.initial else frozenset(node.over), known) for child in node.children
            ]
        for child, over, holding in inside:
            found[child] = _Domain(over, holding & found[child].conditions if child in found else holding)
    return {node: found[node] for node in nodes}


def compulsory_bytes(definition: Definition, sizes: Sizes) -> int:
    """The least traffic possible: every input and constant is read once, and every output written once."""
    tensors = (*definition.inputs, *definition.constants, *definition.outputs)
    return sum(math.prod(concrete(tensor.extents, sizes)) * dtypes.BYTES[tensor.dtype] for tensor in tensors)
