"""The lessons run, and their exercises grade as they should."""

import csv
import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import nbclient
import nbformat
import pytest

import loopscope as ls
from helpers import matmul
from loopscope import ops
from loopscope_explorer import Exercise, command, course, explore, goals, workloads
from loopscope_explorer.cli.grading import grade_folder
from loopscope_explorer.exports import exported
from loopscope_explorer.state.actions import perform

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
SAMPLE = Path(__file__).parents[1] / "samples" / "exercise-v1.json"
# Every warning of Loopscope's is a UserWarning.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
WARNINGS_AS_ERRORS = "import warnings; warnings.simplefilter('error', UserWarning)"
# Counts that a lesson's prose quotes, and that its cells must therefore show.
QUOTED = {
    "01": ["6.25%", "100.00%"],
    "02": ["range(7)", "B.flat[i_j]"],
    "03": ["Z[i, j] = X[i, j]", "3.12%"],
    "04": ["53.12%", "28.12%", "10.11%"],
    "05": ["1.25×", "3×", "4 MB"],
    "08": ["8× the sectors"],
    "09": ["Name: chance"],
    "12": ["result: True", "dla_1", "NETWORK_WORKSPACE_BYTES"],
    "13": ["at the distance (1, -1, 0)", "8 MB"],
    "14": ["H[image[y, x]] += 1", "2 KB", "512 KB"],
    "15": ["plain: 21233664", "tile=2: 9437184", "tile=4: 5308416", "1048576 scores", "557056 scores"],
}


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs(lesson, tmp_path):
    notebook = nbformat.read(lesson, 4)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert all(f"## {heading}" in prose for heading in ("Predict", "Try it", "What was measured"))
    assert all(lesson.with_name(link).exists() for link in re.findall(r"\]\((.*?)\)", prose))
    assert not re.search(r"\d ?(ms|µs|seconds|GFLOP)|times (as fast|faster|slower)", prose)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(WARNINGS_AS_ERRORS))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}, store_widget_state=False).execute()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    shown = "\n".join(each.get("text") or each["data"]["text/plain"] for each in outputs)
    assert [text for text in QUOTED.get(lesson.name[:2], ()) if text not in shown] == []
    assert not re.search(r"\b(wrong|crashed|unchecked|\w*Warning)\b", shown)


def test_every_exercise_is_in_a_lesson():
    used = re.findall(r'course.exercise\(\\"(.*?)\\"', "".join(each.read_text("utf-8") for each in LESSONS))
    assert used == list(course.EXERCISES)


@pytest.mark.parametrize("name", course.EXERCISES)
def test_a_solution_passes_and_a_start_fails(name, tmp_path):
    course.exercise(name).save(tmp_path / "exercise.json")
    exercise = Exercise.load(tmp_path / "exercise.json")
    assert exercise.check(exercise.solution).passed and not exercise.check(exercise.start).passed
    assert exercise.hints and exercise.solution.measure(repeats=1).correct


def found(goal, s):
    return Exercise("a goal", s, [goal]).check(s).outcomes[0][1:]


def test_the_counts_are_those_that_a_student_would_work_out():
    product = ls.Schedule(matmul(96, 64, 32))
    tile = (
        product.tile("C", i=6, j=16)
        .reorder("C", "k", "i_inner", "j_inner")
        .unroll("C", "i_inner")
        .vectorize("C", "j_inner")
    )
    assert found(goals.reuse_at_least(4), product) == (False, "0.25")
    assert found(goals.reuse_at_least(4), tile) == (False, f"{96 / (22 + 2 * 96):.3g}")
    assert found(goals.reuse_at_least(4), tile.cache_write("C", "j_outer")) == (True, f"{96 / 22:.3g}")
    assert found(goals.vectorized(), product.vectorize("C", "i"))[1].endswith("its lanes are not neighbours")
    assert found(goals.parallel(4), product.split("C", "i", 48).parallel("C", "i_outer"))[0] is False
    copy = ls.Schedule(ops.identity(ls.placeholder((512, 512)), "B"))
    assert found(goals.misses_under(0.07), copy) == (True, "6.25%")
    assert found(goals.misses_under(0.07), copy.reorder("B", "j", "i")) == (False, "100%")
    assert found(goals.coalesced(), copy.bind("B", "i", "blockIdx.x")) == (
        False,
        "a block has 1 of a warp's 32 threads",
    )
    strips = ls.Schedule(workloads.blur(62, 8)).split("blurred", "y", 2).compute_at("rows", "blurred", "y_outer")
    assert found(goals.no_recomputation(), strips) == (False, f"rows is computed {31 * 4 / 64:.4g}×")


def test_a_grade_does_not_depend_on_the_machine(monkeypatch):
    exercise = course.exercise("register-tile")
    here = exercise.check(exercise.solution)
    monkeypatch.setattr(ls.Target, "vector_bytes", 64)
    monkeypatch.setattr("loopscope.analysis.cache_model.data_caches", lambda: 1 / 0)
    assert exercise.check(exercise.solution) == here


