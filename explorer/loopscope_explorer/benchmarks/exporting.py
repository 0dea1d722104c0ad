"""An export's time in `make check`, against the same schedule's in the notebook."""

import importlib.util
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator

import loopscope as ls
from loopscope.inspection.devices import chosen_compiler
from loopscope.inspection.text import counted, format_seconds

from .. import workloads
from .figures import Figure, WrongResult

_TURNS, _REPEATS = 9, 21


def _contest(title: str, s: ls.Schedule, target: ls.Target) -> Figure:
    """The two are timed in turns, by the same compiler."""
    turns = []
    with tempfile.TemporaryDirectory(prefix="loopscope-") as folder:
        s.export(folder, target, "contestant")
        command = ["make", "-s", "check", f"CC={subprocess.list2cmdline(chosen_compiler().command)}"]
        for _ in range(_TURNS):
            output = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            here, there = s.measure(target, repeats=_REPEATS), re.search(r"correct .*?, (\S+) ms", output.stdout)
            if not (there and here.correct):
                raise WrongResult(f"{title}: {here.message}; make says {(output.stdout + output.stderr)[-300:]}")
            turns.append((float(there[1]) / 1000, here.seconds))
    ratio = statistics.median(exported / notebook for exported, notebook in turns)
    exported, notebook = (format_seconds(statistics.median(each)) for each in zip(*turns, strict=True))
    return Figure(title, f"{ratio:.3f}× the time: {exported} against {notebook}", "1.05×", ratio <= 1.05)


def figures() -> Iterator[Figure]:
    if not shutil.which("make"):
        yield Figure("exports", "not measured: make is not installed", "", None)
        return
    schedules: dict[str, Callable[[ls.Target], ls.Schedule]] = {
        "matmul 1024³": lambda _: workloads.tuned_matmul(ls.Schedule(workloads.matmul(1024, 1024, 1024)))
    }
    if importlib.util.find_spec("onnx"):
        from loopscope.onnx import load

        from ..models import light_model

        schedules["SqueezeNet"] = lambda target: ls.auto_schedule(load(light_model("SqueezeNet")), target)
    for title, schedule in schedules.items():
        for target in dict.fromkeys([ls.target("cpu", threads=1), ls.target("cpu")]):
            yield _contest(f"{title}, {counted(target.threads, 'thread')}", schedule(target), target)
