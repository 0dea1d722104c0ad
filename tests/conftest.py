"""What holds for every test: a build cache of its own, and no time spent where no check needs it."""

import gc
import os
import sys
import tempfile
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest

from selection import is_slow, quick_and_others

# The tests start hundreds of Python processes. Without saved bytecode, each would compile Loopscope again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# OpenBLAS's idle threads would spin for a tenth of a second, in each of those processes and after each product.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
# Looking ahead would compile a kernel for each button that a test passes. Its own tests turn it on.
os.environ["LOOPSCOPE_LOOK_AHEAD"] = "0"
os.environ["PYTHONSTARTUP"] = str(Path(__file__).with_name("notebook_startup.py"))
# jsonschema, which nbformat imports, can do without this parser of web addresses. Importing it takes five seconds.
sys.modules["rfc3987_syntax"] = None


# PyTorch is large, so CI runs its tests in an environment of their own.
collect_ignore = [] if find_spec("torch") else ["pytorch"]


def pytest_addoption(parser):
    parser.addoption("--screenshots", metavar="FOLDER", help="keep the browser tests' screenshots here")
    parser.addoption("--quick", action="store_true", help="run only the quick tests; see tests/selection.py")


def pytest_configure(config):
    """Tests build into a cache of their own, which xdist's workers inherit."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="loopscope-tests-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["LOOPSCOPE_CACHE"] = folder.name


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        items[:], others = quick_and_others(items)
        config.hook.pytest_deselected(items=others)
    elif hasattr(config, "workerinput"):
        # The slow tests go first, so that no worker is left with a long one when the others have finished.
        items.sort(key=is_slow, reverse=True)


def pytest_collection_finish():
    """All that is imported by now stays to the end, so the garbage collector need not search it again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def one_round_for_each_ratio(request):
    """More rounds only make a ratio more exact, and no test asserts a time."""
    every_round = request.node.get_closest_marker("every_round")
    with nullcontext() if every_round else mock.patch("loopscope.measure.turns._MOST_SECONDS", 0):
        yield


@pytest.fixture(params=["gcc", "clang", "zig"])
def each_compiler(request, monkeypatch):
    import shlex
    import shutil

    from helpers import require
    from loopscope.runtime.compiler import candidate_commands

    monkeypatch.delenv("CC", raising=False)
    bundled = shlex.join(list(candidate_commands())[-1])
    monkeypatch.setenv("CC", bundled if request.param == "zig" else require(shutil.which(request.param), request.param))
