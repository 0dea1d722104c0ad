"""Each launch on a GPU: its shape, its registers and shared memory, and what its accesses to memory cost."""

import math
from typing import Any

from loopscope import Schedule, Target
from loopscope.inspection.analyses import WarpAccess, launch_reports
from loopscope.inspection.text import format_bytes
from loopscope.inspection.timing import Sizes

from ..state.workbench import Workbench
from .tab import Tab, on_this_gpu


def view(workbench: Workbench) -> dict[str, Any]:
    state, target, sizes = workbench.session.current, workbench.session.target, workbench.session.problem.sizes
    return workbench.analysis(("launch", state, target), lambda _: _launches(state.schedule, target, sizes))


def _launches(schedule: Schedule, target: Target, sizes: Sizes) -> dict[str, Any]:
    launches, failure = launch_reports(schedule, sizes, target)
    about = "Memory is a model of an NVIDIA GPU, fed with the first warp's addresses."
    return {
        "about": f"{about} Registers are not known: {failure}." if failure else about,
        "launches": [
            {"stage": each.stage, "facts": _facts(each.facts), "accesses": list(map(_access, each.accesses))}
            for each in launches
        ],
    }


def _facts(row: dict[str, Any]) -> list[str]:
    def extents(key: str, unit: str) -> str:
        return f"{' × '.join(map(str, row[key]))} = {math.prod(row[key]):,} {unit}"

    facts = [extents("grid", "blocks"), extents("block", "threads"), f"{format_bytes(row['shared_bytes'])} shared"]
    if row["repeats"] != 1:
        facts.append(f"launched {row['repeats']:,} times")
    if "registers" in row:
        facts += [
            f"{row['registers']} registers",
            f"{row['spilled_bytes']} bytes spilled",
            f"{row['stack_bytes']} bytes of stack",
        ]
    return facts


def _access(access: WarpAccess) -> dict[str, Any]:
    if access.cost < 1.25:
        verdict = "✓ no bank conflict" if access.shared else "✓ coalesced"
    else:
        verdict = (
            f"! {access.cost:.3g}-way bank conflict"
            if access.shared
            else f"! not coalesced: {access.cost:.3g}× the sectors"
        )
    return {
        "stage": access.stage,
        "what": f"{'writes' if access.writes else 'reads'} {access.tensor}",
        "where": f"{'shared' if access.shared else 'global'} memory, {access.width} bytes a thread",
        "verdict": verdict,
        "good": access.cost < 1.25,
    }


TAB = Tab("Launch", view, order=110, applies=on_this_gpu)
