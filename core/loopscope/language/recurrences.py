"""Finds an order in which the elements of a scan can be computed, or says which read makes that impossible.

The method is Allen and Kennedy's. Tensors that need each other share a loop, along an axis on which all their reads
point one way. Reads from an earlier iteration of that loop are then satisfied. The same is done inside the loop, for
the reads that are left, until no tensor waits for itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import DefinitionError
from ..ir import reads
from ..ir.distances import NONE, Distance, common, distances, show_distance
from ..ir.index import Atom, Index
from ..ir.interning import forget
from ..ir.nodes import Load, Node, Select, const, loads, walk
from ..ir.printing import show
from ..ir.rewrite import Rewriter
from .tensor import Tensor


class Dependence(NamedTuple):
    """Each element of `reader` needs the one that `read` names, which lies `distance` behind it."""

    reader: Tensor
    read: Load
    distance: Distance


class Nesting(NamedTuple):
    """The loops of one tensor. `order` has its axes, outermost first, and those in `backward` count down.

    The first `shared` of them are loops of `host`, at the top of whose body this tensor is computed.
    """

    order: tuple[int, ...]
    backward: frozenset[int]
    host: Tensor | None = None
    shared: int = 0


@dataclass(frozen=True, eq=False)
class Recurrence:
    """Tensors that each depend on their own elements, directly or through one another.

    `nestings` lists them in the order in which they run, so the last holds the loops that all share. `dependences` says
    of each dependence how many of its reader's loops must stand still for all that it reads to be ready.
    """

    nestings: dict[Tensor, Nesting]
    dependences: dict[Dependence, int]

    @property
    def members(self) -> tuple[Tensor, ...]:
        return tuple(self.nestings)


def tie(tensors: Sequence[Tensor]) -> None:
    """Sets the `recurrence` of those that have one. All have the same shape, and their formulas."""
    found = list(dict.fromkeys(each for tensor in tensors for each in _dependences_of(tensor, tensors)))
    if _drop_unreached_reads(tensors, found):
        tie(tensors)
        return
    for cycle in _cycles(tensors, found):
        if inside := _among(cycle, found):
            recurrence = Recurrence({}, {})
            _nest(cycle, inside, (), frozenset(), recurrence)
            for tensor in cycle:
                tensor.recurrence = recurrence
            forget(_referring_to(cycle))


class _Dropping(Rewriter):
    """Puts 0 in the place of some reads."""

    def __init__(self, dropped: set[Load]) -> None:
        super().__init__()
        self.dropped = dropped

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        return const(0, load.dtype) if load in self.dropped else super().load(load, indices)

    def visit(self, node: Node) -> Node:
        new = super().visit(node)
        return reads.select(*new.operands) if isinstance(new, Select) else new  # it may have no read left to guard


def _drop_unreached_reads(tensors: Sequence[Tensor], found: Sequence[Dependence]) -> bool:
    """A read that never happens is no dependence, so it must not make a tensor seem to need itself or a later one."""
    changed = False
    for tensor in tensors:
        assert tensor.body is not None
        reached = {each.read for each in found if each.reader is tensor}
        if unreached := {load for load in loads(tensor.body) if load.source in tensors} - reached:
            tensor.body, changed = _Dropping(unreached).node(tensor.body), True
    return changed


def _referring_to(cycle: list[Tensor]) -> set[Node | Atom]:
    """The parts of these tensors' formulas that lead to a read of one of them."""
    found: set[Node | Atom] = set()
    for node in walk(*(tensor.body for tensor in cycle if tensor.body)):
        if (isinstance(node, Load) and node.source in cycle) or not found.isdisjoint(node.children):
            found.add(node)
            found.update([a for index in node.indices for a in index.all_atoms() if not found.isdisjoint(a.data)])
    return found


