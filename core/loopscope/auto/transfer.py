"""Carries the steps of one group over to another of the same structure, inside a larger schedule."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ..api import Schedule
from ..language.definition import Definition
from ..plan.plan import Plan
from ..progress import tracked
from ..steps.replay import replayed, runs_of
from ..steps.step import Step

_STAGE_FIELDS = ("stage", "consumer", "producer", "source")


class Recipe:
    """A schedule's steps, with the plan before and after each run of them."""

    def __init__(self, schedule: Schedule) -> None:
        self.runs, self.plans = runs_of(schedule.steps), [Plan(schedule.plan.definition)]
        for run in self.runs:
            self.plans.append(replayed(self.plans[-1], run))

    def applied_to(self, s: Schedule, part: Definition) -> Schedule:
        """`part` has the recipe's structure, and is part of what `s` computes, under the same names."""
        names = _matching_names(self.plans[0], part, s.plan)
        for run, before, after in zip(self.runs, self.plans, self.plans[1:], strict=False):
            s = s.replay([_renamed(step, before, s.plan, names) for step in run])
            names.update(zip(after.graph.added, s.plan.graph.added, strict=True))
        return s


def _matching_names(ours: Plan, part: Definition, whole: Plan) -> dict[str, str]:
    """Tensors match by their place. So do the stages that a formula with several reducers is cut into."""
    tensors = zip(ours.definition.tensors, part.tensors, strict=True)
    names = {ours.definition.names[a]: part.names[b] for a, b in tensors}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in ours.stages and (inner := [each for each in ours.sources(name) if each not in names]):
            theirs = [each for each in whole.sources(names[name]) if each not in names.values()]
            names.update(zip(inner, theirs, strict=True))
            waiting += inner
    return names


def _renamed(step: Step, ours: Plan, theirs: Plan, names: Mapping[str, str]) -> Step:
    given = {field.name: getattr(step, field.name) for field in fields(step)}
    owner = given.get("consumer", step.stage)
    chains = (
        plan.placed[name].chain if name in plan.placed else () for plan, name in ((ours, owner), (theirs, names[owner]))
    )
    loops = {a.var.name: b.var.name for a, b in zip(*chains, strict=True)}
    changes: dict[str, Any] = {key: names[given[key]] for key in _STAGE_FIELDS if key in given}
    changes |= {key: loops[given[key]] for key in ("loop", "at") if given.get(key)}
    changes |= {"loops": tuple(loops[each] for each in given["loops"])} if "loops" in given else {}
    changes |= {"factors": tuple((loops[each], n) for each, n in given["factors"])} if "factors" in given else {}
    adds_stage = isinstance(given.get("into"), str) and "loops" not in given
    changes |= {"into": None} if adds_stage and theirs.has_name(given["into"]) else {}
    return replace(step, **changes)


def assembled(start: Schedule, parts: Sequence[tuple[Definition, Recipe]]) -> Schedule:
    for part, recipe in tracked(parts, len(parts), "Scheduling"):
        start = recipe.applied_to(start, part)
    return start
