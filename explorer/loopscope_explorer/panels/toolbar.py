"""The title, the target, undo and redo, and the current schedule's timing."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from loopscope import LoopscopeError, Measurement, Target
from loopscope.inspection.devices import TARGET_TYPES, Offers
from loopscope.inspection.text import format_seconds
from loopscope.inspection.timing import Ratio

from ..state.retakes import is_busy
from ..state.workbench import Pending, Workbench

_TROUBLE = {
    "wrong": "wrong result",
    "rounding": "too much rounding",
    "timeout": "timed out",
    "unbuildable": "not built",
}


def summary(m: Measurement | None) -> dict[str, str] | None:
    """How a timing is shown: its text, a tone that sets its colour, and a detail for the tooltip.

    The text has a sign or a word too, so that nothing is told by colour alone.
    """
    if m is None:
        return None
    time = format_seconds(m.seconds) if m.samples else ""
    if is_busy(m):
        detail = "The result is correct, but other programs kept the kernel waiting for cores. Measure it again."
        return {"text": f"{time} ✓ busy", "tone": "busy", "detail": detail}
    if m.correct:
        return {
            "text": f"{time} ✓",
            "tone": "good",
            "detail": f"Checked: {m.message}. {len(m.samples)} runs on {m.device}.",
        }
    sign, tone = ("?", "unsure") if m.status in ("unchecked", "timeout", "unbuildable", "not run") else ("✗", "bad")
    return {"text": f"{time} {sign} {_TROUBLE.get(m.status, m.status)}".strip(), "tone": tone, "detail": m.message}


def _against(ratio: Ratio, name: str) -> str:
    if is_busy(ratio):  # a library's threads suffer far more than a kernel's, so the figure could be many times off
        return "too busy to compare"
    speedup = ratio.speedup
    slower = f"{1 / speedup:,.{int(speedup > 0.1)}f}× slower than {name}"
    return f"{speedup:.2f}× {name}'s speed" if speedup >= 0.5 else slower


def _targets(workbench: Workbench) -> list[dict[str, Any]]:
    current, labels = workbench.session.target, dict[Target, str]()
    for kind in TARGET_TYPES:
        labels |= offers(workbench, kind).labels
    labels |= {each: each.device for each in _remote(workbench) if each not in labels}
    return [
        {"label": labels[each], "choice": _choice(each), "current": each == current}
        for each in sorted(labels, key=lambda each: (each.remote is not None, each.arch is not None))
    ]


def _choice(target: Target) -> dict[str, Any]:
    """The arguments with which the action `use_target` chooses this target."""
    if target.remote:
        return {"kind": target.kind, "threads": target.threads, "remote": asdict(target.remote)}
    return {"kind": target.kind, **target.arguments}


def _remote(workbench: Workbench) -> list[Target]:
    """The cluster's targets. They are fetched again at each change of target, so that new workers appear."""
    cluster, current, found = workbench.clock.cluster, workbench.session.target, []
    with suppress(Pending, LoopscopeError):
        found = workbench.analysis(("remote", current), lambda _: cluster.targets()) if cluster else []
    return list(dict.fromkeys([*found, current]))


def offers(workbench: Workbench, kind: str) -> Offers:
    """The devices of one kind. Looking for a GPU loads its driver, which is slow, so that is done in the background."""
    target_type = TARGET_TYPES[kind]
    if target_type.runs_on_host or target_type.needs_a_page:
        return target_type.offers()
    try:
        return workbench.analysis(("devices", kind), lambda _: target_type.offers())
    except Pending:
        return Offers({Target(kind, 1): kind})


def view(workbench: Workbench) -> dict[str, Any]:
    session, job = workbench.session, workbench.stopwatch.running
    state, device = session.current, session.target.device
    m, ratio = state.timings.get(device), session.ratio(state, None)
    return {
        "title": session.title,
        "state": state.number,
        "targets": _targets(workbench),
        "wants_gpu": session.target.needs_a_page,
        "source_export": "Web page that runs it" if session.target.exports_a_page else "Source, header and Makefile",
        "transfers": f"+ {format_seconds(m.transfer_seconds)} transfers" if m and m.transfer_seconds else None,
        "undo": state.step and str(state.step),
        "redo": session.redone and str(session.redone.step),
        "timing": summary(m),
        "ratio": ratio and _against(ratio, session.baseline_on(device)),
        "whole": session.whole and session.whole.title,
        "errand": job and workbench.with_errand() and job.label,
        "busy": (job and (workbench.with_errand() or not session.paused) and job.label)
        or (m is None and not (session.paused or session.is_model) and "this schedule"),
    }
