"""The stages of a definition before any step. Each has at most one reducer."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..ir import dtypes
from ..ir.index import ZERO, Index, Var
from ..ir.nodes import External, Load, Node, Reduce, Select, const, walk
from ..ir.rewrite import Rewriter, Substitution
from ..language.definition import Definition, fresh_name
from ..language.offloading import Region, run_order
from .stages import TOTAL, Loop, Stage, axis_var


def initial_stages(definition: Definition) -> dict[str, Stage]:
    builder = _StageBuilder(definition)
    for part in run_order(definition) if definition.regions else definition.computed:
        if isinstance(part, Region):
            builder.stages |= {stage.name: stage for stage in _region_stages(part, definition)}
        else:
            assert part.body is not None
            builder.add(definition.names[part], part.axes, _Naming(definition).node(part.body))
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


class _Reducers(Rewriter):
    """Replaces the outermost reducers. The `where` guards around one move inside it."""

    def __init__(self, replace: Callable[[Reduce], Node], guards: tuple[tuple[Node, bool], ...] = ()) -> None:
        super().__init__()
        self.replace, self.guards = replace, guards

    def visit(self, node: Node) -> Node:
        if isinstance(node, Reduce):
            term, idle = node.term, const(dtypes.reducer_identity(node.reducer, node.dtype), node.dtype)
            for condition, truth in reversed(self.guards):
                term = Select(condition, term, idle, True) if truth else Select(condition, idle, term, True)
            return self.replace(Reduce(node.reducer, term, node.axes))
        if isinstance(node, Select) and node.guards and _has_reducer(node):
            condition = self.node(node.condition)
            then, otherwise = (
                _Reducers(self.replace, (*self.guards, (condition, truth))).node(side)
                for side, truth in ((node.then, True), (node.otherwise, False))
            )
            return Select(condition, then, otherwise, True)
        return super().visit(node)


def _has_reducer(node: Node) -> bool:
    return any(isinstance(each, Reduce) for each in walk(node))


class _StageBuilder:
    """Turns formulas into stages. A formula with several reducers is cut into a stage for each."""

    def __init__(self, definition: Definition) -> None:
        self.stages: dict[str, Stage] = {}
        self.taken = set(definition.names.values())

    def add(self, name: str, axes: tuple[Var, ...], body: Node) -> None:
        found: dict[Reduce, None] = {}

        def note(reduce: Reduce) -> Node:
            found[reduce] = None
            return Load(TOTAL, (), reduce.dtype)

        finish = _Reducers(note).node(body)
        kept = next(iter(found)) if len(found) == 1 else None
        reduce_axes = kept.axes if kept else ()
        value = self._without_reducers(name, axes + reduce_axes, kept.term if kept else body) if found else body
        renamed: dict[Var, Var] = {}
        for axis in axes + reduce_axes:
            renamed[axis] = axis_var(name, fresh_name(axis.name, [each.name for each in renamed.values()]), axis.extent)
        rename = Substitution({old: new.index for old, new in renamed.items()})
        self.stages[name] = Stage(
            name,
            body.dtype,
            tuple(renamed[axis] for axis in axes),
            rename.node(value),
            tuple(Loop(new.name, old in reduce_axes) for old, new in renamed.items()),
            kept.reducer if kept else None,
            tuple(renamed[axis] for axis in reduce_axes),
            finish=rename.node(finish) if kept and finish is not Load(TOTAL, (), kept.dtype) else None,
        )

    def _without_reducers(self, owner: str, axes: tuple[Var, ...], node: Node) -> Node:
        """Give each reducer in `node` a stage of its own, over the axes that it uses."""
        made: dict[Reduce, Node] = {}

        def extract(reduce: Reduce) -> Node:
            if reduce not in made:
                name = fresh_name(f"{owner}_{reduce.reducer}", self.taken)
                self.taken.add(name)
                # An axis that may be empty stays: reads are proved in bounds only where it is not.
                used = tuple(
                    axis
                    for axis in axes
                    if axis not in reduce.axes and (axis in reduce.variables or axis.extent.range[0] < 1)
                )
                self.add(name, used, reduce)
                made[reduce] = Load(name, tuple(axis.index for axis in used), reduce.dtype)
            return made[reduce]

        return _Reducers(extract).node(node)
