"""Where the time goes, stage by stage."""

from functools import partial
from typing import Any

from loopscope import BuildError
from loopscope.inspection.analyses import stage_breakdown
from loopscope.inspection.text import format_seconds

from ..state.workbench import Workbench
from .tab import Tab, on_this_cpu
from .wording import busy_note


def view(workbench: Workbench) -> dict[str, Any]:
    session, state = workbench.session, workbench.session.current
    work = partial(stage_breakdown, session.problem, state.schedule, session.target, workbench.timeout)
    result = workbench.analysis(("breakdown", state), work, timed="the stages")
    if result.failure:
        raise BuildError(f"There is no breakdown: {result.failure}")
    return {
        "rows": [
            {"stage": stage, "share": share, "time": format_seconds(share * result.seconds)}
            for stage, share in sorted(result.shares.items(), key=lambda pair: -pair[1])
        ],
        "about": f"Measured on one thread: {result.samples:,} looks at which stage was running, in runs of "
        f"{format_seconds(result.seconds)}. An inlined stage counts towards its reader."
        + busy_note("the times are probably too long", result),
    }


TAB = Tab("Breakdown", view, order=70, applies=on_this_cpu)
