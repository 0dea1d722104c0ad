"""Steps that rearrange or mark the loops of one stage."""

import keyword
from dataclasses import dataclass, replace
from typing import ClassVar

from ..errors import ScheduleError, brief, listing
from ..ir.nest import BLOCK_AXES, GPU_AXES, PARALLEL, SERIAL, THREAD_AXES, UNROLLED, VECTORIZED
from ..plan.plan import Plan
from ..plan.stages import Loop, Relation, Site, Stage
from .step import Step, literal, new_names, position, positions, whole_number


def _related(stage: Stage, relation: Relation, loops: list[Loop]) -> Stage:
    start = position(stage, relation.old[0])
    cache = stage.write_cache
    return replace(
        stage,
        loops=(*stage.loops[:start], *loops, *stage.loops[start + len(relation.old) :]),
        relations=(*stage.relations, relation),
        write_cache=cache._replace(at=relation.new[-1]) if cache and cache.at in relation.old else cache,
    )


def _with_attachments(plan: Plan, stage: Stage) -> Plan:
    """What was attached at a loop that is now split or fused moves to the innermost loop made from it."""

    def followed(site: Site) -> Site:
        loop = site.loop
        for relation in stage.relations[len(plan.stages[stage.name].relations) :]:
            loop = relation.new[-1] if loop in relation.old else loop
        return Site(stage.name, loop)

    return plan.changed(stage, *plan.moved_from(stage.name, followed))


def _split(stage: Stage, name: str, factor: int | None, parts: int | None, into: tuple[str, ...] | None) -> Stage:
    loop = stage.loops[position(stage, name)]
    others = (each.name for each in stage.loops if each is not loop)
    outer, inner = new_names(into, (f"{name}_outer", f"{name}_inner"), others)
    loops = [
        Loop(outer, loop.reduces, SERIAL if loop.kind in (VECTORIZED, *THREAD_AXES) else loop.kind),
        Loop(inner, loop.reduces, SERIAL if loop.kind in (PARALLEL, *BLOCK_AXES) else loop.kind),
    ]
    return _related(stage, Relation((name,), (outer, inner), loop.reduces, factor, parts), loops)


def _reordered(stage: Stage, names: tuple[str, ...]) -> Stage:
    places, loops = positions(stage, names, 2), list(stage.loops)
    for place, source in zip(sorted(places), places, strict=True):
        loops[place] = stage.loops[source]
    return replace(stage, loops=tuple(loops))


@dataclass(frozen=True, repr=False)
class Split(Step):
    kind = "split"
    summary = "Cut a loop into an outer loop over blocks and an inner loop within a block."
    positional = ("factor",)
    loop: str
    factor: int | None = None
    parts: int | None = None
    into: tuple[str, str] | None = None

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        position(stage, self.loop)
        if (self.factor is None) == (self.parts is None):
            raise ScheduleError("give either a factor, which is the inner extent, or parts=, which is the outer")
        whole_number(*((self.factor, "the factor") if self.parts is None else (self.parts, "parts=")))
        if self.into is not None and (not isinstance(self.into, tuple) or len(self.into) != 2):
            raise ScheduleError('into= takes two names, the outer loop and the inner, as in into=("io", "ii")')
        return _with_attachments(plan, _split(stage, self.loop, self.factor, self.parts, self.into))


@dataclass(frozen=True, repr=False)
class Fuse(Step):
    kind = "fuse"
    summary = "Join neighbouring loops into one that runs over all their iterations."
    loops: tuple[str, ...]
    into: str | None = None

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        places = positions(stage, self.loops, 2)
        if places != list(range(places[0], places[0] + len(places))):
            raise ScheduleError(
                f"only adjacent loops fuse, named outermost first, and the loops of {stage.name} are "
                f"{listing(loop.name for loop in stage.loops)}; reorder them first"
            )
        loops = [stage.loops[place] for place in places]
        if len({loop.reduces for loop in loops}) > 1:
            raise ScheduleError("a reduce loop fuses only with other reduce loops; rfactor makes it an ordinary one")
        kinds = sorted({loop.kind for loop in loops} - {SERIAL})
        if len(kinds) > 1:
            raise ScheduleError(f"one loop cannot be both {' and '.join(kinds)}; fuse the loops before marking them")
        others = (loop.name for loop in stage.loops if loop not in loops)
        names = new_names(None if self.into is None else [self.into], ["_".join(self.loops)], others)
        fused = Loop(names[0], loops[0].reduces, *kinds)
        return _with_attachments(plan, _related(stage, Relation(self.loops, names, fused.reduces), [fused]))


