"""The tuner, from empty records and an empty cache, in float32 on one thread. It takes a quarter of an hour."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import loopscope as ls
from loopscope.inspection.analyses import arithmetic_peaks, operations_and_bytes, supply
from loopscope.inspection.benchmarking import write_records
from loopscope.inspection.devices import data_caches
from loopscope.inspection.text import format_bytes

from .contests import CONTESTS, UNCOVERED, Contest, Entry, in_turns, speed_figure, speedup
from .figures import Figure, WrongResult

_SECONDS, _SECONDS_COMPARED = 60, 30
_TUNE = """
import json, sys, loopscope as ls
from loopscope_explorer.benchmarks.figures import PeakMemory
path, seconds, search = sys.argv[1:]
with PeakMemory() as memory:
    result = ls.tune(ls.load(path), ls.target("cpu", threads=1), float(seconds), search=search)
result.best.save(path)
timed = result.trials["speedup"].dropna()
report = {"seconds": result.seconds, "bytes": memory.bytes, "trials": len(result.trials), "typical": timed.median()}
print(json.dumps(report))
"""


def _tuned(output: ls.Tensor, seconds: float, search: str = "guided") -> tuple[ls.Schedule, dict[str, Any]]:
    """In a process of its own, so that neither its memory nor its speed owes anything to what ran before."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "schedule.json"
        ls.Schedule(output).save(path)
        empty, command = (
            os.environ | {"LOOPSCOPE_CACHE": folder},
            [sys.executable, "-c", _TUNE, str(path), str(seconds), search],
        )
        report = subprocess.run(command, env=empty, stdout=subprocess.PIPE, check=True)
        return ls.load(path), json.loads(report.stdout)


def _roof_seconds(s: ls.Schedule, target: ls.Target) -> float:
    """The least that its arithmetic or its compulsory traffic could take, at this machine's measured peaks."""
    operations, moved = operations_and_bytes(s, {})
    return max(operations / arithmetic_peaks(target).vector, moved / supply(target, len(data_caches()) - 1).bandwidth)


def figures() -> Iterator[Figure]:
    target, reports = ls.target("cpu", threads=1), []
    for name in ("matmul", "conv", "lrn", "softmax", "blur") if find_spec("onnxruntime") else ("matmul", "blur"):
        contest = Contest(CONTESTS[name])
        best, report = _tuned(contest.output, _SECONDS)
        reports.append(report)
        yield speed_figure(contest.entry.title, contest.entry.rival, *contest.against_rival(best), None)
    for entry in UNCOVERED.values():
        contest = Contest(entry)
        best, report = _tuned(contest.output, _SECONDS)
        reports.append(report)
        ours, rules = in_turns([contest.runner(s) for s in (best, ls.auto_schedule(contest.output, target))])
        gain, share = speedup(ours, rules), _roof_seconds(best, target) / statistics.median(ours)
        measured = f"{gain:.2f}× the rules, {share:.2f}× the roofline"
        yield Figure(entry.title, measured, "1.2×/0.8×", gain >= 1.2 or share >= 0.8)
    small = Contest(Entry("matmul 256³", ls.ops.matmul, [(256, 256)] * 2))
    reports.append(_tuned(small.output, _SECONDS)[1])
    rate = reports[-1]["trials"] / reports[-1]["seconds"]
    yield Figure("new candidates a second, on matmul 256³", f"{rate:.1f}", "3", rate >= 3)
    off, memory = max(abs(each["seconds"] / _SECONDS - 1) for each in reports), max(each["bytes"] for each in reports)
    yield Figure("the furthest finish from the budget", f"{off:.1%}", "10%", off <= 0.1)
    yield Figure("the most memory, compilers included", format_bytes(memory), "1 GB", memory <= 1e9)
    yield from _against_random(Contest(UNCOVERED["distances"]))


def _against_random(contest: Contest) -> Iterator[Figure]:
    (ours, guided), (theirs, blind) = (_tuned(contest.output, _SECONDS_COMPARED, each) for each in ("guided", "random"))
    times = in_turns([contest.runner(ours), contest.runner(theirs)])
    yield speed_figure(f"nearest points in {_SECONDS_COMPARED} s, by the cost model", "random", times[0], times[1], 1)
    yield Figure(
        "  the median trial, against the start", f"{guided['typical']:.2f}× and {blind['typical']:.2f}×", "", None
    )


def reading_records(count: int) -> dict[str, float]:
    """The CPU time to find the best of `count` records, for the suite on growth."""
    with tempfile.TemporaryDirectory() as folder:
        start = write_records(path := Path(folder, "records.jsonl"), count)
        began = time.process_time()
        best = ls.auto_schedule(start, records=path)
        seconds = time.process_time() - began
    if best.steps != start.split("C", "j", count if count % 10 else count - 1).steps:
        raise WrongResult("the records did not give the fastest schedule that was right")
    return {"auto_schedule(records=)": seconds}
