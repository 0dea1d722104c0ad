"""Recognizes an operator that a model spells out in several nodes, where the operator itself is more accurate."""

from typing import Any

from .. import ops
from ..language.tensor import Tensor


def call_of(x: Tensor) -> tuple[str, dict[str, Any]]:
    """The name of the operator that made a tensor, and its arguments."""
    if not (x.tag and x.tag.made_by):
        return "", {}
    return x.tag.operator, x.tag.made_by.arguments_with(x.tag, x.tag.inputs, x.tag.attributes)


def _arguments(x: Tensor | None, operator: str) -> dict[str, Any]:
    name, given = ("", {}) if x is None else call_of(x)
    return given if name == operator else {}


def recognized(result: Tensor) -> Tensor:
    """`shifted - log(sum(exp(shifted)))` is a log_softmax. As it is written, it rounds tiny results to 0."""
    if narrowed := _arguments(result, "cast"):
        inner = recognized(narrowed["x"])
        return result if inner is narrowed["x"] else ops.cast(inner, result.dtype)
    outer = _arguments(result, "subtract")
    total = _arguments(_arguments(outer.get("b"), "log").get("x"), "sum")
    axes = total.get("axis")
    is_along_one_axis = isinstance(axes, tuple) and len(axes) == 1 and total["keepdims"]
    if is_along_one_axis and _arguments(total["x"], "exp").get("x") is outer["a"]:
        return ops.log_softmax(outer["a"], total["axis"][0])
    return result
