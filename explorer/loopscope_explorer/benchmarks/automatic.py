"""`auto_schedule` against the libraries, in float32 on one thread."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import loopscope as ls
from loopscope.inspection.text import format_bytes

from .contests import CONTESTS, Contest, in_turns, speed_figure
from .figures import Figure, WrongResult, latency, seconds_of

_GOALS = {"matmul": 0.85, "flat matmul": 0.85, "conv": 0.8, "lrn": 30, "softmax": 0.7, "blur": 3.5}
_BUILD_MODEL = """
import json, sys, time, loopscope.onnx, loopscope as ls
from loopscope_explorer.benchmarks.figures import PeakMemory
start, target = time.perf_counter(), ls.target("cpu", threads=1)
with PeakMemory() as memory:
    ls.auto_schedule(loopscope.onnx.load(sys.argv[1]), target).build(target)
print(json.dumps([time.perf_counter() - start, memory.bytes]))
"""


def figures() -> Iterator[Figure]:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        yield Figure("not run", "it needs `pip install onnx onnxruntime`", "", None)
        return
    target, waits = ls.target("cpu", threads=1), []
    for name, goal in _GOALS.items():
        contest, schedules = Contest(CONTESTS[name]), list[ls.Schedule]()
        waits.append(seconds_of(lambda: schedules.append(ls.auto_schedule(contest.output, target))))  # noqa: B023
        yield speed_figure(contest.entry.title, contest.entry.rival, *contest.against_rival(schedules[0]), goal)
    yield latency("auto_schedule, the slowest of those", [max(waits)], 1)
    yield from _resnet(target)


def _resnet(target: ls.Target) -> Iterator[Figure]:
    import loopscope.onnx

    from ..models import in_onnxruntime, light_model

    model = light_model("ResNet-50")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "resnet.onnx"
        path.write_bytes(model.SerializeToString())
        empty = os.environ | {"LOOPSCOPE_CACHE": str(Path(folder) / "cache")}
        report = subprocess.run(
            [sys.executable, "-c", _BUILD_MODEL, path], env=empty, stdout=subprocess.PIPE, check=True
        )
    seconds, memory = json.loads(report.stdout)
    yield latency("ResNet-50 loads and builds, from an empty cache", [seconds], 90)
    yield Figure("  its memory, compilers included", format_bytes(memory), "2 GB", memory <= 2e9)
    kernel = ls.auto_schedule(loopscope.onnx.load(model), target).build(target)
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    ours, theirs = np.empty((2, 1, 1000), np.float32)
    times = in_turns([lambda: kernel(image, out=ours), in_onnxruntime(model, image, theirs)])
    if not np.allclose(ours, theirs, rtol=1e-3, atol=0):
        raise WrongResult("ResNet-50 differs from onnxruntime")
    yield speed_figure("ResNet-50, batch 1", "onnxruntime", times[0], times[1], 0.5)
