"""Limits, damaged files, full disks and kills."""

import json
import os
import random
import signal
import struct
import subprocess
import sys
import time
import tracemalloc
import zipfile

import numpy as np
import pytest

import loopscope as ls
from export.test_export import make
from fuzzing import KINDS, check_damage
from helpers import matmul
from loopscope import limits, ops
from loopscope.runtime import cache
from loopscope_explorer import explore
from loopscope_explorer.benchmarks.soak import RandomUser


@pytest.mark.parametrize("kind", range(len(KINDS)), ids=KINDS)
def test_random_damage_is_refused_or_harmless(kind, tmp_path):
    refused = [check_damage(seed, tmp_path) for seed in range(kind, 100 * len(KINDS), len(KINDS))]
    assert any(refused) and not all(refused)


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_an_archive_that_understates_its_size_is_not_unpacked(compression, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "work.zip", "w", compression) as archive:
        archive.writestr("work.json", bytes(20_000_000))
        archive.getinfo("work.json").file_size = 100
    tracemalloc.start()
    try:
        with pytest.raises(ls.FileError, match="archive"):
            ls.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_part_of_a_split_archive_is_refused(tmp_path):
    on_the_second_of_two_disks = struct.pack("<4sLQL", b"PK\6\7", 1, 0, 2)
    (tmp_path / "work.zip").write_bytes(bytes(100) + on_the_second_of_two_disks + b"PK\5\6" + bytes(18))
    with pytest.raises(ls.FileError, match="archive"):
        ls.load(tmp_path / "work.zip")


def test_too_many_stages_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "STAGES", 50)
    x = ls.placeholder((2,))
    for _ in range(50):
        x = ops.relu(x)
    assert len(ls.Schedule(x).stages) == 50
    with pytest.raises(ls.DefinitionError, match="51 stages; the limit is 50"):
        ls.Schedule(ops.relu(x))


@pytest.mark.parametrize(
    ("place", "count", "message"),
    [
        (lambda document: document["steps"], limits.STEPS, "steps; the limit"),
        (lambda document: document["definition"]["tensors"], 4 * limits.STAGES, "tensors; the limit"),
        (lambda document: document["definition"]["tensors"][-1]["values"], limits.FORMULA_SIZE, "values; the limit"),
    ],
)
def test_a_file_past_a_limit_is_refused_before_it_is_interpreted(place, count, message, tmp_path):
    ls.Schedule(matmul(4, 5, 6)).split("C", "i", 2).save(path := tmp_path / "s.json")
    document = json.loads(path.read_text())
    place(document)[:0] = [None] * count
    path.write_text(json.dumps(document))
    with pytest.raises(ls.FileError, match=message):
        ls.load(path)


def test_what_could_not_be_read_again_is_not_saved(tmp_path, monkeypatch):
    s = ls.Schedule(matmul(4, 5, 6))
    s.save(path := tmp_path / "s.json")
    monkeypatch.setattr(limits, "FILE_BYTES", path.stat().st_size + 5)
    with pytest.raises(ls.FileError, match="the limit"):
        s.split("C", "i", 2).save(path)
    assert ls.load(path).steps == ()
    with open(path, "wb") as huge:
        huge.truncate(2**33)
    with pytest.raises(ls.FileError, match="larger than the limit"):
        ls.load(path)


def test_what_does_not_fit_memory_is_refused_before_it_is_allocated(tmp_path):
    huge = ls.compute((2**20, 2**20), lambda i, j: (i + j).astype("float32"), "huge")
    k = ls.reduce_axis(2**20)
    inner = ls.Schedule(ls.compute((2,), lambda i: ls.sum(huge[i, k], axis=k)))
    for s in (ls.Schedule(huge), inner):
        for attempt in (lambda s: s.build()(), ls.Schedule.measure, lambda s: s.export(tmp_path), lambda s: ls.tune(s)):
            with pytest.raises(ls.LoopscopeError, match="GiB"):
                attempt(s)
    ex = explore(huge)
    assert ex.wait() and "GiB" in ex.timings["message"][0]
    ex.close()
    with pytest.raises(ls.DefinitionError, match="GiB"):
        ls.constant(np.broadcast_to(np.float32(1), (2**20, 2**20)))


