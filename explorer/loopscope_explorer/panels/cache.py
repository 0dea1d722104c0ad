"""The cache model's misses, by tensor."""

from typing import Any

from loopscope.inspection.analyses import CacheReport, simulate
from loopscope.inspection.text import format_bytes, format_count

from ..state.history import State
from ..state.workbench import Pending, Workbench
from .tab import Tab, on_this_cpu


def report_of(workbench: Workbench, state: State) -> CacheReport:
    problem, target = workbench.session.problem, workbench.session.target
    return workbench.analysis(
        ("cache", state), lambda _: simulate(state.schedule, problem.sizes, target, problem.given)
    )


def view(workbench: Workbench) -> dict[str, Any]:
    state = workbench.session.current
    report = report_of(workbench, state)
    levels = range(len(report.levels))
    most = max((max(row[1:]) for row in report.counts.values()), default=0) or 1
    before = None
    try:
        before = state.parent and [format_count(report_of(workbench, state.parent).misses(level)) for level in levels]
    except Pending:
        before = ["…" for _ in levels]
    whose = (
        "typical sizes, since this system does not report its own"
        if report.levels[0].assumed
        else "this machine's sizes"
    )
    notes = [f"A model, not a measurement: one core's caches with {whose}, empty at the start, with no prefetching."]
    if report.simulated < 1:
        notes.append(f"It followed {100 * report.simulated:.2g}% of the accesses and extrapolated the rest.")
    if report.skips_gathers:
        notes.append("It leaves out addresses that come from data, unless those are inputs that `data=` gives.")
    if report.at_most:
        notes.append("These are upper bounds: a loop whose bounds come from such data is taken at its longest.")
    return {
        "levels": [f"{level.name} misses ({format_bytes(level.bytes)}, {level.ways}-way)" for level in report.levels],
        "rows": [
            {"tensor": name, "accesses": format_count(row[0]), "misses": [[format_count(n), n / most] for n in row[1:]]}
            for name, row in sorted(report.counts.items(), key=lambda pair: -pair[1][1])
        ],
        "totals": [format_count(report.misses(level)) for level in levels],
        "before": before,
        "about": " ".join(notes),
    }


TAB = Tab("Cache", view, order=90, applies=on_this_cpu)
