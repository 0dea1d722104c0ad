"""The check of a deep network says correct or wrong, where a bound on its rounding errors would allow anything."""

import subprocess

import numpy as np
import pytest

import loopscope as ls
from loopscope import ops
from loopscope.checking.checker import Checker


def network(is_quantized=False, fault=0.0, layers=24):
    """With a `fault`, one weight in the middle is off by that much."""
    numbers, x = np.random.default_rng(0), ls.placeholder((12, 48), name="x")
    for layer in range(layers):
        w = numbers.standard_normal((48, 48), "float32") / 5
        w[:, 0] += fault * (layer == layers // 2)
        if is_quantized:
            y = ops.quantized_dense(ops.quantize(x, 0.03), ls.constant(np.int8(np.clip(w * 128, -127, 127))))
            y = ops.dequantize(y, 0.03 / 128)
        else:
            y = ops.dense(x, ls.constant(w))
        x = ops.layer_norm(ops.add(x, ops.gelu(y)), ls.constant(np.ones(48, "float32")))
    return ls.auto_schedule(x)


@pytest.mark.parametrize(("is_quantized", "fault"), [(False, 0.002), (True, 0.5)])
def test_a_fault_in_one_layer_of_many_is_found(is_quantized, fault):
    right = network(is_quantized)
    m = right.measure(repeats=1)
    assert m.correct and "in so many layers" in m.message
    checker = Checker(right.definition, {}, {})
    assert checker.check([network(is_quantized, fault).build()(*checker.inputs)]).correct is False
    result = right.build()(*checker.inputs)
    result[3, 5] = np.nan
    assert checker.check([result]).correct is False
    assert checker.elements("gelu_3", np.arange(5)).shape == (5,)


def test_make_check_judges_a_deep_export(tmp_path):
    for name, fault in (("right", 0), ("other", 0.002)):
        network(fault=fault).export(tmp_path / name, name="net")

    def checked():
        return subprocess.run(["make", "-s", "check"], cwd=tmp_path / "right", capture_output=True, text=True).stdout

    assert "net: correct" in checked()
    (tmp_path / "other" / "net_check.bin").replace(tmp_path / "right" / "net_check.bin")
    assert "FAILED, wrong result" in checked()
