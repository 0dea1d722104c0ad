"""Calling kernels, and the build cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, matmul, signed
from loopscope import ops


@pytest.fixture(scope="module")
def kernel():
    n = ls.var("n")
    s = ls.Schedule(matmul(n, 3, n)).pack("C", "B").parallel("C", "i")
    return s.build(ls.target("cpu", threads=2))


def test_any_layout_of_input_and_output(kernel):
    b, frozen = signed(5, 3), signed(5, 5)
    frozen.flags.writeable = False
    for a in (signed(5, 5).T, signed(10, 15)[::2, ::3], signed(5, 5)[::-1], frozen, signed(5, 5).astype(">f4")):
        out = np.zeros((3, 5), "float32").T
        assert kernel(B=b, A=a, out=out) is out
        assert_equal(out, a @ b)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b, out: {"A": a.astype("float64")}, "A must be float32, but is float64"),
        (lambda a, b, out: {"B": signed(4, 3)}, r"B must have shape \(n, 3\).*n is 5 \(from A\)"),
        (lambda a, b, out: {"B": signed(5)}, "B must have shape"),
        (lambda a, b, out: {"B": out}, "out= array for C overlaps B"),
        (lambda a, b, out: {"out": out[:4]}, "C must have shape"),
        (lambda a, b, out: {"A": a.tolist()}, "A must be a NumPy array"),
        (lambda a, b, out: {"Z": a}, "there is no input Z"),
        (lambda a, b, out: {"sizes": {"n": 6}}, "n is 6"),
    ],
)
def test_wrong_arrays_are_refused_before_anything_is_written(kernel, change, message):
    a, b, out = signed(5, 5), signed(5, 3), np.full((5, 3), 7, "float32")
    with pytest.raises(ls.LoopscopeError, match=message):
        kernel(**{"A": a, "B": b, "out": out} | change(a, b, out))
    assert (out == 7).all()


def test_several_outputs_constants_and_free_sizes():
    A, W = ls.placeholder((4,), name="A"), ls.constant(signed(4, seed=3))
    kernel = ls.Schedule([ops.multiply(A, W), ls.compute((ls.var("n"),), lambda i: i * i)]).build()
    product, squares = kernel(signed(4), sizes={"n": 3})
    assert_equal(product, signed(4) * signed(4, seed=3))
    assert squares.tolist() == [0, 1, 4]
    with pytest.raises(ls.LoopscopeError, match="pass sizes="):
        kernel(signed(4))
    with pytest.raises(ls.LoopscopeError, match="GiB"):
        kernel(signed(4), sizes={"n": 2**50})


def test_kernels_are_reentrant(kernel):
    cases = [(signed(90, 90, seed=seed), signed(90, 3, seed=seed)) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for result, (a, b) in zip(pool.map(lambda case: kernel(*case), cases), cases, strict=True):
            assert_equal(result, a @ b)


def python(code, **environment):
    prelude = "import loopscope as ls, numpy as np, os, sys\n"
    prelude += "s = ls.Schedule(ls.compute((999,), lambda i: i * 3, name='B')).parallel('B', 'i')\n"
    return subprocess.Popen([sys.executable, "-c", prelude + code], env=os.environ | environment)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_can_run_and_measure():
    code = """
kernel = s.build(ls.target("cpu", threads=3))
assert kernel()[-1] == 2994 and s.measure().correct
if os.fork() == 0:
    sys.exit(0 if kernel()[-1] == 2994 and s.measure().correct else 1)
assert os.wait()[1] == 0 and s.measure().correct
"""
    assert python(code).wait(timeout=120) == 0


def test_processes_share_a_cache_and_survive_damage_to_it(tmp_path):
    def all_succeed(count):
        processes = [python("assert s.build()()[-1] == 2994", LOOPSCOPE_CACHE=str(tmp_path)) for _ in range(count)]
        return [process.wait(timeout=120) for process in processes] == [0] * count

    assert all_succeed(4)
    libraries = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert libraries
    for library in libraries:
        library.write_bytes(library.read_bytes()[:3000])
    assert all_succeed(1)


def test_the_bundled_compiler_serves_when_there_is_no_other(tmp_path):
    assert python("assert s.measure().correct", PATH=str(tmp_path), CC="").wait(timeout=300) == 0


AN_HOURS_FIRST_BUILD = """
import time
from loopscope.runtime import compiler

clock, real, lost = time.monotonic, compiler._first_working, set()
time.monotonic = lambda: clock() + sum(lost)
compiler._first_working = lambda *arguments: lost.add(3600) or real(*arguments)
"""


@pytest.mark.parametrize("holds", ["s.measure().correct", "ls.tune(s, seconds=1).seconds < sum(lost)"])
def test_a_compilers_first_build_counts_toward_no_time_limit(holds):
    assert python(f"{AN_HOURS_FIRST_BUILD}assert {holds}").wait(timeout=300) == 0


def test_a_broken_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ls.BuildError, match=r"unset CC[\s\S]*no-such-compiler"):
        ls.Schedule(matmul(2, 3, 4)).build()


def test_importing_loads_no_pandas_and_no_widgets():
    assert python("assert not {'pandas', 'ipywidgets', 'plotly', 'IPython'} & set(sys.modules)").wait(timeout=60) == 0


def test_a_repeated_call_is_still_checked():
    X = ls.placeholder((ls.var("n"),), name="X")
    kernel, x, out = ls.Schedule(ls.ops.negative(X)).build(), signed(6), np.empty(6, "float32")
    for values in (x, x * 2, x[::-1], x):
        assert_equal(kernel(values, out=out), -values)
    frozen = out.copy()
    frozen.flags.writeable = False
    for given, result in ((out, out), (x[:5], out), (x.astype("int32"), out), (x, frozen)):
        with pytest.raises(ls.ArgumentError):
            kernel(given, out=result)
