"""The GPU's rules: shared tiles for products, a block for each long row, and else a thread for each element."""

from collections.abc import Sequence
from contextlib import suppress

from ...api import Schedule
from ...errors import ScheduleError
from ...ir import dtypes
from ...ir.index import ONE, Var
from ...ir.nodes import loads
from . import products
from .call import Call
from .stage_facts import StageFacts, fused, in_tile, ordered, split

_SHORTEST_ROW = 32
_MOST_UNROLLED_TERMS = 32
_FEWEST_PANELS, _ROOMY = 4, 32 << 10  # for which a pipeline pays, and the bytes of shared memory that it may take


def _with_cheap_stages_inlined(s: Schedule, call: Call) -> Schedule:
    """Inlines the small stages that a CPU would compute just before their use. A GPU's threads share no cache."""
    placement = call.placement
    s = placement.settled(s)
    for name, kind in placement.kinds.items():
        stage = s.plan.stages[name]
        if (
            kind in ("attached", "ahead")
            and placement.roots[name] == call.stage
            and not (stage.inlined or stage.reducer)
        ):
            with suppress(ScheduleError):
                after = s.inline(name)
                small = all(len(loads(each.value)) <= _MOST_UNROLLED_TERMS for each in after.plan.placed.values())
                s = after if small else s
    return s


def first_mapping(s: Schedule, call: Call) -> Schedule:
    """Leaves the loops to the mapping that every unbound stage gets."""
    return call.placement.settled(s)


def threads(s: Schedule, call: Call) -> Schedule:
    """A thread for each element, or for 16 bytes of them. Neighbouring threads take neighbouring ones."""
    s, name = _with_cheap_stages_inlined(s, call), call.stage
    facts = StageFacts(s, name, call)
    if not facts.data_loops:
        return in_tile(s, name, None) if facts.reduce_loops else s
    accesses, length = [facts.store, *facts.reads], facts.length(*facts.data_loops)
    s, element = fused(s, name, facts.data_loops, "element")
    flat = facts.fusable_loops(facts.data_loops, accesses) == facts.data_loops and facts.is_fixed(*facts.data_loops)
    wide = not facts.placed.stage.reducer and flat and length % facts.lanes == 0 and length >= 1 << 14
    if wide and call.choose(name, "wide loads", [True, False]):
        s, element, lane = split(s, name, element, facts.lanes)
        s, length = s.vectorize(name, lane), length // facts.lanes
    count = call.choose(name, "threads", [256, 64, 128, 512])
    s, thread = _bound(s, name, element, min(count, length) if facts.is_fixed(*facts.data_loops) else count)
    if facts.placed.stage.reducer:
        s = in_tile(s, name, thread)
    if facts.is_fixed(*facts.reduce_loops) and facts.length(*facts.reduce_loops) <= _MOST_UNROLLED_TERMS:
        for loop in facts.reduce_loops:
            s = s.unroll(name, loop)
    return s


def _bound(s: Schedule, name: str, loop: str, count: int) -> tuple[Schedule, str]:
    s, block, thread = split(s, name, loop, count, "bt")
    return s.bind(name, block, "blockIdx.x").bind(name, thread, "threadIdx.x"), thread


def _is_long_row(facts: StageFacts) -> bool:
    along = bool(facts.reduce_loops) and any(facts.stride(each, facts.reduce_loops[-1]) == 1 for each in facts.reads)
    return along and facts.length(*facts.fusable_loops(facts.reduce_loops, facts.reads)) >= _SHORTEST_ROW


def has_long_rows(call: Call) -> bool | str:
    s, name, placement = call.settled, call.stage, call.placement
    sums = [StageFacts(s, each, call) for each in (name, *placement.attached_to(name)) if s.plan.stages[each].reducer]
    if not sums or not all(map(_is_long_row, sums)):
        return f"it has no reduction along rows of {_SHORTEST_ROW} elements or more, or it has another kind too"
    shared, shape = placement.shared[name], s.plan.stages[name].shape
    if any(shared.values()) or any(e.name != name and len(e.data_loops) > len(shared) for e in sums):
        return "its stages do not all work on the same row"
    in_blocks = {axis for axis, extent in enumerate(shape) if extent != ONE} <= set(shared)
    return in_blocks or not s.plan.stages[name].reducer or "its stages do not all work on the same row"


def row_blocks(s: Schedule, call: Call) -> Schedule:
    """A block for each row, whose threads reduce it together."""
    s, name = _with_cheap_stages_inlined(s, call), call.stage
    facts = StageFacts(s, name, call)
    attached = [each for each in call.placement.attached_to(name) if s.plan.stages[each].reducer]
    axes = [axis.name for axis in facts.placed.stage.axes]
    rows = [axes[axis] for axis in sorted(call.placement.shared[name])]
    within = [loop for loop in facts.data_loops if loop not in rows]
    all_facts = [StageFacts(s, stage, call) for stage in (name, *attached)]
    longest = max(each.length(*each.reduce_loops) for each in all_facts)
    count = call.choose(name, "threads", [256 if longest >= 2048 else 128 if longest >= 512 else 32, 32, 64, 128, 256])
    s = ordered(s, name, [*rows, *within, *facts.reduce_loops])
    if rows:
        s, row = fused(s, name, rows, "row")
        s = s.bind(name, row, "blockIdx.x")
        for each in attached:
            s = _across_threads(s.compute_at(each, name, row), each, StageFacts(s, each, call).reduce_loops, count)
    s = _across_threads(s, name, facts.reduce_loops or within, count)
    if "cuda" in call.target.families and call.choose(name, "shuffles", [True, False]):
        for each in (name, *attached):
            s = s.shuffle(each) if s.plan.stages[each].reduces_across else s
    return s


