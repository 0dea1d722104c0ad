"""Saved schedules and Python scripts."""

import json
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, run, signed
from loopscope import ops
from loopscope_explorer import Exercise, explore

SAMPLES = Path(__file__).parents[1] / "samples"


def test_the_version_1_sample_opens_whole():
    s = ls.load(SAMPLES / "schedule-v1.json")
    assert len({step.kind for step in s.steps}) == 15
    a, rows = signed(9, 40), np.array([3, -5, 99, 0, 7], "int32")
    hidden = np.maximum(a @ (np.arange(40 * 30).reshape(40, 30) % 7 - 3) + np.arange(30), 0)
    padded = np.pad(hidden[rows.clip(0, 8)], ((0, 0), (1, 0)), constant_values=-1)
    assert_equal(run(s, a, rows), (padded.max(axis=1) // 2).astype("int16"))


@pytest.mark.parametrize("kind", ["schedule", "history", "exercise"])
def test_the_version_2_samples_open_whole(kind):
    path = SAMPLES / f"{kind}-v2.json"
    explorer = explore(path)
    s = Exercise.load(path).solution if kind == "exercise" else explorer.schedule
    explorer.close()
    assert [step.kind for step in s.steps] == ["skew", "rfactor", "parallel"]
    assert s.definition.computed[0].origin.endswith("return np.cumsum(image >> 6, axis=1, dtype=np.uint16)")
    image = np.arange(0, 240, 10, "uint8").reshape(4, 6)
    counts = np.bincount((image >> 6).cumsum(axis=1).ravel().astype(int), minlength=20)[:8]
    assert_equal(run(s, image), np.array([np.argmax(counts[n:]) + n for n in range(8)], "float16"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_editors_save_it(encoding, tmp_path):
    s, path = ls.Schedule(ops.relu(ls.placeholder((4,)), name="größe")).split("größe", "i", 2), tmp_path / "s.json"
    s.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert ls.load(path).steps == s.steps


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:200], "damaged or is not JSON"),
        (lambda text: "[1]", "not saved by Loopscope"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "version 99.*upgrade"),
        (lambda text: text.replace('"split"', '"shred"'), "no step 'shred'"),
        (lambda text: text.replace('"loop": "i"', '"loop": "z"'), "no loop `z`"),
        (lambda text: text.replace('"tensors"', '"things"'), "'tensors' is missing"),
        (lambda text: text.replace('"shape": [4, 6]', '"shape": [3, 6]'), "out of bounds"),
    ],
)
def test_a_damaged_file_names_its_fault(damage, message, tmp_path):
    path = tmp_path / "s.json"
    ls.Schedule(matmul(4, 5, 6)).split("C", "i", 2).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ls.FileError, match=message):
        ls.load(path)


def test_large_constants_live_beside_the_file(tmp_path):
    s = ls.Schedule(ops.relu(ls.constant(signed(50, 50))))
    s.save(tmp_path / "s.json")
    script = {}
    exec(s.to_python(), script)
    for again in (ls.load(tmp_path / "s.json"), pickle.loads(pickle.dumps(s)), script["schedule"]):
        assert_equal(run(again), np.maximum(signed(50, 50), 0))
    (binary,) = tmp_path.glob("*.bin")
    binary.write_bytes(binary.read_bytes()[::-1])
    with pytest.raises(ls.FileError, match="checksum"):
        ls.load(tmp_path / "s.json")
    binary.unlink()
    with pytest.raises(ls.FileError, match=f"{binary.name}, which is missing"):
        ls.load(tmp_path / "s.json")


@pytest.mark.parametrize("size", ["NaN", "Infinity", "-1", '"many"'])
def test_a_damaged_size_is_not_blamed_on_memory(tmp_path, size):
    text = (SAMPLES / "schedule-v1.json").read_text(encoding="utf-8")
    (tmp_path / "s.json").write_text(re.sub(r'"bytes": \d+', f'"bytes": {size}', text), encoding="utf-8")
    with pytest.raises(ls.FileError, match="is damaged: the size of its constants"):
        ls.load(tmp_path / "s.json")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    s, path = ls.Schedule(matmul(4, 5, 6)), tmp_path / "s.json"
    s.save(path)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(ls.FileError, match="No space left"):
        s.split("C", "i", 2).save(path)
    assert ls.load(path).steps == ()
    assert list(tmp_path.iterdir()) == [path]


def test_a_script_keeps_dtypes_and_constants():
    A, k = ls.placeholder((9,), "float32"), ls.reduce_axis(9, name="k")

    def formula(i):
        shared = ls.tanh(A[i] * (1 / 3) + ls.sum(A[k] * A[k] - np.float32(1e-3), axis=k) + ls.sqrt(ls.abs(A[8 - i])))
        return ls.where(~(shared > 0.5) ^ (i % 2 == 0), np.float32(1), np.float32(-np.inf)) * shared**2 + np.float64(
            i.dtype == "int64"
        )

    s, script = ls.Schedule(ls.compute((9,), formula)), {}
    exec(s.to_python(), script)
    assert script["schedule"].source() == s.source()
