"""A stage's values with inlined producers written out, and cached reads sent to their copies."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from .. import limits
from ..errors import ScheduleError
from ..ir.index import Index, Var
from ..ir.nodes import Load, Node, loads, walk
from ..ir.rewrite import LoadReplacement, Substitution
from .stages import Copy, Stage, is_in_place

Axes = tuple[Var, ...]


class Expanded(NamedTuple):
    """A formula in which no inlined stage is read any more."""

    node: Node
    evaluations: int  # of inlined stages, counted as a tree


class Inliner:
    """Writes the formulas of inlined stages into those that read them, and remembers each result."""

    def __init__(self, stages: Mapping[str, Stage], inlined_count: int) -> None:
        self.stages, self.inlined_count = stages, inlined_count
        self._bodies: dict[tuple[str, Axes, tuple[Index, ...] | None, frozenset[str]], Expanded] = {}
        limits.make_stack_room(inlined_count)

    def _is_inlined(self, name: str) -> bool:
        return name in self.stages and self.stages[name].inlined

    def expand(self, stage: Stage, node: Node, keep: frozenset[str] = frozenset()) -> Expanded:
        """`keep` names the inlined stages whose reads a consumer redirects, which must stay reads."""
        return self._expand(stage, node, stage.axes, keep)

    def _expand(self, stage: Stage, node: Node, axes: Axes, keep: frozenset[str]) -> Expanded:
        """`node` is one of the stage's values, written in terms of `axes`."""
        inner = keep | {source for source, _ in stage.redirects if self._is_inlined(source)}
        result = self._write_out(stage, Expanded(node, 0), axes, inner)
        if not stage.redirects:
            return result
        copies = tuple((name, copy) for _, name in stage.redirects if (copy := self.stages[name].copy))
        return self._write_out(stage, result._replace(node=_redirected(result.node, copies)), axes, keep)

    def _body(self, name: str, axes: Axes, indices: tuple[Index, ...] | None, keep: frozenset[str]) -> Expanded:
        """An inlined stage's value, at `indices` if they are given, and otherwise at its own axes."""
        key, stage = (name, axes, indices, keep), self.stages[name]
        if key not in self._bodies:
            value = stage.value if indices is None else _at(stage.value, stage.axes, indices)
            self._bodies[key] = self._expand(stage, value, axes, keep)
        return self._bodies[key]

    def _write_out(self, stage: Stage, start: Expanded, axes: Axes, keep: frozenset[str]) -> Expanded:
        reads = [load for load in _loads(start.node) if self._is_inlined(load.source) and load.source not in keep]
        if not reads:
            return start
        # A stage that is only read element by element is written in the reader's axes from the start. Otherwise
        # each stage of a chain would rewrite the formulas of all those before it.
        shape = tuple(axis.extent for axis in axes)
        moved = {e.source for e in reads if self.stages[e.source].shape != shape or not is_in_place(e.indices, axes)}
        in_place, bodies, evaluations = list[tuple[Load, Node]](), dict[str, Node](), start.evaluations
        for load in reads:
            if load.source in moved:
                body = self._body(load.source, self.stages[load.source].axes, None, keep)
                bodies[load.source] = body.node
            else:
                body = self._body(load.source, axes, load.indices, keep)
                in_place.append((load, body.node))
            evaluations += 1 + body.evaluations
        # A definition that is itself long does not count as growth.
        if evaluations > max(limits.INLINED_EVALUATIONS, len(reads), self.inlined_count):
            raise ScheduleError(
                f"each element of {stage.name} would evaluate inlined stages {evaluations:,} times, "
                f"a growth of {evaluations / self.inlined_count:,.0f}×; the limit is {limits.INLINED_EVALUATIONS:,}.\n"
                "Keep a stage in between, with compute_at or compute_root."
            )
        definitions = tuple((name, self.stages[name].axes, body) for name, body in bodies.items())
        node, index_size = _substituted(start.node, definitions)
        node = _with_values(node, tuple(in_place)) if in_place else node
        if node.depth > limits.EXPRESSION_DEPTH or index_size > limits.INDEX_SIZE:
            raise ScheduleError(
                f"the expression of {stage.name} would grow past {limits.EXPRESSION_DEPTH} levels, or an index past "
                f"{limits.INDEX_SIZE} terms.\nKeep a stage in between, with compute_at or compute_root."
            )
        return Expanded(node, evaluations)


@lru_cache(maxsize=8192)
def _loads(node: Node) -> tuple[Load, ...]:
    return tuple(loads(node))


def sources_read(node: Node) -> tuple[str, ...]:
    """The source of each distinct read."""
    return tuple(load.source for load in _loads(node))


@lru_cache(maxsize=4096)
def _at(value: Node, axes: Axes, indices: tuple[Index, ...]) -> Node:
    return Substitution(dict(zip(axes, indices, strict=True))).node(value)


@lru_cache(maxsize=4096)
def _with_values(node: Node, values: tuple[tuple[Load, Node], ...]) -> Node:
    known = dict(values)
    return LoadReplacement(lambda load: known.get(load, load)).node(node)


@lru_cache(maxsize=4096)
def _substituted(node: Node, definitions: tuple[tuple[str, Axes, Node], ...]) -> tuple[Node, int]:
    """The node with these stages written out, and the size of its largest index."""
    known = {name: (axes, body) for name, axes, body in definitions}

    def write_out(load: Load) -> Node:
        if load.source not in known:
            return load
        axes, body = known[load.source]
        return Substitution(dict(zip(axes, load.indices, strict=True))).node(body)

    result = LoadReplacement(write_out).node(node)
    return result, max((index.size for each in walk(result) for index in each.indices), default=0)


@lru_cache(maxsize=4096)
def _redirected(node: Node, copies: tuple[tuple[str, Copy], ...]) -> Node:
    def redirect(load: Load) -> Node:
        name, moving = load.source, {var.name for var in load.variables}
        for own, copy in copies:
            name = own if name == copy.source and (copy.only is None or copy.only & moving) else name
        return Load(name, load.indices, load.dtype)

    return LoadReplacement(redirect).node(node)
