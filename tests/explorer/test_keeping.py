"""Kept histories, and saved ones at their own targets. `test_browser_keeping.py` has what needs a notebook."""

import json
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

import loopscope as ls
from helpers import matmul
from loopscope_explorer import Exercise, explore, goals, workloads
from loopscope_explorer.panels import snapshot
from loopscope_explorer.state import shelf, whereabouts
from loopscope_explorer.state.workbench import Workbench

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens an explorer as if in a cell of a notebook, and with no measuring."""
    monkeypatch.setattr(Workbench, "_next_timing", lambda self: None)
    monkeypatch.setattr("loopscope_explorer.state.background_call._DELAY", 0.01)
    monkeypatch.delenv("LOOPSCOPE_KEEP", raising=False)
    explorers = []

    def open_one(source, notebook="a.ipynb", cell="1", **options):
        (tmp_path / notebook).touch()
        monkeypatch.setattr(whereabouts, "find", lambda: whereabouts.Whereabouts(tmp_path, notebook, cell))
        explorers.append(explore(source, **options))
        explorers[-1].page.receive({"action": "stop"})
        return explorers[-1]

    yield open_one
    for each in explorers:
        each.close()


def work(ex, *factors, stage="C", seconds=0.5):
    """Tries a split by each factor, and stays at the last."""
    for factor in factors:
        ex.schedule = ex.workbench.session.start.split(stage, ex.workbench.session.start.loops(stage)[0], factor)
    session = ex.workbench.session
    session.record(session.current, ls.Measurement("ok", "", session.target.device, (seconds,)))
    ex.workbench.changed()
    ex.page.keeper.saving.finish()
    return ex


def resume(ex, place=0):
    ex.page.receive({"request": "resume", "name": ex.page.offers[place]["name"]})
    ex.page.keeper.saving.finish()
    return ex


def offered(ex):
    return [each["text"] for each in ex.page.offers]


def files(folder):
    return sorted(folder.glob(".loopscope/*/*"))


def test_continuing_adds_to_what_the_program_passed_and_what_was_done_since(opened, tmp_path):
    work(opened(matmul(8, 8, 8), target=ls.target(threads=1)), 2, 4).close()
    opened(matmul(8, 8, 8)).close()
    assert len(files(tmp_path)) == 1
    again = opened(ls.Schedule(matmul(8, 8, 8)).split("C", "j", 2))
    assert offered(again) == ["C[8, 8]: 1 step of 2 tried, 500 ms on cpu"]
    assert str(again.schedule.steps[0]) == 'split("C", "j", 2)'
    resume(work(again, 3, seconds=0.25))
    assert [str(step) for step in again.schedule.steps] == ['split("C", "i", 4)']
    assert again.workbench.session.target.threads == 1
    assert sorted(again.timings["seconds"]) == [0.25, 0.5]
    [file] = files(tmp_path)
    assert len(opened(file).workbench.session.history.states) == 5


def test_notebooks_cells_and_windows_do_not_spoil_each_other(opened, tmp_path):
    one, other_window = opened(matmul(8, 8, 8)), opened(matmul(8, 8, 8))
    work(one, 2)
    work(other_window, 3, 4)
    assert not offered(work(opened(matmul(8, 8, 8), cell="2"), 5))
    assert not offered(opened(matmul(8, 8, 8), notebook="b.ipynb"))
    assert not offered(opened(matmul(8, 8, 9)))
    again = opened(matmul(8, 8, 8))
    assert [" of 2 tried" in each for each in offered(again)] == [True, False]
    work(other_window, 6)  # after the offer was made
    assert str(resume(again).schedule.steps[0]) == 'split("C", "i", 6)'
    (tmp_path / "a.ipynb").rename(tmp_path / "renamed.ipynb")
    assert offered(opened(matmul(8, 8, 8), notebook="renamed.ipynb"))[0].endswith("from a.ipynb")


def test_weights_are_never_written_and_other_values_drop_the_timings(opened, tmp_path):
    def model(seed):
        weights = ls.constant(np.random.default_rng(seed).random((256, 256), "float32"), name="W")
        return ls.compute((256, 256), lambda i, j: weights[i, j] * x[j], name="C")

    x = ls.placeholder((256,), name="x")
    work(opened(model(0)), 2).close()
    [file] = files(tmp_path)
    assert file.stat().st_size < 3000
    with pytest.raises(ls.FileError, match="without its computation's large arrays"):
        explore(file)
    assert resume(opened(model(0))).timings["seconds"].tolist() == [0.5]
    other = resume(opened(model(1)))
    assert (len(other.schedule.steps), len(other.timings)) == (1, 0)
    assert "other values" in other.page.notices["notice"]["text"]


def test_an_onnx_model_continues(opened, tmp_path):
    import onnx

    weights = onnx.numpy_helper.from_array(np.ones((64, 64), "float32"), "w")
    x, y = (onnx.helper.make_tensor_value_info(name, 1, (4, 64)) for name in "xy")
    nodes = [onnx.helper.make_node("MatMul", ["x", "w"], ["m"]), onnx.helper.make_node("Softmax", ["m"], ["y"])]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [x], [y], [weights])), tmp_path / "m.onnx")
    ex = opened(tmp_path / "m.onnx")
    session = ex.workbench.session
    session.leap(session.history.follow(session.history.root, ls.auto_schedule(ex.schedule).steps))
    ex.workbench.changed()
    ex.page.keeper.saving.finish()
    again = resume(opened(tmp_path / "m.onnx"))
    assert again.schedule.steps == ex.schedule.steps
    assert len(again.schedule.steps) > 1
    again.page.receive({"action": "undo"})
    assert not again.schedule.steps


def test_disk_use_is_bounded_and_the_largest_work_stays(opened, tmp_path, monkeypatch):
    work(opened(matmul(8, 8, 8)), 2, 3, 4, 5, 6)
    for _ in range(shelf.MOST_PER_CELL + 1):
        work(opened(matmul(8, 8, 8)), 2)
    assert sorted(len(json.loads(each.read_text())["states"]) for each in files(tmp_path)) == [2, 2, 2, 2, 6]
    monkeypatch.setattr(shelf, "MOST_BYTES", 1)
    work(opened(matmul(8, 8, 8), notebook="b.ipynb"), 2)
    assert [each.parent.name for each in files(tmp_path)] == ["b.ipynb"]


def test_a_damaged_file_is_named_and_left_alone(opened, tmp_path):
    work(opened(matmul(8, 8, 8)), 2).close()
    [file] = files(tmp_path)
    whole = file.read_text()
    file.write_text(whole[:200])
    ex = work(opened(matmul(8, 8, 8)), 4)
    assert not offered(ex)
    assert file.name in ex.page.notices["troubles"][-1]["text"]
    file.write_text(whole.replace('"loop": "i"', '"loop": "q"'))
    ex = opened(matmul(8, 8, 8))
    assert "is damaged" in resume(ex).page.notices["notice"]["text"]
    assert str(resume(ex, 1).schedule.steps[0]) == 'split("C", "i", 4)'
    assert file.exists()


def test_keeping_can_be_turned_off_or_moved_and_scripts_keep_nothing(opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = explore(matmul(8, 8, 8))
    script.page.receive({"action": "stop"})
    work(script, 2).close()
    work(opened(matmul(8, 8, 8), keep=False), 2)
    work(explore(matmul(8, 8, 8)), 2).close()  # in a notebook that no browser shows
    monkeypatch.setenv("LOOPSCOPE_KEEP", "0")
    work(opened(matmul(8, 8, 8)), 2)
    assert [each.name for each in tmp_path.iterdir()] == ["a.ipynb"]
    work(opened(matmul(8, 8, 8), keep=tmp_path / "drive"), 2)
    monkeypatch.setenv("LOOPSCOPE_KEEP", str(tmp_path / "drive"))
    assert offered(opened(matmul(8, 8, 8)))
    with pytest.raises(ls.ArgumentError, match="keep= must be"):
        explore(matmul(8, 8, 8), keep=3)


def test_a_saved_history_opens_at_its_own_target(opened, tmp_path):
    path, one = tmp_path / "h.json", ls.target(threads=1)
    work(opened(matmul(8, 8, 8), target=one), 2).save(path)
    assert opened(path).page.toolbar["timing"]["text"] == "500 ms ✓"
    assert opened(path, target=ls.target(threads=3)).workbench.session.target.threads == 3
    content = json.loads(path.read_text())
    path.write_text(json.dumps({key: value for key, value in content.items() if key != "target"}))
    assert opened(path).workbench.session.target == one
    for kind, threads, device in [("cpu", 200, "Big Iron, 200 threads"), ("cuda", 1, "Big GPU, CUDA")]:
        target = {"kind": kind, "threads": threads, "arch": None, "device": device}
        path.write_text(json.dumps(content | {"target": target}))
        ex = explore(path, keep=False)
        assert ex.workbench.session.target == ls.target(kind)
        assert f"`{device}`, which this machine does not have" in ex.page.notices["notice"]["text"]
        ex.close()


def test_a_hand_in_reopens_with_its_goals_and_hints(opened, tmp_path):
    exercise = Exercise("T", workloads.chained_reshapes(2, 2, 2, 2), [goals.no_scratch()], hints=["one", "two"])
    ex = opened(exercise)
    ex.page.receive({"action": "hint"})
    ex.schedule = ex.schedule.inline("Y")
    ex.save(tmp_path / "h.json")
    ex.schedule.save(tmp_path / "s.json")
    content = json.loads((tmp_path / "s.json").read_text())
    (tmp_path / "s.json").write_text(json.dumps(content | {"exercise": exercise.encoded()}))
    for name, hints in [("h.json", ["one"]), ("s.json", [])]:
        again = opened(tmp_path / name)
        again.wait()
        assert (again.page.exercise["passed"], again.page.exercise["hints"]) == (True, hints)


def test_the_sample_of_a_kept_file_is_still_offered(opened, tmp_path):
    shutil.copytree(SAMPLES / "kept-v1", tmp_path / ".loopscope" / "a.ipynb")
    ex = resume(opened(matmul(8, 8, 8)))
    assert [str(step) for step in ex.schedule.steps] == ['split("C", "i", 4)']
    assert ex.timings["seconds"].tolist() == [0.25, 0.5]


def test_names_stay_text_in_the_saved_outputs(opened):
    name = "<img src=x>"
    session = work(opened(ls.ops.relu(ls.placeholder((8,)), name=name)), 2, stage=name).workbench.session
    session.current.name = "<b>&\x00"
    assert "<img" not in snapshot.nest(session)[0]
    assert {"<b>&", "500 ms ✓"} <= set(ET.fromstring(snapshot.plot(session)[0]).itertext())
