"""Loopscope's schedule explorer for Jupyter. Its widgets load on first use, so the command needs none of them."""

from importlib import import_module
from typing import TYPE_CHECKING

_ON_FIRST_USE = {
    "Exercise": ".exercises.exercise",
    "Grade": ".exercises.exercise",
    "Explorer": ".explorer",
    "explore": ".explorer",
}

if TYPE_CHECKING:
    from . import course, goals
    from .exercises.exercise import Exercise, Grade
    from .explorer import Explorer, explore
else:

    def __getattr__(name: str) -> object:
        if name in ("course", "goals"):
            return import_module(f".{name}", __name__)
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'loopscope_explorer' has no attribute {name!r}")
        return getattr(import_module(_ON_FIRST_USE[name], __name__), name)


__all__ = ["Exercise", "Explorer", "Grade", "course", "explore", "goals"]