def test_a_folder_is_graded_file_by_file(tmp_path, capsys):
    exercise, folder = Exercise.load(SAMPLE), tmp_path / "hand ins"
    exercise.solution.save(folder / "=Zoë" / "mine.json")
    exercise.start.save(folder / "b.json")
    renamed = ls.Schedule(ops.relu(ops.add(x := ls.placeholder((8, 16), name="U"), x, "V"), "W"))
    renamed.inline("V").vectorize("W", "j").save(folder / "c.json")
    ex = explore(SAMPLE)
    perform(ex._bench, "solve")
    ex.save(folder / "d.json")
    ex.close()
    ls.Schedule(matmul(2, 3, 4)).save(folder / "e.json")
    (folder / "f.json").write_text((folder / "b.json").read_text()[:99])
    (folder / "g.json").write_text((folder / "c.json").read_text().replace("\n", "\r\n"), "utf-16")
    (folder / ".DS_Store").touch()
    shutil.copy(SAMPLE, folder / "task.json")
    for _ in range(2):
        assert command.main(["grade", str(folder / "task.json"), str(folder), "-o", str(folder / "grades.csv")]) == 0
    rows = list(csv.DictReader((folder / "grades.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["status"]) for row in rows] == [
        ("'=Zoë/mine.json", "passed"),
        ("b.json", "failed"),
        ("c.json", "passed"),
        ("d.json", "passed"),
        ("e.json", "another computation"),
        ("f.json", "unreadable"),
        ("g.json", "passed"),
    ]
    assert rows[1]["No scratch memory"] == "missed: 512 bytes" and "f.json is damaged" in rows[5]["message"]
    assert "4 passed" in capsys.readouterr().out
    assert command.main(["grade", "one-cpy", str(folder)]) == 1 and "one-copy" in capsys.readouterr().err


def test_a_handout_has_no_solution_and_a_history_keeps_its_exercise(tmp_path):
    Exercise.load(SAMPLE).save(tmp_path / "handout.json", solution=False)
    assert 'vectorize"' not in (tmp_path / "handout.json").read_text()
    for name in ("handout.json", "history.json"):
        ex = explore(tmp_path / name)
        assert ex.wait() and not ex._page.exercise["has_solution"] and ex._page.exercise["goals"][0]["met"] is False
        ex.save(tmp_path / "history.json")
        ex.close()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda C: goals.misses_under(5), "from 0 to 1"),
        (lambda C: Exercise("t", C, [goals.no_scratch]), r"\[goals.no_scratch\(\)\]"),
        (lambda C: Exercise("t", C, [goals.speed_at_least(1)]), "not only advice"),
        (lambda C: Exercise("t", C, [goals.vectorized()], solution=lambda s: s), "misses a goal"),
        (lambda C: Exercise("t", C, [goals.vectorized()], hints="one"), "a list of texts"),
        (lambda C: Exercise("t", C, [goals.vectorized()]).check(ls.Schedule(matmul(2, 3, 5))), "another computation"),
    ],
)
def test_a_teachers_mistake_is_explained(call, message):
    with pytest.raises(ls.ArgumentError, match=message):
        call(matmul(2, 3, 4))


def test_a_download_with_constants_is_graded_as_it_is(tmp_path):
    ex = explore(course.exercise("host-part"))
    perform(ex._bench, "solve")
    for kind in ("schedule", "history"):
        name, content = exported(ex._bench.session, kind)
        (tmp_path / name).write_bytes(content)
    ex.close()
    (tmp_path / "torn.zip").write_bytes(content[:300] + content[400:])
    (tmp_path / "work.tar.gz").write_bytes(gzip.compress(content))
    assert ls.load(tmp_path / f"{course.exercise('host-part').file_stem}.zip").steps == ex.schedule.steps
    rows = grade_folder("host-part", tmp_path, tmp_path / "grades.csv")
    assert [row["status"] for row in rows] == ["passed", "passed", "unreadable", "unreadable"]
    assert all("archive" in row["message"] for row in rows[2:])


def test_near_misses_do_not_pass():
    tile, part = course.exercise("register-tile"), course.exercise("host-part")
    assert not tile.check(tile.start._replay(tile.solution.steps[:-1]))
    assert not part.check(part.start.compute_at("pooled", "flat", "i"))
    wide = tile.start.tile("C", i=6, j=32).reorder("C", "j_outer", "i_outer", "k", "i_inner", "j_inner")
    assert tile.check(wide._replay(tile.solution.steps[2:]))  # the lesson's tile, where vectors have 64 bytes


