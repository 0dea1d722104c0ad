"""Every operator equals its NumPy reference, by every implementation, and misuse is explained."""

import inspect

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, run, signed
from loopscope import ops
from loopscope.measure.measuring import Problem, measure_baseline

EXACT = [
    (ops.identity, lambda a: a, [(2, 3)]),
    (lambda x: ops.reshape(x, (4, -1)), lambda a: a.reshape(4, -1), [(2, 3, 4)]),
    (lambda x: ops.reshape(x, (3, 0)), lambda a: a.reshape(3, 0), [(0, 5)]),
    (lambda x: ops.reshape(x, ()), lambda a: a.reshape(()), [(1, 1)]),
    (lambda x: ops.transpose(x, (2, 0, -2)), lambda a: a.transpose(2, 0, 1), [(2, 3, 4)]),
    (ops.transpose, np.transpose, [(2, 3, 4)]),
    (ops.add, np.add, [(2, 1, 4), (3, 1)]),
    (ops.subtract, np.subtract, [(), (3, 2)]),
    (ops.multiply, np.multiply, [(5,), (5,)]),
    (ops.relu, lambda a: np.maximum(a, 0), [(3, 4)]),
    (ops.bias_add, np.add, [(3, 4), (4,)]),
    (ops.bias_add, lambda a, b: a + b[:, None, None], [(2, 3, 4, 5), (3,)]),
    (ops.matmul, np.matmul, [(2, 3), (3, 4)]),
    (ops.matmul, np.matmul, [(5, 1, 2, 3), (6, 3, 4)]),
    (ops.matmul, np.matmul, [(3,), (2, 3, 4)]),
    (ops.matmul, np.matmul, [(3,), (3,)]),
    (lambda x: ops.slice(x, [-1, 1], [-99, 99], [1, 0], [-2, 1]), lambda a: a[1:, ::-2], [(3, 7)]),
    (lambda *x: ops.concat(x, -1), lambda *a: np.hstack(a), [(2, 3), (2, 0), (2, 1), (2, 4)]),
    (lambda x: ops.pad(x, [(5, 4)], mode="reflect"), lambda a: np.pad(a, (5, 4), "reflect"), [(3,)]),
    (lambda x: ops.pad(x, [(1, 0)], -np.inf), lambda a: np.pad(a, (1, 0), constant_values=-np.inf), [(3,)]),
]


@pytest.mark.parametrize(("operator", "in_numpy", "shapes"), EXACT)
def test_operators(operator, in_numpy, shapes, tmp_path):
    inputs, arrays = [ls.placeholder(shape) for shape in shapes], [signed(*s, seed=n) for n, s in enumerate(shapes)]
    s = ls.Schedule(operator(*inputs), inputs=inputs)
    assert_equal(run(s, *arrays), in_numpy(*arrays))
    assert measure_baseline(Problem.of(s._plan.definition, None, None), ls.target(threads=1), repeats=1).correct
    s.save(tmp_path / "s.json")
    assert " = ops." in s.to_python() == ls.load(tmp_path / "s.json").to_python()


def tensor(*shape, dtype="float32"):
    return ls.placeholder(shape, dtype)


def small(*shape):
    return ls.constant(signed(*shape) / 32)


