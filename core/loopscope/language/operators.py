"""Operators: named functions from tensors to a tensor, such as `ops.matmul`.

An operator has a definition in terms of `ls.compute`, a reference in NumPy to check it against, and any number of
implementations, which are functions that schedule it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .. import bundled
from ..errors import DefinitionError, brief, listing
from ..ir import algebra
from ..ir.reads import to_index
from .definition import Definition, Sizes, producers_first
from .expr import Expr
from .parameters import Wanted, wanted_by
from .tensor import Tag, Tensor, as_extent, checked_name, define, next_serial

Function = TypeVar("Function", bound=Callable[..., Any])
TARGETS = (
    "cpu",
    "gpu",
    "cuda",
    "opencl",
    "webgpu",
)  # what an implementation can be for: the `families` of every target
_LIBRARY: dict[str, Operator] = {}
_USERS: dict[str, Operator] = {}
# A user's operator cannot take one of these names. It may take any other name of the library, since programs chose
# such names for their own operators before the library had them. So this list never grows.
_RESERVED = """
    abs add argmax argmin avg_pool avg_pool2d batch_norm bias_add broadcast_to cast ceil clip concat conv conv2d
    dense dequantize divide elu equal erf exp flatten floor gather gelu global_avg_pool global_max_pool
    hard_sigmoid identity layer_norm leaky_relu less less_equal log log_softmax logical_and logical_not logical_or
    lrn matmul max max_pool max_pool2d maximum mean min minimum multiply negative pad power prelu quantize
    quantized_conv quantized_conv2d quantized_dense quantized_matmul quotient relu requantize reshape round sigmoid
    sign silu slice softmax softplus sqrt squeeze subtract sum tanh tile transpose unsqueeze where
