"""Each of PolyBench's kernels gives what NumPy, SciPy or its plain loops give."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.sparse.csgraph

import loopscope as ls
from loopscope_explorer.programs.polybench import KERNELS

numbers = np.random.default_rng(0)
N, M, K = 19, 13, 10


def given(*shapes):
    return [numbers.random(shape) for shape in shapes]


def positive_definite():
    (root,) = given((N, N))
    return root @ root.T + N * np.eye(N)


def gemver(a, u, v, y, z):
    x = 1.2 * (a := a + u.T @ v).T @ y + z
    return [a, x, 1.5 * a @ x]


def lower(update, c):
    return np.tril(1.5 * update + 1.2 * c) + np.triu(c, 1)


def lu(a):
    order, below, above = scipy.linalg.lu(a)
    assert (order == np.eye(N)).all()
    return below + above - np.eye(N)


def gramschmidt(a):
    q, r = np.linalg.qr(a)
    return [q * np.sign(r.diagonal()), r * np.sign(r.diagonal())[:, None]]


def deriche(image, alpha=0.25):
    e = np.exp(-alpha)
    k, poles = (1 - e) ** 2 / (1 + 2 * alpha * e - np.exp(2 * alpha)), [1, -(2**-alpha), e * e]
    for _ in range(2):
        back = scipy.signal.lfilter([0, k * e * (alpha + 1), -k * e * e], poles, image[:, ::-1])[:, ::-1]
        image = (scipy.signal.lfilter([k, k * e * (alpha - 1)], poles, image) + back).T
    return image


def nussinov(bases):
    t = np.zeros((N, N), "int32")
    for i in reversed(range(N)):
        for j in range(i + 1, N):
            paired = t[i + 1, j - 1] + (i < j - 1 and bases[i] + bases[j] == 3)
            t[i, j] = max(t[i, j - 1], t[i + 1, j], paired, *(t[i, k] + t[k + 1, j] for k in range(i + 1, j)))
    return t


def back_and_forth(update):
    def run(a, b, steps):
        a, b, inside = a.copy(), b.copy(), (slice(1, -1),) * a.ndim
        for old, new in [(a, b), (b, a)] * steps:
            new[inside] = update(old, sum(np.roll(old, by, axis) for axis in range(a.ndim) for by in (-1, 1)))[inside]
        return a

    return run


def seidel(a, steps):
    a = a.copy()
    for _, i, j in np.ndindex(steps, M - 2, M - 2):
        a[i + 1, j + 1] = a[i : i + 3, j : j + 3].mean()
    return a


def fdtd(ex, ey, hz, source):
    ex, ey, hz = ex.copy(), ey.copy(), hz.copy()
    for value in source:
        ey[0] = value
        ey[1:] -= 0.5 * np.diff(hz, axis=0)
        ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
        hz[:-1, :-1] -= 0.7 * (np.diff(ex, axis=1)[:-1] + np.diff(ey, axis=0)[:, :-1])
    return [ex, ey, hz]


def adi(u, steps):
    def solved_down_the_columns(old, side, other):
        known = (1 + 2 * other) * old[1:-1, 1:-1] - other * (old[1:-1, :-2] + old[1:-1, 2:])
        known[[0, -1]] -= side
        matrix = scipy.linalg.toeplitz([1 - 2 * side, side] + [0] * (M - 4))
        return np.pad(np.linalg.solve(matrix, known), 1, constant_values=1)

    u, a, d = u.copy(), -M * M / steps, -M * M / steps / 2
    for _ in range(steps):
        u[1:-1] = solved_down_the_columns(solved_down_the_columns(u, a, d).T, d, a).T[1:-1]
    return u


CASES = {
    "gemm": (given((N, K), (K, M), (N, M)), lambda a, b, c: 1.5 * a @ b + 1.2 * c),
    "gemver": (given((N, N), (2, N), (2, N), N, N), gemver),
    "gesummv": (given((N, N), (N, N), N), lambda a, b, x: 1.5 * a @ x + 1.2 * b @ x),
    "symm": (given((N, N), (N, M), (N, M)), lambda a, b, c: 1.5 * (np.tril(a) + np.tril(a, -1).T) @ b + 1.2 * c),
    "syrk": (given((N, K), (N, N)), lambda a, c: lower(a @ a.T, c)),
    "syr2k": (given((N, K), (N, K), (N, N)), lambda a, b, c: lower(a @ b.T + b @ a.T, c)),
    "trmm": (given((N, N), (N, M)), lambda a, b: 1.5 * (np.tril(a, -1) + np.eye(N)).T @ b),
    "2mm": (given((N, K), (K, M), (M, K), (N, K)), lambda a, b, c, d: 1.5 * a @ b @ c + 1.2 * d),
    "3mm": (given((N, K), (K, M), (M, K), (K, N)), lambda a, b, c, d: a @ b @ c @ d),
    "atax": (given((N, M), M), lambda a, x: a.T @ a @ x),
    "bicg": (given((N, M), M, N), lambda a, p, r: [a @ p, a.T @ r]),
    "doitgen": (given((3, N, M), (M, M)), np.matmul),
    "mvt": (given((N, N), N, N, N, N), lambda a, x1, x2, y1, y2: [x1 + a @ y1, x2 + a.T @ y2]),
    "covariance": (given((N, M)), lambda data: np.cov(data.T)),
    "correlation": (given((N, M)), lambda data: np.corrcoef(data.T)),
    "trisolv": ([positive_definite(), *given(N)], lambda a, b: np.linalg.solve(np.tril(a), b)),
    "lu": ([positive_definite()], lu),
    "ludcmp": ([positive_definite(), *given(N)], np.linalg.solve),
    "cholesky": ([positive_definite()], np.linalg.cholesky),
    "durbin": ([given(N)[0] / N], lambda r: scipy.linalg.solve_toeplitz([1, *r[:-1]], -r)),
    "gramschmidt": (given((N, M)), gramschmidt),
    "deriche": (given((N, M)), deriche),
    "floyd-warshall": ([given((N, N))[0] * (1 - np.eye(N))], scipy.sparse.csgraph.floyd_warshall),
    "nussinov": ([numbers.integers(0, 4, N, "int32")], nussinov),
    "jacobi-1d": ([*given(N, N), 3], back_and_forth(lambda own, near: 0.33333 * (own + near))),
    "jacobi-2d": ([*given((N, N), (N, N)), 3], back_and_forth(lambda own, near: 0.2 * (own + near))),
    "heat-3d": ([*given((K,) * 3, (K,) * 3), 2], back_and_forth(lambda own, near: own + 0.125 * (near - 6 * own))),
    "seidel-2d": ([*given((M, M)), 3], seidel),
    "fdtd-2d": (given((N, M), (N, M), (N, M), 4), fdtd),
    "adi": ([*given((M, M)), 3], adi),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_as_written_and_by_the_rules(name):
    arguments, reference = CASES[name]
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    inputs = [ls.placeholder(each.shape, each.dtype) for each in arrays]
    start, expected = ls.Schedule(KERNELS[name](*inputs, *arguments[len(arrays) :]), inputs), reference(*arguments)
    for schedule in (start, ls.auto_schedule(start)):
        results = schedule.build()(*arrays)
        for result, wanted in zip(results, expected, strict=True) if len(start.outputs) > 1 else [(results, expected)]:
            np.testing.assert_allclose(result, wanted, rtol=1e-9, atol=1e-11, strict=True)


def test_the_manual_lists_all_thirty():
    manual = (Path(__file__).parents[2] / "docs" / "recurrences.md").read_text(encoding="utf-8")
    assert len(KERNELS) == 30 and set(KERNELS) <= set(re.findall(r"`([\w-]+)`", manual))
