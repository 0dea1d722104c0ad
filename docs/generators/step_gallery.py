"""Writes each step with the nest before and after it, as the compiler prints them today."""

from pathlib import Path
from typing import Any

import loopscope as ls
from loopscope import ops
from loopscope.steps.step import STEP_TYPES


def _examples() -> list[ls.Schedule]:
    """The last step of each is the one that it shows."""
    A, line = ls.placeholder((8, 12), name="A"), ls.placeholder((18,), name="A")
    doubled = ls.Schedule(ls.compute(A.shape, lambda i, j: A[i, j] * 2, "B"))
    B, k = ls.compute((18,), lambda i: line[i] * 2, "B"), ls.reduce_axis(12, name="k")
    chain = ls.Schedule(ls.compute((16,), lambda i: B[i] + B[i + 2], "C"))
    attached = chain.split("C", "i", 4, into=("io", "ii")).compute_at("B", "C", "io")
    S = ls.compute((8,), lambda i: ls.sum(A[i, k], axis=k), "S")
    product = ls.Schedule(ops.matmul(A, ls.placeholder((12, 16), name="B"), "C"))
    panels = product.split("C", "j", 8, into=("jo", "ji")).reorder("C", "jo", "i", "k", "ji")
    return [
        doubled.split("B", "j", 5),
        doubled.fuse("B", "i", "j"),
        product.reorder("C", "k", "j"),
        doubled.tile("B", i=2, j=4),
        doubled.vectorize("B", "j"),
        doubled.unroll("B", "j"),
        doubled.parallel("B", "i"),
        doubled.bind("B", "i", "blockIdx.x").bind("B", "j", "threadIdx.x"),
        ls.Schedule(S).split("S", "k", 4, into=("ko", "ki")).rfactor("S", "ki"),
        chain.inline("B"),
        attached,
        attached.store_at("B", "C"),
        attached.compute_root("B"),
        ls.Schedule(ops.relu(S, "Y")).absorb("Y", "S"),
        panels.cache_read("C", "A", at="i"),
        panels.pack("C", "B"),
        panels.cache_write("C", at="i"),
        doubled.prefetch("B", "A", ahead=24),
    ]


def _page() -> str:
    parts = ["# Each step, before and after\n\n[Steps](../steps.md) has their arguments, and when they are refused."]
    examples = _examples()
    if missing := STEP_TYPES.keys() - {each.steps[-1].kind for each in examples}:
        raise ValueError(f"the gallery has no example of {missing}")
    for after in examples:
        *earlier, step = after.steps
        before = ls.Schedule(after.outputs).replay(earlier)
        old, new = ("\n".join(str(line)[4:] for line in each.lower().lines[1:]) for each in (before, after))
        parts.append(
            f"## {step.kind}\n\n{step.summary}\n\n```python\n{old}\n```\n\nAfter `s.{step}`:\n\n```python\n{new}\n```"
        )
    return "\n\n".join(parts) + "\n"


def _write(app: Any) -> None:
    Path(app.srcdir, "generated").mkdir(exist_ok=True)
    Path(app.srcdir, "generated", "gallery.md").write_text(_page(), encoding="utf-8")


def setup(app: Any) -> None:
    app.connect("builder-inited", _write)
