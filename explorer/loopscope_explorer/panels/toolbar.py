"""The title, the target, undo and redo, and the current schedule's timing."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from loopscope import LoopscopeError, Measurement, Target, target
from loopscope.runtime.architectures import ARCHITECTURES, here
from loopscope.runtime.gpu import devices
from loopscope.runtime.gpu.devices import Device
from loopscope.runtime.machine import usable_cores
from loopscope.runtime.turns import Ratio
from loopscope.units import format_seconds

from ..state.retakes import is_busy
from ..state.workbench import Pending, Workbench

_TROUBLE = {
    "wrong": "wrong result",
    "rounding": "too much rounding",
    "timeout": "timed out",
    "unbuildable": "not built",
}


def summary(m: Measurement | None) -> dict[str, str] | None:
    """A sign and a word go with each colour."""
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
    sign, tone = ("?", "unsure") if m.status in ("unchecked", "timeout", "unbuildable") else ("✗", "bad")
    return {"text": f"{time} {sign} {_TROUBLE.get(m.status, m.status)}".strip(), "tone": tone, "detail": m.message}


def _against(ratio: Ratio, name: str) -> str:
    if is_busy(ratio):  # a library's threads suffer far more than a kernel's, so the figure could be many times off
        return "too busy to compare"
    speedup = ratio.speedup
    slower = f"{1 / speedup:,.{int(speedup > 0.1)}f}× slower than {name}"
    return f"{speedup:.2f}× {name}'s speed" if speedup >= 0.5 else slower


def _targets(bench: Workbench) -> list[dict[str, Any]]:
    """A missing device can be chosen too: its code can be read, and its timing says how to get one."""
    current, cores = bench.session.target, usable_cores()
    counts = {
        cores,
        *(2**n for n in range(9) if 2**n < cores),
        *[current.threads] * (current.kind == "cpu" and not (current._remote or current.arch)),
    }
    entries: list[tuple[str, Target, dict[str, Any]]]
    entries = [(f"cpu, {n} thread{'s' * (n > 1)}", Target("cpu", n), {"threads": n}) for n in sorted(counts)]
    for kind in devices.KINDS:
        found, advice = found_devices(bench, kind)
        entries += [(f"{kind}: {each.name}", Target(kind, 1, n), {"device": n}) for n, each in enumerate(found)]
        entries += [(kind + ", missing" * bool(advice), Target(kind, 1), {})] * (not found)
    boards = [target("cpu", arch=name) for name in ARCHITECTURES if name != here()]
    for board in dict.fromkeys([*boards, *[current] * bool(current.arch)]):
        entries.append((f"{board.device}, to export", board, {"threads": board.threads, "arch": board.arch}))
    entries += [(t.device, t, {"threads": t.threads, "remote": asdict(t._remote)}) for t in _remote(bench) if t._remote]
    return [
        {"label": label, "choice": {"kind": each.kind, **choice}, "current": each == current}
        for label, each, choice in entries
    ]


def _remote(bench: Workbench) -> list[Target]:
    """Asked for again at each change of target, so that workers that have joined since appear."""
    cluster, current, found = bench.clock.cluster, bench.session.target, []
    with suppress(Pending, LoopscopeError):
        found = bench.analysis(("remote", current), lambda _: cluster.targets()) if cluster else []
    return list(dict.fromkeys([*found, current]))


def found_devices(bench: Workbench, kind: str) -> tuple[tuple[Device, ...], str]:
    """With advice, if there are none. Looking loads the drivers, which takes too long to do before the first paint."""
    try:
        return bench.analysis(("devices", kind), lambda _: devices.find(kind))
    except Pending:
        return (), ""


def view(bench: Workbench) -> dict[str, Any]:
    session, job = bench.session, bench.stopwatch.running
    state, device = session.current, session.target.device
    m, ratio = state.timings.get(device), session.ratio(state, None)
    return {
        "title": session.title,
        "state": state.number,
        "targets": _targets(bench),
        "transfers": f"+ {format_seconds(m.transfer_seconds)} transfers" if m and m.transfer_seconds else None,
        "undo": state.step and str(state.step),
        "redo": state.redo and str(state.redo.step),
        "timing": summary(m),
        "ratio": ratio and _against(ratio, session.baseline_on(device)),
        "whole": session.whole and session.whole.title,
        "errand": job and bench.with_errand() and job.label,
        "busy": (job and (bench.with_errand() or not session.paused) and job.label)
        or (m is None and not (session.paused or session.is_model) and "this schedule"),
    }
