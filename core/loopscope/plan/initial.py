"""The stages of a definition before any step. Each has at most one reducer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ..ir import ranges, reads
from ..ir.conditions import equivalent_facts, projected
from ..ir.index import ONE, ZERO, Index, Var
from ..ir.nodes import Bundle, External, Holds, IndexValue, Load, Node, Reduce, Scatter, Select, loads, walk
from ..ir.printing import show
from ..ir.ranges import Facts
from ..ir.rewrite import Rewriter, Substitution
from ..language.definition import Definition, fresh_name
from ..language.offloading import Region, run_order
from ..language.reduce_axes import chosen_or_left_out
from ..language.tensor import Tensor
from . import scans
from .stages import TOTAL, Dependence, Loop, Scattering, Stage, axis_var


def initial_stages(definition: Definition) -> dict[str, Stage]:
    builder = _StageBuilder(definition)
    for part in run_order(definition) if definition.regions else definition.computed:
        if isinstance(part, Region):
            builder.stages |= {stage.name: stage for stage in _region_stages(part, definition)}
        else:
            builder.add_tensor(part)
    return builder.stages


def _region_stages(region: Region, definition: Definition) -> Iterator[Stage]:
    """A stage for the region's last output, which reads all its inputs, and a stage for each further output."""
    *others, last = region.outputs
    for tensor, sources in [(last, region.inputs), *((each, (last,)) for each in others)]:
        name = definition.names[tensor]
        reads = (Load(definition.names[each], (ZERO,) * each.ndim, each.dtype) for each in sources)
        axes = tuple(axis_var(name, f"i{number}", extent) for number, extent in enumerate(tensor.extents))
        yield Stage(name, tensor.dtype, axes, External(tensor.dtype, *reads), (), region=region)


class _Naming(Rewriter):
    """Makes each load name its source by a string."""

    def __init__(self, definition: Definition) -> None:
        super().__init__()
        self.names = definition.names

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        return Load(self.names[load.source], indices, load.dtype)


Guards = tuple[tuple[Node, bool], ...]  # conditions, each with the truth value that it must have


class _Reducers(Rewriter):
    """Replaces the outermost reducers. The `where` guards around one move inside it.

    With `loosens`, those guards do not tie it to an axis that it would otherwise not use.
    """

    def __init__(self, replace: Callable[[Reduce], Node], loosens: bool, guards: Guards = ()) -> None:
        super().__init__()
        self.replace, self.loosens, self.guards = replace, loosens, guards

    def visit(self, node: Node) -> Node:
        if isinstance(node, Reduce):
            term = node.term
            for condition, truth in reversed(_loosened(self.guards, node) if self.loosens else self.guards):
                term = chosen_or_left_out(condition, truth, term, node.reducer)
            return self.replace(Reduce(node.reducer, term, node.axes, node.conditions))
        if isinstance(node, Select) and node.guards and _has_reducer(node):
            condition = self.node(node.condition)
            then, otherwise = (
                _Reducers(self.replace, self.loosens, (*self.guards, (condition, truth))).node(side)
                for side, truth in ((node.then, True), (node.otherwise, False))
            )
            return Select(condition, then, otherwise, True)
        return super().visit(node)


def _loosened(guards: Guards, reduce: Reduce) -> Guards:
    """Guards in the reduction's own indices, which hold wherever the given ones do for some value of the others."""
    facts: Facts | None = ()
    for condition, truth in guards:
        more = equivalent_facts(condition, truth, facts or ())
        facts = None if facts is None or more is None or any(each.data for each in more) else facts + more
    unused = {var for each in facts or () for var in each.loops} - reduce.variables
    for var in sorted(unused, key=lambda each: each.order):
        facts = None if facts is None else projected(facts, var)
    return guards if facts is None or not unused else tuple((Holds(each), True) for each in facts)


def _varies_along(axis: Var, reduce: Reduce) -> bool:
    """An axis that may be empty counts too: reads are proved in bounds only where it is not."""
    return axis not in reduce.axes and (axis in reduce.variables or axis.extent.range[0] < 1)


def _has_reducer(node: Node) -> bool:
    return any(isinstance(each, Reduce) for each in walk(node))


def _needed(formula: Node, result: Node, known: Facts = ()) -> Facts:
    """Conditions on indices that hold wherever the formula uses a reduction's result, as `j <= i` in a triangle."""
    ways = [facts for node, facts in reads.visits(formula, known, leading_to={result}) if node is result]
    tried = dict.fromkeys(fact + slack for facts in ways for fact in facts for slack in (0, 1))
    kept: Facts = ()
    for claim in (each for each in tried if each.loops and not each.data):
        if not ranges.proves(claim, kept) and all(ranges.proves(claim, facts) for facts in ways):
            kept += (claim,)
    return kept


