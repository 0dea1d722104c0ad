"""However searches end, `tune` and the records agree on the best schedule that is known. The times are made up."""

import json
import sys
import threading

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, signed
from loopscope import ops
from loopscope.auto.records import Key, Records
from loopscope.tuning.stations import Here, Outcome
from loopscope.tuning.tuner import Tuner
from loopscope_explorer.benchmarks.tuning import write_records
from tuning.test_tuning import ONE, SAMPLE, SAMPLE_TARGET, WINNER, lines, sample_steps


def width(s):
    return next((step.factor for step in s.steps if step.kind == "split"), 1)


def among(*options):
    return lambda s, knobs: s.split("C", "j", knobs.choice("width", options))


class Bench:
    """A machine on which a schedule is as fast as its split is wide, and a records file."""

    def __init__(self, monkeypatch, path):
        self.path, self.load, self.on_race = path, 1.0, lambda schedules, is_final: None
        monkeypatch.setattr(Here, "compile", lambda _, schedules, *__: [repr(s.steps) for s in schedules])
        monkeypatch.setattr(Here, "race", self.race)

    def race(self, schedules, seconds, limit, may_give_up, stop):
        outcomes = self.on_race(schedules, len(schedules) > 2)
        return outcomes or [Outcome("ok", "", [self.load / width(s)] * 5) for s in schedules]

    def tuner(self, template, source=None, stop_at=None, **options):
        """It stops once it has timed the width `stop_at`."""
        cancel = options.pop("cancel", threading.Event())

        def on_trial():
            last = made.result._rows[-1].trial
            if last.is_new and width(last.schedule) == stop_at:
                cancel.set()

        source, options = source or matmul(32, 32, 32), {"records": self.path, "search": "random", **options}
        made = Tuner(source, ONE, template=template, cancel=cancel, on_trial=on_trial, **options)
        return made

    def tune(self, *arguments, **options):
        return self.tuner(*arguments, **options).run(600)

    @property
    def recorded(self):
        return width(ls.auto_schedule(matmul(32, 32, 32), ONE, records=self.path))


@pytest.fixture
def bench(monkeypatch, tmp_path):
    return Bench(monkeypatch, tmp_path / "r.jsonl")


@pytest.mark.parametrize("from_the_winner", [False, True])
@pytest.mark.parametrize(("found", "best", "load"), [(13, 13, 3), (9, 10, 0.3)])
def test_a_stopped_search_is_weighed_against_the_earlier_winner(bench, from_the_winner, found, best, load):
    first = bench.tune(among(2, 10)).best
    bench.load = load  # so that seconds of the two searches cannot be compared
    second = bench.tune(among(2, found), first if from_the_winner else None, stop_at=found)
    assert second.interrupted and width(second.best) == bench.recorded == best
    assert second.speedup == pytest.approx(best / (10 if from_the_winner else 2))
    assert width(bench.tune(among(2, 3), stop_at=3).best) == width(bench.tune(among(2, 4)).best) == best


@pytest.mark.parametrize("way", ["before it begins", "at its start", "interrupt"])
def test_a_search_that_is_stopped_at_once_returns_the_records_best(bench, way):
    bench.tune(among(2, 10))
    cancel = threading.Event()
    if way == "before it begins":
        cancel.set()
    if way == "interrupt":

        def interrupt(*_):
            raise KeyboardInterrupt

        bench.on_race = interrupt
    assert width(bench.tune(among(2, 4), stop_at=2, cancel=cancel).best) == bench.recorded == 10


def test_of_two_searches_that_share_a_file_the_faster_winner_counts(bench):
    early, late = bench.tuner(among(2, 16)), bench.tuner(among(2, 4))
    assert [width(each.run(600).best) for each in (early, late)] == [16, 4]
    assert bench.recorded == 16


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_lucky_trial_that_lost_the_final_stays_beaten(bench, is_stopped):
    cancel = threading.Event()

    def on_race(schedules, is_final):
        if is_final and is_stopped:
            cancel.set()
        if not is_final and width(schedules[-1]) == 4 and not any(each["winner"] for each in lines(bench.path)):
            return [Outcome("ok", "", [1 / width(schedules[0])] * 5), Outcome("ok", "", [0.01] * 5)]
        return None

    bench.on_race = on_race
    assert width(bench.tune(among(2, 4, 8), cancel=cancel).best) == bench.recorded == 8
    assert width(bench.tune(among(2, 6), stop_at=6).best) == bench.recorded == 8


def test_a_final_that_loses_its_workers_costs_no_finalist(bench):
    bench.on_race = lambda schedules, is_final: is_final and [Outcome("lost", "gone")] * len(schedules)
    result = bench.tune(among(2, 4, 8))
    assert width(result.best) == bench.recorded == 8 and set(result.trials["status"]) == {"ok"}
    assert not any(each["winner"] for each in lines(bench.path))


