"""The search, its spaces and its records. Nothing here depends on which candidate is the fastest."""

import _thread
import json
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import loopscope as ls
from export.test_export import make
from helpers import assert_equal, matmul, require, run, signed
from loopscope import ops
from loopscope.auto.automatic import Graph
from loopscope.auto.records import Key, Records
from loopscope.measure import worker
from loopscope.runtime import kernel
from loopscope.runtime.compiler import Compiler
from loopscope.runtime.gpu import devices
from loopscope.targets import Hardware
from loopscope.tuning.cost_model import CostModel, features
from loopscope.tuning.spaces import Space
from loopscope.tuning.stations import Here, Outcome
from loopscope_explorer import command, workloads
from onnx_import.test_onnx import model
from random_graphs import RandomGraph
from targets.test_gpu_compiler import under_oclgrind

ONE = ls.target("cpu", threads=1)
SAMPLE = Path(__file__).parents[1] / "samples" / "records-v1.jsonl"
SAMPLE_TARGET = ls.Target("cpu", 1, _remote=Hardware("Sample CPU", "sample", 32, 16, 1 << 19))


def widths(s, knobs):
    return s.reorder("C", "k", "j").split("C", "j", knobs.choice("width", [2, 4, 8, 16])).vectorize("C", "j_inner")


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_a_search_from_the_rules_gives_an_ordinary_checked_schedule(tmp_path):
    result = ls.tune(workloads.dense_layer(48, 64, 32), ONE, seconds=8, records=tmp_path / "r.jsonl")
    trials = result.trials
    assert trials["origin"][0] == "rules" and set(trials["status"]) <= {"ok", "timeout"} and result.speedup >= 1
    a, b, bias = signed(48, 32), signed(32, 64), signed(64)
    for s in (result.best, result.schedule(len(trials) - 1)):
        assert_equal(run(s, a, b, bias), np.maximum(a @ b + bias, 0))
    assert [each["winner"] for each in lines(tmp_path / "r.jsonl")] == [False] * len(trials) + [True]
    assert (
        ls.auto_schedule(workloads.dense_layer(48, 64, 32), ONE, records=tmp_path / "r.jsonl").steps
        == result.best.steps
    )
    # The same computation under other names.
    again = ops.relu(ops.bias_add(ops.matmul(*(ls.placeholder(x.shape) for x in (a, b))), ls.placeholder((64,))))
    assert_equal(
        run(renamed := ls.auto_schedule(again, ONE, records=tmp_path / "r.jsonl"), a, b, bias),
        np.maximum(a @ b + bias, 0),
    )
    assert [step.kind for step in renamed.steps] == [step.kind for step in result.best.steps]


@pytest.fixture
def made_up_times(monkeypatch):
    """The search's logic, on a machine whose times are a known function of the steps."""

    def use(seconds_of):
        monkeypatch.setattr(Here, "compile", lambda _, schedules, *__: [repr(s.steps) for s in schedules])
        monkeypatch.setattr(
            Here, "race", lambda _, schedules, *__: [Outcome("ok", "", [seconds_of(s)] * 3) for s in schedules]
        )

    return use


def test_the_winner_is_the_fastest_and_loses_the_steps_that_do_not_matter(made_up_times):
    def padded(s, knobs):
        return widths(s, knobs).split("C", "i", 4).unroll("C", "i_inner")

    made_up_times(
        lambda s: (
            1
            + min(
                (abs(getattr(step, "factor", 0) - 8) for step in s.steps if step.kind == "split" and step.loop == "j"),
                default=9,
            )
            + 5 * ("vectorize" not in repr(s))
        )
    )
    result = ls.tune(matmul(32, 32, 32), ONE, seconds=600, template=padded)
    assert [str(step) for step in result.best.steps] == ['split("C", "j", 8)', 'vectorize("C", "j_inner")']
    assert result.speedup == 7 and len(result.trials.query("origin != 'pruning'")) == 4


def test_the_users_schedule_is_kept_if_nothing_beats_it(made_up_times):
    mine = ls.Schedule(matmul(32, 32, 32)).split("C", "i", 3)
    made_up_times(lambda s: 1.0 if s.steps == mine.steps else 0.995)
    result = ls.tune(mine, ONE, seconds=600, template=widths)
    assert result.best.steps == mine.steps and result.trials["origin"][0] == "start"


