"""A timing is checked, and a bad kernel cannot hurt the caller."""

import math
import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import loopscope as ls
from helpers import matmul, signed
from loopscope import ops
from loopscope.codegen.kernel import KernelWriter
from loopscope.measure.measuring import Problem, measure_baseline
from loopscope.measure.worker import Worker
from loopscope.runtime.machine import usable_cores
from loopscope_explorer import workloads


@pytest.fixture
def sabotage(monkeypatch):
    """Replaces a piece of every kernel's C."""

    def install(old, new):
        honest = KernelWriter.text

        def text(writer, ending=None):
            assert old in honest(writer, ending)
            return honest(writer, ending).replace(old, new)

        monkeypatch.setattr(KernelWriter, "text", text)

    return install


def test_a_measurement_has_a_median_a_spread_and_a_device():
    m = ls.Schedule(matmul(20, 30, 40)).measure(ls.target("cpu", threads=1), repeats=7)
    assert m.correct is True
    assert m.seconds == np.median(m.samples)
    assert m.spread == pytest.approx(np.ptp(np.percentile(m.samples, [25, 75])))
    assert len(m.samples) == 7
    assert m.device.endswith(", 1 thread")


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="only Linux reports waiting for a core")
def test_a_busy_machine_is_said():
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(3 * usable_cores())]
    try:
        m = ls.Schedule(matmul(200, 200, 200)).measure(repeats=30)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert m.correct and m.disturbed
    assert "a busy machine" in repr(m)


@pytest.mark.parametrize("depth", [40, 20_000])
def test_a_dropped_reduction_term_is_caught(depth, sabotage):
    sabotage(f"k < {depth};", f"k < {depth - 1};")
    m = ls.Schedule(matmul(6, 7, depth)).measure()
    assert (m.correct, m.status) == (False, "wrong")
    assert "should be" in m.message


def test_an_unwritten_tail_is_caught(sabotage):
    sabotage("i < 1001;", "i < 1000;")
    m = ls.Schedule(ops.relu(ls.placeholder((1001,)), name="B")).measure()
    assert not m.correct
    assert "B[1000] was never written" in m.message


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_sampled_check_still_scans_for_unwritten_elements(dtype, sabotage):
    A, k = ls.placeholder((700, 700), dtype), ls.reduce_axis(700)
    s = ls.Schedule(ls.compute((700, 700), lambda i, j: ls.min(A[i, k] + A[k, j], axis=k), name="D"))
    s = s.reorder("D", "k", "j").vectorize("D", "j")
    assert "sampled elements agree" in s.measure(repeats=1).message
    sabotage("pool, workspace);", "pool, workspace); ((int32_t *)buffers[1])[350 * 700 + 351] = -1;")
    assert "D[350, 351]" in s.measure(repeats=1).message


def test_rounding_is_told_from_a_wrong_schedule():
    A, k = ls.placeholder((2**25,), name="A"), ls.reduce_axis(2**25)
    s, data = ls.Schedule(ls.compute((), lambda: ls.sum(A[k], axis=k), name="S")), {"A": np.ones(2**25, "float32")}
    assert s.build()(**data) == 2**24
    m = s.measure(data=data, repeats=1)
    assert (m.correct, m.status) == (False, "rounding")
    assert "rfactor" in m.message
    assert s.split("S", "k", 64).rfactor("S", "k_inner").measure(data=data, repeats=1).correct


def test_a_reference_of_nans_checks_nothing():
    A = ls.placeholder((50,), name="A")
    s = ls.Schedule(ls.compute((50,), lambda i: ls.log(A[i])))
    assert s.measure().correct  # seeded inputs turn positive
    m = s.measure(data={"A": np.full(50, -1, "float32")})
    assert (m.correct, m.status) == (False, "unchecked")