def test_a_start_whose_worker_is_lost_is_timed_again(bench):
    losses = [[Outcome("lost", "gone")]]
    bench.on_race = lambda *_: losses and losses.pop()
    assert width(bench.tune(among(2, 4), ls.Schedule(matmul(32, 32, 32)).split("C", "j", 16)).best) == 16


def test_a_graph_goes_on_from_the_records_of_its_whole(bench):
    y = ops.softmax(matmul(32, 32, 32))
    winner, cancel = bench.tune(among(2, 1000), y).best, threading.Event()
    cancel.set()
    assert bench.tune(None, y, cancel=cancel).best.steps == winner.steps
    assert ls.auto_schedule(y, ONE, records=bench.path).steps == winner.steps


def test_inputs_fix_the_order_of_the_tuned_kernels_arguments(bench):
    cost, unused, price = (ls.placeholder((8,), name=name) for name in ("cost", "unused", "price"))
    gain, order = ls.compute((8,), lambda j: price[j] - cost[j], name="C"), (cost, unused, price)
    best = ls.tune(gain, ONE, 600, inputs=order, template=among(2, 4), search="random", records=bench.path).best
    a, b = signed(8), signed(8) + 1
    assert best.inputs == order
    assert_equal(best.build(ONE)(a, np.zeros(8, "float32"), b), b - a)
    assert ls.auto_schedule(gain, ONE, inputs=order, records=bench.path).steps == best.steps
    assert bench.tune(among(2), best).best.inputs == order
    turned = bench.tune(among(2), best, inputs=[price, cost]).best
    assert turned.inputs == (price, cost) and turned.steps == best.steps
    with pytest.raises(ls.DefinitionError, match="lacks cost"):
        ls.tune(gain, ONE, 1, inputs=[price])


def test_a_graph_of_several_groups_takes_inputs_too(bench):
    product = matmul(32, 32, 32)
    y, order = ops.softmax(product), ls.Schedule(product).inputs[::-1]
    assert ls.tune(y, ONE, 0.5, inputs=order, search="random").best.inputs == order
    assert [task.operators for task in ls.extract_tasks(y, ONE, inputs=[product])] == [("softmax",)]


def test_a_record_is_compared_with_a_fixed_number_of_others(tmp_path):
    """Each record's steps count how often they are compared or read."""
    uses = []

    class Step(dict):
        def __eq__(self, other):
            uses.append(1)
            return super().__eq__(other)

        def items(self):
            uses.append(1)
            return super().items()

    def work(count):
        start = write_records(path := tmp_path / f"{count}.jsonl", count)
        records, key = Records(path), Key.of(start._plan.definition, {}, ls.target())
        records.by_key[key] = [each._replace(steps=tuple(map(Step, each.steps))) for each in records.by_key[key]]
        uses.clear()
        assert records.best(key, start)
        return len(uses)

    assert 100 <= work(1000) <= 15 * work(100)


def test_a_damaged_line_costs_the_same_wherever_it_is(tmp_path, monkeypatch):
    """JSON's error counts the lines of all the text before the fault."""
    scanned, original = [], json.JSONDecodeError.__init__
    monkeypatch.setattr(
        json.JSONDecodeError, "__init__", lambda e, text, doc, at: scanned.append(at) or original(e, text, doc, at)
    )

    def work(count):
        (tmp_path / "r").write_text((SAMPLE.read_text() + SAMPLE.read_text()[:150] + "\n") * count)
        scanned.clear()
        with pytest.warns(ls.RecordsWarning, match="damaged at line 8, 16"):
            assert [len(each) for each in Records(tmp_path / "r").by_key.values()] == [7 * count]
        return sum(scanned)

    assert 0 < work(100) <= 15 * work(10)


def test_records_in_one_indented_list_are_read(tmp_path):
    (tmp_path / "r").write_text(json.dumps(lines(SAMPLE), indent=1, sort_keys=True))
    assert sample_steps(tmp_path / "r") == WINNER


def test_text_that_cannot_be_read_or_added_to_is_refused_and_kept(tmp_path):
    path = tmp_path / "r"
    path.write_text(SAMPLE.read_text().replace("every element", "évery element"), "cp1252")
    with pytest.raises(ls.FileError, match="save it again as UTF-8"):
        ls.auto_schedule(matmul(32, 48, 16), SAMPLE_TARGET, records=path)
    foreign = "utf-16-be" if sys.byteorder == "little" else "utf-16-le"
    path.write_bytes(before := ("\ufeff" + SAMPLE.read_text()).encode(foreign))
    assert sample_steps(path) == WINNER
    with pytest.raises(ls.FileError, match="save it again as UTF-8"):
        ls.tune(matmul(4, 4, 4), ONE, 1, records=path)
    assert path.read_bytes() == before
