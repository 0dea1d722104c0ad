"""Hints that give every core a share of the work."""

from collections.abc import Iterator

from ...ir.nest import PARALLEL, SERIAL
from ...language.definition import fresh_name
from ...plan.placed import PlacedLoop
from ...steps.cache_write import CacheWrite
from ...steps.fuse import Fuse
from ...steps.parallel import Parallel
from ...steps.reorder import Reorder
from ...steps.rfactor import Rfactor
from ...steps.scan_orders import sequential_loops
from ...steps.split import Split
from ...steps.step import Step
from ...steps.vectorize import Vectorize
from ...units import format_count
from .hint import Hint, loop_names, names_of
from .main_store import MainStore
from .tiles import tile_loops

_WORTH_THREADS = 1 << 16  # stores, or vectors of a register tile; fewer take less time than waking the threads
_SHARES = 4  # for each thread, so that none is left long with the last one
_WIDE = 256  # elements of a row that are worth giving to a thread


def thread_hints(store: MainStore) -> Iterator[Hint]:
    threads, chain = store.target.threads, store.placed.chain
    if threads == 1 or any(loop.kind == PARALLEL for loop in chain):
        return
    runs, tile = store.occurrence.runs(store.sizes).value, tile_loops(store)
    if runs < _WORTH_THREADS * (store.lanes if tile and tile.rows > 1 else 1):
        return
    loops = [loop for loop in chain if store.length(loop) > 1]
    finding = f"One thread does all {format_count(runs)} stores of {store.name}, and the target has {threads}."
    sequential = sequential_loops(store.plan, loops[0].stage)
    if sequential and loops[0].var.name in sequential:
        free = [e for e in store.loops if not e.reduces and e.stage == loops[0].stage and e.var.name not in sequential]
        if free and free[0] is store.loops[-1] and store.length(free[0]) >= threads * _WIDE:
            action, steps = _pieces_of_rows(store, free[0])
        elif free and store.length(*store.loops[store.loops.index(free[0]) :]) >= _WORTH_THREADS * store.lanes:
            action, steps = _outer_loops(store, free[0])
        else:
            return
    elif not loops[0].reduces:
        action, steps = _outer_loops(store, loops[0])
    elif wide := next((e for e in store.free_loops if not e.reduces and store.length(e) >= threads * _WIDE), None):
        action, steps = _pieces_of_rows(store, wide)
    else:
        action, steps = _pieces_of_the_sum(store)
    yield Hint(finding, action, tuple(steps), ("threads",))


def _outer_loops(store: MainStore, outer: PlacedLoop) -> tuple[str, list[Step]]:
    """The outermost loop, cut up if it is a vector, or fused with the next ones if it cannot be shared evenly."""
    stage, name, threads = outer.stage, outer.var.name, store.target.threads
    if outer is store.vector:
        size = max(store.length(outer) // (_SHARES * threads * store.lanes), 1) * store.lanes
        pieces, rest = loop_names(store.plan, outer, "o", "i")
        split = Split(stage, name, min(size, _WORTH_THREADS), into=(pieces, rest))
        return f"share pieces of `{name}` among the threads", [split, Parallel(stage, pieces)]
    own, run = store.plan.placed[stage], [outer]
    sites = {each.at.loop for each in store.plan.attached_to(stage) if each.at}
    sites |= {own.stage.write_cache.at} if own.stage.write_cache else set()
    for loop in own.loops[own.loops.index(outer) + 1 : -1]:
        count = store.length(*run)
        if count >= _SHARES * threads or count % threads == 0 or run[-1].var.name in sites:
            break
        if loop.reduces or loop.kind != SERIAL:
            break
        if own.stage.redirects:  # a pack has an axis for each loop, so fusing would multiply its size
            run = [max(outer, loop, key=store.length)]
            break
        run.append(loop)
    if len(run) == 1:
        return f"make `{run[0].var.name}` parallel", [Parallel(stage, run[0].var.name)]
    (whole,) = loop_names(store.plan, outer, "_all")
    action = f"fuse `{'`, `'.join(names_of(*run))}`, and make that parallel"
    return action, [Fuse(stage, names_of(*run), into=whole), Parallel(stage, whole)]


def _pieces_of_rows(store: MainStore, wide: PlacedLoop) -> tuple[str, list[Step]]:
    """The outermost loop must run in order, so each thread takes some of the columns through all of it."""
    pieces, rest = loop_names(store.plan, wide, "o", "i")
    size = -(-store.length(wide) // (store.target.threads * store.lanes)) * store.lanes
    order = (pieces, *names_of(*store.loops[: store.loops.index(wide)]))
    steps = [Split(store.name, wide.var.name, size, into=(pieces, rest)), Reorder(store.name, order)]
    return f"give each thread a piece of `{wide.var.name}`", [*steps, Parallel(store.name, pieces)]


def _pieces_of_the_sum(store: MainStore) -> tuple[str, list[Step]]:
    """There are too few elements to share, so each thread reduces some of the terms."""
    along, *inside = store.loops
    pieces, rest = loop_names(store.plan, along, "o", "i")
    partial = fresh_name(f"{store.name}_rf", store.plan.names)
    steps: list[Step] = [
        Split(store.name, along.var.name, parts=store.target.threads, into=(pieces, rest)),
        Rfactor(store.name, pieces, into=partial),
        Reorder(partial, (pieces, rest, *names_of(*inside))),
        *([] if store.placed.scattering else [CacheWrite(partial, pieces)]),
        *([Vectorize(partial, store.vector.var.name)] if store.vector else []),
        Parallel(partial, pieces),
    ]
    return f"give each thread a piece of `{along.var.name}`, with partial results of its own", steps