def test_a_graphs_budget_goes_where_the_time_is(made_up_times):
    x = ls.placeholder((24, 24))
    for _ in range(3):
        x = ops.relu(ops.matmul(x, ls.placeholder((24, 24))))
    y = ops.softmax(x)
    tasks = ls.extract_tasks(y, ONE)
    assert [(task.operators, task.count) for task in tasks] == [(("matmul", "relu"), 3), (("softmax",), 1)]
    made_up_times(lambda s: 1e-8 if "softmax" in s.stages else 0.01 / (1 + ("prefetch" in repr(s))))
    result = ls.tune(y, ONE, seconds=8)
    assert result.tasks["trials"]["softmax"] == 1 < result.tasks["trials"]["relu"]
    for name in ("relu", "relu_1", "relu_2"):
        assert [step.kind for step in result.best.steps if step.stage == name] == [
            step.kind for step in result.best.steps if step.stage == "relu"
        ]
    assert ls.tune(tasks[1], seconds=1).best.stages[-1] == "softmax"


def test_wrong_hanging_and_crashing_candidates_are_rows_and_never_win(monkeypatch):
    faults = {4: "return 0;", 8: 'for (;;) __asm__ volatile("");', 16: "__builtin_trap();"}
    original = kernel.KernelWriter.text

    def sabotaged(writer, ending=None):
        text = original(writer, ending)
        (fault,) = [faults[n] for n in faults if f"j_outer * {n}" in text] or [""]
        return text.replace("    ls_run(buffers", f"    {fault}\n    ls_run(buffers")

    monkeypatch.setattr(kernel.KernelWriter, "text", sabotaged)
    result = ls.tune(matmul(32, 32, 32), ONE, seconds=100, template=widths)
    trials = result.trials
    assert dict(zip((k["width"] for k in trials["knobs"]), trials["status"], strict=True)) == {
        "2": "ok", "4": "wrong", "8": "timeout", "16": "crashed",
    }  # fmt: skip
    assert trials["message"].str.len().min() > 10 and trials["speedup"].count() == 1
    assert result.best.steps[1].factor == 2


def test_nothing_compiles_while_something_is_timed(monkeypatch):
    spans = {"compile": [], "call": []}

    def logged(owner, name):
        original = getattr(owner, name)

        def method(*arguments):
            start, result = time.monotonic(), original(*arguments)
            spans[name].append((start, time.monotonic()))
            return result

        monkeypatch.setattr(owner, name, method)

    logged(Compiler, "compile")
    logged(worker.Worker, "call")
    ls.tune(matmul(33, 48, 31), ONE, seconds=100, template=widths)
    assert len(spans["compile"]) >= 4
    assert not any(a < d and c < b for a, b in spans["compile"] for c, d in spans["call"])


@pytest.mark.parametrize("way", ["cancel", "interrupt"])
def test_an_interrupt_returns_the_best_so_far(way, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    cancel, path = threading.Event(), tmp_path / "r.jsonl"

    def after_some_trials():
        while not path.exists() or path.read_text().count("\n") < 3:
            time.sleep(0.05)
        cancel.set() if way == "cancel" else _thread.interrupt_main()

    threading.Thread(target=after_some_trials, daemon=True).start()
    result = ls.tune(matmul(40, 48, 56), ONE, seconds=3000, records=path, cancel=cancel)
    assert result.interrupted and len(result.trials) >= 3 and result.best.measure(ONE, repeats=1).correct


def test_killed_searches_that_shared_a_file_are_resumed(tmp_path):
    path = tmp_path / "r.jsonl"
    code = "import sys, loopscope as ls; from helpers import matmul; ls.tune(matmul(40, 48, 24), ls.target(threads=1), 600, records=sys.argv[1], seed=int(sys.argv[2]))"  # noqa: E501
    searches = [
        subprocess.Popen([sys.executable, "-c", code, path, seed], cwd=Path(__file__).parents[1]) for seed in "12"
    ]
    try:
        while not path.exists() or path.read_text().count("\n") < 12:
            assert all(each.poll() is None for each in searches)
            time.sleep(0.1)
    finally:
        for each in searches:
            each.kill()
            each.wait()
    known = {json.dumps(each["steps"]) for each in lines(path)}
    assert ls.auto_schedule(matmul(40, 48, 24), ONE, records=path).measure(ONE, repeats=1).correct
    count = len(lines(path))
    with open(path, "a") as file:
        file.write(path.read_text()[:150])
    with pytest.warns(ls.RecordsWarning, match=f"torn or damaged at line {count + 1}"):
        trials = ls.tune(matmul(40, 48, 24), ONE, seconds=4, records=path, seed=1).trials
    assert (trials["origin"] == "records").sum() == len(known) - 1
    added = [json.loads(line) for line in path.read_text().splitlines()[count + 2 :]]
    assert added[-1]["winner"] and not known & {
        json.dumps(each["steps"]) for each in added if each["knobs"] and not each["winner"]
    }


def sample_steps(path, shape=(32, 48, 16), target=SAMPLE_TARGET):
    return [str(step) for step in ls.auto_schedule(matmul(*shape), target, records=path).steps]


WINNER = ['split("C", "j", 16)', 'vectorize("C", "j_inner")']


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip().encode("utf-16"),
        lambda text: "\n".join(json.dumps(json.loads(line), indent=2) for line in text.splitlines()).encode(),
    ],
)
def test_records_of_version_1_are_applied_and_added_to_however_they_were_saved(saved, tmp_path):
    path = tmp_path / "my é records"
    path.write_bytes(saved(SAMPLE.read_text()))
    assert sample_steps(path) == WINNER
    (before,) = (records := Records(path)).by_key.values()
    records.append(before[0])
    assert list(Records(path).by_key.values()) == [before]


