"""Decides where Winograd's algorithm pays on a CPU, and schedules the stages that its step adds.

For one band of rows at a time, the image is copied and transformed, multiplied with the filters, and transformed back.
A band is as tall as keeps its tiles in the cache. Each transform takes a vector of channels through both its halves.
"""

import math
from dataclasses import replace

from ...api import Schedule
from ...ir import dtypes
from ...steps.winograd import TRANSFORMS, Convolution, convolution_in
from .call import Call
from .inner_loops import inner_loops
from .register_tiles import tiled_product
from .stage_facts import StageFacts, in_storage_order, ordered, parallelized, running_loops, split

# A typical core. The estimates only choose among algorithms, and are never shown as times.
_MULTIPLY_ADDS_PER_CYCLE, _WEIGHT_BYTES_PER_CYCLE = 2, 10
_CYCLES_TO_TRANSFORM, _CYCLES_TO_TRANSFORM_A_WEIGHT = 6, 0.5  # for a vector of points, and for one point
_FEWEST_TILES = 12  # that share a load of the filters at full speed
_WORTH_IT = 0.85  # of the plain sum's cycles
_FEWEST_CHANNELS = 16  # with fewer, its rounding errors are much larger than those of the plain sum


def applies(call: Call) -> bool | str:
    conv = convolution_in(call.settled.plan, call.stage)
    if not conv or len(conv.channels) != 1 or len(conv.filters) != 1:
        return "it is not a 3×3 convolution of floats with no stride, dilation or groups"
    is_deep = call.typical(conv.channels[0].extent) >= _FEWEST_CHANNELS
    return is_deep or f"it has fewer than {_FEWEST_CHANNELS} input channels"


def priority(call: Call) -> float:
    """It is above that of the plain sums where it is expected to be clearly faster."""
    return 13 if min(_cycles(call, side) for side in TRANSFORMS) < _WORTH_IT * _cycles(call, 1) else 8


def _convolution(call: Call) -> Convolution:
    conv = convolution_in(call.settled.plan, call.stage)
    assert conv is not None
    return conv


def _cycles(call: Call, side: int) -> float:
    """For tiles of this side. A side of 1 stands for the plain sum, with its 9 points."""
    conv, points = _convolution(call), (side + 2) ** 2
    lanes, size = call.target.lanes(conv.image.dtype), dtypes.BYTES[conv.image.dtype]
    channels, filters, rows, columns = (call.typical(e.extent) for e in (*conv.channels, *conv.filters, conv.y, conv.x))
    tiles = math.ceil(rows / side) * math.ceil(columns / side) * math.prod(call.typical(e.extent) for e in conv.batch)
    weights, vectors = points * channels * filters, [math.ceil(each / lanes) for each in (channels, filters)]
    products = points * max(tiles, _FEWEST_TILES / 2) * channels * vectors[1] / _MULTIPLY_ADDS_PER_CYCLE
    cycles = max(products, weights * size / _WEIGHT_BYTES_PER_CYCLE)
    if side > 1:
        cycles += points * tiles * sum(vectors) * _CYCLES_TO_TRANSFORM
        cycles += 0 if call.inputs[1] in call.placement.constant else weights * _CYCLES_TO_TRANSFORM_A_WEIGHT
    return cycles


def winograd_tiles(s: Schedule, call: Call) -> Schedule:
    """Winograd's algorithm, which needs up to four times fewer multiplications, and rounds a little more."""
    name, conv, s = call.stage, _convolution(call), call.placement.settled(s)
    side = call.choose(name, "tile", sorted(TRANSFORMS, key=lambda each: _cycles(call, each)))
    if call.has_part("pad") and not s.plan.stages[call.part("pad")].inlined:
        s = s.inline(call.part("pad"))
    s = s.winograd(name, side)
    image, half_in, inputs, half_filters, filters, products, half_out, out = s.plan.graph.added
    call, s = call.for_plan(s.plan), in_storage_order(s, name)

    outer: list[str] = []
    if (height := _tile_rows_in_a_band(s, call, conv, side, (inputs, products), filters)) is not None:
        s, band, _ = split(s, name, conv.y.name, height * side)
        outer = [*(each.name for each in conv.batch), band]
        s = ordered(s, name, [*outer, *(loop for loop in s.loops(name) if loop not in outer)])
        s = parallelized(s, name, [e for e in outer if e in running_loops(s, name)], math.inf, call)
        outer = s.loops(name)[:-3]
        for each in (out, half_out, products, inputs, half_in, image):
            s = s.compute_at(each, name, outer[-1])
    s = tiled_product(s, replace(call, stage=products), s.loops(products)[-2])
    for whole, half in ((out, half_out), (inputs, half_in)):
        s = _transform(s, whole, half, call)
    s = inner_loops(inner_loops(s, image, call, []), name, call, outer)
    return _filter_transform(s, filters, half_filters, call)


def _tile_rows_in_a_band(
    s: Schedule, call: Call, conv: Convolution, side: int, tiled: tuple[str, str], filters: str
) -> int | None:
    """Each band reads all the filters again, so it is not made smaller than those. None means a single band."""

    def size(name: str) -> int:
        return call.typical(s.plan.placed[name].buffer.bytes)

    images, rows = math.prod(call.typical(e.extent) for e in conv.batch), math.ceil(call.typical(conv.y.extent) / side)
    bands = math.ceil(sum(map(size, tiled)) / max(call.target.hardware.cache_bytes / 2, size(filters)) / images)
    if bands > 1 and images < call.target.threads:
        bands = math.ceil(bands / call.target.threads) * call.target.threads
    least = math.ceil(_FEWEST_TILES * side / call.typical(conv.x.extent))
    height = call.choose(call.stage, "rows of tiles", [max(math.ceil(rows / bands), least), 1, 2, 4, rows])
    is_large = images > 1 and sum(map(size, tiled)) > images * size(filters)
    return min(height, rows) if height < rows or is_large or conv.y.extent.constant is None else None


def _transform(s: Schedule, whole: str, half: str, call: Call) -> Schedule:
    """The points of one tile are unrolled, so each takes only its own formula, and the halves meet in registers."""
    *loops, channel = s.loops(whole)
    points = [loop for loop in loops if loop in ("a", "b", "p", "q")]
    facts = StageFacts(s, whole, call)
    tiles = [loop for loop in facts.data_loops if loop not in (*points, channel)]
    s, vector, lane = split(s, whole, channel, facts.lanes)
    s = ordered(s, whole, [*tiles, vector, *points, lane]).compute_at(half, whole, vector)
    for stage in (whole, half):
        *_, first, second, last = s.loops(stage)
        s = s.unroll(stage, first).unroll(stage, second).vectorize(stage, last)
    return parallelized(s, whole, tiles, facts.length(*facts.data_loops), call)


def _filter_transform(s: Schedule, whole: str, half: str, call: Call) -> Schedule:
    """It usually runs once, at build, so its code is kept short."""
    a, b, channel, filter_ = s.loops(whole)
    s = ordered(s, whole, [channel, a, b, filter_]).compute_at(half, whole, channel)
    return s.vectorize(whole, filter_).vectorize(half, s.loops(half)[-1])