def arguments(name):
    n, image, rows = ls.var("n"), tensor(2, 6, 9, 11), tensor(5, 70)
    bytes_ = tensor(2, 6, 9, 11, dtype="int8")
    channels = [tensor(6) for _ in range(3)] + [ls.constant(np.linspace(0.5, 2, 6, dtype="float32"))]
    steps = tensor(4, 2, 7)
    special = {
        "avg_pool": (tensor(1, 2, 5, 6, 7), 2, 1, 1),
        "avg_pool2d": (image, (3, 2), 2, (1, 0, 1, 1), True, True),
        "batch_norm": (image, *channels),
        "bias_add": (image, tensor(6)),
        "broadcast_to": (tensor(3, 1), (n, 3, 4)),
        "attention": (
            tensor(2, 4, 9, 8),
            tensor(2, 2, 21, 8),
            tensor(2, 2, 21, 19),
            tensor(9, 21, dtype="bool"),
            None,
            True,
        ),
        "conv_transpose": (image, tensor(6, 2, 3, 4), (2, 3), (1, 0, 0, 2), (2, 1), 2, (1, 0)),
        "depth_to_space": (tensor(2, 8, 3, 5), 2),
        "ensure_shape": (tensor(n, 3), (ls.var("m"), 3)),
        "gather_elements": (rows, tensor(4, 90, dtype="int32"), 1),
        "gather_nd": (image, tensor(2, 5, 2, dtype="int8"), 1),
        "grid_sample": (image, tensor(2, 4, 5, 2), "cubic", "reflection"),
        "group_norm": (image, 3, tensor(6), tensor(6)),
        "gru": (steps, tensor(15, 7), small(15, 5), tensor(15), tensor(2, 5), ls.constant(np.int32([2, 4]))),
        "lstm": (
            steps,
            tensor(20, 7),
            small(20, 5),
            tensor(20),
            None,
            None,
            ("sigmoid", "tanh", "tanh"),
            2.0,
            tensor(2, 5),
            tensor(15),
        ),
        "one_hot": (tensor(5, 3, dtype="int8"), 70, 1),
        "resize": (image, (2, 6, 4, 25), "cubic", None, "half_pixel", "floor", -0.5, True),
        "rms_norm": (rows, tensor(70)),
        "rnn": (steps, tensor(5, 7), small(5, 5)),
        "rotary_embedding": (image, tensor(9, 4), tensor(9, 4)),
        "scatter_elements": (rows, tensor(5, 30, dtype="int8"), tensor(5, 30), 1, "prod"),
        "scatter_nd": (tensor(120, 3), tensor(40, 1, dtype="int8"), tensor(40, 3)),
        "space_to_depth": (tensor(2, 3, 4, 6), 2, "CRD"),
        "top_k": (rows, 4),
        "cast": (tensor(9, dtype="int8"), np.float64),
        "clip": (rows, -0.5, 0.25),
        "concat": ([image, tensor(2, 1, 9, 11)], 1),
        "conv": (tensor(2, 4, 30), tensor(4, 1, 3), 2, 1, 1, 4),
        "conv2d": (image, tensor(20, 3, 3, 2), (1, 2), (1, 0, 2, 1), (2, 1), 2),
        "einsum": ("ij,jk,kl->li", tensor(n, 20), tensor(20, 3), tensor(3, 17)),
        "dense": (tensor(n, 20), ls.constant(signed(33, 20)), tensor(33)),
        "gather": (rows, tensor(2, 3, dtype="int32"), 1),
        "layer_norm": (rows, tensor(70), tensor(70)),
        "lrn": (image, 4, 2.0),
        "matmul": (tensor(3, 13, 20), tensor(3, 20, 35)),
        "max_pool": (tensor(2, 3, 20, dtype="int8"), 3, 2, 1, True),
        "max_pool2d": (image, 3, 2, 1),
        "quantize": (image, ls.constant(np.linspace(0.004, 0.02, 6)), -3),
        "dequantize": (tensor(5, 70, dtype="uint8"), tensor(70), tensor(70, dtype="uint8")),
        "requantize": (tensor(5, 70, dtype="int32"), 1.7, 120, "uint8", 1, 4),
        "quantized_conv": (tensor(2, 4, 30, dtype="uint8"), tensor(4, 1, 3, dtype="int8"), 9, 0, 2, 1, 1, 4),
        "quantized_conv2d": (bytes_, tensor(20, 3, 3, 2, dtype="int8"), -7, tensor(20, dtype="int8"), 1, 1, 1, 2),
        "quantized_dense": (tensor(n, 20, dtype="uint8"), ls.constant(signed(33, 20, dtype="int8")), 128, 3),
        "quantized_matmul": (bytes_, tensor(11, 35, dtype="uint8"), *(tensor(k, dtype="int8") for k in (9, 35))),
        "pad": (rows, [(1, 2), (3, 0)], 0, "wrap"),
        "quotient": (tensor(40, dtype="int32"), ls.constant(np.int32(-7))),
        "reshape": (tensor(n, 6), (n, 2, 3)),
        "slice": (tensor(n, 9), [1, 2], [2**31, -1], None, [1, 3]),
        "squeeze": (tensor(3, 1, 4, 1),),
        "tile": (tensor(2, 3), (2, 3)),
        "unsqueeze": (rows, (0, -1)),
        "where": (tensor(5, 1, dtype="bool"), rows, tensor(70)),
    }
    special |= dict.fromkeys(("sum", "mean", "max", "min"), (rows, 1)) | {"prod": (tensor(70, 5), 1)}
    on_bits = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift")
    special |= {
        each: (tensor(70, dtype="int16"), tensor(70, dtype="int16"))[: 2 - (each == "invert")] for each in on_bits
    }
    special["arccosh"] = (ls.constant(np.geomspace(1, 1e30, 70, dtype="float32")),)
    special |= {each: (tensor(40, dtype="bool"),) * (2 - ("not" in each)) for each in ops.__all__ if "logical" in each}
    required = [p for p in inspect.signature(getattr(ops, name)).parameters.values() if p.default is p.empty]
    return special.get(name) or (image, tensor(9, 11))[: len(required)]


