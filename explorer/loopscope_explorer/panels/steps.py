"""The steps for the selection, refused ones included, and the hints."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from loopscope import Region, Target
from loopscope.analysis.hints import find_hints
from loopscope.ir.printing import show
from loopscope.plan.plan import Plan
from loopscope.steps import options
from loopscope.steps.loop_steps import Bind, Fuse, Reorder, Split, Tile
from loopscope.steps.placement_steps import Absorb, ComputeAt, StoreAt
from loopscope.steps.stage_steps import CacheRead, CacheWrite, Pack, Prefetch
from loopscope.steps.step import Step

from ..state.history import State, factors_of
from ..state.session import Selection, Session
from ..state.workbench import Workbench
from .memo import per_session, work_of


def view(workbench: Workbench) -> dict[str, Any]:
    session = workbench.session
    stage, loops = session.selection
    return {
        "selection": {"stage": stage, "loops": list(loops)},
        "hints": [] if session.exercise else _hints(session, session.current, session.target),  # it has its own
        **_menu(session, session.current, session.selection, session.target),
    }


def _entry(label: str, steps: Sequence[Step], summary: str, refusal: str | None = None) -> dict[str, Any]:
    python = "\n".join(f"s = s.{step}" for step in steps)
    reason = refusal and refusal.partition("\n")[2]
    return {
        "label": label,
        "steps": [step.to_dict() for step in steps],
        "python": python,
        "summary": summary,
        "refusal": reason,
    }


@per_session
def _hints(session: Session, state: State, target: Target) -> list[dict[str, Any]]:
    schedule = state.schedule
    hints = find_hints(schedule.plan, schedule.program, work_of(session, state), session.problem.sizes, target)
    return [
        {"finding": each.finding, "hint": True, **_entry(each.action, each.steps, each.steps[0].summary)}
        for each in hints
    ]


@per_session
def _menu(session: Session, state: State, selection: Selection, target: Target) -> dict[str, Any]:
    plan, (stage, loops) = state.schedule.plan, selection
    if stage is None:
        return {"groups": []}
    if owner := plan.tile_owner(stage):
        return {"heading": f"Tile `{stage}`", "about": f"It follows the loops of `{owner.name}`.", "groups": []}
    if region := plan.stages[stage].region if stage in plan.stages else None:
        return {"heading": f"Region `{region.name}`", "about": _about_region(plan, region), "groups": []}
    steps: list[Step]
    about, gpu = None, target.has_blocks
    if stage not in plan.stages:
        heading, readers = (
            f"Input `{stage}`",
            [each.stage.name for each in plan.readers.get(stage, [])[:8] if not each.stage.region],
        )
        steps = options.for_target((kind(reader, stage) for kind in (CacheRead, Pack) for reader in readers), gpu)
    elif len(loops) > 1:
        heading = f"Loops {', '.join(f'`{loop}`' for loop in loops)} of `{stage}`"
        steps = options.steps_on_loops(plan, stage, loops, target.lanes())
    elif loops:
        heading, about = f"Loop `{loops[0]}` of `{stage}`", _about_loop(plan, stage, loops[0])
        steps = options.candidate_steps(plan, stage, loops[0], target.lanes(), gpu)
    else:
        heading, steps = f"Stage `{stage}`", options.for_target(options.stage_steps(plan, stage), gpu)
        about = f"On the host: {reason}." if (reason := plan.definition.reasons.get(stage)) else None
    # A column of a shared copy lies in one bank, unless its rows are padded.
    steps += [replace(each, pad=1) for each in steps if isinstance(each, CacheRead) and each.scope == "shared"]
    groups: dict[str, dict[str, Any]] = {}
    for step in steps:
        title, label = _labels(step, stage, loops)
        entry = _entry(label, [step], step.summary, options.Option(plan, step).refusal)
        group = groups.setdefault(title, {"title": title, "entries": []})
        group["entries"].append(entry)
        if isinstance(step, Split | Tile):  # these also take typed factors
            fields = [{"loop": f.loop, "value": f.value if isinstance(step, Tile) else ""} for f in factors_of(step, 0)]
            group["form"] = {"fields": fields, "steps": entry["steps"], "summary": step.summary}
    # What only a GPU has comes first, where it is seen without scrolling.
    ordered = sorted(groups.values(), key=lambda group: (group["title"] != "bind to", "shared" not in group["title"]))
    return {"heading": heading, "about": about, "groups": ordered}


def _about_region(plan: Plan, region: Region) -> str:
    reasons = plan.definition.reasons
    lines = [f"`{e.root.name}`: {reasons[e.root.name]}." for e in region.matches[:8] if e.root.name in reasons]
    whose = f"{region.accelerator} computes it, by the C that `{region.codegen}` writes, so it takes no steps."
    return " ".join([whose, *lines])


def _about_loop(plan: Plan, stage: str, name: str) -> str:
    loop = next(each for each in plan.placed[stage].loops if each.var.name == name)
    return f"{show(loop.var.extent)} iterations" + ", all of which update one element" * loop.reduces


def _labels(step: Step, stage: str, loops: tuple[str, ...]) -> tuple[str, str]:
    """The title of the step's group, and its button's text."""
    match step:
        case Split():
            return "split by", str(step.factor)
        case Tile():
            return "tile", " × ".join(f"{loop} {factor}" for loop, factor in step.factors)
        case Fuse():
            return "fuse", " + ".join(step.loops)
        case Reorder() if len(loops) == 1:
            others, outward = [loop for loop in step.loops if loop != loops[0]], step.loops[0] == loops[0]
            if len(others) == 1:
                return "move", f"↑ above {others[0]}" if outward else f"↓ below {others[0]}"
            return "move", "⤒ outermost" if outward else "⤓ innermost"
        case Reorder():
            return "reorder", ", ".join(step.loops)
        case ComputeAt():
            return ("compute here", step.stage) if loops else ("compute at", f"{step.consumer}.{step.loop}")
        case StoreAt():
            return "store at", f"{step.consumer}.{step.loop}" if step.loop else f"outside {step.consumer}"
        case Prefetch():
            return "prefetch", step.source
        case Absorb():
            return "absorb", step.producer
        case CacheRead() | Pack():
            title = step.kind + ", shared" * (step.scope == "shared") + ", padded" * bool(step.pad)
            return title, step.source if step.stage == stage else f"for {step.stage}"
        case Bind():
            return "bind to", step.axis
        case CacheWrite():
            return step.kind, step.stage
    return "", step.kind
