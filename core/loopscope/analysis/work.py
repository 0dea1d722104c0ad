"""The work that each stage does, and the memory that it takes."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from ..ir import algebra, dtypes
from ..ir.index import Index
from ..ir.nest import Allocate, statements
from ..ir.nodes import Node, Op, Reduce, loads, walk
from ..ir.rewrite import Substitution
from ..language.definition import Definition, Sizes, concrete
from ..lower.program import Program
from ..plan.plan import Plan
from ..plan.stages import Stage
from .counting import occurrences

if TYPE_CHECKING:
    import pandas


class StageWork(NamedTuple):
    """One stage's work. `points` is the number of elements that it has, and `evaluations` how many it computes.

    `placement` says where it is computed. `exact` is false if the count was estimated from a sample.
    """

    placement: str
    points: int
    evaluations: int
    scratch_bytes: int
    exact: bool

    @property
    def recomputation(self) -> float:
        return self.evaluations / self.points if self.points else 1.0


def stage_work(plan: Plan, program: Program, sizes: Sizes) -> dict[str, StageWork]:
    runs, sampled, scratch = Counter[tuple[str, str]](), set(), Counter[str]()
    for root in program.roots:
        for occurrence in occurrences(root.body):
            count = occurrence.runs(sizes)
            runs[occurrence.store.stage, occurrence.store.role] += count.value
            sampled |= set() if count.exact else {occurrence.store.stage}
        own = [Allocate(each, each.name) for each in root.made if each not in program.outputs]
        for each in (*own, *statements(root.body)):
            if isinstance(each, Allocate):
                scratch[each.stage] += int(algebra.evaluate(each.buffer.bytes, sizes))
    inlined = Counter[str]()
    for name, placed in plan.placed.items():
        parts = [(placed.stage.value, runs[name, "value"] + runs[name, "update"])]
        parts += [(placed.stage.finish, runs[name, "finish"])] if placed.stage.finish else []
        for node, times in parts:
            inlined.update({each: n * times for each, n in _inlined_uses(plan, plan.stages[name], node).items()})
    table = {}
    for name, stage in plan.stages.items():
        points = math.prod(concrete(stage.shape, sizes))
        evaluations = inlined[name] + runs[name, "value"] + runs[name, "init"]
        if cache := stage.write_cache:
            where = f"at {name}.{cache.at}" if cache.at else f"around {name}"
            made = runs[name, "reset"] or evaluations
            table[cache.name] = StageWork(where, points, made, scratch[cache.name], name not in sampled)
        where = "inlined" if stage.inlined else f"at {stage.at.stage}.{stage.at.loop}" if stage.at else "root"
        if stage.region:
            where, evaluations = f"on {stage.region.accelerator}", points
        exact = not sampled if stage.inlined else name not in sampled
        table[name] = StageWork(where, points, evaluations, scratch[name], exact)
    return table


def _inlined_uses(plan: Plan, reader: Stage, node: Node) -> dict[str, int]:
    """At how many different indices one evaluation of `node` evaluates each inlined stage."""
    seen: dict[str, set[tuple[Index, ...]]] = {}
    stack = [(node, frozenset(source for source, _ in reader.redirects))]
    while stack:
        node, cached = stack.pop()
        for load in loads(node):
            stage = plan.stages.get(load.source)
            if stage and stage.inlined and stage.name not in cached and load.indices not in seen.get(stage.name, ()):
                seen.setdefault(stage.name, set()).add(load.indices)
                body = Substitution(dict(zip(stage.axes, load.indices, strict=True))).node(stage.value)
                stack.append((body, cached | {source for source, _ in stage.redirects}))
    return {name: len(indices) for name, indices in seen.items()}


def stage_table(plan: Plan, program: Program, sizes: Sizes) -> pandas.DataFrame:
    import pandas

    work = stage_work(plan, program, sizes)
    work = {name: each for name, each in work.items() if not (name in plan.stages and plan.stages[name].is_side_result)}
    table = pandas.DataFrame(list(work.values()), pandas.Index(list(work), name="stage"), list(StageWork._fields))
    table.insert(3, "recomputation", [each.recomputation for each in work.values()])
    return table


def operations(definition: Definition, sizes: Sizes) -> int:
    """The arithmetic that the definition asks for, whatever the schedule. A multiply-add counts as two."""
    total = 0
    for tensor in definition.computed:
        assert tensor.body is not None
        for node in walk(tensor.body):
            if isinstance(node, Op | Reduce):
                axes = {*tensor.axes, *node.variables, *(node.axes if isinstance(node, Reduce) else ())}
                total += math.prod(concrete((axis.extent for axis in axes if not axis.is_size), sizes))
    return total


def compulsory_bytes(definition: Definition, sizes: Sizes) -> int:
    """The least traffic possible: every input and constant is read once, and every output written once."""
    tensors = (*definition.inputs, *definition.constants, *definition.outputs)
    return sum(math.prod(concrete(tensor.extents, sizes)) * dtypes.BYTES[tensor.dtype] for tensor in tensors)