@pytest.mark.parametrize("name", ops.__all__)
def test_each_operator_equals_its_reference_by_each_implementation(name):
    result = getattr(ops, name)(*arguments(name))
    table = ls.check_operator(result, ls.target("cpu", threads=2))
    assert table["applies"].any()
    assert "__kernel" in ls.auto_schedule(result, "opencl").source("opencl")
    assert f" = ops.{name}(" in ls.Schedule(result).to_python()


def test_go_to_definition_lands_on_the_definition_and_its_implementations():
    file = inspect.getsourcefile(inspect.unwrap(ops.conv2d))
    assert file.endswith("convolution.py") and "def conv2d" in inspect.getsource(ops.conv2d)
    assert {each.place[0] for each in ops.conv2d._implementations} == {file}


def by_both(result, *arrays):
    """With no steps, and by the rules."""
    return [run(s, *arrays) for s in (ls.Schedule(result), ls.auto_schedule(result))]


@pytest.mark.parametrize(("counting", "expected"), [(True, [1, 3, 2]), (False, [1.5, 3, 4])])
def test_an_average_pool_in_ceil_mode(counting, expected):
    pooled = ops.avg_pool2d(tensor(1, 1, 1, 4), (1, 3), (1, 2), (0, 1), ceil_mode=True, count_include_pad=counting)
    for result in by_both(pooled, np.float32([[[[1, 2, 3, 4]]]])):
        assert result.ravel().tolist() == expected


@pytest.mark.parametrize(("size", "expected"), [(2, [1 / 6, 1 / 7, 3 / 10]), (3, [1 / 6, 2 / 15, 3 / 14])])
def test_lrn_windows_of_even_and_odd_size(size, expected):
    normalized = ops.lrn(tensor(1, 3, 1, 1), size, alpha=size, beta=1, bias=1)
    for result in by_both(normalized, np.float32([1, 2, 3]).reshape(1, 3, 1, 1)):
        assert_equal(result.ravel(), np.float32(expected))


def test_padding_never_wins_a_max_pool():
    for result in by_both(ops.max_pool2d(tensor(1, 1, 2, 2), 3, 1, 1), np.full((1, 1, 2, 2), -5, "float32")):
        assert (result == -5).all()


