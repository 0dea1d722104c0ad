"""The steps that schedule a product on a CPU, around the register tile that `tile_costs.py` ranks best.

The nest that results has this form. A loop in brackets is there only where it helps.

    [batch]                 loops that belong to neither side, or lie outside the tile
    [row block]             as many rows as fit the second-level cache
    panel                   one tile's width of columns. Its part of the columns' operand is packed
    [stretch]               a part of the sum, short enough that the packed panel fits the nearest cache
    strip                   one tile's height of rows
        sums                the reduce loops, with a few terms unrolled
            row             unrolled
                lane        vectorized

Where the whole of the columns' operand stays in the cache, the strips go outside the panels instead. Each
`call.choose` is a knob: its first option is the default, and the tuner tries the others.
"""

import math
from itertools import takewhile

from ...api import Schedule
from ...language.intrinsics import DotProduct
from ...plan.stages import Site
from .call import Call
from .dot_products import narrowed_for_dots
from .inner_loops import inner_loops
from .products import Side, is_constant, is_read_elsewhere, with_groups_apart
from .stage_facts import StageFacts, fused, in_tile, ordered, parallelized, split
from .tile_costs import RegisterTile, possible_tiles

_CLOSE_ENOUGH = 1.4  # a tile within this factor of the best estimate is offered to the tuner
_CACHE_SHARES = (0.75, 0.2, 0.4, 1.5)  # of the second-level cache, that a block of rows may fill
_WHOLE_WINDOW = 9  # the terms of a 3×3 window
_FAR_APART, _ROWS_TURNED = 1024, 8  # bytes between rows that share few sets of the cache, and the lines of a set
_SHORT_SUM = 7  # terms; a reduce loop this short is unrolled whole


def register_tiles(s: Schedule, call: Call, along: str | None = None) -> Schedule:
    """A tile of sums stays in registers, and the operand that it takes by vectors is packed in the order of its use."""
    plain = call.placement.settled(s)
    s, dot = narrowed_for_dots(plain, call)
    if not dot:
        return tiled_product(s, call, along)
    if along is None:  # the factors' own layouts decide, since their narrow copies can be made in any order
        facts = StageFacts(with_groups_apart(plain, call), call.stage, call)
        along = min(possible_tiles(facts, call, None, dot), key=lambda tile: tile.cycles).columns.loops[-1]
    added, call = s.plan.graph.added, call.for_plan(s.plan)
    s = tiled_product(s, call, along, dot=dot)
    for each in added:
        if each not in call.placement.constant:
            pack = dict(s.plan.stages[call.stage].redirects).get(each)
            s = _filled_directly(s, each, pack) if pack and len(s.loops(pack)) > 1 else inner_loops(s, each, call, [])
    return s


def _filled_directly(s: Schedule, factor: str, pack: str) -> Schedule:
    """A factor that is packed anyway needs no copy of its own. The pack is made one instruction's operand at a time."""
    s, operand = fused(s.inline(factor), pack, s.loops(pack)[-2:])
    return s.vectorize(pack, operand)


