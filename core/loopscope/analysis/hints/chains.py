"""Hints for an innermost loop whose iterations all update one element, so that each waits for the one before."""

from collections.abc import Iterator

from ...ir.nest import SERIAL
from ...ir.nodes import Bundle
from ...language.definition import fresh_name
from ...plan.placed import PlacedLoop
from ...steps.compute_at import ComputeAt
from ...steps.fuse import Fuse
from ...steps.rfactor import Rfactor
from ...steps.split import Split
from ...steps.step import Step
from ...steps.vectorize import Vectorize
from .hint import Hint, loop_names, names_of
from .main_store import MainStore
from .strides import product_column
from .vectors import continuing_loops

_MOST_VECTORS = 4  # of partial results: about as many as there are additions under way at once


def chain_hints(store: MainStore) -> Iterator[Hint]:
    inner = store.loops[-1]
    if store.vector or not inner.reduces or store.strided(inner) or product_column(store):
        return
    run = continuing_loops(store)
    is_long_chain = isinstance(store.placed.value, Bundle)  # as in an argmax, so that even half a vector pays
    if store.length(*run) >= (1 if is_long_chain else 2) * store.lanes and inner.kind == SERIAL:
        yield _partial_results(store, run)
    elif along := _neighbours_loop(store):
        yield Hint(
            f"Each iteration of `{inner.var.name}` waits for the one before, and those of `{along.var.name}` do not.",
            f"move `{along.var.name}` inside",
            (store.moved_inside(along),),
            ("chain", "scalar"),
        )


def _partial_results(store: MainStore, run: list[PlacedLoop]) -> Hint:
    inner, name = run[-1], store.name
    # Combining the partial results takes time too, so a short sum gets fewer of them.
    count = store.lanes * min(max(store.length(*run) // (4 * store.lanes), 1), _MOST_VECTORS)
    count //= 2 if store.length(*run) < 2 * store.lanes else 1
    outer, lane, whole = loop_names(store.plan, inner, "o", "i", "_all")
    partial = fresh_name(f"{name}_rf", store.plan.names)
    steps: list[Step] = [Fuse(name, names_of(*run), into=whole)] if len(run) > 1 else []
    steps += [Split(name, whole if steps else inner.var.name, count, into=(outer, lane))]
    steps += [Rfactor(name, lane, into=partial), Vectorize(partial, lane)]
    if data := [loop for loop in store.placed.loops[: store.placed.reduce_depth] if loop in store.free_loops]:
        steps.append(ComputeAt(partial, name, data[-1].var.name))
    return Hint(
        f"Each iteration of `{inner.var.name}` waits for the one before, since all of them update one element.",
        f"keep {count} partial results, in {'vectors' if count > store.lanes else 'a vector'}",
        tuple(steps),
        ("chain", "scalar"),
    )


def _neighbours_loop(store: MainStore) -> PlacedLoop | None:
    """The innermost loop that is worth vectorizing: it is long enough, is no reduce loop, and has no long stride."""
    long_enough = (loop for loop in reversed(store.free_loops) if not loop.reduces and store.length(loop) >= 4)
    return next((loop for loop in long_enough if not store.strided(loop)), None)