def test_inner_stages_take_the_name_of_their_call():
    x = tensor(3, 4)
    assert ls.Schedule(ops.softmax(ops.softmax(x))).stages[3:] == [
        "softmax", "softmax_1_max", "softmax_1_exp", "softmax_1_sum", "softmax_1",
    ]  # fmt: skip
    assert ls.Schedule(ops.conv2d(tensor(1, 2, 5, 5), tensor(3, 2, 3, 3), padding=1, name="C")).stages == ["C_pad", "C"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.reshape(x, (5, 5)), "6 elements"),
        (lambda x: ops.reshape(x, (4, -1)), "6 elements"),
        (lambda x: ops.reshape(x, (-1, -1)), "only one extent"),
        (lambda x: ops.transpose(x, (0, 0)), "each axis"),
        (lambda x: ops.add(x, ops.transpose(x)), r"ops.add: cannot broadcast \(2, 3\) with \(3, 2\)"),
        (lambda x: ops.add(x, 1), "takes tensors"),
        (lambda x: ops.matmul(x, x), "as many columns"),
        (lambda x: ops.bias_add(x, x), r"bias of shape \(3,\)"),
        (lambda x: ops.conv2d(x, x), "4 axes"),
        (lambda x: ops.conv2d(tensor(1, 3, 8, 8), tensor(4, 2, 3, 3)), r"\(4, 2, 3, 3\).*\(1, 3, 8, 8\)"),
        (lambda x: ops.conv2d(tensor(1, 4, 8, 8), tensor(3, 2, 3, 3), groups=2), "do not divide"),
        (lambda x: ops.conv2d(tensor(1, 1, 2, 8), tensor(1, 1, 3, 3)), "does not fit"),
        (lambda x: ops.conv2d(tensor(1, 1, 8, 8), tensor(1, 1, 3, 3), stride=0), "stride must be"),
        (lambda x: ops.conv2d(tensor(1, 1, 8, 8), tensor(1, 1, 3, 3), padding=(1, 1, 1)), "padding must be"),
        (lambda x: ops.conv2d(tensor(1, 1, 8, 8), tensor(1, 1, 3, 3), strides=2), "it takes x, w, stride"),
        (lambda x: ops.max_pool2d(tensor(1, 1, 8, 8), 2, 2, 2), "smaller than the window"),
        (lambda x: ops.avg_pool2d(tensor(1, 1, 8, 8), 2, 2, ceil_mode="yes"), "True or False"),
        (lambda x: ops.softmax(x, axis=2), "no axis 2"),
        (lambda x: ops.softmax(tensor(3, dtype="int32")), "ops.cast"),
        (lambda x: ops.sum(x, (0, -2)), "twice"),
        (lambda x: ops.concat([x, tensor(3, 3)], 1), r"\(2, 3\).*\(3, 3\)"),
        (lambda x: ops.concat(x), "a list of tensors"),
        (lambda x: ops.clip(tensor(3, dtype="int8"), 0.5), "cannot hold"),
        (lambda x: ops.clip(x, x), "is an attribute"),
        (lambda x: ops.pad(x, [(1, 1)]), "for each axis"),
        (lambda x: ops.pad(x, [(1, 1)] * 2, 3, "edge"), "no value"),
        (lambda x: ops.sign(tensor(3, dtype="bool")), "has no sign"),
        (lambda x: ops.squeeze(x, 0), "is not 1"),
        (lambda x: ops.lrn(x, 2.5), "whole number"),
        (lambda x: ops.gelu(x, "fast"), "'none' or 'tanh'"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ls.LoopscopeError, match=message):
        call(ls.placeholder((2, 3)))


@pytest.mark.parametrize("n", [0, 2, 9])
def test_a_negative_size_as_a_bound_counts_from_the_end(n):
    x, back = tensor(6), -ls.var("n")
    assert_equal(run(ops.slice(x, [back], [2**31]), signed(6), sizes={"n": n}), signed(6)[-n:])
    assert_equal(run(ops.slice(x, [0], [back]), signed(6), sizes={"n": n}), signed(6)[:-n])