"""


_changes: list[str] = []


def revision() -> int:
    """It grows whenever an implementation is added or removed, so that a view can tell that it is out of date."""
    return len(_changes)


def _is_ours(function: Callable[..., Any]) -> bool:
    return str(getattr(function, "__module__", "")).startswith("loopscope.")


@dataclass(frozen=True)
class Implementation:
    """One way to schedule an operator on one kind of target.

    `schedule(s, call)` returns `s` with more steps. `when(call)` returns True where it applies, or else the reason why
    not.
    """

    name: str
    target: str
    priority: float | Callable[..., float]
    schedule: Callable[..., Any]
    when: Callable[..., Any] | None = None

    @property
    def rank(self) -> float:
        """The priority as a number. One that is a function has been evaluated for the call by then."""
        assert not callable(self.priority)
        return self.priority

    @property
    def is_built_in(self) -> bool:
        return _is_ours(self.schedule)

    @property
    def place(self) -> tuple[str, int]:
        """Its file and line."""
        code = getattr(inspect.unwrap(getattr(self.schedule, "func", self.schedule)), "__code__", None)
        return (code.co_filename, code.co_firstlineno) if code else ("", 0)


class Operator:
    """A named function from tensors to a tensor, which can have schedules of its own. Make one with `ls.operator`.

    Call it with the arguments of the function that defines it. Add `name=` to name the result.
    """

    def __init__(self, definition: Callable[..., Tensor], reference: Callable[..., Any]) -> None:
        self.name = checked_name(getattr(definition, "__name__", None))
        self.reference, self.is_built_in = reference, _is_ours(definition)
        self._definition, self._own = definition, inspect.signature(definition)
        self._registered: dict[tuple[str, str], Implementation] = {}
        parameters = list(self._own.parameters.values())
        if any(p.name == "name" or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            raise DefinitionError(
                f"the operator {self.name} cannot have *args, **kwargs or a parameter called `name`; "
                "take several tensors as a list. Every operator gets name= by itself"
            )
        place = sum(p.kind is not p.KEYWORD_ONLY for p in parameters)
        parameters.insert(place, inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None))
        functools.update_wrapper(self, definition)
        self.__signature__ = self._own.replace(parameters=parameters)

    def __repr__(self) -> str:
        return f"<operator {self.name}({', '.join(self.__signature__.parameters)})>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Tensor:
        label = f"ops.{self.name}" if self.is_built_in else self.name
        try:
            bound = self.__signature__.bind(*self._gathered(arguments), **keywords)
        except TypeError as error:
            raise DefinitionError(f"{label}: {error}; it takes {listing(self.__signature__.parameters)}") from None
        bound.apply_defaults()
        given, first = dict(bound.arguments), next_serial()
        name = given.pop("name")
        try:
            tag = self._tag(given)
            result = self._definition(**self.arguments_with(tag, tag.inputs, tag.attributes))
            return _adopted(result, tag, None if name is None else checked_name(name), first)
        except DefinitionError as error:
            raise error.within(label) from None

    def _gathered(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """If the last parameter takes only a list of tensors, they may also be given one after another."""
        place, last = len(self._wanted) - 1, next(reversed(self._wanted.values()), None)
        is_spread = last and last.tensors and not last.tensor and arguments[place:]
        if is_spread and all(isinstance(each, Tensor) for each in arguments[place:]):
            return (*arguments[:place], list(arguments[place:]))
        return arguments

    @functools.cached_property
    def _wanted(self) -> dict[str, Wanted]:
        return {key: wanted_by(parameter, self._definition) for key, parameter in self._own.parameters.items()}

    def _tag(self, given: Mapping[str, Any]) -> Tag:
        inputs: list[Tensor] = []
        attributes, lists = {}, {}
        for key, value in given.items():
            several = isinstance(value, list | tuple) and bool(value) and all(isinstance(v, Tensor) for v in value)
            wanted = self._wanted[key]
            if wanted.tensor or wanted.tensors:
                if not wanted.accepts(value):
                    described = "tensors" if wanted.tensor else "a list of tensors"
                    raise DefinitionError(
                        f"it takes {described}, but {key} is {type(value).__name__}; "
                        "make one with ls.placeholder, or from numbers with ls.constant"
                    )
            elif self.is_built_in and (several or isinstance(value, Tensor)):
                raise DefinitionError(f"{key} is an attribute, so it takes a plain value and not a tensor")
            if several:
                inputs += value
                lists[key] = len(value)
            elif isinstance(value, Tensor):
                inputs.append(value)
            else:
                attributes[key] = plain_attribute(key, value)
        return Tag(self.name, tuple(inputs), attributes, lists, self)

    def arguments_with(self, tag: Tag, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """The call's arguments by parameter, with these in place of its tensors and attributes.

        :meta private:
        """
        rest, given = list(inputs), dict(attributes)
        for key in self._own.parameters:
            if key in tag.lists:
                given[key], rest = rest[: tag.lists[key]], rest[tag.lists[key] :]
            elif key not in given and rest:
                given[key] = rest.pop(0)
        return given

    def in_numpy(self, tag: Tag, arrays: Sequence[np.ndarray], sizes: Sizes) -> functools.partial[Any]:
        """The reference, ready to be called. It takes the arguments in the definition's order.

        :meta private:
        """
        given = self.arguments_with(
            tag, arrays, {key: _at_sizes(value, sizes) for key, value in tag.attributes.items()}
        )
        named = {key: given[key] for key, p in self._own.parameters.items() if p.kind is p.KEYWORD_ONLY}
        return functools.partial(
            self.reference, *(given[key] for key in self._own.parameters if key not in named), **named
        )

    @property
    def implementations(self) -> tuple[Implementation, ...]:
        """:meta private:"""
        return tuple(self._registered.values())

    _implementations = implementations  # its earlier name

    def implementation(
        self, target: str = "cpu", *, name: str | None = None, priority: Any = 20, when: Any = None
    ) -> Callable[[Function], Function]:
        """A decorator that adds a way to schedule this operator on "cpu", "gpu", "cuda", "opencl" or "webgpu".

        The decorated function takes a schedule `s` and an `ls.Call`, and returns `s` with more steps. It replaces any
        implementation of the same name and target.

        `when(call)` says whether it applies. In place of False, it may return a text that says why not. Among those
        that apply, `ls.auto_schedule` takes the one with the highest `priority`, which is a number or a function of the
        call. The built-in ones have 15 or less.
        """
        if not isinstance(target, str) or target not in TARGETS:
            raise DefinitionError(
                f'write @{self.name}.implementation("cpu"), with one of {listing(TARGETS)}, not {brief(repr(target))}'
            )
        if not (isinstance(priority, int | float) or callable(priority)) or not (when is None or callable(when)):
            raise DefinitionError(
                "priority= takes a number or a function of the call, and when= a function of the call"
            )

        def register(schedule: Function) -> Function:
            label = checked_name(name or getattr(schedule, "__name__", "").strip("_") or "mine")
            self._registered[label, target] = Implementation(label, target, priority, schedule, when)
            _changes.append(label)
            return schedule

        return register

    def remove_implementation(self, name: str) -> None:
        """Removes the implementations of this name, for every target."""
        if not (found := [key for key in self._registered if key[0] == name]):
            known = listing(dict.fromkeys(each.name for each in self.implementations))
            raise DefinitionError(f"{self.name} has no implementation {brief(repr(name))}; it has {known}")
        for key in found:
            del self._registered[key]
            _changes.append(name)


def operator(reference: Callable[..., Any]) -> Callable[[Callable[..., Tensor]], Operator]:
    """A decorator that turns a function which returns a tensor into an `ls.Operator`.

    `reference` computes the same result in NumPy, so that the operator can be checked. It takes the same arguments,
    with arrays in place of the tensors.
    """
    if not callable(reference):
        raise DefinitionError("write @ls.operator(reference=...), with a function that gives the result in NumPy")

    def register(definition: Callable[..., Tensor]) -> Operator:
        if not callable(definition) or isinstance(definition, Tensor):
            raise DefinitionError("write @ls.operator(reference=...), with a function that gives the result in NumPy")
        made = Operator(definition, reference)
        if not made.is_built_in and made.name in _RESERVED.split():
            raise DefinitionError(
                f"ops.{made.name} exists; choose another name, or add a schedule with @ops.{made.name}.implementation"
            )
        (_LIBRARY if made.is_built_in else _USERS)[made.name] = made
        return made

    return register


def registered(name: str) -> Operator | None:
    return _all_operators().get(name)


def operator_names() -> list[str]:
    return sorted(_all_operators())


def _all_operators() -> dict[str, Operator]:
    for load in bundled.OPERATOR_LIBRARIES:
        load()
    return _LIBRARY | _USERS


def plain_attribute(key: str, value: Any) -> Any:
    """Turns an attribute, which is any argument other than a tensor, into a value that JSON can hold."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= 1024:
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(plain_attribute(key, each) for each in value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic | float | int)):
        return np.dtype(value).name
    if isinstance(value, Expr):
        extent = as_extent(value)
        return value if extent.constant is None else extent.constant
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise DefinitionError(
        f"{key} is {type(value).__name__}, but an attribute is a number, a text, None or a tuple of those; "
        "pass an array as ls.constant(array)"
    )