def test_a_record_for_another_shape_or_device_is_not_applied_silently():
    other = ls.Target("cpu", 1, _remote=Hardware("Sample CPU", "a later model", 32, 16, 1 << 19))
    for shape, target, words in [
        ((32, 48, 17), SAMPLE_TARGET, r"float32\[32, 16\], float32\[16, 48\] on Sample CPU, 1 thread, which were not"),
        ((32, 48, 16), ONE, "on Sample CPU"),
        ((32, 48, 16), other, "another machine"),
    ]:
        with pytest.warns(ls.RecordsWarning, match=words):
            assert sample_steps(SAMPLE, shape, target) != WINNER


def test_a_file_that_is_not_records_is_left_alone(tmp_path):
    ls.Schedule(matmul(4, 4, 4)).save(path := tmp_path / "mine.json")
    before = path.read_bytes()
    with pytest.raises(ls.FileError, match="does not hold tuning records"):
        ls.tune(matmul(4, 4, 4), ONE, 1, records=path)
    assert path.read_bytes() == before
    path.write_text(SAMPLE.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ls.FileError, match="upgrade"):
        sample_steps(path)
    with pytest.raises(ls.FileError):
        sample_steps(tmp_path / "missing.jsonl")


@pytest.mark.filterwarnings("ignore::loopscope.RecordsWarning")
def test_a_damaged_record_is_skipped_or_still_gives_a_schedule(tmp_path):
    dice, entries = random.Random(0), lines(SAMPLE)
    for _ in range(150):
        entry = json.loads(json.dumps(entries[-1]))
        holder = dice.choice([entry, entry, dice.choice(entry["steps"])])
        holder[dice.choice(list(holder))] = dice.choice(
            [None, -1, 1e999, "x", [], ["A"], {}, [[]], ["A", "A", "A"], True]
        )
        (tmp_path / "r").write_text(json.dumps(entries[0]) + "\n" + json.dumps(entry))
        assert ls.auto_schedule(matmul(32, 48, 16), SAMPLE_TARGET, records=tmp_path / "r").lower().lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 0}, "positive number"),
        ({"seconds": "60"}, "positive number"),
        ({"template": 3}, "template="),
        ({"template": lambda s, knobs: None}, "must return the schedule"),
        ({"template": lambda s, knobs: s.split("C", "i", knobs.choice("n", []))}, "a knob takes"),
        ({"executor": 3}, "distributed.Client"),
        ({"data": {"A": np.full((4, 4), np.nan, "float32")}}, "nothing to tune from.*unchecked"),
    ],
)
def test_misuse_is_explained(options, message):
    with pytest.raises(ls.LoopscopeError, match=message):
        ls.tune(matmul(4, 4, 4), ONE, **{"seconds": 1} | options)


def sampled(outputs, target, count, seed=0):
    dice = random.Random(seed)
    space = Space(Graph(outputs, target), None, dice)
    found = [space.default()]
    for _ in range(count):
        way = dice.choice([space.fresh, partial(space.mutated, found[0]), partial(space.edited, dice.choice(found))])
        made = way()
        found += [made] if made else []
    return found


def test_a_double_reshape_is_inlined_at_every_point_of_the_space():
    x = ls.placeholder((16, 24))
    candidates = sampled(
        ops.matmul(ops.reshape(ops.reshape(x, (8, 48), "Y"), (16, 24), "Z"), ls.placeholder((24, 32))), ONE, 40
    )
    assert all(each.schedule._plan.stages[name].inlined for each in candidates if each.knobs for name in "YZ")


def test_the_space_tiles_packs_places_and_factors():
    found = [
        each
        for w in (matmul(256, 256, 512), workloads.blur(512, 512), workloads.softmax(64, 512))
        for each in sampled(w, ONE, 40)
    ]
    kinds = {step.kind for each in found if each.knobs for step in each.schedule.steps}
    assert kinds >= {"split", "reorder", "pack", "cache_write", "compute_at", "store_at", "inline", "rfactor"}


