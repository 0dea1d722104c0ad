"""Keeps the earlier paths of the documented classes whose modules have moved."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

_MOVED = {
    "loopscope.ir.expr": ("Expr", "loopscope.language.expr"),
    "loopscope.ir.nest_text": ("LoopNest", "loopscope.lower.nest_text"),
    "loopscope.schedule.options": ("Option", "loopscope.steps.options"),
}


def keep_earlier_paths() -> None:
    for path in _MOVED:
        _module(path).__dict__["__getattr__"] = partial(_moved_class, path)


def _module(path: str) -> ModuleType:
    if path not in sys.modules:
        parent, _, name = path.rpartition(".")
        setattr(_module(parent), name, sys.modules.setdefault(path, ModuleType(path)))
    return sys.modules[path]


def _moved_class(path: str, name: str) -> object:
    kept, home = _MOVED[path]
    if name != kept:
        raise AttributeError(f"module {path!r} has no attribute {name!r}")
    return getattr(import_module(home), name)
