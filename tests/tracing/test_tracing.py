"""A traced function gives what the function itself gives, or says which line it cannot follow."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import loopscope as ls
from loopscope import ops
from loopscope.tracing.calls import followed_names
from loopscope.tracing.elementwise import _COMPARISONS, _UFUNCS
from loopscope_explorer import explore
from loopscope_explorer.panels import code, notices
from loopscope_explorer.programs.numpy_functions import layer_norm_gelu, rotary_embedding

numbers = np.random.default_rng(0)
X, Y = numbers.standard_normal((2, 6, 8)).astype("float32")
CUBE, ROW = numbers.standard_normal((3, 4, 5)).astype("float32"), numbers.standard_normal(8).astype("float32")
BYTES, PLACES = numbers.integers(0, 256, (6, 8)).astype("uint8"), numbers.integers(-6, 6, (3, 2)).astype("int32")


def check(function, *arguments, schedule=ls.Schedule, tolerance=2e-5):
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    results = schedule(ls.trace(function, *arguments)).build()(*(a for a in arguments if isinstance(a, np.ndarray)))
    pairs = ((each if isinstance(each, tuple | list) else [each]) for each in (results, expected))
    for number, (result, wanted) in enumerate(zip(*pairs, strict=True)):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), number
        close = 4e-3 if wanted.dtype == "float16" else tolerance if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, wanted, rtol=close, atol=close / 10, err_msg=f"result {number}")


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8", "bool"])
def test_every_ufunc_has_numpys_values_and_dtype(dtype):
    special = [0, -0.0, 1e-7, -1e-7, 0.5, -2.5, 3, 40, np.inf, -np.inf, np.nan]
    values = np.array(special if dtype == "float32" else [0, 1, 2, 3, 7, -1 if dtype == "int32" else 5], dtype)
    column, row = values[:, None], np.abs(values) if dtype == "int32" else values

    def takes(ufunc):
        try:
            ufunc(*[row] * ufunc.nin)
        except TypeError:
            return False
        return ufunc is not np.reciprocal or dtype == "float32"

    with np.errstate(all="ignore"):
        ufuncs = list(filter(takes, (getattr(np, name) for name in (*_UFUNCS, *_COMPARISONS))))
    check(lambda a, b: [ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs], column, row)


# fmt: off
FAMILIES = {
    "promotion": (lambda x, u: [
        x * 2, x * np.float64(2), u + 1, u * 0.5, u / 2, u < 300, u + x, (u > 9) + 1, 2**x, x**2, x**0.5, -u, u // 3,
        x + np.arange(8), np.add(u, u, dtype="int32"), x.view("int32") >> 23, scipy.special.erf(x), x + [1, 2] * 4,
        scipy.special.expit(x), np.where(x > 0, u, 0), np.where(u, 1.0, 0), np.clip(x, -1, x.mean()), u.clip(-5, 99),
        x.round(1), np.clip(u, None, 300), np.full_like(x, 3, shape=(2,)), np.ones_like(u), np.subtract.outer(x[0], u),
    ], X, BYTES),
    "slices": (lambda c: [
        c[1], c[-1, ::2], c[..., ::-1], c[:, None, 1:3], c[0, 1, 2], c[2:0:-1, :, 4], c[5:], c[1:, 1:][0, ::-2], *c[0],
    ], CUBE),
    "index arrays": (lambda x, p, c: [
        x[p], x[:, p], x[p, p], x[[0, 2], 1:], c[p % 3, :, p % 5], c[0, :, [1, 2]], c[:, p % 4, 1],
        x.take(p, axis=1), np.take_along_axis(x, x.argmax(1, keepdims=True), 1), x[np.arange(6), x.argmin(1)],
    ], X, PLACES, CUBE),
    "shapes": (lambda c: [
        c.reshape(6, -1), c.T, c.transpose(1, 0, 2).reshape(-1), c.swapaxes(0, 2), np.moveaxis(c, 0, -1), c.mT,
        c[:1].squeeze(), np.expand_dims(c, (0, 2)), np.broadcast_to(c[0, :, :1], (2, 4, 3)), np.flip(c, 1), c.flatten(),
        np.roll(c, 2, 1), np.roll(c, (1, -7), (0, 2)), np.roll(c, -7),
        np.tile(c[0], (2, 1, 2)), c.repeat(2, 1), *np.split(c, 2, 1), np.diff(c, 2),
        np.tril(c, 1), np.triu(c[0]), c.diagonal(1, 1, 2), np.lib.stride_tricks.sliding_window_view(c, (2, 3), (1, 2)),
    ], CUBE),
    "joining": (lambda x, u: [
        np.concatenate([x, u, x[:0]]), np.concatenate((x, np.ones((6, 1), "float32")), axis=-1), np.stack([x, -x], 1),
        np.hstack([x, x]), np.vstack([x[0], x]), np.pad(u, 1), np.pad(x, ((0, 2), (1, 0)), constant_values=7),
        *(np.pad(x, (2, 9), mode) for mode in ("edge", "reflect", "symmetric", "wrap")),
    ], X, BYTES),
    "reductions": (lambda c, u: [
        c.sum(), c.sum((0, 2), keepdims=True), u.sum(1), (u > 99).sum(), c.prod(0), c.max(-1), np.amin(u), u.mean(0),
        c.var(1), c.std(ddof=1), (c > 1).any(1), np.all(u, axis=0), c.argmax(), u.argmin(0), np.count_nonzero(u > 9, 1),
        np.linalg.norm(c, axis=1), np.linalg.norm(c[0, 0], 1), np.add.reduce(u), np.maximum.reduce(c, 1), c[0].trace(),
    ], CUBE, BYTES),
    "running sums": (lambda c, u: [
        c.cumsum(1), np.cumsum(u), u.cumsum(0).cumsum(1), c.cumprod(-1), np.maximum.accumulate(c), np.add.accumulate(u),
        c[::-1].cumsum(0)[::-1], np.bincount(u.ravel(), minlength=256), np.bincount(u[0], c[:2, :, 0].ravel(), 300),
    ], CUBE, BYTES),
    "products": (lambda x, y, c: [
        x @ y.T, x @ ROW, ROW[:6] @ y, x.dot(y.T), np.dot(c, c.mT), np.outer(x[0], y[1]), np.inner(x, y),
        np.tensordot(c, c, ([0, 2], [0, 2])), np.einsum("ij,kj,kl", x, y, y), np.einsum("...i,...i", c, c),
    ], X, Y, CUBE),
}
# fmt: on


@pytest.mark.parametrize("name", FAMILIES)
def test_calls_as_people_write_them(name):
    check(*FAMILIES[name])


def jacobi(a, steps):
    u = a.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return u


def changes_in_place(x, places):
    y = x * 2
    view, copied, scalar, alias = y[1:, ::-2], y.copy(), y[1, 7], y
    total = before = x.sum()
    total += 1
    y += 1
    y[0] *= x[1]
    view.T[1:3] = 7
    y[y < 0] = 0
    y[2, 1::3], y[3, 0] = x[0, :3], scalar
    np.exp(y[4], out=y[5])
    counts = np.zeros_like(x, "int32", shape=6)
    np.add.at(counts, places, 1)
    np.maximum.at(copied, places[0], x[:2])
    return y, view, copied, scalar, alias, total, before, counts


@pytest.mark.parametrize("schedule", [ls.Schedule, ls.auto_schedule])
def test_whole_programs(schedule):
    check(jacobi, X, 3, schedule=schedule)
    check(changes_in_place, X, PLACES, schedule=schedule)
    check(layer_norm_gelu, X, ROW, ROW[::-1].copy(), schedule=schedule)
    check(rotary_embedding, X, schedule=schedule)


def test_inputs_keep_the_parameters_names_and_order():
    def margin(cost, price, unused, *, tax):
        profit = price - cost
        return profit * (1 - tax)

    s = ls.Schedule(ls.trace(margin, ROW, ROW, X, tax=0.5))
    assert [each.name for each in s.inputs] == ["cost", "price", "unused"]
    assert s.stages == ["profit", "result"]
    assert s.build()(ROW * 0 + 1, ROW * 0 + 11, X).tolist() == [5] * 8


def test_each_stage_keeps_its_line_through_a_file_and_a_script(tmp_path):
    ls.Schedule(ls.trace(jacobi, X, 1)).save(tmp_path / "s.json")
    s = ls.load(tmp_path / "s.json")
    assert all(re.fullmatch(r"line \d+: u\[1:-1, 1:-1\] = .* / 4", each.origin) for each in s.definition.computed)
    assert f"# {s.outputs[0].origin}" in s.to_python()


def accumulates_in_an_ordinary_array(x):
    total = np.zeros(8)
    total += x[0]
    return total


def fills_an_ordinary_array(x):
    out = np.zeros(8)
    out[0] = x[0, 0]
    return out


def changes_its_input(x):
    x -= 1
    return x


def changes_what_was_reshaped(x):
    y = x + 1
    flat = y.reshape(-1)
    y[0] = 0
    return flat * 2


@pytest.mark.parametrize(
    ("function", "line", "cause"),
    [
        (lambda x: np.sort(x), "np.sort(x)", "cannot follow np.sort"),
        (lambda x: np.fft.fft(x), "np.fft.fft(x)", "cannot follow np.fft.fft"),
        (lambda x: np.arcsin(x), "np.arcsin(x)", "cannot follow np.arcsin"),
        (lambda x: x.sum(where=x > 0), "x.sum(where", "this use of np.sum"),
        (lambda x: x.tolist(), "x.tolist()", "array's .tolist"),
        (lambda x: x if x[0, 0] > 0 else -x, "x if", "np.where in place of if"),
        (lambda x: x[x > 0], "x[x > 0]", "depends on the values"),
        (lambda x: x * float(x[0, 0]), "float(", "Python number"),
        (lambda x: np.asarray(x) + 1, "np.asarray(x)", "Leave np.asarray out"),
        (lambda x: ROW[x.argmax(1)], "ROW[", "pass the table as an argument"),
        (lambda x: scipy.special.softmax(x), "softmax", "needs an array's values"),
        (lambda x: x @ x, "x @ x", "as many columns"),
        (lambda x: x + 1j, "1j", "complex128"),
        (accumulates_in_an_ordinary_array, "total += x[0]", "np.zeros_like"),
        (fills_an_ordinary_array, "out[0] = x[0, 0]", "Python number"),
        (changes_its_input, "x -= 1", "x = x.copy()"),
        (changes_what_was_reshaped, "return flat * 2", "reshaped"),
    ],
)
def test_what_cannot_be_followed_is_named_with_its_line(function, line, cause):
    with pytest.raises(ls.DefinitionError) as refusal:
        ls.trace(function, X)
    first, rest = str(refusal.value).split("\n", 1)
    assert re.match(r"line \d+: ", first) and line in first
    assert cause in rest


def test_bad_calls_of_trace():
    for arguments, cause in [((X,), "a function first"), ((jacobi, X), "steps"), ((lambda x: 3, X), "returns 3")]:
        with pytest.raises(ls.DefinitionError, match=cause):
            ls.trace(*arguments)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ii", [(4, 4)]),
        ("ii->i", [(4, 4)]),
        ("ba", [(2, 3)]),
        ("i,j", [(2,), (3,)]),
        ("...ij, ...jk -> ...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl,l->i", [(9, 8), (8, 7), (7, 6), (6,)]),
        ("ij,ij,->", [(3, 1), (3, 4), ()]),
    ],
)
def test_einsum(subscripts, shapes):
    arrays = [numbers.integers(-3, 4, shape).astype("float32") for shape in shapes]
    inputs = [ls.placeholder(shape) for shape in shapes]
    result = ls.Schedule(ops.einsum(subscripts, *inputs), inputs).build()(*arrays)
    np.testing.assert_array_equal(result, np.einsum(subscripts, *arrays), strict=True)


def test_einsum_multiplies_in_a_cheap_order():
    a, b, v = ls.placeholder((100, 100)), ls.placeholder((100, 100)), ls.placeholder((100,))
    assert [each.shape for each in ls.Schedule(ops.einsum("ij,jk,k", a, b, v)).definition.computed] == [(100,)] * 2


@pytest.mark.parametrize(
    ("subscripts", "cause"),
    [("ij", "names 1 operands"), ("ij,jk", "length 3, but 2"), ("i,jk", "a letter for each"), ("ij,ij->k", "result")],
)
def test_einsum_refuses(subscripts, cause):
    with pytest.raises(ls.DefinitionError, match=cause):
        ops.einsum(subscripts, ls.placeholder((2, 3)), ls.placeholder((2, 3)))


def test_the_explorer_times_the_function_as_the_baseline():
    explorer = explore(jacobi, data={"steps": 2, "a": X})
    assert explorer.wait()
    assert explorer.timings["correct"].all() and "jacobi" in explorer.timings.to_string()
    assert any("u[1:-1, 1:-1] =" in line.get("origin", "") for line in code.view(explorer.workbench)["lines"])
    explorer.close()
    with pytest.raises(ls.ArgumentError, match="needs data="):
        explore(jacobi)


def test_the_explorer_says_when_the_function_gives_something_else():
    explorer = explore(lambda x: x + numbers.random(8), data={"x": X})
    assert explorer.wait()
    (trouble,) = notices.view(explorer.workbench)["troubles"]
    assert trouble["error"] and "do not compute what the function does" in trouble["text"]
    explorer.close()


def test_the_manual_lists_every_function_that_is_followed():
    listed = set(re.findall(r"[\w.]+", (Path(__file__).parents[2] / "docs" / "tracing.md").read_text(encoding="utf-8")))
    names = {name.rpartition(".")[2] for name in followed_names() if "." in name}
    assert names - {word.rpartition(".")[2] for word in listed} == set()
