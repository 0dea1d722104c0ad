"""Where each stage belongs: inlined, absorbed by what follows it, attached inside a reader, or at the root."""

import copy
import math
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import NamedTuple, Self

from ...api import Schedule
from ...errors import ScheduleError
from ...ir import algebra, dtypes
from ...ir.borders import Interior
from ...ir.index import ONE, Index, Quotient, Var, flatten, product
from ...ir.nodes import Cast, Holds, Load, Node, Op, Select, loads, walk
from ...ir.rewrite import Substitution
from ...language.definition import Sizes
from ...lower.precompute_constants import is_worth_keeping
from ...plan.plan import Plan
from ...plan.stages import Stage, is_in_place
from ...steps.absorb import Absorb
from ...steps.inline import Inline
from ...steps.replay import runs_of
from ...steps.step import Step

COSTS = {"div": 4, "sqrt": 4, "floordiv": 8, "mod": 8, "exp": 12, "log": 15, "tanh": 15, "erf": 25, "power": 40}
COSTS |= {"sin": 20, "cos": 20}
CHEAPER_THAN_MEMORY = 4  # operations that may be repeated for an element, rather than storing and loading it
_MOST_INLINED, _MOST_ATTACHED, _MOST_USES = 200, 12, 64


class _Use(NamedTuple):
    """One place where a stage is read, with the indices of the read and how often each element is read."""

    nest: str  # the stage in whose loops it happens
    indices: tuple[Index, ...]
    times: int


class Shared(NamedTuple):
    """An axis of a root stage along which an attached stage moves in step with it.

    It has a `halo` if neighbouring iterations need some of the same elements, as in a blur.
    """

    axis: int
    halo: bool


def is_product(stage: Stage) -> bool:
    """A reduction in which one operand is used again along one axis, and the other along another."""
    reads = [_plain_axes(each) for each in loads(stage.value)] if stage.reducer and is_plain(stage) else []
    moving = {axis for axis in stage.axes if axis.extent != ONE}
    return any((a - b) & moving and (b - a) & moving for a in reads for b in reads)


def _plain_axes(load: Load) -> set[Var]:
    """The axes that a read moves with. One that only picks a group of channels, as in `c // 32`, does not count."""
    atoms = [atom for index in load.indices for atom in index.atoms]
    coarse = [a for a in atoms if isinstance(a, Quotient) and len(a.numerator.atoms) == 1 and a.divisor.range[0] >= 4]
    return {var for atom in atoms if atom not in coarse for var in atom.variables}