def _dependences_of(tensor: Tensor, tensors: Sequence[Tensor]) -> list[Dependence]:
    assert tensor.body is not None
    own, found = {load for load in loads(tensor.body) if load.source in tensors}, []
    for node, facts in reads.visits(tensor.body, reads.entered(tensor.axes), leading_to=own):
        if isinstance(node, Load) and node in own:
            gaps = [axis.index - index for axis, index in zip(tensor.axes, node.indices, strict=True)]
            found += [Dependence(tensor, node, each) for each in distances(gaps, facts)]
    for each in found:
        if each.read.source is tensor and all(common(span, NONE) for span in each.distance):
            raise _not_yet_computed(each)
    return found


def _among(tensors: Sequence[Tensor], dependences: Sequence[Dependence]) -> list[Dependence]:
    return [each for each in dependences if each.reader in tensors and each.read.source in tensors]


def _cycles(tensors: Sequence[Tensor], dependences: Sequence[Dependence]) -> list[list[Tensor]]:
    """The tensors in groups that need each other. Each group comes after all those that it reads."""
    needs = {tensor: {tensor} | {e.read.source for e in dependences if e.reader is tensor} for tensor in tensors}
    for via in tensors:
        for tensor in tensors:
            if via in needs[tensor]:
                needs[tensor] |= needs[via]
    groups: dict[frozenset[Tensor], list[Tensor]] = {}
    for tensor in sorted(tensors, key=lambda each: len(needs[each])):
        groups.setdefault(frozenset(needs[tensor]), []).append(tensor)
    return list(groups.values())


def _nest(
    cycle: list[Tensor], unmet: list[Dependence], outer: tuple[int, ...], backward: frozenset[int], result: Recurrence
) -> Tensor:
    """Nests tensors that need each other inside the loops over `outer`. Returns the one that runs last."""
    left = [axis for axis in range(cycle[0].ndim) if axis not in outer]
    if not unmet:
        result.nestings[cycle[0]] = Nesting((*outer, *left), backward)
        return cycle[0]
    if not left:
        raise _not_yet_computed(unmet[0])
    axis = next((each for each in left if not all(_both_ways(unmet, each))), None)
    if axis is None:
        raise _runs_both_ways(unmet, left[0])
    outer, backward = (*outer, axis), backward | ({axis} if _both_ways(unmet, axis)[1] else set())
    result.dependences.update(dict.fromkeys(unmet, len(outer)))
    unmet = [each for each in unmet if common(each.distance[axis], NONE)]
    *earlier, host = (_nest(each, _among(each, unmet), outer, backward, result) for each in _cycles(cycle, unmet))
    for tensor in earlier:
        result.nestings[tensor] = result.nestings[tensor]._replace(host=host, shared=len(outer))
    return host


def _both_ways(dependences: list[Dependence], axis: int) -> tuple[Dependence | None, Dependence | None]:
    """A dependence that needs the axis to run forward, and one that needs it to run backward."""
    forward = next((each for each in dependences if each.distance[axis][1] > 0), None)
    return forward, next((each for each in dependences if each.distance[axis][0] < 0), None)


def _element(tensor: Tensor) -> str:
    return show(Load(tensor, tuple(axis.index for axis in tensor.axes), tensor.dtype))


def _not_yet_computed(dependence: Dependence) -> DefinitionError:
    reader, read, _ = dependence
    cause = "may be that very element" if read.source is reader else f"needs {_element(reader)} in turn"
    return DefinitionError(
        f"{_element(reader)} reads {show(read)}, which {cause}, so it is not yet computed.\n"
        "Read an earlier element, or keep the read away from that case with ls.where or the bounds of a reduce axis."
    )


def _runs_both_ways(dependences: list[Dependence], axis: int) -> DefinitionError:
    forward, backward = _both_ways(dependences, axis)
    assert forward and backward
    name = forward.reader.axes[axis].name
    return DefinitionError(
        f"the axis {name} of {forward.reader.label} would have to run both ways: forward for the read "
        f"{show(forward.read)}, at the distance {show_distance(forward.distance)}, and backward for "
        f"{show(backward.read)}, at {show_distance(backward.distance)}. One of them is not yet computed.\n"
        "To use values from before a sweep, add an axis for the sweeps, and read the one before."
    )
