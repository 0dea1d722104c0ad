"""What must hold of a schedule after every step."""

from collections.abc import Sequence

from .. import limits
from ..errors import ScheduleError, listing
from ..ir.instructions import loops_as_text
from ..ir.nest import BLOCK_AXES, COOPERATIVE, GPU_AXES, PARALLEL, SERIAL, THREAD_AXES, UNROLLED, VECTORIZED, WIDENED
from ..ir.printing import show
from .placed import Placed, PlacedLoop


def check_enclosure(name: str, path: tuple[PlacedLoop, ...], readers: Sequence[Placed]) -> None:
    """The loop that a stage is computed at must enclose every read of it."""
    depths = {reader: min(read.depth for read in reader.reads(name)) for reader in readers}
    for reader, depth in depths.items():
        if reader.chain[: min(depth, len(path))] == path:
            continue
        around = zip(*(each.chain[:deep] for each, deep in depths.items()), strict=False)
        common = [loops[0] for loops in around if len(set(loops)) == 1]
        inside = reader.chain[: len(path)] == path
        where = "after its reduction, outside" if inside else "outside"
        ways = [f"compute {name} at {listing(common, 6)}"] if common else []
        ways += [] if inside or reader.stage.name == path[-1].stage else [f"compute {reader.stage.name} there first"]
        raise ScheduleError(
            f"{name} would be computed inside {path[-1]}, but {reader.stage.name} reads it {where} that loop.\n"
            f"Instead, {', or '.join([*ways, f'keep {name} at the root'])}."
        )


def check_loops(placed: Placed) -> None:
    """The nest must not be too deep, and its vectorized, unrolled and parallel loops must fit inside one another."""
    stage = placed.stage
    if len(placed.chain) > limits.NEST_DEPTH:
        raise ScheduleError(f"{stage.name} would be nested in over {limits.NEST_DEPTH} loops; fuse some of them")
    outer: dict[str, PlacedLoop] = {loop.kind: loop for loop in placed.path}
    if VECTORIZED in outer:
        raise ScheduleError(
            f"{stage.name} would be computed inside the vectorized loop {outer[VECTORIZED]}.\n"
            "Compute it at a loop further out, or inline it."
        )
    copies = 1
    for loop in placed.chain:
        if loop.kind == UNROLLED:
            copies *= _unrolled_extent(loop)
            if copies > limits.UNROLLED_COPIES:
                raise ScheduleError(
                    f"unrolling {loop} would make {copies:,} copies of its body; the limit is "
                    f"{limits.UNROLLED_COPIES:,}.\nSplit the loop, and unroll the inner part."
                )
    for loop in placed.loops:
        if loop.kind == VECTORIZED and VECTORIZED in outer:
            raise ScheduleError(f"{loop} and {outer[VECTORIZED]} cannot both be vectorized; fuse them, or unroll one")
        if loop.kind == PARALLEL and (clash := next((each for each in outer.values() if each.kind != SERIAL), None)):
            advice = "fuse the two loops instead" if clash.kind == PARALLEL else "keep the parallel loop further out"
            raise ScheduleError(f"the parallel loop {loop} would be inside the {clash.kind} loop {clash}; {advice}")
        outer[loop.kind] = loop
    if stage.write_cache and (placed.cache_depth or 0) > placed.vector_depth:
        raise ScheduleError(
            f"{stage.write_cache.name} would live inside the vectorized loop {outer[VECTORIZED]}; "
            "keep that loop inside the one that it is cached at"
        )


