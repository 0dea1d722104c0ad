"""The converters of all the operators. Importing a file registers those in it."""

import pkgutil
from importlib import import_module

for _file in pkgutil.iter_modules(__path__):
    import_module(f".{_file.name}", __name__)
