"""Carries the steps of one group over to another of the same structure, inside a larger schedule."""

from collections.abc import Container, Sequence

from ..api import Schedule
from ..language.definition import Definition
from ..plan.plan import Plan
from ..progress import tracked
from ..rewrites import Rewrite
from ..steps.layout import Layout
from ..steps.replay import runs_of
from ..steps.step import Step
from ..steps.support.fields import Renaming


class Recipe:
    """A schedule's steps, ready to be applied to other computations of the same structure.

    It keeps the plan before and after each run of steps, since the loops of two plans are matched by their places.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.runs, s = runs_of(schedule.steps), Schedule.of(schedule.definition)
        self.plans = [s.plan]
        for run in self.runs:
            s = s.replay(run)
            self.plans.append(s.plan)

    def applied_to(self, s: Schedule, part: Definition, fixed: Container[str] = ()) -> Schedule:
        """`part` has the recipe's structure, and is part of what `s` computes, under the same names.

        The tensors that are `fixed` keep the layout that they have.
        """
        names = matching_names(self.plans[0], part, s.plan)
        for run, before, after in zip(self.runs, self.plans, self.plans[1:], strict=False):
            if isinstance(run[0], Layout) and names[run[0].stage] in fixed:
                continue
            renaming = Renaming(before, s.plan, names)
            s = s.replay([step.renamed(renaming) for step in run])
            names.update(zip(added_by(run[0], before, after), added_by(run[0], renaming.new, s.plan), strict=True))
        return s


def added_by(step: Step, before: Plan, after: Plan) -> Sequence[str]:
    """The names of the stages that the step added."""
    if isinstance(step, Rewrite):
        return [name for name in after.names if not before.has_name(name)]
    return after.graph.added


def matching_names(ours: Plan, part: Definition, whole: Plan) -> dict[str, str]:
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


def assembled(start: Schedule, parts: Sequence[tuple[Definition, Recipe]]) -> Schedule:
    """The schedule in which each part has had the steps of its recipe. Only a tensor's maker lays it out."""
    ends = {*start.plan.inputs, *start.plan.outputs}
    for part, recipe in tracked(parts, len(parts), "Scheduling"):
        start = recipe.applied_to(start, part, ends | {part.names[each] for each in part.inputs})
    return start