class Placement:
    """Decides for each stage whether it is inlined, absorbed, computed inside a reader, or stored whole.

    A stage is inlined if computing it again costs less than loading it, and a load is `worth` that many operations. The
    `pinned` stages have implementations of their own, so they keep their loops.
    """

    def __init__(self, plan: Plan, pinned: Set[str], sizes: Sizes, worth: int) -> None:
        self.plan, self._pinned, self._sizes, self._worth = plan, pinned, sizes, worth
        self._stored = {*plan.outputs, *plan.handed_over, *(name for name, s in plan.stages.items() if s.region)}
        self.constant: set[str] = {plan.definition.names[tensor] for tensor in plan.definition.constants}
        for name, stage in plan.stages.items():
            self.constant |= {name} if self._is_constant(stage) else set()
        # "root", "inlined", "absorbed", "attached", "ahead" of its one reader, or "tied" to the loops of a scan
        self.kinds: dict[str, str] = {}
        self.roots: dict[str, str] = {}  # the root that each stage goes with
        self.leads: dict[str, str] = {}  # the stage whose loops the end of a chain takes
        self.shared: dict[str, dict[int, bool]] = {}  # by root: the axes that all its attached stages follow
        self._uses: dict[str, set[_Use]] = {}
        self._aligned: dict[str, dict[Var, Shared]] = {}
        self._counts: dict[tuple[str, str], int] = {}
        chained = self._chains()
        for name, stage in reversed(plan.stages.items()):
            if name not in self.constant:
                self._place(stage, chained.get(name))

    def with_stages_of(self, plan: Plan) -> Self:
        """A copy that also knows which of the stages that steps have added are constant."""
        later = copy.copy(self)
        later.plan, later.constant = plan, set(self.constant)
        for name in (each for each in plan.stages if each in plan.placed and each not in self.plan.stages):
            later.constant |= {name} if Placement._is_constant(later, plan.stages[name]) else set()
        later.plan = self.plan
        return later

    def _bytes(self, name: str) -> Index:
        shape, dtype = self.plan.shape_and_dtype(name)
        return product(shape) * dtypes.BYTES[dtype]

    def _is_constant(self, stage: Stage) -> bool:
        sources = self.plan.sources(stage.name)
        if stage.name in self.plan.outputs or stage.region or stage.scan or not self.constant.issuperset(sources):
            return False
        indices = [axis.extent for axis in stage.axes + stage.reduce_axes]
        used: list[Index | Node] = [*indices, *stage.conditions, *stage.formulas]
        fixed = not any(var.is_size for each in used for var in each.variables)
        return fixed and is_worth_keeping(self._bytes(stage.name), [self._bytes(each) for each in sources])

    def _readers(self, name: str) -> list[str]:
        return [each.stage.name for each in self.plan.readers.get(name, ())]

    def _chains(self) -> dict[str, str]:
        """Each reduction with the elementwise work after it, as far as nothing in between is needed elsewhere."""
        stages, kinds, taken = self.plan.stages, dict[str, str](), set[str]()
        order = {name: place for place, name in enumerate(stages)}
        for seed, stage in stages.items():
            if seed in taken or seed in self.constant or not (stage.reducer or seed in self._pinned):
                continue
            if stage.at or not is_plain(stage):
                continue
            members, waiting, whole = [seed], set(self._readers(seed)), 1
            while waiting and members[-1] not in self._stored and len(members) < _MOST_INLINED:
                reader = stages[min(waiting, key=order.__getitem__)]
                reads = [each for each in loads(reader.value) if each.source in members]
                in_place = reader.shape == stage.shape and all(is_in_place(e.indices, reader.axes) for e in reads)
                if reader.reducer or reader.scan or reader.name in taken or not in_place:
                    break
                members.append(reader.name)
                waiting.remove(reader.name)
                whole = whole if waiting else len(members)
                waiting.update(self._readers(reader.name))
            taken.update(members[:whole])
            kinds |= dict.fromkeys(members[1 : whole - 1], "inlined") | ({seed: "absorbed"} if whole > 1 else {})
            self.leads[members[whole - 1]] = seed
        return kinds

    def _typical(self, extents: tuple[Index, ...]) -> int:
        return max(math.prod(int(algebra.evaluate(extent, self._sizes)) for extent in extents), 1)

    def _place(self, stage: Stage, chained: str | None) -> None:
        name, uses = stage.name, self._uses.pop(stage.name, set())
        roots = {self.roots[use.nest] for use in uses}
        alone = name in self._stored or len(roots) != 1
        if stage.at:
            chained, roots = "tied", {self.roots[stage.at.stage]}
        kind = self.kinds[name] = chained or ("root" if alone else self._best_kind(stage, uses, *roots))
        root = self.roots[name] = name if kind == "root" or not roots else roots.pop()
        self._counts[root, kind] = self._counts.get((root, kind), 0) + 1
        moving = {axis: Shared(n, False) for n, axis in enumerate(stage.axes) if _may_host(stage, n)}
        self.shared[name] = dict(moving.values())
        self._aligned.setdefault(name, moving if kind == "root" else {})
        if kind not in ("inlined", "absorbed"):
            count = self._typical(tuple(axis.extent for axis in stage.looped_axes))
            uses = {_Use(name, tuple(axis.index for axis in stage.axes), count)}
        terms = self._typical(tuple(axis.extent for axis in stage.reduce_axes))
        for use in uses:
            there = Substitution(dict(zip(stage.axes, use.indices, strict=True)))
            for node in stage.formulas:
                times = (
                    terms if node is stage.value or (stage.scattering and node is not stage.scattering.initial) else 1
                )
                for load in loads(node):
                    if load.source in self.plan.stages and load.source not in self.kinds:
                        read = _Use(use.nest, there.indices(load.indices), use.times * times)
                        self._uses.setdefault(load.source, set()).add(read)

    def lead(self, name: str) -> Stage:
        return self.plan.stages[self.leads.get(name, name)]

    def _best_kind(self, stage: Stage, uses: set[_Use], root: str) -> str:
        lead, repeats = self.lead(stage.name), sum(use.times for use in uses) / self._typical(stage.shape) - 1
        if lead.name in self._pinned or is_product(lead) or not self._can_move(stage):
            return "root"
        in_product = any(is_product(self.lead(use.nest)) for use in uses)
        tested = {var for node in walk(stage.value) if isinstance(node, Holds) for var in node.variables}
        has_room = self._counts.get((root, "inlined"), 0) < _MOST_INLINED and len(uses) <= _MOST_USES
        if has_room and not (lead.reducer or stage.scan):
            # A test on the last axis differs from lane to lane, and one in a product spoils its register tile.
            spoils = bool(tested) and (in_product or not tested.isdisjoint(stage.axes[-1:]))
            if repeats <= 0.01 or (not spoils and self._cost(stage) * repeats <= self._worth):
                return "inlined"
        if not in_product and self._counts.get((root, "attached"), 0) < _MOST_ATTACHED:
            aligned = dict(self._alignment(stage, uses))
            halos = dict(aligned.values())
            if shared := {axis: halo or halos[axis] for axis, halo in self.shared[root].items() if axis in halos}:
                self.shared[root], self._aligned[stage.name] = shared, aligned
                return "attached"
        return "ahead" if is_padding(stage) else "root"

    def _can_move(self, stage: Stage) -> bool:
        """A scan goes inside a reader only if it is one plain stage. One that folds is small where it is."""
        if stage.scan:
            return not (stage.scan.fold or stage.reducer or list(self.plan.attached_to(stage.name)))
        return not stage.scattering

    def _cost(self, stage: Stage) -> int:
        """The work for one element, beyond reading one."""
        nodes, reads = list(walk(stage.value)), loads(stage.value)
        offsets = [flatten(each.indices, self.plan.shape_and_dtype(each.source)[0]) for each in reads]
        arithmetic = sum(COSTS.get(node.name, 1) if isinstance(node, Op) else isinstance(node, Cast) for node in nodes)
        addressing = sum(not isinstance(atom, Var) for offset in offsets for atom in offset.atoms)
        return 0 if is_padding(stage) else arithmetic + addressing + max(len(reads) - 1, 0)

    def _alignment(self, stage: Stage, uses: set[_Use]) -> Iterator[tuple[Var, Shared]]:
        """The stage's axes that move in step with one of the root's, in every use."""
        for place, axis in enumerate(stage.axes):
            if place in stage.whole_axes:
                continue
            found, offsets = set[Shared | None](), set[Index]()
            for use in uses:
                index, known = Interior().index(use.indices[place]), self._aligned[use.nest]
                moving = index.loops & set(self.plan.stages[use.nest].axes) - {
                    v for v in index.loops if v.extent == ONE
                }
                var = next(iter(moving)) if len(moving) == 1 and not index.data else None
                slope = index.slope(var) if var in known else None
                found.add(known[var] if var and slope and slope.range[0] > 0 else None)
                offsets |= {index - var.index * slope} if var and slope else set()
            if None not in found and len({each.axis for each in found if each}) == 1:
                halo = len(offsets) > 1 or any(each.loops for each in offsets) or any(e and e.halo for e in found)
                yield axis, Shared(next(each.axis for each in found if each), halo)

    def attached_to(self, root: str) -> list[str]:
        """The stages that are computed inside this one's loops, each before the stages that it reads."""
        return [name for name, kind in self.kinds.items() if kind == "attached" and self.roots[name] == root]

    def settled(self, s: Schedule, spared: Set[str] = frozenset()) -> Schedule:
        """The schedule with every stage inlined or absorbed that should be, unless that would pass a limit."""
        steps: list[Step] = []
        for name, kind in reversed(self.kinds.items()):
            lead = self.leads.get(name, name)
            if lead in spared or s.plan.stages[lead].inlined:
                continue
            if lead != name:
                steps.append(Absorb(name, lead))
            elif kind == "inlined":
                steps.append(Inline(name))
        for run in runs_of(steps):
            try:
                s = s.replay(run)
            except ScheduleError:
                for step in run:
                    with suppress(ScheduleError):
                        s = s.apply(step)
        return s


def is_plain(stage: Stage) -> bool:
    """Whether each element has loops of its own, and needs no other element."""
    return not (stage.scan or stage.scattering)


def _may_host(stage: Stage, axis: int) -> bool:
    """Whether the loop over this axis can go outside the others, with other stages computed inside it."""
    var = stage.axes[axis]
    if var.extent == ONE or stage.scattering:
        return False
    return axis not in stage.whole_axes or stage.loops[0].name == var.name


def is_padding(stage: Stage) -> bool:
    """Whether the value only chooses among reads and constants by its position, as padding and concatenation do."""
    value = stage.value
    arithmetic = any(isinstance(node, Op | Cast) and node.dtype != "bool" for node in walk(value))
    return isinstance(value, Select) and not loads(value.condition) and not (arithmetic or stage.reducer or stage.scan)
