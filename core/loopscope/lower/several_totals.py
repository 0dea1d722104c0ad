"""The stores that update all the totals of a reducer that keeps several, such as argmax.

Each new value is a formula in all the old ones, so the updates must take effect at once. Usually they can be ordered so
that none reads a total that is already overwritten:

    best_1 = where(A[k] > best_0, k, best_1)
    best_0 = maximum(best_0, A[k])

Where they cannot, the new values go to spare buffers first.
"""

from ..ir.nodes import Combiner, Operand, walk


def order_of_updates(combiner: Combiner) -> tuple[int, ...] | None:
    """The totals in an order in which each can be overwritten at once, if there is one."""
    reads = {
        number: {each.number for each in walk(result) if isinstance(each, Operand) and each.side == 0} - {number}
        for number, result in enumerate(combiner.results)
    }
    order: list[int] = []
    while reads:
        unread = next((number for number in reads if not any(number in others for others in reads.values())), None)
        if unread is None:
            return None
        order.append(unread)
        del reads[unread]
    return tuple(order)
