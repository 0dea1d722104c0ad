"""The step that computes a 3×3 convolution by Winograd's algorithm, which needs fewer multiplications.

Along one axis, a filter `g` of three taps gives two results from four inputs `d`. Written out, that takes six products.
Winograd's way takes four, each of a small sum of inputs and a small sum of taps:

    m0 = (d0 - d2) * g0                      m2 = (d2 - d1) * (g0 - g1 + g2) / 2
    m1 = (d1 + d2) * (g0 + g1 + g2) / 2      m3 = (d1 - d3) * g2
    the results are m0 + m1 + m2 and m1 - m2 - m3

Those sums are called transforms. They cost little, since each transformed input serves every filter, and the sum over
the channels is taken before the last transform.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Annotated, Any, NamedTuple

from ..errors import ScheduleError
from ..ir import algebra, dtypes
from ..ir.index import Index, Var
from ..ir.nodes import Node, Select, const, fold, holds
from ..language.expr import Expr
from ..plan.plan import Plan
from ..plan.stages import Loop, Stage
from .step import Step
from .support.fields import WholeNumber
from .support.formulas import NewStages, at, axis, check_untouched, element, factors_of, with_total
from .support.menu import Focus, MenuEntry

Transform = Callable[[Sequence[Expr]], list[Expr]]
_TAPS = 3


class Transforms(NamedTuple):
    inputs: Transform
    taps: Transform
    products: Transform
    ulps: int  # the stated error, in units of the last place of a typical result


def _plus_and_minus(even: Expr, odd: Expr) -> list[Expr]:
    return [even + odd, even - odd]


# By the side of a tile. They evaluate a product of polynomials at 0, ±1 (and ±2) and infinity, and interpolate.
TRANSFORMS = {
    2: Transforms(
        lambda d: [d[0] - d[2], *_plus_and_minus(d[2], d[1]), d[1] - d[3]],
        lambda g: [g[0], *_plus_and_minus((g[0] + g[2]) * 0.5, g[1] * 0.5), g[2]],
        lambda m: [m[0] + m[1] + m[2], m[1] - m[2] - m[3]],
        160,
    ),
    4: Transforms(
        lambda d: [
            d[0] * 4 - d[2] * 5 + d[4],
            *_plus_and_minus(d[4] - d[2] * 4, d[3] - d[1] * 4),
            *_plus_and_minus(d[4] - d[2], (d[3] - d[1]) * 2),
            d[1] * 4 - d[3] * 5 + d[5],
        ],
        lambda g: [
            g[0] * 0.25,
            *(each * (-1 / 6) for each in _plus_and_minus(g[0] + g[2], g[1])),
            *(each * (1 / 24) for each in _plus_and_minus(g[0] + g[2] * 4, g[1] * 2)),
            g[2],
        ],
        lambda m: [
            m[0] + (m[1] + m[2]) + (m[3] + m[4]),
            (m[1] - m[2]) + (m[3] - m[4]) * 2,
            (m[1] + m[2]) + (m[3] + m[4]) * 4,
            (m[1] - m[2]) + (m[3] - m[4]) * 8 + m[5],
        ],
        2500,
    ),
}


class Convolution(NamedTuple):
    """A stage that sums `image * weight`, where the image is read at `y + ry` and `x + rx`."""

    image: Node
    weight: Node
    y: Var
    x: Var
    ry: Var
    rx: Var
    batch: list[Var]  # the other axes that the image depends on
    filters: list[Var]
    channels: list[Var]  # the other reduce axes


def convolution_in(plan: Plan, name: str) -> Convolution | None:
    stage, factors = plan.stages[name], factors_of(plan, name)
    if not factors or factors[0].dtype not in ("float32", "float64"):
        return None
    for image, weight in permutations(factors):
        batch = [each for each in stage.axes if each in image.variables]
        slides = {
            place: tap
            for place in batch
            for tap in stage.reduce_axes
            if tap.extent.constant == _TAPS and at(image, {place: place.index + tap.index, tap: 0}) is image
        }
        if len(slides) == len(set(slides.values())) == 2 and weight.variables.isdisjoint(batch):
            (y, ry), (x, rx) = slides.items()
            filters = [each for each in stage.axes if each not in batch]
            channels = [each for each in stage.reduce_axes if each not in (ry, rx)]
            return Convolution(image, weight, y, x, ry, rx, [e for e in batch if e not in slides], filters, channels)
    return None


class Winograd(Step):
    """Computes a 3×3 convolution in tiles of 2×2 or 4×4 results, with 2.25 or 4 times fewer multiplications.

    It adds stages that copy the image (`_image`), transform its tiles (`_half_in`, `_in`) and the filters
    (`_half_filters`, `_filters`), multiply the two (`_products`), and transform back (`_half_out`, `_out`).
    Constant filters are transformed once, when the kernel is built. The stride and the dilation must be 1, with no
    groups.

    This changes how results are rounded. In float32, the stated error is 2e-5 of a typical result with `tile=2`,
    and 3e-4 with `tile=4`. The check allows that much. A NaN or an infinity spoils its whole tile.
    """

    kind = "winograd"
    summary = "Compute a 3×3 convolution by another algorithm, which needs fewer multiplications."
    menu_order = 170

    tile: Annotated[int, WholeNumber(1)] = 4

    def transform(self, plan: Plan) -> Plan:
        stage = plan.editable(self.stage)
        if self.tile not in TRANSFORMS:
            raise ScheduleError(f"tile= must be 2 or 4, not {self.tile}")
        if not (conv := convolution_in(plan, stage.name)):
            raise ScheduleError(
                f"{stage.name} is not a sum like image[rc, y + ry, x + rx] * weight[c, rc, ry, rx] in float32 or "
                "float64, with three taps along each of two axes. A stride, a dilation or groups do not fit that form"
            )
        check_untouched(plan, stage)
        new = NewStages(plan, stage)
        value = with_total(plan.placed[stage.name].finish, self._sum(new, conv))
        loops = tuple(Loop(each.name) for each in stage.axes)
        error = TRANSFORMS[self.tile].ulps * float(dtypes.float_limits(conv.image.dtype).eps)
        return new.planned(
            replace(stage, value=value, finish=None, reducer=None, reduce_axes=(), loops=loops, error=error)
        )

    def _sum(self, new: NewStages, conv: Convolution) -> Node:
        """Adds the stages, and gives the convolution's element. Channels go last in each, where vectors are quick."""
        side, forms, (batch, filters, channels) = self.tile, TRANSFORMS[self.tile], conv[-3:]
        points = side + _TAPS - 1
        ty, tx = (axis(f"t{name}", algebra.ceil_div(e.extent, side)) for name, e in zip("yx", conv[2:4], strict=True))
        a, b, p, q, s = (axis(*each) for each in zip("abpqs", (points, points, side, side, _TAPS), strict=True))

        def add(
            role: str, axes: list[Var], along: Var, form: Transform, count: int, read: Callable[..., Node]
        ) -> Stage:
            return new.add(role, axes, _chosen(along, form([Expr(read(n)) for n in range(count)])))

        def pixel(n: int) -> Node:
            return element(image, *batch, ty.index * side + n, tx.index * side + b.index, *channels)

        image = _whole_tiles(new, conv, ty.extent * side, tx.extent * side)
        tile, taps, places = [*batch, ty, tx], [*channels, *filters], (conv.ry, conv.rx)
        half_in = add("half_in", [*tile, a, b, *channels], a, forms.inputs, points, pixel)
        inputs = add("in", [*tile, a, b, *channels], b, forms.inputs, points, _along(half_in, [*tile, a], channels))

        def tap(n: int) -> Node:
            return at(conv.weight, dict(zip(places, (n, s.index), strict=True)))

        half = add("half_filters", [a, s, *taps], a, forms.taps, _TAPS, tap)
        weights = add("filters", [a, b, *taps], b, forms.taps, _TAPS, _along(half, [a], taps))
        term = fold("mul", element(inputs, *tile, a, b, *channels), element(weights, a, b, *taps))
        sums = new.add("products", [*tile, a, b, *filters], term, "sum" if channels else None, channels)
        half = add("half_out", [*tile, p, b, *filters], p, forms.products, points, _along(sums, tile, [b, *filters]))
        out = add("out", [*batch, ty, p, tx, q, *filters], q, forms.products, points, _along(half, [*tile, p], filters))
        place = (part(e.index, side) for e in (conv.y, conv.x) for part in (algebra.floor_div, algebra.mod))
        return element(out, *batch, *place, *filters)

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if convolution_in(focus.plan, focus.stage):
            yield from (cls(focus.stage, tile) for tile in TRANSFORMS)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry(self.kind, f"tiles of {self.tile}×{self.tile}")

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.convolution.winograd("Y", tile=2)


def _along(stage: Stage, before: Sequence[Var], after: Sequence[Var]) -> Callable[[int], Node]:
    return lambda n: element(stage, *before, n, *after)


def _chosen(place: Var, values: Sequence[Expr]) -> Node:
    """The value at that place. Once the loop is unrolled, each copy keeps only its own."""
    result = values[-1].node
    for number in reversed(range(len(values) - 1)):
        result = Select(holds(-place.index + number), values[number].node, result, False)
    return result


def _whole_tiles(new: NewStages, conv: Convolution, height: Index, width: Index) -> Stage:
    """A copy of the image that tiles of this many results can read. The last ones overhang, and find zeros there."""
    y, x = axis("y", height + (_TAPS - 1)), axis("x", width + (_TAPS - 1))
    inside = fold("and", *(holds(e.extent + (_TAPS - 2) - own.index) for e, own in ((conv.y, y), (conv.x, x))))
    pixel = at(conv.image, {conv.y: y.index, conv.x: x.index, conv.ry: 0, conv.rx: 0})
    value = pixel if inside is const(1, "bool") else Select(inside, pixel, const(0, pixel.dtype), True)
    return new.add("image", [*conv.batch, y, x, *conv.channels], value)
