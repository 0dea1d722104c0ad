"""Register tiles for any reduction whose operands are used again, such as matrix products and convolutions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...api import Schedule
from ...ir.index import Quotient
from .call import Call
from .placement import is_product
from .stage_facts import Access, Reading, fused, ordered, split, spread

# A model of a core, in cycles. It only ranks tiles; nothing that it gives is shown as a time.
_LATENCY, _PER_CYCLE = 4.5, 2  # of a multiply-add, and how many of those, or of loads, start in a cycle
_SINGLE, _WHOLE = 1.2, 3.0  # to move one element of a vector by itself, and a whole vector
_LONG_ENOUGH = 512  # iterations, beyond which the last tile's waste does not matter


class Side(NamedTuple):
    """Loops, and the reads that move with them. The other side's reads are used again along them."""

    loops: list[str]
    reads: list[Access]


class Tile(NamedTuple):
    cycles: float
    columns: Side
    rows: Side
    vectors: int
    height: int


def with_groups_apart(s: Schedule, call: Call) -> Schedule:
    """Splits a loop of which an operand needs only `loop // size`, as in a grouped convolution."""
    reading = Reading(s, call.stage, call)
    for atom in (atom for each in reading.reads for atom in each.offset.atoms if isinstance(atom, Quotient)):
        for loop in reading.data:
            if atom.numerator == reading.vars[loop].index and atom.divisor.constant:
                return split(s, call.stage, loop, atom.divisor.constant, "gm")[0]
    return s


def sides(reading: Reading) -> list[Side]:
    """The two with the most iterations, in the order of their loops. There is just one in a product with a vector."""
    found: dict[tuple[Access, ...], list[str]] = {}
    for loop in reading.data:
        moving = tuple(each for each in reading.reads if reading.vars[loop] in each.offset.loops)
        if 0 < len(moving) < len(reading.reads):
            found.setdefault(moving, []).append(loop)
    ranked = sorted(
        (Side(loops, list(reads)) for reads, loops in found.items()), key=lambda s: -reading.length(*s.loops)
    )
    others = [side for side in ranked[1:] if not set(side.reads) & set(ranked[0].reads)]
    return sorted(ranked[:1] + others[:1], key=lambda side: reading.data.index(side.loops[-1]))


def applies(call: Call) -> bool | str:
    stage = call.settled.plan.stages[call.stage]
    if not stage.reducer:
        return "it is not a reduction"
    reading = Reading(with_groups_apart(call.settled, call), call.stage, call)
    found = sides(reading)
    if any(each.offset.data for each in reading.reads):
        return "it reads at indices that come from data"
    if len(found) == 2 and (is_product(stage) or is_product(call.placement.lead(call.stage))):
        return True
    if len(found) == 1 and _is_constant(found[0], call) and reading.length(*found[0].loops) >= reading.lanes:
        return True
    return "no two operands are both used again, and no constant one can be packed beforehand"


def _is_constant(side: Side, call: Call) -> bool:
    return all(each.source in call.placement.constant for each in side.reads)


def _trailing(reading: Reading, side: Side, tile: int) -> Side:
    """As few of its last loops as waste little in the last tile. The rest stay outside."""
    loops = side.loops[-1:]
    for loop in reversed(side.loops[:-1]):
        length = reading.length(*loops)
        contiguous = len(reading.run([loop, *loops], [*side.reads, reading.store])) > len(loops)
        if not reading.is_fixed(loop, *loops) or not (contiguous or (length % tile and length < _LONG_ENOUGH)):
            break
        loops = [loop, *loops]
    return side._replace(loops=loops)


def _is_contiguous(reading: Reading, access: Access, loops: list[str]) -> bool:
    return reading.stride(access, loops[-1]) <= 1 and reading.run(loops, [access]) == loops


