"""Small kernels that no library has, each as a formula and as the plain C loop that a programmer would write for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import loopscope as ls


class Loop(NamedTuple):
    """The `c` is a function's body. It reads the tensor's inputs by their names, and fills `result`."""

    title: str
    tensor: ls.Tensor
    c: str


def _within(index: Any, length: int) -> Any:
    return ls.maximum(ls.minimum(index, length - 1), 0)


def colour_blur(rows: int = 720, columns: int = 1280) -> Loop:
    image, row = ls.placeholder((rows, columns, 3), "uint8", "image"), columns * 3

    def down(y: Any, x: Any, c: Any) -> Any:
        above, here, below = (image[_within(at, rows), x, c].astype("int16") for at in (y - 1, y, y + 1))
        return above + here + below

    def across(y: Any, x: Any, c: Any) -> Any:
        left, here, right = (sums[y, _within(at, columns), c] for at in (x - 1, x, x + 1))
        return ((left + here + right) // 9).astype("uint8")

    sums = ls.compute(image.shape, down, "sums")
    c = f"""
        int16_t padded[{row} + 6], *sums = padded + 3;
        for (int y = 0; y < {rows}; y++) {{
            const uint8_t *here = image + y * {row};
            const uint8_t *above = y > 0 ? here - {row} : here, *below = y < {rows} - 1 ? here + {row} : here;
            for (int n = 0; n < {row}; n++) sums[n] = above[n] + here[n] + below[n];
            for (int c = 0; c < 3; c++) {{ sums[c - 3] = sums[c]; sums[{row} + c] = sums[{row} - 3 + c]; }}
            for (int n = 0; n < {row}; n++) result[y * {row} + n] = (sums[n - 3] + sums[n] + sums[n + 3]) / 9;
        }}"""
    return Loop(f"3×3 blur of a {columns}×{rows} RGB image", ls.compute(image.shape, across), c)


def enlargement(rows: int = 600, columns: int = 800) -> Loop:
    image, shape = ls.placeholder((rows, columns), name="image"), (rows * 3 // 2, columns * 3 // 2)

    def between(read: Callable[[Any], Any], place: Any, length: int) -> Any:
        first, share = place * 2 // 3, (place * 2 % 3).astype("float32") / 3
        return read(first) * (1 - share) + read(_within(first + 1, length)) * share

    tensor = ls.compute(shape, lambda y, x: between(lambda i: between(lambda j: image[i, j], x, columns), y, rows))
    c = f"""
        for (int y = 0; y < {shape[0]}; y++) {{
            const float *upper = image + y * 2 / 3 * {columns}, down = y * 2 % 3 / 3.0f;
            const float *lower = y * 2 / 3 < {rows} - 1 ? upper + {columns} : upper;
            for (int x = 0; x < {shape[1]}; x++) {{
                const int first = x * 2 / 3, next = first < {columns} - 1 ? first + 1 : first;
                const float share = x * 2 % 3 / 3.0f;
                result[y * {shape[1]} + x] = (upper[first] * (1 - share) + upper[next] * share) * (1 - down)
                    + (lower[first] * (1 - share) + lower[next] * share) * down;
            }}
        }}"""
    return Loop(f"bilinear enlargement of {columns}×{rows} by half", tensor, c)


def nibbles_times_vector(n: int = 2048) -> Loop:
    packed, x, k = ls.placeholder((n, n // 2), "uint8", "packed"), ls.placeholder((n,), name="x"), ls.reduce_axis(n)

    def row(i: Any) -> Any:
        nibble = (packed[i, k // 2] >> 4 * (k % 2)) & 15
        return ls.sum((nibble.astype("float32") - 8) * x[k], axis=k)

    c = f"""
        for (int i = 0; i < {n}; i++) {{
            float total = 0;
            for (int k = 0; k < {n // 2}; k++) {{
                const int pair = packed[i * {n // 2} + k];
                total += ((pair & 15) - 8) * x[2 * k] + ((pair >> 4) - 8) * x[2 * k + 1];
            }}
            result[i] = total;
        }}"""
    return Loop(f"int4 matrix {n}² times a vector", ls.compute((n,), row), c)


def _sums(loops: dict[str, int], terms: int, total: str, term: str) -> str:
    """Nested loops that fill the result in order, each element with a sum over `k`."""
    heads = " ".join(f"for (int {name} = 0; {name} < {count}; {name}++)" for name, count in loops.items())
    return f"{heads} {{ {total} total = 0; for (int k = 0; k < {terms}; k++) total += {term}; *result++ = total; }}"


def bytes_times_vector(n: int = 2048) -> Loop:
    w, x, k = ls.placeholder((n, n), "int8", "w"), ls.placeholder((n,), "int8", "x"), ls.reduce_axis(n)
    tensor = ls.compute((n,), lambda i: ls.sum(w[i, k].astype("int32") * x[k].astype("int32"), axis=k))
    return Loop(f"int8 matrix {n}² times a vector", tensor, _sums({"i": n}, n, "int", f"w[i * {n} + k] * x[k]"))


def gram(n: int = 512) -> Loop:
    a, k = ls.placeholder((n, n), name="a"), ls.reduce_axis(n)
    c = _sums({"i": n, "j": n}, n, "float", f"a[i * {n} + k] * a[j * {n} + k]")
    return Loop(f"A·Aᵀ, {n}²", ls.compute((n, n), lambda i, j: ls.sum(a[i, k] * a[j, k], axis=k)), c)


def tiny_products(count: int = 2000) -> Loop:
    (a, b), k = (ls.placeholder((count, 8, 8), name=each) for each in "ab"), ls.reduce_axis(8)
    tensor = ls.compute(a.shape, lambda m, i, j: ls.sum(a[m, i, k] * b[m, k, j], axis=k))
    c = _sums({"m": count, "i": 8, "j": 8}, 8, "float", "a[(m * 8 + i) * 8 + k] * b[(m * 8 + k) * 8 + j]")
    return Loop(f"{count:,} products of 8×8", tensor, c)


def forces(count: int = 1500) -> Loop:
    """The C loop divides once for each pair, and the formula once for each of the three directions."""
    place, other = ls.placeholder((count, 3), name="place"), ls.reduce_axis(count)

    def pull(i: Any, axis: Any) -> Any:
        dx, dy, dz = (place[other, each] - place[i, each] for each in range(3))
        square = dx * dx + dy * dy + dz * dz + 0.01
        return ls.sum((place[other, axis] - place[i, axis]) / (square * ls.sqrt(square)), axis=other)

    c = f"""
        for (const float *own = place; own < place + {count} * 3; own += 3, result += 3) {{
            float fx = 0, fy = 0, fz = 0;
            for (int j = 0; j < {count}; j++) {{
                const float dx = place[j * 3] - own[0], dy = place[j * 3 + 1] - own[1], dz = place[j * 3 + 2] - own[2];
                const float square = dx * dx + dy * dy + dz * dz + 0.01f;
                const float scale = 1 / (square * __builtin_sqrtf(square));
                fx += dx * scale; fy += dy * scale; fz += dz * scale;
            }}
            result[0] = fx; result[1] = fy; result[2] = fz;
        }}"""
    return Loop(f"forces among {count:,} bodies", ls.compute(place.shape, pull), c)


def two_stencils(n: int = 100) -> Loop:
    def averaged(cube: ls.Tensor) -> ls.Tensor:
        def element(*place: Any) -> Any:
            faces = ([at + 1 + step * (own == axis) for own, at in enumerate(place)] for axis, step in directions)
            first, *others = (cube[each] for each in faces)
            return sum(others, first) * 0.125

        return ls.compute([each - 2 for each in cube.shape], element, loops=["i", "j", "k"])

    def in_c(source: str, target: str, side: int) -> str:
        heads = " ".join(f"for (int {name} = 1; {name} < {side - 1}; {name}++)" for name in "ijk")
        centre = f"(i * {side} + j) * {side} + k"
        faces = " + ".join(f"{source}[{centre} + {step * side ** (2 - axis)}]" for axis, step in directions)
        return f"{heads} {target}[((i - 1) * {side - 2} + j - 1) * {side - 2} + k - 1] = ({faces}) * 0.125f;\n"

    directions = [(axis, step) for axis in range(3) for step in (-1, 1)]
    c = f"static float first[{(n - 2) ** 3}];\n" + in_c("cube", "first", n) + in_c("first", "result", n - 2)
    return Loop(f"two 3-D stencils in a row, {n}³", averaged(averaged(ls.placeholder((n, n, n), name="cube"))), c)


LOOPS: tuple[Callable[[], Loop], ...] = (
    colour_blur,
    enlargement,
    nibbles_times_vector,
    bytes_times_vector,
    gram,
    tiny_products,
    forces,
    two_stencils,
)
