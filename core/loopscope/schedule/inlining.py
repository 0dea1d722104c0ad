"""A stage's values with inlined producers written out, and cached reads sent to their copies."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from .. import limits
from ..errors import ScheduleError
from ..ir.index import Var
from ..ir.nodes import Load, Node, loads, walk
from ..ir.rewrite import LoadReplacement, Substitution
from .stages import Stage


class Expanded(NamedTuple):
    node: Node
    evaluations: int  # of inlined stages, counted as a tree


class Inliner:
    def __init__(self, stages: Mapping[str, Stage], inlined_count: int) -> None:
        self.stages, self.inlined_count = stages, inlined_count
        self._bodies: dict[tuple[str, frozenset[str]], Expanded] = {}
        limits.make_stack_room(inlined_count)

    def _is_inlined(self, name: str) -> bool:
        return name in self.stages and self.stages[name].inlined

    def expand(self, stage: Stage, node: Node, keep: frozenset[str] = frozenset()) -> Expanded:
        """`keep` names the inlined stages whose reads a consumer redirects, which must stay reads."""
        inner = keep | {source for source, _ in stage.redirects if self._is_inlined(source)}
        result = self._write_out(stage, Expanded(node, 0), inner)
        if not stage.redirects:
            return result
        return self._write_out(stage, result._replace(node=_redirected(result.node, stage.redirects)), keep)

    def _write_out(self, stage: Stage, start: Expanded, keep: frozenset[str]) -> Expanded:
        reads = [name for name in sources_read(start.node) if self._is_inlined(name) and name not in keep]
        if not reads:
            return start
        bodies = {}
        for name in reads:
            if (name, keep) not in self._bodies:
                self._bodies[name, keep] = self.expand(self.stages[name], self.stages[name].value, keep)
            bodies[name] = self._bodies[name, keep]
        evaluations = start.evaluations + sum(1 + bodies[name].evaluations for name in reads)
        # A definition that is itself long does not count as growth.
        if evaluations > max(limits.INLINED_EVALUATIONS, len(reads), self.inlined_count):
            raise ScheduleError(
                f"each element of {stage.name} would evaluate inlined stages {evaluations:,} times, "
                f"a growth of {evaluations / self.inlined_count:,.0f}×; the limit is {limits.INLINED_EVALUATIONS:,}.\n"
                "Keep a stage in between, with compute_at or compute_root."
            )
        definitions = tuple((name, self.stages[name].axes, body.node) for name, body in bodies.items())
        node, index_size = _substituted(start.node, definitions)
        if node.depth > limits.EXPRESSION_DEPTH or index_size > limits.INDEX_SIZE:
            raise ScheduleError(
                f"the expression of {stage.name} would grow past {limits.EXPRESSION_DEPTH} levels, or an index past "
                f"{limits.INDEX_SIZE} terms.\nKeep a stage in between, with compute_at or compute_root."
            )
        return Expanded(node, evaluations)


@lru_cache(maxsize=8192)
def sources_read(node: Node) -> tuple[str, ...]:
    """The source of each distinct read."""
    return tuple(load.source for load in loads(node))


@lru_cache(maxsize=4096)
def _substituted(node: Node, definitions: tuple[tuple[str, tuple[Var, ...], Node], ...]) -> tuple[Node, int]:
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
def _redirected(node: Node, redirects: tuple[tuple[str, str], ...]) -> Node:
    def redirect(load: Load) -> Node:
        name = load.source
        for source, copy in redirects:
            name = copy if name == source else name
        return Load(name, load.indices, load.dtype)

    return LoadReplacement(redirect).node(node)
