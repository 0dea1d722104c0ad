"""Writes a section for each step from its class, with the nest before and after it as the compiler prints them."""

import inspect
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import loopscope as ls
from loopscope import ops
from loopscope.steps.step import STEP_TYPES, Step


def _samples() -> SimpleNamespace:
    """The small schedules that a step's `example` may start from."""
    A, line = ls.placeholder((8, 12), name="A"), ls.placeholder((18,), name="A")
    B, k = ls.compute((18,), lambda i: line[i] * 2, "B"), ls.reduce_axis(12, name="k")
    chain = ls.Schedule(ls.compute((16,), lambda i: B[i] + B[i + 2], "C"))
    S = ls.compute((8,), lambda i: ls.sum(A[i, k], axis=k), "S")
    product = ls.Schedule(ops.matmul(A, ls.placeholder((12, 16), name="B"), "C"))
    U = ls.scan((4, 8), lambda U, t, i: ls.where((t > 0) & (i < 7), U[t - 1, i + 1] * 2, A[0, i]), name="U")
    doubled = ls.compute(A.shape, lambda i, j: A[i, j] * 2, "B")
    left, right = (ls.placeholder(shape, "int8", name) for shape, name in (((2, 12), "A"), ((12, 8), "B")))
    whole = ls.compute((2, 8), lambda i, j: ls.sum(left[i, k].astype("int32") * right[k, j].astype("int32"), k), "C")
    image, filters = ls.placeholder((1, 3, 6, 6), name="X"), ls.placeholder((5, 3, 3, 3), name="W")
    return SimpleNamespace(
        doubled=ls.Schedule(doubled),
        chain=chain,
        attached=chain.split("C", "i", 4, into=("io", "ii")).compute_at("B", "C", "io"),
        row_sums=ls.Schedule(S),
        scaled_sums=ls.Schedule(ls.compute((8,), lambda i: ls.sum(A[i, k] * 3, axis=k), "S")),
        rectified=ls.Schedule(ops.relu(S, "Y")),
        product=product,
        panels=product.split("C", "j", 8, into=("jo", "ji")).reorder("C", "jo", "i", "k", "ji"),
        smoothed=ls.Schedule(U),
        two_passes=ls.Schedule(ls.compute((12, 8), lambda j, i: doubled[i, j] + 1, "C")),
        padded=ls.Schedule(ops.pad(doubled, [(1, 1), (0, 0)], name="P")),
        integer_product=ls.Schedule(whole),
        convolution=ls.Schedule(ops.conv2d(image, filters, name="Y")),
        attention=ls.Schedule(ops.matmul(ops.softmax(A, name="P"), ls.placeholder((12, 16), name="V"), "O")),
    )


def _nest(schedule: ls.Schedule) -> str:
    return "\n".join(str(line)[4:] for line in schedule.lower().lines[1:])


def _example(step_class: type[Step], samples: SimpleNamespace) -> ls.Schedule:
    """The step's own example, or else its first offer that changes the nest of a sample."""
    own: ls.Schedule | None = step_class.example(samples)
    if own is not None:
        return own
    starts: list[ls.Schedule] = list(vars(samples).values())
    for sample in starts:
        for option in sample.options():
            is_legal = option.step.kind == step_class.kind and option.refusal is None
            if is_legal and _nest(after := sample.apply(option.step)) != _nest(sample):
                return after
    raise ValueError(f"no offer of {step_class.kind} changes a sample; give {step_class.__name__} an `example` method")


def _section(step_class: type[Step], after: ls.Schedule) -> str:
    *earlier, step = after.steps
    before = ls.Schedule(after.outputs).replay(earlier)
    # A paragraph with an arrow is a sketch of the nest, and the real nests follow here.
    paragraphs = [each for each in (inspect.getdoc(step_class) or "").split("\n\n") if "  ->  " not in each]
    return "\n\n".join(
        [
            f"## {step_class.kind}",
            step_class.summary,
            *paragraphs,
            f"```python\n{_nest(before)}\n```",
            f"After `s.{step}`:",
            f"```python\n{_nest(after)}\n```",
        ]
    )


def page() -> str:
    parts = ["# Each step, before and after\n\n[Steps](../steps.md) explains the terms, and when a step is refused."]
    samples, classes = _samples(), sorted(STEP_TYPES.values(), key=lambda each: (each.menu_order, each.kind))
    return "\n\n".join([*parts, *(_section(each, _example(each, samples)) for each in classes)]) + "\n"


def _write(app: Any) -> None:
    Path(app.srcdir, "generated").mkdir(exist_ok=True)
    Path(app.srcdir, "generated", "gallery.md").write_text(page(), encoding="utf-8")


def setup(app: Any) -> None:
    app.connect("builder-inited", _write)
