"""Random damage to each kind of file that Loopscope reads. Every outcome must be a result or a LoopscopeError."""

import copy
import io
import json
import random
import shutil
import warnings
import zipfile
from pathlib import Path

import loopscope as ls
from helpers import matmul
from loopscope.auto.automatic import without_steps
from loopscope.auto.records import Records
from loopscope_explorer import Exercise
from loopscope_explorer.panels import draw_all
from loopscope_explorer.state.measurements import Clock
from loopscope_explorer.state.storage import load_session, save_session, saved_schedule
from loopscope_explorer.state.workbench import Workbench
from loopscope_explorer.tables import timings_csv

SAMPLES = Path(__file__).parent / "samples"
KINDS = ["schedule-v1.json", "schedule-v1-regions.json", "history-v1.json", "exercise-v1.json", "records-v1.jsonl"]
VALUES = [
    None,
    -1,
    0,
    1,
    2,
    7,
    2**31,
    10**30,
    10**400,
    1.5,
    float("nan"),
    float("inf"),
    True,
    "",
    "A",
    "i",
    "\ud800",
    "float64",
]
VALUES += [[], {}, [[]], ["axis", 0], ["size", "n"], {"step": "inline", "stage": "C"}]


def _place(choose, value):
    """Shallow keys are as likely as the thousands of numbers below them."""
    while True:
        key = choose.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if not (isinstance(value[key], dict | list) and value[key] and choose.random() < 0.85):
            return value, key
        value = value[key]


def _torn(choose, content):
    start, length = choose.randrange(len(content)), choose.choice([0, 1, 3, 5, 200, len(content)])
    noise = choose.choice([b"", choose.randbytes(3), b"\0" * 9, content[start // 2 :][:99]])
    return content[:start] + noise + content[start + length :]


def _damaged_archive(choose, name):
    """As the explorer downloads a file with its constants. Its directory is at the end, and most damage goes there."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", choose.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as archive:
        for path in (SAMPLES / name, *sorted(SAMPLES.glob("*.bin"))):
            archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), archive.compression)
    content = bytearray(packed.getvalue())
    for _ in range(choose.choice([1, 2, 4])):
        content[-choose.randrange(1, 250)] = choose.choice([0, 1, 12, 255, choose.randrange(256)])
    return _torn(choose, content) if choose.random() < 0.2 else content


def damaged(choose, name):
    content = (SAMPLES / name).read_bytes()
    if choose.random() < 0.2:
        return _torn(choose, content)
    if name.endswith(".json") and choose.random() < 0.2:
        return _damaged_archive(choose, name)
    lines = name.endswith("l")
    document = [json.loads(each) for each in (content.splitlines() if lines else [content])]
    for _ in range(choose.choice([1, 1, 1, 2, 4])):
        (holder, key), (other, its_key) = (_place(choose, choose.choice(document)) for _ in range(2))
        if choose.random() < 0.15:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(other[its_key] if choose.random() < 0.3 else choose.choice(VALUES))
    return "\n".join(map(json.dumps, document)).encode()


def _use(path, folder):
    if path.suffix == ".jsonl":
        records = Records(path)
        for key in records.by_key:
            start = ls.Schedule(matmul(32, 48, 16))
            records.near_misses(key._replace(device="other"), start._plan.definition)
            (records.best(key, start) or start).lower()
        return
    if path.name.startswith("schedule"):
        s = ls.load(path)
        assert "ls_entry" in s.source() and "schedule" in s.to_python() and without_steps(s).stages
    if path.name.startswith("exercise"):
        exercise = Exercise.load(path)
        repr(exercise.check(exercise.solution or exercise.start))
    else:
        saved_schedule(path)
    bench = Workbench(ls.target(), Clock(1))
    bench.open(session := load_session(path, bench.target, None, None, True))
    for bench.options["tab"] in ("timings", "history", "sweep", "partition"):
        assert "Unexpected error" not in (drawn := str(draw_all(bench))), drawn[drawn.index("Unexpected") :][:900]
    timings_csv(session)
    save_session(session, folder / "again.json")


def check_damage(seed, folder):
    """Returns whether the file was refused."""
    name = KINDS[seed % len(KINDS)]
    for binary in SAMPLES.glob("*.bin"):
        shutil.copy(binary, folder)
    (folder / name).write_bytes(damaged(random.Random(seed), name))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ls.RecordsWarning)
            _use(folder / name, folder)
    except ls.LoopscopeError:
        return True
    return False