def tiled_product(
    s: Schedule, call: Call, along: str | None, packs_at: Site | None = None, dot: DotProduct | None = None
) -> Schedule:
    """`packs_at` is for a product inside another stage's loops: its columns are packed there, or with no loop, once."""
    name, s = call.stage, with_groups_apart(s, call)
    facts = StageFacts(s, name, call)
    tile = _chosen_tile(facts, call, along, dot)
    columns, rows = tile.columns, tile.rows
    batch = [loop for loop in facts.data_loops if loop not in columns.loops + rows.loops]

    # Cut the loops.
    if len(columns.loops) > 1 or len(rows.loops) > 1:
        s = _made_adjacent(s, name, columns.loops, rows.loops)
    s, column = fused(s, name, columns.loops)
    s, panel, lane = split(s, name, column, tile.vectors * facts.lanes)
    s, blocks, strips, row = _row_loops(s, facts, tile, call) if rows.loops else (s, [], [], [])
    s, sums, unrolled = _sum_loops(s, facts, tile, call) if not dot else (s, _walking_rows(facts, rows), [])
    inner = [lane]
    if dot:  # each instruction takes one vector of columns, and a few terms
        s, vector, lane = split(s, name, lane, facts.lanes)
        s, sums[-1], terms = split(s, name, sums[-1], dot.terms)
        inner, unrolled = [vector, lane, terms], [vector]
    columns_stay = not blocks and _columns_stay_in_cache(facts, columns, call)
    strips_first = bool(strips) and call.choose(name, "rows outermost", [columns_stay, not columns_stay])
    stretches: list[str] = []
    if strips and not strips_first:
        s, stretches, sums = _stretch_loops(s, facts, sums, unrolled, call)

    # Put them in order, and make the tile.
    is_streamed = is_constant(columns, call) and not _columns_stay_in_cache(facts, columns, call)
    if is_streamed and not (blocks or strips_first):  # so a panel is fetched once, and serves all the rows of an image
        idle = [loop for loop in batch if not _last_moving(facts, [loop], columns) and facts.length(loop) > 1]
        batch, strips = [loop for loop in batch if loop not in idle], [*idle, *strips]
    outer = [*batch, *blocks, *([*strips, panel] if strips_first else [panel, *stretches, *strips])]
    s = in_tile(ordered(s, name, [*outer, *sums, *row, *inner]), name, outer[-1])
    for loop in (*unrolled, *row):
        s = s.unroll(name, loop)
    s = s.vectorize(name, lane).tensorize(name, lane, dot.name) if dot else s.vectorize(name, lane)

    # Pack the operands. A loop of None means once, before all the loops.
    if is_constant(columns, call) or packs_at:
        pack_loop = None
    elif blocks or strips_first:  # each panel is used several times over, so all of them are packed beforehand
        pack_loop = _last_moving(facts, batch, columns)
    else:  # each panel serves all the rows at once, so it is packed just before, and never leaves the cache
        pack_loop = panel
    if strips or is_constant(columns, call):
        s = _packed(s, facts, columns, lane, stretches[0] if stretches and pack_loop == panel else pack_loop)
    for _, pack in s.plan.stages[name].redirects if packs_at and packs_at.loop else ():
        s = s.compute_at(pack, *packs_at)  # type: ignore[misc]
    if row and is_constant(rows, call):
        s = _packed(s, facts, rows, row[0], None)
    elif call.choose(name, "pack rows", [False, True]) and strips:
        s = _packed(s, facts, rows, row[0], strips[0] if strips_first else [None, *batch, *blocks][-1])

    shared = [loop for loop in _loops_for_threads(facts, call, outer, pack_loop, panel) if loop not in stretches]
    if is_streamed and panel in shared:  # fused with a loop that reads the same columns, it would have a copy for each
        shared = [*takewhile(lambda loop: _last_moving(facts, [loop], columns), reversed(batch * (not blocks)))]
        shared = [*reversed(shared), panel]
    extents = [s.plan.placed[name].graph.loops[loop].extent for loop in shared]
    if math.prod(map(call.typical, extents)) < call.target.threads and strips and strips[0] not in shared:
        shared = strips  # too few panels to go round, so the threads share the strips of each
    s = parallelized(s, name, shared, facts.length(*facts.data_loops, *facts.reduce_loops) / facts.lanes, call)
    return s if is_constant(columns, call) else _with_turning_packs(s, facts, columns, lane, call)


