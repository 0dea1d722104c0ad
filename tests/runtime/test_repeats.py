"""A call that looks like the last two skips Python's checks. Any other call must still meet them."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal
from loopscope import ops
from loopscope.runtime import arguments


@pytest.fixture
def kernel():
    A, B = (ls.placeholder((ls.var("n"),), name=each) for each in "AB")
    return ls.Schedule(ops.subtract(ops.negative(A), ops.multiply(B, ls.constant(np.float32(2))))).build()


def arrays(length=8):
    return [np.arange(length, dtype="float32") * factor for factor in (1, 10, 0)]


@pytest.mark.parametrize(
    "call",
    [
        lambda kernel, a, b, out: kernel(a, b, out=out),
        lambda kernel, a, b, out: kernel(out=out, B=b, A=a),
        lambda kernel, a, b, out: kernel(a, B=b),
    ],
)
def test_repeated_calls_skip_the_checks_and_keep_no_array(kernel, call, monkeypatch):
    for _ in range(2):
        call(kernel, *(given := arrays()))
    held, given = weakref.ref(given[0]), None
    assert held() is None
    monkeypatch.setattr(arguments, "checked_input", None)
    a, b, out = arrays()
    assert_equal(call(kernel, a + 1, b, out), -a - 1 - 2 * b)


def test_a_call_that_differs_is_checked_again(kernel):
    a, b, out = arrays()
    for _ in range(3):
        kernel(a, b, out=out)
    frozen = np.broadcast_to(out, out.shape)
    for given, message in (((a, b, a), "overlaps"), ((np.int32(a), b, out), "float32"), ((a, b, frozen), "read-only")):
        with pytest.raises(ls.ArgumentError, match=message):
            kernel(*given[:2], out=given[2])
    assert_equal(kernel(a[::-1], b.astype(">f4"), out=out), -a[::-1] - 2 * b)
    assert_equal(kernel(a[:3], b[:3], out=out[:3]), -a[:3] - 2 * b[:3])


def test_threads_do_not_share_scratch_memory(kernel):
    def is_right(number):
        a, b, out = arrays(200_000)
        return all(np.array_equal(kernel(a + number, b, out=out), -(a + number) - 2 * b) for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))
