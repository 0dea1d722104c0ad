"""Checks each dtype that is named on the command line against NumPy. `test_new_dtype.py` runs this."""

import operator
import sys

import numpy as np

import loopscope as ls
from helpers import assert_equal, run
from value_cases import pairs


def formulas_for(dtype):
    """Formulas in which C is apt to treat a wide unsigned integer differently from NumPy."""
    highest = int(np.iinfo(dtype).max)
    comparisons = (operator.lt, operator.ge, operator.ne)
    return [
        lambda m, a, b: (a * b) ^ (a // b) ^ (a % b) ^ (a >> b) ^ (a << b) ^ m.abs(a) ^ m.maximum(a, b) ^ a**b,
        *(lambda m, a, b, compare=compare: compare(a, b.astype("int64")) for compare in comparisons),
        lambda m, a, b: a > -1,
        lambda m, a, b: (a + highest) // 3,
        lambda m, a, b: (m.where(a > b, 1, a) - 2) // 3,
        lambda m, a, b: ((a // 4 * 3).astype("float64") * 1.25).astype(dtype),
        lambda m, a, b: (a % 100 * -1.5).astype(dtype),
    ]


def check(dtype):
    arrays, formulas = pairs(dtype, dtype), formulas_for(dtype)
    a, b = (ls.placeholder(array.shape, dtype) for array in arrays)
    with np.errstate(all="ignore"):
        expected = [formula(np, *arrays) for formula in formulas]
    # NumPy leaves a negative float as an unsigned integer to the processor. Loopscope always wraps it.
    expected[-1] = (arrays[0] % 100 * -1.5).astype("int64").astype(dtype)
    s = ls.Schedule([ls.compute(a.shape, lambda i, f=f: f(ls, a[i], b[i])) for f in formulas], inputs=[a, b])
    on_gpu = ls.Schedule(s.outputs[0]).map_to_gpu()
    assert all(f" {dtype}_t;" in on_gpu.source(target) for target in ("cuda", "opencl"))
    for stage in s.stages:
        s = s.vectorize(stage, "i")
    for schedule in (ls.Schedule(s.outputs, inputs=[a, b]), s):
        for result, wanted in zip(run(schedule, *arrays), expected, strict=True):
            assert_equal(result, wanted)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check(name)
        print(name, "agrees")