def _with_turning_packs(s: Schedule, facts: StageFacts, columns: Side, lane: str, call: Call) -> Schedule:
    """A pack that transposes reads a row of its source for each lane. Too many rows at once evict each other."""
    turned = {e.source for e in columns.reads if facts.stride(e, columns.loops[-1]) * e.bytes >= _FAR_APART}
    for source, pack in s.plan.stages[facts.name].redirects:
        own = s.loops(pack)
        sums = [loop.name for loop in s.plan.stages[facts.name].loops if loop.reduces and loop.name in own]
        if (
            source in turned
            and sums
            and own[-1] == lane
            and call.typical(s.plan.placed[pack].graph.loops[lane].extent) > _ROWS_TURNED
        ):
            s, rows, row = split(s, pack, lane, _ROWS_TURNED)
            s = ordered(s, pack, [rows, *sums, row])
    return s


def _chosen_tile(facts: StageFacts, call: Call, along: str | None, dot: DotProduct | None) -> RegisterTile:
    ranked = sorted(possible_tiles(facts, call, along, dot), key=lambda tile: tile.cycles)
    good = [tile for tile in ranked if tile.cycles <= _CLOSE_ENOUGH * ranked[0].cycles]
    by_label = {f"{tile.height}×{tile.vectors} along {tile.columns.loops[-1]}": tile for tile in good}
    return by_label[call.choose(facts.name, f"tile along {along or 'any'}", list(by_label))]


def _made_adjacent(s: Schedule, name: str, *loop_lists: list[str]) -> Schedule:
    """Moves the loops of each list next to each other, so that they can be fused."""
    own = s.loops(name)
    if all(own[own.index(loops[0]) :][: len(loops)] == loops for loops in loop_lists if loops):
        return s
    sums = [loop.name for loop in s.plan.stages[name].loops if loop.reduces]
    return ordered(s, name, [*(loop for loops in loop_lists for loop in loops), *sums])


def _row_loops(
    s: Schedule, facts: StageFacts, tile: RegisterTile, call: Call
) -> tuple[Schedule, list[str], list[str], list[str]]:
    """Cuts the rows into blocks (if they do not all fit the cache), strips, and the rows of one tile."""
    name, rows, sums = facts.name, tile.rows, facts.reduce_loops
    s, row = fused(s, name, rows.loops)
    row_count = facts.length(*rows.loops)
    # Where the sum slides a window, neighbouring rows read the same elements. Only its first loop then counts.
    has_window = any(facts.stride(each, loop) <= 1 for loop in sums[1:] for each in rows.reads)
    row_bytes = facts.length(*(sums[:1] if has_window else sums)) * facts.element_bytes

    def rows_in_a_block(share: float) -> int:
        fitting = share * call.target.hardware.cache_bytes / row_bytes
        if row_count <= max(1.5 * fitting, 32 * tile.height) or is_constant(rows, call):
            return row_count
        block_count = math.ceil(row_count / max(fitting, 8 * tile.height))
        return math.ceil(row_count / block_count / tile.height) * tile.height  # equal blocks of whole tiles

    blocks, size = [], call.choose(name, "rows of a block", [*map(rows_in_a_block, _CACHE_SHARES), row_count])
    if size < row_count:
        s, block, row = split(s, name, row, size, "bm")
        blocks.append(block)
    s, strip, row = split(s, name, row, tile.height)
    return s, blocks, [strip], [row]


