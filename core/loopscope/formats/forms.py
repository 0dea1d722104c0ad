"""Checks that JSON from a file has the form that its reader expects, and names the place where it does not.

A form is written like the JSON that it describes: a type such as `str`, a dict of forms for an object with those keys,
a tuple of forms for a list of that length, or one of the classes below. `object` allows anything.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from ..errors import LoopscopeError

_WORDS = {str: "text", int: "a whole number", list: "a list", dict: "an object"}


class ContentError(LoopscopeError):
    """Something in a file is wrong. `blamed_on_file` adds the file's name, and what to do."""


@dataclass(frozen=True)
class ListOf:
    """A list whose items have one form. With `most`, a longer list is refused before its items are looked at."""

    item: Any
    most: int | None = None


@dataclass(frozen=True)
class DictOf:
    """An object with any keys, whose values have one form."""

    value: Any


@dataclass(frozen=True)
class Omissible:
    """The form of a key that may be left out."""

    form: Any


@dataclass(frozen=True)
class OrNull:
    """The form of a value that may be null."""

    form: Any


@dataclass(frozen=True)
class Satisfying:
    """A value that passes a test. `wanted` describes such a value, for the message."""

    test: Callable[[Any], bool]
    wanted: str


def check_form(value: Any, form: Any, place: str = "") -> None:
    """Raises ContentError unless the value has this form. `place` is where it is, such as `timings[2].samples`."""
    match form:
        case dict():
            check_form(value, dict, place)
            for key, inner in form.items():
                if key in value:
                    check_form(value[key], inner, f"{place}.{key}" if place else key)
                elif not isinstance(inner, Omissible):
                    raise ContentError(f"{key!r} is missing from {place or 'the file'}")
        case tuple():
            if not isinstance(value, list | tuple) or len(value) != len(form):
                _refuse(value, f"a list of {len(form)} items", place)
            for number, inner in enumerate(form):
                check_form(value[number], inner, f"{place}[{number}]")
        case ListOf():
            if not isinstance(value, list | tuple):
                _refuse(value, "a list", place)
            if form.most is not None:
                at_most(value, form.most, place.rpartition(".")[2])
            for number, item in enumerate(value):
                check_form(item, form.item, f"{place}[{number}]")
        case DictOf():
            check_form(value, dict, place)
            for key, item in value.items():
                check_form(item, form.value, f"{place}[{key!r:.40}]")
        case Omissible():
            check_form(value, form.form, place)
        case OrNull():
            if value is not None:
                check_form(value, form.form, place)
        case Satisfying():
            if not form.test(value):
                _refuse(value, form.wanted, place)
        case _ if form is not object and type(value) is not form:  # not isinstance, which takes true for a number
            _refuse(value, _WORDS[form], place)


def _refuse(value: Any, wanted: str, place: str) -> NoReturn:
    raise ContentError(f"{place} must be {wanted}, not {value!r:.60}")


def at_most(entries: Any, most: int, what: str) -> Any:
    """Returns the entries, unless there are too many."""
    if len(entries) > most:
        raise ContentError(f"it has {len(entries):,} {what}; the limit is {most:,}")
    return entries


class Known(dict[Any, Any]):
    """Things that a file refers to by name or by number. A reference to an unknown one is the file's fault."""

    def __init__(self, what: str, items: Any = ()) -> None:
        super().__init__(items)
        self.what = what

    def __missing__(self, key: Any) -> NoReturn:
        raise ContentError(f"it refers to the {self.what} {key!r:.80}, which is missing or unknown")
