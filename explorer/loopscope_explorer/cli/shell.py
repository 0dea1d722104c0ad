"""`loopscope tune`, `export` and `grade`."""

import argparse
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import loopscope as ls
from loopscope.inspection.devices import TARGET_TYPES
from loopscope.inspection.files import default_name, read_bytes, with_batch_of_one
from loopscope.inspection.models import left_out
from loopscope.inspection.text import counted, format_seconds, loopscope_command
from loopscope.inspection.tuning import connect

from ..opening import open_computation
from .grading import grade_folder, grade_student

_INTERRUPTED = 130


def _size(text: str) -> tuple[str, int]:
    name, _, value = text.rpartition("=")
    if not name or not re.fullmatch("[0-9]{1,15}", value):
        raise argparse.ArgumentTypeError(f"write a name and a whole number, as in batch=1, not {text}")
    return name, int(value)


def add_commands(commands: Any) -> None:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("file", type=Path, help="an ONNX model, or a saved schedule")
    shared.add_argument(
        "--target", choices=[kind for kind, each in TARGET_TYPES.items() if not each.needs_a_page], default="cpu"
    )
    shared.add_argument("--threads", type=int, help="for the CPU (default: all cores)")
    shared.add_argument("--size", type=_size, action="append", default=[], metavar="NAME=N", help="fixes a named size")
    shared.add_argument("--partial", action="store_true", help="leaves out a model's nodes that cannot be converted")
    shared.add_argument(
        "--records", type=Path, help="the tuning records (default: FILE with the ending .records.jsonl)"
    )
    tuning = commands.add_parser("tune", parents=[shared], help="search for faster schedules, and keep records of them")
    tuning.add_argument("--seconds", type=float, default=60, help="the budget (default: %(default)s)")
    tuning.add_argument("--seed", type=int, default=0)
    tuning.add_argument("--scheduler", metavar="ADDRESS", help="tune on the workers of this Dask scheduler")
    tuning.add_argument("--device", metavar="NAME", help="a part of the name of one of the cluster's devices")
    for option in ("ca-file", "cert", "key"):
        tuning.add_argument(f"--tls-{option}", type=Path, metavar="FILE", help="for a scheduler at tls://")
    exporting = commands.add_parser("export", parents=[shared], help="write C, a header, and files for make and CMake")
    exporting.add_argument("-o", "--out", type=Path, metavar="FOLDER", help="default: the function's name")
    exporting.add_argument("--arch", help="aarch64, armv7 or x86-64 (default: this machine's)")
    exporting.add_argument("--name", help="of the function (default: from the file's name)")
    grading = commands.add_parser(
        "grade", help="check a folder of saved schedules against an exercise, and write a CSV"
    )
    grading.add_argument("exercise", help="a name from the course, or a saved exercise")
    grading.add_argument("folder", type=Path, help="with saved schedules or histories, also in its subfolders")
    report = grading.add_mutually_exclusive_group()
    report.add_argument("-o", "--out", type=Path, default=Path("grades.csv"), help="default: %(default)s")
    report.add_argument(
        "--gradescope", type=Path, metavar="FILE", help="take the folder as one student's, and write results.json"
    )


def _opened(options: argparse.Namespace) -> tuple[ls.Schedule, Any]:
    """The computation, and typical values for the sizes that it still has."""
    sizes = dict(options.size)
    if options.file.suffix.lower() != ".onnx":
        return open_computation(options.file), sizes
    try:
        model = open_computation(options.file, sizes, options.partial)
    except ls.DefinitionError as error:
        advice = "\nHere, the option --partial does that, and --size fixes a size." * ("partial=True" in str(error))
        raise ls.DefinitionError(f"{error}{advice}") from None
    if lines := left_out(model)[1]:
        print("\n  ".join(["loopscope: these nodes are left out:", *lines]), file=sys.stderr)
    return model, with_batch_of_one(model, None)


def _records(options: argparse.Namespace) -> Path:
    return Path(options.records or options.file.with_suffix(".records.jsonl"))


@contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"loopscope: {message}", file=sys.stderr)
        yield


@contextmanager
def _client(options: argparse.Namespace) -> Iterator[Any]:
    files = {"tls_ca_file": options.tls_ca_file, "tls_client_cert": options.tls_cert, "tls_client_key": options.tls_key}
    given = {name: str(path) for name, path in files.items() if path and read_bytes(path)}
    if given and not str(options.scheduler).startswith("tls://"):
        raise ls.ArgumentError("the --tls options need --scheduler tls://HOST:PORT")
    if options.scheduler is None:
        yield None
        return
    with connect(options.scheduler, **given) as client:
        yield client


def tune(options: argparse.Namespace) -> int:
    (s, sizes), records = _opened(options), _records(options)
    target = options.target if options.threads is None else ls.target(options.target, options.threads)
    with _plain_warnings(), _client(options) as client:
        more = {"executor": client, "device": options.device, "records": records, "seed": options.seed, "sizes": sizes}
        result = ls.tune(s, target, options.seconds, **more)
    for task, count, trials, seconds, speedup in result.tasks.itertuples():
        outcome = f"{format_seconds(seconds)}, {speedup:.2f}×" if speedup > 0 else "not checked"
        print(f"  {task[-40:]:<40} {count:>3} time{'s' if count > 1 else ' '} {trials:>4} trials   {outcome}")
    print(f"{result}.\nThe records are in {records}. Tuning again goes on from them.")
    if client is None:
        flags = [f"--{key}={value}" for key in ("target", "threads", "records") if (value := getattr(options, key))]
        flags += [f"--size={name}={value}" for name, value in options.size] + ["--partial"] * options.partial
        print(f"To use them: {loopscope_command('export', str(options.file), *flags)}")
    return _INTERRUPTED if result.interrupted else 0


def export(options: argparse.Namespace) -> int:
    """A saved schedule is exported with its own steps, unless it has none or there are tuning records to use."""
    (s, sizes), records, target = (
        _opened(options),
        _records(options),
        ls.target(options.target, options.threads, arch=options.arch),
    )
    tuned = bool(options.records) or (records.exists() and not target.arch)
    name = options.name or default_name(options.file.stem)
    how = f"by {records}, and else the rules" if tuned else "with its own steps" if s.steps else "by the rules"
    if tuned or not s.steps:
        with _plain_warnings():
            s = ls.auto_schedule(s, target, sizes=sizes, records=records if tuned else None)
    default_folder = f"{name}_export" if Path(name).is_file() else name  # the file itself may have no ending
    folder = s.export(options.out or default_folder, target, name, sizes=sizes or None)
    test = f"Opening {name}.html in a browser" if target.exports_a_page else "`make check` there"
    print(f"Exported {name}, scheduled {how}, to {folder}. {test} tests and times it.")
    return 0


def grade(options: argparse.Namespace) -> int:
    if options.gradescope:
        summary = grade_student(options.exercise, options.folder, options.gradescope)
        print(f"{summary} The results are in {options.gradescope}.")
        return 0
    rows = grade_folder(options.exercise, options.folder, options.out)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(row["status"] for row in rows).most_common())
    print(f"Checked {counted(len(rows), 'file')}: {counts}. The table is in {options.out}.")
    return 0
