"""The table of actions, by the names that the page sends."""

from collections.abc import Callable

ACTIONS: dict[str, tuple[Callable[..., None], str]] = {}


def action(place: str = "notices") -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Registers a function as the action of its name. `place` is the panel that shows its refusals."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        ACTIONS[function.__name__] = (function, place)
        return function

    return register
