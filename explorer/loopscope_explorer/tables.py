"""A session's measurements as rows."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loopscope import Measurement

from .state.session import Session

COLUMNS = (
    "kind", "state", "steps", "step", "name", "device", "seconds", "spread", "transfer_seconds", "gflops",
    "correct", "status",
    "disturbed", "message",
)  # fmt: skip


def timing_rows(session: Session) -> list[dict[str, Any]]:
    """Schedules and baselines in the order in which they were measured, then the points of sweeps."""
    operations = session.operations_and_bytes[0]

    def row(m: Measurement, *about: Any) -> dict[str, Any]:
        measured = (
            m.device,
            m.seconds,
            m.spread,
            m.transfer_seconds,
            operations / m.seconds / 1e9,
            m.correct,
            m.status,
            m.disturbed,
            m.message,
        )
        return dict(zip(COLUMNS, (*about, *measured), strict=True))

    rows = [
        row(m, "schedule", state.number, state.depth, str(state.step or ""), state.name)
        if state
        else row(m, "baseline", None, None, "", session.baseline_on(m.device))
        for state, m in session.records
    ]
    for sweep in session.sweeps:
        for point, m in sweep.results.items():
            changed = dict.fromkeys(str(sweep.steps_at(point)[factor.place]) for factor in sweep.factors)
            rows.append(row(m, "sweep", sweep.state.number, sweep.state.depth, "; ".join(changed), ""))
    return rows


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """With a BOM, for Excel. Text that a spreadsheet would run as a formula gets a leading quote.

    A figure that could not be measured is left empty.
    """

    def inert(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return ""
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    stream = io.StringIO()
    csv.writer(stream).writerows([map(inert, columns), *([inert(row.get(e, "")) for e in columns] for row in rows)])
    return stream.getvalue().encode("utf-8-sig", "replace")


def timings_csv(session: Session) -> bytes:
    return as_csv(COLUMNS, timing_rows(session))
