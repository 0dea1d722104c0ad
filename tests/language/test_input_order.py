"""A kernel's inputs come in the order that the user expects, or the user is told."""

import re
import warnings

import numpy as np
import onnx
import pytest

import loopscope as ls
import loopscope.onnx
from helpers import assert_equal, signed
from loopscope import ops
from loopscope_explorer import explore

pytestmark = pytest.mark.filterwarnings("error::loopscope.InputOrderWarning")
COST, PRICE = np.array([1, 2], "float32"), np.array([10, 20], "float32")


def profit(inputs="float[2] cost, float[2] price"):
    text = f"g ({inputs}) => (float[2] profit) {{ profit = Sub(price, cost) }}"
    return loopscope.onnx.load(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'))


def names(schedule):
    return [each.name for each in schedule.inputs]


def test_a_model_takes_its_inputs_as_it_declares_them(tmp_path):
    for s in (ls.Schedule(profit()), ls.auto_schedule(profit()), ls.Schedule(ops.relu(profit()[0]))):
        assert s.build()(COST, PRICE).tolist() == [9, 18]
    s.save(tmp_path / "s.json")
    assert names(ls.load(tmp_path / "s.json")) == ["cost", "price"]
    header = (s.export(tmp_path / "out") / "kernel.h").read_text(encoding="utf-8")
    assert re.search(r"kernel\(const float \*\w* ?cost, const float \*\w* ?price", header)
    assert names(ls.tune(profit(), seconds=0.1).best) == ["cost", "price"]


def test_a_declared_input_that_nothing_reads_has_its_place_and_may_be_left_out():
    s = ls.Schedule(profit("float[2] cost, int64[rows] mask, float[2] price"))
    kernel, mask, out = s.build(), np.zeros(5, "int64"), np.empty(2, "float32")
    assert names(s) == ["cost", "mask", "price"]
    assert kernel(COST, mask, PRICE).tolist() == kernel(price=PRICE, cost=COST).tolist() == [9, 18]
    assert kernel(COST, mask, price=PRICE).tolist() == kernel(COST, PRICE, out=out).tolist() == [9, 18]
    assert s.measure().correct
    with pytest.raises(ls.ArgumentError, match="no array was given for price"):
        kernel(COST)


def test_two_models_in_one_computation_each_keep_their_order():
    text = "g (float[2] mask, float[2] b, float[2] a) => (float[2] y) { y = Sub(a, b) }"
    other = loopscope.onnx.load(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'))
    both = ops.add(profit("float[2] cost, float[2] mask, float[2] price")[0], other[0])
    assert names(ls.Schedule(both)) == ["cost", "mask", "price", "b", "a"]


def product(rows=3):
    A, B = ls.placeholder((rows, 4), name="A"), ls.placeholder((3, 4), name="B")
    return A, B, ops.matmul(A, ops.transpose(B))


def test_a_surprising_order_is_kept_and_warned_of(tmp_path):
    A, B, C = product()
    a, b, s = signed(3, 4), signed(3, 4, seed=1), ls.Schedule(C).vectorize("matmul", "j")
    kernel = s.build()
    with pytest.warns(ls.InputOrderWarning, match=r"order B, A.* by name.*inputs=\[A, B\]") as caught:
        assert_equal(kernel(a, b), b @ a.T)
    assert caught[0].filename == __file__
    with pytest.warns(ls.InputOrderWarning, match="order B, A"):
        ls.auto_schedule(C).build()(a, b, out=np.empty((3, 3), "float32"))
    with pytest.warns(ls.InputOrderWarning, match=r"function gemm .* order B, A.*inputs=\[A, B\]"):
        s.export(tmp_path, name="gemm")
    assert_equal(s.build()(A=a, B=b), a @ b.T)
    assert s.measure().correct
    for fixed in (ls.Schedule(C, [A, B]), ls.auto_schedule(C, inputs=[A, B]), ls.auto_schedule(s, inputs=[A, B])):
        assert_equal(fixed.build()(a, b), a @ b.T)
    assert_equal(ls.Schedule(C, [B, A]).build()(b, a), a @ b.T)


def test_the_explorer_says_so_when_it_exports_a_surprising_order():
    A, B, C = product()
    for inputs, expected in ((None, "takes its inputs in the order B, A"), ([A, B], None)):
        ex = explore(C, inputs=inputs)
        ex._page._receive(None, {"request": "export", "kind": "c"}, [])
        notice = ex._page.notices.get("notice")
        ex.close()
        assert expected in notice["text"] if expected else notice is None


def test_a_swap_that_would_be_refused_needs_no_warning():
    kernel, b = ls.Schedule(product(ls.var("n"))[2]).build(), signed(3, 4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel(b, signed(5, 4))
        assert not caught
        kernel(b, b)
        assert len(caught) == 1
