"""What the annotation of an operator's parameter asks for."""

import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .tensor import Tensor


class Wanted(NamedTuple):
    """Whether a parameter takes a tensor, or a list of tensors, and the `others` that it takes in their place."""

    tensor: bool
    tensors: bool
    others: tuple[Any, ...]

    def accepts(self, value: Any) -> bool:
        if isinstance(value, Tensor):
            return self.tensor
        if isinstance(value, list | tuple) and value and all(isinstance(each, Tensor) for each in value):
            return self.tensors
        if isinstance(value, int | float | np.integer | np.floating) and (int in self.others or float in self.others):
            return True
        kinds = (typing.get_origin(each) or each for each in self.others)
        return any(isinstance(kind, type) and kind is not Any and isinstance(value, kind) for kind in kinds)


def wanted_by(parameter: inspect.Parameter, function: Callable[..., Any]) -> Wanted:
    choices = _choices(_resolved(parameter.annotation, function))
    lists = [each for each in choices if any(Tensor in _choices(item) for item in typing.get_args(each))]
    others = [each for each in choices if each is not Tensor and each not in lists]
    if parameter.default is None:
        others.append(types.NoneType)
    return Wanted(Tensor in choices, bool(lists), tuple(others))


def _resolved(annotation: Any, function: Callable[..., Any]) -> Any:
    """An annotation may be written as text. If that names something unknown, it asks for nothing."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    names = {"Tensor": Tensor} | getattr(inspect.unwrap(function), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names)["value"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return Any


def _choices(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)