def _tiles(reading: Reading, call: Call, along: str | None) -> Iterator[Tile]:
    registers = call.target.hardware.registers
    found, terms, lanes = sides(reading), reading.length(*reading.sums), reading.lanes
    for whole in reversed(found):
        if along and not any(loop.startswith(along) for loop in whole.loops) and len(found) == 2:
            continue
        other = next((side for side in found if side is not whole), Side([], []))
        # Rows that are read where they lie, with a new cache line at each step of the sum.
        jumps = not _is_constant(other, call) and any(
            all(reading.stride(each, loop) > lanes for loop in reading.sums) for each in other.reads
        )
        for vectors in (2, 3, 4, 1) if other.loops else (4, 8, 2, 1):
            columns = _trailing(reading, whole, vectors * lanes)
            breadth = reading.length(*columns.loops)
            results = [reading.store, *reading.after]
            storing = sum(_WHOLE / lanes if _is_contiguous(reading, e, columns.loops) else _SINGLE for e in results)
            packing = sum(_WHOLE / lanes if _is_contiguous(reading, e, columns.loops) else _SINGLE for e in whole.reads)
            most = min((registers - 1) // vectors - 1, reading.length(*other.loops)) if other.loops else 1
            for height in range(min(most, 14), max(most - 4, 0), -1):
                rows = _trailing(reading, other, height)
                length = reading.length(*rows.loops)
                step = max(height * vectors / _PER_CYCLE, (height + vectors + 1) / _PER_CYCLE, _LATENCY)
                step *= 1 + 0.1 / vectors + 0.2 / height  # each load also competes for the caches
                step *= (1.25 if jumps else 1) * (1.04 if (height + 1) * vectors + 1 == registers else 1)
                tiles = math.ceil(length / height) * math.ceil(breadth / (vectors * lanes))
                cycles = tiles * (terms * step + 20) / (length * breadth) + storing
                cycles += 0 if _is_constant(whole, call) else packing * terms / reading.length(*other.loops)
                yield Tile(cycles, columns, rows, vectors, height)


def estimated_cycles(call: Call, along: str) -> float:
    """For one element of the result, with vectors along the side that has this loop."""
    reading = Reading(with_groups_apart(call.settled, call), call.stage, call)
    return min((tile.cycles for tile in _tiles(reading, call, along)), default=math.inf)


def register_tiles(s: Schedule, call: Call, along: str | None = None) -> Schedule:
    """A tile of sums stays in registers, and the operand that it takes by vectors is packed in the order of its use."""
    name, s = call.stage, with_groups_apart(call.placement.settled(s), call)
    reading = Reading(s, name, call)
    ranked = sorted(_tiles(reading, call, along), key=lambda tile: tile.cycles)
    near = {
        f"{t.height}×{t.vectors} along {t.columns.loops[-1]}": t for t in ranked if t.cycles <= 1.4 * ranked[0].cycles
    }
    tile = near[call.choose(name, f"tile along {along or 'any'}", list(near) or [])]
    columns, rows, terms = tile.columns, tile.rows, reading.length(*reading.sums)
    batch = [loop for loop in reading.data if loop not in columns.loops + rows.loops]
    if len(columns.loops) > 1 or len(rows.loops) > 1:
        s = _gathered(s, name, columns.loops, rows.loops)
    s, column = fused(s, name, columns.loops)
    s, panels, lane = split(s, name, column, tile.vectors * reading.lanes)
    s, blocks, strips, row = _row_loops(s, reading, tile, call) if rows.loops else (s, [], [], [])
    s, sums, unrolled = _sum_loops(s, reading, tile, call)
    # Whichever operand is walked again and again should be the one that fits the cache.
    panel_bytes = terms * reading.length(*columns.loops) * reading.element_bytes
    stays = panel_bytes <= call.target.hardware.cache_bytes / 3 and _is_constant(columns, call) and not blocks
    strips_first = bool(strips) and call.choose(name, "rows outermost", [stays, not stays])
    s, depths, sums = _depth_loops(s, reading, sums, unrolled, call) if strips and not strips_first else (s, [], sums)
    outer = [*batch, *blocks, *([*strips, panels] if strips_first else [panels, *depths, *strips])]
    s = ordered(s, name, [*outer, *sums, *row, lane]).cache_write(name, at=outer[-1])
    for loop in (*unrolled, *row):
        s = s.unroll(name, loop)
    s = s.vectorize(name, lane)
    # A panel that serves all the rows at once is packed just before, and never leaves the cache.
    moving = [loop for loop in batch if any(reading.vars[loop] in each.offset.loops for each in columns.reads)]
    site = None if _is_constant(columns, call) else [None, *moving][-1] if blocks or strips_first else panels
    s = (
        _packed(s, reading, columns, depths[0] if depths and site == panels else site)
        if strips or _is_constant(columns, call)
        else s
    )
    packs_rows = not _is_constant(rows, call) and call.choose(name, "pack rows", [False, True])
    if rows.loops and _is_constant(rows, call):
        s = _packed(s, reading, rows, None)
    elif packs_rows and strips:
        s = _packed(s, reading, rows, strips[0] if strips_first else ([None, *batch, *blocks])[-1])
    shared_out = outer[: outer.index(site) + 1] if site == panels else outer[: max(len(outer) - 1, 1)]
    if site and site != panels and reading.length(*batch[: batch.index(site) + 1]) >= 2 * call.target.threads:
        shared_out = batch[: batch.index(site) + 1]
    elif site and site != panels:
        shared_out = shared_out[outer.index(site) + 1 :]
    return spread(
        s,
        name,
        [loop for loop in shared_out if loop not in depths],
        reading.length(*reading.data) * terms / reading.lanes,
        call,
    )


def _gathered(s: Schedule, name: str, *groups: list[str]) -> Schedule:
    """Each group's loops next to each other, so that they can be fused."""
    own = s.loops(name)
    if all(own[own.index(group[0]) :][: len(group)] == group for group in groups if group):
        return s
    sums = [loop.name for loop in s.plan.stages[name].loops if loop.reduces]
    return ordered(s, name, [*(loop for group in groups for loop in group), *sums])


def _row_loops(
    s: Schedule, reading: Reading, tile: Tile, call: Call
) -> tuple[Schedule, list[str], list[str], list[str]]:
    """Over blocks of rows that fit the cache, if all of them do not; over tiles; and over the rows of a tile."""
    name, rows = reading.name, tile.rows
    s, row = fused(s, name, rows.loops)
    length = reading.length(*rows.loops)
    # A window's taps read the same elements again, so only the sums that move along no row count.
    apart = [
        loop for loop in reading.sums if all(reading.stride(e, loop) > 1 or loop == reading.sums[0] for e in rows.reads)
    ]
    depth = reading.length(*apart[:1]) if len(apart) < len(reading.sums) else reading.length(*reading.sums)

    def block_rows(share: float) -> int:
        fitting = share * call.target.hardware.cache_bytes / (depth * reading.element_bytes)
        if length <= max(1.5 * fitting, 32 * tile.height) or _is_constant(rows, call):
            return length
        return math.ceil(length / math.ceil(length / max(fitting, 8 * tile.height)) / tile.height) * tile.height

    blocks, size = [], call.choose(name, "rows of a block", [*map(block_rows, (0.75, 0.2, 0.4, 1.5)), length])
    if size < length:
        s, block, row = split(s, name, row, size, "bm")
        blocks.append(block)
    s, strips, row = split(s, name, row, tile.height)
    return s, blocks, [strips], [row]


def _sum_loops(s: Schedule, reading: Reading, tile: Tile, call: Call) -> tuple[Schedule, list[str], list[str]]:
    """The reduce loops, and those of them to unroll: a few steps at a time hide the loop's own work."""
    name, rows = reading.name, tile.rows
    # Along such a loop, one row reads what the next has just read. Unrolled, the C compiler would keep it, and spill.
    steps = {reading.stride(each, rows.loops[-1]) for each in rows.reads}
    overlapping = [loop for loop in reading.sums if any(reading.stride(e, loop) <= max(steps) < 8 for e in rows.reads)]
    others = [loop for loop in reading.sums if loop not in overlapping]
    orders = [overlapping + others, reading.sums, reading.sums[1:] + reading.sums[:1]]
    sums = list(call.choose(name, "order of the sum", [tuple(each) for each in orders]))
    most = call.choose(name, "unrolled terms", [4, 1, 2, *[9] * (len(sums) > 1)])
    if not sums or most == 1:
        return s, sums, []
    if reading.is_fixed(sums[-1]) and reading.length(sums[-1]) <= max(most, 7):
        short = [
            loop for n, loop in enumerate(sums) if reading.is_fixed(*sums[n:]) and reading.length(*sums[n:]) <= most
        ]
        return s, sums, short or sums[-1:]
    s, outer, inner = split(s, name, sums[-1], 8 if most == 9 else most)
    return s, [*sums[:-1], outer, inner], [inner]


def _depth_loops(
    s: Schedule, reading: Reading, sums: list[str], unrolled: list[str], call: Call
) -> tuple[Schedule, list[str], list[str]]:
    """The sum may go in stretches, so that the part of a panel that all the rows use fits the nearest cache."""
    name, terms = reading.name, reading.length(*reading.sums)
    depth = call.choose(name, "depth of a panel", [terms, *(n for n in (128, 256, 512) if 2 * n <= terms)])
    if depth == terms or sums[0] in unrolled:
        return s, [], sums
    count = call.typical(s.plan.placed[name].graph.loops[sums[0]].extent)
    s, stretch, rest = split(s, name, sums[0], max(count * depth // terms, 1), "bm")
    return s, [stretch], [rest, *sums[1:]]


def is_read_elsewhere(reading: Reading, side: Side, source: str) -> bool:
    """A copy takes every read of its source, so it would have to serve the other side's, or those after the sum."""
    return any(each.source == source and each not in side.reads for each in reading.reads) or any(
        each.source == source for each in reading.after
    )


def _packed(s: Schedule, reading: Reading, side: Side, at: str | None) -> Schedule:
    for source in dict.fromkeys(each.source for each in side.reads):
        s = s if is_read_elsewhere(reading, side, source) else s.pack(reading.name, source, at=at)
    return s
