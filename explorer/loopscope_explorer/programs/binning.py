"""Programs that sort values into bins."""

import loopscope as ls
from loopscope import Tensor
from loopscope.inspection.computations import Expr


def _counts(image: Tensor) -> Tensor:
    return ls.scatter((256,), image.shape, lambda y, x: (image[y, x], 1), dtype="int32", name="H")


def histogram(height: int, width: int) -> Tensor:
    return _counts(ls.placeholder((height, width), "uint8", name="image"))


def equalised(height: int, width: int) -> Tensor:
    """Spreads an image's grey levels evenly: a pixel's new level is the share of all pixels that are no brighter."""
    image = ls.placeholder((height, width), "uint8", name="image")
    H = _counts(image)
    darker = ls.scan((256,), lambda S, v: H[v] + ls.where(v > 0, S[v - 1], 0), "int64", "darker")
    level = ls.compute((256,), lambda v: (darker[v] * 255 // (height * width)).astype("uint8"), name="level")
    return ls.compute(image.shape, lambda y, x: level[image[y, x]], name="equalised")


def bilateral_grid(height: int, width: int, cell: int = 8, levels: int = 10) -> Tensor:
    """A blur that keeps edges, for an image with values from 0 to 1.

    Each pixel goes into a coarse grid over position and brightness. The grid is blurred, and read back at each pixel.
    """
    image = ls.placeholder((height, width), name="image")
    shape = ((height - 1) // cell + 5, (width - 1) // cell + 5, levels + 5, 2)

    def brightness(y: Expr, x: Expr) -> Expr:
        return ls.minimum(ls.maximum(image[y, x], 0), 1) * levels

    def splat(y: Expr, x: Expr, c: Expr) -> tuple[Expr, ...]:
        nearest = ((y + cell // 2) // cell + 1, (x + cell // 2) // cell + 1, (brightness(y, x) + 1.5).astype("int32"))
        return (*nearest, c, ls.where(c == 0, image[y, x], 1))

    def blurred(G: Tensor, axis: int, name: str) -> Tensor:
        def cell_value(*at: Expr) -> Expr:
            low, middle, high = (G[(*at[:axis], at[axis] + shift, *at[axis + 1 :])] for shift in range(3))
            return low + 2 * middle + high

        smaller = [extent - 2 * (number == axis) for number, extent in enumerate(G.shape)]
        return ls.compute(smaller, cell_value, name=name, loops=("y", "x", "z", "c"))

    grid = ls.scatter(shape, (height, width, 2), splat, name="grid")
    smooth = blurred(blurred(blurred(grid, 2, "blur_z"), 1, "blur_x"), 0, "blur_y")

    def pixel(y: Expr, x: Expr) -> Expr:
        z = ls.minimum(ls.maximum(brightness(y, x).astype("int32"), 0), levels)
        fy, fx = ((each % cell).astype("float32") / cell for each in (y, x))
        fz = brightness(y, x) - z.astype("float32")

        def mix(part: Expr, a: Expr, b: Expr) -> Expr:
            return a + part * (b - a)

        def sample(c: int) -> Expr:
            def along_z(dy: int, dx: int) -> Expr:
                return mix(fz, *(smooth[y // cell + dy, x // cell + dx, z + dz, c] for dz in (0, 1)))

            return mix(fy, *(mix(fx, along_z(dy, 0), along_z(dy, 1)) for dy in (0, 1)))

        return sample(0) / sample(1)

    return ls.compute(image.shape, pixel, name="filtered")


def k_means_step(points: int, clusters: int, dimensions: int) -> Tensor:
    """Gives each point to its nearest centre, and moves each centre to the mean of its points."""
    X = ls.placeholder((points, dimensions), name="X")
    centres = ls.placeholder((clusters, dimensions), name="centres")
    c, d = ls.reduce_axis(clusters, "c"), ls.reduce_axis(dimensions, "d")
    far = ls.compute((points, clusters), lambda p, c: ls.sum((X[p, d] - centres[c, d]) ** 2, axis=d), name="far")
    nearest = ls.compute((points,), lambda p: ls.argmin(far[p, c], axis=c), name="nearest")
    sums = ls.scatter(centres.shape, X.shape, lambda p, d: (nearest[p], d, X[p, d]), name="sums")
    counts = ls.scatter((clusters,), (points,), lambda p: (nearest[p], 1), dtype="float32", name="counts")
    return ls.compute(
        centres.shape, lambda c, d: ls.where(counts[c] > 0, sums[c, d] / counts[c], centres[c, d]), name="moved"
    )
