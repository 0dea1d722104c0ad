"""Replaces some of a stage's loops by new ones, as a `Relation` describes."""

from collections.abc import Sequence
from dataclasses import replace

from ...errors import ScheduleError, listing
from ...ir.nest import SERIAL
from ...plan.plan import Plan
from ...plan.relations import Relation
from ...plan.stages import Loop, Site, Stage
from .names import new_names, position, positions


def related(plan: Plan, stage: str, relation: Relation, kinds: Sequence[str] | None = None) -> Plan:
    """The plan in which the relation's new loops have taken the place of its old ones.

    `kinds` says of each new loop whether it is serial, vectorized and so on. By default, if there are as many new
    loops as old ones, each has the kind of the one that it replaces. Otherwise they are serial.
    """
    return with_moved_attachments(plan, with_relation(plan.editable(stage), relation, kinds))


def adjacent_loops(stage: Stage, names: tuple[str, ...], verb: str = "change together") -> tuple[Loop, ...]:
    """The loops of these names, which must be directly inside one another, outermost first."""
    places = positions(stage, names, 1)
    if places != list(range(places[0], places[0] + len(places))):
        raise ScheduleError(
            f"only adjacent loops {verb}, named outermost first, and the loops of {stage.name} are "
            f"{listing(loop.name for loop in stage.loops)}; reorder them first"
        )
    return stage.loops[places[0] : places[-1] + 1]


def with_relation(stage: Stage, relation: Relation, kinds: Sequence[str] | None = None) -> Stage:
    """The first half of `related`, for a step that adds several relations at once."""
    old, start = adjacent_loops(stage, relation.old), position(stage, relation.old[0])
    if len({loop.reduces for loop in old}) > 1:
        raise ScheduleError(
            "a reduce loop changes only together with other reduce loops; rfactor makes it an ordinary one"
        )
    before, after = stage.loops[:start], stage.loops[start + len(old) :]
    scattered = (axis.name for axis in stage.axes if axis not in stage.looped_axes)
    names = new_names(relation.new, (), (*(loop.name for loop in before + after), *scattered))
    if kinds is None:
        kinds = [loop.kind for loop in old] if len(old) == len(names) else [SERIAL] * len(names)
    new = (Loop(name, old[0].reduces, kind) for name, kind in zip(names, kinds, strict=True))
    cache = stage.write_cache
    return replace(
        stage,
        loops=(*before, *new, *after),
        relations=(*stage.relations, replace(relation, reduces=old[0].reduces)),
        write_cache=cache._replace(at=relation.successor(cache.at)) if cache and cache.at else cache,
    )


def with_moved_attachments(plan: Plan, stage: Stage) -> Plan:
    """The second half: the stages that were computed or stored at a replaced loop move to its successor."""

    def followed(site: Site) -> Site:
        loop = site.loop
        for relation in stage.relations[len(plan.stages[stage.name].relations) :]:
            loop = loop and relation.successor(loop)
        return Site(stage.name, loop)

    return plan.changed(stage, *plan.moved_from(stage.name, followed))
