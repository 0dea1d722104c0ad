"""What many tests share."""

import os
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

import loopscope as ls
from loopscope import ops
from loopscope.language.definition import concrete
from loopscope.runtime.native import unwritten


def require(found, what):
    """A user's machine may lack a tool. CI may not."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def signed(*shape, dtype="float32", seed=0):
    """Whole numbers of both signs, so that sums are exact in any order."""
    return np.asarray(np.random.default_rng([seed, *shape]).integers(-9, 10, shape)).astype(dtype)


def run(schedule, *inputs, sizes=None, threads=2):
    """Calls the kernel with its outputs and scratch memory prefilled with NaN."""
    schedule = schedule if isinstance(schedule, ls.Schedule) else ls.Schedule(schedule)
    kernel, definition = schedule.build(ls.target("cpu", threads=threads)), schedule._plan.definition
    bound = definition.bind_sizes(sizes, {t: np.shape(a) for t, a in zip(definition.inputs, inputs, strict=True)})
    kernel._spare_workspaces.append(unwritten([kernel._built.workspace_bytes(bound, threads)], np.uint8))
    return kernel(
        *inputs, out=[unwritten(concrete(t.extents, bound), t.dtype) for t in definition.outputs], sizes=sizes
    )


def assert_equal(actual, expected, message=""):
    expected = np.asarray(expected)
    if expected.dtype == "bfloat16" == getattr(actual, "dtype", None):  # NumPy's tests do not see its NaNs
        actual, expected = actual.astype("float32"), expected.astype("float32")
    np.testing.assert_array_equal(actual, expected, strict=True, err_msg=message)


def nest_body(schedule):
    """The printed nest, without its signature."""
    return "\n".join(str(line)[4:] for line in schedule.lower().lines[1:])


def matmul(rows, columns, depth):
    return ops.matmul(ls.placeholder((rows, depth), name="A"), ls.placeholder((depth, columns), name="B"), name="C")


def require_module(name):
    return import_module(name) if require(find_spec(name), name) else None
