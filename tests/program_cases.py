"""The bundled programs at small sizes, each with inputs and with its result by plain NumPy or SciPy."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.sparse.csgraph

import loopscope as ls
from loopscope_explorer.programs import algebra, binning, stencils, tables


class ProgramCase(NamedTuple):
    tensor: ls.Tensor
    data: dict
    expected: np.ndarray

    def check(self, schedule, target="cpu"):
        result = schedule.build(target)(**self.data)
        assert result.dtype == self.tensor.dtype
        np.testing.assert_allclose(result, self.expected, rtol=2e-5, atol=2e-5)


def uniform(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def whole(limit, dtype, *shape):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)


def jacobi():
    a = uniform(19, 19)
    u = a.copy()
    for _ in range(7):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return ProgramCase(stencils.jacobi(19, 7), {"A": a}, u)


def gauss_seidel():
    a = uniform(13, 13)
    u = a.copy()
    for _, i, j in np.ndindex(5, 11, 11):
        u[i + 1, j + 1] = (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2]) / 4
    return ProgramCase(stencils.gauss_seidel(13, 5), {"A": a}, u)


def integral_image():
    image = whole(256, "int32", 21, 35)
    return ProgramCase(stencils.integral_image(21, 35), {"image": image}, image.cumsum(0).cumsum(1))


def recursive_blur():
    image = result = uniform(18, 27)
    for axis, way in [(0, 1), (0, -1), (1, 1), (1, -1)]:
        lines = np.moveaxis(result, axis, 0)[::way]
        swept = scipy.signal.lfilter([0.25], [1, -0.75], lines, axis=0, zi=0.75 * lines[:1])[0]
        result = np.moveaxis(swept[::way], 0, axis)
    return ProgramCase(stencils.recursive_blur(18, 27), {"image": image}, result)


def lower_gram():
    a = uniform(37, 11)
    return ProgramCase(algebra.lower_gram(37, 11), {"A": a}, np.tril(a @ a.T))


def triangular_product():
    lower, b = uniform(21, 21), uniform(21, 19)
    return ProgramCase(algebra.triangular_product(21, 19), {"L": lower, "B": b}, np.tril(lower) @ b)


def cholesky():
    root = uniform(18, 18)
    a = root @ root.T + 18 * np.eye(18, dtype="float32")
    return ProgramCase(algebra.cholesky(18), {"A": a}, np.linalg.cholesky(a))


def csr_product():
    dense, x = uniform(29, 40), uniform(40)
    matrix = scipy.sparse.csr_array(dense * (dense > 0.6) * (np.arange(29) % 7 > 0)[:, None])
    data = {"values": matrix.data, "x": x, "column": matrix.indices, "starts": matrix.indptr}
    return ProgramCase(algebra.csr_product(29, 40, matrix.nnz), data, matrix @ x)


def floyd_warshall():
    w = (uniform(17, 17) + 0.01) * (1 - np.eye(17, dtype="float32"))
    return ProgramCase(tables.floyd_warshall(17), {"W": w}, scipy.sparse.csgraph.floyd_warshall(w))


def smith_waterman():
    a, b, h = whole(4, "uint8", 23), whole(4, "uint8", 31), np.zeros((24, 32), int)
    for i, j in np.ndindex(23, 31):
        h[i + 1, j + 1] = max(0, h[i, j] + (2 if a[i] == b[j] else -1), h[i, j + 1] - 1, h[i + 1, j] - 1)
    return ProgramCase(tables.smith_waterman(23, 31), {"a": a, "b": b}, h.max())


def lstm():
    x, w, bias, r = (uniform(*shape) - 0.5 for shape in [(6, 5), (4, 5, 18), (4, 18), (4, 18, 18)])
    h, c, outputs = np.zeros(18), np.zeros(18), []
    for row in x:
        i, f, g, o = row @ w + bias + h @ r
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        outputs.append(h := np.tanh(c) / (1 + np.exp(-o)))
    return ProgramCase(tables.lstm(6, 5, 18), {"X": x, "W": w, "bias": bias, "R": r}, np.array(outputs))


def histogram():
    image = whole(256, "uint8", 37, 41)
    return ProgramCase(binning.histogram(37, 41), {"image": image}, np.bincount(image.ravel(), minlength=256))


def equalised():
    image = whole(90, "uint8", 37, 41) + 60
    darker = np.bincount(image.ravel(), minlength=256).cumsum()
    return ProgramCase(binning.equalised(37, 41), {"image": image}, (darker * 255 // image.size)[image])


def bilateral_grid():
    image, grid = uniform(21, 26), np.zeros((2, 8, 9, 14))
    y, x = np.indices(image.shape)
    for plane, values in zip(grid, (image, 1), strict=True):
        np.add.at(plane, ((y + 4) // 8, (x + 4) // 8, (image * 10 + 0.5).astype(int)), values)
    for axis in (1, 2, 3):
        grid = scipy.ndimage.convolve1d(grid, [1, 2, 1], axis, mode="constant")
    total, weight = (scipy.ndimage.map_coordinates(each, [y / 8, x / 8, image * 10], order=1) for each in grid)
    return ProgramCase(binning.bilateral_grid(21, 26), {"image": image}, total / weight)


def k_means_step():
    x, centres = uniform(70, 3), np.vstack([uniform(4, 3), np.full((1, 3), 9, "float32")])
    nearest = ((x[:, None] - centres) ** 2).sum(-1).argmin(1)
    moved = [x[nearest == c].mean(0) if c in nearest else centres[c] for c in range(5)]
    return ProgramCase(binning.k_means_step(70, 5, 3), {"X": x, "centres": centres}, np.array(moved))


CASES = [
    jacobi, gauss_seidel, integral_image, recursive_blur, lower_gram, triangular_product, cholesky, csr_product,
    floyd_warshall, smith_waterman, lstm, histogram, equalised, bilateral_grid, k_means_step,
]  # fmt: skip
