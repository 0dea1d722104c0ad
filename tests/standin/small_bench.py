"""Imported as Python starts, this makes `loopscope bench gpu` use the stand-in driver, at sizes that it can manage."""

from functools import partial
from importlib import import_module

from loopscope_explorer import benchmarks as bench

import_module("standin.plugin")
bench.SUITES["gpu"] = partial(bench.gpu.figures, 128, 4096)
