"""Schedules attention on a CPU by `online_softmax`: a block of queries meets one block of keys at a time.

[heads]             the keys and the values of a head are packed here
queries             a block of them
    block           of keys. Its scores and weights stay in the cache
        scores, top, weights, total, values
        the running totals take the block in
"""

import math
from dataclasses import replace

from ...api import Schedule
from ...plan.stages import Site
from ...steps.support.attention import attention_in
from . import products
from .call import Call
from .inner_loops import inner_loops
from .register_tiles import tiled_product
from .stage_facts import ordered, parallelized, running_loops, split

LEAST_SCORES = 1 << 18  # fewer stay in the cache anyway
_KEYS, _MASKED_KEYS, _QUERIES = 2048, 128, 24


def applies(call: Call) -> bool | str:
    found = attention_in(call.settled.plan, call.stage)
    if not found or not found.queries or len(found.queries) == len(found.new.owner.axes):
        return "it is not a product of a softmax with a matrix"
    return True


def priority(call: Call) -> float:
    found = attention_in(call.settled.plan, call.stage)
    assert found is not None
    return 14 if math.prod(call.typical(each.extent) for each in (*found.queries, found.key)) >= LEAST_SCORES else 0.5


def attention_blocks(s: Schedule, call: Call) -> Schedule:
    """The scores are made and used one block at a time, and are never stored whole."""
    name, s = call.stage, call.placement.settled(s)
    found = attention_in(s.plan, name)
    assert found is not None
    keys, most = call.typical(found.key.extent), _MASKED_KEYS if any(found.masks()) else _KEYS
    width = 4 * call.target.lanes()
    even = math.ceil(keys / math.ceil(keys / most) / width) * width if found.key.extent.constant else min(most, 512)
    s = s.online_softmax(
        name, call.choose(name, "keys of a block", [min(even, found.key.extent.constant or even), 128, 256, 1024])
    )
    inside = [each.name for each in s.plan.attached_to(name)]

    *heads, query = (each.name for each in found.queries)
    block, *features = s.loops(name)[len(heads) + 1 :]
    s, queries, query = split(s, name, query, call.choose(name, "queries of a block", [_QUERIES, 12, 48, 96]))
    s = ordered(s, name, [*heads, queries, block, query, *features]).vectorize(name, features[-1])
    count, threads = math.prod(call.typical(each.extent) for each in found.queries[:-1]), call.target.threads
    shares_heads = count % threads == 0 or count >= 4 * threads
    s = parallelized(
        s, name, [e for e in heads if e in running_loops(s, name)] if shares_heads else [queries], math.inf, call
    )
    around = s.loops(name)[: s.loops(name).index(queries)]
    for each in reversed(inside):
        own = replace(call, stage=each, start=s)
        if products.has_two_sides(s, own):
            s = tiled_product(s, own, s.plan.stages[each].axes[-1].name, Site(name, around[-1] if around else None))
        else:
            s = inner_loops(s, each, call, [])
    return s