def test_steps_and_jumps_after_a_sum_raise_no_false_alarm():
    x = ops.matmul(ops.relu(matmul(64, 200, 300)), ls.placeholder((200, 90)))
    k = ls.reduce_axis(90)
    mean = ls.compute((64,), lambda i: ls.sum(x[i, k], axis=k) / 90)
    spread = ls.compute((64,), lambda i: ls.sqrt(ls.sum((x[i, k] - mean[i]) ** 2, axis=k) / 90))
    normal = ls.compute((64, 90), lambda i, j: ls.erf((x[i, j] - mean[i]) / spread[i]))
    quantized = ls.compute((64, 90), lambda i, j: ls.round(x[i, j]).astype("int32") + (x[i, j] > 0))
    assert ls.Schedule([normal, quantized]).measure().status == "ok"


def test_a_crash_is_a_result(sabotage, monkeypatch):
    s = ls.Schedule(matmul(3, 4, 5))
    sabotage("pool, workspace);", "pool, workspace); __builtin_trap();")
    m = s.measure()
    assert (m.correct, m.status, math.isnan(m.seconds)) == (False, "crashed", True)
    monkeypatch.undo()
    assert s.measure().correct


def test_a_hang_ends_at_the_timeout_or_on_request(sabotage, monkeypatch):
    s, cancel = ls.Schedule(matmul(3, 4, 5)), threading.Event()
    sabotage("pool, workspace);", "pool, workspace); for (volatile int forever = 1; forever;);")
    assert s.measure(timeout=1).status == "timeout"
    threading.Timer(1, cancel.set).start()
    assert s.measure(cancel=cancel).status == "cancelled"
    monkeypatch.undo()
    assert s.measure().correct


def test_a_worker_that_is_ended_from_outside_is_no_longer_listed_as_a_child():
    """Jupyter's kernel ends its children when it restarts, and waits until none is listed."""
    worker = Worker()
    psutil.Process(worker.pid).terminate()
    end = time.monotonic() + 30
    while psutil.pid_exists(worker.pid):
        assert time.monotonic() < end
        time.sleep(0.01)
    worker.disown()


def test_a_killed_caller_leaves_no_worker():
    code = """
import loopscope as ls
from loopscope.measure import worker
k = ls.reduce_axis(3000)
assert ls.Schedule(ls.compute((2,), lambda i: i)).measure().correct
print(worker._worker.pid, flush=True)
ls.Schedule(ls.compute((3000,), lambda i: ls.sum(ls.exp(i - k), axis=k))).measure(repeats=10**6)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as caller:
        worker = psutil.Process(int(caller.stdout.readline()))
        time.sleep(1.5)
        assert worker.is_running()
        caller.kill()
    for _ in range(300):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("the worker is still running")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass sizes="),
        ({"data": {"Z": signed(2)}}, "the inputs are A, B"),
        ({"data": {"A": signed(2, 9)}}, "A must have shape"),
        ({"sizes": {"n": 2**40}}, "GiB"),
        ({"sizes": {"n": 2}, "repeats": 0}, "repeats="),
        ({"sizes": {"n": 2}, "timeout": "soon"}, "timeout="),
        ({"sizes": {"n": 2}, "target": "abacus"}, "no target"),
    ],
)
def test_bad_requests_are_refused(arguments, message):
    with pytest.raises(ls.LoopscopeError, match=message):
        ls.Schedule(matmul(ls.var("n"), 3, 4)).measure(**arguments)


def test_baselines_are_checked_too():
    def baseline(output, function=None):
        problem = Problem.of(ls.Schedule(output)._plan.definition, None, None)
        return measure_baseline(problem, ls.target(threads=1), function, repeats=1)

    assert baseline(workloads.attention(32, 8)).correct
    assert baseline(workloads.blur(20, 30)).correct
    assert baseline(ls.compute((4,), lambda i: i * i)) is None
    assert baseline(matmul(4, 4, 4), np.matmul).correct
    assert baseline(matmul(4, 4, 4), np.multiply).status == "wrong"
