"""One kernel serves all the sizes that a model can take, and refuses the others."""

import numpy as np
import pytest

import loopscope as ls
import loopscope.onnx
from helpers import assert_equal, signed
from loopscope.onnx import backend
from onnx_import.texts import assert_like_onnxruntime, kernel_of, model, normal

ONE, ZERO = np.int64([1]), np.int64([0])


@pytest.mark.parametrize(("first", "second"), [("n", "m"), ("?", "?")])
def test_sizes_with_other_names_or_none_must_agree_at_the_call(first, second, tmp_path):
    added = model(f"(float[{first},3] a, float[{second},3] b) => (float[] y) {{ y = Add(a, b) }}")
    ls.auto_schedule(loopscope.onnx.load(added)).save(tmp_path / "s.json")
    s = ls.load(tmp_path / "s.json")
    for kernel in (s.build(), backend_function(added)):
        assert_equal(kernel(signed(4, 3), signed(4, 3, seed=1)), signed(4, 3) + signed(4, 3, seed=1))
        for a, b in ((4, 5), (5, 4)):
            with pytest.raises(ls.ArgumentError, match=rf"must be equal, but .* is {a} \(from a\), .* {b} \(from b\)"):
                kernel(signed(a, 3), signed(b, 3))
    assert "ops.ensure_shape(" in s.to_python()


def backend_function(network):
    prepared = backend.prepare(network)
    return lambda *arrays: prepared.run(list(arrays))[0]


def test_a_weight_that_is_also_an_input_is_its_default(tmp_path):
    text = """(float[3,3] w, float[2,3] x, int64[1] s) => (float[] y) {
        t = Transpose(w)  p = MatMul(x, t)  y = Reshape(p, s)
    }"""
    network, x, other = model(text, w=signed(3, 3), s=np.int64([6])), signed(2, 3, seed=1), signed(3, 3, seed=2)
    ls.auto_schedule(loopscope.onnx.load(network)).save(tmp_path / "s.json")
    kernel, prepared = ls.load(tmp_path / "s.json").build(), backend.prepare(network)
    for result in (kernel(x, w=other), kernel(x, other), prepared.run({"x": x, "w": other}).y):
        assert_equal(result, (x @ other.T).ravel())
    for result in (kernel(x), prepared.run([x]).y):
        assert_equal(result, (x @ signed(3, 3).T).ravel())
    assert_equal(kernel_of(network, values={"w": other})(x), (x @ other.T).ravel())
    with pytest.raises(ls.ArgumentError, match="w must have its default's shape"):
        kernel(x, w=other[:2])


def test_a_table_that_is_sliced_to_a_named_length():
    text = "(float[n,2] x) => (float[] y) { s = Shape <end=1> (x)  rows = Slice(table, zero, s)  y = Add(x, rows) }"
    kernel = kernel_of(model(text, table=signed(4, 2), zero=ZERO))
    for n in range(5):
        assert_equal(kernel(signed(n, 2, seed=1)), signed(n, 2, seed=1) + signed(4, 2)[:n])
    with pytest.raises(ls.ArgumentError, match=r"must be equal, but n is 5 \(from x\)"):
        kernel(signed(5, 2))


IMAGES = {
    "skip connection": "p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x)  u = ConvTranspose <strides=[2,2]> (p, w)"
    "  y = Concat <axis=1> (x, u)",
    "same padding": 'c = Conv <strides=[2,3], auto_pad="SAME_UPPER"> (x, w3)'
    '  y = MaxPool <kernel_shape=[3,2], strides=[2,2], auto_pad="SAME_LOWER"> (c)',
    "scaled through floats": "s = Shape(x)  f = Cast <to=1> (s)  g = Mul(f, scales)  r = Floor(g)  t = Cast <to=7> (r)"
    '  y = Resize <mode="cubic"> (x, , , t)',
    "by scales": 'y = Resize <mode="linear", coordinate_transformation_mode="align_corners"> (x, , scales)',
    "windows": "s = Shape <start=2, end=3> (x)  h = Div(s, two)  t = Concat <axis=0> (rest, h, two, zero)"
    "  e = Shape <start=3> (x)  u = Concat <axis=0> (rest, h, two, e)  r = Reshape(x, u)  y = ReduceMax <axes=[2]> (r)",
    "padded to a multiple": "s = Shape(x)  m = Mod(s, four)  d = Sub(four, m)  z = Mul(s, zero)"
    "  p = Concat <axis=0> (z, d)  y = Pad(x, p)",
}


@pytest.mark.parametrize("name", IMAGES)
def test_images_of_any_size(name):
    weights = {"w": normal(2, 2, 2, 2), "w3": normal(2, 2, 3, 3), "scales": np.float32([1, 1, 1.5, 0.7])}
    weights |= {"two": ONE * 2, "four": ONE * 4, "rest": -ONE, "zero": ZERO}
    network = model(f"(float[n,2,h,w_] x) => (float[] y) {{ {IMAGES[name]} }}", **weights)
    kernel = kernel_of(network)
    for shape in ((1, 2, 6, 10), (2, 2, 12, 4)):
        assert_like_onnxruntime(network, kernel, x=normal(*shape))
    if name in ("skip connection", "windows"):
        with pytest.raises(ls.ArgumentError, match=r"h is 7 \(from x\)"):
            kernel(normal(1, 2, 7, 10))
    else:
        assert_like_onnxruntime(network, kernel, x=normal(1, 2, 7, 9))


def test_a_decoder_runs_token_by_token_with_a_mask_of_its_own_length():
    text = """(float[1,2,new,8] q, float[1,2,past,8] cache, bool[1,1,new,total] mask) => (float[] y, float[] longer) {
        longer = Concat <axis=2> (cache, q)  turned = Transpose <perm=[0,1,3,2]> (longer)  s = MatMul(q, turned)
        masked = Where(mask, s, low)  p = Softmax(masked)  y = MatMul(p, longer)
    }"""
    network, cache = model(text, low=np.float32(-1e9)), normal(1, 2, 0, 8)
    s = ls.auto_schedule(loopscope.onnx.load(network))  # it has to find sizes at which the lengths agree
    kernel = s.build()
    for step, new in enumerate((3, 1, 1)):
        past = cache.shape[2]
        given = {
            "q": normal(1, 2, new, 8, seed=step),
            "cache": cache,
            "mask": np.tri(new, past + new, past, bool)[None, None],
        }
        assert_like_onnxruntime(network, kernel, **given)
        cache = kernel(**given)[1]
    assert cache.shape == (1, 2, 5, 8)


def test_an_if_on_the_sizes_takes_the_usual_branch_and_refuses_the_other():
    text = """(float[2,n] x) => (float[] y) {
        s = Shape <start=1> (x)  c = Equal(s, one)
        y = If (c) <then_branch = a () => (float[2] t) { t = Squeeze(x, one) },
                    else_branch = b () => (float[2,n] e) { e = Neg(x) }>
    }"""
    kernel = kernel_of(model(text, one=ONE))
    assert_equal(kernel(signed(2, 3)), -signed(2, 3))
    with pytest.raises(ls.ArgumentError, match=r"n is 1 \(from x\)"):
        kernel(signed(2, 1))
