"""Jobs that are cancelled, and workers that freeze, restart and die, on a real cluster on 127.0.0.1."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import loopscope as ls
from helpers import matmul
from loopscope.measure.measuring import Problem
from loopscope.runtime.deadline import Deadline
from loopscope.tuning import search
from loopscope.tuning.cluster import Cluster
from loopscope.tuning.tuner import Tuner
from tuning.test_cluster import ONE, Farm, dead_end

pytestmark = pytest.mark.xdist_group("cluster")
PATIENCE = 40  # seconds; each fault that these tests guard against lasts for minutes


def until(condition):
    deadline = Deadline(PATIENCE)
    while not condition():
        deadline.check()
        time.sleep(0.02)


def widths(s, knobs):
    return s.split("C", "j", knobs.choice("width", range(2, 40)))


@pytest.fixture
def farm(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # these workers take turns only with each other
    with Farm(tmp_path) as running:
        yield running


def has_turn(farm):
    """Whether any worker holds a lock on the machine."""
    from filelock import FileLock, Timeout

    try:
        for path in farm.folder.glob("loopscope-*.lock"):
            with FileLock(path, timeout=0):
                pass
    except Timeout:
        return True
    return False


def test_a_busy_worker_is_found_and_its_job_is_cancelled_and_a_frozen_one_is_passed_by(farm):
    farm.add_workers(2)
    cluster, cancel = Cluster(farm.client), threading.Event()
    target, rows = cluster.target(ONE, None), ls.reduce_axis(1 << 12, "rows")
    a = ls.placeholder((1 << 12,), "int32")
    # The schedule computes a sum again for every term of another, and the reference does not.
    inner = ls.compute((1 << 12,), lambda i: ls.sum(a[rows] * a[i], rows), name="inner")
    terms = ls.reduce_axis(1 << 12, "terms")
    outer = ls.compute((1 << 12,), lambda i: ls.sum(inner[terms] * a[i], terms), name="outer")
    endless = ls.Schedule(outer).compute_at("inner", "outer", "terms")
    short = ls.Schedule(matmul(8, 8, 8))

    def measure(s, cancel):
        return cluster.measure(Problem.of(s._plan.definition, None, None), s, target, 600, cancel)

    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(measure, endless, cancel)
            until(lambda: has_turn(farm))
            assert len(Cluster(farm.client).offers(["cpu"])) == 2 and not running.done()
            cancel.set()
            assert running.result(PATIENCE).status == "cancelled"
            until(lambda: not has_turn(farm) and not any(farm.client.processing().values()))

            # The worker freezes in the middle of its turn, and the other one takes the job over.
            busy, cancel = farm.workers[next(iter(farm.client.nthreads()))], threading.Event()
            running = pool.submit(measure, short, cancel)
            until(lambda: has_turn(farm))
            busy.send_signal(signal.SIGSTOP)
            assert running.result(PATIENCE).correct
            assert pool.submit(measure, short, cancel).result(PATIENCE).correct
            assert len(cluster.offers(["cpu"])) == 1
            busy.send_signal(signal.SIGCONT)
            until(lambda: len(cluster.offers(["cpu"])) == 2)
        finally:
            cancel.set()


def test_a_search_takes_a_restarted_worker_back_and_outlives_the_last(farm, monkeypatch, tmp_path):
    with dead_end() as place:
        options = [farm.address, "--no-nanny", "--nthreads", "1", "--listen-address", f"tls://{place}"]
    workers, timed_by = [farm.start("worker", *options)], []
    farm.client.wait_for_workers(1, timeout=120)
    monkeypatch.setattr(search, "_REJOINING_SECONDS", PATIENCE, raising=False)

    def on_trial():
        if tuner.result._rows[-1].trial.status != "ok":
            return
        timed_by.append(len(workers))
        if len(timed_by) in (2, 4):
            workers[-1].kill()
            workers[-1].wait()
        if len(timed_by) == 2:
            workers.append(farm.start("worker", *options))
        if len(timed_by) == 4:
            monkeypatch.setattr(search, "_REJOINING_SECONDS", 0, raising=False)

    path, output = tmp_path / "r.jsonl", matmul(48, 48, 48)
    tuner = Tuner(output, ONE, executor=farm.client, records=path, template=widths, search="random", on_trial=on_trial)
    with pytest.warns(RuntimeWarning, match="ended early with the best so far, because every worker"):
        result = tuner.run(600)
    assert timed_by == [1, 1, 2, 2] and result.interrupted and "is lost" in repr(result)
    assert result.speedup >= 1 and result.best.steps == ls.auto_schedule(output, ONE, records=path).steps
