"""A cost model that chooses the shape of a product's register tile.

A register tile is a small block of the result whose sums stay in the CPU's vector registers while the reduce loop runs.
It has `height` rows, and each row is `vectors` vectors long. The side of the product that lies along the vectors is
called the columns, and the other side the rows. For each term of the sum, the CPU does this:

    load `vectors` vectors of the columns' operand
    for each of the `height` rows:
        load one element of the rows' operand, into every lane of a vector
        do `vectors` multiply-adds

So a tile of 6 by 2 does 12 multiply-adds for 8 loads, where a tile of 1 by 1 does one for two. Larger tiles are better,
until they no longer fit the registers, or until much of the last tile hangs over the edge of the result.

The model counts the cycles for one element of the result, as the sum of three parts:

    the sums    tiles * (terms * cycles for a term + cycles to start a tile) / elements
    storing     moving the element to memory, with the reads of any work that follows the sum
    packing     its share of copying the columns' operand into the order in which the tiles read it

The estimate only ranks tiles, and is never shown as a time. The tuner measures the best few.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...language.intrinsics import DotProduct
from .call import Call
from .products import Side, is_constant, sides, with_groups_apart
from .stage_facts import Access, StageFacts

# A typical core.
_STARTED_PER_CYCLE = 2  # multiply-adds, and also loads
_MULTIPLY_ADD_CYCLES = 4.5  # until its result can be used by the next one
_TILE_START_CYCLES = 20
_VECTOR_MOVE_CYCLES = 3.0  # to copy a whole vector whose elements are neighbours in memory
_ELEMENT_MOVE_CYCLES = 1.2  # to copy one element by itself

# Slowdowns, as factors or as parts of one.
_COLUMN_TRAFFIC, _ROW_TRAFFIC = 0.2, 0.1  # loads also compete for the caches, by how often each is made
_SCATTERED_ROWS = 1.25
_NO_SPARE_REGISTER = 1.04

_TALLEST, _HEIGHTS_TRIED = 14, 4
_LONG_ENOUGH = 512  # iterations, beyond which the waste in the last tile does not matter


class RegisterTile(NamedTuple):
    """A tile's shape and the loops that it lies along, with the model's cycles for one element of the result."""

    cycles: float
    columns: Side
    rows: Side
    vectors: int
    height: int


def estimated_cycles(call: Call, along: str) -> float:
    """The cycles of the best tile whose vectors lie along the side that has the loop `along`."""
    facts = StageFacts(with_groups_apart(call.settled, call), call.stage, call)
    return min((tile.cycles for tile in possible_tiles(facts, call, along)), default=math.inf)


def possible_tiles(
    facts: StageFacts, call: Call, along: str | None, dot: DotProduct | None = None
) -> Iterator[RegisterTile]:
    """Either side can be the columns, unless `along` names a loop of one. `dot` is a special instruction to use."""
    found, at_once = sides(facts), dot.terms if dot else 1
    registers = facts.registers - (dot.spare_registers if dot else 0)
    for columns in reversed(found):
        if along and len(found) == 2 and not any(loop.startswith(along) for loop in columns.loops):
            continue
        rows = next((side for side in found if side is not columns), Side([], []))
        for vectors in (2, 3, 4, 1) if rows.loops else (4, 8, 2, 1):
            # Each row takes `vectors` registers, and so does the columns' operand. The rows' operand takes one.
            fitting = (registers - 1) // vectors - 1
            tallest = min(fitting, facts.length(*rows.loops)) if rows.loops else 1
            for height in range(min(tallest, _TALLEST), max(tallest - _HEIGHTS_TRIED, 0), -1):
                yield _costed(facts, call, columns, rows, vectors, height, at_once)


def _costed(
    facts: StageFacts, call: Call, all_columns: Side, all_rows: Side, vectors: int, height: int, at_once: int
) -> RegisterTile:
    width, terms = vectors * facts.lanes, facts.length(*facts.reduce_loops)
    columns, rows = _tiled_loops(facts, all_columns, width), _tiled_loops(facts, all_rows, height)
    column_count, row_count = facts.length(*columns.loops), facts.length(*rows.loops)
    tiles = math.ceil(row_count / height) * math.ceil(column_count / width)  # a partial tile costs as much as a whole
    term_cycles = _term_cycles(facts, call, rows, vectors, height) / at_once
    cycles = tiles * (terms * term_cycles + _TILE_START_CYCLES) / (row_count * column_count)
    cycles += _moving_cycles(facts, [facts.store, *facts.reads_after_sum], columns.loops)
    if not is_constant(columns, call):  # one packed column serves every row
        cycles += _moving_cycles(facts, columns.reads, columns.loops) * terms / facts.length(*all_rows.loops)
    return RegisterTile(cycles, columns, rows, vectors, height)


def _term_cycles(facts: StageFacts, call: Call, rows: Side, vectors: int, height: int) -> float:
    """The cycles in which a whole tile adds one term to each of its sums. The slowest of three limits decides."""
    multiply_adds, loads = height * vectors, height + vectors + 1  # the loop's own counter counts as one more
    cycles = max(multiply_adds / _STARTED_PER_CYCLE, loads / _STARTED_PER_CYCLE, _MULTIPLY_ADD_CYCLES)
    cycles *= 1 + _ROW_TRAFFIC / vectors + _COLUMN_TRAFFIC / height
    scattered = _SCATTERED_ROWS if _are_scattered(facts, rows, call) else 1
    crowded = _NO_SPARE_REGISTER if (height + 1) * vectors + 1 == facts.registers else 1
    return cycles * (scattered * crowded)


def _are_scattered(facts: StageFacts, rows: Side, call: Call) -> bool:
    """Whether each term of the sum reads a new cache line of the rows' operand, which is read where it lies."""
    jumps = (all(facts.stride(each, loop) > facts.lanes for loop in facts.reduce_loops) for each in rows.reads)
    return not is_constant(rows, call) and any(jumps)


def _moving_cycles(facts: StageFacts, accesses: list[Access], loops: list[str]) -> float:
    """The cycles to move one element for each access. It goes by vectors where `loops` walk along memory."""

    def is_contiguous(access: Access) -> bool:
        return facts.stride(access, loops[-1]) <= 1 and facts.fusable_loops(loops, [access]) == loops

    return sum(_VECTOR_MOVE_CYCLES / facts.lanes if is_contiguous(each) else _ELEMENT_MOVE_CYCLES for each in accesses)


def _tiled_loops(facts: StageFacts, side: Side, tile_length: int) -> Side:
    """Chooses the innermost loops of a side to fuse and cut into tiles. Its other loops stay outside the tile.

    One more loop is taken if its elements follow on in memory, or if the fused loop is still so short that its last
    tile would waste a good part of the work.
    """
    loops = side.loops[-1:]
    for loop in reversed(side.loops[:-1]):
        length = facts.length(*loops)
        follows_on = len(facts.fusable_loops([loop, *loops], [*side.reads, facts.store])) > len(loops)
        is_wasteful = length % tile_length != 0 and length < _LONG_ENOUGH
        if not (facts.is_fixed(loop, *loops) and (follows_on or is_wasteful)):
            break
        loops = [loop, *loops]
    return side._replace(loops=loops)