@dataclass(frozen=True, repr=False)
class Reorder(Step):
    kind = "reorder"
    summary = "Change the nesting of loops, and with it the order in which memory is walked."
    loops: tuple[str, ...]

    def apply(self, plan: Plan) -> Plan:
        return plan.changed(_reordered(plan.editable(self.stage), self.loops))


@dataclass(frozen=True, repr=False)
class Tile(Step):
    kind = "tile"
    summary = "Split several loops and move the inner parts inside, to work on one small block at a time."
    factors: tuple[tuple[str, int], ...]

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if not self._is_well_formed() or not self.factors:
            raise ScheduleError('give a factor for each loop to tile, as in tile("C", i=32, j=16)')
        places = positions(stage, tuple(name for name, _ in self.factors), 1)
        for _, (name, factor) in sorted(zip(places, self.factors, strict=True)):
            stage = _split(stage, name, whole_number(factor, f"the factor of `{name}`"), None, None)
        outers, inners = zip(*(relation.new for relation in stage.relations[-len(places) :]), strict=True)
        return _with_attachments(plan, _reordered(stage, outers + inners))

    def _is_well_formed(self) -> bool:
        return isinstance(self.factors, tuple) and all(
            isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in self.factors
        )

    def call_arguments(self) -> list[str]:
        if not self._is_well_formed():
            return super().call_arguments()
        if all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name, _ in self.factors):
            return [literal(self.stage), *(f"{name}={factor!r}" for name, factor in self.factors)]
        return [literal(self.stage), f"**{{{', '.join(f'{literal(n)}: {factor!r}' for n, factor in self.factors)}}}"]


@dataclass(frozen=True, repr=False)
class Mark(Step):
    marks: ClassVar[str]
    loop: str

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        place = position(stage, self.loop)
        loop = stage.loops[place]
        if loop.reduces and self.marks != UNROLLED:
            raise ScheduleError(
                f"`{loop.name}` is a reduce loop: all its iterations update the same element.\n"
                f"Split it and rfactor one part, which gives each iteration a partial result of its own, "
                f"then {self.kind} that loop of {stage.name}_rf."
            )
        if loop.kind != SERIAL:
            advice = "" if loop.kind == self.marks else "; split it first to treat its parts differently"
            raise ScheduleError(f"`{loop.name}` is already {loop.kind}{advice}")
        loops = (*stage.loops[:place], loop._replace(kind=self.marks), *stage.loops[place + 1 :])
        return plan.changed(replace(stage, loops=loops))


class Vectorize(Mark):
    kind, marks = "vectorize", VECTORIZED
    summary = "Run several iterations at once in the lanes of a vector instruction."


class Unroll(Mark):
    kind, marks = "unroll", UNROLLED
    summary = "Write the body out once for each iteration, so that values can stay in registers."


class Parallel(Mark):
    kind, marks = "parallel", PARALLEL
    summary = "Share the iterations among the processor's cores."


@dataclass(frozen=True, repr=False)
class Bind(Step):
    kind = "bind"
    summary = "Give each iteration to a block of a GPU, or to a thread of a block."
    loop: str
    axis: str

    def apply(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        place = position(stage, self.loop)
        loop = stage.loops[place]
        if self.axis not in GPU_AXES:
            raise ScheduleError(f"there is no axis {brief(repr(self.axis))}; the axes are {listing(GPU_AXES)}")
        if loop.kind == self.axis:
            raise ScheduleError(f"`{loop.name}` is already bound to {self.axis}")
        if loop.reduces and self.axis in BLOCK_AXES:
            raise ScheduleError(
                f"`{loop.name}` is a reduce loop, so its blocks would race to update the same element.\n"
                f"Bind it to threadIdx, or rfactor it and bind that loop of {stage.name}_rf."
            )
        # Binding takes the place of any mark, so that a schedule for the CPU can be carried over.
        loops = (*stage.loops[:place], loop._replace(kind=self.axis), *stage.loops[place + 1 :])
        return plan.changed(replace(stage, loops=loops))