def test_a_containers_memory_counts(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{2**29}\n")
    monkeypatch.setattr(limits, "_CONTAINER_LIMITS", [tmp_path / "none", tmp_path / "memory.max"])
    limits.memory_bytes.cache_clear()
    try:
        with pytest.raises(ls.ArgumentError, match=r"the machine has 0\.5"):
            ls.Schedule(ops.relu(ls.placeholder((2**25,)))).measure()  # 256 MB, and the check's copies
    finally:
        limits.memory_bytes.cache_clear()


PRELUDE = """
import itertools, resource, signal, sys
import numpy as np, loopscope as ls
def made(n): return ls.Schedule(ls.ops.relu(ls.constant(np.full((500, 500), n, "float32")), "Y")).split("Y", "i", n)
"""


def python(code, folder, **environment):
    command = [sys.executable, "-c", PRELUDE + code]
    return subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def is_whole(path):
    s = ls.load(path)
    return bool((s.outputs[0]._sources[0].data == s.steps[0].factor).all())


def test_a_kill_during_a_save_leaves_the_old_file_or_the_new(tmp_path):
    choose = random.Random(0)
    for _ in range(5):
        with python("for n in itertools.count(1): made(n).save('s.json'); print(flush=True)", tmp_path) as saver:
            saver.stdout.readline()
            time.sleep(choose.random() / 10)
            saver.send_signal(signal.SIGKILL)
        assert is_whole(tmp_path / "s.json")


def test_a_disk_that_fills_in_the_middle_of_a_write_loses_nothing(tmp_path):
    code = """
made(1).save("s.json")
ls.tune(ls.ops.relu(ls.placeholder((64,))), seconds=0.5, records="r.jsonl")
from loopscope.auto.records import Records
records = Records("r.jsonl")
kept = next(iter(records.by_key.values()))
print(len(kept))
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (records.path.stat().st_size + 99,) * 2)
for write in (lambda: made(2).save("s.json"), lambda: records.append(kept[0])):
    try: write()
    except ls.FileError as error: print("refused")
"""
    count, *outcomes = python(code, tmp_path).communicate()[0].split()
    assert outcomes == ["refused"] * 2 and is_whole(tmp_path / "s.json") and not list(tmp_path.glob(".*"))
    with pytest.warns(ls.RecordsWarning, match="torn"):
        assert [len(each) for each in ls.auto.records.Records(tmp_path / "r.jsonl").by_key.values()] == [int(count)]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    code = "print(made(3).measure(repeats=1).status)"
    assert python(code, tmp_path, LOOPSCOPE_CACHE=str(tmp_path / "file" / "cache")).communicate()[0] == "ok\n"


def test_the_cache_keeps_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPSCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 256 * 1000)
    monkeypatch.setattr(cache, "_IN_USE_SECONDS", -1)
    for number in range(1500):
        newest = cache.cached(str(number), lambda path: path.write_bytes(bytes(400)))
    assert newest.exists() and 150_000 < sum(each.stat().st_size for each in tmp_path.rglob("*.so")) <= 256_000


def test_spaces_and_accents_work_in_every_path(tmp_path):
    folder = tmp_path / "Zoë's café 学生 (1)"
    (folder / "tmp é").mkdir(parents=True)
    code = """
from loopscope_explorer import command, course, explore
s = ls.tune(ls.ops.relu(ls.placeholder((64,))), seconds=0.5, records="é/mes essais.jsonl").best
s.save("é/à b.json"); made(3).save("é/gros fichier.json"); ls.load("é/gros fichier.json").export("é/c ç")
ex = explore("é/à b.json"); ex.wait(); ex.save("é/tout ça.json"); ex.save_report("é/résumé.html"); ex.close()
assert ex.timings["correct"].all() and explore("é/tout ça.json").schedule.steps == s.steps
assert command.main(["export", "é/à b.json", "--records", "é/mes essais.jsonl", "-o", "é/c ç"]) == 0
assert command.main(["grade", "one-copy", "é", "-o", "notes é.csv"]) == 0
"""
    process = python(code, folder, LOOPSCOPE_CACHE=str(folder / "cache é"), TMPDIR=str(folder / "tmp é"))
    assert process.communicate()[0] and process.returncode == 0
    assert make(folder / "é" / "c ç", "check").stdout.count("correct") == 2


def test_random_actions_leave_no_process_and_no_file_behind():
    user = RandomUser()
    user.act(1)
    before = user.holdings()
    user.act(60)
    after = user.holdings()
    user.explorer.close()
    assert after.processes <= before.processes and after.files <= before.files and user.timings()["ok"] > 3
