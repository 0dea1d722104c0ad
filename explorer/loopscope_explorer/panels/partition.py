"""Who computes each operator and why, and each region's own checked timing."""

import threading
from typing import Any

from loopscope import LoopscopeError, Measurement, Region, Schedule
from loopscope.accelerators.partitioning import region_problem, report_rows, summary
from loopscope.language.definition import Definition

from ..state.workbench import Pending, Workbench
from . import toolbar

_MOST_ROWS, _MOST_TIMED = 1000, 100


def colours(definition: Definition) -> dict[str, int]:
    """By accelerator, from 1. The stylesheet has four."""
    owners = dict.fromkeys(region.accelerator for region in definition.regions)
    return {owner: number % 4 + 1 for number, owner in enumerate(owners)}


def stages_of(definition: Definition) -> dict[str, str]:
    """The stage that a click on an offloaded tensor selects."""
    return {node.name: region.stage for region in definition.regions for node in region.nodes}


def _timing(workbench: Workbench, region: Region) -> Measurement | None:
    whole, target = workbench.session.problem, workbench.session.target

    def work(cancel: threading.Event) -> Measurement:
        try:
            problem = region_problem(whole, region)
            return workbench.clock.time(problem, target, Schedule.of(problem.definition), cancel)
        except LoopscopeError as error:
            return Measurement("unbuildable", str(error), target.device)

    try:
        return workbench.analysis(("region", region, target), work, timed=f"the region {region.name}")
    except (Pending, LoopscopeError):  # the latter while measuring is stopped
        return None


def view(workbench: Workbench) -> dict[str, Any]:
    definition = workbench.session.problem.definition
    rows, colour, stages = report_rows(definition), colours(definition), stages_of(definition)
    timings = {region.name: toolbar.summary(_timing(workbench, region)) for region in definition.regions[:_MOST_TIMED]}
    shown = [
        row._asdict()
        | {
            "colour": colour.get(row.owner),
            "stage": stages.get(row.tensor, row.tensor),
            "timing": timings.pop(row.region, None),
        }
        for row in rows[:_MOST_ROWS]
    ]
    about = summary(definition).partition("\n")[0] + " Each region is timed and checked by itself." * bool(colour)
    return {"rows": shown, "about": about + f" The first {_MOST_ROWS:,} are listed." * (len(rows) > _MOST_ROWS)}
