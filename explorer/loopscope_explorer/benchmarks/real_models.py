"""The user's own ONNX files: their speed beside onnxruntime, their check, and their map in a real JupyterLab."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import loopscope as ls
from loopscope.inspection.files import with_batch_of_one
from loopscope.inspection.models import onnxruntime_function, open_model
from loopscope.inspection.text import brief, format_bytes, format_seconds
from loopscope.inspection.timing import problem_of

from .browser import Lab, chromium
from .contests import in_turns, speed_figure, speedup
from .figures import Figure, PeakMemory, WrongResult, latency

_LENGTH = 128  # of each named size other than a batch
_GOALS = {1: 1.15, 2: 1.05}  # of the geometric mean, by the number of threads
_WORST = 0.9
_NO_FILES = Figure("not run", "name a folder of ONNX files with --models", "", None)


def _sizes(model: ls.Schedule) -> dict[str, int]:
    named = (length for each in model.inputs for length in each.shape if not isinstance(length, int))
    return {**dict.fromkeys(map(str, named), _LENGTH), **with_batch_of_one(model, None)}


def _inputs(model: ls.Schedule, sizes: dict[str, int]) -> list[np.ndarray]:
    """Integers are all 0 or 1, which suits tokens and masks alike. It makes no difference to the time."""
    numbers = np.random.default_rng(0)
    shapes = ([sizes.get(str(length), length) for length in each.shape] for each in model.inputs)
    return [
        (numbers.standard_normal(shape) if "float" in each.dtype else numbers.random(shape) > 0.1).astype(each.dtype)
        for each, shape in zip(model.inputs, shapes, strict=True)
    ]


def _against_onnxruntime(path: Path, model: ls.Schedule, threads: int) -> tuple[Figure, float]:
    target, sizes = ls.target("cpu", threads), _sizes(model)
    inputs, theirs = _inputs(model, sizes), onnxruntime_function(path, threads)
    kernel = ls.auto_schedule(model, target, sizes=sizes).build(target)
    result, expected = kernel(*inputs), np.float64(theirs(*inputs)[0])
    error = np.linalg.norm((result[0] if isinstance(result, tuple) else result) - expected) / np.linalg.norm(expected)
    is_quantized = any(each.dtype in ("int8", "uint8") for each in model.definition.constants)
    if not error < (0.05 if is_quantized else 1e-4):  # one rounding that goes the other way changes many later ones
        raise WrongResult(f"{path.name} differs from onnxruntime by {error:.2g} of its size")
    ours, other = in_turns([lambda: kernel(*inputs), lambda: theirs(*inputs)])
    return speed_figure(f"  {path.stem}", "onnxruntime", ours, other, _WORST if threads == 1 else None), speedup(
        ours, other
    )


def speeds(files: Sequence[Path]) -> Iterator[Figure]:
    if not files:
        yield _NO_FILES
    for threads, goal in _GOALS.items() if files else ():
        ratios = []
        for path in files:
            try:
                figure, ratio = _against_onnxruntime(path, open_model(path), threads)
            except ls.DefinitionError as error:
                yield Figure(f"  {path.stem}", f"not loaded: {brief(str(error).partition(':')[2], 40)}", "", None)
                continue
            ratios.append(ratio)
            yield figure
        mean = statistics.geometric_mean(ratios) if ratios else 0
        work = f"{len(ratios)} models on {'one thread' if threads == 1 else 'two threads'}, geometric mean"
        yield Figure(work, f"{mean:.2f}× onnxruntime", f"{goal}×", mean >= goal)


def checks(files: Sequence[Path]) -> Iterator[Figure]:
    """The verdict of a whole model's timing, which is also that of `make check` in its export."""
    if not files:
        yield _NO_FILES
    for path in files:
        model, target = open_model(path, partial=True), ls.target("cpu", 1)
        sizes, start = problem_of(model, with_batch_of_one(model, None)).named_sizes, time.perf_counter()
        m = ls.auto_schedule(model, target, sizes=sizes).measure(target, sizes=sizes, repeats=1, timeout=600)
        outcome = f"{m.status}, in {format_seconds(time.perf_counter() - start)}"
        yield Figure(f"{path.stem}, checked whole", outcome, "ok", m.correct)


def _map_of(path: Path, lab: Lab, page: Any) -> Iterator[Figure]:
    import psutil

    notebook = lab.open(page, f"from loopscope_explorer import explore\nex = explore({str(path.resolve())!r}); ex")
    with PeakMemory(psutil.Process(notebook.evaluate("__import__('os').getpid()"))) as memory:
        start = time.perf_counter()
        notebook.run(0)
        page.locator(".ls-map-box").first.wait_for(timeout=300_000)
        shown, has_progress = time.perf_counter() - start, page.locator(".ls-map-tools progress").is_visible()
        notebook.evaluate("ex.wait(1800)")
        timed = time.perf_counter() - start
    notebook.shut_down()
    yield latency(f"{path.stem} shows its map", [shown], 10)
    yield Figure("  its groups are timed" + ", with progress" * has_progress, f"in {format_seconds(timed)}", "", None)
    yield Figure("  memory, with the measuring process", format_bytes(memory.bytes), "3 GB", memory.bytes < 3e9)


def maps(files: Sequence[Path]) -> Iterator[Figure]:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (files and program):
        yield Figure("not run", "it needs chromium", "", None) if files else _NO_FILES
        return
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab, chromium(program) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        for path in files:
            yield from _map_of(path, lab, page)