@pytest.mark.parametrize(("rows", "columns"), [(6, 16), (6, 32), (8, 32), (16, 16), (32, 8)])
@pytest.mark.parametrize("outer", [("j_outer", "i_outer"), ("i_outer", "j_outer")])
def test_no_register_tile_solves_its_exercise_without_packing(rows, columns, outer):
    exercise = course.exercise("register-tile")
    s = exercise.start.tile("C", i=rows, j=columns).reorder("C", *outer, "k", "i_inner", "j_inner")
    s = s.cache_write("C", at=outer[1]).unroll("C", "i_inner").vectorize("C", "j_inner")
    assert goals.vectors_in_order() in exercise.goals
    assert found(goals.vectors_in_order(), s) == (False, "0% of the work")
    assert found(goals.vectors_in_order(), s.pack("C", "A"))[0] is False
    assert found(goals.vectors_in_order(), s.pack("C", "B"))[0] is True


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lessons_first_cell_installs_loopscope_only_where_it_is_missing(lesson, capsys):
    cell = next(each.source for each in nbformat.read(lesson, 4).cells if each.cell_type == "code")
    with mock.patch("subprocess.run", return_value=subprocess.CompletedProcess([], 1, "", "no such wheel")) as run:
        exec(cell, {})
        assert not run.called
        with mock.patch("importlib.util.find_spec", return_value=None):
            exec(cell, {"input": lambda _: " my $wheel; {x}.whl "})
    assert run.call_args.args[0][:6] == [sys.executable, "-m", "pip", "install", "--quiet", "my $wheel; {x}.whl"]
    assert capsys.readouterr().out == "no such wheel\n"


def exports_of_a_solved_exercise(folder, *kinds):
    ex = explore(SAMPLE)
    perform(ex._bench, "solve")
    files = dict(exported(ex._bench.session, kind) for kind in kinds)
    ex.close()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return list(files)


def test_a_hand_in_is_named_for_its_exercise_and_reopens_with_its_goals(tmp_path):
    names = exports_of_a_solved_exercise(tmp_path, "schedule", "history")
    assert names == ["twice-clipped.json", "twice-clipped-history.json"]
    assert ls.load(tmp_path / names[0]).steps == Exercise.load(SAMPLE).solution.steps
    for name in names:
        ex = explore(tmp_path / name)
        assert ex.wait() and ex._page.exercise["title"] == "Twice, clipped" and ex._page.exercise["passed"]
        ex.close()
    titles = {"../Größe: 2/3 <b>": "größe-2-3-b", "???": "exercise"}
    assert {each: Exercise(each, matmul(2, 3, 4), [goals.no_scratch()]).file_stem for each in titles} == titles


def test_the_wrong_kind_of_export_is_called_that(tmp_path):
    names = exports_of_a_solved_exercise(tmp_path, "python", "c", "csv", "report")
    shutil.copy(LESSONS[0], tmp_path / "lesson.ipynb")
    shutil.copy(tmp_path / "schedule.py", tmp_path / "renamed.json")
    shutil.copy(SAMPLE, tmp_path / "task.json")
    kinds = [
        "Python script",
        "exported project",
        "table of timings",
        "HTML page",
        "notebook",
        "Python script",
        "exercise",
    ]
    kinds = dict(zip([*names, "lesson.ipynb", "renamed.json", "task.json"], kinds, strict=True))
    rows = grade_folder(str(SAMPLE), tmp_path, tmp_path / "grades.csv")
    assert len(rows) == len(kinds)
    for row in rows:
        assert row["status"] == "wrong kind of file" and kinds[row["file"]] in row["message"]
        assert "damaged" not in row["message"] and "Saved schedule" in row["message"]
    with pytest.raises(ls.FileError, match="is a Python script, and not a saved schedule"):
        ls.load(tmp_path / "schedule.py")


def test_gradescope_gets_a_test_for_each_goal(tmp_path, capsys):
    exercise, results = Exercise.load(SAMPLE), tmp_path / "results.json"

    def graded():
        assert command.main(["grade", str(SAMPLE), str(tmp_path), "--gradescope", str(results)]) == 0
        found = json.loads(results.read_text())
        assert [each["name"] for each in found["tests"]] == [each.text for each in exercise.goals if each.judge]
        assert found["output_format"] == "text" and {each["max_score"] for each in found["tests"]} == {1}
        return found["output"], [(each["score"], each["status"]) for each in found["tests"]]

    assert graded()[1] == [(0, "failed")] * 3
    exports_of_a_solved_exercise(tmp_path, "python")
    output, scores = graded()
    assert "schedule.py is a Python script" in output and scores == [(0, "failed")] * 3
    exercise.save_attempt(exercise.start.inline("B"), tmp_path / "half.json")
    easier = json.loads((tmp_path / "half.json").read_text())
    easier["exercise"]["goals"] = [["no_scratch"]]  # only the teacher's goals count
    (tmp_path / "half.json").write_text(json.dumps(easier))
    assert graded()[1] == [(1, "passed"), (0, "failed"), (1, "passed")]
    exercise.solution.save(tmp_path / "whole.json")
    output, scores = graded()
    assert "whole.json, the best of 2 schedules" in output and scores == [(1, "passed")] * 3
    assert command.main(["grade", str(SAMPLE), str(tmp_path / "nothing"), "--gradescope", str(results)]) == 1
    assert "is not a folder" in capsys.readouterr().err
