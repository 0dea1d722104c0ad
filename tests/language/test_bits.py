"""Shifts, masks and narrow dtypes limit an index, and floats of 16 bits are rounded once by an operator."""

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run
from loopscope import ops

Q, BYTES = ls.placeholder((3,), "uint8", name="Q"), np.array([0x03, 0x5A, 0xFF], "uint8")


def looked_up(length, index):
    table = ls.constant(10 * np.arange(length), name="T")
    return ls.Schedule(ls.compute((3,), lambda i: table[index(Q[i])], name="B"))


@pytest.mark.parametrize(
    ("length", "index", "expected"),
    [
        (16, lambda q: q >> 4, [0, 50, 150]),
        (16, lambda q: q & 15, [30, 100, 150]),
        (16, lambda q: (q >> 4) ^ (q & 15), [30, 150, 0]),
        (64, lambda q: (q >> 6) << 4 | q & 9, [10, 240, 570]),
        (256, lambda q: q, [30, 900, 2550]),
    ],
)
def test_a_table_needs_no_clamp(length, index, expected):
    s = looked_up(length, index)
    assert run(s, BYTES).tolist() == run(s.vectorize("B", "i"), BYTES).tolist() == expected
    with pytest.raises(ls.DefinitionError, match="may be out of bounds"):
        looked_up(max(expected) // 10, index)


def test_uint16_shifts_without_a_sign():
    X = ls.placeholder((3,), "uint16")
    s = ls.Schedule(ls.compute((3,), lambda i: X[i] >> 6))
    assert_equal(run(s, np.array([64, 32768, 65472], "uint16")), np.array([1, 512, 1023], "uint16"))


def test_a_mean_of_float16_does_not_overflow_on_the_way():
    s = ls.Schedule(ops.mean(ls.placeholder((70_000,), "float16")))
    assert_equal(run(s, np.full(70_000, 3, "float16")), np.array(3, "float16"))
