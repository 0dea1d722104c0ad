"""Hints about the order of a stage's loops, its vectors and its threads."""

from collections.abc import Iterator

from ...ir.nest import PARALLEL
from ...language.definition import fresh_name
from ...plan.placed import PlacedLoop
from ...steps.parallel import Parallel
from ...steps.reorder import Reorder
from ...steps.rfactor import Rfactor
from ...steps.split import Split
from ...steps.tile import Tile
from ...steps.vectorize import Vectorize
from ...units import format_count
from .hint import Hint, loop_names
from .main_store import MainStore

_WORTH_THREADS = 100_000  # stores


def access_hints(store: MainStore) -> Iterator[Hint]:
    inner, names = store.loops[-1], [loop.var.name for loop in store.loops]
    best = min(reversed(store.loops), key=lambda loop: len(store.strided(loop)))
    if store.vector:
        return
    if store.strided(inner):
        finding = f"The innermost loop {store.jumps(inner, store.strided(inner)[0])}: a new cache line every time."
        if best is not inner:
            order = (*names[store.loops.index(best) + 1 :], best.var.name)
            yield Hint(finding, f"move `{best.var.name}` inside", (Reorder(store.name, order),))
        elif len(names) > 1 and min(map(store.length, store.loops[-2:])) > 32:
            yield Hint(
                f"{finding} No order suits every tensor, but a small tile uses up each line while it is cached.",
                f"tile `{names[-2]}` and `{names[-1]}`",
                (Tile(store.name, ((names[-2], 16), (names[-1], 8))),),
            )
    elif not inner.reduces and store.length(inner) >= 4:
        finding = f"`{names[-1]}` takes neighbouring elements one by one, and a vector holds {store.lanes}."
        yield Hint(finding, f"vectorize `{names[-1]}`", (Vectorize(store.name, names[-1]),))
    elif store.length(inner) >= 16 * store.lanes:
        outer, lane = loop_names(store.plan, store.name, inner, "o", "i")
        partial = fresh_name(f"{store.name}_rf", store.plan.names)
        split = Split(store.name, names[-1], 4 * store.lanes, into=(outer, lane))
        yield Hint(
            f"Each iteration of `{names[-1]}` waits for the one before, since all of them update one element.",
            f"keep {4 * store.lanes} partial results, in vectors",
            (split, Rfactor(store.name, lane, into=partial), Vectorize(partial, lane)),
        )
    elif inner.reduces and (along := _neighbours_loop(store)):
        yield Hint(
            f"Each iteration of `{names[-1]}` waits for the one before, and those of `{along.var.name}` do not.",
            f"move `{along.var.name}` inside",
            (Reorder(store.name, (*names[store.loops.index(along) + 1 :], along.var.name)),),
        )


def _neighbours_loop(store: MainStore) -> PlacedLoop | None:
    """The innermost loop that is worth vectorizing: it is long enough, is no reduce loop, and has no long stride."""
    long_enough = (loop for loop in reversed(store.loops) if not loop.reduces and store.length(loop) >= store.lanes)
    return next((loop for loop in long_enough if not store.strided(loop)), None)


def thread_hints(store: MainStore) -> Iterator[Hint]:
    if store.target.threads == 1 or store.runs < _WORTH_THREADS:
        return
    outer = next((loop for loop in store.placed.chain if store.length(loop) > 1), store.loops[0])
    if all(loop.kind != PARALLEL for loop in store.placed.chain):
        yield Hint(
            f"One thread does all {format_count(store.runs)} stores of {store.name}, "
            f"and the target has {store.target.threads}.",
            f"make `{outer.var.name}` parallel",
            (Parallel(outer.stage, outer.var.name),),
        )
