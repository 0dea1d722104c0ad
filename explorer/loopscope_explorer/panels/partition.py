"""Who computes each operator and why, and each region's own checked timing."""

import threading
from typing import Any

from loopscope import LoopscopeError, Measurement, Region, Schedule
from loopscope.inspection.graph import partition_report, regions
from loopscope.inspection.timing import region_alone

from ..state.session import Session
from ..state.workbench import Pending, Workbench
from . import toolbar
from .tab import Tab

_MOST_ROWS, _MOST_TIMED = 1000, 100


def colours(schedule: Schedule) -> dict[str, int]:
    """A colour's number for each accelerator. The stylesheet has the colours 1 to 4."""
    owners = dict.fromkeys(region.accelerator for region in regions(schedule))
    return {owner: number % 4 + 1 for number, owner in enumerate(owners)}


def _stages_of(schedule: Schedule) -> dict[str, str]:
    """The stage that a click on an offloaded tensor selects."""
    return {node.name: region.stage for region in regions(schedule) for node in region.nodes}


def _timing(workbench: Workbench, region: Region) -> Measurement | None:
    whole, target = workbench.session.problem, workbench.session.target

    def work(cancel: threading.Event) -> Measurement:
        try:
            problem, schedule = region_alone(whole, region)
            return workbench.clock.time(problem, target, schedule, cancel)
        except LoopscopeError as error:
            return Measurement("unbuildable", str(error), target.device)

    try:
        return workbench.analysis(("region", region, target), work, timed=f"the region {region.name}")
    except (Pending, LoopscopeError):  # the latter while measuring is stopped
        return None


def view(workbench: Workbench) -> dict[str, Any]:
    schedule = workbench.session.start
    (summary, rows), colour, stages = partition_report(schedule), colours(schedule), _stages_of(schedule)
    timings = {region.name: toolbar.summary(_timing(workbench, region)) for region in regions(schedule)[:_MOST_TIMED]}
    shown = [
        row._asdict()
        | {
            "colour": colour.get(row.owner),
            "stage": stages.get(row.tensor, row.tensor),
            "timing": timings.pop(row.region, None),
        }
        for row in rows[:_MOST_ROWS]
    ]
    about = summary.partition("\n")[0]
    if colour:
        about += " Each region is timed and checked by itself."
    if len(rows) > _MOST_ROWS:
        about += f" The first {_MOST_ROWS:,} are listed."
    return {"rows": shown, "about": about}


def _is_partitioned(session: Session) -> bool:
    return bool(session.problem.definition.regions or session.problem.definition.reasons)


TAB = Tab("Partition", view, order=210, applies=_is_partitioned)
