"""Random computations with scans, ragged axes, scatters and the rarer reducers.

Each formula is written once, against a dialect. `Symbols` makes tensors of it. `Numbers` runs it on Python's integers,
by recursion, so that the expected values owe nothing to any order of loops.
"""

import math
import operator
from functools import cache, reduce

import numpy as np

import loopscope as ls
from random_programs import Program

MOST_ELEMENTS = 700


def complex_product(a, b):
    """Each new value needs both old ones, so neither can be overwritten first."""
    return (a[0] * b[0] + a[1] * b[1] * 4) % 5, (a[0] * b[1] + a[1] * b[0]) % 5


class Symbols:
    def __init__(self, dtype):
        self.dtype = dtype if np.dtype(dtype).itemsize >= 4 else "int32"

    def read(self, tensor, at):
        return tensor[tuple(at)].astype(self.dtype)

    def where(self, conditions, then, otherwise):
        return ls.where(reduce(operator.and_, conditions), then(), otherwise) if conditions else then()

    minimum, maximum = staticmethod(ls.minimum), staticmethod(ls.maximum)

    def reduced(self, kind, bounds, term):
        k = ls.reduce_axis(bounds, "k")
        value = term(k)
        if kind == "spread":
            spread = ls.reducer(lambda a, b: (a[0] + b[0], ls.maximum(a[1], b[1])), identity=(0, 0))
            total, top = spread((value, value), axis=k)
            return total + top * 2
        if kind == "complex":
            real, imaginary = ls.reducer(complex_product, identity=(1, 0))((value % 5, value * 0 + 1), axis=k)
            return real + imaginary * 2
        if kind == "prod":
            return ls.prod(ls.minimum(value, 1), axis=k)
        found = getattr(ls, kind)(value, axis=k)
        clipped = {"max": lambda: ls.maximum(found, 0), "min": lambda: ls.minimum(found, 9), "sum": lambda: found}
        return clipped.get(kind, lambda: (found + 1).astype(self.dtype))()


class Numbers:
    minimum, maximum = staticmethod(min), staticmethod(max)

    def read(self, array, at):
        if callable(array):
            return array(*at)
        assert min(at, default=0) >= 0
        return int(array[tuple(at)])

    def where(self, conditions, then, otherwise):
        return then() if all(conditions) else otherwise

    def reduced(self, kind, bounds, term):
        values = [term(k) for k in range(*bounds)]
        if kind == "complex":
            real, imaginary = reduce(complex_product, [(value % 5, 1) for value in values], (1, 0))
            return real + imaginary * 2
        if kind.startswith("arg"):
            return bounds[0] + int(getattr(np, kind)(values)) + 1 if values else 0
        top = max([0, *values])
        product = math.prod(min(value, 1) for value in values)
        return {"sum": sum(values), "max": top, "min": min([9, *values]), "prod": product}.get(
            kind, sum(values) + top * 2
        )


REDUCERS = ["sum", "sum", "sum", "max", "min", "prod", "argmax", "argmin", "spread", "complex"]


def with_entry(at, axis, value):
    return (*at[:axis], value, *at[axis + 1 :])


def tabulated(shape, element):
    return np.array([element(*at) for at in np.ndindex(*shape)], int).reshape(shape)