@pytest.mark.parametrize("seed", range(9))
def test_every_candidate_has_finite_features(seed):
    target, outputs = [ONE, ls.target("cpu", threads=2), ls.target("opencl")][seed % 3], RandomGraph(seed).outputs
    sizes = Graph(outputs, target).sizes
    assert np.isfinite([features(each.schedule._plan, sizes, 8) for each in sampled(outputs, target, 12, seed)]).all()


def test_the_cost_model_learns_what_it_is_shown():
    schedules = list({e.schedule.steps: e.schedule for e in sampled(matmul(128, 128, 128), ONE, 120)}.values())
    examples = [features(s._plan, {}, 8) for s in schedules]
    speeds = np.array([1 + 3 * ("B_pack" in s.stages) for s in schedules])
    cost_model = CostModel(0)
    cost_model.learn(examples[::2], speeds[::2])
    assert np.corrcoef(cost_model.promise(examples[1::2]), speeds[1::2])[0, 1] > 0.6


def test_gpu_spaces_and_lrns_template_tune_on_opencl_and_pass_oclgrind_and_nvrtc(tmp_path):
    require(devices.find("opencl")[0], "OpenCL")
    image = ls.placeholder((1, 8, 9, 9))
    for number, output in enumerate(
        [ops.lrn(image, 5, 0.5), ops.conv2d(image, ls.placeholder((16, 8, 3, 3)), padding=1)]
    ):
        result = ls.tune(output, "opencl", seconds=14)
        assert "wrong" not in set(result.trials["status"])
        assert list(result.trials["knobs"][0].values()).count(["pixel_threads", "shared_patches"][number]) == 1
        assert result.best.launches("cuda")["registers"].min() > 0
        result.best.save(tmp_path / f"{number}.json")
    check = (
        f"assert all(ls.load({str(tmp_path)!r} + f'/{{n}}.json').measure('opencl', repeats=1).correct for n in (0, 1))"
    )
    assert under_oclgrind(check, tmp_path) == ""


def test_a_model_is_tuned_and_exported_from_a_shell(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "(float[N,300] x) => (float[N,10] y) { a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, v)  y = Softmax(c) }"
    onnx.save(model(text, w=signed(300, 256) / 64, v=signed(256, 10) / 64), "my net.onnx")
    assert command.main(["tune", "my net.onnx", "--seconds", "6", "--threads", "1", "--size", "N=8"]) == 0
    advice = "loopscope export 'my net.onnx' --target=cpu --threads=1 --size=N=8"
    assert advice in capsys.readouterr().out
    assert command.main(["export", "my net.onnx", "--threads=1", "--size=N=8"]) == 0
    assert "no record" not in capsys.readouterr().err and (tmp_path / "my_net" / "my_net_weights.bin").exists()
    for compiler in ("gcc", "clang"):
        assert (
            "correct"
            in make(tmp_path / "my_net", "-B", "check", f"CC={require(shutil.which(compiler), compiler)}").stdout
        )
    assert command.main(["export", "my net.onnx", "--threads=1", "--size=N=9"]) == 0
    assert "were not applied" in capsys.readouterr().err
    assert command.main(["tune", "none.onnx"]) == 1 and "none.onnx" in capsys.readouterr().err


def test_the_samples_key_is_todays():
    assert list(Records(SAMPLE).by_key) == [Key.of(ls.Schedule(matmul(32, 48, 16))._plan.definition, {}, SAMPLE_TARGET)]


def test_a_finalist_that_crashes_costs_only_itself_and_its_record(monkeypatch, tmp_path):
    def race(_, schedules, seconds, limit, may_give_up, stop):
        factors = [next((step.factor for step in s.steps if step.kind == "split"), 1) for s in schedules]
        if 16 in factors and (len(schedules) > 2 or seconds == 0.1):  # a final
            return [Outcome("crashed", "it ended the process")] * len(schedules)
        return [Outcome("ok", "", [1 / (n + len(s.steps))] * 5) for n, s in zip(factors, schedules, strict=True)]

    monkeypatch.setattr(Here, "compile", lambda _, schedules, *__: [repr(s.steps) for s in schedules])
    monkeypatch.setattr(Here, "race", race)
    result = ls.tune(matmul(32, 32, 32), ONE, seconds=600, template=widths, records=tmp_path / "r")
    assert result.best.steps[1].factor == 8 and result.trials["status"].tolist().count("crashed") == 1
    (tmp_path / "killed").write_text(
        "".join(json.dumps(each) + "\n" for each in lines(tmp_path / "r") if not each["winner"])
    )
    assert ls.auto_schedule(matmul(32, 32, 32), ONE, records=tmp_path / "killed").steps[1].factor == 8
