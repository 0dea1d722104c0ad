"""The table of actions, by the names that the page sends."""

from collections.abc import Callable

ACTIONS: dict[str, tuple[Callable[..., None], str]] = {}
REPORTS: dict[str, Callable[..., None]] = {}


def action(place: str = "notices") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Registers a function as the action of its name. `place` is the panel that shows its refusals."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        ACTIONS[function.__name__] = (function, place)
        return function

    return register


def report(function: Callable[..., None]) -> Callable[..., None]:
    """Registers something that the page tells without a click, so it leaves the notice and the panels as they are."""
    REPORTS[function.__name__] = function
    return function
