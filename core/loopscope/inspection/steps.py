"""Steps: reading one from its saved form, listing those that could come next, and suggesting the best."""

from collections.abc import Collection
from typing import NamedTuple

from ..analysis.hints import Hint, find_hints
from ..analysis.work import StageWork, stage_work
from ..api import Schedule
from ..ir.printing import show
from ..language.definition import Sizes, concrete
from ..language.offloading import Region
from ..steps.options import Option, offers
from ..steps.step import Step as Step
from ..steps.step import step_from_dict as step_from_dict
from ..steps.support.menu import Focus, MenuEntry
from ..targets import Target


class Offer(NamedTuple):
    """A step with its button, and the message with which it would be refused, or None."""

    step: Step
    entry: MenuEntry
    refusal: str | None


class Menu(NamedTuple):
    """The steps for what is selected. `heading` names the selection, and `about` may say more of it."""

    heading: str
    about: str | None
    offers: list[Offer]


def menu(schedule: Schedule, stage: str, loops: tuple[str, ...], target: Target) -> Menu:
    """`stage` may also be an input. `loops` are those of its loops that are selected, in the order of selection."""
    plan = schedule.plan
    if owner := plan.tile_owner(stage):
        return Menu(f"Tile `{stage}`", f"It follows the loops of `{owner.name}`.", [])
    if stage in plan.stages and (region := plan.stages[stage].region):
        return Menu(f"Region `{region.name}`", _about_region(region, plan.definition.reasons), [])
    focus = Focus(plan, stage, loops, target.lanes(), target.has_blocks)
    steps = offers(focus)
    steps += [variant for step in steps for variant in step.menu_variants()]
    listed = [Offer(step, step.menu_entry(focus), Option(schedule.replay, step).refusal) for step in steps]
    return Menu(*_described(focus), listed)


def _about_region(region: Region, reasons: dict[str, str]) -> str:
    lines = [f"`{e.root.name}`: {reasons[e.root.name]}." for e in region.matches[:8] if e.root.name in reasons]
    whose = f"{region.accelerator} computes it, by the C that `{region.codegen}` writes, so it takes no steps."
    return " ".join([whose, *lines])


def _described(focus: Focus) -> tuple[str, str | None]:
    stage = focus.stage
    if stage not in focus.plan.stages:
        return f"Input `{stage}`", None
    if len(focus.picked) > 1:
        return f"Loops {', '.join(f'`{loop}`' for loop in focus.picked)} of `{stage}`", None
    if focus.picked:
        loop = focus.loops[focus.loop]
        count = f"{show(loop.var.extent)} iterations"
        return (
            f"Loop `{focus.loop}` of `{stage}`",
            f"{count}, all of which update one element" if loop.reduces else count,
        )
    reason = focus.plan.definition.reasons.get(stage)
    return f"Stage `{stage}`", f"On the host: {reason}." if reason else None


def hints(
    schedule: Schedule,
    sizes: Sizes,
    target: Target,
    work: dict[str, StageWork] | None = None,
    causes: Collection[str] | None = None,
) -> list[Hint]:
    """Suggested steps, the most promising first. Pass the result of `stage_work` as `work`, if it is at hand.

    With `causes`, such as `{"chain"}`, only the hints that cure one of those are given. `analysis/hints/hint.py` lists
    the causes.
    """
    plan, program = schedule.plan, schedule.program
    return find_hints(plan, program, work or stage_work(plan, program, sizes), sizes, target, causes)


def loop_length(schedule: Schedule, stage: str, loop: str, sizes: Sizes) -> int:
    """How many iterations one of a stage's loops has."""
    (length,) = concrete([schedule.plan.placed[stage].graph.loops[loop].extent], sizes)
    return length