def _across_threads(s: Schedule, name: str, loops: Sequence[str], count: int) -> Schedule:
    if not loops:
        return s
    s, along = fused(s, name, loops)
    s, _, thread = split(s, name, along, count, "ot")
    return s.bind(name, thread, "threadIdx.x")


def has_shared_tiles(call: Call) -> bool | str:
    if (refusal := products.applies(call)) is not True:
        return refusal
    facts = StageFacts(products.with_groups_apart(call.settled, call), call.stage, call)
    found = products.sides(facts)
    big = (
        len(found) == 2
        and all(facts.length(*side.loops) >= 16 for side in found)
        and facts.length(*facts.reduce_loops) >= 8
    )
    return (big and len(facts.reads) == 2) or "it is not a product of two operands with 16 rows and 16 columns or more"


def shared_tiles(s: Schedule, call: Call) -> Schedule:
    """A block copies panels of both operands into shared memory, and each thread sums a small tile from them."""
    name, s = call.stage, products.with_groups_apart(call.placement.settled(s), call)
    facts = StageFacts(s, name, call)
    rows, columns = products.sides(facts)
    batch = [loop for loop in facts.data_loops if loop not in rows.loops + columns.loops]
    s = ordered(s, name, [*batch, *rows.loops, *columns.loops, *facts.reduce_loops])
    plain = all(len(side.loops) == 1 for side in (rows, columns)) and len(facts.reduce_loops) == 1
    s, depth = fused(s, name, facts.reduce_loops, "k")
    # A pack keeps each thread's elements together. An odd depth then spreads the threads over the banks.
    s, panels, step = split(s, name, depth, call.choose(name, "depth", [16, 8, 32] if plain else [9, 3, 7, 15]))
    levels = []
    for side, axis in ((rows, "y"), (columns, "x")):
        length = facts.length(*side.loops)
        each = call.choose(
            name, f"tile {axis}", [8 if length >= 1024 and axis == "y" else 4 if length >= 64 else 2, 1, 2, 4, 8]
        )
        count = call.choose(name, f"threads {axis}", [16 if length >= 32 else 8, 4, 8, 16, 32])
        s, loop = fused(s, name, side.loops)
        s, block, loop = split(s, name, loop, count * each, "bm")
        s, thread, element = split(s, name, loop, each, "te")
        levels.append((block, thread, element))
    (by, ty, ey), (bx, tx, ex) = levels
    s = ordered(s, name, [*batch, by, bx, ty, tx, panels, step, ey, ex])
    if batch:
        s, loop = fused(s, name, batch, "batch")
        s = s.bind(name, loop, "blockIdx.z")
    for loop, axis in ((by, "blockIdx.y"), (bx, "blockIdx.x"), (ty, "threadIdx.y"), (tx, "threadIdx.x")):
        s = s.bind(name, loop, axis)
    s = in_tile(s, name, tx)
    for side in (rows, columns):
        s = _in_shared_memory(s, facts, side, panels, plain)
    for stage, kind in call.placement.kinds.items():
        s = s.inline(stage) if kind == "ahead" and call.placement.roots[stage] == name else s
    s = s.unroll(name, step).unroll(name, ey).unroll(name, ex)
    if rows_of_a_warp := call.choose(name, "rows of a warp", [4, 0, 8]):
        with suppress(ScheduleError):  # the block has another shape, or packs
            s = s.warp_tile(name, rows_of_a_warp)
    return _pipelined(s, call, panels)


def _pipelined(s: Schedule, call: Call, panels: str) -> Schedule:
    """By default there are two stages, where the sum has several panels and that leaves room for a second block."""
    placed = s.plan.placed
    buffers = [placed[each.name].buffer for each in s.plan.attached_to(call.stage) if each.is_shared]
    shared = sum(b.bytes.offset * max(4 // dtypes.BYTES[b.dtype], 1) for b in buffers)  # WebGPU widens to 4 bytes
    fitting = [count for count in (2, 3, 4) if count * shared <= call.target.shared_bytes]
    pays = call.typical(placed[call.stage].graph.loops[panels].extent) >= _FEWEST_PANELS and 2 * shared <= _ROOMY
    count = call.choose(call.stage, "stages", [*fitting[: int(pays)], 1, *fitting])
    with suppress(ScheduleError):  # no operand is copied, or it is computed in the same launch
        return s.pipeline(call.stage, panels, count) if count > 1 else s
    return s


def _in_shared_memory(s: Schedule, facts: StageFacts, side: products.Side, at: str, plain: bool) -> Schedule:
    """A matrix is copied as a box, turned if need be so that a thread's elements lie next to each other."""
    name, source = facts.name, side.reads[0].source
    if products.is_read_elsewhere(facts, side, source):
        return s
    reads = facts.placed.reads(source)
    indices = reads[0].indices
    if (
        not plain
        or len(reads) > 1
        or any(len(index.atoms) > 1 or not all(isinstance(a, Var) for a in index.atoms) for index in indices)
    ):
        return s.pack(name, source, at=at, scope="shared")
    moving = [axis for axis, index in enumerate(indices) if facts.vars[side.loops[0]] in index.loops]
    order = (*(axis for axis in range(len(indices)) if axis not in moving), *moving)
    if order == tuple(range(len(indices))):
        return s.cache_read(name, source, at=at, scope="shared")
    return s.cache_read(name, source, at=at, scope="shared", order=order, pad=4)
