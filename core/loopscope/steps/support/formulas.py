"""What the steps that change an algorithm share. Each puts several new stages in the place of one sum of products."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ...errors import ScheduleError
from ...ir.index import Index, Var, as_index
from ...ir.nodes import Load, Node, Op, Reducer
from ...ir.rewrite import LoadReplacement, Substitution
from ...language.definition import fresh_name
from ...plan.inlining import sources_read
from ...plan.plan import Plan
from ...plan.stages import TOTAL, Loop, Stage, axis_var
from .names import default_name


def factors_of(plan: Plan, name: str) -> tuple[Node, Node] | None:
    """The two factors of each term, if the stage is a plain sum of products."""
    stage, placed = plan.stages[name], plan.placed.get(name)
    is_plain = not (stage.scan or stage.scattering or stage.dependences or stage.conditions or stage.needed)
    if placed and is_plain and stage.reducer == "sum" and isinstance(placed.value, Op) and placed.value.name == "mul":
        return placed.value.operands[0], placed.value.operands[1]
    return None


def check_untouched(plan: Plan, stage: Stage) -> None:
    first = tuple(Loop(axis.name, axis in stage.reduce_axes) for axis in stage.axes + stage.reduce_axes)
    has_copies = stage.redirects or stage.prefetches or stage.write_cache or stage.intrinsic
    if stage.loops != first or stage.relations or has_copies or stage.at or list(plan.attached_to(stage.name)):
        raise ScheduleError(
            f"{stage.name} would get other loops, so the steps on its own would be lost; take this step before those"
        )


def at(value: Node, places: Mapping[Var, Index | int]) -> Node:
    return Substitution({var: as_index(place) for var, place in places.items()}).node(value)


def element(stage: Stage, *places: Index | Var | int) -> Load:
    indices = tuple(each.index if isinstance(each, Var) else as_index(each) for each in places)
    return Load(stage.name, indices, stage.dtype)


def with_total(finish: Node | None, total: Node) -> Node:
    """A reduction's result, with another value for its total."""
    return LoadReplacement(lambda load: total if load.source == TOTAL else load).node(finish) if finish else total


def axis(name: str, extent: Index | int) -> Var:
    return Var(name, as_index(extent), object())


class NewStages:
    """The stages that a step adds ahead of `owner`, producers first. They are named after it."""

    def __init__(self, plan: Plan, owner: Stage) -> None:
        self.plan, self.owner, self.stages = plan, owner, list[Stage]()
        self._seen_through: set[str] = set()

    def add(
        self,
        role: str,
        axes: Sequence[Var],
        value: Node,
        reducer: Reducer | None = None,
        over: Sequence[Var] = (),
        conditions: Sequence[Index] = (),
        finish: Node | None = None,
    ) -> Stage:
        """The formulas are in terms of `axes` and `over`, which may be any variables. The stage gets its own."""
        name, own = default_name(f"{self.owner.name[:100]}_{role}", self.plan.taken), dict[Var, Var]()
        for var in (*axes, *over):
            own[var] = axis_var(name, fresh_name(var.name, [each.name for each in own.values()]), var.extent)
        renamed = Substitution({old: new.index for old, new in own.items()})
        stage = Stage(
            name,
            (finish or value).dtype,
            tuple(own[var] for var in axes),
            renamed.node(value),
            tuple(Loop(new.name, old in over) for old, new in own.items()),
            reducer,
            tuple(own[var] for var in over),
            renamed.indices(tuple(conditions)),
            finish and renamed.node(finish),
        )
        self.stages.append(stage)
        return stage

    def reduction(self, value: Node) -> Stage | None:
        """The plain reduction that the value is an element of, with its inlined stages written out."""
        return self._source(value, lambda stage: stage.reducer is not None)

    def opened(self, value: Node) -> Node:
        """If the value is an element of an elementwise stage, its formula. That may be such an element in turn."""
        while isinstance(value, Load) and (stage := self._source(value, lambda stage: stage.reducer is None)):
            value = at(stage.value, dict(zip(stage.axes, value.indices, strict=True)))
        return value

    def _source(self, value: Node, suits: Callable[[Stage], bool]) -> Stage | None:
        placed = self.plan.placed.get(value.source) if isinstance(value, Load) else None
        if placed is None or not suits(stage := placed.stage):
            return None
        if stage.scan or stage.scattering or stage.copy or stage.region or stage.redirects or stage.conditions:
            return None
        self._seen_through.add(stage.name)
        return replace(stage, value=placed.value, finish=placed.finish)

    def unread(self, changed: Stage) -> list[str]:
        """The stages whose formulas were looked into, and that nothing will read any more."""
        plan, gone = self.plan, [self.owner.name]
        needed = {name for stage in (*self.stages, changed) for node in stage.formulas for name in sources_read(node)}
        for name in sorted(self._seen_through - needed, key=plan.graph.ranks.__getitem__):
            is_private = name not in plan.outputs and name not in plan.handed_over
            if is_private and all(reader.stage.name in gone for reader in plan.readers.get(name, ())):
                gone.append(name)
        return gone[1:]

    def planned(self, changed: Stage, others: Iterable[Stage] = ()) -> Plan:
        """The plan with the new stages, and with `changed` in the place of the owner."""
        retired = [_retired(self.plan.stages[name]) for name in self.unread(changed)]
        return self.plan.changed(changed, *retired, *others, before={self.owner.name: self.stages})


def _retired(stage: Stage) -> Stage:
    """It stays as an inlined formula. As after `absorb`, a reduction that is gone cannot be brought back by itself."""
    value = Load(TOTAL, (), stage.dtype) if stage.reducer else stage.value
    return Stage(stage.name, stage.dtype, stage.axes, value, tuple(Loop(a.name) for a in stage.axes), inlined=True)
