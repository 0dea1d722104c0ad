"""The steps that change an algorithm, a layout or an instruction, each against NumPy and among random other steps."""

import random
import shutil
import subprocess

import numpy as np
import pytest

import loopscope as ls
from helpers import assert_equal, require, run
from loopscope import ops
from loopscope.language.intrinsics import DOT_PRODUCTS
from loopscope.ops.convolution import numpy_conv
from loopscope.runtime.compiler import bundled_zig
from loopscope.steps.winograd import TRANSFORMS
from random_programs import random_step

CPU = ls.target("cpu", threads=2)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def whole(seed, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def shuffled(s, seed, most=5):
    choose = random.Random(seed)
    for _ in range(choose.randint(0, most)):
        s = random_step(choose, s, "cpu")
    return s


def error(actual, expected):
    return np.abs(actual - expected).max() / np.abs(expected).mean()


def softmax(x):
    exps = np.exp(x - x.max(-1, keepdims=True))
    return exps / exps.sum(-1, keepdims=True)


def check_winograd(seed):
    choose = random.Random(seed)
    n, channels, filters, padding = (choose.choice(e) for e in ([1, 2], [1, 3, 17], [1, 5, 16], [0, 1, (2, 0, 1, 1)]))
    x, w = normal(seed, n, channels, choose.randint(3, 12), choose.randint(3, 12)), normal(1, filters, channels, 3, 3)
    X = ls.placeholder((*x.shape[:2], ls.var("h"), x.shape[3]) if seed % 3 == 0 else x.shape, name="X")
    s = ls.Schedule(ops.relu(ops.conv2d(X, ls.constant(w), padding=padding, name="C"), "Y"))
    s = s.absorb("Y", "C").winograd("Y", 2) if seed % 2 else s.winograd("C", 4)
    expected = numpy_conv(np.float64(x), w, 1, padding, 1, 1)
    s = shuffled(s, seed)
    assert np.abs(s.build(CPU)(x) - expected.clip(0)).max() < 3e-4 * np.abs(expected).mean()
    return s


def check_online_softmax(seed):
    choose = random.Random(seed)
    queries, keys, causal = choose.randint(1, 20), choose.randint(1, 40), seed % 2 == 1
    q, k, v = normal(seed, 2, 2, queries, 5) * 4, normal(1, 2, 1, keys, 5), normal(2, 2, 1, keys, 7)
    length = ls.var("keys") if seed % 3 == 0 else keys
    Q, K, V = (ls.placeholder(each) for each in (q.shape, (2, 1, length, 5), (2, 1, length, 7)))
    s = ls.Schedule(ops.attention(Q, K, V, causal=causal, name="O"), [Q, K, V])
    s = s.online_softmax("O", block=choose.choice([1, 3, 8, 16, 64]))
    scores = np.float64(q) @ k.swapaxes(2, 3) / 5**0.5
    expected = softmax(np.where(np.tri(queries, keys) > 0, scores, -np.inf) if causal else scores) @ v
    s = shuffled(s, seed)
    assert error(s.build(CPU)(q, k, v), expected) < 1e-4
    return s


def check_narrow(seed):
    choose = random.Random(seed)
    (left, right), depth = (choose.choice(["int8", "uint8"]) for _ in "ab"), choose.choice([1, 7, 16, 35])
    a, b, p, q = whole(seed, left, 5, depth), whole(1, right, depth, 19), whole(2, left, 5), whole(3, right)
    tensors = [ls.placeholder(each.shape, each.dtype) for each in (a, b, p)]
    s = ls.Schedule(ops.quantized_matmul(*tensors, int(q), name="C"), tensors)
    if depth > 1:
        s = s.narrow("C", *choose.choice(DOT_PRODUCTS).dtypes)
    s = shuffled(s, seed)
    assert_equal(s.build(CPU)(a, b, p), (np.int32(a) - p[:, None]) @ (np.int32(b) - q))
    return s


def check_tensorize(seed):
    choose = random.Random(seed)
    dot, depth, columns = DOT_PRODUCTS[seed % len(DOT_PRODUCTS)], choose.choice([8, 13, 32]), choose.choice([32, 37])
    a, b = whole(seed, "uint8", 3, depth), whole(1, "int8", depth, columns)
    b = b.clip(-64, 64) if dot.largest_term else b
    s = tensorized(a, b, dot)
    assert f"ls_intrinsic_{dot.name}(" in s.source(CPU) or dot.vector_bytes > CPU.vector_bytes
    s = shuffled(s, seed)
    assert_equal(s.build(CPU)(*(a, b)[: len(s.inputs)]), np.int32(a) @ np.int32(b))
    return s


def tensorized(a, b, dot):
    A = ls.placeholder(a.shape, a.dtype, "A")
    B = ls.constant(b, "B") if dot.largest_term else ls.placeholder(b.shape, b.dtype, "B")
    s = ls.Schedule(ops.quantized_matmul(A, B, name="C")).narrow("C", *dot.dtypes)
    s = s.split("C", "j", dot.vector_bytes // 4, into=("jo", "j")).split("C", "k", dot.terms, into=("ko", "k"))
    return s.reorder("C", "ko", "j", "k").vectorize("C", "j").tensorize("C", "j", dot.name)


def check_fill_directly(seed):
    """One part is read by another part, one is a sum, one is a constant, and one is read again at the end."""
    choose = random.Random(seed)
    x, axis = np.float32(whole(seed, "int8", *choose.choices([1, 3, 8, 21], k=3))), choose.randrange(3)
    X = ls.placeholder(tuple(map(ls.var, "abc")) if seed % 3 == 0 else x.shape, name="X")
    w, widths = (
        np.float32(whole(1, "int8", x.shape[2], x.shape[2])),
        [tuple(choose.choices(range(3), k=2)) for _ in "abc"],
    )
    A = ops.relu(X, "A")
    parts = [(X, x), (A, x.clip(0)), (ops.negative(A, "B"), -x.clip(0))]
    if seed % 3:
        parts += [(ops.matmul(A, ls.constant(w), "M"), x.clip(0) @ w), (ops.negative(ls.constant(x), "K"), -x)]
    tensors, arrays = zip(parts[1], *choose.choices(parts, k=choose.randint(1, 4)), strict=True)
    P = ops.pad(ops.concat(tensors[::-1], axis, "C"), [(1, 0), *widths[1:]], 7, name="P")
    s = ls.Schedule([ops.negative(P, "Y") if seed % 2 else P, ops.add(A, X, "Z")])
    if seed % 4 == 1:
        order = tuple(choose.sample(range(3), 3))
        s = s.layout("A", order).layout("C", order).layout("P", order)
    s = (s.fill_directly("C") if choose.random() < 0.5 else s.inline("C")).fill_directly("P")
    assert s.stats(dict(zip("abc", x.shape, strict=True)) if seed % 3 == 0 else None).loc["A", "scratch_bytes"] == 0
    s = shuffled(s, seed, 8)
    padded, again = run(s, x)
    expected = np.pad(np.concatenate(arrays[::-1], axis), [(1, 0), *widths[1:]], constant_values=7)
    np.testing.assert_array_equal(padded, -expected if seed % 2 else expected)
    np.testing.assert_array_equal(again, x.clip(0) + x)
    return s


CHECKS = [check_winograd, check_online_softmax, check_narrow, check_tensorize, check_fill_directly]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("check", CHECKS)
def test_the_result_stays_among_random_steps(check, seed):
    check(seed)


def convolution(channels=16, side=12, **options):
    X = ls.placeholder((1, channels, side, side), name="X")
    return ls.Schedule(ops.conv2d(X, ls.constant(normal(0, 16, channels, 3, 3), "W"), name="C", **options))


@pytest.mark.parametrize("channels", [1, 3, 16])
@pytest.mark.parametrize("tile", [2, 4])
def test_winograd_passes_the_check_and_transforms_its_filters_once(channels, tile):
    s = convolution(channels, padding=1).winograd("C", tile)
    assert s.measure(repeats=1).status == "ok"
    assert "# C_filters is made once" in str(s.lower())


def test_the_stated_error_does_not_hide_a_faulty_transform(monkeypatch):
    right = TRANSFORMS[4]
    faulty = right._replace(taps=lambda g: [*right.taps(g)[:-1], g[2] * 1.002])
    monkeypatch.setitem(TRANSFORMS, 4, faulty)
    assert convolution().winograd("C").measure(repeats=1).status == "wrong"


@pytest.mark.parametrize("options", [{"stride": 2}, {"dilation": 2}])
def test_winograd_refuses_other_convolutions(options):
    with pytest.raises(ls.ScheduleError, match="A stride, a dilation or groups"):
        convolution(**options).winograd("C")


def test_a_change_of_algorithm_comes_before_the_steps_on_its_loops():
    with pytest.raises(ls.ScheduleError, match="take this step before those"):
        convolution().split("C", "x", 2).winograd("C")


def attention(length, **options):
    return ls.Schedule(ops.attention(*(ls.placeholder((1, 1, length, 8), name=n) for n in "QKV"), name="O", **options))


def test_online_softmax_stores_no_whole_scores_and_skips_what_a_causal_mask_hides():
    plain, causal = (attention(256, causal=each).online_softmax("O", block=16).stats() for each in (False, True))
    assert plain["scratch_bytes"].sum() < 1000
    assert causal.loc["O_products", "terms"] < 0.55 * plain.loc["O_products", "terms"]


def test_online_softmax_keeps_what_masked_blocks_and_rows_give():
    scores = normal(0, 3, 8)
    scores[0, :4], scores[1] = -np.inf, -np.inf
    X, V, v = ls.placeholder((3, 8)), ls.placeholder((8, 2)), normal(1, 8, 2)
    P = ops.softmax(X)
    for weights, of_no_key in ((P, np.nan), (ls.compute((3, 8), lambda *i: ls.where(P[i] != P[i], 0, P[i])), 0)):
        result = ls.Schedule(ops.matmul(weights, V, "O"), [X, V]).online_softmax("O", block=4).build()(scores, v)
        np.testing.assert_allclose(result[::2], softmax(scores[::2]) @ v, rtol=1e-5)
        np.testing.assert_array_equal(result[1], [of_no_key] * 2)


def test_a_softmax_that_something_else_reads_is_kept():
    x, v, X, V = normal(0, 3, 8), normal(1, 8, 2), ls.placeholder((3, 8)), ls.placeholder((8, 2))
    P = ops.softmax(X)
    result, weights = ls.Schedule([ops.matmul(P, V, "O"), P], [X, V]).online_softmax("O", block=3).build()(x, v)
    assert error(result, softmax(x) @ v) < 1e-5 and error(weights, softmax(x)) < 1e-5


def test_narrow_names_the_range_that_does_not_fit():
    A = ls.placeholder((4, 8), "int32", "A")
    with pytest.raises(ls.ScheduleError, match=r"A\[i, k\] may be anything from -2,147,483,648"):
        ls.Schedule(ops.matmul(A, ls.placeholder((8, 4), "int32"), "C")).narrow("C", "uint8", "int8")


@pytest.mark.parametrize("dot", [each for each in DOT_PRODUCTS if each.largest_term], ids=lambda dot: dot.name)
def test_an_instruction_that_saturates_is_taken_only_where_it_cannot(dot):
    a, b = np.full((3, 8), 255, "uint8"), np.int8([[64, -64] * 16] * 8)
    assert_equal(tensorized(a, b, dot).build(CPU)(a), np.int32(a) @ np.int32(b))
    b[5, 7] = -65
    with pytest.raises(ls.ScheduleError, match=r"(?s)anything from -16,575 to 16,320.*take vpmaddwd"):
        tensorized(a, b, dot)


def own_intrinsic(code="for (int n = 0; n < 4; n++) out[n] = a[n] * 2 + b[n];", feature=None):
    a, b = ls.placeholder((4,), name="a"), ls.placeholder((4,), name="b")
    return ls.intrinsic("twice_plus", ls.compute((4,), lambda i: a[i] * 2 + b[i], name="out"), code, feature)


def four_at_a_time(factor=2):
    X = ls.placeholder((2, 12), name="X")
    return ls.Schedule(ls.compute((12,), lambda i: X[1, 11 - i] + X[0, i] * factor, name="Y")).split("Y", "i", 4)


def test_a_users_intrinsic_runs_where_its_feature_is_and_is_checked():
    assert four_at_a_time().tensorize("Y", "i_inner", own_intrinsic()).measure(repeats=1).status == "ok"
    for feature, status in ((None, "wrong"), ("NO_SUCH_FEATURE", "ok")):
        faulty = own_intrinsic("out = a + b;", feature)
        assert four_at_a_time().tensorize("Y", "i_inner", faulty).measure(repeats=1).status == status


def test_a_mismatch_shows_both_formulas_and_later_steps_cannot_cause_one():
    with pytest.raises(ls.ScheduleError, match=r"(?s)a\[i\] \* 2.0 \+ b\[i\].*Y: for each i_inner < 4.* \* 3.0"):
        four_at_a_time(3).tensorize("Y", "i_inner", own_intrinsic())
    with pytest.raises(ls.ScheduleError, match="would not match"):
        four_at_a_time().tensorize("Y", "i_inner", own_intrinsic()).split("Y", "i_inner", 2)


def test_a_saved_schedule_holds_no_code_of_an_intrinsic(tmp_path):
    four_at_a_time().tensorize("Y", "i_inner", own_intrinsic()).save(path := tmp_path / "s.json")
    text = path.read_text()
    assert "for (int" not in text
    path.write_text(text.replace("twice_plus", "other"))
    with pytest.raises(ls.LoopscopeError, match=r"run its ls\.intrinsic"):
        ls.load(path)


@pytest.mark.parametrize(
    ("formula", "name", "message"),
    [
        (lambda a: ls.compute((4,), lambda i: a[3 - i], name="out"), "f", "read in one place"),
        (lambda a: ls.compute((3,), lambda i: a[i], name="out"), "f", "power of two"),
        (lambda a: ls.compute((4,), lambda i: a[i], name="out"), "f(); g", "not a name in C"),
        (lambda a: ls.compute((4,), lambda i: a[i], name="out"), "sdot", "built in"),
    ],
)
def test_a_bad_intrinsic_is_refused(formula, name, message):
    with pytest.raises(ls.DefinitionError, match=message):
        ls.intrinsic(name, formula(ls.placeholder((4,), name="a")), "out = a;")


@pytest.mark.parametrize("cpu", ["cortex_a53", "cortex_a76"])
def test_sdot_is_exact_under_qemu_and_is_left_out_where_the_processor_lacks_it(cpu, tmp_path):
    require(shutil.which("qemu-aarch64") and bundled_zig(), "qemu and zig")
    a, b = whole(0, "uint8", 3, 22), whole(1, "int8", 22, 10)
    s = tensorized(a, b, next(each for each in DOT_PRODUCTS if each.name == "sdot"))
    s.export(tmp_path, ls.target("cpu", 1, arch="aarch64"), data={"A": a, "B": b})
    compiler = [bundled_zig(), "cc", "-target", "aarch64-linux-musl", "-O2", "-fwrapv"]
    for options in (["-S", "-o", "kernel.s"], ["-c", "-o", "kernel.o"]):
        subprocess.run([*compiler, f"-mcpu={cpu}", *options, "kernel.c"], cwd=tmp_path, check=True)
    assert ("\tsdot\t" in (tmp_path / "kernel.s").read_text()) == (cpu == "cortex_a76")
    subprocess.run([*compiler, "kernel.o", "kernel_check.c", "-o", "check"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["qemu-aarch64", "-cpu", cpu.replace("_", "-"), "check"], cwd=tmp_path, text=True)
    assert "correct" in printed


def images():
    X = ls.placeholder((2, 5, 3, 4), name="X")
    return ls.Schedule(ops.relu(ops.max_pool2d(ops.negative(X, "N"), 2, 1, name="P"), "Y"))


def test_inputs_and_outputs_in_another_layout_keep_their_shapes(tmp_path):
    s, x = (
        images().layout("X", (0, 2, 3, 1)).layout("Y", (3, 1, 0, 2)).layout("N", block=1, size=2),
        normal(0, 2, 5, 3, 4),
    )
    kernel, expected = s.build(), images().build()(x)
    for given in (x, np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)):
        assert_equal(result := kernel(given), expected)
        assert result.transpose(3, 1, 0, 2).flags.c_contiguous
        assert_equal(kernel(given, out=np.empty_like(expected, order="C")), expected)
    assert s.measure(repeats=1).status == "ok"
    s.export(tmp_path)
    assert "X: float32[2, 3, 4, 5]" in (tmp_path / "kernel.h").read_text()
    assert "correct" in subprocess.check_output(["make", "-s", "check"], cwd=tmp_path, text=True)
    assert set(ls.auto_schedule(s).steps) >= set(s.steps[:2])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("N", {"order": (0, 1)}, "each axis of N once"), ("N", {"block": 4}, "4 axes"), ("X", {"block": 1}, "no blocks")],
)
def test_a_bad_layout_is_refused(name, options, message):
    with pytest.raises(ls.ScheduleError, match=message):
        images().layout(name, **options)
