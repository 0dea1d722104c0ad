"""A damaged file is told apart from a bug in Loopscope."""

import json
from pathlib import Path

import pytest

import loopscope as ls
from helpers import matmul
from loopscope.language import encoding
from loopscope_explorer.state.storage import saved_schedule

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("bug", [TypeError, KeyError, ValueError, IndexError, AttributeError, ZeroDivisionError])
def test_a_bug_is_not_blamed_on_a_sound_file(bug, tmp_path, monkeypatch):
    ls.Schedule(matmul(4, 5, 6)).save(path := tmp_path / "s.json")

    def broken(*arguments):
        raise bug("ours")

    monkeypatch.setattr(encoding, "Definition", broken)
    with pytest.raises((bug, ls.FileError), match="ours") as caught:
        ls.load(path)
    assert "damaged" not in str(caught.value) and isinstance(caught.value.__cause__ or caught.value, bug)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("definition", "tensors", 0, "shape"), 7, r"definition.tensors\[0\].shape must be a list, not 7"),
        (("definition", "tensors", -1, "values", 0), ["add", [], 0], "there is no value"),
        (("definition", "tensors", -1, "values", 0), ["neg", 99], "the value 99, which is missing"),
        (("definition", "tensors", -1, "values", 0), ["const", "int8", "one"], "there is no int 'one'"),
        (("definition", "tensors", -1, "axes"), ["i"] * 9, "does not go with the axes"),
        (("definition", "outputs"), ["nobody"], "the tensor 'nobody', which is missing"),
        (("states", 1, "parent"), 1, "must be an earlier state"),
        (("states", 1), {"name": "", "redo": None}, r"'parent' is missing from states\[1\]"),
        (("current",), True, "current must be a whole number"),
        (("data",), {"nobody": {}}, "which is not an input"),
        (("timings", 0, "samples"), [10**400], r"timings\[0\].samples\[0\] must be a positive number"),
    ],
)
def test_damage_is_named_with_its_place(place, value, message, tmp_path):
    holder = document = json.loads((SAMPLES / "history-v1.json").read_text(encoding="utf-8"))
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    (tmp_path / "h.json").write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(ls.FileError, match=f"is damaged: .*{message}"):
        saved_schedule(tmp_path / "h.json")