def _sum_loops(s: Schedule, facts: StageFacts, tile: RegisterTile, call: Call) -> tuple[Schedule, list[str], list[str]]:
    """The reduce loops in order, and those of them to unroll. A few terms at a time hide the loop's own work."""
    name, rows, given = facts.name, tile.rows, facts.reduce_loops
    # Along an overlapping loop, one row reads what the next row has just read. If it were unrolled, the C compiler
    # would keep those values in registers and push the tile out. So such loops go outermost.
    row_stride = max((facts.stride(each, rows.loops[-1]) for each in rows.reads), default=math.inf)
    overlapping = [loop for loop in given if any(facts.stride(each, loop) <= row_stride < 8 for each in rows.reads)]
    orders = [overlapping + [loop for loop in given if loop not in overlapping], given, given[1:] + given[:1]]
    orders.insert(0 if not overlapping else len(orders), _walking_rows(facts, rows))
    sums = list(call.choose(name, "order of the sum", [tuple(each) for each in orders]))
    most = call.choose(name, "unrolled terms", [4, 1, 2, _WHOLE_WINDOW] if len(sums) > 1 else [4, 1, 2])
    if not sums or most == 1:
        return s, sums, []
    if facts.is_fixed(sums[-1]) and facts.length(sums[-1]) <= max(most, _SHORT_SUM):
        short = [loop for n, loop in enumerate(sums) if facts.is_fixed(*sums[n:]) and facts.length(*sums[n:]) <= most]
        return s, sums, short or sums[-1:]
    s, outer, inner = split(s, name, sums[-1], 8 if most == _WHOLE_WINDOW else most)
    return s, [*sums[:-1], outer, inner], [inner]


def _walking_rows(facts: StageFacts, rows: Side) -> list[str]:
    """The reduce loops, with a long one that walks along the memory of the rows' operand moved innermost."""
    reads = rows.reads or facts.reads
    long = [loop for loop in facts.reduce_loops if facts.length(loop) > _SHORT_SUM]
    walking = [loop for loop in long if all(facts.stride(each, loop) == 1 for each in reads)]
    return [*(loop for loop in facts.reduce_loops if loop not in walking), *walking]


def _columns_stay_in_cache(facts: StageFacts, columns: Side, call: Call) -> bool:
    """The inner of the two loops walks its operand again and again, so that should be the one that fits the cache."""
    size = facts.length(*facts.reduce_loops, *columns.loops) * facts.element_bytes
    return is_constant(columns, call) and size <= call.target.hardware.cache_bytes / 3


def _stretch_loops(
    s: Schedule, facts: StageFacts, sums: list[str], unrolled: list[str], call: Call
) -> tuple[Schedule, list[str], list[str]]:
    """The loop over stretches of the sum, if there is to be one, and the reduce loops inside it."""
    name, terms = facts.name, facts.length(*facts.reduce_loops)
    stretch_terms = call.choose(name, "depth of a panel", [terms, *(n for n in (128, 256, 512) if 2 * n <= terms)])
    if stretch_terms == terms or sums[0] in unrolled:
        return s, [], sums
    count = call.typical(s.plan.placed[name].graph.loops[sums[0]].extent)
    s, stretch, rest = split(s, name, sums[0], max(count * stretch_terms // terms, 1), "bm")
    return s, [stretch], [rest, *sums[1:]]


def _last_moving(facts: StageFacts, loops: list[str], side: Side) -> str | None:
    """The innermost of these loops that changes what the side reads."""
    moving = [loop for loop in loops if any(facts.vars[loop] in each.offset.loops for each in side.reads)]
    return moving[-1] if moving else None


def _packed(s: Schedule, facts: StageFacts, side: Side, by: str, at: str | None) -> Schedule:
    """`by` is one of the side's loops."""
    for source in dict.fromkeys(each.source for each in side.reads):
        if not is_read_elsewhere(facts, side, source):
            s = s.pack(facts.name, source, at=at)
        elif all(each.source != source for each in facts.reads_after_sum) and not s.plan.stages[facts.name].scan:
            s = s.pack(facts.name, source, at=at, by=by)
    return s


def _loops_for_threads(facts: StageFacts, call: Call, outer: list[str], pack_loop: str | None, panel: str) -> list[str]:
    """The loops that may be fused and shared among threads. They all lie on one side of the loop that packs."""
    around_tiles = outer[: max(len(outer) - 1, 1)]
    if pack_loop is None:
        return around_tiles
    down_to_pack = outer[: outer.index(pack_loop) + 1]
    if pack_loop == panel or facts.length(*down_to_pack) >= 2 * call.target.threads:
        return down_to_pack
    return around_tiles[len(down_to_pack) :]