def check_intrinsic(placed: Placed) -> None:
    """The innermost loops of a tensorized stage must compute the intrinsic's formula, with nothing else inside them."""
    stage, intrinsic = placed.stage, placed.stage.intrinsic
    if intrinsic is None:
        return
    loops, value = placed.loops[-intrinsic.depth :], placed.in_loops.node(placed.value)
    axes, reduced = ([loop.var for loop in loops if loop.reduces == reduces] for reduces in (False, True))
    if intrinsic.arguments(axes, reduced, stage.reducer, value) is None:
        raise ScheduleError(
            f"the innermost loops of {stage.name} would not match their intrinsic.\n    {intrinsic}\n"
            f"    {stage.name}: {loops_as_text(axes, reduced, stage.reducer, value)}\n"
            "Make them match by split, reorder or narrow, before tensorize."
        )
    outside = len(placed.loops) - len(loops)
    sums_start = placed.reduce_depth if stage.reducer else 0
    if max(sums_start, placed.cache_depth or 0) > outside or any(e.kind not in (SERIAL, *WIDENED) for e in loops):
        raise ScheduleError(
            f"{loops[0]} and the loops inside it would be one instruction, so none can be shared among threads, "
            "or start a total or a tile.\nKeep those, and a reduce loop, outside it."
        )
    guarded = {var for guard in placed.guards for var in guard.condition.loops}
    if short := [loop for loop in loops if loop.var in guarded and loop.kind == SERIAL]:
        raise ScheduleError(
            f"{short[0]} is cut short at an edge, where the instruction would not fit.\n"
            "Vectorize or unroll it first, so that the edge gets code of its own."
        )


def _unrolled_extent(loop: PlacedLoop) -> int:
    if loop.var.extent.constant is None:
        raise ScheduleError(
            f"{loop} runs {show(loop.var.extent)} times, which is not a constant, so it cannot be unrolled.\n"
            "Split it by a factor, and unroll the inner loop."
        )
    return max(loop.var.extent.constant, 1)


def check_bindings(placed: Placed, readers: Sequence[Placed]) -> None:
    """No two threads may write one element, and none may need what is in another's registers."""
    stage = placed.stage
    bound = [loop for loop in placed.loops if loop.kind in GPU_AXES]
    # A shared stage is computed once for the block, so the threads are free to divide it up anew.
    taken = {} if stage.is_shared else {loop.kind: loop for loop in placed.path}
    for loop in placed.loops:
        if loop in bound and (clash := taken.get(loop.kind) or taken.get(VECTORIZED)):
            raise ScheduleError(
                f"{loop} cannot be bound to {loop.kind}, since {clash} around it is {clash.kind}.\n"
                "Use another axis, or fuse the two loops."
            )
        taken[loop.kind] = loop
    # The host can run the outer loops of a scan, and launch each of its stages in turn.
    in_turn = (stage.follows_host or stage.dependences) and not any(loop.kind in GPU_AXES for loop in placed.path)
    if stage.at and not in_turn and (across_blocks := [loop for loop in bound if loop.kind in BLOCK_AXES]):
        raise ScheduleError(
            f"{stage.name} would be computed inside {placed.path[-1]}, where a block cannot wait for other blocks, "
            f"so {across_blocks[0]} cannot be bound to {across_blocks[0].kind}.\n"
            "Bind it to threads, or use compute_root."
        )
    if stage.at and stage.copy and bound and not stage.is_shared:
        raise ScheduleError(
            f"{stage.name} is local to each thread, so with {bound[0]} bound, one thread would read another's part.\n"
            'Make the copy with scope="shared", or leave its loops unbound.'
        )
    if stage.is_shared and stage.copy and stage.copy.stages > 1 and placed.path[-1].kind not in (SERIAL, UNROLLED):
        raise ScheduleError(
            f"{stage.name} would be fetched ahead along {placed.path[-1]}, which is {placed.path[-1].kind}, so its "
            "iterations do not follow each other.\nPipeline a loop that each thread runs, such as that of a sum."
        )
    if stage.is_shared and stage.copy and stage.write_cache:
        raise ScheduleError(f"{stage.name} is a shared copy, which has no use for a tile; cache a stage that computes")
    if (bound or stage.is_shared) and (fill := [loop for loop in placed.path if loop.kind == COOPERATIVE]):
        raise ScheduleError(
            f"{stage.name} needs the block's threads, but inside {fill[0]} they are busy filling {fill[0].stage}.\n"
            f"Compute it outside the loops of {fill[0].stage}."
        )
    owner = next((loop for loop in placed.path if loop.kind in THREAD_AXES), None)
    for reader in readers if owner and not stage.is_shared else ():
        sharing = [loop.stage for loop in reader.chain[len(placed.path) :] if loop.shared]
        if reader.stage.is_shared:
            sharing.append(reader.stage.name)
        if sharing:
            raise ScheduleError(
                f"{stage.name} would be local to each thread of {owner}, but all threads compute {sharing[0]}, "
                f"so one would read another's.\nInline {stage.name}, or compute it outside that loop."
            )