def _at_sizes(value: Any, sizes: Sizes) -> Any:
    if isinstance(value, tuple):
        return tuple(_at_sizes(each, sizes) for each in value)
    return int(algebra.evaluate(to_index(value.node), sizes)) if isinstance(value, Expr) else value


def _adopted(result: Any, tag: Tag, name: str | None, first_serial: int) -> Tensor:
    """Tags the result, and names the tensors that were made on the way after it."""
    if not isinstance(result, Tensor):
        raise DefinitionError(f"it must return one tensor, as from ls.compute, not {type(result).__name__}")
    tensor = result
    if result.serial < first_serial or result.body is None:
        tensor = define(result.extents, lambda *i: result[i], None)
    tensor.name, tensor.tag = name, tag
    inner = producers_first((tensor,), set(tag.inputs))
    for part in dict.fromkeys(source for each in inner for source in each.sources if source not in tag.inputs):
        if part.serial < first_serial and part.data is None:
            raise DefinitionError(f"it reads {part.label}, which is not among its arguments; pass it in")
        if part.serial > first_serial and part.owner is None:
            part.role, part.name, part.owner = part.label, None, tensor
    return tensor


def parts_of(tensor: Tensor) -> tuple[Tensor, ...]:
    """The inner stages of the call that made a tensor."""
    return producers_first((tensor,), set(tensor.tag.inputs))[:-1] if tensor.tag else ()


def is_whole_call(definition: Definition, tensor: Tensor) -> bool:
    """Whether the definition has the call's inputs, computes its inner stages, and uses them for nothing else."""
    parts = set(parts_of(tensor))
    if tensor.tag is None or not all(each in definition.names for each in tensor.tag.inputs):
        return False
    readers = {reader for part in parts for reader in definition.readers.get(part, ())}
    return readers <= {tensor, *parts} and parts.isdisjoint((*definition.inputs, *definition.outputs))


def operator_of(tensor: Tensor) -> Operator | None:
    """The operator that made a tensor, if any.

    A file can claim any operator for a tensor. That is believed only if calling the operator gives the same formulas.
    """
    tag = tensor.tag
    if tag is None or tag.made_by is not None:
        return tag.made_by if tag else None
    again = called_again(tensor, None)
    return again.tag.made_by if again and again.tag else None


def called_again(tensor: Tensor, name: str | None) -> Tensor | None:
    tag = tensor.tag
    if tag is None or "name" in tag.attributes:
        return None
    candidates = [tag.made_by] if tag.made_by else [registered(tag.operator), _LIBRARY.get(tag.operator)]
    calls = (_call_that_gives(tensor, tag, known, name) for known in dict.fromkeys(candidates) if known)
    return next(filter(None, calls), None)


def _call_that_gives(tensor: Tensor, tag: Tag, known: Operator, name: str | None) -> Tensor | None:
    from .encoding import structure_of  # on first use, to keep `import loopscope` quick

    try:
        again: Tensor = known(**known.arguments_with(tag, tag.inputs, tag.attributes), name=name)
        inputs = list(dict.fromkeys(tag.inputs))
        ours, theirs = (structure_of(Definition(each, inputs, {}), with_data=True) for each in (tensor, again))
    except Exception:  # a user's definition may raise anything at attributes that it was not written for
        return None
    return again if ours == theirs else None
