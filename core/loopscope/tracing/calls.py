"""The table of the NumPy calls that tracing follows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..errors import DefinitionError

Function = TypeVar("Function", bound=Callable[..., Any])
_FOLLOWED: dict[str, Callable[..., Any]] = {}


def follows(*names: str) -> Callable[[Function], Function]:
    """Says that a function stands in for these of NumPy's. Its parameters have the same names and order as theirs."""

    def register(function: Function) -> Function:
        _FOLLOWED.update(dict.fromkeys(names, function))
        return function

    return register


def followed_names() -> list[str]:
    return sorted(_FOLLOWED)


def follow(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if name not in _FOLLOWED:
        raise cannot_follow(
            name, "Write it with the calls that the manual lists under Plain NumPy, or with ls.compute."
        )
    try:
        inspect.signature(_FOLLOWED[name]).bind(*arguments, **keywords)
    except TypeError as error:
        raise cannot_follow(f"this use of {name} ({error})", "Leave that argument out.") from None
    return _FOLLOWED[name](*arguments, **keywords)


def cannot_follow(what: str, advice: str) -> DefinitionError:
    return DefinitionError(f"Tracing cannot follow {what}. {advice}")