class RecurrentProgram(Program):
    def kinds(self):
        own = [getattr(self, name) for name in vars(RecurrentProgram) if name.startswith("make_")]
        own += [self.make_scan, self.make_time_steps]
        return super().kinds() + own * (3 if len(self.known) > 1 else 30)

    def small(self, x, a):
        """The values from 0 to 4, on which no dtype wraps or rounds."""
        return ls.compute(x.shape, lambda *i: x[i] % 5), np.asarray(a % 5).astype(int)

    def computed(self, x, a, shapes, formula):
        """`formula` takes a dialect, the small values, their shape and the indices."""
        (y, b), symbols = self.small(x, a), Symbols(x.dtype)
        tensor = ls.compute(shapes[0], lambda *i: (formula(symbols, y, x.shape, i) % 7).astype(x.dtype))
        return tensor, tabulated(shapes[1], lambda *i: formula(Numbers(), b, a.shape, i) % 7)

    def scanned(self, x, a, steps):
        """A scan over the axes of `x`, or with `steps`, over one more axis ahead of them."""
        choose, (y, b) = self.random, self.small(x, a)
        shape, lengths = ((steps,) * bool(steps) + each.shape for each in (x, a))
        order = choose.sample(range(len(shape)), len(shape))
        order = sorted(order, key=bool) if steps else order
        ways, count = [choose.choice([1, 1, -1]) for _ in shape], choose.choice([1, 1, 1, 2, 2, 3])

        def distance():
            first = choose.choice([0, choose.randrange(len(order))])
            along = [0] * first + [choose.choice([1, 1, 2])] + [choose.choice([-1, 0, 0, 1, 2]) for _ in order]
            return [along[order.index(axis)] * ways[axis] for axis in range(len(shape))]

        taps = [[(choose.randrange(count), distance()) for _ in range(choose.randint(1, 3))] for _ in range(count)]
        for later in range(1, count):
            taps[later] += [(later - 1, [0] * len(shape))] * choose.randint(0, 1)
        inner = [(choose.choice(["", "", "", "earlier", "row"]), choose.choice(REDUCERS)) for _ in range(count)]
        sources, carried = [choose.randrange(count) for _ in range(count)], choose.choice(order)

        def formula(m, given, scans, extents, i, number):
            value = m.read(given, i[bool(steps) :]) + number
            for weight, (source, gaps) in enumerate(taps[number], 1):
                at = [index - gap for index, gap in zip(i, gaps, strict=True)]
                inside = [at[n] >= 0 if gap > 0 else at[n] < extents[n] for n, gap in enumerate(gaps) if gap]
                value = value + m.where(inside, lambda at=at, source=source: m.read(scans[source], at), 1) * weight
            (kind, reducer), source = inner[number], scans[sources[number]]
            if kind == "earlier":
                bounds = (0, i[carried]) if ways[carried] > 0 else (i[carried] + 1, extents[carried])
                value = value + m.reduced(reducer, bounds, lambda k: m.read(source, with_entry(i, carried, k)))
            if kind == "row" and len(order) > 1:
                outer, across = order[:2]
                at = with_entry(i, outer, i[outer] - ways[outer])

                def row():
                    return m.reduced(reducer, (0, extents[across]), lambda k: m.read(source, with_entry(at, across, k)))

                value = value + m.where([at[outer] >= 0, at[outer] < extents[outer]], row, 0)
            return value % 7

        symbols = Symbols(x.dtype)
        tensors = ls.scan(
            shape, lambda S, *i: tuple(formula(symbols, y, S, shape, i, n) for n in range(count)), [x.dtype] * count
        )
        values = [cache(lambda *i, n=n: formula(Numbers(), b, values, lengths, i, n)) for n in range(count)]
        for ordered in np.ndindex(*(lengths[axis] for axis in order)):  # in this order, the recursion stays shallow
            at = [
                ordered[order.index(n)] if way > 0 else lengths[n] - 1 - ordered[order.index(n)]
                for n, way in enumerate(ways)
            ]
            for each in values:
                each(*at)
        chosen = choose.randrange(count)
        return tensors[chosen], tabulated(lengths, values[chosen]), ways[0]

    def make_scan(self, x, a):
        return self.scanned(x, a, 0)[:2] if x.ndim and a.size <= MOST_ELEMENTS else None

    def make_time_steps(self, x, a):
        """Only the last step or two are read, so the storage can fold."""
        steps, from_end = self.random.randint(2, 7), self.random.choice([0, 0, 0, 1])
        if x.ndim > 2 or a.size * steps > MOST_ELEMENTS * 2:
            return None
        u, values, way = self.scanned(x, a, steps)
        last = steps - 1 - from_end if way > 0 else from_end
        return ls.compute(x.shape, lambda *i: u[(last, *i)]), values[last]

    def make_ragged(self, x, a):
        if not self.pick_axis(x, a) or a.size > MOST_ELEMENTS:
            return None
        axis, reducer = self.axis, self.random.choice(REDUCERS)
        bounds = self.random.choice(
            [
                lambda m, i, n: (0, i + 1),
                lambda m, i, n: (0, i),
                lambda m, i, n: (i, n),
                lambda m, i, n: (i // 2, i),
                lambda m, i, n: (i, n - i),
                lambda m, i, n: (m.maximum(i - 2, 0), m.minimum(i + 3, n)),
            ]
        )

        def formula(m, y, shape, i):
            return m.reduced(reducer, bounds(m, i[axis], shape[axis]), lambda k: m.read(y, with_entry(i, axis, k)))

        return self.computed(x, a, (x.shape, a.shape), formula)

    def make_segments(self, x, a):
        """The bounds come from data, and are often out of order or outside the tensor."""
        if not (picked := self.pick_axis(x, a)) or a.size > MOST_ELEMENTS:
            return None
        axis, rows, reducer = self.axis, self.random.randint(1, 9), self.random.choice(REDUCERS)
        edges = self.numbers.integers(-2, picked[1] + 3, rows + 1).astype(self.random.choice(["int32", "int64"]))
        edges = edges if self.random.random() < 0.3 else np.sort(edges)
        table = ls.constant(edges)
        table = table if self.random.random() < 0.7 else ls.compute(table.shape, lambda i, given=table: given[i])

        def formula(m, y, shape, i):
            starts = edges.clip(0, picked[1]).tolist() if isinstance(m, Numbers) else table
            return m.reduced(
                reducer, (starts[i[axis]], starts[i[axis] + 1]), lambda k: m.read(y, with_entry(i, axis, k))
            )

        return self.computed(x, a, [with_entry(each.shape, axis, rows) for each in (x, a)], formula)

    def make_reducer(self, x, a):
        if not self.pick_axis(x, a) or a.size > MOST_ELEMENTS * 4:
            return None
        axis, reducer = self.axis, self.random.choice(REDUCERS[5:])

        def formula(m, y, shape, i):
            return m.reduced(reducer, (0, shape[axis]), lambda k: m.read(y, (*i[:axis], k, *i[axis:])))

        return self.computed(x, a, [each.shape[:axis] + each.shape[axis + 1 :] for each in (x, a)], formula)

    def make_triangle(self, x, a):
        if x.ndim != 2 or a.size * len(a) > MOST_ELEMENTS * 10:
            return None
        shift, reducer = self.random.randint(-1, 1), self.random.choice(REDUCERS[:4])

        def formula(m, y, shape, at):
            def product():
                return m.reduced(reducer, (0, shape[1]), lambda k: m.read(y, (at[0], k)) * m.read(y, (at[1], k)))

            return m.where([at[1] <= at[0] + shift], product, 3)

        return self.computed(x, a, [each.shape[:1] * 2 for each in (x, a)], formula)

    def make_scatter(self, x, a):
        if not self.pick_axis(x, a) or a.size > MOST_ELEMENTS * 4:
            return None
        choose, axis, (y, b), symbols = self.random, self.axis, self.small(x, a), Symbols(x.dtype)
        rule, bins, start = (
            choose.choice(["sum", "sum", "max", "min", "last"]),
            choose.randint(1, 9),
            choose.randint(0, 3),
        )
        kept = [n for n in range(x.ndim) if n != axis and choose.random() < 0.6]
        where = choose.choice([lambda v, i: v * 2 - 1, lambda v, i: (v + i) % 6, lambda v, i: i // 3, lambda v, i: v])
        shape, lengths = ((*(each.shape[n] for n in kept), bins) for each in (x, a))

        def point(m, values, i, whole):
            value = m.read(values, i)
            return (*(i[n] for n in kept), where(whole(value), i[axis]), value + 1)

        initial, expected = start, np.full(lengths, start)
        if choose.random() < 0.3:
            initial = ls.compute(shape, lambda *i: (i[-1] % 3).astype(symbols.dtype))
            expected[...] = np.arange(bins) % 3
        for i in np.ndindex(*a.shape):
            *at, value = point(Numbers(), b, i, int)
            if 0 <= at[-1] < bins:
                old = expected[tuple(at)]
                expected[tuple(at)] = {"sum": old + value, "max": max(old, value), "min": min(old, value)}.get(
                    rule, value
                )
        made = ls.scatter(shape, x.shape, lambda *i: point(symbols, y, i, lambda v: v.astype("int32")), rule, initial)
        if made.dtype == x.dtype and expected.max(initial=0) < 100:
            return made, expected
        return ls.compute(shape, lambda *i: (made[i] % 7).astype(x.dtype)), expected % 7