class _StageBuilder:
    """Turns formulas into stages. A formula with several reducers is cut into a stage for each."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self.stages = definition, dict[str, Stage]()
        self.taken = set(definition.names.values())
        # Of the tensor that is being added: its reads of its own scan, with the dependences of each and their depths.
        self._waits: dict[Node, dict[Dependence, int]] = {}
        self._depths: dict[str, int] = {}

    def add_tensor(self, tensor: Tensor) -> None:
        assert tensor.body is not None
        naming, names = _Naming(self.definition), self.definition.names
        name, body = names[tensor], naming.node(tensor.body)
        self._waits, self._depths = {}, {}
        for (reader, read, distance), depth in tensor.recurrence.dependences.items() if tensor.recurrence else ():
            if reader is tensor:
                dependence = Dependence(name, names[read.source], distance, show(naming.node(read)))
                self._waits.setdefault(naming.node(read), {})[dependence] = depth
        if isinstance(body, Scatter):
            self._add_scatter(name, tensor.axes, body)
        else:
            self._add(name, tensor.axes, body)
        if tensor.recurrence:
            for each, depth in self._depths.items():
                self.stages[each] = replace(self.stages[each], at=scans.site_inside(tensor, depth, self.definition))
            self.stages[name] = scans.as_member(self.stages[name], tensor, self.definition)

    def _add(self, name: str, axes: tuple[Var, ...], body: Node) -> None:
        found: dict[Reduce, None] = {}

        def note(reduce: Reduce) -> Node:
            found[reduce] = None
            return Load(TOTAL, (), reduce.dtype)

        finish = _Reducers(note, bool(self._waits)).node(body)
        kept = next(iter(found)) if len(found) == 1 else None
        # Outside a scan, a user can give such a reduction a tensor of its own. Inside one, only we can.
        if kept and self._waits and not all(_varies_along(axis, kept) or axis.extent == ONE for axis in axes):
            kept = None
        reduce_axes, conditions = (kept.axes, kept.conditions) if kept else ((), ())
        value = kept.term if kept else body
        if found:
            value = self._without_reducers(name, axes + reduce_axes, value, conditions)
            conditions = self._indices_without_reducers(name, axes + reduce_axes, conditions)
        renamed = _renamed(name, axes + reduce_axes)
        rename = Substitution({old: new.index for old, new in renamed.items()})
        total = Load(TOTAL, (), kept.dtype) if kept else None
        own = [value, *(IndexValue(each) for each in conditions), *([finish] if kept else [])]
        self.stages[name] = Stage(
            name,
            body.dtype,
            tuple(renamed[axis] for axis in axes),
            rename.node(value),
            tuple(Loop(new.name, old in reduce_axes) for old, new in renamed.items()),
            kept.reducer if kept else None,
            tuple(renamed[axis] for axis in reduce_axes),
            rename.indices(conditions),
            finish=rename.node(finish) if total and finish is not total else None,
            needed=rename.indices(_needed(finish, total)) if total and finish is not total else (),
            dependences=tuple(each for load in loads(*own) for each in self._waits.get(load, ()))
            if self._waits
            else (),
        )

    def _add_scatter(self, name: str, axes: tuple[Var, ...], body: Scatter) -> None:
        """Where a point's own index chooses the element, as the row does in a histogram of each row, the loop is an
        ordinary one. The other loops are reduce loops, since any two of their iterations may update one element."""
        value = self._without_reducers(name, body.over, body.term)
        target = self._indices_without_reducers(name, body.over, body.target)
        initial = self._without_reducers(name, axes, body.initial)
        own: dict[Var, Var] = {}
        for axis, index in zip(axes, target, strict=True):
            point = next((each for each in body.over if each.index == index and each.extent == axis.extent), None)
            own[axis] = point if point and point not in own.values() else axis
        renamed = _renamed(name, (*body.over, *(axis for axis in axes if own[axis] is axis)))
        renamed |= {axis: renamed[own[axis]] for axis in axes}
        rename = Substitution({old: new.index for old, new in renamed.items()})
        places = (rename.index(index) if own[axis] is axis else None for axis, index in zip(axes, target, strict=True))
        self.stages[name] = Stage(
            name,
            body.dtype,
            tuple(renamed[axis] for axis in axes),
            rename.node(value),
            tuple(Loop(renamed[point].name, point not in own.values()) for point in body.over),
            body.rule,
            tuple(renamed[point] for point in body.over if point not in own.values()),
            scattering=Scattering(tuple(places), rename.node(initial)),
        )

    def _indices_without_reducers(self, owner: str, axes: tuple[Var, ...], indices: Facts) -> Facts:
        if not any(index.data for index in indices):
            return indices
        values = self._without_reducers(owner, axes, Bundle(*map(IndexValue, indices)))
        return tuple(map(reads.to_index, values.operands))

    def _without_reducers(self, owner: str, axes: tuple[Var, ...], node: Node, conditions: Facts = ()) -> Node:
        """Give each reducer in `node` a stage of its own, over the axes that it uses.

        `node` is evaluated only where the `conditions` hold, and its reads may be in bounds only there.
        """
        made: dict[Reduce, Load] = {}
        over: dict[Reduce, tuple[Var, ...]] = {}

        def extract(reduce: Reduce) -> Node:
            if reduce not in made:
                name = fresh_name(f"{owner}_{reduce.reducer}", self.taken)
                self.taken.add(name)
                over[reduce] = used = tuple(axis for axis in axes if _varies_along(axis, reduce))
                self._add(name, used, reduce)
                if depths := [depth for load in loads(reduce) for depth in self._waits.get(load, {}).values()]:
                    self._depths[name] = max(depths)
                made[reduce] = Load(name, tuple(axis.index for axis in used), reduce.dtype)
            return made[reduce]

        guards = tuple((Holds(each), True) for each in conditions)
        result = _Reducers(extract, bool(self._waits or conditions), guards).node(node)
        for reduce, read in made.items():
            stage = self.stages[read.source]
            own = {old: new.index for old, new in zip(over[reduce], stage.axes, strict=True)}
            needed = tuple(each for each in _needed(result, read, conditions) if each.loops <= own.keys())
            self.stages[stage.name] = replace(stage, needed=Substitution(own).indices(needed))
        return result


def _renamed(stage: str, axes: tuple[Var, ...]) -> dict[Var, Var]:
    """The stage's own variable for each axis. No two have the same name."""
    names = scans.distinct_names([axis.name for axis in axes])
    return {axis: axis_var(stage, name, axis.extent) for axis, name in zip(axes, names, strict=True)}
