"""Finds the files that define steps."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def import_files_of(package: ModuleType) -> None:
    """Imports each file of the package. A step's class adds itself to `STEP_TYPES` when it is defined."""
    for module in iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
