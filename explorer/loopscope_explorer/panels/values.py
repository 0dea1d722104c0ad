"""The values of a tensor: one slice of it as a picture and as numbers, and beside it the input that it comes from."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from loopscope.inspection.values import CHANNELS, Known, elements, known_tensors

from ..state.workbench import Pending, Workbench
from .pictures import picture_of
from .tab import Tab

_MOST_PIXELS = 512  # along each side; a larger slice is shown by every nth element
_NUMBER_ROWS, _NUMBER_COLUMNS = 16, 8
_MOST_PLANES = 30


class Plane(NamedTuple):
    """The axes that a slice keeps whole. A tensor with fewer than two axes has None in their place."""

    rows: int | None
    columns: int | None
    channels: int | None = None


def planes_of(shape: Sequence[int]) -> list[Plane]:
    """The ways to slice a tensor. The first is the likeliest, which is a colour picture if the shape looks like one."""
    axes = [axis for axis, length in enumerate(shape) if length != 1]
    if len(axes) < 2:
        return [Plane(*[None, None, *range(len(shape))][-2:])]
    grey = [Plane(*pair) for pair in itertools.combinations(axes, 2)][::-1][:_MOST_PLANES]
    if len(axes) == 2:
        return grey
    first, second, third = axes[-3:]
    both = (Plane(first, second, third), Plane(second, third, first))
    colour = [each for each in both if shape[each.channels or 0] in CHANNELS]
    likely = [each for each in colour if min(shape[each.rows or 0], shape[each.columns or 0]) > max(CHANNELS)]
    return list(dict.fromkeys([*likely, *grey, *colour]))


class Slice(NamedTuple):
    """A plane of a tensor. `origin` has a number for every axis; those of the plane say where its numbers start."""

    name: str
    shape: tuple[int, ...]
    plane: Plane
    origin: tuple[int, ...]

    @classmethod
    def chosen(cls, name: str, shape: tuple[int, ...], choice: Mapping[str, Any]) -> "Slice":
        """The choice may have been made for another tensor of this name, so it is brought within this one."""
        planes, asked = planes_of(shape), [*choice.get("index", ()), *[0] * len(shape)]
        index = tuple(min(max(int(at), 0), length - 1) for at, length in zip(asked, shape, strict=False))
        return cls(name, shape, planes[choice.get("plane", 0) % len(planes)], index)

    def length(self, axis: int | None) -> int:
        return 1 if axis is None else self.shape[axis]

    def text(self, fixed: Callable[[int], object]) -> str:
        """As NumPy would write it, with `fixed` of each axis that is not kept whole."""
        indices = ", ".join(":" if axis in self.plane else str(fixed(axis)) for axis in range(len(self.shape)))
        return f"{self.name}[{indices or '()'}]"

    def box(self, rows: range, columns: range) -> tuple[range, ...]:
        whole = dict(zip(self.plane, (rows, columns, range(self.length(self.plane.channels))), strict=True))
        return tuple(whole.get(axis, range(at, at + 1)) for axis, at in enumerate(self.origin))

    def upright(self, array: np.ndarray) -> np.ndarray:
        """The elements of a box, on the three axes rows, columns and channels."""
        kept = [axis for axis in self.plane if axis is not None]
        lengths = [1 if axis is None else array.shape[axis] for axis in self.plane]
        return np.moveaxis(array, kept, list(range(len(kept)))).reshape(lengths)


def view(workbench: Workbench) -> dict[str, Any]:
    known, asked = known_tensors(workbench.session.problem), workbench.options.get("tensor")
    name = asked if asked in known else next(name for name, each in known.items() if each.origin == "output")
    tensor, choices = known[name], workbench.options.get("slices", {})
    drawn: dict[str, Any] = {"tensor": name, "tensors": list(known), "origin": _origin(workbench, name, known)}
    if not math.prod(tensor.shape):
        return drawn | {"empty": f"`{name}` has the shape {tensor.shape}, so it has no elements."}
    part = Slice.chosen(name, tensor.shape, choices.get(name, {}))
    planes = planes_of(tensor.shape)
    inputs = [each for origin in ("given", "random") for each, its in known.items() if its.origin == origin]
    images = [each for each in inputs if sum(length > 1 for length in known[each].shape) > 1 and all(known[each].shape)]
    beside = [Slice.chosen(each, known[each].shape, choices.get(each, {})) for each in images[: name not in inputs]]
    return drawn | {
        "choices": choices,
        "shape": tensor.shape,
        "index": part.origin,
        "axes": part.plane,
        "plane": planes.index(part.plane),
        "planes": [_plane_title(part._replace(plane=each)) for each in planes],
        "pictures": [_picture(workbench, each) for each in (*beside, part)],
        "numbers": _numbers(workbench, part),
    }


def _plane_title(part: Slice) -> str:
    colours = {1: "", 3: " as RGB", 4: " as RGBA"}[part.length(part.plane.channels)]
    return part.text(lambda axis: f"i{axis}" if part.shape[axis] > 1 else 0) + colours


def _origin(workbench: Workbench, name: str, known: Mapping[str, Known]) -> str:
    session, tensor = workbench.session, known[name]
    origins = {each.origin for each in known.values()}
    inputs = {
        (True, True): "your data and random inputs",
        (True, False): "your data",
        (False, True): "random inputs",
        (False, False): "the constants",
    }["given" in origins, "random" in origins]
    computed = f"computed by NumPy from the formulas and {inputs}, not by the kernel."
    timing = session.current.timings.get(session.target.device)
    if timing and timing.correct:
        check = " The kernel's output passed its check against these values."
    else:
        check = " The kernel's output differs from them." if timing and timing.status in ("wrong", "rounding") else ""
    source = {
        "given": "your own data, on which the kernel is timed and checked.",
        "random": "random values, on which the kernel is timed and checked. Pass `data=` to use your own.",
        "constant": "a constant of the computation.",
        "intermediate": computed,
        "output": computed + check,
    }[tensor.origin]
    return f"`{name}`, {tensor.dtype} {'×'.join(map(str, tensor.shape)) or 'scalar'}: {source}"


def _fetched(workbench: Workbench, part: Slice, box: tuple[range, ...], use: Callable[[np.ndarray], Any]) -> Any:
    """What `use` makes of the elements in the box, or None until they have arrived."""
    problem, target = workbench.session.problem, workbench.session.target

    def work(cancel: threading.Event) -> Any:
        return use(part.upright(elements(problem, part.name, box, target, workbench.timeout, cancel)))

    with suppress(Pending):
        return workbench.analysis(("values", problem.on(target), part.name, part.plane, box, use), work, large=True)
    return None


def _picture(workbench: Workbench, part: Slice) -> dict[str, Any]:
    height, width = part.length(part.plane.rows), part.length(part.plane.columns)
    steps = [math.ceil(length / _MOST_PIXELS) for length in (height, width)]
    box = part.box(range(0, height, steps[0]), range(0, width, steps[1]))
    picture = _fetched(workbench, part, box, picture_of)
    thinned = [f"1 {line} in {step:,}" for line, step in zip(("row", "column"), steps, strict=True) if step > 1]
    return {
        "tensor": part.name,
        "title": part.text(part.origin.__getitem__),
        "height": height,
        "width": width,
        "source": picture and picture.source,
        "legend": "; ".join(filter(None, [picture and picture.legend, ", ".join(thinned)])),
    }


def _numbers(workbench: Workbench, part: Slice) -> dict[str, Any]:
    def window(axis: int | None, count: int) -> range:
        start = 0 if axis is None else part.origin[axis]
        return range(start, min(start + count, part.length(axis)))

    rows, columns = window(part.plane.rows, _NUMBER_ROWS), window(part.plane.columns, _NUMBER_COLUMNS)
    cells = _fetched(workbench, part, part.box(rows, columns), _as_texts)
    return {"rows": list(rows), "columns": list(columns), "cells": cells}


def _as_texts(array: np.ndarray) -> list[list[str]]:
    """Texts, since JSON has no NaN and no 64-bit integers."""
    style = "{:.5g}" if array.dtype.kind == "f" else "{}"
    return [[", ".join(map(style.format, channels)) for channels in row] for row in array.tolist()]


TAB = Tab("Values", view, order=200)
