"""Models from other programs: opening one, what was left out of it, and onnxruntime on a part of it.

The packages `onnx`, `onnxruntime` and `torch` are optional, so each is imported only when it is needed.
"""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ..api import Schedule
from ..garbage import collected_rarely as collected_rarely
from ..language.definition import Definition
from ..language.notes import ModelNotes, summary
from ..measure.measuring import Problem

_excerpts: WeakKeyDictionary[Definition, Any] = WeakKeyDictionary()


@collected_rarely()
def open_model(path_or_model: Any, sizes: Mapping[str, int] | None = None, partial: bool = False) -> Schedule:
    """An ONNX model with no steps. Its inputs keep their order in the file, and `sizes` fix its named dimensions."""
    from ..onnx.importing import imported
    from ..onnx.model_file import read

    model = imported(read(path_or_model), sizes, partial=partial)
    return Schedule(model.outputs, list(model.inputs.values()))


def is_module(value: Any) -> bool:
    """Whether it is a module of PyTorch. If that has not been imported, nothing is."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def open_module(module: Any, example: Any) -> tuple[Schedule, dict[str, Any], Callable[..., Any] | None]:
    """A module with no steps, the example's arrays by name, and the module as a baseline if none of it is left out."""
    from ..torch.loading import with_baseline

    model, arrays, baseline = with_baseline(module, example)
    schedule = open_model(model, partial=True)
    return schedule, arrays, None if schedule.definition.left_out else baseline


def left_out(schedule: Schedule) -> tuple[int, list[str]]:
    """How many nodes of a model are missing from the computation, and lines that name them."""
    return len(schedule.definition.left_out), summary(schedule.definition.left_out)


def _notes(definition: Definition) -> ModelNotes | None:
    return next((each.notes for each in definition.outputs if each.notes and each.notes.origin is not None), None)


@cache
def _has_onnxruntime() -> bool:
    return find_spec("onnxruntime") is not None


def has_onnxruntime_baseline(whole: Problem) -> bool:
    """A history that was saved does not hold the model's nodes, so it has none."""
    return _notes(whole.definition) is not None and _has_onnxruntime()


def onnxruntime_baseline(whole: Problem, part: Problem, threads: int) -> Callable[..., Any]:
    """A function that runs the model's own nodes for a part of it. If it cannot, it raises an ArgumentError."""
    from ..onnx.excerpts import Excerpts, in_onnxruntime

    if whole.definition not in _excerpts and (notes := _notes(whole.definition)):
        _excerpts[whole.definition] = Excerpts(notes)
    return in_onnxruntime(_excerpts[whole.definition].model_of(part.definition, whole.sizes), threads)


def onnxruntime_function(path: Path, threads: int) -> Callable[..., Any]:
    """A function that takes a model's inputs in their order, and gives a list of its outputs."""
    from ..onnx.excerpts import in_onnxruntime

    return in_onnxruntime(path, threads)
